/* The arithmetic and the memory traffic that each kernel needs at the least. */
#include "jobs/profile/timing.h"

#include <math.h>

/* These operators only give their input another shape, or read only its shape. */
static const char VIEWS[] = "Reshape Squeeze Unsqueeze Flatten Identity";
/* These operators read no more than they write. */
static const char PICKERS[] = "Gather GatherElements GatherND GatherBlockQuantized Slice "
                              "EmbedLayerNormalization";

/* Returns the length of an axis, counted from the end; 1 is the last. */
static double length_from_end(const oxr_operand_size *size, size_t back) {
  return size->shape.rank >= back ? (double)size->shape.dims[size->shape.rank - back] : NAN;
}

static const oxr_symbol *weight_at(const oxr_timing *timing, const oxr_kernel_time *kernel,
                                   size_t position) {
  const oxr_site *site = kernel->site < 0 ? NULL : &timing->optimized->sites.items[kernel->site];
  int id = site && position < site->node->inputs.count ? site->inputs.items[position] : -1;
  const oxr_symbol *symbol = id < 0 ? NULL : &timing->optimized->symbols.items[id];
  return symbol && oxr_is_weight(symbol) ? symbol : NULL;
}

/* Returns an operand's size: a weight's from the graph, and an activation's from the profile. The
 * latter is right unless the profile omits an earlier input. */
static oxr_operand_size operand_at(const oxr_timing *timing, const oxr_kernel_time *kernel,
                                   size_t position) {
  const oxr_symbol *weight = weight_at(timing, kernel, position);
  if (weight) {
    oxr_layout layout = oxr_weight_layout(weight);
    return (oxr_operand_size){layout.shape, (double)layout.count, (double)layout.size};
  }
  return position < kernel->inputs.count ? kernel->inputs.items[position]
                                         : (oxr_operand_size){.count = NAN, .bytes = NAN};
}

static double attention_products(const oxr_timing *timing, const oxr_kernel_time *kernel) {
  const oxr_operand_size *result = kernel->outputs.items, second = operand_at(timing, kernel, 1);
  bool projects = weight_at(timing, kernel, 1) && second.shape.rank == 2;
  /* The cache output has all the keys, past and new. */
  double keys = length_from_end(kernel->outputs.count > 1              ? result + 1
                                : projects || kernel->inputs.count < 2 ? result
                                                                       : &second,
                                2);
  return 2 * result->count * keys +
         (projects ? kernel->inputs.items->count * length_from_end(&second, 1) : 0);
}

/* Counts a kernel's multiply-adds; NaN for a kernel that is no product. */
static double count_products(const oxr_timing *timing, const oxr_kernel_time *kernel) {
  const oxr_operand_size *first = kernel->inputs.items, *result = kernel->outputs.items;
  const oxr_node *node = oxr_kernel_node(timing, kernel);
  const char *op_type = kernel->op_type;
  if (strstr(op_type, "MatMul"))
    return result->count *
           length_from_end(first, node && oxr_int_attribute(node, "transA", 0) ? 2 : 1);
  if (strstr(op_type, "Gemm")) return first->count * length_from_end(result, 1);
  if (strstr(op_type, "Attention")) return attention_products(timing, kernel);
  if (oxr_among(op_type, "LSTM GRU RNN") && node)
    return first->count / length_from_end(first, 1) *
           (operand_at(timing, kernel, 1).count + operand_at(timing, kernel, 2).count);
  if (!strstr(op_type, "Conv")) return NAN;
  oxr_operand_size filter = operand_at(timing, kernel, strstr(op_type, "QLinear") ? 3 : 1);
  if (filter.shape.rank < 3) return NAN;
  return (strstr(op_type, "Transpose") ? first : result)->count * filter.count /
         (double)filter.shape.dims[0];
}

static double count_bytes(const oxr_timing *timing, const oxr_kernel_time *kernel) {
  double read = 0, written = 0;
  const oxr_node *node = oxr_kernel_node(timing, kernel);
  OXR_EACH (output, kernel->outputs) written += output->bytes;
  if (oxr_among(kernel->op_type, VIEWS) || oxr_among(kernel->op_type, "Shape Size If Loop Scan"))
    return NAN;
  if (oxr_among(kernel->op_type, PICKERS)) return 2 * written;
  /* The profile omits prepacked weights, so without the graph a product's bytes are unknown. */
  if (!node && !isnan(kernel->flops)) return NAN;
  size_t listed = 0;
  for (size_t i = 0; node && i < node->inputs.count; i++) {
    if (!weight_at(timing, kernel, i)) {
      if (*node->inputs.items[i] && listed < kernel->inputs.count)
        read += kernel->inputs.items[listed++].bytes;
      continue;
    }
    oxr_operand_size weight = operand_at(timing, kernel, i);
    read += weight.bytes;
    listed += listed < kernel->inputs.count &&
              oxr_same_shape(weight.shape, kernel->inputs.items[listed].shape);
  }
  for (; listed < kernel->inputs.count; listed++) read += kernel->inputs.items[listed].bytes;
  return read + written;
}

/* Finds the peak memory of the main graph's results, each alive from its kernel to its last use. */
static oxr_status find_peak(oxr_timing *timing) {
  const oxr_index *graph = timing->optimized;
  size_t count = timing->kernels.count;
  int *buffers; /* for each symbol, one more than the symbol whose memory it is in */
  size_t *ends;
  double *sizes, *changes, alive = 0;
  OXR_NEW(timing->arena, buffers, graph->symbols.count);
  OXR_NEW(timing->arena, ends, graph->symbols.count);
  OXR_NEW(timing->arena, sizes, graph->symbols.count);
  OXR_NEW(timing->arena, changes, count + 2);
  for (size_t at = 0; at < count; at++) {
    const oxr_kernel_time *kernel = &timing->kernels.items[at];
    const oxr_site *site = kernel->site < 0 ? NULL : &graph->sites.items[kernel->site];
    if (!site || site->scope) continue;
    OXR_EACH (input, site->inputs)
      if (*input >= 0 && buffers[*input])
        ends[buffers[*input] - 1] = OXR_MAX(ends[buffers[*input] - 1], at);
    for (size_t i = 0, listed = 0; i < site->node->outputs.count; i++) {
      int symbol = site->outputs[i];
      if (symbol < 0 || listed == kernel->outputs.count) continue;
      bool is_output = graph->symbols.items[symbol].is_output;
      bool view = oxr_among(kernel->op_type, VIEWS) && !is_output && site->inputs.count &&
                  site->inputs.items[0] >= 0;
      buffers[symbol] = view ? buffers[site->inputs.items[0]] : symbol + 1;
      sizes[symbol] = view ? 0 : kernel->outputs.items[listed++].bytes;
      ends[symbol] = is_output ? count : at;
      changes[at] += sizes[symbol];
    }
  }
  for (size_t i = 0; i < graph->symbols.count; i++) changes[ends[i] + 1] -= sizes[i];
  for (size_t at = 0; at < count; at++)
    timing->peak_activations = fmax(timing->peak_activations, alive += changes[at]);
  return OXR_OK;
}

oxr_status oxr_count_costs(oxr_timing *timing) {
  OXR_EACH (kernel, timing->kernels) {
    kernel->flops = kernel->bytes = NAN;
    if (!kernel->inputs.count || !kernel->outputs.count) continue;
    kernel->flops = 2 * count_products(timing, kernel) * kernel->calls;
    kernel->bytes = count_bytes(timing, kernel) * kernel->calls;
  }
  return timing->optimized ? find_peak(timing) : OXR_OK;
}
