/* What a graph says about its quantization: which tensors hold codes, and with which scales. */
#pragma once

#include "graph/segment.h"

/* The scale and zero point of a quantized tensor. The scale is 0 for any other tensor. */
typedef struct oxr_scale {
  double scale, zero;
} oxr_scale;

/* An input of the candidate's nodes, and the reference's tensor that it was made from. */
typedef struct oxr_paired_input {
  int value, partner;
  const oxr_tensor *original;
} oxr_paired_input;
typedef OXR_VECTOR(oxr_paired_input) oxr_paired_inputs;

/* Whether the node quantizes, dequantizes or computes on codes. */
bool oxr_is_quantized_node(const oxr_node *node);
/* Whether it is also known here, so that all that it rounds can be derived from its operands. */
bool oxr_has_known_quantizers(const oxr_node *node);
/* Whether it quantizes its first input, a float, without showing the codes. */
bool oxr_quantizes_inside(const oxr_node *node);
/* Whether its first result is codes that it has rounded itself. */
bool oxr_rounds_result(const oxr_step *step);

/* Follows `value` back through the steps that only move codes. */
int oxr_origin_of_codes(const oxr_program *program, int value);
/* Returns the one constant scale with which the codes in `value` were made. */
oxr_scale oxr_scale_of(const oxr_program *program, int value);
/* Returns the type of the codes that a step rounds its result to. */
oxr_dtype oxr_type_of_codes(const oxr_program *program, const oxr_step *step);
/* Returns the codes that a float value was dequantized from, or else the value itself. */
int oxr_codes_behind(const oxr_program *program, int value);

/* Converts codes to real numbers. */
oxr_tensor *oxr_dequantize(const oxr_tensor *codes, oxr_scale scale);
/* Converts real numbers to codes, which saturate. */
oxr_tensor *oxr_quantize(const oxr_tensor *real, oxr_dtype dtype, oxr_scale scale);

/* A constant that a step reads as codes. */
typedef struct oxr_quantized_weight {
  int value;
  const oxr_tensor *codes, *zeros; /* `zeros` may be NULL */
  const oxr_tensor *scales;        /* NULL if the scales or their layout are not known */
  size_t count;                    /* of its elements, without padding */
  /* Element i lies at i / inner % length of the axis along which the scales change. With a `block`,
   * so many positions share a scale, and the other axes have scales of their own. */
  size_t inner, length, block;
  int packed_bits;   /* of MatMulNBits, whose rows are padded to whole blocks; otherwise 0 */
  bool shares_scale; /* with an activation, whose range it may pass */
} oxr_quantized_weight;
typedef OXR_VECTOR(oxr_quantized_weight) oxr_quantized_weights;

OXR_RESULT oxr_list_quantized_weights(oxr_arena *arena, const oxr_segment *segment,
                                      oxr_quantized_weights *weights);

typedef struct oxr_weight_element {
  double code, value, step;
  size_t group; /* the index of its scale */
} oxr_weight_element;

/* Decodes one element of a weight that has `scales`. */
oxr_weight_element oxr_weight_at(const oxr_quantized_weight *weight, size_t index);

/* Returns the largest step of the step's int32 bias, or 0. */
double oxr_bias_step(const oxr_program *program, const oxr_step *step);
