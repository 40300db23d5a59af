/* How the real tensors of a model fit a narrow type. */
#include "jobs/precision/narrowing.h"
#include "tensor/difference.h"

#include <math.h>

/* Other inputs may well give activations this many times as large. */
static const double HEADROOM = 2;
/* A tensor underflows if that costs it this many roundings. */
static const double ROUNDINGS = 8;

double oxr_smallest_normal(oxr_dtype dtype) { return ldexp(1, 1 - oxr_dtype_of(dtype)->bias); }

static void measure(oxr_dtype to, const oxr_tensor *tensor, oxr_range *range) {
  range->dtype = tensor->dtype;
  if (tensor->dtype != OXR_FLOAT32) return;
  const double normal = oxr_smallest_normal(to), step = 2 * normal * oxr_roundoff(to);
  double squares = 0, lost = 0;
  for (size_t first = 0; first < tensor->count; first += OXR_BLOCK) {
    double numbers[OXR_BLOCK];
    size_t count = OXR_MIN(tensor->count - first, OXR_BLOCK);
    oxr_decode(tensor->dtype, tensor->data, first, count, numbers);
    for (size_t i = 0; i < count; i++) {
      double number = numbers[i], size = fabs(number);
      if (!(size < 9e8) && (!isfinite(size) || size >= 1e30 || oxr_both_masked(number, number))) {
        range->has_masks = true;
        continue;
      }
      range->peak = OXR_MAX(range->peak, size);
      squares += size * size;
      double slip = size < normal ? size - rint(size / step) * step : 0;
      lost += slip * slip;
    }
  }
  if (lost > 0) range->flushed = fmax(range->flushed, sqrt(lost / squares));
}

oxr_status oxr_note_range(void *narrowing, int value, const oxr_tensor *tensor) {
  oxr_narrowing *self = narrowing;
  oxr_range *range = &self->ranges[value];
  if (tensor) measure(self->to, tensor, range);
  self->tensors_seen++;
  for (size_t fit = oxr_fit_of(self, value); fit && !range->since[fit]; fit--)
    range->since[fit] = self->tensors_seen;
  return OXR_OK;
}

void oxr_reset_ranges(void *narrowing) {
  oxr_narrowing *self = narrowing;
  for (size_t i = 0; i < self->program->values.count; i++) {
    const oxr_value *value = &self->program->values.items[i];
    if (!value->constant)
      self->ranges[i] = (oxr_range){0};
    else if (!self->ranges[i].dtype && value->is_live)
      measure(self->to, value->constant, &self->ranges[i]);
  }
}

oxr_fit oxr_fit_of(const oxr_narrowing *self, int value) {
  if (value < 0) return OXR_FITS;
  const oxr_range *range = &self->ranges[value];
  double limit = oxr_largest(self->to);
  if (range->peak > limit) return OXR_OVERFLOWS;
  if (range->flushed > ROUNDINGS * oxr_roundoff(self->to)) return OXR_UNDERFLOWS;
  return range->peak * HEADROOM > limit && !oxr_value_at(self->program, value)->is_fixed
             ? OXR_NEARLY_OVERFLOWS
             : OXR_FITS;
}

bool oxr_is_usable_epsilon(const oxr_narrowing *self, const oxr_step *step, int value) {
  return oxr_fit_of(self, value) == OXR_UNDERFLOWS &&
         oxr_value_at(self->program, value)->constant && self->ranges[value].flushed < 1 &&
         oxr_node_is(step->node, "Add Sub Max");
}

double oxr_step_error(const oxr_step *step, const double *errors) {
  double error = NAN;
  OXR_EACH (output, step->outputs)
    if (*output >= 0) error = fmax(error, errors[*output]);
  return error;
}
