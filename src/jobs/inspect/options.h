/* The commands that look at one model, and their options. */
#pragma once

#include "jobs/options.h"

extern const oxr_command oxr_info_command, oxr_print_command, oxr_dot_command, oxr_find_command,
    oxr_stats_command;
