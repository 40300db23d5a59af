/* Arithmetic, comparison and logic on operands that broadcast. Integers are exact, and wrap. */
#include "reference/elementwise.h"
#include "reference/families.h"

static double floored_remainder(double x, double y) {
  double rest = fmod(x, y);
  return rest == 0 ? copysign(0, y) : (rest < 0) != (y < 0) ? rest + y : rest;
}

static OXR_FORMULA(add, x + y);
static OXR_FORMULA(subtract, x - y);
static OXR_FORMULA(multiply, (x * y));
static OXR_FORMULA(divide, x / y);
/* Models mostly square and cube, and pow is slow. */
static OXR_FORMULA(power, y == 2 ? x * x : y == 3 ? x * x * x : pow(x, y));
static OXR_FORMULA(modulo, floored_remainder(x, y));
static OXR_FORMULA(truncated_modulo, fmod(x, y));
static OXR_FORMULA(maximum, oxr_larger(x, y));
static OXR_FORMULA(minimum, oxr_smaller(x, y));
static OXR_FORMULA(prelu, x < 0 ? x * y : x);
static OXR_FORMULA(equal, x == y);
static OXR_FORMULA(less, x < y);
static OXR_FORMULA(less_or_equal, x <= y);
static OXR_FORMULA(greater, x > y);
static OXR_FORMULA(greater_or_equal, x >= y);

static int64_t whole_divide(int64_t x, int64_t y, oxr_dtype dtype) {
  if (dtype == OXR_UINT64) return (int64_t)((uint64_t)x / (uint64_t)y);
  return y == -1 ? (int64_t)(-(uint64_t)x) : x / y;
}

static int64_t whole_truncated_modulo(int64_t x, int64_t y, oxr_dtype dtype) {
  if (dtype == OXR_UINT64) return (int64_t)((uint64_t)x % (uint64_t)y);
  return y == -1 ? 0 : x % y;
}

static int64_t whole_modulo(int64_t x, int64_t y, oxr_dtype dtype) {
  int64_t rest = whole_truncated_modulo(x, y, dtype);
  return dtype != OXR_UINT64 && rest && (rest < 0) != (y < 0) ? rest + y : rest;
}

static int64_t whole_power(int64_t x, int64_t y, oxr_dtype dtype) {
  (void)dtype;
  if (y < 0 && x != 1 && x != -1) return 0;
  uint64_t result = 1, base = (uint64_t)x;
  for (uint64_t bits = (uint64_t)y; bits; bits >>= 1, base *= base)
    if (bits & 1) result *= base;
  return (int64_t)result;
}

static int64_t shift_right(int64_t x, int64_t y, oxr_dtype dtype) {
  if (y < 0 || y >= oxr_dtype_of(dtype)->bits) return -(int64_t)oxr_is_below(x, 0, dtype);
  return dtype == OXR_UINT64 ? (int64_t)((uint64_t)x >> y) : x >> y;
}

static OXR_INTEGER_FORMULA(shift_left,
                           y < 0 || y >= oxr_dtype_of(dtype)->bits ? 0 : (uint64_t)x << y);
static OXR_INTEGER_FORMULA(whole_add, (uint64_t)x + (uint64_t)y);
static OXR_INTEGER_FORMULA(whole_subtract, (uint64_t)x - (uint64_t)y);
static OXR_INTEGER_FORMULA(whole_multiply, ((uint64_t)x * (uint64_t)y));
static OXR_INTEGER_FORMULA(whole_maximum, oxr_is_below(x, y, dtype) ? y : x);
static OXR_INTEGER_FORMULA(whole_minimum, oxr_is_below(x, y, dtype) ? x : y);
static OXR_INTEGER_FORMULA(whole_prelu,
                           oxr_is_below(x, 0, dtype) ? whole_multiply(x, y, dtype) : x);
static OXR_INTEGER_FORMULA(whole_equal, x == y);
static OXR_INTEGER_FORMULA(whole_less, oxr_is_below(x, y, dtype));
static OXR_INTEGER_FORMULA(whole_less_or_equal, !oxr_is_below(y, x, dtype));
static OXR_INTEGER_FORMULA(whole_greater, oxr_is_below(y, x, dtype));
static OXR_INTEGER_FORMULA(whole_greater_or_equal, !oxr_is_below(x, y, dtype));
static OXR_INTEGER_FORMULA(bitwise_and, (x & y));
static OXR_INTEGER_FORMULA(bitwise_or, x | y);
static OXR_INTEGER_FORMULA(bitwise_xor, x ^ y);

enum { COMPARES = 1, DIVIDES, MIXES_TYPES, AVERAGES };

static void apply(oxr_call *call, oxr_real_formula *real, oxr_integer_formula *integer) {
  const oxr_array *x = call->inputs[0], *y = call->inputs[1];
  int variant = call->op->variant;
  if (call->opset < 7 && oxr_attribute_of(call, "axis"))
    oxr_decline(call, "the broadcasting of opset %" PRId64, call->opset);
  if (variant != MIXES_TYPES) oxr_require_same_type(call, x, y);
  if (variant == DIVIDES && !oxr_is_float(y->dtype) && x->count) {
    const int64_t *divisors = oxr_whole_numbers(call, y);
    OXR_FOR (i, y->count) OXR_REQUIRE(call, divisors[i], "it divides an integer by zero");
  }
  oxr_mapping mapping = {real, {0}, integer, variant == COMPARES ? OXR_BOOL : x->dtype, true};
  oxr_give(call, 0, oxr_mapped(call, mapping, x, y));
}

static void binary(oxr_call *call) { apply(call, call->op->real, call->op->integer); }

static void remainder_of(oxr_call *call) {
  bool truncated = oxr_int(call, "fmod", 0);
  apply(call, truncated ? truncated_modulo : modulo,
        truncated ? whole_truncated_modulo : whole_modulo);
}

static void bit_shift(oxr_call *call) {
  OXR_REQUIRE(call, oxr_attribute_of(call, "direction"), "the attribute direction is missing");
  apply(call, NULL, oxr_choice(call, "direction", "LEFT RIGHT") ? shift_right : shift_left);
}

/* Returns the first `count` inputs, broadcast to one shape. */
static const oxr_array **stretch_inputs(oxr_call *call, int64_t count) {
  const oxr_array **operands = OXR_ROOM(call, const oxr_array *, count);
  oxr_dims dims = {0};
  OXR_FOR (i, count) oxr_broadcast_with(call, &dims, call->inputs[i]->rank, call->inputs[i]->dims);
  OXR_FOR (i, count) operands[i] = oxr_stretched(call, call->inputs[i], dims.rank, dims.at);
  return operands;
}

static void equality(oxr_call *call) {
  if (call->inputs[0]->dtype != OXR_STRING) {
    binary(call);
    return;
  }
  const oxr_array **operands = stretch_inputs(call, 2);
  oxr_require_same_type(call, operands[0], operands[1]);
  oxr_array *result = oxr_new_integers(call, OXR_BOOL, operands[0]->rank, operands[0]->dims);
  OXR_FOR (i, result->count)
    result->integers[i] = !oxr_order_of_strings(operands[0]->strings[i], operands[1]->strings[i]);
  oxr_give(call, 0, result);
}

static void string_concat(oxr_call *call) {
  const oxr_array **operands = stretch_inputs(call, 2), *left = operands[0], *right = operands[1];
  OXR_FOR (i, 2) oxr_require_strings(call, operands[i]);
  oxr_array *result = oxr_blank_array(call, OXR_STRING, OXR_STRING, left->rank, left->dims);
  OXR_FOR (i, result->count) {
    oxr_text text = {.arena = call->lasting};
    oxr_text_bytes(&text, left->strings[i].data, left->strings[i].size);
    oxr_text_bytes(&text, right->strings[i].data, right->strings[i].size);
    result->strings[i] = oxr_string_element(call, &text);
  }
  oxr_give(call, 0, result);
}

static void where(oxr_call *call) {
  OXR_REQUIRE(call, call->inputs[0]->dtype == OXR_BOOL, "its condition is %s, not bool",
              oxr_spelled(call, call->inputs[0]));
  const oxr_array **operands = stretch_inputs(call, 3);
  oxr_hold_alike(call, 2, operands + 1);
  const oxr_array *condition = oxr_converted(call, operands[0], OXR_BOOL, OXR_BOOL);
  oxr_array *result = oxr_converted(call, operands[2], operands[1]->dtype, operands[2]->held);
  for (int64_t first = 0, last; first < result->count; first = last + 1) {
    for (last = first; last < result->count && condition->bytes[last];) last++;
    if (last > first) oxr_move(result, first, operands[1], first, last - first);
  }
  oxr_give(call, 0, result);
}

static void variadic(oxr_call *call) {
  const oxr_array *total = call->inputs[0];
  oxr_mapping mapping = {.real = call->op->real, .integer = call->op->integer};
  for (int64_t i = 1; i < call->input_count; i++) {
    oxr_require_same_type(call, total, oxr_input(call, i));
    total = oxr_mapped(call, mapping, total, call->inputs[i]);
  }
  if (call->op->variant == AVERAGES)
    total =
        oxr_combined(call, "Div", total, oxr_scalar(call, OXR_FLOAT64, (double)call->input_count));
  oxr_give(call, 0, total);
}

#define BINARY(name, variant, formula)                                                             \
  { name, binary, 2, variant, .real = formula, whole_##formula }

const oxr_operator oxr_arithmetic_rows[] = {
    BINARY("Add", 0, add),
    {"And", binary, 2, .integer = bitwise_and},
    {"BitShift", bit_shift, 2},
    {"BitwiseAnd", binary, 2, .integer = bitwise_and},
    {"BitwiseOr", binary, 2, .integer = bitwise_or},
    {"BitwiseXor", binary, 2, .integer = bitwise_xor},
    BINARY("Div", DIVIDES, divide),
    {"Equal", equality, 2, COMPARES, .real = equal, whole_equal},
    BINARY("Greater", COMPARES, greater),
    BINARY("GreaterOrEqual", COMPARES, greater_or_equal),
    BINARY("Less", COMPARES, less),
    BINARY("LessOrEqual", COMPARES, less_or_equal),
    {"Max", variadic, 1, .real = maximum, whole_maximum},
    {"Mean", variadic, 1, AVERAGES, .real = add},
    {"Min", variadic, 1, .real = minimum, whole_minimum},
    {"Mod", remainder_of, 2, DIVIDES},
    BINARY("Mul", 0, multiply),
    {"Or", binary, 2, .integer = bitwise_or},
    BINARY("PRelu", 0, prelu),
    BINARY("Pow", MIXES_TYPES, power),
    {"StringConcat", string_concat, 2},
    BINARY("Sub", 0, subtract),
    {"Sum", variadic, 1, .real = add, whole_add},
    {"Where", where, 3},
    {"Xor", binary, 2, .integer = bitwise_xor},
    {0}};

const oxr_operator *oxr_arithmetic_operator(const char *op_type) {
  for (const oxr_operator *op = oxr_arithmetic_rows; op->name; op++)
    if (strcmp(op->name, op_type) == 0) return op;
  return NULL;
}

const oxr_array *oxr_combined(oxr_call *call, const char *op_type, const oxr_array *left,
                              const oxr_array *right) {
  if (!right) return left;
  const oxr_operator *op = oxr_arithmetic_operator(op_type);
  return oxr_mapped(call, (oxr_mapping){.real = op->real, .integer = op->integer}, left, right);
}
