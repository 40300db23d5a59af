/* The engines that --runtime can name. */
#pragma once

#include "engine/engine.h"

/* A row for each engine: its name, and the function that starts it. The first is the default. */
#define OXR_ENGINES(FIRST, NEXT)                                                                   \
  FIRST("onnxruntime", oxr_open_onnxruntime)                                                       \
  NEXT("ref", oxr_open_evaluator)                                                                  \
  NEXT("openvino", oxr_open_openvino)                                                              \
  NEXT("opencv", oxr_open_adapter)                                                                 \
  NEXT("tract", oxr_open_adapter)                                                                  \
  NEXT("tensorrt", oxr_open_adapter)

/* The engine lives until `arena` is freed. */
typedef oxr_status oxr_opener(oxr_arena *arena, const oxr_options *options, const char *name,
                              oxr_engine **engine, oxr_error *error);
oxr_opener oxr_open_onnxruntime, oxr_open_evaluator, oxr_open_openvino, oxr_open_adapter;

/* "onnxruntime ref ..." */
#define OXR_FIRST_NAME(name, open) name
#define OXR_NEXT_NAME(name, open) " " name
#define OXR_NO_NAME(name, open)
#define OXR_ENGINE_NAMES OXR_ENGINES(OXR_FIRST_NAME, OXR_NEXT_NAME)

/* Opens the engine of that name, the adapter at that path, or for NULL the default engine. */
OXR_RESULT oxr_open_engine(oxr_arena *arena, const oxr_options *options, const char *name,
                           oxr_engine **engine, oxr_error *error);
/* Fails unless that is the name of an engine, or of an adapter's file. */
OXR_RESULT oxr_need_engine(const char *name, oxr_error *error);
/* Returns `name`, or for NULL that of the default engine. */
static inline const char *oxr_engine_name(const char *name) {
  return name ? name : OXR_ENGINES(OXR_FIRST_NAME, OXR_NO_NAME);
}
/* Returns the KEY=VALUE of a setting that is written NAME:KEY=VALUE; NULL for any other. */
static inline const char *oxr_setting_for(const char *name, const char *setting) {
  size_t length = strlen(name);
  return !strncmp(setting, name, length) && setting[length] == ':' ? setting + length + 1 : NULL;
}
