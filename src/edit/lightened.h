/* What goes with a lightened model: see docs/formats.md. */
#pragma once

#define OXR_STATS_ENDING ".stats"

/* onnx-diagnostic refuses any further field in the statistics. So where a weight was, if it was no
 * initializer of the main graph, is told in the model's metadata under this key. */
#define OXR_PLACES_KEY "onnxray.lightened"
enum { OXR_PLACES_FORMAT = 1 };
