#include "tensor/difference.h"

#include "base/parallel.h"

#include <math.h>

enum {
  /* Short enough for single-precision sums to keep six digits. */
  KERNEL_BLOCK = 4096,
  /* Starting a thread costs about as much as comparing this many elements. */
  ELEMENTS_PER_PART = 1 << 19,
  MOST_PARTS = 64
};

/* Below this, squares underflow single precision. */
static const float SMALLEST_SQUARED = 1e-15F;
/* From this magnitude on, an element may be a mask. */
static const float SMALLEST_MASK = 65472;

typedef struct operands {
  oxr_dtype dtypes[2];
  const uint8_t *data[2];
  size_t count, parts;
  oxr_purpose purpose;
  const oxr_kernels *kernels;
  oxr_comparison results[MOST_PARTS];
} operands;

static oxr_lanes lanes_of(oxr_dtype dtype) {
  return dtype == OXR_FLOAT32    ? OXR_LANES_FLOAT32
         : dtype == OXR_FLOAT16  ? OXR_LANES_FLOAT16
         : dtype == OXR_BFLOAT16 ? OXR_LANES_BFLOAT16
                                 : OXR_LANE_TYPES;
}

static const uint8_t *element(const operands *job, int side, size_t index) {
  return job->data[side] + oxr_packed_size(job->dtypes[side], index);
}

static size_t mismatches(const oxr_comparison *sums) {
  return sums->nan_mismatches + sums->infinity_mismatches;
}

static void add_pair(oxr_comparison *sums, size_t index, double r, double d) {
  double size = fabs(d);
  if (size > sums->largest_difference) {
    sums->largest_difference = size;
    sums->worst = index;
  }
  sums->absolute_sum += size;
  sums->largest_relative = OXR_MAX(sums->largest_relative, size / (fabs(r) + OXR_RELATIVE_FLOOR));
  sums->difference_squares += d * d;
  sums->reference_squares += r * r;
  sums->largest_reference = OXR_MAX(sums->largest_reference, fabs(r));
}

/* Whether both are 64-bit integers, whose neighbours doubles cannot tell apart. */
static bool are_wide_integers(oxr_dtype left, oxr_dtype right) {
  return left == right && (left == OXR_INT64 || left == OXR_UINT64);
}

static double wide_difference(oxr_dtype dtype, const void *reference, const void *other,
                              size_t index) {
  uint64_t r = oxr_load_bits(reference, 64, index), o = oxr_load_bits(other, 64, index);
  bool above = dtype == OXR_INT64 ? (int64_t)o > (int64_t)r : o > r;
  return above ? (double)(o - r) : -(double)(r - o);
}

static void compare_exactly(const operands *job, size_t first, size_t end, oxr_comparison *sums) {
  bool wide = are_wide_integers(job->dtypes[0], job->dtypes[1]);
  bool masks = job->purpose == OXR_FOR_JUDGEMENT && oxr_is_float(job->dtypes[0]);
  for (; first < end; first += OXR_BLOCK) {
    double r[OXR_BLOCK], other[OXR_BLOCK];
    size_t count = OXR_MIN(end - first, OXR_BLOCK);
    oxr_decode(job->dtypes[0], job->data[0], first, count, r);
    oxr_decode(job->dtypes[1], job->data[1], first, count, other);
    for (size_t i = 0; i < count; i++) {
      if (masks && oxr_both_masked(r[i], other[i])) continue;
      if (isfinite(r[i]) && isfinite(other[i])) {
        add_pair(sums, first + i, r[i],
                 wide ? wide_difference(job->dtypes[0], job->data[0], job->data[1], first + i)
                      : other[i] - r[i]);
      } else if (isnan(r[i]) && isnan(other[i])) {
        sums->both_nan++;
      } else if (r[i] != other[i]) {
        if (!mismatches(sums)) sums->first_mismatch = first + i;
        ++*(isnan(r[i]) || isnan(other[i]) ? &sums->nan_mismatches : &sums->infinity_mismatches);
      }
    }
  }
}

static bool finite_sums(const oxr_block_sums *block) {
  return isfinite(block->absolute_sum + block->difference_squares + block->reference_squares);
}

/* Compares a block in single precision; false if that cannot be trusted. */
static bool compare_quickly(const operands *job, size_t first, size_t count,
                            oxr_block_sums *block) {
  oxr_lanes left = lanes_of(job->dtypes[0]), right = lanes_of(job->dtypes[1]);
  if (left == OXR_LANE_TYPES || right == OXR_LANE_TYPES || count % OXR_KERNEL_STEP) return false;
  bool judging = job->purpose == OXR_FOR_JUDGEMENT;
  if (left == right)
    job->kernels->compare[job->purpose][left](element(job, 0, first), element(job, 1, first), count,
                                              block);
  if (left != right ||
      (judging && (!finite_sums(block) || block->largest_reference >= SMALLEST_MASK))) {
    float r[KERNEL_BLOCK], other[KERNEL_BLOCK];
    job->kernels->widen[left](element(job, 0, first), count, r);
    job->kernels->widen[right](element(job, 1, first), count, other);
    for (size_t i = 0; judging && i < count; i++)
      if (r[i] <= -SMALLEST_MASK && oxr_both_masked(r[i], other[i])) r[i] = other[i] = 0;
    job->kernels->compare[job->purpose][OXR_LANES_FLOAT32](r, other, count, block);
  }
  float largest = OXR_MAX(block->largest_reference, block->largest_difference);
  return finite_sums(block) && !(judging && largest > 0 && largest < SMALLEST_SQUARED);
}

static void merge(oxr_comparison *sums, const oxr_comparison *part, size_t offset) {
  if (part->largest_difference > sums->largest_difference) {
    sums->largest_difference = part->largest_difference;
    sums->worst = part->worst + offset;
  }
  if (!mismatches(sums)) sums->first_mismatch = part->first_mismatch + offset;
  sums->count += part->count;
  sums->both_nan += part->both_nan;
  sums->nan_mismatches += part->nan_mismatches;
  sums->infinity_mismatches += part->infinity_mismatches;
  sums->absolute_sum += part->absolute_sum;
  sums->difference_squares += part->difference_squares;
  sums->reference_squares += part->reference_squares;
  sums->largest_relative = OXR_MAX(sums->largest_relative, part->largest_relative);
  sums->largest_reference = OXR_MAX(sums->largest_reference, part->largest_reference);
}

static void compare_part(void *context, size_t part) {
  operands *job = context;
  size_t blocks = (job->count + KERNEL_BLOCK - 1) / KERNEL_BLOCK;
  size_t first = blocks * part / job->parts * KERNEL_BLOCK;
  size_t end = OXR_MIN(blocks * (part + 1) / job->parts * KERNEL_BLOCK, job->count);
  oxr_comparison sums = {.count = end - first};
  for (size_t count; first < end; first += count) {
    count = OXR_MIN(end - first, KERNEL_BLOCK);
    if (count > OXR_KERNEL_STEP) count -= count % OXR_KERNEL_STEP;
    oxr_block_sums block = {.largest_relative = (float)sums.largest_relative};
    if (!compare_quickly(job, first, count, &block)) {
      compare_exactly(job, first, first + count, &sums);
      continue;
    }
    oxr_comparison quick = {.largest_difference = block.largest_difference,
                            .absolute_sum = block.absolute_sum,
                            .largest_relative = block.largest_relative,
                            .difference_squares = block.difference_squares,
                            .reference_squares = block.reference_squares,
                            .largest_reference = block.largest_reference};
    merge(&sums, &quick, first);
  }
  job->results[part] = sums;
}

static oxr_comparison compare_numbers(const oxr_tensor *reference, const oxr_tensor *other,
                                      oxr_purpose purpose) {
  operands job = {{reference->dtype, other->dtype},
                  {reference->data, other->data},
                  reference->count,
                  .purpose = purpose,
                  .kernels = oxr_kernels_available(0)};
  if (!oxr_is_real(reference->dtype)) {
    for (int side = 0; side < 2; side++)
      job.dtypes[side] = job.dtypes[side] == OXR_COMPLEX64 ? OXR_FLOAT32 : OXR_FLOAT64;
    job.count *= 2;
  }
  job.parts = OXR_MIN(job.count / ELEMENTS_PER_PART + 1, MOST_PARTS);
  oxr_parallel(job.parts, compare_part, &job);
  oxr_comparison sums = {0};
  for (size_t part = 0; part < job.parts; part++) merge(&sums, &job.results[part], 0);
  if (sums.largest_difference > 0) {
    /* A kernel reports only which block has the worst element, so compare that block exactly. */
    oxr_comparison block = {0};
    compare_exactly(&job, sums.worst, OXR_MIN(sums.worst + KERNEL_BLOCK, job.count), &block);
    sums.largest_difference = block.largest_difference;
    sums.worst = block.worst;
  }
  if (job.count != reference->count) {
    sums.worst /= 2;
    sums.first_mismatch /= 2;
  }
  sums.count = reference->count;
  return sums;
}

bool oxr_comparable(const oxr_tensor *reference, const oxr_tensor *other) {
  if (reference->count != other->count) return false;
  if (reference->keys && other->keys && !oxr_tensor_identical(reference->keys, other->keys))
    return false;
  if (oxr_is_real(reference->dtype)) return oxr_is_real(other->dtype);
  if (oxr_dtype_of(reference->dtype)->family != oxr_dtype_of(other->dtype)->family) return false;
  for (size_t i = 0; oxr_is_sequence(reference) && i < reference->count; i++) {
    const oxr_tensor *left = reference->items[i], *right = other->items[i];
    if (!oxr_same_shape(oxr_shape_of(left), oxr_shape_of(right)) || !oxr_comparable(left, right))
      return false;
  }
  return true;
}

oxr_comparison oxr_compare(const oxr_tensor *reference, const oxr_tensor *other,
                           oxr_purpose purpose) {
  oxr_comparison sums = {0};
  if (oxr_is_sequence(reference)) {
    for (size_t i = 0; i < reference->count; i++) {
      oxr_comparison item = oxr_compare(reference->items[i], other->items[i], purpose);
      item.worst = item.first_mismatch = 0;
      merge(&sums, &item, i);
    }
  } else if (reference->dtype == OXR_STRING) {
    for (size_t left = 0, right = 0; sums.count < reference->count; sums.count++) {
      oxr_span a = oxr_tensor_next_string(reference, &left),
               b = oxr_tensor_next_string(other, &right);
      add_pair(&sums, sums.count, 1, a.size != b.size || memcmp(a.data, b.data, a.size) != 0);
    }
  } else {
    sums = compare_numbers(reference, other, purpose);
  }
  return sums;
}

/* Divides a difference by a scale. Against a reference of zeros, any difference counts as 100%. */
static double ratio(double difference, double scale) {
  return scale > 0 ? difference / scale : difference > 0;
}

double oxr_relative_error(const oxr_comparison *comparison) {
  if (mismatches(comparison)) return INFINITY;
  if (isinf(comparison->reference_squares)) return oxr_peak_error(comparison);
  return sqrt(ratio(comparison->difference_squares, comparison->reference_squares));
}

double oxr_peak_error(const oxr_comparison *comparison) {
  return mismatches(comparison)
             ? INFINITY
             : ratio(comparison->largest_difference, comparison->largest_reference);
}

double oxr_gain(const oxr_tensor *reference, const oxr_tensor *other) {
  double products = 0, squares = 0;
  for (size_t first = 0; first < reference->count; first += OXR_BLOCK) {
    double r[OXR_BLOCK], o[OXR_BLOCK];
    size_t count = OXR_MIN(reference->count - first, OXR_BLOCK);
    oxr_decode(reference->dtype, reference->data, first, count, r);
    oxr_decode(other->dtype, other->data, first, count, o);
    for (size_t i = 0; i < count; i++) {
      if (oxr_both_masked(r[i], o[i])) continue;
      products += r[i] * (o[i] - r[i]);
      squares += r[i] * r[i];
    }
  }
  return squares > 0 ? products / squares : 0;
}

oxr_excess oxr_count_beyond(const oxr_tensor *reference, const oxr_tensor *other, double absolute,
                            double relative) {
  oxr_excess excess = {0};
  double worst = -1;
  bool floating = oxr_is_float(reference->dtype),
       wide = are_wide_integers(reference->dtype, other->dtype);
  for (size_t first = 0; first < reference->count; first += OXR_BLOCK) {
    double r[OXR_BLOCK], o[OXR_BLOCK];
    size_t count = OXR_MIN(reference->count - first, OXR_BLOCK),
           start = oxr_packed_size(other->dtype, first);
    if (reference->dtype == other->dtype && memcmp(reference->data + start, other->data + start,
                                                   oxr_packed_size(other->dtype, count)) == 0)
      continue;
    oxr_decode(reference->dtype, reference->data, first, count, r);
    oxr_decode(other->dtype, other->data, first, count, o);
    for (size_t i = 0; i < count; i++) {
      double size =
          fabs(wide ? wide_difference(other->dtype, reference->data, other->data, first + i)
                    : o[i] - r[i]);
      if (isfinite(size) ? size <= absolute + relative * fabs(r[i])
                         : r[i] == o[i] || (isnan(r[i]) && isnan(o[i])))
        continue;
      if (floating && oxr_both_masked(r[i], o[i])) continue;
      excess.count++;
      if (size <= worst) continue;
      worst = isnan(size) ? INFINITY : size;
      excess.worst = first + i;
    }
  }
  return excess;
}

oxr_difference oxr_max_diff(const oxr_tensor *expected, const oxr_tensor *got) {
  oxr_difference result = {INFINITY, INFINITY, INFINITY, expected->count, 0};
  if (!oxr_same_shape(oxr_shape_of(expected), oxr_shape_of(got)) || !oxr_comparable(expected, got))
    return result;
  oxr_comparison sums = oxr_compare(expected, got, OXR_FOR_MAX_DIFF);
  if (!mismatches(&sums))
    result =
        (oxr_difference){sums.largest_difference, sums.largest_relative, sums.absolute_sum, 0, 0};
  result.count = sums.count;
  result.nan_mismatches = sums.nan_mismatches;
  return result;
}
