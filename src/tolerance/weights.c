#include "tolerance/weights.h"

#include "tensor/describe.h"
#include "tolerance/limits.h"

#include <math.h>

/* Constant folding moves a float32 by a few units in its last place, and a long chain of it, as in
 * a rotary table, by a few hundred. A constant that is off by 0.1% is far beyond both. */
static const double FOLDING = OXR_FLOAT32_LIMIT;

/* Converters to float16 clamp magnitudes to between these, rather than round them. */
static const double SMALLEST_CLAMP = 1.2e-7, LARGEST_CLAMP = 1e4;

/* At most one element in this many is "a few". */
enum { SPARSE = 8 };

enum { LONGEST_STRING = 80 };

/* Whether `got` is `expected`, rounded and clamped. If so, `clamping` tells what was clamped. */
static bool is_clamped(const oxr_tensor *expected, const oxr_tensor *got, oxr_clamping *clamping) {
  double roundoff = oxr_roundoff(got->dtype), largest = oxr_largest(got->dtype), furthest = 0;
  size_t large = 0;
  *clamping = (oxr_clamping){0};
  for (size_t i = 0; i < got->count; i++) {
    double r = oxr_tensor_at(expected, i), c = oxr_tensor_at(got, i);
    if (r == c || fabs(r - c) <= 2 * roundoff * fabs(r) || oxr_both_masked(r, c)) continue;
    bool too_large = (fabs(c) == LARGEST_CLAMP || fabs(c) == largest) && r / c >= 1;
    if (!too_large && !(fabs(r - c) <= SMALLEST_CLAMP + 2 * roundoff * fabs(r))) return false;
    if (!too_large && fabs(r) > SMALLEST_CLAMP) continue;
    double factor = too_large ? r / c : SMALLEST_CLAMP / fabs(r);
    if ((too_large && !large) || (factor > furthest && too_large == (large > 0))) {
      clamping->elements.worst = i;
      furthest = factor;
    }
    large += too_large;
    clamping->elements.count++;
  }
  clamping->is_slight = !large && clamping->elements.count * SPARSE <= got->count;
  return true;
}

oxr_clamping oxr_find_clamping(const oxr_tensor *expected, const oxr_tensor *got) {
  oxr_clamping clamping;
  bool clamped = got->dtype == OXR_FLOAT16 && oxr_is_float(expected->dtype) &&
                 expected->dtype != got->dtype && expected->count == got->count &&
                 is_clamped(expected, got, &clamping);
  oxr_storage_evict(expected->storage, expected->data, expected->size);
  oxr_storage_evict(got->storage, got->data, got->size);
  return clamped ? clamping : (oxr_clamping){0};
}

static bool is_rounded_to(oxr_dtype narrow, const oxr_tensor *expected, const oxr_tensor *got) {
  for (size_t first = 0; first < got->count; first += OXR_BLOCK) {
    double wanted[OXR_BLOCK], found[OXR_BLOCK];
    uint16_t halves[OXR_BLOCK];
    size_t count = OXR_MIN(got->count - first, OXR_BLOCK);
    oxr_decode(expected->dtype, expected->data, first, count, wanted);
    oxr_encode(narrow, halves, 0, count, wanted);
    oxr_decode(narrow, halves, 0, count, wanted);
    oxr_decode(got->dtype, got->data, first, count, found);
    if (memcmp(wanted, found, count * sizeof *found) != 0) return false;
  }
  return true;
}

static oxr_constant_difference compare(const oxr_tensor *expected, const oxr_tensor *got) {
  oxr_constant_difference result = {.differs = !oxr_comparable(expected, got), .count = got->count};
  if (result.differs || oxr_tensor_identical(expected, got)) return result;
  oxr_comparison sums = oxr_compare(expected, got, OXR_FOR_JUDGEMENT);
  if (!oxr_is_real(got->dtype) || oxr_relative_error(&sums) == 0) {
    result.differs = oxr_relative_error(&sums) > FOLDING;
    result.worst = sums.worst;
    return result;
  }
  double roundoff = fmax(oxr_roundoff(expected->dtype), oxr_roundoff(got->dtype));
  bool narrow = oxr_is_narrow(roundoff);
  double absolute = narrow ? SMALLEST_CLAMP
                    : roundoff > 0 && got->count > OXR_TINY_TENSOR
                        ? FOLDING / 10 * sqrt(sums.reference_squares / (double)got->count)
                        : 0;
  oxr_excess excess = oxr_count_beyond(expected, got, absolute,
                                       narrow         ? 1.01 * roundoff
                                       : roundoff > 0 ? FOLDING
                                                      : 0);
  result.count = excess.count;
  result.worst = excess.worst;
  result.sparse = excess.count * SPARSE <= got->count;
  oxr_clamping clamping;
  result.differs =
      excess.count > 0 && !(got->dtype == OXR_FLOAT16 && is_clamped(expected, got, &clamping));
  if (!result.differs || roundoff == 0 || narrow || got->count <= OXR_TINY_TENSOR) return result;
  /* Where most elements moved a little, the few that moved more are rounding too. */
  if (oxr_peak_error(&sums) <= FOLDING &&
      oxr_count_beyond(expected, got, 0, 0).count * SPARSE > got->count)
    result.differs = false;
  result.rounded = !result.sparse && (is_rounded_to(OXR_FLOAT16, expected, got) ||
                                      is_rounded_to(OXR_BFLOAT16, expected, got));
  result.differs &= !result.rounded;
  return result;
}

oxr_constant_difference oxr_compare_constants(const oxr_tensor *expected, const oxr_tensor *got) {
  oxr_constant_difference result = compare(expected, got);
  oxr_storage_evict(expected->storage, expected->data, expected->size);
  oxr_storage_evict(got->storage, got->data, got->size);
  return result;
}

static oxr_span string_at(const oxr_tensor *tensor, size_t index) {
  size_t offset = 0;
  while (index--) oxr_tensor_next_string(tensor, &offset);
  return oxr_tensor_next_string(tensor, &offset);
}

/* Counts the differences among the elements that both tensors have. `worst` is the first. */
static oxr_excess count_unequal(const oxr_tensor *expected, const oxr_tensor *got) {
  oxr_excess unequal = {0};
  size_t offsets[2] = {0};
  for (size_t i = 0; i < OXR_MIN(expected->count, got->count); i++) {
    bool same;
    if (got->dtype == OXR_STRING) {
      oxr_span right = oxr_tensor_next_string(expected, &offsets[0]),
               own = oxr_tensor_next_string(got, &offsets[1]);
      same = right.size == own.size && (!own.size || memcmp(right.data, own.data, own.size) == 0);
    } else {
      double right = oxr_tensor_at(expected, i), own = oxr_tensor_at(got, i);
      same = right == own || (isnan(right) && isnan(own));
    }
    if (!same && !unequal.count++) unequal.worst = i;
  }
  return unequal;
}

static void describe_element(oxr_text *text, const oxr_tensor *expected, const oxr_tensor *got,
                             size_t index) {
  const oxr_tensor *sides[] = {got, expected};
  oxr_text_position(text, got, index);
  for (int i = 0; i < 2; i++) {
    oxr_text_add(text, i ? ", the reference has " : " is ");
    if (got->dtype != OXR_STRING) {
      oxr_text_element(text, sides[i], index);
      continue;
    }
    oxr_span string = string_at(sides[i], index);
    oxr_text_json_bytes(text, (const char *)string.data, OXR_MIN(string.size, LONGEST_STRING));
  }
}

void oxr_describe_constant(oxr_text *text, const oxr_tensor *expected, const oxr_tensor *got,
                           oxr_constant_difference difference) {
  bool tiny = expected->count <= OXR_TINY_TENSOR && got->count <= OXR_TINY_TENSOR,
       strings = expected->dtype == OXR_STRING && got->dtype == OXR_STRING,
       has_elements = !tiny && difference.differs &&
                      (strings || (oxr_is_real(expected->dtype) && oxr_is_real(got->dtype)));
  if (has_elements && expected->count == got->count) {
    oxr_excess excess =
        strings ? count_unequal(expected, got) : (oxr_excess){difference.count, difference.worst};
    oxr_text_add(text, " differs in %zu of %zu elements: ", excess.count, got->count);
    describe_element(text, expected, got, excess.worst);
    return;
  }
  const oxr_tensor *sides[] = {got, expected};
  for (int i = 0; i < 2; i++) {
    oxr_text_add(text, i ? ", the reference has " : " is ");
    if (tiny)
      oxr_text_values(text, sides[i], OXR_TINY_TENSOR);
    else
      oxr_text_tensor(text, sides[i]);
  }
  /* Two lists of other lengths part where an element was added or lost. */
  if (!has_elements || got->rank != 1 || expected->rank != 1 || got->dtype != expected->dtype)
    return;
  oxr_excess unequal = count_unequal(expected, got);
  oxr_text_add(text, unequal.count ? "; first, " : "; one is the start of the other");
  if (unequal.count) describe_element(text, expected, got, unequal.worst);
}

bool oxr_are_correlated(const oxr_tensor *floats, const oxr_tensor *codes) {
  enum { SAMPLES = 256 };
  static const double LEAST_CORRELATION = 0.3;
  double x = 0, y = 0, xx = 0, yy = 0, xy = 0;
  for (size_t i = 0; i < SAMPLES; i++) {
    size_t at = oxr_mix(floats->count, i) % floats->count;
    double one = oxr_tensor_at(floats, at), two = oxr_tensor_at(codes, at);
    x += one, y += two, xx += one * one, yy += two * two, xy += one * two;
  }
  return xy - x * y / SAMPLES >=
         LEAST_CORRELATION * sqrt((xx - x * x / SAMPLES) * (yy - y * y / SAMPLES));
}
