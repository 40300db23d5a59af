/* oxr_evaluator: a program and an engine that last from one run to the next. */
#include "data/inputs.h"
#include "engine/loading.h"
#include "engine/registry.h"
#include "jobs/job.h"

#include <stdlib.h>

struct oxr_evaluator {
  oxr_arena arena;
  oxr_program *program;
  oxr_job_context job;
  oxr_engine_settings settings;
  /* The model is compiled again only when other tensors are fed or wanted. */
  oxr_arena plan;
  oxr_ids fed;
  oxr_compiled compiled; /* without an engine if there is none */
  bool loads_as_written; /* the engine has accepted the file itself */
  oxr_evaluator_records last_run;
};

static oxr_status start(oxr_evaluator *self, const oxr_model *model, const oxr_options *options,
                        oxr_error *error) {
  self->job.options = options;
  self->settings.reuse = OXR_MANY_RUNS;
  OXR_TRY(oxr_verify_model(model, error));
  OXR_TRY(oxr_program_of_model(&self->arena, model, &self->program, error));
  return oxr_open_engine(&self->arena, options, options->runtime ? options->runtime : "ref",
                         &self->job.engine, error);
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

oxr_status oxr_evaluator_define(oxr_evaluator *self, const char *domain, const char *op_type,
                                oxr_kernel kernel, void *context, oxr_error *error) {
  oxr_engine *engine = self->job.engine;
  if (!engine->define)
    return OXR_FAIL(error, OXR_INVALID, "%s: only the runtime \"ref\" takes new operators",
                    op_type);
  return oxr_finish(engine->define(engine, (oxr_definition){domain, op_type, kernel, context}),
                    error);
}

static void forget_plan(oxr_evaluator *self) {
  oxr_arena_free(&self->plan);
  self->compiled.engine = NULL;
  self->fed = (oxr_ids){0};
  self->last_run = (oxr_evaluator_records){0};
}

void oxr_evaluator_deploy(oxr_evaluator *self, size_t warmup, size_t repeat, bool keep_log) {
  forget_plan(self);
  self->settings = (oxr_engine_settings){OXR_OPTIMIZED, OXR_MANY_RUNS, .warmup = warmup,
                                         .repeat = repeat, .keep_log = keep_log};
}

oxr_evaluator_records oxr_evaluator_last_run(const oxr_evaluator *self) { return self->last_run; }

const char *oxr_evaluator_engine(const oxr_evaluator *self) {
  return self->job.engine->description;
}

const char *oxr_evaluator_remark(const oxr_evaluator *self, const char *code) {
  return oxr_remarks_find(&self->job.engine->remarks, code);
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

static bool is_compiled_for(const oxr_evaluator *self, const oxr_segment *segment) {
  const oxr_ids *wanted = &self->compiled.segment.wanted;
  bool same = self->compiled.engine && self->compiled.attempt.outcome != OXR_REFUSED &&
              wanted->count == segment->wanted.count && self->fed.count == segment->feeds.count;
  for (size_t i = 0; same && i < wanted->count; i++)
    same = wanted->items[i] == segment->wanted.items[i];
  for (size_t i = 0; same && i < self->fed.count; i++)
    same = self->fed.items[i] == segment->feeds.items[i].value;
  return same;
}

static oxr_status compile(oxr_evaluator *self, const oxr_segment *segment) {
  oxr_segment own = {.program = self->program, .feeds = segment->feeds};
  forget_plan(self);
  OXR_EACH (value, segment->wanted) OXR_PUSH(&self->plan, own.wanted, *value);
  OXR_EACH (feed, segment->feeds) OXR_PUSH(&self->plan, self->fed, feed->value);
  OXR_TRY(oxr_choose_steps(&self->plan, &own));
  oxr_status status = oxr_compile(&self->job, &self->plan, &own, &self->settings, &self->compiled);
  /* Users deploy the file itself, which an engine may refuse although it takes each node. */
  bool is_deployed =
      self->settings.mode == OXR_OPTIMIZED && !oxr_engine_has(self->job.engine, OXR_IS_BLACK_BOX);
  if (!status && !self->compiled.attempt.outcome && is_deployed && !self->loads_as_written) {
    status = oxr_load_as_written(&self->job, &self->plan, self->program, &self->compiled.attempt);
    self->loads_as_written = !status && !self->compiled.attempt.outcome;
  }
  if (status) forget_plan(self);
  return status;
}

/* Finds the node that fails, for an engine that does not tell, by running ever smaller parts. */
static oxr_status find_culprit(const oxr_evaluator *self, oxr_arena *arena, const oxr_feeds *feeds,
                               oxr_attempt *attempt) {
  oxr_execution *execution;
  OXR_TRY(oxr_execute(arena, &self->job, self->program, feeds, &execution));
  if (!execution->failures.count) return OXR_OK;
  attempt->node = self->program->steps.items[execution->failures.items->step].node;
  oxr_error_set(&attempt->cause, "%s", execution->failures.items->cause);
  return OXR_OK;
}

static oxr_status compute(oxr_evaluator *self, oxr_arena *arena, const oxr_segment *segment,
                          const oxr_tensor **tensors) {
  if (!segment->wanted.count) return OXR_OK;
  bool is_ready = is_compiled_for(self, segment);
  if (!is_ready) OXR_TRY(compile(self, segment));
  if (is_ready || !self->compiled.attempt.outcome)
    OXR_TRY(oxr_run_compiled(&self->compiled, arena, &segment->feeds, self->job.error));
  oxr_attempt *attempt = &self->compiled.attempt;
  self->last_run = (oxr_evaluator_records){
      self->compiled.seconds.items, attempt->outcome ? 0 : self->compiled.seconds.count,
      is_ready ? NULL : self->compiled.log, attempt->outcome && attempt->lack != OXR_LACKS_NOTHING};
  if (attempt->outcome && !attempt->node)
    OXR_TRY(find_culprit(self, arena, &segment->feeds, attempt));
  const char *label = self->program->flat->model->label;
  if (attempt->outcome && attempt->node)
    return OXR_FAIL(self->job.error, OXR_INVALID, "%s: node '%s' (%s) %s: %s", label,
                    oxr_node_label(attempt->node), attempt->node->op_type,
                    attempt->outcome == OXR_CRASHED ? "crashes the runtime" : "fails",
                    attempt->cause.message);
  if (attempt->outcome)
    return OXR_FAIL(self->job.error, OXR_INVALID, "%s: %s", label, attempt->cause.message);
  for (size_t i = 0; i < segment->wanted.count; i++)
    tensors[segment->wanted.items[i]] = attempt->results[i];
  return OXR_OK;
}

static oxr_status evaluate(oxr_evaluator *self, oxr_arena *arena, const oxr_tensor_set *inputs,
                           const char *const *names, oxr_tensor_set *results) {
  const oxr_program *program = self->program;
  oxr_error *error = self->job.error;
  oxr_segment segment = {.program = program};
  oxr_ids values = {0};
  bool omits_optionals = oxr_engine_has(self->job.engine, OXR_CAN_OMIT_OPTIONALS);
  const oxr_tensor **tensors;
  OXR_TRY(choose_values(self, arena, names, &values));
  oxr_binding binding = {omits_optionals};
  OXR_TRY(oxr_bind_inputs(arena, program, inputs, &binding, error));
  segment.feeds = binding.feeds;
  OXR_NEW(arena, tensors, program->values.count);
  OXR_EACH (value, values) {
    tensors[*value] = oxr_value_at(program, *value)->constant;
    if (oxr_producer(program, *value)) OXR_PUSH(arena, segment.wanted, *value);
  }
  OXR_EACH (feed, segment.feeds) tensors[feed->value] = feed->tensor;
  OXR_TRY(compute(self, arena, &segment, tensors));
  OXR_EACH (value, values) {
    const oxr_tensor *tensor = tensors[*value];
    if (!omits_optionals || tensor->dtype || tensor->item_dtype)
      OXR_TRY(
          oxr_tensor_set_add_result(results, oxr_value_at(program, *value)->name, tensor, error));
  }
  return OXR_OK;
}

oxr_status oxr_evaluator_run(oxr_evaluator *self, const oxr_tensor_set *inputs,
                             const char *const *names, oxr_tensor_set *results, oxr_error *error) {
  oxr_arena arena = {0};
  self->job.error = error;
  self->last_run = (oxr_evaluator_records){0};
  const oxr_job_inputs read = {{self->program->flat->model}, &inputs, 1};
  oxr_status status = oxr_end_reading(&read, OXR_OK, error);
  if (!status)
    status = oxr_end_reading(&read, evaluate(self, &arena, inputs, names, results), error);
  oxr_arena_free(&arena);
  return oxr_finish(status, error);
}
