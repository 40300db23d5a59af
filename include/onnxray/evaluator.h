/* A model that is ready to be run many times, by the float64 evaluator or by ONNX Runtime. */
#ifndef ONNXRAY_EVALUATOR_H
#define ONNXRAY_EVALUATOR_H

#include "model.h"
#include "options.h"

/* One thread at a time may use it. */
typedef struct oxr_evaluator oxr_evaluator;

/* The option "runtime" is "ref" by default here. `model` and `options`, which may be NULL, must
 * outlive the evaluator. */
OXR_API OXR_CHECKED oxr_status oxr_evaluator_new(const oxr_model *model, const oxr_options *options,
                                                 oxr_evaluator **evaluator, oxr_error *error);

/* Adds to `results` the tensors in `names`, a list that ends with NULL; for a NULL list, every
 * input, weight and result outside subgraphs. An optional without content is left out, and "ref"
 * takes one as an input that is left out. A node that fails gives OXR_INVALID, and one that is not
 * implemented OXR_UNAVAILABLE; the message names it. */
OXR_API OXR_CHECKED oxr_status oxr_evaluator_run(oxr_evaluator *evaluator,
                                                 const oxr_tensor_set *inputs,
                                                 const char *const *names, oxr_tensor_set *results,
                                                 oxr_error *error);

OXR_API void oxr_evaluator_free(oxr_evaluator *evaluator);

#endif
