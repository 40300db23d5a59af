/* Pairs a quantized model with its float original by structure. Quantization noise hides a small
 * bias or factor, so close values pair the wrong neighbours; but a quantizer keeps the wiring. */
#pragma once

#include "locate/scope.h"

/* Corrects the pairs that oxr_pair made. Does nothing unless only the candidate is quantized. */
void oxr_pair_quantized(oxr_scope *scope);
