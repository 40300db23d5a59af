#include "jobs/edit/observed_types.h"

#include "data/inputs.h"
#include "engine/registry.h"
#include "reference/reference.h"

enum { NAMES_SHOWN = 3 };

typedef struct observer {
  oxr_job_context job;
  oxr_program *program;
  oxr_ids values;
  oxr_execution *run;
} observer;

bool oxr_is_complete(const oxr_type *type) {
  if (!type) return false;
  if (type->tensor) return type->tensor->dtype && type->tensor->shape;
  return type->sparse || type->sequence || type->optional || type->map;
}

static oxr_status try_feeds(void *context, oxr_arena *arena, const oxr_feeds *feeds,
                            bool *suitable) {
  observer *self = context;
  OXR_TRY(oxr_execution_new(arena, &self->job, self->program, &self->run));
  OXR_EACH (feed, *feeds) oxr_execution_give(self->run, feed->value, feed->tensor);
  OXR_EACH (value, self->values) oxr_execution_hold(self->run, *value);
  OXR_TRY(oxr_execution_start(self->run));
  OXR_TRY(oxr_execution_finish(self->run));
  *suitable = true;
  OXR_EACH (failure, self->run->failures) *suitable &= failure->outcome == OXR_REFUSED;
  return OXR_OK;
}

/* Runs the model with ONNX Runtime if it is installed, and otherwise with the evaluator. */
static oxr_status run_model(const oxr_task *task, oxr_arena *arena, observer *self) {
  oxr_status status =
      oxr_open_onnxruntime(arena, task->options, NULL, &self->job.engine, self->job.error);
  if (status == OXR_UNAVAILABLE)
    status =
        oxr_open_reference(arena, task->options, (oxr_reference_settings){0}, &self->job.engine);
  OXR_TRY(status);
  oxr_input_search search = {.program = self->program, .try_feeds = try_feeds, .context = self};
  return oxr_choose_inputs(arena, &self->job, &search);
}

static oxr_status observe(const oxr_task *task, oxr_arena *arena, oxr_index *index,
                          const oxr_ids *symbols) {
  observer self = {{.options = task->options, .error = task->error}};
  oxr_ids asked = {0};
  OXR_TRY(oxr_program_of_model(arena, task->model, &self.program, task->error));
  OXR_EACH (symbol, *symbols) {
    int value = oxr_map_get(&self.program->by_name, index->symbols.items[*symbol].name);
    if (value < 0) continue;
    OXR_PUSH(arena, self.values, value);
    OXR_PUSH(arena, asked, *symbol);
  }
  if (!asked.count) return OXR_OK;
  OXR_TRY(run_model(task, arena, &self));
  oxr_names observed = {0};
  for (size_t i = 0; i < asked.count; i++) {
    oxr_symbol *symbol = &index->symbols.items[asked.items[i]];
    const oxr_tensor *tensor = self.run->values[self.values.items[i]];
    oxr_type *type;
    if (!tensor) continue;
    OXR_TRY(oxr_type_of(task->arena, tensor, false, &type));
    symbol->type = type;
    OXR_PUSH(arena, observed, symbol->name);
  }
  if (!observed.count) return OXR_OK;
  oxr_text text = {.arena = arena};
  oxr_text_add(&text, "a run on generated inputs gave the type and rank of ");
  oxr_text_list(&text, &observed, NAMES_SHOWN);
  return oxr_add_remark(task->report, OXR_WHY_TYPES_OBSERVED, oxr_keep_text(task->report, &text));
}

oxr_status oxr_observe_types(const oxr_task *task, oxr_index *index, const oxr_ids *symbols) {
  if (!symbols->count) return OXR_OK;
  oxr_arena scratch = {0};
  oxr_status status = observe(task, &scratch, index, symbols);
  oxr_arena_free(&scratch);
  /* A model that does not run leaves the types as they were. */
  return oxr_ends_job(status) ? status : OXR_OK;
}
