/* Keeps the runs at other sizes within the budget, where a model's outputs are large. */
#include "jobs/check/sizes.h"

/* The test of the rows holds three copies of three rows, and activations need room too. */
enum { OUTPUT_SHARE = 16 };
/* A length keeps room for the windows that read it, and a batch stays one of several rows. */
enum { SHORTEST_LENGTH = 16, SHORTEST_SIDE = 2 * OXR_SIDE_STEP, FEWEST_ROWS = 2 };

double oxr_output_bytes(const oxr_checker *checker) {
  double bytes = 0;
  OXR_EACH (output, checker->program->outputs)
    if (oxr_producer(checker->program, *output))
      bytes += (double)oxr_tensor_footprint(checker->plain->values[*output]);
  return bytes;
}

bool oxr_has_room_for(const oxr_checker *checker, double times) {
  return times * oxr_output_bytes(checker) <=
         (double)checker->job->options->memory + checker->first_output_bytes;
}

int64_t oxr_shorter_size(const oxr_checker *checker, const oxr_free_dim *dim) {
  int64_t size = dim->size, least = dim->meaning == OXR_BATCH ? FEWEST_ROWS
                                    : oxr_is_spatial(dim)     ? SHORTEST_SIDE
                                                              : SHORTEST_LENGTH;
  double excess = oxr_output_bytes(checker) * OUTPUT_SHARE / (double)checker->job->options->memory;
  while (size / 2 >= least && excess * (double)size > (double)dim->size) size /= 2;
  return size < dim->size && oxr_is_spatial(dim) ? size / OXR_SIDE_STEP * OXR_SIDE_STEP : size;
}

static oxr_status note_size(void *context, int value, const oxr_tensor *tensor) {
  size_t *sizes = context;
  if (tensor) sizes[value] = oxr_tensor_footprint(tensor);
  return OXR_OK;
}

oxr_status oxr_start_from(oxr_checker *checker, oxr_arena *arena, const oxr_free_dims *dims,
                          bool *runs) {
  oxr_input_search inputs;
  oxr_execution *run;
  size_t *sizes, count = checker->program->values.count;
  OXR_TRY(oxr_make_inputs(checker, arena, dims, 0, &inputs));
  OXR_TRY(oxr_execute(arena, checker->job, checker->program, &inputs.feeds, &run));
  *runs = !run->failures.count;
  if (!*runs) return OXR_OK;
  OXR_NEW(arena, sizes, count);
  memcpy(sizes, checker->sizes, count * sizeof *sizes);
  OXR_TRY(oxr_watch_all(checker, &inputs.feeds, note_size, sizes));
  checker->inputs = inputs;
  checker->plain = run;
  checker->sizes = sizes;
  return OXR_OK;
}
