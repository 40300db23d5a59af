/* The command profile, and its options. */
#pragma once

#include "jobs/options.h"

extern const oxr_command oxr_profile_command;
