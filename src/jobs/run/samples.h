/* The results of run: those of one input, or of all samples together. */
#pragma once

#include "data/data_set.h"
#include "tensor/describe.h"

void oxr_start_results(oxr_report *report);
/* Adds a row for the result, and with `keeps` the tensor itself. */
OXR_RESULT oxr_add_result(oxr_report *report, const char *name, const oxr_tensor *tensor,
                          oxr_summary summary, bool keeps, oxr_error *error);

/* Computes `values` for each sample, and adds each as one result with a row for each sample. If
 * the model fails on a sample, it adds none, and sets `*failed` to the first such sample. */
OXR_RESULT oxr_run_samples(oxr_data_set *data, const oxr_ids *values,
                           const oxr_data_sample **failed);
