/* The command sbs, and its options. */
#pragma once

#include "jobs/options.h"

extern const oxr_command oxr_sbs_command;
