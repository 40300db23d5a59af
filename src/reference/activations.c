/* Functions of one number, and the gated and biased forms of the activations among them. */
#include "reference/elementwise.h"
#include "reference/families.h"

static double softplus(double x) { return x > 0 ? x + log1p(exp(-x)) : log1p(exp(x)); }
static double within_unit(double x) { return oxr_larger(oxr_smaller(x, 1), 0); }

/* Neither form of Gelu subtracts from 1, which would lose the negative tail. */
static double exact_gelu(double x) { return 0.5 * x * erfc(-x * M_SQRT1_2); }
static double tanh_gelu(double x) {
  return x * oxr_sigmoid(M_2_SQRTPI * M_SQRT2 * (x + 0.044715 * x * x * x));
}

/* A tanh that is accurate to a few units in the last place, and several times faster than common C
 * libraries'. */
static double quick_tanh(double x) {
  if (fabs(x) < 0.125) return tanh(x);
  double small = exp(-2 * fabs(x));
  return copysign((1 - small) / (1 + small), x);
}

static OXR_FORMULA(absolute, fabs(x));
static OXR_FORMULA(negative, -x);
static OXR_FORMULA(sign, x > 0 ? 1 : x < 0 ? -1 : x);
static OXR_FORMULA(ceiling, ceil(x));
static OXR_FORMULA(floored, floor(x));
static OXR_FORMULA(nearest, rint(x));
static OXR_FORMULA(reciprocal, 1 / x);
static OXR_FORMULA(root, sqrt(x));
static OXR_FORMULA(exponential, exp(x));
static OXR_FORMULA(exponential_less_one, expm1(x));
static OXR_FORMULA(logarithm, log(x));
static OXR_FORMULA(logarithm_of_one_more, log1p(x));
static OXR_FORMULA(error_function, erf(x));
static OXR_FORMULA(sine, sin(x));
static OXR_FORMULA(cosine, cos(x));
static OXR_FORMULA(tangent, tan(x));
static OXR_FORMULA(arc_sine, asin(x));
static OXR_FORMULA(arc_cosine, acos(x));
static OXR_FORMULA(arc_tangent, atan(x));
static OXR_FORMULA(hyperbolic_sine, sinh(x));
static OXR_FORMULA(hyperbolic_cosine, cosh(x));
static OXR_FORMULA(hyperbolic_tangent, quick_tanh(x));
static OXR_FORMULA(area_sine, asinh(x));
static OXR_FORMULA(area_cosine, acosh(x));
static OXR_FORMULA(area_tangent, atanh(x));
static OXR_FORMULA(is_nan, x != x);
static OXR_FORMULA(is_infinite, isinf(x) && (x > 0 ? alpha : beta) != 0);
static OXR_FORMULA(relu, x < 0 ? 0 : x);
static OXR_FORMULA(leaky_relu, x < 0 ? alpha * x : x);
static OXR_FORMULA(thresholded_relu, x > alpha ? x : 0);
static OXR_FORMULA(elu, x < 0 ? alpha * expm1(x) : x);
static OXR_FORMULA(celu, x < 0 ? alpha * expm1(x / alpha) : x);
static OXR_FORMULA(selu, (x > 0 ? x : alpha * expm1(x)) * beta);
static OXR_FORMULA(sigmoid, oxr_sigmoid(x));
static OXR_FORMULA(hard_sigmoid, within_unit(beta + x * alpha));
static OXR_FORMULA(hard_swish, within_unit(x / 6 + 0.5) * x);
static OXR_FORMULA(swish, oxr_sigmoid(x *alpha) * x);
static OXR_FORMULA(soft_plus, softplus(x));
static OXR_FORMULA(soft_sign, x / (1 + fabs(x)));
static OXR_FORMULA(mish, tanh(softplus(x)) * x);
static OXR_FORMULA(shrink, x<-beta ? x + alpha : x> beta ? x - alpha : 0);
static OXR_FORMULA(gelu, exact_gelu(x));
static OXR_FORMULA(fast_gelu, tanh_gelu(x));
static OXR_FORMULA(affine, beta + x * alpha);
static OXR_FORMULA(scaled_tanh, tanh(x *beta) * alpha);
static OXR_FORMULA(parametric_softplus, softplus(x *beta) * alpha);
static OXR_FORMULA(clip, oxr_smaller(oxr_larger(x, alpha), beta));

static OXR_INTEGER_FORMULA(whole_absolute, oxr_is_below(x, 0, dtype) ? -(uint64_t)x : (uint64_t)x);
static OXR_INTEGER_FORMULA(whole_negative, -(uint64_t)x);
static OXR_INTEGER_FORMULA(whole_sign, oxr_is_below(x, 0, dtype) ? -1 : x != 0);
static OXR_INTEGER_FORMULA(whole_relu, oxr_is_below(x, 0, dtype) ? 0 : x);
static OXR_INTEGER_FORMULA(unchanged, x);
static OXR_INTEGER_FORMULA(logical_not, !x);
static OXR_INTEGER_FORMULA(bitwise_not, ~x);

enum { GIVES_BOOL = 1, GATED, BIASED };

static oxr_mapping mapping_of(oxr_call *call) {
  const oxr_operator *op = call->op;
  oxr_mapping mapping = {.real = op->real, .integer = op->integer};
  OXR_FOR (i, OXR_MOST_PARAMETERS)
    mapping.parameters[i] = oxr_float(call, op->parameters[i].name, op->parameters[i].usual);
  if (op->real == gelu && oxr_choice(call, "approximate", "none tanh")) mapping.real = fast_gelu;
  return mapping;
}

static void unary(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  oxr_mapping mapping = mapping_of(call);
  if (call->op->variant == BIASED) x = oxr_combined(call, "Add", x, oxr_optional(call, 1));
  if (call->op->variant == GIVES_BOOL) mapping.dtype = OXR_BOOL;
  mapping.is_final = call->op->variant != GATED;
  const oxr_array *y = oxr_mapped(call, mapping, x, NULL);
  if (call->op->variant == GATED)
    y = oxr_combined(call, "Mul", y, oxr_shaped(call, call->inputs[1], x->rank, x->dims));
  oxr_give(call, 0, y);
}

static void split_gelu(oxr_call *call) {
  const oxr_array *x = oxr_combined(call, "Add", oxr_ranked(call, 0, 3, 3), call->inputs[1]);
  int64_t half = oxr_divided(call, x->dims[2], 2);
  const oxr_array *gate =
      oxr_mapped(call, (oxr_mapping){gelu}, oxr_narrowed(call, x, 2, half, half), NULL);
  oxr_give(call, 0, oxr_combined(call, "Mul", oxr_narrowed(call, x, 2, 0, half), gate));
}

static void clipped(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  OXR_FOR (i, 2) oxr_require_same_type(call, x, oxr_optional(call, i + 1));
  /* The bounds default to the limits of the type, so an infinity does not pass. */
  double limit = oxr_is_float(x->dtype) ? oxr_largest(x->dtype) : INFINITY;
  oxr_mapping mapping = {clip,
                         {oxr_real_input(call, 1, oxr_float(call, "min", -limit)),
                          oxr_real_input(call, 2, oxr_float(call, "max", limit))},
                         .is_final = true};
  if (oxr_is_float(x->dtype) || call->opset < 11) {
    x = oxr_mapped(call, mapping, x, NULL);
  } else {
    OXR_FOR (i, 2)
      if (oxr_optional(call, i + 1))
        x = oxr_combined(call, i ? "Min" : "Max", x,
                         oxr_reshaped(call, call->inputs[i + 1], 0, NULL));
  }
  oxr_give(call, 0, x);
}

#define UNARY(name, formula, ...)                                                                  \
  { name, unary, 1, .real = formula, __VA_ARGS__ }

const oxr_operator oxr_activation_rows[] = {
    UNARY("Abs", absolute, .integer = whole_absolute),
    UNARY("Acos", arc_cosine),
    UNARY("Acosh", area_cosine),
    UNARY("Affine", affine, .parameters = {{"alpha", 1}, {"beta", 0}}),
    UNARY("Asin", arc_sine),
    UNARY("Asinh", area_sine),
    UNARY("Atan", arc_tangent),
    UNARY("Atanh", area_tangent),
    UNARY("BitwiseNot", NULL, .integer = bitwise_not),
    UNARY("Ceil", ceiling, .integer = unchanged),
    UNARY("Celu", celu, .parameters = {{"alpha", 1}}),
    {"Clip", clipped, 1, .real = clip, .parameters = {{"min", -INFINITY}, {"max", INFINITY}}},
    UNARY("Cos", cosine),
    UNARY("Cosh", hyperbolic_cosine),
    UNARY("Elu", elu, .parameters = {{"alpha", 1}}),
    UNARY("Erf", error_function),
    UNARY("Exp", exponential),
    UNARY("Expm1", exponential_less_one),
    UNARY("Floor", floored, .integer = unchanged),
    {"GeGLU", unary, 2, GATED, .real = gelu},
    UNARY("Gelu", gelu),
    UNARY("HardSigmoid", hard_sigmoid, .parameters = {{"alpha", 0.2F}, {"beta", 0.5}}),
    UNARY("HardSwish", hard_swish),
    UNARY("IsInf", is_infinite, .variant = GIVES_BOOL,
          .parameters = {{"detect_positive", 1}, {"detect_negative", 1}}),
    UNARY("IsNaN", is_nan, .variant = GIVES_BOOL),
    UNARY("LeakyRelu", leaky_relu, .parameters = {{"alpha", 0.01F}}),
    UNARY("Log", logarithm),
    UNARY("Log1p", logarithm_of_one_more),
    UNARY("Mish", mish),
    UNARY("Neg", negative, .integer = whole_negative),
    UNARY("Not", NULL, .integer = logical_not),
    UNARY("ParametricSoftplus", parametric_softplus, .parameters = {{"alpha", 1}, {"beta", 1}}),
    UNARY("Reciprocal", reciprocal),
    UNARY("Relu", relu, .integer = whole_relu),
    UNARY("Round", nearest, .integer = unchanged),
    UNARY("ScaledTanh", scaled_tanh, .parameters = {{"alpha", 1}, {"beta", 1}}),
    UNARY("Selu", selu, .parameters = {{"alpha", 1.67326319F}, {"gamma", 1.05070102F}}),
    UNARY("Shrink", shrink, .parameters = {{"bias", 0}, {"lambd", 0.5}}),
    UNARY("Sigmoid", sigmoid),
    UNARY("Sign", sign, .integer = whole_sign),
    UNARY("Sin", sine),
    UNARY("Sinh", hyperbolic_sine),
    UNARY("Softplus", soft_plus),
    UNARY("Softsign", soft_sign),
    UNARY("Sqrt", root),
    {"SwiGLU", unary, 2, GATED, .real = swish, .parameters = {{"alpha", 1}}},
    UNARY("Swish", swish, .parameters = {{"alpha", 1}}),
    UNARY("Tan", tangent),
    UNARY("Tanh", hyperbolic_tangent),
    UNARY("ThresholdedRelu", thresholded_relu, .parameters = {{"alpha", 1}}),
    {0}};

const oxr_operator oxr_fused_activation_rows[] = {
    {"BiasGelu", unary, 2, BIASED, .real = gelu, .most = 2, ""},
    {"BiasSplitGelu", split_gelu, 2, .most = 2, ""},
    {"FastGelu", unary, 1, BIASED, .real = fast_gelu, .most = 2, ""},
    UNARY("Gelu", gelu, .most = 1, ""),
    UNARY("QuickGelu", swish, .parameters = {{"alpha", 1.702F}}, .most = 1, "alpha"),
    {0}};

oxr_mapping oxr_activation(oxr_call *call, const char *name) {
  for (const oxr_operator *op = oxr_activation_rows; op->name; op++)
    if (op->real && !op->variant && oxr_equal_any_case(op->name, name))
      return (oxr_mapping){op->real, {op->parameters[0].usual, op->parameters[1].usual}};
  oxr_decline(call, "the activation '%s'", name);
}

oxr_mapping oxr_fast_gelu(void) { return (oxr_mapping){fast_gelu}; }
