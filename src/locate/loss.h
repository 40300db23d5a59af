/* Holds a candidate that has no defect to the bound on its loss. */
#pragma once

#include "locate/scope.h"
#include "tolerance/loss.h"

/* Measures the loss in the reference's output at that position. It is NaN if that shows nothing. */
OXR_RESULT oxr_loss_in_output(const oxr_scope *scope, size_t position, oxr_loss *loss);

/* Returns the bound on the loss. It is infinite if the user gave none, and the candidate is no less
 * precise than the reference. */
double oxr_bound_of(const oxr_scope *scope);

/* Whether the inputs lie outside what the candidate's static quantizers were calibrated on, so much
 * that this decides the loss. */
bool oxr_is_outside_calibration(const oxr_scope *scope);

/* Decides which of the scope's findings of loss are faults, and adds those of the outputs. Sets
 * `*summary` if the loss decides the verdict. */
OXR_RESULT oxr_judge_loss(oxr_scope *scope, const char **summary);
