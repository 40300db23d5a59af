/* Recognizing files that are not what they were taken for. */
#pragma once

#include "base/arena.h"

bool oxr_starts_with(oxr_span bytes, const char *prefix);

/* Returns what the file is and what to do about it, if it is empty, a Git LFS pointer, a web page,
 * a PyTorch archive or compressed; otherwise NULL. */
const char *oxr_sniff_mistake(oxr_span bytes);
