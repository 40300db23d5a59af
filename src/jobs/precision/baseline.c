#include "jobs/precision/baseline.h"

#include "engine/loading.h"
#include "jobs/edit/destination.h"
#include "jobs/precision/confirming.h"
#include "jobs/precision/loop_limit.h"
#include "tensor/describe.h"
#include "tensor/difference.h"
#include "tolerance/loss.h"

#include <math.h>

/* Rounding may well change how long a Loop takes to converge, but not by so much. */
enum { TURNS_FACTOR = 16, SPARE_TURNS = 1024 };

/* Returns the first output that has no finite element although it has elements, or -1. */
static int find_empty_output(const oxr_execution *run) {
  OXR_EACH (output, run->program->outputs) {
    const oxr_tensor *tensor = run->values[*output];
    if (!tensor ||
        (tensor->count && oxr_is_float(tensor->dtype) && isnan(oxr_summarize(tensor).max)))
      return *output;
  }
  return -1;
}

static oxr_status note_value(void *context, int value, const oxr_tensor *tensor) {
  oxr_baseline *self = context;
  if (tensor && self->samples.count == 1 && !self->nest->value_graphs.items[value])
    self->sizes[value] = tensor->size;
  return self->observe ? self->observe(self->context, value, tensor) : OXR_OK;
}

/* Runs the float model without observing it. */
static oxr_status run_sample(const oxr_baseline *self, oxr_arena *arena, const oxr_feeds *feeds,
                             oxr_sample *sample) {
  oxr_execution *run;
  OXR_TRY(oxr_execution_new(arena, self->job, self->program, &run));
  run->stage = "running the float model";
  OXR_EACH (feed, *feeds) oxr_execution_give(run, feed->value, feed->tensor);
  OXR_EACH (output, self->program->outputs) oxr_execution_hold(run, *output);
  *sample = (oxr_sample){*feeds, run};
  OXR_TRY(oxr_execution_start(run));
  return oxr_execution_finish(run);
}

static bool gives_numbers(const oxr_sample *sample) {
  return !sample->run->failures.count && find_empty_output(sample->run) < 0;
}

static oxr_status run_float_model(void *context, oxr_arena *arena, const oxr_feeds *feeds,
                                  bool *suitable) {
  oxr_baseline *self = context;
  oxr_sample *sample = &self->samples.items[self->samples.count - 1];
  oxr_execution *run;
  if (self->samples.count == 1) {
    self->observer = (oxr_observer){self->job, self->nest, note_value, self};
    OXR_NEW(self->arena, self->observer.reach, self->nest->graphs.count);
    if (self->restart) self->restart(self->context);
  }
  OXR_TRY(oxr_run_observed(&self->observer, arena, feeds, &run));
  *sample = (oxr_sample){*feeds, run};
  *suitable = gives_numbers(sample);
  return OXR_OK;
}

static oxr_status give_up(oxr_baseline *self, const oxr_execution *run) {
  oxr_report *report = self->report;
  oxr_text text = {.arena = &report->arena};
  if (run->failures.count) {
    oxr_text_add(&text, "the float model does not run: its ");
    oxr_text_node(&text, self->program->steps.items[run->failures.items->step].node);
    oxr_text_add(&text, " ");
    oxr_text_failure(&text, run->failures.items);
  } else {
    oxr_text_add(&text, "the float model gives no finite number for '");
    oxr_text_safe(&text, oxr_value_at(self->program, find_empty_output(run))->name);
    oxr_text_add(&text, "'; pass other --inputs, or ask `onnxray check` why");
  }
  self->samples.count = 0;
  OXR_TRY(oxr_leave_unchecked(report, run->failures.count ? OXR_WHY_DOES_NOT_RUN
                                                          : OXR_WHY_NO_FINITE_OUTPUT));
  OXR_NEED(report->summary = oxr_text_string(&text));
  return OXR_OK;
}

oxr_status oxr_run_baseline(oxr_baseline *self) {
  const oxr_tensor_set *const *sets = self->data->first.items;
  size_t count = self->data->first.count;
  OXR_NEW(self->arena, self->reused, self->nest->whole.values.count);
  OXR_NEW(self->arena, self->sizes, self->program->values.count);
  for (size_t i = 0; i < OXR_MAX(count, 1); i++) {
    oxr_input_search search = {.program = self->program,
                               .given = count ? sets[i] : NULL,
                               .try_feeds = run_float_model,
                               .context = self};
    OXR_NEED(OXR_APPEND(self->arena, self->samples));
    OXR_TRY(oxr_choose_inputs(self->arena, self->job, &search));
    OXR_TRY(oxr_report_inputs(&search, self->report));
    if (!gives_numbers(&self->samples.items[i])) return give_up(self, self->samples.items[i].run);
    if (!i) self->first = search;
  }
  self->report->inputs_tried = self->samples.count;
  return self->first.given ? OXR_OK
                           : oxr_add_remark(self->report, OXR_WHY_GENERATED_INPUTS,
                                            "this holds for generated inputs; real ones give "
                                            "other activations, so pass a few with --inputs");
}

oxr_status oxr_add_sample(oxr_baseline *self, const oxr_feeds *feeds, const char *account,
                          bool *added) {
  oxr_report *report = self->report;
  oxr_arena scratch = {0};
  oxr_sample trial;
  oxr_status status = run_sample(self, &scratch, feeds, &trial);
  *added = !status && gives_numbers(&trial);
  oxr_arena_free(&scratch);
  if (!*added) return status;
  OXR_NEED(OXR_APPEND(self->arena, self->samples));
  OXR_TRY(run_float_model(self, self->arena, feeds, added));
  if (!account) return OXR_OK;
  const char *line = oxr_format(&report->arena, "also %s inputs with %s",
                                self->first.given ? "your first" : "those", account);
  OXR_NEED(line);
  OXR_PUSH(&report->arena, report->assumptions, line);
  return OXR_OK;
}

bool oxr_is_entered(const oxr_baseline *self, int graph) {
  for (; graph >= 0; graph = self->nest->graphs.items[graph].outer)
    if (self->observer.reach[graph] != OXR_REACHED) return false;
  return true;
}

int oxr_flag_of_branch(const oxr_baseline *self, int graph) {
  const oxr_step *step = &self->nest->whole.steps.items[self->nest->graphs.items[graph].holder];
  int condition = oxr_node_is(step->node, "If") ? oxr_operand(step, 0) : -1;
  return oxr_ids_find(&self->program->inputs, condition) < 0 ? -1 : condition;
}

size_t oxr_turn_limit(const oxr_baseline *self) {
  return TURNS_FACTOR * self->observer.most_turns + SPARE_TURNS;
}

oxr_status oxr_program_of_variant(const oxr_baseline *self, oxr_arena *arena,
                                  const oxr_model *model, oxr_program **variant) {
  return oxr_program_with_loop_limit(arena, model, oxr_turn_limit(self), variant, self->job->error);
}

static int namesake(const oxr_baseline *self, const oxr_program *variant, int value) {
  return oxr_map_get(&variant->by_name, oxr_value_at(self->program, value)->name);
}

oxr_status oxr_feed_variant(const oxr_baseline *self, oxr_arena *arena, const oxr_program *variant,
                            const oxr_feeds *feeds, oxr_feeds *own) {
  *own = (oxr_feeds){0};
  OXR_EACH (feed, *feeds) {
    int value = namesake(self, variant, feed->value);
    if (value >= 0) OXR_PUSH(arena, *own, (oxr_feed){value, feed->tensor});
  }
  return OXR_OK;
}

/* Gives the run the cached reusable tensors, and has it hold the missing ones while the budget
 * lasts. Returns true if none was missing. */
static bool reuse(const oxr_baseline *self, const oxr_model_builder *builder, oxr_execution *run) {
  size_t bytes = self->reused_bytes;
  bool complete = true;
  OXR_EACH (each, builder->reusable) {
    int value = oxr_map_get(&run->program->by_name, each->name);
    if (self->reused[each->key]) {
      oxr_execution_give(run, value, self->reused[each->key]);
      continue;
    }
    complete = false;
    bytes += oxr_value_at(&self->nest->whole, each->key)->constant->size;
    if (bytes <= self->job->options->memory) oxr_execution_hold(run, value);
  }
  return complete;
}

static oxr_status keep_reusable(oxr_baseline *self, const oxr_model_builder *builder,
                                const oxr_execution *run) {
  OXR_EACH (each, builder->reusable) {
    const oxr_tensor *tensor = run->values[oxr_map_get(&run->program->by_name, each->name)];
    if (!tensor || self->reused[each->key]) continue;
    OXR_TRY(oxr_tensor_keep(self->arena, oxr_tensor_retain(tensor)));
    self->reused[each->key] = tensor;
    self->reused_bytes += tensor->size;
  }
  return OXR_OK;
}

static oxr_status measure_sample(oxr_baseline *self, oxr_arena *arena, const oxr_job_context *job,
                                 const oxr_program *variant, const oxr_model_builder *builder,
                                 const oxr_sample *sample, double *error) {
  oxr_execution *run;
  oxr_feeds feeds;
  OXR_TRY(oxr_feed_variant(self, arena, variant, &sample->feeds, &feeds));
  OXR_TRY(oxr_execution_new(arena, job, variant, &run));
  OXR_EACH (feed, feeds) oxr_execution_give(run, feed->value, feed->tensor);
  OXR_NEED(run->stage = oxr_format(arena, "trial %zu", self->trials));
  run->in_one_piece = builder && reuse(self, builder, run);
  OXR_EACH (output, variant->outputs) oxr_execution_hold(run, *output);
  OXR_TRY(oxr_execution_start(run));
  OXR_TRY(oxr_execution_finish(run));
  if (builder) OXR_TRY(keep_reusable(self, builder, run));
  self->was_refused = run->failures.count && run->failures.items->outcome == OXR_REFUSED;
  if (run->failures.count)
    oxr_error_set(&self->cause, "at node '%s': %s",
                  oxr_node_label(variant->steps.items[run->failures.items->step].node),
                  run->failures.items->cause);
  OXR_EACH (output, self->program->outputs) {
    int value = namesake(self, variant, *output);
    oxr_loss loss;
    OXR_TRY(oxr_measure_loss((oxr_output){self->program, *output, sample->run->values[*output]},
                             (oxr_output){variant, value, value < 0 ? NULL : run->values[value]},
                             &loss));
    double scale = self->scales[output - self->program->outputs.items];
    if (scale > 0 && isfinite(loss.error)) {
      const oxr_comparison sums =
          oxr_compare(sample->run->values[*output], run->values[value], OXR_FOR_JUDGEMENT);
      loss.error = fmin(loss.error, sqrt(sums.difference_squares / (double)sums.count) / scale);
    }
    *error = fmax(*error, loss.error);
  }
  return OXR_OK;
}

static oxr_status measure(oxr_baseline *self, const oxr_job_context *job, const oxr_model *model,
                          const oxr_model_builder *builder, double *error) {
  oxr_arena arena = {0};
  oxr_program *variant;
  oxr_status status = oxr_program_of_variant(self, &arena, model, &variant);
  *error = 0;
  *self->cause.message = '\0';
  self->trials++;
  for (size_t i = 0; !status && i < self->samples.count && isfinite(*error); i++) {
    oxr_arena scratch = {0};
    status = measure_sample(self, &scratch, job, variant, builder, &self->samples.items[i], error);
    oxr_arena_free(&scratch);
  }
  oxr_arena_free(&arena);
  return status;
}

oxr_status oxr_measure_built(oxr_baseline *self, const oxr_model_builder *builder, double *error) {
  oxr_model *model;
  OXR_TRY(oxr_build_model(builder, &model));
  return measure(self, self->job, model, builder, error);
}

oxr_status oxr_measure_model(oxr_baseline *self, const oxr_job_context *job, const oxr_model *model,
                             double *error) {
  return measure(self, job, model, NULL, error);
}

oxr_status oxr_measure_on(const oxr_baseline *self, const oxr_program *variant,
                          const oxr_feeds *feeds, double *error) {
  oxr_arena scratch = {0};
  oxr_baseline copy = *self;
  oxr_sample sample = {0};
  oxr_status status = run_sample(self, &scratch, feeds, &sample);
  *error = !status && gives_numbers(&sample) ? 0 : NAN;
  if (*error == 0)
    status = measure_sample(&copy, &scratch, self->job, variant, NULL, &sample, error);
  oxr_arena_free(&scratch);
  return status;
}

oxr_status oxr_load_variant(const oxr_baseline *self, oxr_arena *arena, const oxr_model *model,
                            oxr_attempt *attempt) {
  oxr_program *variant;
  oxr_feeds feeds;
  OXR_TRY(oxr_program_of_model(arena, model, &variant, self->job->error));
  OXR_TRY(oxr_feed_variant(self, arena, variant, &self->samples.items->feeds, &feeds));
  return oxr_try_loading(arena, self->job, variant, &feeds, attempt);
}

oxr_status oxr_write_variant(const oxr_baseline *self, const oxr_model *model) {
  const oxr_task task = {model, .path = self->path, .error = self->job->error, .arena = self->arena,
                         .report = self->report};
  oxr_model_proto proto = model->proto;
  return oxr_save_edit(&task, &proto, OXR_INLINE_DATA, true);
}

oxr_status oxr_report_excess_loss(const oxr_baseline *self, oxr_reason reason, double error) {
  oxr_report *report = self->report;
  if (report->verdict == OXR_VERDICT_FAULT) return OXR_OK;
  oxr_draft_finding finding =
      oxr_new_finding(reason, true, "the loss passes --max-error, and no single node is the cause");
  finding.effect = error;
  return oxr_add_finding(report, &finding);
}
