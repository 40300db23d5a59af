/* oxr_evaluator: a program and an engine that last from one run to the next. */
#include "data/inputs.h"
#include "jobs/job.h"
#include "reference/reference.h"

#include <stdlib.h>

struct oxr_evaluator {
  oxr_arena arena;
  oxr_program *program;
  oxr_job_context job;
  oxr_definitions definitions;
  bool is_reference;
  /* Finding the steps for the last `wanted` takes as long as running small ones. */
  oxr_arena plan;
  oxr_ids wanted, steps;
};

static oxr_status start(oxr_evaluator *self, const oxr_model *model, const oxr_options *options,
                        oxr_error *error) {
  const char *runtime = options->runtime ? options->runtime : "ref";
  self->is_reference = oxr_equal(runtime, "ref");
  self->job.options = options;
  OXR_TRY(oxr_verify_model(model, error));
  OXR_TRY(oxr_program_of_model(&self->arena, model, &self->program, error));
  return oxr_open_engine(&self->arena, options, runtime, &self->definitions, &self->job.engine,
                         error);
}

oxr_status oxr_evaluator_new(const oxr_model *model, const oxr_options *options,
                             oxr_evaluator **evaluator, oxr_error *error) {
  *evaluator = calloc(1, sizeof **evaluator);
  oxr_status status =
      *evaluator ? start(*evaluator, model, oxr_options_or_default(options), error) : OXR_NO_MEMORY;
  if (status) {
    oxr_evaluator_free(*evaluator);
    *evaluator = NULL;
  }
  return oxr_finish(status, error);
}

void oxr_evaluator_free(oxr_evaluator *evaluator) {
  if (!evaluator) return;
  oxr_arena_free(&evaluator->plan);
  oxr_arena_free(&evaluator->arena);
  free(evaluator);
}

static oxr_status define(oxr_evaluator *self, oxr_definition definition) {
  OXR_NEED(definition.domain && definition.op_type);
  OXR_PUSH(&self->arena, self->definitions, definition);
  return OXR_OK;
}

oxr_status oxr_evaluator_define(oxr_evaluator *self, const char *domain, const char *op_type,
                                oxr_kernel kernel, void *context, oxr_error *error) {
  if (!self->is_reference)
    return OXR_FAIL(error, OXR_INVALID, "%s: only the runtime \"ref\" takes new operators",
                    op_type);
  return oxr_finish(
      define(self, (oxr_definition){oxr_format(&self->arena, "%s", domain),
                                    oxr_format(&self->arena, "%s", op_type), kernel, context}),
      error);
}

static oxr_status choose_values(const oxr_evaluator *self, oxr_arena *arena,
                                const char *const *names, oxr_ids *values) {
  const oxr_program *program = self->program;
  for (int value = 0; !names && value < (int)program->values.count; value++)
    OXR_PUSH(arena, *values, value);
  for (; names && *names; names++) {
    int value = oxr_map_get(&program->by_name, *names);
    if (value < 0)
      return OXR_FAIL(self->job.error, OXR_INVALID, "%s: it has no tensor '%s' outside subgraphs",
                      program->flat->model->label, *names);
    OXR_TRY(oxr_ids_add_once(arena, values, value));
  }
  return OXR_OK;
}

static oxr_status plan(oxr_evaluator *self, const oxr_ids *wanted) {
  if (wanted->count == self->wanted.count &&
      (!wanted->count ||
       memcmp(wanted->items, self->wanted.items, wanted->count * sizeof(int)) == 0))
    return OXR_OK;
  const oxr_program *program = self->program;
  oxr_ids kept = {0}, steps = {0};
  bool *needed;
  self->wanted = self->steps = kept;
  oxr_arena_free(&self->plan);
  OXR_NEW(&self->plan, needed, program->steps.count);
  OXR_EACH (value, *wanted) {
    needed[oxr_value_at(program, *value)->producer] = true;
    OXR_PUSH(&self->plan, kept, *value);
  }
  for (size_t i = program->steps.count; i-- > 0;)
    OXR_EACH (input, program->steps.items[i].inputs)
      if (needed[i] && oxr_producer(program, *input))
        needed[oxr_value_at(program, *input)->producer] = true;
  for (int i = 0; i < (int)program->steps.count; i++)
    if (needed[i]) OXR_PUSH(&self->plan, steps, i);
  self->wanted = kept;
  self->steps = steps;
  return OXR_OK;
}

/* ONNX Runtime does not tell which node fails, so ever smaller parts are run. */
static oxr_status find_culprit(const oxr_evaluator *self, oxr_arena *arena, const oxr_feeds *feeds,
                               oxr_attempt *attempt) {
  oxr_execution *execution;
  OXR_TRY(oxr_execute(arena, &self->job, self->program, feeds, &execution));
  if (!execution->failures.count) return OXR_OK;
  attempt->node = self->program->steps.items[execution->failures.items->step].node;
  oxr_error_set(&attempt->cause, "%s", execution->failures.items->cause);
  return OXR_OK;
}

static oxr_status compute(const oxr_evaluator *self, oxr_arena *arena, const oxr_segment *segment,
                          const oxr_tensor **tensors) {
  oxr_attempt attempt = {0};
  if (segment->wanted.count)
    OXR_TRY(oxr_run_segment(&self->job, arena, segment, OXR_TO_RUN, 0, &attempt));
  if (attempt.outcome && !attempt.node)
    OXR_TRY(find_culprit(self, arena, &segment->feeds, &attempt));
  const char *label = self->program->flat->model->label;
  if (attempt.outcome && attempt.node)
    return OXR_FAIL(self->job.error, OXR_INVALID, "%s: node '%s' (%s) %s: %s", label,
                    oxr_node_label(attempt.node), attempt.node->op_type,
                    attempt.outcome == OXR_CRASHED ? "crashes the runtime" : "fails",
                    attempt.cause.message);
  if (attempt.outcome)
    return OXR_FAIL(self->job.error, OXR_INVALID, "%s: %s", label, attempt.cause.message);
  for (size_t i = 0; i < segment->wanted.count; i++)
    tensors[segment->wanted.items[i]] = attempt.results[i];
  return OXR_OK;
}

static oxr_status evaluate(oxr_evaluator *self, oxr_arena *arena, const oxr_tensor_set *inputs,
                           const char *const *names, oxr_tensor_set *results) {
  const oxr_program *program = self->program;
  oxr_error *error = self->job.error;
  oxr_segment segment = {.program = program};
  oxr_ids values = {0};
  const oxr_tensor **tensors;
  OXR_TRY(choose_values(self, arena, names, &values));
  OXR_TRY(oxr_bind_inputs(arena, program, inputs, self->is_reference, &segment.feeds, error));
  OXR_NEW(arena, tensors, program->values.count);
  OXR_EACH (value, values) {
    tensors[*value] = oxr_value_at(program, *value)->constant;
    if (oxr_producer(program, *value)) OXR_PUSH(arena, segment.wanted, *value);
  }
  OXR_EACH (feed, segment.feeds) tensors[feed->value] = feed->tensor;
  OXR_TRY(plan(self, &segment.wanted));
  segment.steps = self->steps;
  OXR_TRY(compute(self, arena, &segment, tensors));
  OXR_EACH (value, values) {
    const oxr_tensor *tensor = tensors[*value];
    if (!self->is_reference || tensor->dtype || tensor->item_dtype)
      OXR_TRY(
          oxr_tensor_set_add_result(results, oxr_value_at(program, *value)->name, tensor, error));
  }
  return OXR_OK;
}

oxr_status oxr_evaluator_run(oxr_evaluator *self, const oxr_tensor_set *inputs,
                             const char *const *names, oxr_tensor_set *results, oxr_error *error) {
  oxr_arena arena = {0};
  self->job.error = error;
  const oxr_job_inputs read = {{self->program->flat->model}, &inputs, 1};
  oxr_status status = oxr_end_reading(&read, OXR_OK, error);
  if (!status)
    status = oxr_end_reading(&read, evaluate(self, &arena, inputs, names, results), error);
  oxr_arena_free(&arena);
  return oxr_finish(status, error);
}
