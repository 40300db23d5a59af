/* Lists in attributes, and looking elements up in them. */
#pragma once

#include "reference/call.h"

/* Reads the attribute that has one of the space-separated `names`, as a wide vector. A missing one
 * is an empty vector of float32. */
const oxr_array *oxr_list_attribute(oxr_call *call, const char *names);

/* Returns the position of each element of `x` among such a list of `keys`, or -1. NaN finds NaN,
 * and of equal keys the last counts. */
const int64_t *oxr_look_up(oxr_call *call, const oxr_array *x, const oxr_array *keys);
