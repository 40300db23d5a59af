/* The command compare, and its options. */
#pragma once

#include "jobs/options.h"

extern const oxr_command oxr_compare_command;
