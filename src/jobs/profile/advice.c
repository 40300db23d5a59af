/* Advice, each piece from a pattern among the kernels that ran and with the time that they took. */
#include "base/sort.h"
#include "jobs/profile/rows.h"
#include "jobs/profile/timing.h"

#include <float.h>
#include <math.h>

/* A pattern that takes less than this share of the kernel time gets no advice. */
static const double WORTH_ADVICE = 0.02;
/* Each denormal number slows a whole vector of products, so a small share of them matters. */
static const double DENORMAL_SHARE = 0.001;

typedef struct finder {
  const oxr_timing *timing;
  bool *fixed;       /* for each symbol of the optimized graph */
  oxr_ids members;   /* of the pattern at hand */
  oxr_reason reason; /* of its rule */
} finder;

static const oxr_kernel_time *kernel_at(const finder *self, int id) {
  return &self->timing->kernels.items[id];
}

static bool is(const finder *self, int id, const char *op_types) {
  return id >= 0 && oxr_among(kernel_at(self, id)->op_type, op_types);
}

static oxr_status neighbours(const finder *self, int id, bool upwards, oxr_ids *kernels) {
  if (!upwards) return oxr_kernels_after(self->timing, id, kernels);
  for (size_t i = 0; i < 3; i++)
    if (oxr_kernel_before(self->timing, id, i) >= 0)
      OXR_PUSH(self->timing->arena, *kernels, oxr_kernel_before(self->timing, id, i));
  return OXR_OK;
}

/* A path from one kernel to another. */
typedef struct way {
  bool upwards;
  const char *through, *goal; /* operators to pass; words to find in the last one's name */
  int longest;
  bool with_goal;
} way;

/* Adds the kernels on each such path to the members. */
static oxr_status follow(finder *self, int id, way along, bool *found) {
  oxr_ids next = {0};
  *found = false;
  OXR_TRY(neighbours(self, id, along.upwards, &next));
  along.longest--;
  OXR_EACH (each, next) {
    bool arrived = oxr_mentions(kernel_at(self, *each)->op_type, along.goal), on_the_way = false;
    if (!arrived && along.longest >= 0 && is(self, *each, along.through))
      OXR_TRY(follow(self, *each, along, &on_the_way));
    if (on_the_way || (arrived && along.with_goal))
      OXR_PUSH(self->timing->arena, self->members, *each);
    *found |= arrived || on_the_way;
  }
  return OXR_OK;
}

static oxr_status find_attention(finder *self, int id, bool *found) {
  static const char LIGHT[] = "Add Sub Mul Div Where IsNaN Cast Reshape Max Tanh QuantizeLinear "
                              "DequantizeLinear";
  *found = is(self, id, "Softmax");
  if (*found) OXR_TRY(follow(self, id, (way){true, LIGHT, "MatMul Gemm", 5}, found));
  return *found ? follow(self, id, (way){false, LIGHT, "MatMul Gemm", 3}, found) : OXR_OK;
}

static oxr_status find_normalization(finder *self, int id, bool *found) {
  bool more;
  *found = is(self, id, "Sqrt");
  if (*found) OXR_TRY(follow(self, id, (way){true, "Add Cast", "ReduceMean", 2, true}, found));
  if (!*found) return OXR_OK;
  OXR_TRY(follow(self, id, (way){true, "Add Cast ReduceMean", "Pow Mul", 3, true}, &more));
  OXR_TRY(follow(self, id, (way){true, "Add Cast ReduceMean Pow Mul", "Sub", 3, true}, &more));
  OXR_TRY(follow(self, id, (way){false, "Div Reciprocal", "Mul", 1, true}, &more));
  return follow(self, id, (way){false, "Cast", "Div Reciprocal", 1, true}, found);
}

static oxr_status find_cast_pair(finder *self, int id, bool *found) {
  *found = is(self, id, "Cast") && !kernel_at(self, id)->inserted;
  return *found ? follow(self, id, (way){true, "Reshape Squeeze Unsqueeze", "Cast", 1, true}, found)
                : OXR_OK;
}

static bool moves_only_ones(const finder *self, const oxr_kernel_time *kernel) {
  const oxr_node *node = oxr_kernel_node(self->timing, kernel);
  const oxr_attribute *order = node ? oxr_find_attribute(&node->attributes, "perm") : NULL;
  if (!order || !kernel->inputs.count) return false;
  oxr_shape shape = kernel->inputs.items->shape;
  int64_t last = -1;
  OXR_EACH (axis, order->ints) {
    if ((uint64_t)*axis >= shape.rank) return false;
    if (shape.dims[*axis] == 1) continue;
    if (*axis < last) return false;
    last = *axis;
  }
  return true;
}

static oxr_status find_needless_transpose(finder *self, int id, bool *found) {
  *found = is(self, id, "Transpose");
  if (!*found || moves_only_ones(self, kernel_at(self, id))) return OXR_OK;
  return follow(self, id, (way){true, "Reshape", "Transpose", 1, true}, found);
}

static oxr_status find_foldable(finder *self, int id, bool *found) {
  int own = kernel_at(self, id)->site;
  const oxr_site *site = own < 0 ? NULL : &self->timing->optimized->sites.items[own];
  *found = site && site->node->outputs.count && *site->outputs >= 0 && self->fixed[*site->outputs];
  return OXR_OK;
}

static oxr_status find_inserted_cast(finder *self, int id, bool *found) {
  *found = kernel_at(self, id)->inserted && is(self, id, "Cast");
  return OXR_OK;
}

static oxr_status find_layout_change(finder *self, int id, bool *found) {
  *found = kernel_at(self, id)->inserted && is(self, id, "ReorderInput ReorderOutput Transpose");
  return OXR_OK;
}

static oxr_status find_fallback(finder *self, int id, bool *found) {
  *found = oxr_fell_back(self->timing, kernel_at(self, id)) ||
           is(self, id, "MemcpyFromHost MemcpyToHost");
  return OXR_OK;
}

static oxr_status find_float_product(finder *self, int id, bool *found) {
  oxr_reason reason;
  OXR_TRY(oxr_explain_float_product(self->timing, id, &reason, &self->members));
  *found = reason == self->reason;
  return OXR_OK;
}

static oxr_status find_conv_integer(finder *self, int id, bool *found) {
  bool more;
  *found = is(self, id, "ConvInteger");
  if (!*found) return OXR_OK;
  OXR_TRY(follow(self, id, (way){true, "", "DynamicQuantizeLinear", 0, true}, &more));
  return follow(self, id, (way){false, "Cast", "Mul", 1, true}, &more);
}

static oxr_status holds_denormals(const oxr_index *index, const oxr_symbol *weight, bool *found) {
  oxr_tensor *tensor;
  oxr_error ignored;
  oxr_status status = oxr_weight_tensor(index->model, weight, &tensor, &ignored);
  /* A recording may be read beside a model that lacks its weights. */
  if (status) return status == OXR_NO_MEMORY ? status : OXR_OK;
  size_t denormals = 0;
  for (size_t first = 0; first < tensor->count; first += OXR_BLOCK) {
    double numbers[OXR_BLOCK];
    size_t count = OXR_MIN(tensor->count - first, OXR_BLOCK);
    oxr_decode(tensor->dtype, tensor->data, first, count, numbers);
    for (size_t i = 0; i < count; i++) denormals += numbers[i] != 0 && fabs(numbers[i]) < FLT_MIN;
  }
  *found |= (double)denormals > DENORMAL_SHARE * (double)tensor->count;
  oxr_tensor_release(tensor);
  return OXR_OK;
}

static oxr_status find_denormal_weights(finder *self, int id, bool *found) {
  const oxr_kernel_time *kernel = kernel_at(self, id);
  const oxr_index *user = self->timing->user;
  *found = false;
  if (!oxr_is_product(kernel) || !oxr_ran_on_cpu(kernel) || !kernel->nodes.count) return OXR_OK;
  /* A bias is only added, which costs nothing. */
  const oxr_site *site = &user->sites.items[*kernel->nodes.items];
  OXR_EACH (input, site->inputs) {
    const oxr_symbol *weight = *input < 0 ? NULL : &user->symbols.items[*input];
    if (!weight || !oxr_is_weight(weight)) continue;
    oxr_layout layout = oxr_weight_layout(weight);
    if (layout.dtype == OXR_FLOAT32 && layout.shape.rank > 1)
      OXR_TRY(holds_denormals(user, weight, found));
  }
  return OXR_OK;
}

static const struct rule {
  oxr_reason reason;
  oxr_status (*find)(finder *self, int id, bool *found);
  const char *what, *cure;
} RULES[] = {
    {OXR_WHY_UNFUSED_ATTENTION, find_attention,
     "the steps between the products of unfused attention",
     "export at opset 23 for the Attention operator, which scaled_dot_product_attention becomes;\n"
     "for a BERT, onnxruntime.transformers' optimizer fuses it too"},
    {OXR_WHY_UNFUSED_NORMALIZATION, find_normalization,
     "normalization spelled out in small kernels",
     "use PyTorch's own module, and export at opset 17 for nn.LayerNorm or opset 23 for "
     "nn.RMSNorm"},
    {OXR_WHY_CAST_PAIR, find_cast_pair, "casts that follow each other",
     "keep one type across them, unless their rounding is wanted"},
    {OXR_WHY_NEEDLESS_TRANSPOSE, find_needless_transpose,
     "transposes that follow each other or move only axes of length 1",
     "merge each chain into one Transpose, or a Reshape"},
    {OXR_WHY_FOLDABLE, find_foldable, "work on weights alone, done again in every run",
     "fold it into the weights; the runtime does not fold DequantizeLinear or weights listed as "
     "inputs"},
    {OXR_WHY_INSERTED_CAST, find_inserted_cast,
     "casts that the runtime adds where it lacks a kernel",
     "run the float32 model on this provider"},
    {OXR_WHY_LAYOUT_CHANGE, find_layout_change, "changes of layout around convolutions",
     "the operators between them do not take the runtime's layout"},
    {OXR_WHY_CPU_FALLBACK, find_fallback,
     "kernels that fell back to the CPU, and copies between devices",
     "replace the operators or types that the provider lacks"},
    {OXR_WHY_SIGNED_ACTIVATIONS, find_float_product,
     "quantized products that run in float as their activations are signed",
     "quantize with activation_type=QuantType.QUInt8;\n"
     "or keep the file, and set the session entry session.qdqisint8allowed to 1"},
    {OXR_WHY_RESULT_NOT_QUANTIZED, find_float_product,
     "quantized products that run in float as their result is not quantized",
     "an integer kernel needs a QuantizeLinear as the result's only reader;\n"
     "take the operator out of OpTypesToExcludeOutputQuantization, or exclude the node itself"},
    {OXR_WHY_WEIGHTS_ONLY, find_float_product,
     "products that run in float as only their weights are quantized",
     "quantize the activations too, with quantize_static, or give MatMulNBits accuracy_level=4"},
    {OXR_WHY_NO_INTEGER_KERNEL, find_float_product,
     "quantized products that the runtime has no integer kernel for",
     "use 8 bits for both weights and activations, or put these nodes in nodes_to_exclude"},
    {OXR_WHY_CONV_INTEGER, find_conv_integer,
     "ConvInteger, which is often several times slower than the float Conv",
     "quantize statically, or give quantize_dynamic op_types_to_quantize=[\"MatMul\"]"},
    {OXR_WHY_DENORMAL_WEIGHTS, find_denormal_weights,
     "products with denormal weights, which many processors multiply very slowly",
     "set the weights below 1.18e-38 to zero, or the session entry session.set_denormal_as_zero "
     "to 1"}};

typedef struct advice {
  const struct rule *rule;
  oxr_ids kernels;
  size_t places;
  double seconds;
} advice;

static oxr_status apply(finder *self, advice *result) {
  const oxr_timing *timing = self->timing;
  bool *counted;
  OXR_NEW(timing->arena, counted, timing->kernels.count);
  self->reason = result->rule->reason;
  for (int id = 0; id < (int)timing->kernels.count; id++) {
    bool found;
    self->members.count = 0;
    OXR_PUSH(timing->arena, self->members, id);
    OXR_TRY(result->rule->find(self, id, &found));
    result->places += found;
    OXR_EACH (member, self->members) {
      if (!found || counted[*member]) continue;
      counted[*member] = true;
      result->seconds += kernel_at(self, *member)->seconds;
      OXR_PUSH(timing->arena, result->kernels, *member);
    }
  }
  return OXR_OK;
}

static int most_time_first(const void *left, const void *right) {
  const advice *a = left, *b = right;
  return a->seconds != b->seconds ? (a->seconds < b->seconds ? 1 : -1) : (int)(a->rule - b->rule);
}

static oxr_status add_finding(const oxr_timing *timing, const advice *given, double total) {
  oxr_report *report = timing->report;
  oxr_finding finding = {
      .reason = oxr_reason_code(given->rule->reason), .error = NAN, .effect = NAN};
  oxr_text text = {.arena = &report->arena};
  OXR_TRY(oxr_blame_kernels(timing, &given->kernels, &finding));
  oxr_text_seconds(&text, given->seconds);
  oxr_text_add(&text, " (%.0f%%) go to %s, in %zu place%s", 100 * given->seconds / total,
               given->rule->what, given->places, oxr_plural(given->places));
  if (finding.nodes[0]) oxr_text_add(&text, given->places > 1 ? " such as " : ", at ");
  oxr_text_safe(&text, finding.nodes[0]);
  oxr_text_add(&text, "\n%s", given->rule->cure);
  finding.message = oxr_text_string(&text);
  return oxr_copy_finding(report, finding);
}

oxr_status oxr_add_advice(const oxr_timing *timing) {
  static const oxr_column COLUMNS[] = {
      {"kind"}, {"seconds", true}, {"share", true}, {"places", true}};
  finder self = {timing};
  advice all[OXR_COUNT(RULES)] = {0};
  oxr_table *table;
  double total = 0;
  if (timing->optimized) OXR_TRY(oxr_find_fixed(timing->arena, timing->optimized, &self.fixed));
  OXR_EACH (kernel, timing->kernels) total += kernel->seconds;
  for (size_t i = 0; i < OXR_COUNT(RULES); i++) {
    all[i].rule = &RULES[i];
    OXR_TRY(apply(&self, &all[i]));
  }
  oxr_sort(all, OXR_COUNT(all), sizeof *all, most_time_first);
  OXR_TRY(
      oxr_add_section(timing->report, (oxr_section){"advice", NULL, OXR_TABLE(COLUMNS)}, &table));
  for (const advice *each = all;
       each < all + OXR_COUNT(all) && each->seconds > WORTH_ADVICE * total; each++) {
    OXR_TRY(add_finding(timing, each, total));
    OXR_TRY(oxr_add_row(timing->report, table,
                        (oxr_cell[]){{oxr_reason_kind(each->rule->reason)},
                                     {.number = each->seconds},
                                     {.number = each->seconds / total},
                                     {.number = (double)each->places}}));
  }
  return OXR_OK;
}
