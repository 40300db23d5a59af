/* Values that are written on a command line. */
#pragma once

#include "tensor/tensor.h"

/* Reads a number, true or false, a list such as 1,2,3, or nested lists in brackets. For an input of
 * strings, any other text is a string. `*tensor` is NULL if the text is no such value. */
OXR_RESULT oxr_read_literal(oxr_arena *arena, const char *text, bool of_strings,
                            const oxr_tensor **tensor);
