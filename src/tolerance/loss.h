/* What a quantized or 16-bit model loses in an output, and how much it may lose. */
#pragma once

#include "base/options.h"

/* Returns --max-error, or its default for a model whose only loss is float16's or for any other. */
double oxr_loss_bound(const oxr_options *options, bool only_float16);
