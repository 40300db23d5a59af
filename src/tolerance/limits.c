#include "tolerance/limits.h"

#include "tensor/describe.h"

#include <float.h>
#include <math.h>

/* In float64 the evaluator is no better than a kernel, and both are off by about 1e-15. */
static const double FLOAT64_LIMIT = 1e-10;
/* Kernels for 16-bit types sum in float32, so rounding inputs, weights and result comes to one or
 * two roundoffs. A result of 8 bits is rounded once. */
static const double NARROW_ROUNDOFFS = 8, EIGHT_BIT_ROUNDOFFS = 2;
/* Polynomials for tanh, erf and the like are this many roundoffs of 1 off, whatever the result. */
static const double ABSOLUTE_ROUNDOFFS = 32;
/* A dequantized step is itself rounded. */
static const double STEP_SLACK = 1.01;

static const char EXACT[] =
    "Identity Reshape Squeeze Unsqueeze Flatten Expand Slice Split Transpose Tile Gather "
    "GatherElements GatherND Concat Pad Where Compress Trilu DepthToSpace SpaceToDepth "
    "ReverseSequence CenterCropPad OneHot EyeLike ConstantOfShape Shape Size NonZero Abs Neg Sign "
    "Floor Ceil Round Relu Clip Min Max ReduceMin ReduceMax MaxPool GlobalMaxPool ArgMin ArgMax "
    "TopK Hardmax LabelEncoder CategoryMapper Imputer Binarizer ArrayFeatureExtractor ZipMap "
    "DictVectorizer "
    "Equal Less LessOrEqual Greater GreaterOrEqual IsNaN IsInf";
/* Each element of these is accurate, however small it is beside the others. */
static const char ELEMENTWISE[] =
    "Add Sub Mul Div Sqrt Reciprocal Exp Pow Cast CastLike LeakyRelu PRelu DequantizeLinear";
/* These operators are computed from terms of about 1, or by polynomials fitted to results near
 * 1. */
static const char NEAR_ONE[] =
    "Sigmoid Tanh Erf Softplus Mish Gelu FastGelu BiasGelu QuickGelu Swish Elu Selu Celu "
    "HardSigmoid HardSwish Softmax LogSoftmax ReduceLogSumExp SoftmaxCrossEntropyLoss Sin Cos "
    "LSTM GRU RNN HannWindow HammingWindow BlackmanWindow";
static const char BOUNDED[] = "TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor "
                              "LinearClassifier LinearRegressor SVMClassifier SVMRegressor CDist";
/* Operators with these words in their names produce quantized integers, or quantize their
 * inputs. */
static const char ROUNDING_WORDS[] = "quantizelinear qlinear qgemm";
static const char REQUANTIZING[] = "DynamicQuantizeMatMul DynamicQuantizeLSTM QuantizeLinear "
                                   "DynamicQuantizeLinear MatMulNBits";

bool oxr_is_exact(const oxr_node *node) { return oxr_node_is(node, EXACT); }

bool oxr_has_error_bounds(const oxr_node *node) { return oxr_node_is(node, BOUNDED); }

bool oxr_is_approximated(const oxr_node *node) { return oxr_node_is(node, NEAR_ONE); }

double oxr_rounding_limit(double roundoff) {
  return oxr_is_narrow(roundoff)                 ? NARROW_ROUNDOFFS * roundoff
         : roundoff == oxr_roundoff(OXR_FLOAT32) ? OXR_FLOAT32_LIMIT
                                                 : FLOAT64_LIMIT;
}

static void include_type(oxr_limits *self, int64_t dtype) {
  if (oxr_is_float((oxr_dtype)dtype) && oxr_dtype_of(dtype)->bits >= 16)
    self->roundoff = fmax(self->roundoff, oxr_roundoff((oxr_dtype)dtype));
}

static void include_node(oxr_limits *self, const oxr_node *node) {
  self->exact &= oxr_is_exact(node);
  if (oxr_is_approximated(node)) self->absolute = ABSOLUTE_ROUNDOFFS;
  include_type(self, oxr_int_attribute(node, "to", 0));
  /* These normalizations compute in their `stash_type`, float32 by default, whatever their input's
   * type. */
  if (oxr_mentions(node->op_type, "layernorm rmsnorm groupnorm"))
    include_type(self, oxr_int_attribute(node, "stash_type", OXR_FLOAT32));
  const oxr_graph *body;
  for (size_t i = 0; (body = oxr_subgraph(node, i)); i++)
    OXR_EACH (inner, body->nodes) include_node(self, inner);
}

static void include_quantization(oxr_limits *self, const oxr_segment *segment, const oxr_step *last,
                                 const oxr_tensor *result) {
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
  if (oxr_is_integer(result->dtype) && oxr_dtype_of(result->dtype)->bits <= 16)
    self->step = (double)roundings;
  else if (scale)
    self->step = (double)roundings * fabs(oxr_summarize(scale).max) * STEP_SLACK;
  self->requantizes &= self->step == 0 && !oxr_node_is(last->node, "DynamicQuantizeLinear");
}

/* Returns the real type of the result's elements. */
static oxr_dtype element_type(const oxr_tensor *result) {
  return oxr_is_sequence(result)           ? result->item_dtype
         : result->dtype == OXR_COMPLEX64  ? OXR_FLOAT32
         : result->dtype == OXR_COMPLEX128 ? OXR_FLOAT64
                                           : result->dtype;
}

/* Estimates how many terms are summed into each element of the result. */
static double count_terms(const oxr_segment *segment, const oxr_step *last,
                          const oxr_tensor *result) {
  double terms = 1;
  OXR_EACH (feed, segment->feeds) {
    terms = fmax(terms, (double)feed->tensor->count / (double)OXR_MAX(result->count, 1));
    /* Sampling rounds a position, whose error grows with the length of the axis. */
    for (size_t i = 0; oxr_node_is(last->node, "Resize Upsample") && i < feed->tensor->rank; i++)
      terms = fmax(terms, pow((double)feed->tensor->dims[i], 2));
  }
  return terms;
}

oxr_limits oxr_limits_of(const oxr_segment *segment, int value, const oxr_tensor *result,
                         double roundoff, bool same_nodes) {
  const oxr_program *program = segment->program;
  const oxr_step *last = oxr_producer(program, value);
  oxr_limits self = {roundoff, .exact = same_nodes};
  if (!last) return self;
  if (same_nodes) {
    self.elementwise = segment->steps.count == 1 && oxr_node_is(last->node, ELEMENTWISE);
    OXR_EACH (index, segment->steps) include_node(&self, program->steps.items[*index].node);
    include_quantization(&self, segment, last, result);
  } else {
    /* ONNX stores attributes in float32, so two ways to write a float64 model differ by that. */
    include_type(&self, OXR_FLOAT32);
  }
  OXR_EACH (feed, segment->feeds) include_type(&self, feed->tensor->dtype);
  oxr_dtype dtype = element_type(result);
  if (!oxr_is_float(dtype)) return self;
  const oxr_dtype_facts *type = oxr_dtype_of(dtype);
  self.roundoff = fmax(self.roundoff, oxr_roundoff(dtype));
  self.relative =
      type->bits < 16 ? EIGHT_BIT_ROUNDOFFS * self.roundoff : oxr_rounding_limit(self.roundoff);
  /* Sums and polynomials are computed in float32 at least. A long sum gathers error as the root of
   * its length. */
  double inner_roundoff = fmin(self.roundoff, oxr_roundoff(OXR_FLOAT32));
  if (!self.elementwise)
    self.relative += 2 * inner_roundoff * sqrt(count_terms(segment, last, result));
  self.absolute *= inner_roundoff;
  /* Kernels may flush subnormal float32 numbers to zero. A narrow type rounds to its own smallest
   * subnormal. */
  self.floor =
      dtype == OXR_FLOAT64 ? DBL_MIN : fmax(FLT_MIN, ldexp(1, 1 - type->bias - type->mantissa));
  return self;
}
