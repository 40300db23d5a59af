/* Whether inputs are large enough for a model's convolutions and pools. ONNX defines no result for
 * a window that is longer than its input, and engines fail, crash or return anything. */
#pragma once

#include "graph/segment.h"

/* Infers the shapes that `feeds` lead to, and clears `*fit` if a window of the main graph is known
 * to be too long. Nothing is run. */
OXR_RESULT oxr_windows_fit(const oxr_program *program, const oxr_feeds *feeds, bool *fit);
