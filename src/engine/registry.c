#include "engine/registry.h"

#define ROW(name, open) {name, open},

static const struct {
  const char *name;
  oxr_opener *open;
} ENGINES[] = {OXR_ENGINES(ROW, ROW)};

oxr_status oxr_open_engine(oxr_arena *arena, const oxr_options *options, const char *name,
                           oxr_engine **engine, oxr_error *error) {
  bool has_evaluator = oxr_equal(name, "ref") || oxr_equal(options->runtime, "ref") ||
                       oxr_equal(options->reference_runtime, "ref");
  if ((options->rounding || options->fallback) && !has_evaluator)
    return OXR_FAIL(error, OXR_INVALID, "--%s is for the float64 evaluator; add --runtime ref",
                    options->rounding ? "rounding" : "fallback");
  name = oxr_engine_name(name);
  for (size_t i = 0; i < OXR_COUNT(ENGINES); i++)
    if (strcmp(name, ENGINES[i].name) == 0)
      return ENGINES[i].open(arena, options, ENGINES[i].name, engine, error);
  OXR_TRY(oxr_need_engine(name, error));
  return oxr_open_adapter(arena, options, name, engine, error);
}

oxr_status oxr_need_engine(const char *name, oxr_error *error) {
  if (oxr_among(name, OXR_ENGINE_NAMES) || oxr_ends_with(name, ".py")) return OXR_OK;
  if (strchr(name, ',')) return OXR_FAIL(error, OXR_INVALID, "only check takes several runtimes");
  return OXR_FAIL(error, OXR_INVALID,
                  "there is no runtime '%s'; give an adapter's .py file, or one of: %s", name,
                  OXR_ENGINE_NAMES);
}

const char *oxr_engine_name(const char *name) { return name ? name : ENGINES[0].name; }

const char *oxr_setting_for(const char *name, const char *setting) {
  size_t length = strlen(name);
  return !strncmp(setting, name, length) && setting[length] == ':' ? setting + length + 1 : NULL;
}
