/* The commands that write a changed model, and their options. */
#pragma once

#include "jobs/options.h"

extern const oxr_command oxr_lighten_command, oxr_unlighten_command, oxr_extract_command,
    oxr_partition_command;
