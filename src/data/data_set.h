/* The user's data, read one sample at a time: docs/data.md. */
#pragma once

#include "data/inputs.h"
#include "data/states.h"
#include "data/stream.h"

typedef struct oxr_data_set {
  /* Set these, and then open it. */
  oxr_arena *arena;
  const oxr_job_context *job;
  oxr_report *report;
  const oxr_program *program;
  const oxr_program *other; /* optional, as in oxr_input_search */
  const char *stage;        /* for the progress callback */
  bool reads_expected;
  bool is_stopped; /* a visitor sets it to see no more samples */

  /* With no data at all, `single` is NULL and `has_many` is false. */
  bool has_inputs, has_many;
  const oxr_data_sample *single;
  size_t count;           /* of the samples that were given out */
  size_t unchecked_count; /* of those that could not be read or run */
  oxr_names unchecked;    /* the names of the first of them */

  OXR_VECTOR(struct oxr_lane) lanes;
  oxr_data_sample *only; /* the same as `single`, until it is visited */
  bool has_read_one;
  size_t read, total;
  oxr_names problems;
  oxr_states states;
} oxr_data_set;

/* Opens the job's --inputs, together with the caller's `sets`, which may be NULL. */
OXR_RESULT oxr_open_data_set(oxr_data_set *data, const oxr_tensor_set *const *sets,
                             size_t set_count);

/* Makes generated inputs the one sample of an open data set that has none. */
OXR_RESULT oxr_generate_sample(oxr_data_set *data);

/* The inputs for a job that has no more than one sample; NULL if they are to be generated. */
static inline const oxr_tensor_set *oxr_single_inputs(const oxr_data_set *data) {
  return data->single ? data->single->tensors : NULL;
}

/* Calls `visit` on each sample that can be read, with its feeds complete. `visit` may take the
 * sample, by setting it to NULL. `scratch` is emptied after each. It fails if none can be read. */
typedef oxr_status (*oxr_sample_visitor)(void *context, oxr_arena *scratch,
                                         oxr_data_sample **sample);
OXR_RESULT oxr_visit_samples(oxr_data_set *data, oxr_sample_visitor visit, void *context);

/* Records that nothing is known about a sample. `cause` follows its name in the report. */
OXR_RESULT oxr_leave_sample_unchecked(oxr_data_set *data, const oxr_data_sample *sample,
                                      const char *cause);

/* Keeps the new states among a run's results, for the next window of the recording. */
OXR_RESULT oxr_carry_states(oxr_data_set *data, const oxr_data_sample *sample,
                            const oxr_ids *values, const oxr_tensor *const *results);

/* Tells the report what was left out, and leaves its verdict unchecked if a sample was. Returns
 * `status`, or OXR_CHANGED if the file of a single sample has changed. */
OXR_RESULT oxr_close_data_set(const oxr_data_set *data, oxr_status status);
