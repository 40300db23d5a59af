#include "base/map.h"
#include "tensor/difference.h"
#include "testing.h"

#include <math.h>

static oxr_tensor *vector_of(oxr_dtype dtype, const double *numbers, int64_t count) {
  oxr_tensor *tensor = oxr_tensor_new(dtype, (oxr_shape){1, &count});
  oxr_encode(dtype, tensor->data, 0, tensor->count, numbers);
  return tensor;
}

TEST(every_narrow_pattern_survives_decoding_and_encoding) {
  for (oxr_dtype dtype = OXR_FLOAT32; (int)dtype < OXR_DTYPE_COUNT; dtype++) {
    int bits = oxr_dtype_of(dtype)->bits;
    for (uint64_t pattern = 0;
         bits <= 16 && dtype != OXR_BOOL && oxr_is_real(dtype) && pattern >> bits == 0; pattern++) {
      uint8_t from[16] = {0}, to[16] = {0};
      double number;
      oxr_store_bits(from, bits, 3, pattern);
      oxr_decode(dtype, from, 3, 1, &number);
      oxr_encode(dtype, to, 3, 1, &number);
      if (!isnan(number)) assert_memory_equal(from, to, sizeof from);
    }
  }
}

TEST(float16_rounds_ties_to_even_and_overflows_to_infinity) {
  const double numbers[] = {2049, 2051, 65519, 65520, 0x1p-25, 0x1.8p-25};
  const double rounded[] = {2048, 2052, 65504, INFINITY, 0, 0x1p-24};
  oxr_tensor *tensor = vector_of(OXR_FLOAT16, numbers, OXR_COUNT(numbers));
  for (size_t i = 0; i < tensor->count; i++) assert_true(oxr_tensor_at(tensor, i) == rounded[i]);
  oxr_tensor_release(tensor);
}

static void assert_close(double got, double expected) {
  assert_true(fabs(got - expected) <= 1e-5 * expected);
}

static const oxr_dtype DTYPES[OXR_LANE_TYPES] = {OXR_FLOAT32, OXR_FLOAT16, OXR_BFLOAT16};

TEST(the_best_kernels_come_first_and_the_portable_ones_last) {
  size_t count = 0;
  while (oxr_kernels_available(count)) count++;
  assert_ptr_equal(oxr_kernels_available(count - 1), &oxr_kernels_portable);
#ifdef __aarch64__
  assert_string_equal(oxr_kernels_available(0)->name, "neon");
#elif defined(__x86_64__) && defined(__GLIBC__)
  bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  assert_string_equal(oxr_kernels_available(0)->name, __builtin_cpu_supports("avx512f") ? "avx512"
                                                      : has_avx2                        ? "avx2"
                                                                 : "portable");
#endif
}

TEST(every_kernel_variant_agrees_with_double_precision) {
  enum { COUNT = 31 * OXR_KERNEL_STEP };
  for (int type = 0; type < OXR_LANE_TYPES; type++) {
    double r[COUNT], o[COUNT], largest = 0, relative = 0, sum = 0, squares = 0, peak = 0;
    for (size_t i = 0; i < COUNT; i++) {
      r[i] = (oxr_uniform(oxr_mix(1, i)) - 0.5) * exp2(-(double)(i % 20));
      o[i] = r[i] + 0.1 * oxr_uniform(oxr_mix(2, i));
    }
    oxr_tensor *left = vector_of(DTYPES[type], r, COUNT),
               *right = vector_of(DTYPES[type], o, COUNT);
    for (size_t i = 0; i < COUNT; i++) {
      r[i] = oxr_tensor_at(left, i);
      double size = fabs(oxr_tensor_at(right, i) - r[i]);
      largest = fmax(largest, size);
      relative = fmax(relative, size / (fabs(r[i]) + OXR_RELATIVE_FLOOR));
      peak = fmax(peak, fabs(r[i]));
      sum += size;
      squares += size * size;
    }
    const oxr_kernels *kernels;
    for (size_t variant = 0; (kernels = oxr_kernels_available(variant)); variant++) {
      oxr_block_sums sums = {.largest_relative = (float)relative * 0.999F};
      kernels->compare[OXR_FOR_MAX_DIFF][type](left->data, right->data, COUNT, &sums);
      assert_close(sums.largest_difference, largest);
      assert_close(sums.largest_relative, relative);
      assert_close(sums.absolute_sum, sum);
      kernels->compare[OXR_FOR_JUDGEMENT][type](left->data, right->data, COUNT, &sums);
      assert_close(sums.difference_squares, squares);
      assert_close(sums.largest_reference, peak);
      float wide[COUNT];
      kernels->widen[type](left->data, COUNT, wide);
      for (size_t i = 0; i < COUNT; i++) assert_true(wide[i] == r[i]);
    }
    oxr_tensor_release(left);
    oxr_tensor_release(right);
  }
}

TEST(every_kernel_variant_widens_every_pattern_as_the_portable_one_does) {
  enum { COUNT = 1 << 16 };
  static uint16_t patterns[2 * COUNT];
  static float expected[COUNT], got[COUNT];
  for (size_t i = 0; i < OXR_COUNT(patterns); i++) patterns[i] = (uint16_t)i;
  const oxr_kernels *kernels;
  for (size_t variant = 0; (kernels = oxr_kernels_available(variant)); variant++)
    for (int type = 0; type < OXR_LANE_TYPES; type++) {
      oxr_kernels_portable.widen[type](patterns, COUNT, expected);
      kernels->widen[type](patterns, COUNT, got);
      for (size_t i = 0; i < COUNT; i++)
        assert_true(isnan(expected[i])
                        ? isnan(got[i])
                        : got[i] == expected[i] && !signbit(got[i]) == !signbit(expected[i]));
    }
}

/* Compares unaligned blocks of ones, with `number` at one place of one side. */
static oxr_block_sums sums_with(const oxr_kernels *kernels, int purpose, int type, int side,
                                size_t place, double number) {
  uint8_t blocks[2][1 + sizeof(float[2 * OXR_KERNEL_STEP])];
  for (int k = 0; k < 2; k++) {
    double numbers[2 * OXR_KERNEL_STEP];
    for (size_t i = 0; i < OXR_COUNT(numbers); i++)
      numbers[i] = k == side && i == place ? number : 1;
    oxr_tensor *tensor = vector_of(DTYPES[type], numbers, OXR_COUNT(numbers));
    memcpy(blocks[k] + 1, tensor->data, oxr_packed_size(DTYPES[type], tensor->count));
    oxr_tensor_release(tensor);
  }
  oxr_block_sums sums = {0};
  kernels->compare[purpose][type](blocks[0] + 1, blocks[1] + 1, 2 * (size_t)OXR_KERNEL_STEP, &sums);
  return sums;
}

static void assert_sees_every_place(const oxr_kernels *kernels, int purpose, int type, int side) {
  static const double NON_FINITE[] = {NAN, INFINITY, -INFINITY};
  for (size_t place = 0; place < 2 * (size_t)OXR_KERNEL_STEP; place++) {
    /* These sums are exact, so their order does not matter. */
    oxr_block_sums got = sums_with(kernels, purpose, type, side, place, -3),
                   expected = sums_with(&oxr_kernels_portable, purpose, type, side, place, -3);
    assert_true(got.largest_difference == 4);
    assert_memory_equal(&got, &expected, sizeof got);
    for (size_t i = 0; i < OXR_COUNT(NON_FINITE); i++) {
      got = sums_with(kernels, purpose, type, side, place, NON_FINITE[i]);
      assert_false(isfinite(got.absolute_sum + got.difference_squares));
    }
  }
}

TEST(every_kernel_variant_sees_a_difference_nan_or_infinity_at_every_place) {
  const oxr_kernels *kernels;
  for (size_t variant = 0; (kernels = oxr_kernels_available(variant)); variant++)
    for (int purpose = 0; purpose < OXR_PURPOSES; purpose++)
      for (int type = 0; type < OXR_LANE_TYPES; type++)
        for (int side = 0; side < 2; side++) assert_sees_every_place(kernels, purpose, type, side);
}

TEST(the_last_element_counts_at_every_length_and_for_every_pair_of_types) {
  for (int64_t count = 1; count <= 3 * (int64_t)OXR_KERNEL_STEP; count++)
    for (int pair = 0; pair < OXR_LANE_TYPES * OXR_LANE_TYPES; pair++) {
      double r[3 * OXR_KERNEL_STEP], o[3 * OXR_KERNEL_STEP];
      for (int64_t i = 0; i < count; i++) {
        r[i] = (double)i;
        o[i] = (double)i + (i == count - 1 ? 2 : 1);
      }
      oxr_tensor *left = vector_of(DTYPES[pair / OXR_LANE_TYPES], r, count),
                 *right = vector_of(DTYPES[pair % OXR_LANE_TYPES], o, count);
      assert_int_equal(oxr_compare(left, right, OXR_FOR_JUDGEMENT).worst, count - 1);
      assert_close(oxr_max_diff(left, right).sum, (double)count + 1);
      oxr_tensor_release(left);
      oxr_tensor_release(right);
    }
}

TEST(masks_agree_and_do_not_hide_the_other_elements) {
  double r[64], o[64];
  for (int i = 0; i < 64; i++) {
    r[i] = i % 2 ? -3e38 : 1;
    o[i] = i % 2 ? -1e4 : i == 10 ? 1.5 : 1;
  }
  oxr_tensor *left = vector_of(OXR_FLOAT32, r, 64), *right = vector_of(OXR_FLOAT16, o, 64);
  oxr_comparison sums = oxr_compare(left, right, OXR_FOR_JUDGEMENT);
  assert_int_equal(sums.worst, 10);
  assert_close(oxr_peak_error(&sums), 0.5);
  assert_true(oxr_max_diff(left, right).absolute > 1e38);
  oxr_tensor_release(left);
  oxr_tensor_release(right);
}

TEST(the_worst_element_is_found_across_threads) {
  int64_t count = 3000001;
  oxr_tensor *zeros = oxr_tensor_new(OXR_FLOAT32, (oxr_shape){1, &count}),
             *other = oxr_tensor_new(OXR_FLOAT32, (oxr_shape){1, &count});
  const size_t places[] = {0, 1234567, 3000000};
  for (size_t i = 0; i < OXR_COUNT(places); i++) {
    oxr_encode(OXR_FLOAT32, other->data, places[i], 1, &(double){(double)i + 1});
    assert_int_equal(oxr_compare(zeros, other, OXR_FOR_JUDGEMENT).worst, places[i]);
  }
  assert_close(oxr_max_diff(zeros, other).sum, 6);
  oxr_tensor_release(zeros);
  oxr_tensor_release(other);
}

TEST(neighbouring_wide_integers_are_counted_as_different) {
  const int64_t numbers[2][3] = {{7, INT64_MAX, INT64_MIN}, {7, INT64_MAX - 1, INT64_MIN + 2}};
  oxr_tensor *sides[2];
  for (int i = 0; i < 2; i++) {
    sides[i] = oxr_tensor_new(OXR_INT64, (oxr_shape){1, (int64_t[]){3}});
    memcpy(sides[i]->data, numbers[i], sizeof numbers[i]);
  }
  oxr_excess excess = oxr_count_beyond(sides[0], sides[1], 0, 0);
  assert_int_equal(excess.count, 2);
  assert_int_equal(excess.worst, 2);
  assert_int_equal(oxr_count_beyond(sides[0], sides[1], 1, 0).count, 1);
  for (int i = 0; i < 2; i++) oxr_tensor_release(sides[i]);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_narrow_pattern_survives_decoding_and_encoding),
      cmocka_unit_test(float16_rounds_ties_to_even_and_overflows_to_infinity),
      cmocka_unit_test(the_best_kernels_come_first_and_the_portable_ones_last),
      cmocka_unit_test(every_kernel_variant_agrees_with_double_precision),
      cmocka_unit_test(every_kernel_variant_widens_every_pattern_as_the_portable_one_does),
      cmocka_unit_test(every_kernel_variant_sees_a_difference_nan_or_infinity_at_every_place),
      cmocka_unit_test(the_last_element_counts_at_every_length_and_for_every_pair_of_types),
      cmocka_unit_test(masks_agree_and_do_not_hide_the_other_elements),
      cmocka_unit_test(neighbouring_wide_integers_are_counted_as_different),
      cmocka_unit_test(the_worst_element_is_found_across_threads),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
