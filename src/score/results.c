#include "score/results.h"

#include "base/sort.h"
#include "score/bounds.h"
#include "tolerance/limits.h"

#include <math.h>

enum { WORST_SHOWN = 3, PICTURES_SHOWN = 6, BINS = 40, ANSWERS_SHOWN = 4, LONGEST_CAPTION = 48 };

static const oxr_column OUTPUTS[] = {{"error", true},
                                     {"max_abs", true},
                                     {"type"},
                                     {"output"},
                                     {"kind", .is_unprinted = true},
                                     {"changed", .is_list = true, .is_unprinted = true},
                                     {"top1", true, .is_unprinted = true},
                                     {"top5", true, .is_unprinted = true},
                                     {"cosine", true, .is_unprinted = true},
                                     {"min_cosine", true, .is_unprinted = true},
                                     {"kl", true, .is_unprinted = true},
                                     {"flips", true, .is_unprinted = true},
                                     {"matched", true, .is_unprinted = true},
                                     {"snr", true, .is_unprinted = true}};
static const oxr_column SAMPLES[] = {
    {"count", true}, {"worst"},     {"min", true}, {"median", true},
    {"p95", true},   {"p99", true}, {"max", true}, {"unchecked", .is_list = true}};
static const oxr_column WORST[] = {{"error", true}, {"sample"},    {"output"},
                                   {"reference"},   {"candidate"}, {"text"}};
static const oxr_column GALLERY[] = {{"input"},
                                     {"reference_picture"},
                                     {"candidate_picture"},
                                     {"reference_boxes"},
                                     {"candidate_boxes"}};
static const oxr_column DISTRIBUTION[] = {{"from", true}, {"to", true}, {"count", true}};

/* Writes "; top-1 agrees in 24 of 25 (96%)", if the output has that metric. */
static void write_share(oxr_text *text, const oxr_tally *tally, oxr_metric metric,
                        const char *words) {
  if (!(tally->whole[metric] > 0)) return;
  oxr_text_add(text, "; %s %.0f of %.0f (", words, tally->part[metric], tally->whole[metric]);
  oxr_text_metric(text, metric, oxr_metric_of(tally, metric));
  oxr_text_add(text, ")");
}

static void write_metric(oxr_text *text, const oxr_tally *tally, oxr_metric metric,
                         const char *words) {
  if (!tally->applies[metric]) return;
  oxr_text_add(text, "%s ", words);
  oxr_text_metric(text, metric, oxr_metric_of(tally, metric));
}

static void write_answers(oxr_text *text, const oxr_reading *reading, const oxr_tally *tally) {
  oxr_text_add(text, ", read as %s", oxr_kind_names[reading->kind]);
  switch (reading->kind) {
  case OXR_SCORES:
  case OXR_LOGITS:
    write_share(text, tally, OXR_TOP1,
                reading->kind == OXR_LOGITS ? "the top token agrees at" : "top-1 agrees in");
    write_metric(text, tally, OXR_TOP5, ", top-5 in");
    if (reading->kind == OXR_LOGITS) write_metric(text, tally, OXR_KL, "; KL");
    break;
  case OXR_LABELS: write_share(text, tally, OXR_TOP1, "they agree in"); break;
  case OXR_EMBEDDING:
    write_metric(text, tally, OXR_COSINE, "; cosine");
    write_metric(text, tally, OXR_MIN_COSINE, " on average, at worst");
    break;
  case OXR_PROBABILITIES:
    oxr_text_add(text, " with the threshold ");
    oxr_text_digits(text, reading->threshold, 6);
    write_share(text, tally, OXR_FLIPS, "the answer flips in");
    break;
  case OXR_BOXES:
    oxr_text_add(text, " with scores above ");
    oxr_text_digits(text, reading->threshold, 6);
    write_share(text, tally, OXR_MATCHED, "the other model has a match for");
    if (tally->whole[OXR_MATCHED] == 0) oxr_text_add(text, "; neither model finds any");
    break;
  default:
    if (tally->whole[OXR_SNR] > 0)
      write_metric(text, tally, OXR_SNR, "; signal to noise");
    else if (tally->applies[OXR_SNR])
      oxr_text_add(text, "; equal");
  }
}

static oxr_status add_answers(const oxr_scoreboard *board, oxr_report *report) {
  oxr_text text = {.arena = &report->arena};
  /* Plain values, such as a decoder's cache, come last, and only while there is room. */
  for (int plain = 0; plain < 2; plain++) {
    for (size_t i = 0; i < board->values.count; i++) {
      const oxr_reading *reading = &board->readings[i];
      if ((reading->kind == OXR_VALUES) != plain || reading->part_of >= 0 ||
          !board->outputs[i].type || (plain && report->answers.count >= ANSWERS_SHOWN))
        continue;
      oxr_text_safe(&text, oxr_scored_name(board, i));
      write_answers(&text, reading, &board->outputs[i].tally);
      if (board->count > 1 && board->outputs[i].changed.count) {
        const oxr_names *changed = &board->outputs[i].changed;
        oxr_text_add(&text, "\nchanged on ");
        for (size_t k = 0; k < OXR_MIN(changed->count, WORST_SHOWN); k++) {
          if (k) oxr_text_add(&text, ", ");
          oxr_text_safe(&text, changed->items[k]);
        }
        if (changed->count > WORST_SHOWN) oxr_text_add(&text, " and others");
      }
      const char *line = oxr_keep_text(report, &text);
      OXR_NEED(line);
      OXR_PUSH(&report->arena, report->answers, line);
    }
  }
  return OXR_OK;
}

/* Orders outputs by falling error, with those that could not be compared first. */
static int worst_first(const void *left, const void *right) {
  double a = ((const oxr_cell *)left)->number, b = ((const oxr_cell *)right)->number;
  return isnan(a) || isnan(b) ? (isnan(b) != 0) - (isnan(a) != 0) : (a < b) - (a > b);
}

oxr_status oxr_report_outputs(const oxr_scoreboard *board, oxr_report *report) {
  enum { FIRST_METRIC = OXR_COUNT(OUTPUTS) - OXR_METRICS };
  bool has_answers = !board->skips_answers && board->count;
  report->outputs = OXR_TABLE(OUTPUTS);
  for (size_t i = 0; i < board->values.count; i++) {
    const oxr_scored_output *output = &board->outputs[i];
    oxr_names *changed;
    OXR_NEW(&report->arena, changed, 1);
    OXR_EACH (name, output->changed) OXR_PUSH(&report->arena, *changed, oxr_keep(report, *name));
    oxr_cell cells[OXR_COUNT(OUTPUTS)] = {
        {.number = output->type ? board->losses[i].error : NAN},
        {.number = output->largest_difference},
        {output->type ? oxr_keep(report, output->type) : "not computed"},
        {oxr_keep(report, oxr_scored_name(board, i))},
        {has_answers ? oxr_kind_names[board->readings[i].kind] : NULL},
        {.names = changed}};
    for (int metric = 0; metric < OXR_METRICS; metric++)
      cells[FIRST_METRIC + metric].number =
          has_answers ? oxr_metric_of(&output->tally, (oxr_metric)metric) : NAN;
    OXR_TRY(oxr_add_row(report, &report->outputs, cells));
  }
  if (report->lacks_memory) return OXR_NO_MEMORY;
  oxr_sort(report->outputs.cells.items, board->values.count, sizeof(oxr_cell[OXR_COUNT(OUTPUTS)]),
           worst_first);
  return has_answers ? add_answers(board, report) : OXR_OK;
}

/* Interpolates between ranks, as numpy.quantile does. */
static double quantile(const double *sorted, size_t count, double share) {
  double rank = share * (double)(count - 1), above = rank - floor(rank);
  const double *below = sorted + (size_t)rank;
  return above == 0 || isinf(below[0]) ? below[0] : below[0] + above * (below[1] - below[0]);
}

/* The bins are equal on a logarithmic scale. Zeros and infinities have one each. */
static oxr_status add_histogram(oxr_report *report, const double *sorted, size_t count) {
  size_t first = 0, end = count;
  while (first < end && sorted[first] <= 0) first++;
  while (first < end && isinf(sorted[end - 1])) end--;
  oxr_table *table = &report->distribution;
  *table = OXR_TABLE(DISTRIBUTION);
  if (first)
    OXR_TRY(oxr_add_row(report, table,
                        (oxr_cell[]){{.number = 0}, {.number = 0}, {.number = (double)first}}));
  double low = first < end ? sorted[first] : 1, high = first < end ? sorted[end - 1] : 1,
         from = low;
  int bins = high > low ? BINS : 1;
  for (int bin = 1; first < end; bin++) {
    double to = bin == bins ? high : low * pow(high / low, (double)bin / bins), within = 0;
    for (; first < end && sorted[first] <= to; first++) within++;
    OXR_TRY(oxr_add_row(report, table,
                        (oxr_cell[]){{.number = from}, {.number = to}, {.number = within}}));
    from = to;
  }
  if (end == count) return OXR_OK;
  return oxr_add_row(
      report, table,
      (oxr_cell[]){{.number = INFINITY}, {.number = INFINITY}, {.number = (double)(count - end)}});
}

oxr_status oxr_report_spread(const oxr_data_set *data, size_t count, double *numbers,
                             const char *worst, oxr_spread *spread) {
  oxr_report *report = data->report;
  oxr_table *table;
  oxr_names *unchecked;
  *spread = (oxr_spread){NAN, NAN, NAN, NAN, NAN};
  if (numbers && count) {
    oxr_sort_doubles(numbers, count);
    *spread =
        (oxr_spread){numbers[0], quantile(numbers, count, 0.5), quantile(numbers, count, 0.95),
                     quantile(numbers, count, 0.99), numbers[count - 1]};
    OXR_TRY(add_histogram(report, numbers, count));
  }
  OXR_NEW(&report->arena, unchecked, 1);
  *unchecked = data->unchecked;
  OXR_TRY(oxr_add_section(
      report, (oxr_section){"samples", NULL, OXR_TABLE(SAMPLES), .is_record = true}, &table));
  OXR_TRY(oxr_add_row(report, table,
                      (oxr_cell[]){{.number = (double)count},
                                   {oxr_keep(report, worst)},
                                   {.number = spread->least},
                                   {.number = spread->median},
                                   {.number = spread->p95},
                                   {.number = spread->p99},
                                   {.number = spread->most},
                                   {.names = unchecked}}));
  return report->lacks_memory ? OXR_NO_MEMORY : OXR_OK;
}

static const char *shorten(oxr_report *report, const char *caption) {
  if (!caption || strlen(caption) <= LONGEST_CAPTION) return oxr_keep(report, caption);
  int length = LONGEST_CAPTION;
  while (length && ((uint8_t)caption[length] & 0xc0) == 0x80) length--;
  const char *start = oxr_format(&report->arena, "%.*s...", length, caption);
  report->lacks_memory |= !start;
  return start;
}

static oxr_status add_worst(const oxr_scoreboard *board, oxr_report *report, oxr_table *table) {
  report->gallery = OXR_TABLE(GALLERY);
  for (size_t i = 0; i < board->worst_count && (!i || board->worst[i].error > 0); i++) {
    const oxr_ranked_sample *ranked = &board->worst[i];
    const oxr_sample_view *view = &ranked->view;
    OXR_TRY(
        oxr_add_row(report, table,
                    (oxr_cell[]){{.number = ranked->error},
                                 {oxr_keep(report, ranked->sample->name)},
                                 {board->values.count > 1 ? oxr_keep(report, view->output) : NULL},
                                 {oxr_keep(report, view->answers[0])},
                                 {oxr_keep(report, view->answers[1])},
                                 {shorten(report, ranked->sample->caption)}}));
    if (i < PICTURES_SHOWN)
      OXR_TRY(oxr_add_row(report, &report->gallery,
                          (oxr_cell[]){{oxr_keep(report, view->input_picture)},
                                       {oxr_keep(report, view->pictures[0])},
                                       {oxr_keep(report, view->pictures[1])},
                                       {oxr_keep(report, view->boxes[0])},
                                       {oxr_keep(report, view->boxes[1])}}));
  }
  return report->lacks_memory ? OXR_NO_MEMORY : OXR_OK;
}

oxr_status oxr_report_samples(const oxr_scoreboard *board, const oxr_data_set *data,
                              const char *meaning) {
  oxr_report *report = data->report;
  oxr_text title = {.arena = &report->arena};
  oxr_spread spread;
  oxr_table *table;
  double *errors;
  OXR_NEW(board->arena, errors, board->count);
  for (size_t i = 0; i < board->count; i++) errors[i] = oxr_sample_error(board, i);
  OXR_TRY(oxr_report_spread(data, board->count, errors,
                            board->worst_count ? board->worst->sample->name : NULL, &spread));
  oxr_text_add(&title, "The worst of %zu sample%s, by %s (median ", board->count,
               oxr_plural(board->count), meaning);
  oxr_text_digits(&title, spread.median, 2);
  oxr_text_add(&title, ", 95%% within ");
  oxr_text_digits(&title, spread.p95, 2);
  oxr_text_add(&title, "):");
  OXR_NEED(oxr_text_string(&title));
  OXR_TRY(oxr_add_section(report,
                          (oxr_section){"worst_samples",
                                        spread.most > OXR_FLOAT32_LIMIT ? title.data : NULL,
                                        OXR_TABLE(WORST), WORST_SHOWN},
                          &table));
  return add_worst(board, report, table);
}
