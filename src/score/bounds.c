#include "score/bounds.h"

#include "findings/builder.h"
#include "tolerance/limits.h"

/* Without a flag, a model is still wrong if it loses more than this share of at least so many
 * answers, however small its error. */
static const double MOST_LOST = 0.5;
enum { FEWEST_ANSWERS = 20 };

typedef struct bound {
  const char *text;
  int output; /* its position, or -1 for all that have the metric */
  oxr_metric metric;
  double limit;
  const char *replaced_by; /* for a default one, the flags that replace it */
} bound;

static bool is_share(oxr_metric metric) {
  return metric == OXR_TOP1 || metric == OXR_TOP5 || metric == OXR_FLIPS || metric == OXR_MATCHED;
}

static bool is_a_ceiling(oxr_metric metric) { return metric == OXR_KL || metric == OXR_FLIPS; }

static bool spells(const char *start, const char *end, const char *word) {
  return strlen(word) == (size_t)(end - start) && strncmp(start, word, strlen(word)) == 0;
}

static oxr_status read_bound(const oxr_scoreboard *board, const char *text, bound *read) {
  const char *sign = strrchr(text, '='), *end = sign ? sign : text, *word = end,
             *rest = sign ? oxr_read_number(sign + 1, &read->limit) : NULL;
  while (word > text && word[-1] != ':') word--;
  int metric = 0;
  while (metric < OXR_METRICS && !spells(word, end, oxr_metric_names[metric])) metric++;
  if (metric == OXR_METRICS || !rest || isnan(read->limit) || (*rest && !oxr_among(rest, "% dB")))
    return OXR_FAIL(board->job->error, OXR_INVALID,
                    "--bound takes METRIC=X, such as top1=99%%, not '%s'; the metrics are %s", text,
                    OXR_METRIC_NAMES);
  *read = (bound){text, -1, (oxr_metric)metric, *rest == '%' ? read->limit / 100 : read->limit};
  if (metric != OXR_KL && metric != OXR_SNR && read->limit > 1)
    return OXR_FAIL(board->job->error, OXR_INVALID,
                    "--bound %s: that is at most 1; write a percentage with %%", text);
  if (word == text) return OXR_OK;
  for (size_t i = 0; i < board->values.count; i++)
    if (spells(text, word - 1, oxr_scored_name(board, i)) ||
        spells(text, word - 1, oxr_value_at(board->reference, board->values.items[i])->name))
      read->output = (int)i;
  if (read->output >= 0) return OXR_OK;
  return OXR_FAIL(board->job->error, OXR_INVALID, "%s: --bound %s names no output of it",
                  board->candidate->flat->model->label, text);
}

oxr_status oxr_check_bounds(const oxr_scoreboard *board) {
  bound unused;
  OXR_EACH (text, board->job->options->bounds) OXR_TRY(read_bound(board, *text, &unused));
  return OXR_OK;
}

void oxr_text_metric(oxr_text *text, oxr_metric metric, double value) {
  if (is_share(metric)) value *= 100;
  /* Enough digits that what is short of all does not read as all. */
  double all = is_share(metric) ? 100 : 1;
  int digits = metric == OXR_COSINE || metric == OXR_MIN_COSINE ? 4 : 3;
  while (digits < 7 && value < all && all - value < all * pow(10, 1 - digits)) digits++;
  oxr_text_digits(text, value, digits);
  oxr_text_add(text, is_share(metric) ? "%%" : metric == OXR_SNR ? " dB" : "");
}

static oxr_status add_fault(const oxr_scoreboard *board, const bound *missed, size_t position,
                            double value, oxr_report *report) {
  oxr_text text = {.arena = &report->arena};
  const char *name = oxr_scored_name(board, position);
  oxr_text_add(&text, "%s of the output '", oxr_metric_names[missed->metric]);
  oxr_text_safe(&text, name);
  oxr_text_add(&text, "' is ");
  oxr_text_metric(&text, missed->metric, value);
  if (missed->text)
    oxr_text_add(&text, ", and --bound asks for");
  else
    oxr_text_add(&text, ", and without %s it must be", missed->replaced_by);
  oxr_text_add(&text, is_a_ceiling(missed->metric) ? " at most " : " at least ");
  oxr_text_metric(&text, missed->metric, missed->limit);
  oxr_draft_finding finding = oxr_new_finding(OXR_WHY_BOUND_MISSED, true, oxr_text_string(&text));
  OXR_NEED(finding.tensor = oxr_keep(report, name));
  if (report->verdict != OXR_VERDICT_FAULT) report->summary = finding.message;
  return oxr_add_finding(report, &finding);
}

static bool misses(const bound *own, double value) {
  return is_a_ceiling(own->metric) ? value > own->limit : value < own->limit;
}

static oxr_status judge(const oxr_scoreboard *board, const bound *own, oxr_report *report,
                        bool *missed) {
  bool applies = false, is_known = false;
  for (size_t i = 0; i < board->values.count; i++) {
    const oxr_tally *tally = &board->outputs[i].tally;
    if ((own->output >= 0 && (size_t)own->output != i) || !tally->applies[own->metric]) continue;
    double value = oxr_metric_of(tally, own->metric);
    applies = true;
    is_known |= !isnan(value);
    if (!misses(own, value)) continue;
    *missed = true;
    if (report) OXR_TRY(add_fault(board, own, i, value, report));
  }
  if (is_known || !report || report->verdict != OXR_VERDICT_OK) return OXR_OK;
  for (size_t i = 0; !applies && own->output < 0 && i < board->values.count; i++)
    if (board->outputs[i].tally.applies[OXR_MATCHED])
      return OXR_FAIL(
          board->job->error, OXR_INVALID,
          "%s: --bound %s does not fit a detector; bound its boxes, as in --bound matched=90%%",
          board->candidate->flat->model->label, own->text);
  if (!applies)
    return OXR_FAIL(board->job->error, OXR_INVALID,
                    "%s: --bound %s fits none of its outputs as they are read; say what one is "
                    "with --read-as%s",
                    board->candidate->flat->model->label, own->text,
                    own->metric == OXR_TOP5 ? ", and mind that top5 needs over five classes" : "");
  OXR_NEED(report->summary = oxr_format(&report->arena,
                                        "--bound %s has nothing to count: neither model gives an "
                                        "answer on these inputs",
                                        own->text));
  return oxr_leave_unchecked(report, OXR_WHY_OUTPUTS_NOT_COMPARED);
}

/* Adds a fault for each output that misses a default bound with at least `fewest` answers. */
static oxr_status judge_by_default(const oxr_scoreboard *board, const bound *usual, double fewest,
                                   oxr_report *report) {
  for (size_t i = 0; i < board->values.count && report->verdict != OXR_VERDICT_FAULT; i++) {
    const oxr_tally *tally = &board->outputs[i].tally;
    /* Where rounding alone changes the answers, they were ties. */
    if (!(board->losses[i].error > OXR_ACCUMULATED_ROUNDING)) continue;
    double value = oxr_metric_of(tally, usual->metric);
    bool counts = usual->metric != OXR_TOP1 || board->readings[i].kind != OXR_PROBABILITIES;
    if (counts && tally->whole[usual->metric] >= fewest && misses(usual, value))
      OXR_TRY(add_fault(board, usual, i, value, report));
  }
  return OXR_OK;
}

static const oxr_metric ANSWER_METRICS[] = {OXR_TOP1, OXR_MATCHED, OXR_FLIPS};

oxr_status oxr_judge_collapse(const oxr_scoreboard *board, oxr_report *report) {
  const oxr_options *options = board->job->options;
  if (options->max_error > 0 || options->fixed_tolerance || board->skips_answers) return OXR_OK;
  for (size_t k = 0; k < OXR_COUNT(ANSWER_METRICS); k++) {
    const bound usual = {NULL, -1, ANSWER_METRICS[k], MOST_LOST, "--bound or --max-error"};
    OXR_TRY(judge_by_default(board, &usual, FEWEST_ANSWERS, report));
  }
  return OXR_OK;
}

void oxr_offer_boxes(const oxr_scoreboard *board) {
  const oxr_options *options = board->job->options;
  if (options->max_error > 0 || options->fixed_tolerance) return;
  for (size_t i = 0; i < board->values.count; i++) {
    const oxr_reading *reading = &board->readings[i];
    size_t boxes = reading->part_of < 0 ? i : (size_t)reading->part_of;
    const oxr_tally *tally = &board->outputs[boxes].tally;
    oxr_loss *loss = &board->losses[i];
    loss->has_boxes = reading->kind == OXR_BOXES && !board->readings[boxes].layout.is_list &&
                      tally->whole[OXR_MATCHED] >= FEWEST_ANSWERS && isfinite(loss->error) &&
                      !loss->is_constant;
    loss->matched = oxr_metric_of(tally, OXR_MATCHED);
  }
}

oxr_status oxr_judge_answers_kept(const oxr_scoreboard *board, oxr_report *report) {
  bool is_bounded[OXR_METRICS] = {0};
  OXR_EACH (text, board->job->options->bounds) {
    bound own;
    OXR_TRY(read_bound(board, *text, &own));
    is_bounded[own.metric] = true;
  }
  for (size_t k = 0; k < OXR_COUNT(ANSWER_METRICS); k++) {
    bool of_boxes = ANSWER_METRICS[k] == OXR_MATCHED;
    const bound usual = {NULL, -1, ANSWER_METRICS[k], of_boxes ? OXR_BOXES_KEPT : MOST_LOST,
                         "a --bound on it"};
    if (!is_bounded[usual.metric])
      OXR_TRY(judge_by_default(board, &usual, of_boxes ? 1 : FEWEST_ANSWERS, report));
  }
  return OXR_OK;
}

oxr_status oxr_judge_bounds(const oxr_scoreboard *board, oxr_report *report, bool *missed) {
  *missed = false;
  OXR_EACH (text, board->job->options->bounds) {
    bound own;
    OXR_TRY(read_bound(board, *text, &own));
    OXR_TRY(judge(board, &own, report, missed));
  }
  return OXR_OK;
}
