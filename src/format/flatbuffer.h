/* Reads FlatBuffers in place. What is absent or out of bounds reads as 0 or as nothing. */
#pragma once

#include "base/arena.h"

/* A table, a vector or a string, by its position; 0 stands for none. */
typedef struct oxr_flat_item {
  oxr_span bytes;
  size_t at;
} oxr_flat_item;

oxr_flat_item oxr_flat_root(oxr_span bytes);
/* Both take the number of a table's field, from 0. */
oxr_flat_item oxr_flat_field(oxr_flat_item table, size_t field);
uint64_t oxr_flat_number(oxr_flat_item table, size_t field, size_t size);

/* For a vector of tables or strings. */
size_t oxr_flat_count(oxr_flat_item vector);
oxr_flat_item oxr_flat_element(oxr_flat_item vector, size_t index);
oxr_span oxr_flat_string(oxr_flat_item string);
