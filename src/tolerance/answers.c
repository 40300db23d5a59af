#include "tolerance/answers.h"

#include "tensor/difference.h"
#include "tolerance/boxes.h"

#include <math.h>

const char *const oxr_kind_names[] = {"values", "scores", "embedding", "logits", "probabilities",
                                      "labels", "boxes",  "sound",     "image"};
const char *const oxr_metric_names[] = {"top1", "top5",  "cosine",  "min_cosine",
                                        "kl",   "flips", "matched", "snr"};

enum { TOP_CHOICES = 5 };
/* A quantized probability is often exactly 0, which would make every divergence infinite. */
static const double LEAST_PROBABILITY = 1e-12;

static void add(oxr_tally *self, oxr_metric metric, double part, double whole) {
  if (metric == OXR_MIN_COSINE && self->applies[metric]) part = fmin(part, self->part[metric]);
  if (metric == OXR_MIN_COSINE) self->part[metric] = self->whole[metric] = 0;
  self->part[metric] += part;
  self->whole[metric] += whole;
  self->applies[metric] = true;
}

void oxr_join_tallies(oxr_tally *self, const oxr_tally *more) {
  for (int metric = 0; metric < OXR_METRICS; metric++)
    if (more->applies[metric])
      add(self, (oxr_metric)metric, more->part[metric], more->whole[metric]);
}

double oxr_metric_of(const oxr_tally *tally, oxr_metric metric) {
  double part = tally->part[metric], whole = tally->whole[metric];
  if (!tally->applies[metric]) return NAN;
  if (metric == OXR_SNR) return whole == 0 ? INFINITY : 10 * log10(part / whole);
  return whole > 0 ? part / whole : NAN;
}

oxr_vectors oxr_vectors_of(const oxr_reading *reading, const oxr_tensor *tensor) {
  if (!tensor->count) return (oxr_vectors){0};
  if (!tensor->rank) return (oxr_vectors){1, 1, 1};
  size_t axis = reading->channels_first && tensor->rank > 1 ? 1 : tensor->rank - 1, stride = 1;
  for (size_t i = axis + 1; i < tensor->rank; i++) stride *= (size_t)tensor->dims[i];
  size_t length = (size_t)tensor->dims[axis];
  return (oxr_vectors){tensor->count / length, length, stride};
}

void oxr_load_vector(const oxr_tensor *tensor, oxr_vectors vectors, size_t index, double *numbers) {
  size_t first = index / vectors.stride * vectors.stride * vectors.length + index % vectors.stride;
  if (vectors.stride == 1) oxr_decode(tensor->dtype, tensor->data, first, vectors.length, numbers);
  for (size_t i = 0; vectors.stride > 1 && i < vectors.length; i++)
    numbers[i] = oxr_tensor_at(tensor, first + i * vectors.stride);
}

size_t oxr_choice_of(const double *numbers, size_t count) {
  size_t best = 0;
  for (size_t i = 0; i < count; i++) {
    if (isnan(numbers[i])) return count;
    if (numbers[i] > numbers[best]) best = i;
  }
  return best;
}

/* Products of the reference's elements r and the candidate's g, where r is finite. */
typedef struct products {
  double rr, gg, rg, dd;
} products;

static void multiply(products *self, const double *right, const double *own, size_t count) {
  products sums = *self;
  for (size_t i = 0; i < count; i++) {
    double r = right[i], g = own[i];
    if (!isfinite(r)) continue;
    sums =
        (products){sums.rr + r * r, sums.gg + g * g, sums.rg + r * g, sums.dd + (g - r) * (g - r)};
  }
  *self = sums;
}

static void add_cosine(oxr_tally *tally, products sums) {
  double cosine = sums.dd == 0 ? 1 : sums.rg / (sqrt(sums.rr) * sqrt(sums.gg));
  if (!isfinite(cosine)) cosine = 0;
  add(tally, OXR_COSINE, cosine, 1);
  add(tally, OXR_MIN_COSINE, cosine, 1);
}

static double log_sum_exp(const double *numbers, size_t count, double largest) {
  double sum = 0;
  for (size_t i = 0; i < count; i++) sum += exp(numbers[i] - largest);
  return largest + log(sum);
}

static double divergence(const oxr_reading *reading, const double *right, const double *own,
                         size_t count, size_t choice, size_t own_choice) {
  double sum = 0;
  if (own_choice == count) return INFINITY;
  if (reading->is_distribution) {
    for (size_t i = 0; i < count; i++)
      if (right[i] > 0 && right[i] != own[i])
        sum += right[i] * log(right[i] / fmax(own[i], LEAST_PROBABILITY));
    return sum;
  }
  double total = log_sum_exp(right, count, right[choice]),
         own_total = log_sum_exp(own, count, own[own_choice]);
  for (size_t i = 0; i < count; i++) {
    double share = exp(right[i] - total);
    if (share > 0) sum += share * (right[i] - total - (own[i] - own_total));
  }
  return isnan(sum) ? INFINITY : sum;
}

static void add_choices(const oxr_reading *reading, const double *right, const double *own,
                        size_t count, oxr_tally *tally) {
  size_t choice = oxr_choice_of(right, count), own_choice = oxr_choice_of(own, count), ahead = 0;
  if (choice == count) return;
  add(tally, OXR_TOP1, choice == own_choice, 1);
  for (size_t i = 0; choice != own_choice && i < count; i++)
    ahead += own[i] > own[choice] || (own[i] == own[choice] && i < choice);
  if (count > TOP_CHOICES) add(tally, OXR_TOP5, own_choice < count && ahead < TOP_CHOICES, 1);
  if (reading->kind == OXR_LOGITS || (reading->kind == OXR_SCORES && !reading->channels_first))
    add(tally, OXR_KL, divergence(reading, right, own, count, choice, own_choice), 1);
}

static void fill_with_nan(double *numbers, size_t count) {
  for (size_t i = 0; i < count; i++) numbers[i] = NAN;
}

static oxr_status tally_vectors(oxr_arena *scratch, const oxr_reading *reading,
                                const oxr_tensor *expected, const oxr_tensor *got,
                                oxr_tally *tally) {
  const oxr_vectors vectors = oxr_vectors_of(reading, expected);
  double *right, *own;
  OXR_NEW(scratch, right, vectors.length);
  OXR_NEW(scratch, own, vectors.length);
  fill_with_nan(own, vectors.length);
  for (size_t i = 0; i < vectors.count; i++) {
    products sums = {0};
    oxr_load_vector(expected, vectors, i, right);
    if (got) oxr_load_vector(got, vectors, i, own);
    multiply(&sums, right, own, vectors.length);
    add_cosine(tally, sums);
    if (reading->kind != OXR_EMBEDDING) add_choices(reading, right, own, vectors.length, tally);
  }
  return OXR_OK;
}

static void tally_elements(const oxr_reading *reading, const oxr_tensor *expected,
                           const oxr_tensor *got, bool with_cosine, oxr_tally *tally) {
  products sums = {0};
  for (size_t first = 0; first < expected->count; first += OXR_BLOCK) {
    double right[OXR_BLOCK], own[OXR_BLOCK], flips = 0;
    size_t count = OXR_MIN(expected->count - first, OXR_BLOCK);
    oxr_decode(expected->dtype, expected->data, first, count, right);
    if (got)
      oxr_decode(got->dtype, got->data, first, count, own);
    else
      fill_with_nan(own, count);
    multiply(&sums, right, own, count);
    if (reading->kind != OXR_PROBABILITIES) continue;
    for (size_t i = 0; i < count; i++)
      flips += (right[i] > reading->threshold) != (own[i] > reading->threshold) ||
               !isnan(right[i]) != !isnan(own[i]);
    add(tally, OXR_FLIPS, flips, (double)count);
  }
  if (reading->kind == OXR_PROBABILITIES || !expected->count) return;
  add(tally, OXR_SNR, sums.rr, isnan(sums.dd) ? INFINITY : sums.dd);
  if (with_cosine) add_cosine(tally, sums);
}

static size_t count_equal(const oxr_tensor *expected, const oxr_tensor *got) {
  if (oxr_is_real(expected->dtype))
    return expected->count - oxr_count_beyond(expected, got, 0, 0).count;
  size_t equal = 0;
  for (size_t i = 0, here = 0, there = 0; i < expected->count; i++) {
    oxr_span a = oxr_tensor_next_string(expected, &here), b = oxr_tensor_next_string(got, &there);
    equal += a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
  }
  return equal;
}

static oxr_status tally_boxes(oxr_arena *scratch, const oxr_reading *reading, size_t position,
                              const oxr_tensor *const *expected, const oxr_tensor *const *got,
                              oxr_tally *tally) {
  oxr_detections right, own;
  size_t pairs;
  OXR_TRY(oxr_detect(scratch, reading, position, expected, got, &right, &own));
  OXR_TRY(oxr_match_boxes(scratch, &right, &own, &pairs));
  add(tally, OXR_MATCHED, 2 * (double)pairs, (double)(right.count + own.count));
  return OXR_OK;
}

oxr_status oxr_tally_answers(oxr_arena *scratch, const oxr_reading *reading, size_t position,
                             const oxr_tensor *const *expected, const oxr_tensor *const *got,
                             oxr_tally *tally) {
  const oxr_tensor *right = expected[position], *own = got[position];
  oxr_answer_kind kind = reading->kind;
  if (!right || reading->part_of >= 0) return OXR_OK;
  if (kind == OXR_BOXES) return tally_boxes(scratch, reading, position, expected, got, tally);
  if (!oxr_is_real(right->dtype) && (right->dtype != OXR_STRING || kind != OXR_LABELS))
    return OXR_OK;
  size_t longer = OXR_MAX(right->count, own ? own->count : 0);
  if (own && (!oxr_same_shape(oxr_shape_of(right), oxr_shape_of(own)) ||
              (oxr_is_real(right->dtype) ? !oxr_is_real(own->dtype) : own->dtype != OXR_STRING)))
    own = NULL;
  if (kind == OXR_LABELS) {
    add(tally, OXR_TOP1, own ? (double)count_equal(right, own) : 0, (double)longer);
    return OXR_OK;
  }
  bool has_vectors = kind == OXR_SCORES || kind == OXR_EMBEDDING || kind == OXR_LOGITS;
  if (has_vectors ||
      (kind == OXR_PROBABILITIES && right->rank == 2 && oxr_vectors_of(reading, right).length > 1))
    OXR_TRY(tally_vectors(scratch, reading, right, own, tally));
  if (!has_vectors) tally_elements(reading, right, own, right->count > 1, tally);
  return OXR_OK;
}
