/* oxr_score_variant: whether a variant of a model, as it is deployed, gives the model's answers. */
#include "jobs/job.h"
#include "score/bounds.h"
#include "score/results.h"
#include "tolerance/limits.h"

typedef struct arguments {
  const oxr_model *model, *variant;
  const oxr_tensor_set *inputs;
  const size_t *skipped;
  size_t skipped_count;
} arguments;

static oxr_status judge_loss(const oxr_scoreboard *board, oxr_report *report) {
  static const oxr_column COLUMNS[] = {{"error", true}, {"max_error", true}};
  const oxr_options *options = board->job->options;
  oxr_precision_floor floor = {0};
  oxr_table *table;
  double error = 0;
  oxr_include_precision(&floor, board->candidate->graph);
  double bound =
      options->bounds.count && options->max_error == 0
          ? NAN
          : oxr_loss_bound(options, !floor.bits && floor.roundoff == oxr_roundoff(OXR_FLOAT16));
  for (size_t i = 0; i < board->values.count; i++) error = fmax(error, board->losses[i].error);
  OXR_TRY(oxr_add_section(
      report, (oxr_section){"loss", NULL, OXR_TABLE(COLUMNS), .is_record = true}, &table));
  OXR_TRY(oxr_add_row(report, table, (oxr_cell[]){{.number = error}, {.number = bound}}));
  if (!isinf(error) && !(error > bound)) return OXR_OK;
  oxr_text text = {.arena = &report->arena};
  if (isinf(error)) {
    oxr_text_add(&text, "on a sample it fails, or gives NaN or another shape");
  } else {
    oxr_text_add(&text, "the error is over ");
    oxr_text_percent(&text, bound);
  }
  OXR_NEED(report->summary = oxr_text_string(&text));
  const oxr_draft_finding finding = oxr_new_finding(OXR_WHY_LOSS_OVER_BOUND, true, report->summary);
  return oxr_add_finding(report, &finding);
}

/* Samples without an object cannot show that a lossy detector still finds one. */
static oxr_status need_detections(const oxr_scoreboard *board, oxr_report *report) {
  for (size_t i = 0; i < board->values.count && report->verdict == OXR_VERDICT_OK; i++) {
    const oxr_tally *tally = &board->outputs[i].tally;
    if (!tally->applies[OXR_MATCHED] || tally->whole[OXR_MATCHED] > 0) continue;
    if (!(board->losses[i].error > OXR_ACCUMULATED_ROUNDING) &&
        !oxr_has_operator(board->candidate, "QuantizeLinear DynamicQuantizeLinear MatMulNBits"))
      continue;
    report->summary = "these samples have no detection to keep";
    OXR_TRY(oxr_leave_unchecked(report, OXR_WHY_OUTPUTS_NOT_COMPARED));
  }
  return OXR_OK;
}

static oxr_status score(oxr_scoreboard *board, oxr_data_set *data) {
  oxr_report *report = data->report;
  if (!data->has_inputs) return OXR_FAIL(board->job->error, OXR_INVALID, "there are no samples");
  OXR_TRY(oxr_open_scoreboard(board));
  OXR_TRY(oxr_score_data_set(board, data, (const oxr_job_context *[]){board->job, board->job},
                             OXR_OPTIMIZED));
  OXR_TRY(oxr_report_outputs(board, report));
  OXR_TRY(oxr_report_samples(board, data, "the error of their worst output"));
  if (!board->count) {
    report->summary = "no sample was left to compare on";
    return oxr_leave_unchecked(report, OXR_WHY_OUTPUTS_NOT_COMPARED);
  }
  OXR_TRY(judge_loss(board, report));
  OXR_TRY(oxr_judge_bounds(board, report, &(bool){false}));
  OXR_TRY(oxr_judge_answers_kept(board, report));
  return need_detections(board, report);
}

static oxr_status score_variant(oxr_arena *arena, const oxr_job_context *job, const void *context,
                                oxr_report *report) {
  const arguments *given = context;
  oxr_program *model, *variant;
  oxr_scoreboard *board;
  oxr_data_set *data;
  report->type = OXR_OPTIMIZE_REPORT;
  /* The variant's file is a temporary one, which the page should not name. */
  report->models.count = 1;
  OXR_TRY(oxr_program_of_model(arena, given->model, &model, job->error));
  OXR_TRY(oxr_program_of_model(arena, given->variant, &variant, job->error));
  OXR_NEW(arena, board, 1);
  OXR_NEW(arena, data, 1);
  *board = (oxr_scoreboard){arena, job, model, variant, model->outputs, .must_deploy = true};
  *data = (oxr_data_set){arena, job, report, model, .stage = "comparing samples"};
  for (size_t i = 0; i < given->skipped_count; i++)
    OXR_PUSH(arena, board->skipped, (int)given->skipped[i]);
  OXR_TRY(oxr_match_interface(arena, model, &board->values, variant, &variant->outputs,
                              &board->partners));
  OXR_TRY(oxr_check_bounds(board));
  OXR_TRY(oxr_open_data_set(data, &given->inputs, 1));
  return oxr_close_data_set(data, score(board, data));
}

oxr_status oxr_score_variant(const oxr_model *model, const oxr_model *variant,
                             const oxr_tensor_set *inputs, const size_t *skipped,
                             size_t skipped_count, const oxr_options *options, oxr_report **report,
                             oxr_error *error) {
  return oxr_do_job(score_variant, &(arguments){model, variant, inputs, skipped, skipped_count},
                    (oxr_job_inputs){{model, variant}, &inputs, 1}, options, report, error);
}
