/* The command precision, and its options. */
#pragma once

#include "jobs/options.h"

extern const oxr_command oxr_precision_command;
