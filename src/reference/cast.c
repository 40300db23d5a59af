/* Conversions between element types. */
#include "reference/families.h"
#include "reference/quantization.h"

#include <errno.h>
#include <stdlib.h>

enum { UP, DOWN, NEAREST };

static double to_power_of_two(double number, int mode, bool saturate) {
  const double lowest = 0x1p-127, largest = 0x1p127;
  number = fabs(number);
  if (isnan(number)) return NAN;
  if (number < lowest || number > largest)
    return !saturate ? NAN : number < lowest ? lowest : largest;
  double below = exp2(logb(number));
  bool up = mode == UP ? number > below : mode == NEAREST && number >= 1.5 * below;
  return up ? 2 * below : below;
}

double oxr_saturated(double number, oxr_dtype dtype, bool saturate) {
  const oxr_dtype_facts *type = oxr_dtype_of(dtype);
  if (type->specials == OXR_SPECIALS_NONE) return isnan(number) ? -0.0 : number;
  double largest = oxr_largest(dtype);
  if (!(fabs(number) > largest)) return number;
  if (saturate) return copysign(largest, number);
  if (type->specials == OXR_SPECIALS_IEEE) return number;
  double step = exp2(logb(largest) - type->mantissa);
  return rint(fabs(number) / step) * step > largest ? NAN : number;
}

static oxr_array *to_small_float(oxr_call *call, const oxr_array *x, oxr_dtype dtype) {
  bool saturate = oxr_int(call, "saturate", 1);
  int mode = oxr_choice(call, "round_mode", "up down nearest");
  oxr_array *y = oxr_converted(call, x, dtype, OXR_FLOAT64);
  OXR_FOR (i, y->count)
    y->reals[i] = dtype == OXR_FLOAT8E8M0 ? to_power_of_two(y->reals[i], mode, saturate)
                                          : oxr_saturated(y->reals[i], dtype, saturate);
  return y;
}

static oxr_array *from_strings(oxr_call *call, const oxr_array *x, oxr_dtype dtype) {
  bool whole = oxr_is_integer(dtype);
  oxr_array *y = whole ? oxr_new_integers(call, dtype, x->rank, x->dims)
                       : oxr_new_reals(call, OXR_FLOAT64, x->rank, x->dims);
  OXR_FOR (i, x->count) {
    const char *text = oxr_terminated(call, x->strings[i]);
    double number;
    const char *end = oxr_read_number(text, &number);
    OXR_REQUIRE(call, end && !end[strspn(end, " ")], "'%s' is not a number", text);
    char *digits_end;
    errno = 0;
    int64_t exact = (int64_t)strtoull(text, &digits_end, 10);
    if (whole && digits_end == end && !errno)
      y->integers[i] = exact;
    else
      oxr_store_reals(y, i, 1, &number);
  }
  return y;
}

static oxr_array *to_strings(oxr_call *call, const oxr_array *x) {
  oxr_array *y = oxr_blank_array(call, OXR_STRING, OXR_STRING, x->rank, x->dims);
  const double *reals = oxr_is_float(x->dtype) ? oxr_reals(call, x) : NULL;
  const int64_t *integers = reals ? NULL : oxr_whole_numbers(call, x);
  OXR_FOR (i, x->count) {
    oxr_text text = {.arena = call->lasting};
    if (!reals && x->dtype == OXR_UINT64)
      oxr_text_add(&text, "%" PRIu64, (uint64_t)integers[i]);
    else if (!reals)
      oxr_text_add(&text, "%" PRId64, integers[i]);
    else if (isfinite(reals[i]))
      oxr_text_number(&text, reals[i], x->dtype != OXR_FLOAT64);
    else
      oxr_text_add(&text, isnan(reals[i]) ? "NaN" : reals[i] > 0 ? "INF" : "-INF");
    y->strings[i] = oxr_string_element(call, &text);
  }
  return y;
}

/* Casts to a narrow integer type. A float outside its range is undefined; ONNX's tests expect 0 for
 * the narrowest types. */
static oxr_array *to_small_integer(oxr_call *call, const oxr_array *x, oxr_dtype dtype) {
  oxr_array *y = oxr_converted(call, x, OXR_FLOAT64, OXR_FLOAT64);
  double lowest = oxr_lowest(dtype), largest = oxr_largest(dtype);
  OXR_FOR (i, y->count)
    if (y->reals[i] <= lowest - 1 || y->reals[i] >= largest + 1) y->reals[i] = 0;
  return oxr_converted(call, y, dtype, dtype);
}

const oxr_array *oxr_cast(oxr_call *call, const oxr_array *x, oxr_dtype dtype) {
  bool small_float = oxr_is_float(dtype) && !oxr_can_stay_precise(dtype);
  if (x->dtype == OXR_STRING && dtype != OXR_STRING) x = from_strings(call, x, dtype);
  if (small_float)
    x = to_small_float(call, x, dtype);
  else if (oxr_is_float(x->dtype) && oxr_is_integer(dtype) && oxr_dtype_of(dtype)->bits < 8)
    x = to_small_integer(call, x, dtype);
  else if (x->dtype != dtype)
    x = dtype == OXR_STRING ? to_strings(call, x)
                            : oxr_converted(call, x, dtype, oxr_final(call, dtype));
  return x;
}

static void cast_to(oxr_call *call, oxr_dtype dtype) {
  oxr_give(call, 0, oxr_cast(call, call->inputs[0], dtype));
}

static void cast(oxr_call *call) { cast_to(call, oxr_type_attribute(call, "to", OXR_UNDEFINED)); }
static void cast_like(oxr_call *call) { cast_to(call, call->inputs[1]->dtype); }

static void bit_cast(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  oxr_dtype dtype = oxr_type_attribute(call, "to", OXR_UNDEFINED);
  int bits = oxr_dtype_of(dtype)->bits;
  OXR_REQUIRE(call, bits && bits == oxr_dtype_of(x->dtype)->bits, "%s and %s differ in width",
              oxr_dtype_name(x->dtype), oxr_dtype_name(dtype));
  oxr_array *y = oxr_converted(call, x, x->dtype, x->dtype);
  y->dtype = y->held = dtype;
  oxr_give(call, 0, y);
}

const oxr_operator oxr_cast_rows[] = {
    {"BitCast", bit_cast, 1}, {"Cast", cast, 1}, {"CastLike", cast_like, 2}, {0}};
