#include "score/scoreboard.h"

#include "base/sort.h"
#include "score/gallery.h"
#include "tensor/describe.h"
#include "tolerance/outputs.h"

/* Below this relative error, not even a part with a scale of its own can be far off. */
static const double NEGLIGIBLE = 1e-6;

/* A sample stands out if most have less than this part of its error. */
enum { MOST_SUSPECTS = 3, STANDS_OUT = 3 };
enum { MOST_CHANGED_NAMED = 100 };

static void free_samples(void *board) {
  const oxr_scoreboard *self = board;
  for (size_t i = 0; i < self->worst_count; i++) oxr_free_sample(self->worst[i].sample);
}

oxr_status oxr_open_scoreboard(oxr_scoreboard *self) {
  OXR_NEW(self->arena, self->readings, self->values.count);
  OXR_NEW(self->arena, self->outputs, self->values.count);
  OXR_NEW(self->arena, self->losses, self->values.count);
  for (size_t i = 0; i < self->values.count; i++) {
    self->losses[i].error = self->outputs[i].largest_difference = NAN;
    self->outputs[i].slot = -1;
  }
  return oxr_defer(self->arena, free_samples, self);
}

/* Returns the position of the list of detections that the output belongs to, or -1. */
static int list_of(const oxr_scoreboard *self, size_t position) {
  const oxr_reading *own = &self->readings[position];
  int boxes = own->part_of >= 0 ? own->part_of : (int)position;
  return own->kind == OXR_BOXES && self->readings[boxes].layout.is_list ? boxes : -1;
}

/* Whether the output's loss is the share of its answers that differ. */
static bool is_discrete(const oxr_scoreboard *self, size_t position) {
  return self->readings[position].kind == OXR_LABELS || list_of(self, position) >= 0;
}

static double share_lost(const oxr_tally *tally) {
  double kept = oxr_metric_of(tally, tally->applies[OXR_MATCHED] ? OXR_MATCHED : OXR_TOP1);
  return isnan(kept) ? 0 : 1 - kept;
}

static bool changes_an_answer(const oxr_reading *reading, const oxr_tally *tally) {
  return reading->kind == OXR_PROBABILITIES ? tally->part[OXR_FLIPS] > 0 : share_lost(tally) > 0;
}

static oxr_status start(oxr_scoreboard *self, const oxr_tensor *const *expected) {
  OXR_TRY(oxr_read_outputs(self->job->options, self->reference, &self->values, expected,
                           self->readings, self->job->error));
  for (size_t i = 0; i < self->values.count; i++)
    if (expected[i] && oxr_is_float(expected[i]->dtype) &&
        expected[i]->count < OXR_FEWEST_WITH_SCALE && !is_discrete(self, i))
      self->outputs[i].slot = (int)self->slots++;
  return OXR_OK;
}

static const float *record_of(const oxr_scoreboard *self, size_t index) {
  return self->records.items + index * (1 + 2 * self->slots);
}

static double error_in_slot(const oxr_scored_output *output, const float *record) {
  const float *own = record + 1 + 2 * (size_t)output->slot;
  return output->squares > 0 ? fmin(own[0], own[1] / sqrt(output->squares / output->elements))
                             : own[0];
}

double oxr_sample_error(const oxr_scoreboard *self, size_t index) {
  const float *record = record_of(self, index);
  double error = record[0];
  for (size_t i = 0; self->slots && i < self->values.count; i++)
    if (self->outputs[i].slot >= 0) error = fmax(error, error_in_slot(&self->outputs[i], record));
  return error;
}

static oxr_status note_type(const oxr_scoreboard *self, oxr_scored_output *output,
                            const oxr_tensor *got) {
  if (output->type || !got) return OXR_OK;
  oxr_text text = {.arena = self->arena};
  oxr_text_add(&text, "%s", oxr_is_sequence(got) ? "sequence" : oxr_dtype_name(got->dtype));
  oxr_text_shape(&text, oxr_shape_of(got));
  OXR_NEED(output->type = oxr_text_string(&text));
  return OXR_OK;
}

/* Measures one output, and sets its part of the sample's record. */
static oxr_status measure(oxr_scoreboard *self, size_t position, const oxr_tensor *expected,
                          const oxr_tensor *got, float *record, double *error) {
  oxr_scored_output *output = &self->outputs[position];
  bool comparable = got && oxr_same_shape(oxr_shape_of(expected), oxr_shape_of(got)) &&
                    oxr_comparable(expected, got);
  const oxr_comparison sums =
      comparable ? oxr_compare(expected, got, OXR_FOR_JUDGEMENT) : (oxr_comparison){0};
  oxr_loss loss = {comparable ? oxr_relative_error(&sums) : INFINITY};
  if (isfinite(loss.error))
    output->largest_difference = fmax(output->largest_difference, sums.largest_difference);
  if (is_discrete(self, position) && got) return OXR_OK;
  if (loss.error > (self->count ? NEGLIGIBLE : 0))
    OXR_TRY(oxr_measure_loss((oxr_output){self->reference, self->values.items[position], expected},
                             (oxr_output){self->candidate, self->partners.items[position], got},
                             &loss));
  *error = loss.error;
  if (!(loss.error <= self->losses[position].error)) self->losses[position] = loss;
  if (output->slot < 0) return OXR_OK;
  output->squares += sums.reference_squares;
  output->elements += (double)sums.count;
  record[1 + 2 * output->slot] = (float)loss.error;
  record[2 + 2 * output->slot] =
      isinf(loss.error) ? INFINITY
                        : (float)sqrt(sums.difference_squares / fmax((double)sums.count, 1));
  *error = error_in_slot(output, record);
  return OXR_OK;
}

static int worst_first(const void *left, const void *right) {
  const oxr_ranked_sample *a = left, *b = right;
  return a->error != b->error ? (a->error < b->error) - (a->error > b->error)
                              : (a->index > b->index) - (a->index < b->index);
}

static void rank_anew(oxr_scoreboard *self) {
  for (size_t i = 0; i < self->worst_count; i++)
    self->worst[i].error = oxr_sample_error(self, self->worst[i].index);
  oxr_sort(self->worst, self->worst_count, sizeof *self->worst, worst_first);
}

/* Returns the place for the latest sample among the worst, or NULL. */
static oxr_ranked_sample *make_room(oxr_scoreboard *self) {
  if (self->worst_count < OXR_WORST_KEPT) return &self->worst[self->worst_count++];
  oxr_ranked_sample *last = &self->worst[OXR_WORST_KEPT - 1];
  rank_anew(self);
  if (!(oxr_sample_error(self, self->count - 1) > last->error)) return NULL;
  oxr_free_sample(last->sample);
  return last;
}

oxr_status oxr_score_sample(oxr_scoreboard *self, oxr_arena *scratch, oxr_data_sample **sample,
                            const oxr_tensor *const *expected, const oxr_tensor *const *got,
                            double least_error) {
  if (!self->count) OXR_TRY(start(self, expected));
  for (size_t i = 0; i <= 2 * self->slots; i++) OXR_PUSH(self->arena, self->records, 0);
  float *record = (float *)record_of(self, self->count);
  size_t furthest = 0;
  double most = -1;
  record[0] = (float)least_error;
  for (size_t i = 0; i < self->values.count; i++) {
    oxr_scored_output *output = &self->outputs[i];
    oxr_tally tally = {0};
    OXR_TRY(note_type(self, output, got[i]));
    if (!expected[i] || (oxr_all_nan(expected[i]) && (!got[i] || oxr_all_nan(got[i]) || !sample)))
      continue;
    if (!self->skips_answers || is_discrete(self, i))
      OXR_TRY(oxr_tally_answers(scratch, &self->readings[i], i, expected, got, &tally));
    oxr_join_tallies(&output->tally, &tally);
    if (sample && changes_an_answer(&self->readings[i], &tally) &&
        output->changed.count < MOST_CHANGED_NAMED)
      OXR_TRY(oxr_names_add_once(self->arena, &output->changed, (*sample)->name));
    double error = share_lost(&tally);
    OXR_TRY(measure(self, i, expected[i], got[i], record, &error));
    if (isnan(self->losses[i].error)) self->losses[i].error = 0;
    /* An output that the candidate lacks is as bad on every sample. */
    if (self->partners.items[i] < 0) continue;
    if (output->slot < 0) record[0] = fmaxf(record[0], (float)error);
    if (error > most) furthest = i;
    most = fmax(most, error);
  }
  self->count++;
  oxr_ranked_sample *place = sample ? make_room(self) : NULL;
  if (!place) return OXR_OK;
  *place = (oxr_ranked_sample){*sample, self->count - 1};
  *sample = NULL;
  return self->values.count ? oxr_view_sample(self, scratch, place, furthest, expected, got)
                            : OXR_OK;
}

void oxr_end_scoring(oxr_scoreboard *self) {
  rank_anew(self);
  for (size_t i = 0; i < self->values.count; i++) {
    const oxr_scored_output *output = &self->outputs[i];
    oxr_loss *loss = &self->losses[i];
    int list = list_of(self, i);
    if (!isfinite(loss->error)) continue;
    if (is_discrete(self, i))
      loss->error = share_lost(&self->outputs[list < 0 ? i : (size_t)list].tally);
    if (output->slot < 0 || self->count == 1) continue;
    loss->error = 0;
    loss->nearly_zero &= output->squares / output->elements < 0.01;
    for (size_t index = 0; index < self->count; index++)
      loss->error = fmax(loss->error, error_in_slot(output, record_of(self, index)));
  }
}

size_t oxr_count_suspects(const oxr_scoreboard *self) {
  size_t count = OXR_MIN(self->worst_count, 1);
  for (; count < OXR_MIN(self->worst_count, MOST_SUSPECTS); count++) {
    double error = self->worst[count].error;
    size_t alike = 0;
    for (size_t i = 0; i < self->count; i++)
      alike += oxr_sample_error(self, i) > error / STANDS_OUT;
    if (error <= OXR_FLOAT32_LIMIT || (alike > MOST_SUSPECTS && 2 * alike > self->count)) break;
  }
  return count;
}
