#include "reduce/reproducer.h"
#include "rewrite/forms.h"

#define RECURRENT "RNN GRU LSTM"
#define WINDOWS "Conv MaxPool AveragePool"
/* An engine may stumble over these only in the whole model, whose sizes are free. */
#define ALSO_WHOLE (OXR_BAD_KERNEL | OXR_BAD_FILE)
#define BARRIER(words, kind)                                                                       \
  { "barrier", "followed by " words, OXR_BAD_FUSION, NULL, oxr_add_barrier, kind }
#define WIDER(name, dtype)                                                                         \
  { "wider_type", "computed in " name, OXR_BAD_KERNEL, NULL, oxr_widen, dtype }
#define OPSET(number)                                                                              \
  {                                                                                                \
    "other_opset", "the model moved to opset " #number, OXR_BAD_KERNEL | OXR_BAD_FILE, NULL,       \
        oxr_move_to_opset, number, .finish = oxr_set_versions, .is_global = true                   \
  }

/* Those that come before the formulas cost nothing, or less than a formula does. */
static const oxr_rewrite EARLY[] = {
    {"cast_type", "given the type that its readers need", OXR_STALE_CAST, "Cast", oxr_retype_cast},
    {"declaration", "its declaration corrected", OXR_BAD_DECLARATION,
     .finish = oxr_correct_declarations},
    {"dropout_off", "switched off", OXR_DROPOUT_LEFT_ON, "Dropout", oxr_switch_dropout_off,
     .changes = "Dropout now passes its input on, as in evaluation mode"},
    {"free_size", "its shape made to follow the input", OXR_FROZEN_SIZE, "Reshape Expand",
     oxr_thaw_shape,
     .changes = "new sizes now run, but there is nothing to compare their results with; if you "
                "have the PyTorch model, run `onnxray sbs -e`"},
    {"squeeze_axes", "given its axes", OXR_LOOSE_SQUEEZE, "Squeeze", oxr_name_squeezed_axes,
     .changes =
         "a free size that is 1 now keeps its axis; other sizes give the results that they gave"},
    {"float32", "computed in float32", OXR_FLOAT16_OVERFLOW, NULL, oxr_widen_float16,
     .changes = "the results are now the model's in float32, within the loss of float16"},
    {"tidy", "the nodes sorted, and the functions inlined", OXR_BAD_FILE, .finish = oxr_tidy_file,
     .is_global = true},
    {"declaration", "all inner declarations dropped", OXR_BAD_DECLARATION | OXR_BAD_FILE,
     .finish = oxr_correct_declarations, .is_global = true},
    {"older_ir", "the file moved to IR version 10", OXR_BAD_FILE | OXR_BAD_KERNEL,
     .finish = oxr_set_versions, .is_global = true},

    {"swapped_operands", "its operands swapped", OXR_BAD_FUSION, "Add Mul", oxr_swap_operands},
    {"inverse_constant", "turned into its inverse, on the inverse constant", OXR_BAD_FUSION,
     "Add Sub Mul Div", oxr_invert_constant},
    {"broadcast_constant", "its constant broadcast in the file", OXR_BAD_FUSION, "Add Sub Mul Div",
     oxr_broadcast_constant},
    {"products", "written as products", OXR_BAD_KERNEL, "Pow", oxr_multiply_out},
    {"positive_axis", "its axis counted from the front", OXR_BAD_KERNEL,
     "Softmax LogSoftmax Hardmax Concat Split Gather GatherElements ScatterElements ArgMax ArgMin "
     "TopK Flatten LayerNormalization LpNormalization QuantizeLinear DequantizeLinear",
     oxr_count_axis_from_front},
    {"explicit_pads", "its pads spelled out", OXR_BAD_KERNEL, WINDOWS, oxr_spell_pads},
    BARRIER("an Identity", OXR_BY_IDENTITY),
    BARRIER("a Reshape to its own shape", OXR_BY_RESHAPE),
    {"folded", "replaced by its constant result", OXR_BAD_KERNEL, NULL, oxr_fold_constants},
    BARRIER("a Max with itself", OXR_BY_MAX),
    BARRIER("two Negs", OXR_BY_NEGATIONS),

    {"positive_indices", "its indices counted from the front", OXR_BAD_KERNEL,
     "Gather GatherElements GatherND ScatterElements ScatterND", oxr_make_indices_positive},
    {"separate_transform", "its transform made a node of its own", OXR_BAD_KERNEL,
     "TreeEnsemble TreeEnsembleRegressor", oxr_transform_afterwards},
    {"equality_tests", "its sets and inequalities made tests for equality", OXR_BAD_KERNEL,
     "TreeEnsemble TreeEnsembleRegressor TreeEnsembleClassifier", oxr_test_equality_only},
    {"separate_pad", "its padding made a node of its own", OXR_BAD_KERNEL, WINDOWS, oxr_pad_first},
    {"other_layout", "run with the time first", OXR_BAD_KERNEL, RECURRENT, oxr_put_time_first},
    {"other_layout", "run forward on the reversed input", OXR_BAD_KERNEL, RECURRENT,
     oxr_run_forward},
    {"other_layout", "run on the last axis", OXR_BAD_KERNEL, "Softmax LogSoftmax Hardmax",
     oxr_work_on_last_axis},
    {"other_layout", "run on the last axes", OXR_BAD_KERNEL, "Resize", oxr_resize_last_axes},
    {"other_operators", "written as Slices", OXR_BAD_KERNEL, "Pad", oxr_pad_by_slices},
    {"other_operators", "written as Slices and their Max", OXR_BAD_KERNEL, "MaxPool",
     oxr_max_pool_by_slices},
    {"other_operators", "written as weighted sums", ALSO_WHOLE, "Resize Upsample",
     oxr_resize_by_weights},
    {"other_operators", "written as a MatMul", ALSO_WHOLE, "DFT", oxr_dft_by_matrix},
    {"other_operators", "written as a Conv", ALSO_WHOLE, "STFT", oxr_stft_by_convolution},
    {"other_operators", "written as products and a Softmax", ALSO_WHOLE, "Attention",
     oxr_write_attention},
    {"other_operators", "written as products and sums", ALSO_WHOLE, "RotaryEmbedding",
     oxr_write_rotation},
    {"other_operators", "written as products and sums", ALSO_WHOLE, "Einsum",
     oxr_einsum_by_products},
    {"other_operators", "written as a comparison", OXR_BAD_KERNEL, "OneHot",
     oxr_one_hot_by_comparing},
    {"other_operators", "written as a Gather", OXR_BAD_KERNEL, "Compress",
     oxr_compress_by_gathering},
    {"other_operators", "written as arithmetic", OXR_BAD_KERNEL, "QuantizeLinear DequantizeLinear",
     oxr_write_quantizer}};

static const oxr_rewrite LATE[] = {WIDER("int32", OXR_INT32),
                                   WIDER("float32", OXR_FLOAT32),
                                   WIDER("int64", OXR_INT64),
                                   WIDER("float64", OXR_FLOAT64),
                                   OPSET(23),
                                   OPSET(21),
                                   OPSET(18),
                                   OPSET(17),
                                   OPSET(13)};

const oxr_rewrite *oxr_rewrite_at(size_t position) {
  if (position < OXR_COUNT(EARLY)) return &EARLY[position];
  position -= OXR_COUNT(EARLY);
  for (const oxr_rewrite *formula = oxr_formulas; formula->code; formula++)
    if (!position--) return formula;
  return position < OXR_COUNT(LATE) ? &LATE[position] : NULL;
}

unsigned oxr_ailment_of(const oxr_draft_finding *fault) {
  const unsigned fusion = OXR_BAD_FUSION | OXR_BAD_KERNEL;
  switch (fault->reason) {
  case OXR_WHY_WRONG_FUSION:
  case OXR_WHY_OPTIMIZER_CHANGES_RESULT:
  case OXR_WHY_OPTIMIZER_FAILS: return fusion;
  case OXR_WHY_WRONG_KERNEL: return OXR_BAD_KERNEL;
  case OXR_WHY_UNSUPPORTED:
  case OXR_WHY_NODE_FAILS:
  case OXR_WHY_NODE_CRASHES:
    return !fault->reproducer                            ? OXR_BAD_FILE | OXR_BAD_KERNEL
           : fault->reproducer->segment.steps.count == 1 ? OXR_BAD_KERNEL
                                                         : fusion;
  case OXR_WHY_INVALID_FILE:
  case OXR_WHY_DOES_NOT_LOAD:
  case OXR_WHY_OUTPUT_DIFFERS: return OXR_BAD_FILE;
  case OXR_WHY_WRONG_DECLARATION: return OXR_BAD_DECLARATION;
  case OXR_WHY_CAST_LEFT: return OXR_STALE_CAST;
  case OXR_WHY_DROPOUT_ON: return OXR_DROPOUT_LEFT_ON;
  case OXR_WHY_FROZEN_DIMENSION:
  case OXR_WHY_BATCH_FOLDED: return OXR_FROZEN_SIZE;
  case OXR_WHY_SQUEEZE_WITHOUT_AXES: return OXR_LOOSE_SQUEEZE;
  case OXR_WHY_OVERFLOW: return OXR_FLOAT16_OVERFLOW;
  default: return OXR_NO_KNOWN_CURE;
  }
}

bool oxr_has_rewrite_for(const oxr_draft_finding *fault) {
  unsigned ailment = oxr_ailment_of(fault);
  const oxr_rewrite *rewrite;
  if (ailment & (OXR_BAD_FUSION | OXR_BAD_DECLARATION | OXR_FLOAT16_OVERFLOW)) return true;
  for (size_t i = 0; fault->nodes.count && (rewrite = oxr_rewrite_at(i)); i++)
    if (rewrite->cures & ailment && rewrite->operators &&
        oxr_node_is(*fault->nodes.items, rewrite->operators))
      return true;
  return false;
}
