/* Why a report says what it says. Code and tests go by these codes, so that a message can be
 * reworded freely. */
#pragma once

#include <stdbool.h>

typedef enum oxr_reason {
  OXR_NO_REASON,
#define OXR_REASON(name, code, kind) OXR_WHY_##name,
#include "findings/reason_table.h"
#undef OXR_REASON
  OXR_REASONS
} oxr_reason;

/* Returns the code, such as "frozen_dimension"; "" for OXR_NO_REASON. */
const char *oxr_reason_code(oxr_reason reason);
/* The reverse; OXR_NO_REASON for an unknown code. */
oxr_reason oxr_reason_named(const char *code);
/* Returns the coarser class of a finding, such as "dimension"; NULL for other reasons. */
const char *oxr_reason_kind(oxr_reason reason);

bool oxr_is_rounding(oxr_reason reason);
bool oxr_is_quantization(oxr_reason reason);
/* Whether it is a price of low precision: rounding, overflow, saturation, a constant slice, or loss
 * over the bound. Such a finding depends on the inputs' range, which a defect does not. */
bool oxr_is_loss(oxr_reason reason);
/* Whether it says that something does not load or run. */
bool oxr_is_failure(oxr_reason reason);
