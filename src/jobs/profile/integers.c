/* Which products of a quantized model run in integers, and why the others do not. */
#include "jobs/profile/timing.h"
#include "tolerance/quantizers.h"

#include <math.h>

static const char INTEGER_PRODUCTS[] =
    "QLinearConv QLinearConvTranspose QLinearMatMul QGemm ConvInteger MatMulInteger "
    "MatMulIntegerToFloat DynamicQuantizeMatMul DynamicQuantizeLSTM QAttention";
static const char MOVERS[] = "Transpose Reshape Squeeze Unsqueeze Cast ReorderInput ReorderOutput";

/* The accuracy_level at which MatMulNBits quantizes its other operand to int8. */
enum { INT8_ACCURACY = 4, MOST_MOVERS = 4 };

bool oxr_is_product(const oxr_kernel_time *kernel) {
  return oxr_mentions(kernel->op_type, "Conv MatMul Gemm Attention LSTM GRU RNN");
}

static const char *operator_of(const oxr_timing *timing, int id) {
  return id < 0 ? "" : timing->kernels.items[id].op_type;
}

/* Returns the DequantizeLinear that gives a kernel one of its operands, or -1. */
static int dequantizer_before(const oxr_timing *timing, int id, size_t position) {
  id = oxr_kernel_before(timing, id, position);
  for (int passed = 0; passed < MOST_MOVERS && oxr_among(operator_of(timing, id), MOVERS); passed++)
    id = oxr_kernel_before(timing, id, 0);
  return oxr_equal(operator_of(timing, id), "DequantizeLinear") ? id : -1;
}

/* Finds the QuantizeLinear that alone reads a kernel's result, or -1. */
static oxr_status find_quantizer_after(const oxr_timing *timing, int id, int *quantizer) {
  for (int passed = 0; passed <= MOST_MOVERS && id >= 0; passed++) {
    oxr_ids readers = {0};
    OXR_TRY(oxr_kernels_after(timing, id, &readers));
    id = readers.count == 1 ? *readers.items : -1;
    if (!oxr_among(operator_of(timing, id), MOVERS)) break;
  }
  *quantizer = oxr_equal(operator_of(timing, id), "QuantizeLinear") ? id : -1;
  return OXR_OK;
}

/* Returns the type of a quantizer's integers, which is that of its zero point. */
static oxr_dtype integer_type(const oxr_timing *timing, int id) {
  int own = id < 0 ? -1 : timing->kernels.items[id].site;
  const oxr_site *site = own < 0 ? NULL : &timing->optimized->sites.items[own];
  int zero = site && site->node->inputs.count > 2 ? site->inputs.items[2] : -1;
  if (zero < 0 || !oxr_is_weight(&timing->optimized->symbols.items[zero])) return OXR_UNDEFINED;
  return oxr_weight_layout(&timing->optimized->symbols.items[zero]).dtype;
}

static bool runs_in_integers(const oxr_timing *timing, const oxr_kernel_time *kernel) {
  const oxr_node *node = oxr_kernel_node(timing, kernel);
  return oxr_among(kernel->op_type, INTEGER_PRODUCTS) ||
         (node && oxr_node_is(node, "MatMulNBits") &&
          oxr_int_attribute(node, "accuracy_level", 0) == INT8_ACCURACY);
}

oxr_status oxr_explain_float_product(const oxr_timing *timing, int id, oxr_reason *reason,
                                     oxr_ids *quantizers) {
  const oxr_kernel_time *kernel = &timing->kernels.items[id];
  *reason = OXR_NO_REASON;
  if (kernel->site < 0 || !oxr_is_product(kernel) || !oxr_ran_on_cpu(kernel) ||
      runs_in_integers(timing, kernel))
    return OXR_OK;
  int data = dequantizer_before(timing, id, 0), weights = dequantizer_before(timing, id, 1), result;
  if (weights < 0 && !oxr_equal(kernel->op_type, "MatMulNBits")) return OXR_OK;
  OXR_TRY(find_quantizer_after(timing, id, &result));
  const int around[] = {data, weights, result};
  for (size_t i = 0; i < OXR_COUNT(around); i++)
    if (around[i] >= 0) OXR_PUSH(timing->arena, *quantizers, around[i]);

  oxr_dtype read = integer_type(timing, data), written = integer_type(timing, result);
  bool has_kernel = !oxr_mentions(kernel->op_type, "Transpose LSTM GRU RNN Attention") &&
                    oxr_dtype_of(integer_type(timing, weights))->bits == 8 &&
                    oxr_dtype_of(read)->bits == 8;
  if (data < 0 || weights < 0)
    *reason = OXR_WHY_WEIGHTS_ONLY;
  else if (has_kernel && (read == OXR_INT8 || written == OXR_INT8))
    *reason = OXR_WHY_SIGNED_ACTIVATIONS;
  else if (has_kernel && result < 0)
    *reason = OXR_WHY_RESULT_NOT_QUANTIZED;
  else
    *reason = OXR_WHY_NO_INTEGER_KERNEL;
  return OXR_OK;
}

static bool is_quantized(const oxr_timing *timing) {
  OXR_EACH (kernel, timing->kernels)
    if (oxr_is_quantized_node(&(oxr_node){.op_type = kernel->op_type})) return true;
  return false;
}

typedef struct tally {
  double products, flops, seconds;
} tally;

static void count(tally *self, const oxr_kernel_time *kernel) {
  self->products++;
  self->seconds += kernel->seconds;
  if (!isnan(kernel->flops)) self->flops += kernel->flops;
}

oxr_status oxr_add_integer_share(const oxr_timing *timing) {
  static const oxr_column COLUMNS[] = {{"products", true},
                                       {"in_integers", true},
                                       {"quantized_in_float", true},
                                       {"share", true},
                                       {"time_share", true}};
  /* A device may fuse its quantizers into a product and keep the product's name. */
  if (!timing->optimized || timing->accelerated || !is_quantized(timing)) return OXR_OK;
  tally all = {0}, integer = {0}, stranded = {0};
  double seconds = 0;
  for (int id = 0; id < (int)timing->kernels.count; id++) {
    const oxr_kernel_time *kernel = &timing->kernels.items[id];
    oxr_reason reason;
    seconds += kernel->seconds;
    if (!oxr_is_product(kernel)) continue;
    OXR_TRY(oxr_explain_float_product(timing, id, &reason, &(oxr_ids){0}));
    count(&all, kernel);
    if (runs_in_integers(timing, kernel)) count(&integer, kernel);
    if (reason != OXR_NO_REASON) count(&stranded, kernel);
  }
  if (all.products == 0) return OXR_OK;

  oxr_report *report = timing->report;
  oxr_text text = {.arena = &report->arena};
  oxr_table *table;
  double share = integer.flops / all.flops,
         plain = all.products - integer.products - stranded.products;
  oxr_text_add(&text, "%s\nintegers compute %.0f of %.0f products", report->summary,
               integer.products, all.products);
  if (!isnan(share)) oxr_text_add(&text, ", with %.0f%% of the multiplications", 100 * share);
  if (stranded.products > 0)
    oxr_text_add(&text, "; quantized but run in float: %.0f", stranded.products);
  if (plain > 0) oxr_text_add(&text, "; not quantized: %.0f", plain);
  OXR_NEED(report->summary = oxr_text_string(&text));
  OXR_TRY(oxr_add_section(
      report, (oxr_section){"integers", NULL, OXR_TABLE(COLUMNS), .is_record = true}, &table));
  return oxr_add_row(report, table,
                     (oxr_cell[]){{.number = all.products},
                                  {.number = integer.products},
                                  {.number = stranded.products},
                                  {.number = share},
                                  {.number = integer.seconds / seconds}});
}
