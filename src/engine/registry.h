/* The engines that --runtime can name. */
#pragma once

#include "engine/engine.h"

/* Each starts an engine, which lives until `arena` is freed. */
typedef oxr_status oxr_engine_opener(oxr_arena *arena, const oxr_options *options,
                                     oxr_engine **engine, oxr_error *error);
oxr_engine_opener oxr_open_onnxruntime, oxr_open_evaluator;

/* Opens the engine of that name, or for NULL the default one. */
OXR_RESULT oxr_open_engine(oxr_arena *arena, const oxr_options *options, const char *name,
                           oxr_engine **engine, oxr_error *error);
/* `name`, or for NULL that of the default engine. */
const char *oxr_engine_name(const char *name);
