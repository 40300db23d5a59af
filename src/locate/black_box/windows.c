/* Windows are runs of steps in the program's order. Each starts in the middle of the one before, so
 * that no pattern of half their length is cut in all of them. */
#include "locate/black_box/search.h"

enum { WINDOW = 32 };
/* A step that one quantizer flips grows in the next layers. So a window holds one layer, with the
 * quantizers on both sides of it. */
enum { MOST_QUANTIZERS_IN_A_ROW = 2 };

static bool quantizes(const oxr_engine_search *self, int step) {
  const oxr_node *node = self->reducer.program->steps.items[step].node;
  return !oxr_is_static_step(self, step) &&
         (oxr_node_is(node, OXR_QUANTIZERS) || oxr_mentions(node->op_type, "qlinear"));
}

/* Returns where the window that starts at `first` ends. `depths` is scratch for each value. */
static size_t end_of_window(const oxr_engine_search *self, const oxr_ids *steps, size_t first,
                            int *depths) {
  const oxr_program *program = self->reducer.program;
  size_t end = first;
  for (size_t counted = 0; end < steps->count && counted < WINDOW; end++) {
    const oxr_step *step = &program->steps.items[steps->items[end]];
    int depth = 0;
    OXR_EACH (input, step->inputs)
      if (oxr_producer(program, *input) &&
          oxr_value_at(program, *input)->producer >= steps->items[first])
        depth = OXR_MAX(depth, depths[*input]);
    depth += quantizes(self, steps->items[end]);
    if (depth > MOST_QUANTIZERS_IN_A_ROW) break;
    OXR_EACH (output, step->outputs)
      if (*output >= 0) depths[*output] = depth;
    counted += !oxr_is_static_step(self, steps->items[end]);
  }
  return end;
}

/* Work on weights may lie far before its reader, and an engine may fuse the two. */
static oxr_status add_weight_work(const oxr_engine_search *self, oxr_ids *steps) {
  return oxr_grow_subgraph(&self->reducer, false, steps);
}

oxr_status oxr_make_windows(const oxr_engine_search *self, oxr_engine_parts *windows) {
  const oxr_program *program = self->reducer.program;
  oxr_arena *arena = self->reducer.arena;
  oxr_ids steps = {0};
  int *depths;
  *windows = (oxr_engine_parts){0};
  OXR_NEW(arena, depths, program->values.count);
  for (size_t i = 0; i < program->steps.count; i++)
    if (program->steps.items[i].is_live && !self->is_blamed[i]) OXR_PUSH(arena, steps, (int)i);
  for (size_t first = 0, end = 0; end < steps.count;) {
    size_t earlier = end;
    end = end_of_window(self, &steps, first, depths);
    oxr_ids own = {steps.items + first, end - first};
    if (end > earlier) {
      OXR_TRY(add_weight_work(self, &own));
      OXR_PUSH(arena, *windows, (oxr_engine_part){own});
    }
    /* The next one starts no later than at this one's second quantizer, to hold the layer after it.
     */
    size_t next = first + OXR_MAX((end - first) / 2, 1);
    for (size_t i = first + 1; i < next; i++)
      if (quantizes(self, steps.items[i])) next = i;
    first = next;
  }
  return OXR_OK;
}
