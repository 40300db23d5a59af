#include "jobs/precision/confirming.h"

#include "score/bounds.h"
#include "score/results.h"

#include <float.h>

/* The search sees all of so few samples, and starts with FIRST of more. */
enum { FEW = 4, FIRST = 2, ADDED_AT_ONCE = 2, MOST_FAILURES = 8 };
/* A choice that just fits some samples would fail on the next, so each failure tightens the aim. */
static const double TIGHTENING = 0.9;
/* Watching a sample for the bodies that it reaches compiles each node, so this counts nodes. */
enum { MOST_NODES_WATCHED = 100000 };

static oxr_status open_data(oxr_baseline *baseline, oxr_arena *arena, const char *stage,
                            oxr_data_set *data) {
  const oxr_confirmation *self = baseline->data;
  size_t sources = baseline->report->sources.count;
  *data = (oxr_data_set){arena, baseline->job, baseline->report, baseline->program, .stage = stage};
  OXR_TRY(oxr_open_data_set(data, self->sets, self->set_count));
  if (data != &self->start) baseline->report->sources.count = sources;
  return OXR_OK;
}

static oxr_status note_chosen(oxr_baseline *baseline, const oxr_data_sample *sample, bool *is_new) {
  oxr_names *chosen = &baseline->data->chosen;
  size_t known = chosen->count;
  OXR_TRY(oxr_names_add_once(baseline->arena, chosen, sample->path));
  *is_new = chosen->count > known;
  return OXR_OK;
}

static oxr_status keep_first(void *context, oxr_arena *scratch, oxr_data_sample **sample) {
  oxr_baseline *baseline = context;
  oxr_confirmation *self = baseline->data;
  oxr_data_sample *own = *sample;
  (void)scratch;
  *sample = NULL;
  OXR_TRY(oxr_defer(baseline->arena, oxr_free_sample, own));
  OXR_PUSH(baseline->arena, self->first, own->tensors);
  OXR_PUSH(baseline->arena, self->chosen, own->path);
  self->start.is_stopped = self->first.count > FEW;
  if (self->start.is_stopped) self->first.count = self->chosen.count = FIRST;
  return OXR_OK;
}

oxr_status oxr_read_first_samples(oxr_baseline *baseline, const oxr_tensor_set *const *sets,
                                  size_t count) {
  const oxr_options *options = baseline->job->options;
  const oxr_program *program = baseline->program;
  oxr_confirmation *self;
  OXR_NEW(baseline->arena, self, 1);
  OXR_NEW(baseline->arena, baseline->scales, program->outputs.count);
  *self = (oxr_confirmation){sets, count, .error = NAN};
  baseline->data = self;
  OXR_TRY(oxr_check_bounds(&(oxr_scoreboard){NULL, baseline->job, program, program,
                                             program->outputs, program->outputs}));
  OXR_TRY(open_data(baseline, baseline->arena, "reading samples", &self->start));
  OXR_TRY(oxr_arena_in(baseline->arena, &self->arena));
  if (options->bounds.count && !self->start.has_inputs)
    return OXR_FAIL(baseline->job->error, OXR_INVALID, "--bound needs real --inputs here");
  if (options->bounds.count && options->max_error == 0) baseline->bound = FLT_MAX;
  self->is_streamed = self->start.has_many || options->bounds.count;
  if (self->start.has_many) return oxr_visit_samples(&self->start, keep_first, baseline);
  if (!self->start.single) return OXR_OK;
  OXR_PUSH(baseline->arena, self->first, self->start.single->tensors);
  return note_chosen(baseline, self->start.single, &(bool){false});
}

static oxr_status add_sample(oxr_baseline *baseline, const oxr_data_sample *sample, bool *added) {
  oxr_feeds feeds = {0};
  OXR_TRY(note_chosen(baseline, sample, added));
  if (!*added) return OXR_OK;
  OXR_EACH (feed, sample->feeds) {
    OXR_TRY(oxr_tensor_keep(baseline->arena, oxr_tensor_retain(feed->tensor)));
    OXR_PUSH(baseline->arena, feeds, *feed);
  }
  return oxr_add_sample(baseline, &feeds, NULL, added);
}

static bool reaches_all(const oxr_baseline *baseline) {
  for (size_t i = 0; i < baseline->nest->graphs.count; i++)
    if (!baseline->observer.reach[i]) return false;
  return true;
}

typedef struct watching {
  oxr_baseline *baseline;
  oxr_data_set data;
} watching;

static oxr_status ignore(void *context, int value, const oxr_tensor *tensor) {
  (void)context, (void)value, (void)tensor;
  return OXR_OK;
}

static oxr_status watch(void *context, oxr_arena *scratch, oxr_data_sample **sample) {
  watching *self = context;
  oxr_baseline *baseline = self->baseline;
  const oxr_nest *nest = baseline->nest;
  oxr_observer observer = {baseline->job, nest, ignore};
  oxr_execution *run;
  bool is_new = false;
  OXR_NEW(scratch, observer.reach, nest->graphs.count);
  OXR_TRY(oxr_run_observed(&observer, scratch, &(*sample)->feeds, &run));
  for (size_t i = 0; i < nest->graphs.count; i++)
    is_new |= observer.reach[i] && !baseline->observer.reach[i];
  if (is_new) OXR_TRY(add_sample(baseline, *sample, &is_new));
  self->data.is_stopped =
      reaches_all(baseline) || self->data.count * nest->whole.steps.count > MOST_NODES_WATCHED;
  return OXR_OK;
}

oxr_status oxr_reach_other_bodies(oxr_baseline *baseline) {
  if (!baseline->data->start.is_stopped || reaches_all(baseline)) return OXR_OK;
  oxr_arena arena = {0};
  watching self = {baseline};
  oxr_status status = open_data(baseline, &arena, "looking for other branches", &self.data);
  if (!status) status = oxr_visit_samples(&self.data, watch, &self);
  oxr_arena_free(&arena);
  return status;
}

static oxr_status score(oxr_baseline *baseline, const oxr_model *model) {
  oxr_confirmation *self = baseline->data;
  const oxr_program *program = baseline->program;
  oxr_arena *arena = self->arena;
  oxr_program *variant;
  self->data = NULL;
  oxr_arena_free(arena);
  OXR_TRY(oxr_program_of_variant(baseline, arena, model, &variant));
  OXR_NEW(arena, self->data, 1);
  OXR_NEW(arena, self->board, 1);
  oxr_scoreboard *board = self->board;
  *board = (oxr_scoreboard){arena,   baseline->job,    program,
                            variant, program->outputs, .shares_states = true};
  OXR_TRY(oxr_match_interface(arena, program, &board->values, variant, &variant->outputs,
                              &board->partners));
  OXR_TRY(oxr_open_scoreboard(board));
  OXR_TRY(open_data(baseline, arena, "confirming", self->data));
  OXR_TRY(oxr_score_data_set(board, self->data,
                             (const oxr_job_context *[]){baseline->job, baseline->job},
                             OXR_FOR_ANALYSIS));
  /* The variant's model does not outlast this call, and has the float model's names. */
  board->candidate = program;
  board->partners = board->values;
  self->error = 0;
  for (size_t i = 0; i < board->values.count; i++) {
    const oxr_scored_output *output = &board->outputs[i];
    self->error = fmax(self->error, board->losses[i].error);
    if (output->slot >= 0 && output->elements > 0)
      baseline->scales[i] = sqrt(output->squares / output->elements);
  }
  for (size_t i = 0; i < board->worst_count; i++) {
    oxr_ranked_sample *ranked = &board->worst[i];
    if (ranked->view.output)
      OXR_NEED(ranked->view.output = oxr_format(arena, "%s", ranked->view.output));
  }
  return oxr_judge_bounds(board, NULL, &self->missed);
}

oxr_status oxr_confirm_variant(oxr_baseline *baseline, const oxr_model *variant, double *error,
                               bool *added) {
  oxr_confirmation *self = baseline->data;
  *added = false;
  *error = NAN;
  if (!self->is_streamed) return OXR_OK;
  OXR_TRY(score(baseline, variant));
  *error = self->error;
  if ((self->error <= baseline->bound && !self->missed) || self->adds_no_more) return OXR_OK;
  /* The search goes by the error, so a bound on the answers becomes a lower one on that. */
  if (self->missed) baseline->bound = fmin(baseline->bound, fmin(self->error, 1) / 2);
  size_t count = 0;
  for (size_t i = 0; i < self->board->worst_count && count < ADDED_AT_ONCE; i++) {
    bool is_new = false;
    if (self->board->worst[i].error > oxr_aim_of(baseline))
      OXR_TRY(add_sample(baseline, self->board->worst[i].sample, &is_new));
    count += is_new;
  }
  *added = count || self->missed;
  self->adds_no_more = ++self->failures == MOST_FAILURES;
  return OXR_OK;
}

double oxr_confirmed_error(const oxr_baseline *baseline) { return baseline->data->error; }

double oxr_aim_of(const oxr_baseline *baseline) {
  return baseline->bound * pow(TIGHTENING, OXR_MAX(baseline->data->failures - 1, 0));
}

void oxr_text_standing(oxr_text *text, const oxr_baseline *baseline, double error) {
  const oxr_options *options = baseline->job->options;
  oxr_text_add(text,
               error <= baseline->bound && !baseline->data->missed ? ", within " : ", beyond ");
  oxr_text_add(text, options->bounds.count ? "--bound" : "the allowed ");
  if (!options->bounds.count) oxr_text_percent(text, baseline->bound);
}

static oxr_status report_samples(const oxr_baseline *baseline) {
  const oxr_confirmation *self = baseline->data;
  oxr_report *report = baseline->report;
  size_t count = self->board->count, chosen = OXR_MIN(self->chosen.count, count);
  OXR_TRY(oxr_report_outputs(self->board, report));
  OXR_TRY(oxr_judge_bounds(self->board, report, &(bool){false}));
  if (!self->data->has_many) return OXR_OK;
  report->inputs_tried += count - OXR_MIN(self->first.count, count);
  if (count > chosen)
    OXR_NEED(report->summary =
                 oxr_format(&report->arena,
                            "%s\nthat was chosen on %zu samples, and confirmed on the "
                            "other %zu",
                            report->summary, chosen, count - chosen));
  return oxr_report_samples(self->board, self->data, "their error in the end");
}

oxr_status oxr_end_confirmation(oxr_baseline *baseline, oxr_status status) {
  const oxr_confirmation *self = baseline->data;
  if (status || !self->data) return oxr_close_data_set(&self->start, status);
  return oxr_close_data_set(self->data, report_samples(baseline));
}
