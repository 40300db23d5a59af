/* What goes with a lightened model: see docs/formats.md. */
#pragma once

#define OXR_STATS_ENDING ".stats"

/* onnx-diagnostic refuses any further field in the statistics. So where a weight was, if it was no
 * initializer of the main graph, is told in the model's metadata under this key. */
#define OXR_PLACES_KEY "onnxray.lightened"

/* Each entry has the oldest format that can say where its weight goes: 1 for a weight that was
 * removed, 2 for a slot that was emptied. */
enum { OXR_REMOVED_FORMAT = 1, OXR_EMPTIED_FORMAT = 2 };
