/* How far a good kernel's result may be from the exact one, by operator and type. */
#include "jobs/check/accuracy.h"
#include "locate/explain.h"
#include "tensor/describe.h"

#include <float.h>

/* Good float32 kernels measure up to 1e-6, and those of narrow types, which sum in float32, one or
 * two roundoffs. In float64 the evaluator is no better than the kernel, and both are off by 1e-15.
 */
static const double FLOAT32_LIMIT = 2e-5, FLOAT64_LIMIT = 1e-10, NARROW_ROUNDOFFS = 8;
/* The largest element's error may be this much above the limit on the mean. */
static const double PEAK_FACTOR = 5;
/* Polynomials for tanh, erf and the like are this many roundoffs of 1 off, whatever the result. */
static const double ABSOLUTE_ROUNDOFFS = 32;
/* Kernels that quantize their input on the way lose about 1%. */
static const double REQUANTIZED_LIMIT = 0.05;
/* So near the type's limit, one rounding decides between a number and infinity. */
static const double BRINK = 0.99;

static const char EXACT[] =
    "Identity Reshape Squeeze Unsqueeze Flatten Expand Slice Split Transpose Tile Gather "
    "GatherElements GatherND Concat Pad Where Compress Trilu DepthToSpace SpaceToDepth "
    "ReverseSequence CenterCropPad OneHot EyeLike ConstantOfShape Shape Size NonZero Abs Neg Sign "
    "Floor Ceil Round Relu Clip Min Max ReduceMin ReduceMax MaxPool GlobalMaxPool ArgMin ArgMax "
    "TopK Hardmax Equal Less LessOrEqual Greater GreaterOrEqual IsNaN IsInf";
/* Each element of these is accurate, however small it is beside the others. */
static const char ELEMENTWISE[] =
    "Add Sub Mul Div Sqrt Reciprocal Exp Pow Cast CastLike LeakyRelu PRelu DequantizeLinear";
/* These are computed from terms of about 1, or by polynomials that are fitted to such. */
static const char NEAR_ONE[] =
    "Sigmoid Tanh Erf Softplus Mish Gelu FastGelu BiasGelu QuickGelu Swish Elu Selu Celu "
    "HardSigmoid HardSwish Softmax LogSoftmax ReduceLogSumExp SoftmaxCrossEntropyLoss Sin Cos "
    "LSTM GRU RNN HannWindow HammingWindow BlackmanWindow";
/* These hold integers that are results of rounding, or round their inputs to such. */
static const char ROUNDING_WORDS[] = "quantizelinear qlinear qgemm";
static const char REQUANTIZING[] = "DynamicQuantizeMatMul DynamicQuantizeLSTM QuantizeLinear "
                                   "DynamicQuantizeLinear MatMulNBits";

typedef struct limits {
  bool exact, elementwise, near_one;
  double roundoff, relative, floor;
  double step;      /* the difference that quantization explains in one element, or 0 */
  bool requantizes; /* or else a share of the whole result */
} limits;

bool oxr_is_exact(const oxr_node *node) { return oxr_node_is(node, EXACT); }

double oxr_rounding_limit(double roundoff) {
  return roundoff > oxr_roundoff(OXR_FLOAT32)    ? NARROW_ROUNDOFFS * roundoff
         : roundoff == oxr_roundoff(OXR_FLOAT32) ? FLOAT32_LIMIT
                                                 : FLOAT64_LIMIT;
}

static void include_type(limits *self, int64_t dtype) {
  if (oxr_is_float((oxr_dtype)dtype) && oxr_dtype_of(dtype)->bits >= 16)
    self->roundoff = fmax(self->roundoff, oxr_roundoff((oxr_dtype)dtype));
}

static void include_node(limits *self, const oxr_node *node) {
  self->exact &= oxr_is_exact(node);
  self->near_one |= oxr_node_is(node, NEAR_ONE);
  include_type(self, oxr_int_attribute(node, "to", 0));
  /* These say that they compute in float32 whatever their type. */
  if (oxr_mentions(node->op_type, "layernorm rmsnorm groupnorm"))
    include_type(self, oxr_int_attribute(node, "stash_type", OXR_FLOAT32));
  const oxr_graph *body;
  for (size_t i = 0; (body = oxr_subgraph(node, i)); i++)
    OXR_EACH (inner, body->nodes) include_node(self, inner);
}

static void include_quantization(limits *self, const oxr_segment *segment, const oxr_step *last,
                                 const oxr_tensor *answer) {
  const oxr_program *program = segment->program;
  size_t roundings = 0;
  OXR_EACH (index, segment->steps) {
    const oxr_node *node = program->steps.items[*index].node;
    bool weights_only = oxr_node_is(node, "DequantizeLinear");
    roundings += !weights_only && oxr_mentions(node->op_type, ROUNDING_WORDS);
    /* The optimizers turn a dequantized weight and its product into MatMulNBits. */
    self->requantizes |=
        oxr_node_is(node, "MatMulNBits")
            ? oxr_int_attribute(node, "accuracy_level", 0) > 1
            : oxr_node_is(node, REQUANTIZING) || (weights_only && segment->steps.count > 1);
  }
  const oxr_tensor *scale =
      oxr_node_is(last->node, "DequantizeLinear") ? oxr_constant_operand(program, last, 1) : NULL;
  if (oxr_is_integer(answer->dtype) && oxr_dtype_of(answer->dtype)->bits <= 16)
    self->step = (double)roundings;
  else if (scale)
    self->step = (double)roundings * fabs(oxr_summarize(scale).max) * (1 + 1 - BRINK);
  self->requantizes &= self->step == 0 && !oxr_node_is(last->node, "DynamicQuantizeLinear");
}

static limits limits_of(const oxr_segment *segment, int value, const oxr_tensor *answer) {
  const oxr_program *program = segment->program;
  const oxr_step *last = oxr_producer(program, value);
  limits self = {.exact = true};
  oxr_dtype dtype = oxr_is_sequence(answer)           ? answer->item_dtype
                    : answer->dtype == OXR_COMPLEX64  ? OXR_FLOAT32
                    : answer->dtype == OXR_COMPLEX128 ? OXR_FLOAT64
                                                      : answer->dtype;
  if (!last) return self;
  self.elementwise = segment->steps.count == 1 && oxr_node_is(last->node, ELEMENTWISE);
  OXR_EACH (index, segment->steps) include_node(&self, program->steps.items[*index].node);
  include_quantization(&self, segment, last, answer);
  if (!oxr_is_float(dtype)) return self;
  double terms = 1;
  OXR_EACH (feed, segment->feeds) {
    include_type(&self, feed->tensor->dtype);
    terms = fmax(terms, (double)feed->tensor->count / (double)OXR_MAX(answer->count, 1));
    /* Sampling rounds a position, whose error grows with the length of the axis. */
    for (size_t i = 0; oxr_node_is(last->node, "Resize Upsample") && i < feed->tensor->rank; i++)
      terms = fmax(terms, pow((double)feed->tensor->dims[i], 2));
  }
  self.roundoff = fmax(self.roundoff, oxr_roundoff(dtype));
  /* A long sum gathers error as the root of its length. */
  double summing = fmin(self.roundoff, oxr_roundoff(OXR_FLOAT32));
  self.relative =
      oxr_dtype_of(dtype)->bits < 16 ? 2 * self.roundoff : oxr_rounding_limit(self.roundoff);
  self.relative += self.elementwise ? 0 : 2 * summing * sqrt(terms);
  /* Kernels may flush subnormal float32 numbers to zero; narrow types round to theirs. */
  self.floor =
      dtype == OXR_FLOAT64
          ? DBL_MIN
          : fmax(FLT_MIN, ldexp(1, 1 - oxr_dtype_of(dtype)->bias - oxr_dtype_of(dtype)->mantissa));
  return self;
}

/* The first NaN or infinity on one side only that is a fault, or the count. Where the exact result
 * is 0/0, a kernel that fuses several steps may give any number. */
static size_t first_wrong_special(const oxr_tensor *answer, const oxr_tensor *got, bool strict) {
  double brink = BRINK * oxr_largest(answer->dtype);
  for (size_t i = 0; i < answer->count; i++) {
    double right = oxr_tensor_at(answer, i), own = oxr_tensor_at(got, i);
    bool wrong = isnan(right) ? strict && !isnan(own)
                              : isnan(own) ||
                                    ((isinf(right) || isinf(own)) && !(fmin(right, own) >= brink) &&
                                     !(fmax(right, own) <= -brink));
    if (wrong) return i;
  }
  return answer->count;
}

static oxr_accuracy weigh_numbers(limits bounds, const oxr_tensor *answer, const oxr_tensor *got,
                                  oxr_opinion *opinion) {
  const oxr_comparison *sums = &opinion->sums;
  double worst = sums->largest_difference;
  if (bounds.relative > 0 && !bounds.exact) {
    oxr_excess excess = {0};
    if (bounds.elementwise && oxr_is_real(answer->dtype))
      excess = oxr_count_beyond(answer, got, bounds.floor, bounds.relative);
    if (excess.count && excess.worst < answer->count) opinion->at = excess.worst;
    if (worst <= bounds.floor || (!excess.count && opinion->error <= bounds.relative &&
                                  oxr_peak_error(sums) <= PEAK_FACTOR * bounds.relative))
      return OXR_ACCURATE;
  } else if (worst == 0 && (bounds.relative > 0 || oxr_is_sequence(answer))) {
    return OXR_ACCURATE;
  }
  if ((worst <= bounds.step && bounds.step > 0) ||
      (bounds.requantizes && bounds.relative > 0 && opinion->error <= REQUANTIZED_LIMIT))
    return OXR_QUANTIZED;
  double absolute = bounds.roundoff > oxr_roundoff(OXR_FLOAT32)
                        ? ABSOLUTE_ROUNDOFFS * oxr_roundoff(OXR_FLOAT32)
                        : ABSOLUTE_ROUNDOFFS * bounds.roundoff;
  return bounds.near_one && worst <= absolute && bounds.relative > 0 ? OXR_ABSOLUTE_ONLY
                                                                     : OXR_INACCURATE;
}

static oxr_opinion weigh_result(const oxr_segment *segment, int value, const oxr_tensor *answer,
                                const oxr_tensor *got) {
  if (oxr_tensor_identical(answer, got)) return (oxr_opinion){OXR_ACCURATE};
  oxr_opinion opinion = {OXR_INACCURATE, .error = INFINITY};
  if (!oxr_same_shape(oxr_shape_of(answer), oxr_shape_of(got)) || !oxr_comparable(answer, got))
    return opinion;
  limits bounds = limits_of(segment, value, answer);
  oxr_comparison *sums = &opinion.sums;
  *sums = oxr_compare(answer, got, OXR_FOR_JUDGEMENT);
  opinion.good_error = bounds.exact ? 0 : bounds.roundoff;
  if (sums->nan_mismatches + sums->infinity_mismatches) {
    if (!oxr_is_real(answer->dtype)) return opinion;
    opinion.at = first_wrong_special(answer, got, bounds.exact || bounds.elementwise);
    if (opinion.at < answer->count) return opinion;
    sums->nan_mismatches = sums->infinity_mismatches = 0;
  }
  opinion.at = sums->worst;
  opinion.error = oxr_relative_error(sums);
  opinion.accuracy = weigh_numbers(bounds, answer, got, &opinion);
  return opinion;
}

oxr_opinion oxr_weigh_results(const oxr_segment *segment, oxr_tensor *const *answers,
                              oxr_tensor *const *results) {
  oxr_opinion worst = {OXR_ACCURATE};
  for (size_t i = 0; i < segment->wanted.count; i++) {
    oxr_opinion own = weigh_result(segment, segment->wanted.items[i], answers[i], results[i]);
    own.result = i;
    if (own.accuracy > worst.accuracy ||
        (own.accuracy == worst.accuracy && own.error > worst.error))
      worst = own;
  }
  worst.answers = answers;
  return worst;
}

void oxr_text_opinion(oxr_text *text, const oxr_opinion *opinion, oxr_tensor *const *results,
                      const char *where) {
  const oxr_tensor *answer = opinion->answers[opinion->result], *got = results[opinion->result];
  const oxr_comparison *sums = &opinion->sums;
  if (!sums->count || !oxr_is_real(got->dtype)) {
    oxr_text_add(text, "the result is ");
    oxr_text_tensor(text, got);
    oxr_text_add(text, ", %s ", where);
    oxr_text_tensor(text, answer);
    return;
  }
  size_t specials = sums->nan_mismatches + sums->infinity_mismatches;
  double limit = oxr_is_float(got->dtype) && opinion->good_error > 0
                     ? fmin(oxr_rounding_limit(opinion->good_error), opinion->error / 2)
                     : 0;
  size_t differing = specials ? specials : oxr_count_beyond(answer, got, 0, limit).count;
  oxr_text_add(text, "%zu of %zu value%s off", OXR_MAX(differing, 1), got->count,
               got->count == 1 ? " is"
               : differing > 1 ? "s are"
                               : "s is");
  if (!specials) oxr_text_add(text, ", by up to %.2g", sums->largest_difference);
  oxr_text_add(text, ": ");
  oxr_text_element(text, got, opinion->at);
  if (got->rank) {
    oxr_text_add(text, " at ");
    oxr_text_position(text, got, opinion->at);
  }
  oxr_text_add(text, ", %s ", where);
  oxr_text_element(text, answer, opinion->at);
}
