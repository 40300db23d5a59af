#include "jobs/inspect/weights.h"

typedef struct source {
  const oxr_index *index;
  const oxr_ids *weights;
} source;

static oxr_status read_weight(void *context, size_t position, oxr_tensor **tensor,
                              oxr_error *error) {
  const source *self = context;
  return oxr_weight_tensor(self->index->model,
                           &self->index->symbols.items[self->weights->items[position]], tensor,
                           error);
}

oxr_status oxr_measure_weights(oxr_arena *arena, const oxr_index *index, const oxr_ids *weights,
                               oxr_statistics **statistics, oxr_error *error) {
  OXR_NEW(arena, *statistics, weights->count);
  return oxr_measure_tensors(weights->count, read_weight, &(source){index, weights}, *statistics,
                             error);
}
