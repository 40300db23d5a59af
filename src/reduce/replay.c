/* oxr_write_replay: the nodes behind one tensor, as a reproducer. */
#include "reduce/reproducer.h"

#include <onnxray_internal.h>

static oxr_status find_value(const oxr_program *program, const char *name, int *value,
                             oxr_error *error) {
  *value = oxr_map_get(&program->by_name, name);
  if (*value >= 0) return OXR_OK;
  return OXR_FAIL(error, OXR_INVALID, "%s: it has no tensor '%s' outside subgraphs",
                  program->flat->model->label, name);
}

static bool is_read(const oxr_segment *segment, int value) {
  OXR_EACH (step, segment->steps)
    OXR_EACH (input, segment->program->steps.items[*step].inputs)
      if (*input == value) return true;
  return false;
}

static oxr_status choose_segment(oxr_arena *arena, const oxr_replay *replay, oxr_segment *segment,
                                 oxr_error *error) {
  int value;
  OXR_TRY(find_value(segment->program, replay->tensor, &value, error));
  OXR_PUSH(arena, segment->wanted, value);
  OXR_EACH (entry, replay->inputs->entries) {
    OXR_TRY(find_value(segment->program, entry->name, &value, error));
    OXR_PUSH(arena, segment->feeds, (oxr_feed){value, entry->tensor});
  }
  OXR_TRY(oxr_choose_steps(arena, segment));
  oxr_feeds read = {0};
  OXR_EACH (feed, segment->feeds)
    if (is_read(segment, feed->value)) OXR_PUSH(arena, read, *feed);
  segment->feeds = read;
  return OXR_OK;
}

static oxr_status write_replay(oxr_arena *arena, const oxr_model *model, const oxr_replay *replay,
                               oxr_error *error) {
  oxr_program *program;
  oxr_sources sources = {0};
  OXR_TRY(oxr_verify_model(model, error));
  OXR_TRY(oxr_add_model_sources(arena, &sources, model));
  OXR_TRY(oxr_program_of_model(arena, model, &program, error));
  oxr_reproducer reproducer = {OXR_REPLAY, {.program = program}, &replay->expected};
  OXR_TRY(choose_segment(arena, replay, &reproducer.segment, error));
  OXR_TRY(oxr_type_of(arena, replay->result, false, &reproducer.type));
  return oxr_write_reproducer(&(oxr_job_context){.error = error}, arena, &reproducer,
                              replay->description, replay->folder, &sources);
}

oxr_status oxr_write_replay(const oxr_model *model, const oxr_replay *replay, oxr_error *error) {
  oxr_arena arena = {0};
  oxr_status status = write_replay(&arena, model, replay, error);
  oxr_arena_free(&arena);
  return oxr_finish(status, error);
}
