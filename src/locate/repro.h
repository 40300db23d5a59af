/* Reproducers: the few nodes of a fault from each model, with the inputs that they got. */
#pragma once

#include "locate/scope.h"

/* While the check's tensors are at hand. With `one_node`, only the last node of each side is taken.
 * Leaves NULL if a tensor is missing or too many cases are held already. */
OXR_RESULT oxr_capture_case(const oxr_bench *bench, const oxr_check *check, bool one_node,
                            const oxr_tensor *got, const oxr_case **captured);

/* reference.onnx, candidate.onnx, inputs.npz and repro.json in `folder`. */
enum { OXR_CASE_FILES = 4 };
OXR_RESULT oxr_case_paths(oxr_arena *arena, const char *folder, const char **paths);

/* Writes those files, unless one would replace one of `sources`. */
OXR_RESULT oxr_write_case(oxr_arena *arena, const oxr_case *captured, const oxr_finding *finding,
                          const char *folder, const oxr_sources *sources, oxr_error *error);
/* Removes them again. */
OXR_RESULT oxr_discard_case(oxr_arena *arena, const char *folder);
