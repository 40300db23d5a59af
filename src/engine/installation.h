/* Finding the files that run models. */
#pragma once

#include "base/options.h"

/* Finds ONNX Runtime's library. It takes the first of: the option, ONNXRAY_ORT_LIB, the Python or
 * conda environment that holds this library, the private copy in onnxray's Python package, and a
 * bare name for the system's loader. The private copy also replaces an environment's library that
 * is too old. A path that the user gave is never passed over. */
OXR_RESULT oxr_find_ort(oxr_arena *arena, const oxr_options *options, const char **path,
                        oxr_error *error);

OXR_RESULT oxr_find_worker(oxr_arena *arena, const char **path, oxr_error *error);

/* Finds the library of OpenVINO's C API where Python would import its package, and else names it
 * for the system's loader. */
OXR_RESULT oxr_find_openvino(oxr_arena *arena, const oxr_options *options, const char **path);

/* Finds OpenBLAS: ONNXRAY_OPENBLAS_LIB, or the one in the environment that holds this library; NULL
 * if neither. */
OXR_RESULT oxr_find_openblas(oxr_arena *arena, const char **path);

/* Finds the folder from which Python would import a package; NULL if there is none. */
OXR_RESULT oxr_find_package(oxr_arena *arena, const oxr_options *options, const char *package,
                            const char **folder);

/* Finds the Python of this installation, or else names the one on PATH. */
OXR_RESULT oxr_find_python(oxr_arena *arena, const oxr_options *options, const char **path);

/* Finds the last match, by name, of the first of `patterns` that has one in `folder`; or NULL.
 * `patterns` ends with NULL, and `folder` may be NULL. */
OXR_RESULT oxr_find_last(oxr_arena *arena, const char *folder, const char *const *patterns,
                         const char **path);
