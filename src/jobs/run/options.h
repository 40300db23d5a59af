/* The command run, and its options. */
#pragma once

#include "jobs/options.h"

extern const oxr_command oxr_run_command;
