/* The shapes of operators that compute. */
#include "graph/shape_rules.h"

/* No kernel, stride or pad is near this, and products of such numbers cannot overflow. */
enum { LARGEST_GEOMETRY = 1 << 30 };

static void unchanged(const oxr_operation *operation, oxr_knowledge *output) {
  if (!operation->slot) output->shape = oxr_known_input(operation, 0)->shape;
}

static oxr_lengths broadcast_two(const oxr_lengths *a, const oxr_lengths *b) {
  oxr_lengths shape = oxr_open_lengths(a->known && b->known ? OXR_MAX(a->count, b->count) : -1);
  for (int back = 1; back <= shape.count; back++) {
    oxr_length x = back <= a->count ? a->at[a->count - back] : oxr_number(1),
               y = back <= b->count ? b->at[b->count - back] : oxr_number(1);
    if (y.size == 1 || oxr_same_length(x, y) || (x.size != 1 && oxr_is_number(x)))
      shape.at[shape.count - back] = x;
    else if (x.size == 1 || oxr_is_number(y))
      shape.at[shape.count - back] = y;
  }
  return shape;
}

static void broadcast(const oxr_operation *operation, oxr_knowledge *output) {
  output->shape = oxr_known_input(operation, 0)->shape;
  /* Before opset 7, the second operand was stretched to the first. */
  for (size_t i = 1; i < operation->node->inputs.count && operation->opset >= 7; i++)
    output->shape = broadcast_two(&output->shape, &oxr_known_input(operation, i)->shape);
}

static oxr_length combine(const oxr_node *node, oxr_length a, oxr_length b) {
  if (oxr_node_is(node, "Add")) return oxr_add_lengths(a, b);
  if (oxr_node_is(node, "Sub")) return oxr_add_lengths(a, oxr_multiply_lengths(b, oxr_number(-1)));
  if (oxr_node_is(node, "Mul")) return oxr_multiply_lengths(a, b);
  if (oxr_node_is(node, "Div"))
    return oxr_number(oxr_is_number(a) && b.size > 0 ? a.size / b.size : OXR_OPEN);
  /* A symbol stands for a size, which no negative number equals. */
  if ((a.symbol && oxr_is_number(b) && b.size < 0) || (oxr_is_number(a) && oxr_is_number(b)))
    return oxr_number(a.size == b.size);
  return oxr_number(OXR_OPEN);
}

static oxr_length element(const oxr_operation *operation, size_t position, int index) {
  const oxr_lengths *values = &oxr_known_input(operation, position)->values;
  if (values->count == 1) index = 0;
  return index < values->count ? values->at[index] : oxr_number(OXR_OPEN);
}

static oxr_lengths open_values(const oxr_knowledge *tensor) {
  const oxr_lengths *shape = &tensor->shape;
  return oxr_open_lengths(!shape->known || shape->count > 1 ? -1
                          : shape->count                    ? shape->at[0].size
                                                            : 1);
}

static void arithmetic(const oxr_operation *operation, oxr_knowledge *output) {
  broadcast(operation, output);
  output->values = open_values(output);
  for (int i = 0; i < output->values.count; i++)
    output->values.at[i] =
        combine(operation->node, element(operation, 0, i), element(operation, 1, i));
}

static void where(const oxr_operation *operation, oxr_knowledge *output) {
  broadcast(operation, output);
  output->values = open_values(output);
  for (int i = 0; i < output->values.count; i++)
    if (oxr_is_number(element(operation, 0, i)))
      output->values.at[i] = element(operation, element(operation, 0, i).size ? 1 : 2, i);
}

static void expand(const oxr_operation *operation, oxr_knowledge *output) {
  output->shape =
      broadcast_two(&oxr_known_input(operation, 0)->shape, &oxr_known_input(operation, 1)->values);
}

static void matrix_product(const oxr_operation *operation, oxr_knowledge *output) {
  const oxr_lengths *
      a = &oxr_known_input(operation, 0)->shape,
     *b = &oxr_known_input(operation, oxr_node_is(operation->node, "QLinearMatMul") ? 3 : 1)->shape;
  if (!a->count || !b->count) return;
  oxr_lengths left = *a, right = *b;
  left.count = OXR_MAX(a->count - 2, 0);
  right.count = OXR_MAX(b->count - 2, 0);
  output->shape = broadcast_two(&left, &right);
  if (a->count > 1) oxr_push_length(&output->shape, a->at[a->count - 2]);
  if (b->count > 1) oxr_push_length(&output->shape, b->at[b->count - 1]);
}

static void packed_product(const oxr_operation *operation, oxr_knowledge *output) {
  output->shape = oxr_known_input(operation, 0)->shape;
  if (output->shape.count)
    output->shape.at[output->shape.count - 1] =
        oxr_number(oxr_int_attribute(operation->node, "N", OXR_OPEN));
}

static void gemm(const oxr_operation *operation, oxr_knowledge *output) {
  const oxr_lengths *a = &oxr_known_input(operation, 0)->shape,
                    *b = &oxr_known_input(operation, 1)->shape;
  /* Recent opsets take a first operand of any rank, and keep its leading axes. */
  enum { LAST_WITH_ONLY_MATRICES = 23 };
  if (a->count != 2 && operation->opset > LAST_WITH_ONLY_MATRICES) return;
  output->shape = oxr_open_lengths(2);
  if (a->count == 2) output->shape.at[0] = a->at[!!oxr_int_attribute(operation->node, "transA", 0)];
  if (b->count == 2) output->shape.at[1] = b->at[!oxr_int_attribute(operation->node, "transB", 0)];
}

static int64_t geometry(const oxr_node *node, const char *name, int index, int64_t fallback) {
  const oxr_attribute *list = oxr_find_attribute(&node->attributes, name);
  int64_t value = list && (size_t)index < list->ints.count ? list->ints.items[index] : fallback;
  return value < 0 || value > LARGEST_GEOMETRY ? -1 : value;
}

typedef struct window_axis {
  bool known, pads_to_fit;
  int64_t stride, padding, reach;
} window_axis;

static window_axis axis_of_window(const oxr_node *node, int axis, int axes, int64_t size,
                                  int64_t kernel) {
  const oxr_attribute *mode = oxr_find_attribute(&node->attributes, "auto_pad");
  int64_t stride = geometry(node, "strides", axis, 1), before = geometry(node, "pads", axis, 0),
          after = geometry(node, "pads", axis + axes, 0),
          dilation = geometry(node, "dilations", axis, 1);
  kernel = geometry(node, "kernel_shape", axis, kernel);
  if (size < 1 || size > LARGEST_GEOMETRY || kernel < 1 || stride < 1 || dilation < 1 ||
      before < 0 || after < 0)
    return (window_axis){false};
  return (window_axis){true, mode && mode->s.size && *mode->s.data == 'S', stride, before + after,
                       (kernel - 1) * dilation + 1};
}

bool oxr_window_overhangs(const oxr_node *node, int axis, int axes, int64_t size, int64_t kernel) {
  window_axis own = axis_of_window(node, axis, axes, size, kernel);
  return own.known && !own.pads_to_fit && size + own.padding < own.reach;
}

static int64_t window_count(const oxr_node *node, int axis, int axes, int64_t size,
                            int64_t kernel) {
  window_axis own = axis_of_window(node, axis, axes, size, kernel);
  if (!own.known) return OXR_OPEN;
  if (oxr_node_is(node, "ConvTranspose"))
    return geometry(node, "output_shape", axis,
                    own.pads_to_fit
                        ? size * own.stride
                        : own.stride * (size - 1) + geometry(node, "output_padding", axis, 0) +
                              own.reach - own.padding);
  if (own.pads_to_fit) return (size + own.stride - 1) / own.stride;
  int64_t room = size + own.padding - own.reach;
  /* Opsets differ on a last window that hangs over the edge. */
  if (room < 0 || (oxr_int_attribute(node, "ceil_mode", 0) && room % own.stride)) return OXR_OPEN;
  return room / own.stride + 1;
}

static void window(const oxr_operation *operation, oxr_knowledge *output) {
  const oxr_node *node = operation->node;
  const oxr_lengths *x = &oxr_known_input(operation, 0)->shape,
                    *w = &oxr_known_input(operation, oxr_node_is(node, "QLinearConv") ? 3 : 1)
                              ->shape;
  output->shape = oxr_open_lengths(x->known ? x->count : w->known ? w->count : -1);
  if (output->shape.count < 2) return;
  if (x->known) output->shape.at[0] = x->at[0];
  if (oxr_mentions(node->op_type, "Pool") && x->known)
    output->shape.at[1] = x->at[1];
  else if (w->count > 1 && oxr_node_is(node, "ConvTranspose"))
    output->shape.at[1] =
        oxr_multiply_lengths(w->at[1], oxr_number(oxr_int_attribute(node, "group", 1)));
  else if (w->count)
    output->shape.at[1] = w->at[0];
  for (int i = 2; i < x->count; i++)
    output->shape.at[i] = oxr_number(
        window_count(node, i - 2, x->count - 2, x->at[i].size, i < w->count ? w->at[i].size : -1));
}

static void global_pool(const oxr_operation *operation, oxr_knowledge *output) {
  output->shape = oxr_known_input(operation, 0)->shape;
  for (int i = 2; i < output->shape.count; i++) output->shape.at[i] = oxr_number(1);
}

static void reduce(const oxr_operation *operation, oxr_knowledge *output) {
  const oxr_node *node = operation->node;
  const oxr_lengths *shape = &oxr_known_input(operation, 0)->shape;
  oxr_lengths axes = oxr_list_argument(operation, "axes", 1);
  if (oxr_node_is(node, "ArgMax ArgMin"))
    oxr_push_length(&axes, oxr_number(oxr_int_attribute(node, "axis", 0)));
  bool keep = oxr_int_attribute(node, "keepdims", 1), marked[OXR_MOST_LENGTHS] = {0},
       all = axes.known && !axes.count && !oxr_int_attribute(node, "noop_with_empty_axes", 0);
  if (!shape->known || !oxr_mark_axes(&axes, shape->count, marked)) {
    output->shape = oxr_open_lengths(all && !keep ? 0 : keep && shape->known ? shape->count : -1);
    return;
  }
  output->shape = oxr_open_lengths(0);
  for (int i = 0; i < shape->count; i++)
    if (keep || !(all || marked[i]))
      oxr_push_length(&output->shape, all || marked[i] ? oxr_number(1) : shape->at[i]);
}

static void top_k(const oxr_operation *operation, oxr_knowledge *output) {
  output->shape = oxr_known_input(operation, 0)->shape;
  int axis = oxr_axis_of(&output->shape, oxr_int_attribute(operation->node, "axis", -1));
  if (axis >= 0) output->shape.at[axis] = element(operation, 1, 0);
}

static void quantize_dynamically(const oxr_operation *operation, oxr_knowledge *output) {
  output->shape = operation->slot ? oxr_open_lengths(0) : oxr_known_input(operation, 0)->shape;
}

static void same_rank(const oxr_operation *operation, oxr_knowledge *output) {
  const oxr_lengths *shape = &oxr_known_input(operation, 0)->shape;
  if (!operation->slot && shape->known) output->shape = oxr_open_lengths(shape->count);
}

/* Infers the shapes of a recurrent layer: [sequence, directions, batch, hidden], without the
 * sequence for the last states. */
static void recurrent(const oxr_operation *operation, oxr_knowledge *output) {
  const oxr_lengths *x = &oxr_known_input(operation, 0)->shape,
                    *r = &oxr_known_input(operation, 2)->shape;
  output->shape = oxr_open_lengths(operation->slot ? 3 : 4);
  if (x->count != 3 || r->count != 3 || oxr_int_attribute(operation->node, "layout", 0)) return;
  const oxr_lengths full = {true, 4, {x->at[0], r->at[0], x->at[1], r->at[2]}};
  output->shape.count = 0;
  oxr_push_lengths(&output->shape, &full, operation->slot > 0, full.count);
}

const oxr_shape_rule oxr_computing_rules[] = {
    {"Abs Acos Acosh Asin Asinh Atan Atanh BatchNormalization Bernoulli BitwiseNot CastLike Ceil "
     "Celu Clip Cos Cosh CumSum DequantizeLinear Dropout Elu Erf Exp EyeLike Floor Gelu "
     "GroupNormalization HardSigmoid HardSwish Hardmax InstanceNormalization IsInf IsNaN LRN "
     "LayerNormalization LeakyRelu Log LogSoftmax LpNormalization MeanVarianceNormalization Mish "
     "Neg Not PRelu QuantizeLinear RMSNormalization RandomNormalLike RandomUniformLike Reciprocal "
     "Relu ReverseSequence RotaryEmbedding Round Scatter ScatterElements ScatterND Selu Shrink "
     "Sigmoid Sign Sin Sinh Softmax Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu Trilu "
     "BiasGelu FastGelu QuickGelu SimplifiedLayerNormalization SkipLayerNormalization "
     "SkipSimplifiedLayerNormalization",
     unchanged},
    {"And BitShift BitwiseAnd BitwiseOr BitwiseXor Greater GreaterOrEqual Less LessOrEqual Max "
     "Mean "
     "Min Mod Or Pow Sum Xor",
     broadcast},
    {"Add Sub Mul Div Equal", arithmetic},
    {"Where", where},
    {"Expand", expand},
    {"MatMul MatMulInteger QLinearMatMul", matrix_product},
    {"MatMulNBits", packed_product},
    {"Gemm", gemm},
    {"Conv ConvInteger ConvTranspose QLinearConv AveragePool LpPool MaxPool", window},
    {"GlobalAveragePool GlobalLpPool GlobalMaxPool", global_pool},
    {"ArgMax ArgMin ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin "
     "ReduceProd ReduceSum ReduceSumSquare",
     reduce},
    {"TopK", top_k},
    {"DynamicQuantizeLinear", quantize_dynamically},
    {"Attention CenterCropPad DeformConv DepthToSpace GridSample GroupQueryAttention MaxUnpool "
     "RoiAlign SpaceToDepth Upsample",
     same_rank},
    {"GRU LSTM RNN", recurrent},
    {0}};
