/* The part of OpenVINO's C API that the worker uses, as of its release 2025. */
#pragma once

#include "tensor/tensor.h"

typedef struct ov_shape {
  int64_t rank;
  int64_t *dims;
} ov_shape;

typedef struct ov_version {
  const char *build, *description;
} ov_version;

/* Each gives 0, or else leaves a message for get_last_err_msg. Handles are `void *`. */
#define OXR_OPENVINO_FUNCTIONS(F)                                                                  \
  F(int, get_openvino_version, (ov_version * version))                                             \
  F(const char *, get_last_err_msg, (void))                                                        \
  F(int, core_create, (void **core))                                                               \
  F(int, core_get_property, (void *core, const char *device, const char *key, char **value))       \
  F(int, core_set_property, (void *core, const char *device, ...))                                 \
  F(int, core_compile_model_from_file,                                                             \
    (void *core, const char *path, const char *device, size_t properties, void **model, ...))      \
  F(int, compiled_model_outputs_size, (void *model, size_t *count))                                \
  F(int, compiled_model_create_infer_request, (void *model, void **request))                       \
  F(void, compiled_model_free, (void *model))                                                      \
  F(int, infer_request_get_tensor, (void *request, const char *name, void **tensor))               \
  F(int, infer_request_set_tensor, (void *request, const char *name, void *tensor))                \
  F(int, infer_request_get_output_tensor_by_index, (void *request, size_t index, void **tensor))   \
  F(int, infer_request_infer, (void *request))                                                     \
  F(void, infer_request_free, (void *request))                                                     \
  F(int, tensor_create, (int type, ov_shape shape, void **tensor))                                 \
  F(int, tensor_get_shape, (void *tensor, ov_shape *shape))                                        \
  F(int, tensor_get_element_type, (void *tensor, int *type))                                       \
  F(int, tensor_get_byte_size, (void *tensor, size_t *size))                                       \
  F(int, tensor_data, (void *tensor, void **data))                                                 \
  F(void, tensor_free, (void *tensor))                                                             \
  F(int, shape_free, (ov_shape * shape))

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define OXR_OPENVINO_MEMBER(result, name, parameters) result(*name) parameters;
typedef struct ov_api {
  OXR_OPENVINO_FUNCTIONS(OXR_OPENVINO_MEMBER)
} ov_api;
extern ov_api oxr_ov;

/* Loads the library. `*version` is its release, such as 2026.5.1. */
OXR_RESULT oxr_load_openvino(oxr_arena *arena, const char *path, const char **version,
                             oxr_error *error);

/* Converts OpenVINO's status to ours, and removes the source locations from its message. */
OXR_RESULT oxr_ov_check(int status, oxr_error *error);
#define OV_TRY(call) OXR_TRY(oxr_ov_check(oxr_ov.call, error))

/* Both copy. `arena` owns the result. */
OXR_RESULT oxr_to_openvino(oxr_arena *arena, const oxr_tensor *tensor, void **value,
                           oxr_error *error);
OXR_RESULT oxr_from_openvino(oxr_arena *arena, void *value, oxr_tensor **tensor, oxr_error *error);
