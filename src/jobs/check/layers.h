/* A quantized model, cut into layers at its quantizers. No quantizer of a layer reads what another
 * one's codes lead to, so a difference of one step cannot grow within it. */
#pragma once

#include "graph/segment.h"

/* A layer is a segment whose feeds have no tensors yet. Optimizers rewrite an operator together
 * with the QuantizeLinear and DequantizeLinear on both of its sides, so neighbouring layers share
 * those. */
typedef OXR_VECTOR(oxr_segment) oxr_layers;

/* Lists the layers in an order that can run. */
OXR_RESULT oxr_cut_into_layers(oxr_arena *arena, const oxr_program *program, oxr_layers *layers);

/* Returns the QuantizeLinear whose codes the value is, or was dequantized from; or NULL. */
const oxr_step *oxr_quantizer_behind(const oxr_program *program, int value);
