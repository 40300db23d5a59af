/* One sample of the user's data. */
#pragma once

#include "graph/segment.h"
#include "tensor/tensor_set.h"

typedef struct oxr_data_sample {
  oxr_arena arena;
  const char *name;    /* "cat.png", "rows.csv:12" */
  const char *path;    /* the same, with its folder */
  const char *caption; /* its text, or NULL */
  oxr_tensor_set *tensors;
  bool is_part; /* of a file: a row, a line or a window */
  bool is_sound;
  bool continues; /* it is the window after the previous sample */
  int decimals;   /* with which its numbers were written as text, or 0 */

  /* Before it is joined with the other parts of its sample: */
  const char *problem; /* why it cannot be read, or NULL */

  /* After that, `tensors` are its inputs: */
  oxr_tensor_set *expected; /* NULL unless outputs were recorded */
  oxr_feeds feeds;
  oxr_ids states; /* the inputs among them that are generated recurrent states */
} oxr_data_sample;

/* Makes an empty sample. The caller frees it, also after a failure. */
OXR_RESULT oxr_new_sample(oxr_data_sample **sample);
/* Takes `void *` so that it can be deferred. Accepts NULL. */
void oxr_free_sample(void *sample);

/* Names it as a place in `whole`, such as ":12" or "". */
OXR_RESULT oxr_name_sample(oxr_data_sample *sample, const char *name, const char *path,
                           const char *place);

/* Takes the tensors of a set apart, row by row. */
typedef struct oxr_row_cursor {
  const oxr_tensor_set *set;
  size_t rows, row, *offsets;
} oxr_row_cursor;

/* Returns the number of rows that all of the set's tensors have, scalars aside; otherwise 0. */
size_t oxr_common_rows(const oxr_tensor_set *set);
OXR_RESULT oxr_start_rows(oxr_arena *arena, const oxr_tensor_set *set, oxr_row_cursor *cursor);
/* Adds the next row of each tensor to `row`, and each scalar as it is. */
OXR_RESULT oxr_take_row(oxr_row_cursor *cursor, oxr_tensor_set *row, oxr_error *error);
