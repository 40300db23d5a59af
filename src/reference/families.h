/* The parts of the table of operators. Each ends with a row without a name. */
#pragma once

#include "reference/call.h"

/* ONNX's own domain. */
extern const oxr_operator oxr_activation_rows[], oxr_arithmetic_rows[], oxr_attention_rows[],
    oxr_cast_rows[], oxr_control_rows[], oxr_convolution_rows[], oxr_detection_rows[],
    oxr_einsum_rows[], oxr_gather_rows[], oxr_generator_rows[], oxr_gguf_rows[],
    oxr_linear_attention_rows[], oxr_matmul_rows[], oxr_normalization_rows[], oxr_packing_rows[],
    oxr_pooling_rows[], oxr_quantize_rows[], oxr_recurrent_rows[], oxr_reduce_rows[],
    oxr_regex_rows[], oxr_resize_rows[], oxr_sampling_rows[], oxr_scatter_rows[],
    oxr_sequence_rows[], oxr_shape_rows[], oxr_signal_rows[], oxr_slicing_rows[],
    oxr_softmax_rows[], oxr_sorting_rows[], oxr_string_rows[];

/* com.microsoft */
extern const oxr_operator oxr_fused_activation_rows[], oxr_fused_attention_rows[],
    oxr_fused_convolution_rows[], oxr_fused_linear_rows[], oxr_fused_normalization_rows[],
    oxr_fused_quantized_rows[], oxr_fused_recurrent_rows[], oxr_distance_rows[],
    oxr_tokenizer_rows[];

/* ai.onnx.ml */
extern const oxr_operator oxr_dictionary_rows[], oxr_encoder_rows[], oxr_feature_rows[],
    oxr_tree_rows[], oxr_vector_model_rows[];

/* ai.onnx.preview and ai.onnx.preview.training */
extern const oxr_operator oxr_preview_rows[], oxr_training_rows[];

/* The newest opset of ONNX's own domain whose definitions the kernels follow. */
enum { OXR_NEWEST_EVALUATED_OPSET = 29 };
