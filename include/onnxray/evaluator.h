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

/* Computes one node. `node` is a serialized ModelProto that has the opsets and that node alone.
 * `inputs` has NULL for those that are left out. Each of `outputs` that the node names must be set
 * to a new reference; those that are set are released, also after a failure. */
typedef oxr_status (*oxr_kernel)(void *context, const void *node, size_t node_size,
                                 const oxr_tensor *const *inputs, size_t input_count,
                                 oxr_tensor **outputs, size_t output_count, oxr_error *error);

/* Adds an operator to "ref", or replaces one of its own. The strings are copied. */
OXR_API OXR_CHECKED oxr_status oxr_evaluator_define(oxr_evaluator *evaluator, const char *domain,
                                                    const char *op_type, oxr_kernel kernel,
                                                    void *context, oxr_error *error);

/* Adds to `results` the tensors in `names`, a list that ends with NULL; for a NULL list, every
 * input, weight and result outside subgraphs. An optional without content is left out, and "ref"
 * takes one as an input that is left out. A node that fails gives OXR_INVALID, and one that is not
 * implemented OXR_UNAVAILABLE; the message names it. */
OXR_API OXR_CHECKED oxr_status oxr_evaluator_run(oxr_evaluator *evaluator,
                                                 const oxr_tensor_set *inputs,
                                                 const char *const *names, oxr_tensor_set *results,
                                                 oxr_error *error);

OXR_API void oxr_evaluator_free(oxr_evaluator *evaluator);

/* Makes a sequence, to be an input. It takes its own references to the items, which have one type.
 */
OXR_API OXR_CHECKED oxr_status oxr_tensor_sequence(const oxr_tensor *const *items, size_t count,
                                                   oxr_tensor **sequence, oxr_error *error);

#endif
