#include "jobs/check/checker.h"
#include "jobs/sbs/probing.h"
#include "jobs/sbs/sides.h"
#include "reduce/reproducer.h"
#include "score/bounds.h"
#include "score/results.h"

/* Compares the two models of a reproducer as a user would. */
static oxr_status verify(const void *context, oxr_arena *arena, const oxr_model *reference,
                         const oxr_model *candidate, const oxr_tensor_set *inputs, bool *shows) {
  const oxr_locator *locator = context;
  const oxr_scope *scope;
  OXR_TRY(oxr_compare_models(arena, locator->reference_job, locator->job, reference, candidate,
                             inputs, &scope));
  *shows = scope->locator->report->verdict == OXR_VERDICT_FAULT;
  return OXR_OK;
}

static oxr_status locate(const oxr_sbs_job *job, const oxr_tensor_set *inputs,
                         oxr_model_comparison **comparison) {
  OXR_NEW(job->board.arena, *comparison, 1);
  **comparison = job->sides;
  (*comparison)->locator.has_many = job->data.has_many;
  OXR_TRY(oxr_arena_in(job->board.arena, &(*comparison)->locator.arena));
  return oxr_start_comparison(*comparison, inputs);
}

/* Locates on the worst sample. If that shows no defect, the next few get their turn, since loss or
 * a near tie can put a harmless sample first. */
static oxr_status locate_on_the_worst(const oxr_sbs_job *job, oxr_model_comparison **comparison,
                                      const oxr_data_sample **sample) {
  const oxr_scoreboard *board = &job->board;
  oxr_report *report = job->data.report;
  for (size_t i = 0, count = oxr_count_suspects(board); i < count; i++) {
    const oxr_ranked_sample *ranked = &board->worst[i];
    if (i && oxr_has_defect((*comparison)->scope)) break;
    const oxr_report aside = i ? oxr_set_report_aside(report) : *report;
    oxr_model_comparison *next;
    report->assumptions = aside.assumptions;
    ranked->sample->tensors->is_prepared |= ranked->sample->is_part;
    OXR_TRY(locate(job, ranked->sample->tensors, &next));
    if (i && !oxr_has_defect(next->scope)) {
      oxr_put_report_back(report, &aside);
      oxr_arena_free(next->locator.arena);
      continue;
    }
    *comparison = next;
    *sample = ranked->sample;
  }
  return OXR_OK;
}

/* Scores the one input on which the comparison ran. */
static oxr_status score_comparison(oxr_scoreboard *board, const oxr_scope *scope) {
  const oxr_tensor **expected, **got;
  OXR_NEW(board->arena, expected, board->values.count);
  OXR_NEW(board->arena, got, board->values.count);
  for (size_t i = 0; i < board->values.count; i++) {
    int partner = board->partners.items[i];
    expected[i] = scope->reference.run->values[board->values.items[i]];
    got[i] = partner < 0 ? NULL : scope->candidate.run->values[partner];
  }
  oxr_arena scratch = {0};
  oxr_status status = oxr_score_sample(board, &scratch, NULL, expected, got, 0);
  oxr_arena_free(&scratch);
  oxr_end_scoring(board);
  return status;
}

static oxr_status name_the_sample(oxr_report *report, const oxr_data_sample *sample) {
  if (report->verdict != OXR_VERDICT_OK)
    OXR_NEED(report->summary = oxr_format(&report->arena, "%s\nthe nodes were compared on %s",
                                          report->summary, sample->name));
  return OXR_OK;
}

oxr_status oxr_compare_nodes(oxr_sbs_job *self) {
  const oxr_locator *locator = &self->sides.locator;
  oxr_scoreboard *board = &self->board;
  oxr_report *report = locator->report;
  oxr_model_comparison *first = NULL, *shown;
  const oxr_data_sample *sample = NULL;
  report->type = OXR_SBS_REPORT;
  OXR_TRY(oxr_open_scoreboard(board));
  if (self->data.has_many) {
    const oxr_job_context *const jobs[] = {locator->reference_job, board->job};
    OXR_TRY(oxr_score_data_set(board, &self->data, jobs, self->mode));
    OXR_TRY(locate_on_the_worst(self, &first, &sample));
    if (!first) return oxr_report_samples(board, &self->data, "error");
  } else {
    OXR_TRY(locate(self, oxr_single_inputs(&self->data), &first));
  }
  OXR_TRY(oxr_prove_and_probe(first, &shown));
  board->skips_answers = !first->inputs.given && !locator->job->options->bounds.count;
  if (!sample) OXR_TRY(score_comparison(board, shown->scope));
  if (self->data.has_inputs && (sample || shown == first)) oxr_offer_boxes(board);
  if (!sample || shown == first) shown->locator.losses = board->losses;
  OXR_TRY(oxr_end_comparison(shown));
  OXR_TRY(oxr_report_outputs(board, report));
  if (sample) {
    if (report->inputs_tried) report->inputs_tried += board->count - 1;
    OXR_TRY(oxr_report_samples(board, &self->data, "the error of their worst output"));
    if (shown == first) OXR_TRY(name_the_sample(report, sample));
  }
  OXR_TRY(oxr_keep_witnesses(first, shown));
  if (shown->locator.blames_target)
    return oxr_write_reproducers(locator->target, report, &shown->scope->findings,
                                 oxr_check_reproducer, locator->target);
  return oxr_write_reproducers(locator->job, report, &shown->scope->findings, verify,
                               &first->locator);
}
