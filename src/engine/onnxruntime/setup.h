/* Checking the options of ONNX Runtime's providers before a job opens its engines. */
#pragma once

#include "base/options.h"

/* Refuses an option for a provider that is neither in `options` nor in the list `second`, which may
 * be NULL. Then writes each as NAME:KEY=VALUE, so that an engine with other providers skips it. */
OXR_RESULT oxr_bind_provider_options(oxr_arena *arena, oxr_options *options, const char *second,
                                     oxr_error *error);
