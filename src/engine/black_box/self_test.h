/* A mistake in an adapter or a setting would be blamed on every node of the user's model. */
#pragma once

#include "engine/engine.h"

/* Fails unless the engine gets a model of two nodes right. `name` is the engine's. */
OXR_RESULT oxr_test_black_box(const oxr_job_context *job, const char *name);
