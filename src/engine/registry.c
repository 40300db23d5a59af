#include "engine/registry.h"

/* The first is the default. */
static const struct {
  const char *name;
  oxr_engine_opener *open;
} ENGINES[] = {{"onnxruntime", oxr_open_onnxruntime}, {"ref", oxr_open_evaluator}};

oxr_status oxr_open_engine(oxr_arena *arena, const oxr_options *options, const char *name,
                           oxr_engine **engine, oxr_error *error) {
  bool has_evaluator = oxr_equal(name, "ref") || oxr_equal(options->runtime, "ref") ||
                       oxr_equal(options->reference_runtime, "ref");
  if ((options->rounding || options->fallback) && !has_evaluator)
    return OXR_FAIL(error, OXR_INVALID, "--%s is for the float64 evaluator; add --runtime ref",
                    options->rounding ? "rounding" : "fallback");
  for (size_t i = 0; i < OXR_COUNT(ENGINES); i++)
    if (oxr_equal(oxr_engine_name(name), ENGINES[i].name))
      return ENGINES[i].open(arena, options, engine, error);
  return OXR_FAIL(error, OXR_INVALID, "there is no runtime '%s'", name);
}

const char *oxr_engine_name(const char *name) { return name ? name : ENGINES[0].name; }
