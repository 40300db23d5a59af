/* The command fix, and its options. */
#pragma once

#include "jobs/options.h"

extern const oxr_command oxr_fix_command;
