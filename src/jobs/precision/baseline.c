#include "jobs/precision/baseline.h"

#include "engine/loading.h"
#include "findings/page_data.h"
#include "jobs/edit/destination.h"
#include "tensor/describe.h"
#include "tolerance/loss.h"
#include "tolerance/outputs.h"

static double error_between(const oxr_tensor *expected, const oxr_tensor *got) {
  double error = oxr_output_error(expected, got);
  if (!isfinite(error) || !error || oxr_is_float(expected->dtype) || !oxr_is_real(expected->dtype))
    return error;
  return (double)oxr_count_beyond(expected, got, 0, 0).count / (double)expected->count;
}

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
  if (tensor && self->samples.count == 1) self->sizes[value] = tensor->size;
  return self->observe ? self->observe(self->context, value, tensor) : OXR_OK;
}

/* `observer` is the baseline again, or NULL to leave its ranges as they are. */
static oxr_status run_sample(const oxr_baseline *self, oxr_arena *arena, const oxr_feeds *feeds,
                             oxr_baseline *observer, oxr_sample *sample) {
  const oxr_program *program = self->program;
  oxr_execution *run;
  oxr_feeds given = {feeds->items, feeds->count};
  bool *skipped;
  OXR_NEW(arena, skipped, program->values.count);
  OXR_TRY(oxr_skip_branches(arena, program, &self->branches, &given, skipped));
  OXR_TRY(oxr_execution_new(arena, self->job, program, &run));
  run->stage = "running the float model";
  run->observe = observer ? note_value : NULL;
  run->context = observer;
  OXR_EACH (feed, given) {
    oxr_execution_give(run, feed->value, feed->tensor);
    if (observer && !skipped[feed->value]) OXR_TRY(note_value(observer, feed->value, feed->tensor));
  }
  for (size_t i = 0; observer && i < program->values.count; i++)
    run->watched[i] = program->values.items[i].is_live && !skipped[i];
  OXR_EACH (output, program->outputs) oxr_execution_hold(run, *output);
  OXR_TRY(oxr_execution_start(run));
  OXR_TRY(oxr_execution_finish(run));
  *sample = (oxr_sample){given, run, skipped};
  return OXR_OK;
}

static bool gives_numbers(const oxr_sample *sample) {
  return !sample->run->failures.count && find_empty_output(sample->run) < 0;
}

static oxr_status run_float_model(void *context, oxr_arena *arena, const oxr_feeds *feeds,
                                  bool *suitable) {
  oxr_baseline *self = context;
  oxr_sample *sample = &self->samples.items[self->samples.count - 1];
  if (self->restart && self->samples.count == 1) self->restart(self->context);
  OXR_TRY(run_sample(self, arena, feeds, self, sample));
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

oxr_status oxr_run_baseline(oxr_baseline *self, const oxr_tensor_set *const *sets, size_t count) {
  OXR_NEW(self->arena, self->reused, self->program->values.count);
  OXR_NEW(self->arena, self->sizes, self->program->values.count);
  for (size_t i = 0; i < OXR_MAX(count, 1); i++) {
    oxr_input_search search = {.program = self->program,
                               .given = count ? sets[i] : NULL,
                               .try_feeds = run_float_model,
                               .context = self};
    OXR_NEED(OXR_APPEND(self->arena, self->samples));
    OXR_TRY(oxr_choose_inputs(self->arena, self->job, &search));
    OXR_EACH (assumption, search.assumptions)
      OXR_TRY(oxr_names_add_once(&self->report->arena, &self->report->assumptions, *assumption));
    if (!gives_numbers(&self->samples.items[i])) return give_up(self, self->samples.items[i].run);
    if (!i) self->first = search;
  }
  self->report->inputs_tried = self->samples.count;
  return count ? OXR_OK
               : oxr_add_remark(self->report, OXR_WHY_GENERATED_INPUTS,
                                "this holds for generated inputs; real ones give "
                                "other activations, so pass a few with --inputs");
}

oxr_status oxr_add_sample(oxr_baseline *self, const oxr_feeds *feeds, const char *account,
                          bool *added) {
  oxr_report *report = self->report;
  oxr_arena scratch = {0};
  oxr_sample trial;
  oxr_status status = run_sample(self, &scratch, feeds, NULL, &trial);
  *added = !status && gives_numbers(&trial);
  oxr_arena_free(&scratch);
  if (!*added) return status;
  OXR_NEED(OXR_APPEND(self->arena, self->samples));
  OXR_TRY(run_float_model(self, self->arena, feeds, added));
  const char *line = oxr_format(&report->arena, "also %s inputs with %s",
                                self->first.given ? "your first" : "those", account);
  OXR_NEED(line);
  OXR_PUSH(&report->arena, report->assumptions, line);
  return OXR_OK;
}

bool oxr_is_never_run(const oxr_baseline *self, const oxr_step *step) {
  OXR_EACH (sample, self->samples)
    OXR_EACH (output, step->outputs)
      if (*output >= 0 && !sample->skipped[*output]) return false;
  return step->is_live;
}

static int namesake(const oxr_baseline *self, const oxr_program *variant, int value) {
  return oxr_map_get(&variant->by_name, oxr_value_at(self->program, value)->name);
}

static oxr_status start_variant(const oxr_baseline *self, oxr_arena *arena,
                                const oxr_job_context *job, const oxr_program *variant,
                                const oxr_sample *sample, oxr_execution **run) {
  OXR_TRY(oxr_execution_new(arena, job, variant, run));
  OXR_EACH (feed, sample->feeds) {
    int value = namesake(self, variant, feed->value);
    if (value >= 0) oxr_execution_give(*run, value, feed->tensor);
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
    bytes += oxr_value_at(self->program, each->key)->constant->size;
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
  OXR_TRY(start_variant(self, arena, job, variant, sample, &run));
  OXR_NEED(run->stage = oxr_format(arena, "trial %zu", self->trials));
  run->in_one_piece = builder && reuse(self, builder, run);
  OXR_EACH (output, variant->outputs) oxr_execution_hold(run, *output);
  OXR_TRY(oxr_execution_start(run));
  OXR_TRY(oxr_execution_finish(run));
  if (builder) OXR_TRY(keep_reusable(self, builder, run));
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
    *error = fmax(*error, loss.error);
  }
  return OXR_OK;
}

static oxr_status measure(oxr_baseline *self, const oxr_job_context *job, const oxr_model *model,
                          const oxr_model_builder *builder, double *error) {
  oxr_arena arena = {0};
  oxr_program *variant;
  oxr_status status = oxr_program_of_model(&arena, model, &variant, job->error);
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
  oxr_status status = run_sample(self, &scratch, feeds, NULL, &sample);
  *error = !status && gives_numbers(&sample) ? 0 : NAN;
  if (*error == 0)
    status = measure_sample(&copy, &scratch, self->job, variant, NULL, &sample, error);
  oxr_arena_free(&scratch);
  return status;
}

typedef struct tracing {
  oxr_execution *original;
  const int *partners;
  double *errors;
  const oxr_baseline *mapper; /* NULL unless the page is to show where errors lie */
} tracing;

static oxr_status supply(void *context, int value, oxr_tensor **tensor) {
  const tracing *self = context;
  OXR_TRY(oxr_execution_reach(self->original, self->partners[value]));
  *tensor = oxr_tensor_retain(self->original->values[self->partners[value]]);
  oxr_execution_drop(self->original, self->partners[value]);
  return OXR_OK;
}

static oxr_status compare(void *context, int value, const oxr_tensor *tensor) {
  const tracing *self = context;
  int partner = self->partners[value];
  OXR_TRY(oxr_execution_reach(self->original, partner));
  const oxr_tensor *expected = self->original->values[partner];
  double error = expected ? error_between(expected, tensor) : NAN;
  if (self->mapper && error > fmax(self->errors[partner], self->mapper->notable))
    OXR_TRY(oxr_add_error_map(self->mapper->report,
                              oxr_value_at(self->mapper->program, partner)->name, expected,
                              tensor));
  self->errors[partner] = fmax(self->errors[partner], error);
  oxr_execution_drop(self->original, partner);
  return OXR_OK;
}

static oxr_status trace_sample(const oxr_baseline *self, oxr_arena *arena,
                               const oxr_program *variant, const oxr_sample *sample, bool isolated,
                               tracing *trace) {
  oxr_execution *run;
  OXR_TRY(start_variant(self, arena, self->job, self->program, sample, &trace->original));
  OXR_TRY(start_variant(self, arena, self->job, variant, sample, &run));
  run->stage = isolated ? "measuring each node" : "following the error";
  run->context = trace;
  run->supply = supply;
  run->observe = compare;
  for (size_t i = 0; i < variant->values.count; i++) {
    const oxr_value *value = &variant->values.items[i];
    if (trace->partners[i] < 0 || value->producer < 0 || sample->skipped[trace->partners[i]])
      continue;
    run->watched[i] = true;
    run->cut[i] = isolated && value->consumers.count;
    oxr_execution_hold(trace->original, trace->partners[i]);
    if (run->cut[i]) oxr_execution_hold(trace->original, trace->partners[i]);
  }
  OXR_TRY(oxr_execution_start(trace->original));
  OXR_TRY(oxr_execution_start(run));
  return oxr_execution_finish(run);
}

oxr_status oxr_trace_variant(oxr_baseline *self, const oxr_program *variant, const int *partners,
                             bool isolated, double *errors) {
  OXR_EACH (sample, self->samples) {
    oxr_arena arena = {0};
    oxr_status status = trace_sample(self, &arena, variant, sample, isolated,
                                     &(tracing){NULL, partners, errors, isolated ? self : NULL});
    oxr_arena_free(&arena);
    OXR_TRY(status);
  }
  return OXR_OK;
}

oxr_status oxr_load_variant(const oxr_baseline *self, oxr_arena *arena, const oxr_model *model,
                            oxr_attempt *attempt) {
  oxr_program *variant;
  oxr_feeds feeds = {0};
  OXR_TRY(oxr_program_of_model(arena, model, &variant, self->job->error));
  OXR_EACH (feed, self->samples.items->feeds) {
    int value = namesake(self, variant, feed->value);
    if (value >= 0) OXR_PUSH(arena, feeds, (oxr_feed){value, feed->tensor});
  }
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
