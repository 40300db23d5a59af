/* Reading, writing and listing ONNX models. None of this needs ONNX Runtime. */
#ifndef ONNXRAY_MODEL_H
#define ONNXRAY_MODEL_H

#include "tensor.h"

/* A model, immutable but for oxr_model_attach. Its weights are views into the mapped files, which
 * must not be truncated or rewritten in place while it lives. External data is opened only when it
 * is needed. */
typedef struct oxr_model oxr_model;

OXR_API OXR_CHECKED oxr_status oxr_model_load(const char *path, oxr_model **model,
                                              oxr_error *error);
/* Reads a serialized ModelProto without copying it. `release(context)`, unless NULL, is called
 * once when the bytes are no longer needed, also if this call fails. Such a model has no folder, so
 * its external data cannot be read. */
OXR_API OXR_CHECKED oxr_status oxr_model_parse(const void *data, size_t size,
                                               void (*release)(void *context), void *context,
                                               oxr_model **model, oxr_error *error);
/* Writes every field, known to this library or not. Tensors that were external, and all large ones
 * if the model would pass 2 GB, go to `path` + ".data". `path` may be the model's own file. */
OXR_API OXR_CHECKED oxr_status oxr_model_save(const oxr_model *model, const char *path,
                                              oxr_error *error);
/* A readable listing with types and shapes. It reads no external data. A graph with a cycle or an
 * undefined name is listed, and then gives OXR_INVALID. */
OXR_API OXR_CHECKED oxr_status oxr_model_print(const oxr_model *model, oxr_writer write,
                                               void *context, oxr_error *error);
/* The names of the inputs that have no default, and of the outputs; NULL past the last. */
OXR_API const char *oxr_model_input(const oxr_model *model, size_t index);
OXR_API const char *oxr_model_output(const oxr_model *model, size_t index);

/* Runs the named nodes, in order, and adds one tensor to `results` for each name in `outputs`. Both
 * lists end with NULL. `inputs` has what the nodes read, other than unchanged weights. A failure is
 * taken as the nodes' own, unless it is OXR_CANCELLED or OXR_NO_MEMORY. */
typedef oxr_status (*oxr_compute)(void *context, const char *const *nodes,
                                  const oxr_tensor_set *inputs, const char *const *outputs,
                                  oxr_tensor_set *results, oxr_error *error);

/* Makes `model` the outline of a program that another framework computes, to serve as the reference
 * of oxr_sbs. Its nodes need unique names. Those in ONNX's own domain must mean what ONNX says; for
 * the others, the operator is a hint at what it becomes. `weights` become its initializers, and
 * `label` its name in messages. Call this once, before any other use of the model. */
OXR_API OXR_CHECKED oxr_status oxr_model_attach(oxr_model *model, const char *label,
                                                const oxr_tensor_set *weights, oxr_compute compute,
                                                void *context, oxr_error *error);

OXR_API void oxr_model_free(oxr_model *model);

#endif
