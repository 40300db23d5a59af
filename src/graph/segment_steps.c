/* Choosing the steps of a segment. */
#include "graph/segment.h"

oxr_status oxr_whole_segment(oxr_arena *arena, const oxr_program *program, const oxr_feeds *feeds,
                             oxr_segment *segment) {
  *segment = (oxr_segment){.program = program, .feeds = *feeds};
  for (size_t i = 0; i < program->steps.count; i++) OXR_PUSH(arena, segment->steps, (int)i);
  OXR_EACH (output, program->outputs) OXR_TRY(oxr_ids_add_once(arena, &segment->wanted, *output));
  return OXR_OK;
}

oxr_status oxr_step_segment(oxr_arena *arena, const oxr_program *program, const oxr_step *step,
                            oxr_tensor *const *values, oxr_segment *segment, bool *complete) {
  *segment = (oxr_segment){.program = program};
  *complete = true;
  OXR_PUSH(arena, segment->steps, (int)(step - program->steps.items));
  OXR_EACH (input, step->inputs) {
    if (*input < 0 || step->inputs.items + oxr_ids_find(&step->inputs, *input) != input) continue;
    *complete &= values[*input] != NULL;
    if (values[*input] && values[*input] != oxr_value_at(program, *input)->constant)
      OXR_PUSH(arena, segment->feeds, (oxr_feed){*input, values[*input]});
  }
  OXR_EACH (output, step->outputs)
    if (*output >= 0) OXR_PUSH(arena, segment->wanted, *output);
  return OXR_OK;
}

oxr_status oxr_choose_steps(oxr_arena *arena, oxr_segment *segment) {
  const oxr_program *program = segment->program;
  bool *needed, *fed;
  OXR_NEW(arena, needed, program->steps.count);
  OXR_NEW(arena, fed, program->values.count);
  OXR_EACH (feed, segment->feeds) fed[feed->value] = true;
  OXR_EACH (value, segment->wanted)
    if (oxr_producer(program, *value)) needed[oxr_value_at(program, *value)->producer] = true;
  for (size_t i = program->steps.count; i-- > 0;)
    OXR_EACH (input, program->steps.items[i].inputs)
      if (needed[i] && oxr_producer(program, *input) && !fed[*input])
        needed[oxr_value_at(program, *input)->producer] = true;
  segment->steps = (oxr_ids){0};
  for (int i = 0; i < (int)program->steps.count; i++)
    if (needed[i]) OXR_PUSH(arena, segment->steps, i);
  return OXR_OK;
}

const oxr_tensor *oxr_segment_input(const oxr_segment *segment, int value) {
  OXR_EACH (feed, segment->feeds)
    if (feed->value == value) return feed->tensor;
  return value < 0 ? NULL : oxr_value_at(segment->program, value)->constant;
}
