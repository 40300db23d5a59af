/* Checks a model on a data set. Each sample runs without and with optimizations, and on the
 * evaluator while that is cheap. The stages then run on the samples that stand out. */
#include "jobs/check/checker.h"
#include "locate/black_box/deployed.h"
#include "reference/reference.h"
#include "score/results.h"
#include "tensor/describe.h"

/* The evaluator's share, counted in bytes of weights and of inputs that each node might read. */
static const double EVALUATOR_BUDGET = 0x1p29;

typedef struct survey {
  oxr_data_set data;
  oxr_scoreboard board;
  oxr_job_context evaluator;
  oxr_held_model plain, optimized, exact;
  double weights, spent;
  size_t evaluated;
  const oxr_data_sample *shown; /* on which the stages ran */
} survey;

/* A NaN or an infinity that the inputs did not bring is worse than any difference. */
static double oddness_of(const oxr_feeds *feeds, const oxr_ids *outputs,
                         const oxr_tensor *const *results) {
  double oddness = 0;
  for (size_t i = 0; i < outputs->count; i++) {
    const oxr_summary summary = oxr_summarize(results[i]);
    oddness = fmax(oddness, summary.nans ? INFINITY : summary.infinities ? 1.0 : 0.0);
  }
  OXR_EACH (feed, *feeds)
    if (oddness > 0 && !oxr_is_finite(feed->tensor)) return 0;
  return oddness;
}

/* Raises `*error` to how far the plain results are from the evaluator's. */
static oxr_status evaluate(survey *self, oxr_arena *scratch, const oxr_feeds *feeds,
                           const oxr_tensor *const *plain, double *error) {
  const oxr_program *program = self->data.program;
  const oxr_tensor **exact;
  oxr_attempt attempt;
  self->spent += self->weights;
  OXR_EACH (feed, *feeds) self->spent += (double)(feed->tensor->size * program->steps.count);
  if (self->spent > EVALUATOR_BUDGET) return OXR_OK;
  oxr_status status =
      oxr_run_held(&self->exact, scratch, feeds, &program->outputs, &attempt, &exact);
  /* It lacks an operator, or draws other random numbers. */
  if (status == OXR_UNAVAILABLE || self->evaluator.engine->trust.count) self->spent = INFINITY;
  if (isinf(self->spent)) return OXR_OK;
  OXR_TRY(status);
  self->evaluated += !attempt.outcome;
  for (size_t i = 0; !attempt.outcome && i < program->outputs.count; i++)
    *error = fmax(*error, oxr_output_error(exact[i], plain[i]));
  return OXR_OK;
}

static oxr_status visit(void *context, oxr_arena *scratch, oxr_data_sample **sample) {
  survey *self = context;
  const oxr_ids *outputs = &self->board.values;
  const oxr_feeds *feeds = &(*sample)->feeds;
  const oxr_tensor **plain, **optimized;
  oxr_attempt attempt;
  OXR_TRY(oxr_run_held(&self->plain, scratch, feeds, outputs, &attempt, &plain));
  if (attempt.outcome && (*sample)->tensors->is_prepared && attempt.outcome == OXR_FAILED) {
    oxr_text cause = {.arena = scratch};
    oxr_text_add(&cause, "as it was prepared, the model ");
    oxr_text_attempt(&cause, &attempt);
    return oxr_leave_sample_unchecked(&self->data, *sample, oxr_text_string(&cause));
  }
  if (attempt.outcome)
    return oxr_score_sample(&self->board, scratch, sample, plain, plain, INFINITY);
  double error = oddness_of(feeds, outputs, plain);
  OXR_TRY(evaluate(self, scratch, feeds, plain, &error));
  OXR_TRY(oxr_run_held(&self->optimized, scratch, feeds, outputs, &attempt, &optimized));
  OXR_TRY(oxr_carry_states(&self->data, *sample, outputs, plain));
  return oxr_score_sample(&self->board, scratch, sample, plain, optimized, error);
}

static oxr_status stream(survey *self, oxr_arena *arena) {
  const oxr_job_context *job = self->data.job, *plain = job;
  const oxr_program *program = self->data.program;
  const oxr_ids *outputs = &program->outputs;
  bool is_black_box = oxr_engine_has(job->engine, OXR_IS_BLACK_BOX);
  self->evaluator = *job;
  self->weights = (double)program->flat->model->storage->size;
  OXR_EACH (value, program->values)
    self->weights += value->constant ? (double)value->constant->size : 0;
  /* Nothing bounds the evaluator's time in a loop. */
  if (oxr_has_operator(program, "Loop") || is_black_box) self->spent = INFINITY;
  OXR_TRY(oxr_open_reference(arena, job->options, (oxr_reference_settings){0},
                             &self->evaluator.engine));
  if (is_black_box) OXR_TRY(oxr_open_stand_in(arena, job, program, &plain));
  OXR_TRY(oxr_hold_model(arena, plain, program, outputs, (oxr_engine_settings){OXR_UNOPTIMIZED},
                         program, &self->plain));
  OXR_TRY(oxr_hold_model(arena, job, program, outputs,
                         (oxr_engine_settings){is_black_box ? OXR_UNOPTIMIZED : OXR_OPTIMIZED},
                         program, &self->optimized));
  OXR_TRY(oxr_hold_model(arena, &self->evaluator, program, outputs, (oxr_engine_settings){0},
                         program, &self->exact));
  return oxr_visit_samples(&self->data, visit, self);
}

/* Checks the worst sample, and the next few that stand out until one shows a fault. */
static oxr_status check_the_worst(const survey *self, const oxr_data_sample **shown) {
  const oxr_scoreboard *board = &self->board;
  oxr_report *report = self->data.report;
  oxr_options options = *board->job->options;
  const oxr_job_context job = {board->job->engine, &options, board->job->error};
  for (size_t i = 0, count = oxr_count_suspects(board); i < count; i++) {
    const oxr_ranked_sample *ranked = &board->worst[i];
    if (i && report->verdict == OXR_VERDICT_FAULT) break;
    const oxr_report aside = i ? oxr_set_report_aside(report) : *report;
    oxr_arena arena = {0};
    report->assumptions = aside.assumptions;
    oxr_status status = oxr_check_into(&arena, &job, board->reference->flat->model,
                                       ranked->sample->tensors, false, report);
    oxr_arena_free(&arena);
    OXR_TRY(status);
    if (i && report->verdict != OXR_VERDICT_FAULT)
      oxr_put_report_back(report, &aside);
    else
      *shown = ranked->sample;
    options.probes = 0;
  }
  return OXR_OK;
}

static oxr_status check_samples(survey *self) {
  oxr_data_set *data = &self->data;
  oxr_report *report = data->report;
  const oxr_program *program = data->program;
  const oxr_data_sample *shown = NULL;
  oxr_arena sessions = {0};
  self->board = (oxr_scoreboard){data->arena,      data->job,        program, program,
                                 program->outputs, program->outputs, true};
  OXR_TRY(oxr_open_scoreboard(&self->board));
  oxr_status status = stream(self, &sessions);
  oxr_arena_free(&sessions);
  OXR_TRY(status);
  oxr_end_scoring(&self->board);
  OXR_TRY(check_the_worst(self, &shown));
  OXR_TRY(oxr_report_samples(&self->board, data, "how far the ways to run them differ"));
  self->shown = shown;
  if (!shown) return OXR_OK;
  report->inputs_tried += data->count - 1;
  oxr_text text = {.arena = &report->arena};
  oxr_text_add(&text, "%s\n%zu sample%s ran ", report->summary, data->count,
               oxr_plural(data->count));
  if (oxr_engine_has(data->job->engine, OXR_IS_BLACK_BOX))
    oxr_text_add(&text, "on this runtime and on a reference");
  else
    oxr_text_add(&text, "with and without optimizations, %zu on the evaluator too",
                 self->evaluated);
  oxr_text_add(&text, "; the stages ran on %s", shown->name);
  OXR_NEED(report->summary = oxr_text_string(&text));
  return OXR_OK;
}

oxr_status oxr_check_data(oxr_arena *arena, const oxr_job_context *job, const oxr_model *model,
                          const oxr_tensor_set *inputs, oxr_report *report) {
  if (!inputs && !oxr_has_data(&job->options->inputs))
    return oxr_check_into(arena, job, model, NULL, false, report);
  oxr_program *program;
  survey *self;
  report->type = OXR_CHECK_REPORT;
  oxr_status status = oxr_program_of_model(arena, model, &program, job->error);
  /* The first stage reports a graph that cannot be read. */
  if (status == OXR_INVALID || status == OXR_IO)
    return oxr_check_into(arena, job, model, NULL, false, report);
  OXR_TRY(status);
  OXR_NEW(arena, self, 1);
  oxr_data_set *data = &self->data;
  *data = (oxr_data_set){arena, job, report, program, .stage = "running samples"};
  OXR_TRY(oxr_open_data_set(data, &inputs, 1));
  return oxr_close_data_set(
      data, data->has_many
                ? check_samples(self)
                : oxr_check_into(arena, job, model, oxr_single_inputs(data), false, report));
}

static oxr_status copy_worst(survey *self, oxr_tensor_set *worst) {
  if (self->data.has_many) OXR_TRY(check_samples(self));
  const oxr_tensor_set *tensors =
      self->shown ? self->shown->tensors : oxr_single_inputs(&self->data);
  if (!tensors) return OXR_OK;
  worst->is_prepared = tensors->is_prepared;
  OXR_EACH (entry, tensors->entries)
    OXR_TRY(oxr_tensor_set_add_result(worst, entry->name, entry->tensor, self->data.job->error));
  return OXR_OK;
}

oxr_status oxr_find_worst_sample(oxr_arena *arena, const oxr_job_context *job,
                                 const oxr_model *model, const oxr_tensor_set *inputs,
                                 oxr_report *report, oxr_tensor_set *worst, bool *has_many) {
  oxr_program *program;
  survey *self;
  if (!inputs && !oxr_has_data(&job->options->inputs)) return OXR_OK;
  OXR_TRY(oxr_program_of_model(arena, model, &program, job->error));
  OXR_NEW(arena, self, 1);
  self->data = (oxr_data_set){arena, job, report, program, .stage = "running samples"};
  OXR_TRY(oxr_open_data_set(&self->data, &inputs, 1));
  *has_many = self->data.has_many;
  return oxr_close_data_set(&self->data, copy_worst(self, worst));
}
