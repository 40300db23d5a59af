/* Reading and writing ONNX models. None of this needs ONNX Runtime. */
#ifndef ONNXRAY_MODEL_H
#define ONNXRAY_MODEL_H

#include "tensor.h"

/* An immutable model. Its weights are views into the mapped files, those of external data too. If
 * one is cut short or rewritten in place, each call that uses the model gives OXR_CHANGED. A data
 * file that is missing is an error only for a call that needs it. */
typedef struct oxr_model oxr_model;

OXR_API OXR_CHECKED oxr_status oxr_model_load(const char *path, oxr_model **model,
                                              oxr_error *error);
/* The same, but it also takes an .ort file. Such a model serves only oxr_run and oxr_sbs. */
OXR_API OXR_CHECKED oxr_status oxr_model_load_runnable(const char *path, oxr_model **model,
                                                       oxr_error *error);
/* Reads a serialized ModelProto without copying it. `release(context)`, unless NULL, is called
 * once when the bytes are no longer needed, also if this call fails. Such a model has no folder, so
 * its external data cannot be read. */
OXR_API OXR_CHECKED oxr_status oxr_model_parse(const void *data, size_t size,
                                               void (*release)(void *context), void *context,
                                               oxr_model **model, oxr_error *error);
/* Writes every field, known to this library or not. Tensors that were external, and all large ones
 * if the model would pass 2 GB, go to `path` + ".data", or to ".1.data" and so on if that name is
 * another model's. `path` may be the model's own file. */
OXR_API OXR_CHECKED oxr_status oxr_model_save(const oxr_model *model, const char *path,
                                              oxr_error *error);
/* The names of the inputs that have no default, and of the outputs; NULL past the last. */
OXR_API const char *oxr_model_input(const oxr_model *model, size_t index);
OXR_API const char *oxr_model_output(const oxr_model *model, size_t index);

OXR_API void oxr_model_free(oxr_model *model);

#endif
