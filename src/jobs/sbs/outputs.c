/* Compares by the outputs alone: with a recording, or where a side is an .ort file. */
#include "tolerance/outputs.h"
#include "findings/page_data.h"
#include "jobs/sbs/recording.h"
#include "jobs/sbs/shuffle.h"
#include "jobs/sbs/sides.h"
#include "jobs/sbs/traits.h"
#include "score/results.h"
#include "tensor/rows.h"
#include "tolerance/quantizers.h"

#include <stdio.h>

enum { MOST_NAMES_KEPT = 10000, NAMES_TOLD = 5 };

/* A sample that may turn out to differ, once the limit is known. */
typedef struct suspect {
  size_t index;
  const char *name;
  oxr_fingerprints prints;
} suspect;

typedef struct comparison {
  oxr_sbs_job *job;
  oxr_scoreboard *board;
  oxr_report *report;
  bool has_recording, is_started;
  oxr_held_model reference, candidate;
  oxr_traits traits;
  oxr_precision_floor precision;
  OXR_VECTOR(suspect) suspects;
  OXR_VECTOR(bool) beyond; /* for each sample: it passes --atol and --rtol */
  oxr_data_sample *batch;  /* whose rows are the samples, or NULL */
  const char *failure;     /* the candidate's first */
} comparison;

static oxr_status start(comparison *self, const oxr_data_sample *sample) {
  oxr_scoreboard *board = self->board;
  const oxr_locator *locator = &self->job->sides.locator;
  oxr_engine_settings settings = {self->job->mode};
  self->is_started = true;
  if (self->has_recording)
    OXR_TRY(oxr_choose_recorded(board, sample, self->report));
  else
    OXR_TRY(oxr_hold_model(board->arena, locator->reference_job, board->reference, &board->values,
                           settings, board->reference, &self->reference));
  OXR_TRY(oxr_open_scoreboard(board));
  /* Nothing here could tell a default of lower precision from a fault. */
  if (locator->target) settings.mode = OXR_UNOPTIMIZED;
  return oxr_hold_model(board->arena, board->job, board->candidate, &board->partners, settings,
                        board->reference, &self->candidate);
}

static bool is_beyond(const oxr_options *options, const oxr_tensor *expected,
                      const oxr_tensor *got) {
  return oxr_judge_output(&(oxr_output_evidence){expected, got, .has_tolerance = true,
                                                 options->atol, options->rtol})
             .grade == OXR_OUTPUT_WRONG;
}

static oxr_status score(comparison *self, oxr_arena *scratch, oxr_data_sample **sample,
                        const oxr_tensor **expected, const oxr_tensor *const *got) {
  oxr_scoreboard *board = self->board;
  const oxr_options *options = board->job->options;
  bool beyond = false, is_suspect = false;
  oxr_excuse_ties(board, expected, got);
  for (size_t i = 0; i < board->values.count; i++) {
    if (!expected[i]) continue;
    self->precision.roundoff = fmax(self->precision.roundoff, oxr_roundoff(expected[i]->dtype));
    beyond |= options->fixed_tolerance && is_beyond(options, expected[i], got[i]);
    is_suspect |= oxr_output_distance(expected[i], got[i]) > OXR_FLOAT32_LIMIT;
  }
  OXR_PUSH(board->arena, self->beyond, beyond);
  if ((beyond || is_suspect) && self->suspects.count < MOST_NAMES_KEPT) {
    OXR_PUSH(board->arena, self->suspects,
             (suspect){board->count, oxr_keep(self->report, (*sample)->name),
                       oxr_take_fingerprints(board, expected, got)});
    OXR_NEED(!self->report->lacks_memory);
  }
  OXR_TRY(oxr_note_traits(&self->traits, scratch, (*sample)->tensors));
  return oxr_score_sample(board, scratch, sample, expected, got, 0);
}

typedef struct rows {
  oxr_row_cursor inputs;
  const oxr_tensor *const *sides[2];
  size_t *offsets;
} rows;

static oxr_status score_row(comparison *self, oxr_arena *scratch, rows *all,
                            oxr_data_sample **row) {
  size_t count = self->board->values.count;
  const oxr_tensor **parts;
  char name[32];
  (void)snprintf(name, sizeof name, "row %zu", all->inputs.row);
  OXR_TRY(oxr_new_sample(row));
  OXR_TRY(oxr_name_sample(*row, name, name, ""));
  OXR_TRY(oxr_take_row(&all->inputs, (*row)->tensors, self->board->job->error));
  OXR_NEW(scratch, parts, 2 * count);
  for (size_t i = 0; i < 2 * count; i++) {
    oxr_tensor *part = oxr_next_row(all->sides[i / count][i % count], &all->offsets[i]);
    OXR_TRY(oxr_tensor_keep(scratch, part));
    parts[i] = part;
  }
  return score(self, scratch, row, parts, parts + count);
}

/* Takes the rows of the only sample as samples, if its inputs and results all have as many. */
static oxr_status score_rows(comparison *self, oxr_arena *arena, oxr_data_sample **sample,
                             const oxr_tensor *const *expected, const oxr_tensor *const *got) {
  size_t count = self->board->values.count;
  rows all = {.sides = {expected, got}};
  OXR_TRY(oxr_start_rows(arena, (*sample)->tensors, &all.inputs));
  for (size_t i = 0; i < 2 * count; i++) {
    const oxr_tensor *tensor = all.sides[i / count][i % count];
    if (all.inputs.rows < 2 || !tensor || oxr_count_rows(tensor) != all.inputs.rows) return OXR_OK;
  }
  OXR_NEW(arena, all.offsets, 2 * count);
  self->batch = *sample;
  *sample = NULL;
  OXR_TRY(oxr_defer(self->board->arena, oxr_free_sample, self->batch));
  while (all.inputs.row < all.inputs.rows) {
    oxr_arena scratch = {0};
    oxr_data_sample *row = NULL;
    oxr_status status = score_row(self, &scratch, &all, &row);
    oxr_free_sample(row);
    oxr_arena_free(&scratch);
    OXR_TRY(status);
  }
  return OXR_OK;
}

static oxr_status visit(void *context, oxr_arena *scratch, oxr_data_sample **sample) {
  comparison *self = context;
  oxr_scoreboard *board = self->board;
  oxr_data_set *data = &self->job->data;
  const oxr_tensor **expected = NULL, **got;
  oxr_attempt attempt;
  if (!self->is_started) OXR_TRY(start(self, *sample));
  if (!self->has_recording) {
    OXR_TRY(
        oxr_run_reference_on(data, &self->reference, scratch, *sample, &board->values, &expected));
    if (!expected) return OXR_OK;
  }
  OXR_TRY(
      oxr_run_held(&self->candidate, scratch, &(*sample)->feeds, &board->partners, &attempt, &got));
  if (attempt.outcome && !self->failure) {
    oxr_text text = {.arena = board->arena};
    oxr_text_add(&text, "on %s it ", (*sample)->name);
    oxr_text_attempt(&text, &attempt);
    OXR_NEED(self->failure = oxr_text_string(&text));
  }
  if (!expected) {
    OXR_TRY(oxr_read_recorded(board, scratch, *sample, got, &expected));
    if (!attempt.outcome) OXR_TRY(oxr_carry_states(data, *sample, &board->values, got));
    for (size_t i = 0; i < board->values.count; i++)
      if (!expected[i])
        return oxr_leave_sample_unchecked(data, *sample, "an output was not recorded for it");
  }
  if (!data->has_many) OXR_TRY(score_rows(self, scratch, sample, expected, got));
  return *sample ? score(self, scratch, sample, expected, got) : OXR_OK;
}

/* How the samples are judged, and which of them fail. */
typedef struct ruling {
  bool is_loss; /* the limit is the bound on the loss, and not that of rounding */
  double limit, worst;
  const char *output; /* that has the worst */
  oxr_second_opinion opinion;
  bool *differs;
  size_t differing;
  oxr_names *names;
} ruling;

static const oxr_data_sample *worst_run(const comparison *self) {
  return self->batch ? self->batch : self->board->worst->sample;
}

static oxr_status rule(comparison *self, ruling *result) {
  const oxr_scoreboard *board = self->board;
  const oxr_options *options = board->job->options;
  const oxr_precision_floor *floor = &self->precision;
  *result = (ruling){options->max_error > 0 || floor->bits || oxr_is_narrow(floor->roundoff),
                     .opinion = {NAN, NAN, NAN}};
  result->limit =
      oxr_loss_bound(options, !floor->bits && floor->roundoff == oxr_roundoff(OXR_FLOAT16));
  for (size_t i = 0; i < board->values.count; i++) {
    if (!(board->losses[i].error > result->worst)) continue;
    result->worst = board->losses[i].error;
    result->output = oxr_scored_name(board, i);
  }
  if (!result->is_loss) result->limit = oxr_limit_for_outputs(0);
  bool exceeds =
      result->is_loss ? result->worst > result->limit : board->worst->error > result->limit;
  if (exceeds && self->has_recording && !board->candidate->flat->model->is_opaque)
    OXR_TRY(oxr_get_second_opinion(board, worst_run(self), &result->opinion));
  if (!result->is_loss && exceeds) result->limit = oxr_limit_for_outputs(result->opinion.noise);
  OXR_NEW(board->arena, result->differs, board->count);
  OXR_NEW(&self->report->arena, result->names, 1);
  for (size_t i = 0; i < board->count; i++) {
    result->differs[i] = options->fixed_tolerance
                             ? self->beyond.items[i]
                             : exceeds && oxr_sample_error(board, i) > result->limit;
    result->differing += result->differs[i];
  }
  OXR_EACH (each, self->suspects)
    if (result->differs[each->index]) OXR_PUSH(&self->report->arena, *result->names, each->name);
  return OXR_OK;
}

static void write_gist(oxr_text *text, const comparison *self, const ruling *result) {
  size_t count = self->board->count;
  if (count > 1)
    oxr_text_add(text, "%zu of %zu %s differ%s", result->differing, count,
                 self->batch ? "rows" : "samples", result->differing == 1 ? "s" : "");
  else
    oxr_text_add(text, "the outputs differ");
  oxr_text_add(text, " from %s", self->has_recording ? "the recording" : "the reference's");
  if (!result->is_loss || self->board->job->options->fixed_tolerance || isinf(result->worst))
    return;
  oxr_text_add(text, ", by up to ");
  oxr_text_percent(text, result->worst);
  oxr_text_add(text, " where --max-error allows ");
  oxr_text_percent(text, result->limit);
}

static void write_cause(oxr_text *text, const comparison *self, const ruling *result) {
  const oxr_second_opinion *opinion = &result->opinion;
  if (self->failure)
    oxr_text_add(text, "\n%s", self->failure);
  else if (result->is_loss)
    oxr_text_add(text, "\n--bound judges it by its answers instead");
  else if (opinion->runtime <= result->limit)
    oxr_text_add(text, "\nthe runtime is right: the float64 evaluator gives the same\nso the "
                       "conversion is wrong, or the recording had other inputs");
  else if (opinion->evaluator <= result->limit)
    oxr_text_add(text, "\nthe file is right, and the runtime is not: the float64 evaluator gives "
                       "the recorded results\n`onnxray check` on these inputs names the node");
  else if (!self->has_recording)
    oxr_text_add(text, "\nan .ort file does not show its nodes; if it computes in float16, pass "
                       "--max-error or --bound");
}

static oxr_status is_shuffled(const comparison *self, const ruling *result, bool *shuffled) {
  OXR_VECTOR(oxr_fingerprints) prints = {0};
  *shuffled = false;
  if (!self->has_recording || self->batch || self->failure || result->is_loss) return OXR_OK;
  OXR_EACH (each, self->suspects)
    if (result->differs[each->index]) OXR_PUSH(self->board->arena, prints, each->prints);
  return oxr_are_shuffled(self->board->arena, prints.items, prints.count, result->limit, shuffled);
}

static oxr_status add_faults(comparison *self, const ruling *result) {
  const oxr_scoreboard *board = self->board;
  oxr_report *report = self->report;
  oxr_draft_findings findings = {0};
  oxr_text text = {.arena = board->arena};
  write_gist(&text, self, result);
  OXR_NEED(report->summary = oxr_keep(report, oxr_text_string(&text)));
  /* What was generated cannot be what the recording had. */
  if (report->assumptions.count && (self->has_recording || self->failure)) {
    OXR_NEED(report->summary = oxr_format(&report->arena,
                                          "%s, but some inputs were generated; give "
                                          "every input",
                                          report->summary));
    return oxr_leave_unchecked(report, OXR_WHY_OUTPUTS_NOT_COMPARED);
  }
  bool shuffled;
  OXR_TRY(is_shuffled(self, result, &shuffled));
  if (shuffled) {
    OXR_NEED(report->summary =
                 oxr_format(&report->arena,
                            "%s, but it has the same results in another order\nsamples are paired "
                            "with it in order; save it in theirs, or in files with their names",
                            report->summary));
    return oxr_leave_unchecked(report, OXR_WHY_OUTPUTS_NOT_COMPARED);
  }
  if (board->count > 1) {
    oxr_text_add(&text, ": ");
    oxr_text_list(&text, result->names, NAMES_TOLD);
  }
  OXR_TRY(oxr_text_shared_traits(&text, &self->traits, result->differs));
  write_cause(&text, self, result);
  if (self->has_recording)
    OXR_TRY(oxr_narrow_to_nodes(board, worst_run(self), result->limit, &findings));
  oxr_draft_finding whole = oxr_new_finding(self->failure         ? OXR_WHY_NODE_FAILS
                                            : result->is_loss     ? OXR_WHY_LOSS_OVER_BOUND
                                            : self->has_recording ? OXR_WHY_RECORDING_DIFFERS
                                                                  : OXR_WHY_OUTPUT_DIFFERS,
                                            true, oxr_text_string(&text));
  whole.effect = result->worst;
  whole.tensor = oxr_keep(report, result->output);
  OXR_NEED(whole.message);
  if (!findings.count) return oxr_add_finding(report, &whole);
  OXR_NEED(findings.items->advice = oxr_format(board->arena, "\n%s", whole.message));
  OXR_TRY(oxr_add_findings(report, &findings));
  return oxr_add_neighbours(report, board->candidate->flat->model);
}

static oxr_status tell_agreement(const comparison *self, const ruling *result) {
  oxr_report *report = self->report;
  oxr_text text = {.arena = &report->arena};
  size_t count = self->board->count;
  for (size_t i = 0; i < self->board->values.count; i++) {
    if (!isnan(self->board->losses[i].error)) continue;
    OXR_NEED(report->summary =
                 oxr_format(&report->arena, "'%s' could not be compared: it is only NaN",
                            oxr_scored_name(self->board, i)));
    return oxr_leave_unchecked(report, OXR_WHY_OUTPUTS_NOT_COMPARED);
  }
  oxr_text_add(&text, "the outputs agree with %s",
               self->has_recording ? "the recording" : "the reference's");
  if (count > 1) oxr_text_add(&text, " on all %zu %s", count, self->batch ? "rows" : "samples");
  if (result->is_loss && result->worst > OXR_ACCUMULATED_ROUNDING) {
    oxr_text_add(&text, ", but for a loss of ");
    oxr_text_percent(&text, result->worst);
  }
  OXR_NEED(report->summary = oxr_text_string(&text));
  return OXR_OK;
}

static oxr_status need_inputs(const oxr_sbs_job *job) {
  const oxr_model *model = job->board.candidate->flat->model;
  if (job->data.has_inputs || !model->required_inputs.count) return OXR_OK;
  return OXR_FAIL(job->board.job->error, OXR_INVALID,
                  "%s: --expected needs the --inputs that the outputs were recorded for",
                  model->label);
}

static void include_precision(comparison *self, const oxr_program *program) {
  oxr_include_precision(&self->precision, program->graph);
  OXR_EACH (op_type, program->flat->model->operators)
    if (oxr_is_quantized_node(&(oxr_node){.op_type = *op_type})) self->precision.bits = 8;
}

oxr_status oxr_compare_outputs(oxr_sbs_job *job) {
  static const oxr_column DIFFERING[] = {{"differing", true},
                                         {"differing_samples", .is_list = true}};
  oxr_scoreboard *board = &job->board;
  oxr_report *report = job->data.report;
  comparison self = {job, board, report, oxr_has_data(&board->job->options->expected),
                     .traits = {board->arena, board->reference}};
  ruling result;
  oxr_table *table;
  report->type = OXR_SBS_OUTPUTS_REPORT;
  if (self.has_recording)
    OXR_TRY(need_inputs(job));
  else if (!job->data.has_inputs)
    OXR_TRY(oxr_generate_sample(&job->data));
  include_precision(&self, board->candidate);
  include_precision(&self, board->reference);
  OXR_TRY(oxr_visit_samples(&job->data, visit, &self));
  oxr_end_scoring(board);
  OXR_TRY(oxr_report_outputs(board, report));
  OXR_TRY(oxr_report_samples(board, &job->data, "the error of their worst output"));
  if (!board->count) return OXR_OK;
  OXR_TRY(rule(&self, &result));
  OXR_TRY(oxr_add_section(report, (oxr_section){"", NULL, OXR_TABLE(DIFFERING)}, &table));
  OXR_TRY(oxr_add_row(report, table,
                      (oxr_cell[]){{.number = (double)result.differing}, {.names = result.names}}));
  for (size_t i = 0; i < board->values.count; i++) {
    if (board->partners.items[i] >= 0) continue;
    OXR_NEED(report->summary = oxr_format(&report->arena, "it lacks the reference's output '%s'",
                                          oxr_scored_name(board, i)));
    const oxr_draft_finding finding =
        oxr_new_finding(OXR_WHY_OUTPUT_MISSING, true, report->summary);
    return oxr_add_finding(report, &finding);
  }
  return result.differing ? add_faults(&self, &result) : tell_agreement(&self, &result);
}
