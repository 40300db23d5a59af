/* Taking a tensor apart along its first axis, and putting rows together. Functions that make a
 * tensor return NULL when out of memory. */
#pragma once

#include "tensor/tensor.h"

/* Returns the size of the first axis; 0 for a scalar, or if a row does not fill whole bytes. */
size_t oxr_count_rows(const oxr_tensor *tensor);

/* Returns the row at `*offset`, which starts at 0, and advances that. The row keeps the first axis.
 * The rows of a sequence are its items. */
oxr_tensor *oxr_next_row(const oxr_tensor *tensor, size_t *offset);

/* Stacks tensors along their first axis if that is 1, and otherwise along a new one. Tensors that
 * differ in type or shape become a sequence. `count` is not 0. */
oxr_tensor *oxr_stack_rows(const oxr_tensor *const *rows, size_t count);
