/* The engines that --runtime can name. */
#pragma once

#include "engine/engine.h"

/* A row for each engine: its name, and the function that starts it. The first is the default. */
#define OXR_ENGINES(FIRST, NEXT)                                                                   \
  FIRST("onnxruntime", oxr_open_onnxruntime)                                                       \
  NEXT("ref", oxr_open_evaluator)

/* Declares each engine's opener. The engine lives until `arena` is freed. */
#define OXR_DECLARE_OPENER(name, open)                                                             \
  OXR_RESULT open(oxr_arena *arena, const oxr_options *options, oxr_engine **engine,               \
                  oxr_error *error);
OXR_ENGINES(OXR_DECLARE_OPENER, OXR_DECLARE_OPENER)

/* "onnxruntime ref" */
#define OXR_FIRST_NAME(name, open) name
#define OXR_NEXT_NAME(name, open) " " name
#define OXR_ENGINE_NAMES OXR_ENGINES(OXR_FIRST_NAME, OXR_NEXT_NAME)

/* Opens the engine of that name, or for NULL the default one. */
OXR_RESULT oxr_open_engine(oxr_arena *arena, const oxr_options *options, const char *name,
                           oxr_engine **engine, oxr_error *error);
/* Returns `name`, or for NULL that of the default engine. */
const char *oxr_engine_name(const char *name);
/* Returns the name of the engine at `index`, the default first; NULL past the last. */
const char *oxr_engine_at(size_t index);
