/* The table of operators: every family's rows, found by domain and name. */
#include "os/thread.h"
#include "reference/families.h"

static const char MICROSOFT[] = "com.microsoft", CLASSICAL[] = "ai.onnx.ml";

static const struct {
  const char *domain;
  const oxr_operator *rows;
} FAMILIES[] = {{"", oxr_activation_rows},
                {"", oxr_arithmetic_rows},
                {"", oxr_attention_rows},
                {"", oxr_cast_rows},
                {"", oxr_control_rows},
                {"", oxr_convolution_rows},
                {"", oxr_detection_rows},
                {"", oxr_einsum_rows},
                {"", oxr_gather_rows},
                {"", oxr_generator_rows},
                {"", oxr_gguf_rows},
                {"", oxr_linear_attention_rows},
                {"", oxr_matmul_rows},
                {"", oxr_normalization_rows},
                {"", oxr_packing_rows},
                {"", oxr_pooling_rows},
                {"", oxr_quantize_rows},
                {"", oxr_recurrent_rows},
                {"", oxr_reduce_rows},
                {"", oxr_regex_rows},
                {"", oxr_resize_rows},
                {"", oxr_sampling_rows},
                {"", oxr_scatter_rows},
                {"", oxr_sequence_rows},
                {"", oxr_shape_rows},
                {"", oxr_signal_rows},
                {"", oxr_slicing_rows},
                {"", oxr_softmax_rows},
                {"", oxr_sorting_rows},
                {"", oxr_string_rows},
                {MICROSOFT, oxr_fused_activation_rows},
                {MICROSOFT, oxr_fused_attention_rows},
                {MICROSOFT, oxr_fused_convolution_rows},
                {MICROSOFT, oxr_fused_linear_rows},
                {MICROSOFT, oxr_fused_normalization_rows},
                {MICROSOFT, oxr_fused_quantized_rows},
                {MICROSOFT, oxr_fused_recurrent_rows},
                {MICROSOFT, oxr_distance_rows},
                {MICROSOFT, oxr_tokenizer_rows},
                {"ai.onnx.preview", oxr_preview_rows},
                {"ai.onnx.preview.training", oxr_training_rows},
                {CLASSICAL, oxr_dictionary_rows},
                {CLASSICAL, oxr_encoder_rows},
                {CLASSICAL, oxr_feature_rows},
                {CLASSICAL, oxr_tree_rows},
                {CLASSICAL, oxr_vector_model_rows}};

/* Several times the number of operators, so that most lookups take one probe. */
enum { SLOTS = 2048 };

static struct slot {
  const char *domain;
  const oxr_operator *op;
} slots[SLOTS];

static struct slot *slot_of(const char *domain, const char *name) {
  for (uint64_t at = oxr_hash_text(name);; at++) {
    struct slot *slot = &slots[at % SLOTS];
    if (!slot->op || (oxr_equal(slot->op->name, name) && oxr_equal(slot->domain, domain)))
      return slot;
  }
}

static void fill_slots(void) {
  OXR_FOR (i, OXR_COUNT(FAMILIES))
    for (const oxr_operator *op = FAMILIES[i].rows; op->name; op++)
      *slot_of(FAMILIES[i].domain, op->name) = (struct slot){FAMILIES[i].domain, op};
}

const oxr_operator *oxr_find_operator(const char *domain, const char *name) {
  static oxr_os_once once;
  oxr_os_call_once(&once, fill_slots);
  return slot_of(domain, name)->op;
}
