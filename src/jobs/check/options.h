/* The command check, and its options. */
#pragma once

#include "jobs/options.h"

extern const oxr_command oxr_check_command;
