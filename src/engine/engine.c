#include "engine/engine.h"

#include "engine/foreign.h"

oxr_status oxr_note_trust(oxr_arena *arena, oxr_engine *engine, const oxr_node *node,
                          oxr_trust trust) {
  for (const oxr_origin *origin = node->origin; origin; origin = origin->inside) {
    const char *label = oxr_node_label(origin->written);
    if (oxr_map_get(&engine->trust, label) >= (int)trust) continue;
    OXR_NEED(label = oxr_format(arena, "%s", label));
    OXR_TRY(oxr_map_put(arena, &engine->trust, label, (int)trust));
  }
  return OXR_OK;
}

oxr_trust oxr_trust_in(const oxr_engine *engine, const oxr_node *node) {
  int trust = engine->trust.count ? oxr_map_get(&engine->trust, oxr_node_label(node)) : -1;
  return trust < 0 ? OXR_OWN_RESULT : (oxr_trust)trust;
}

oxr_status oxr_compile(const oxr_job_context *job, oxr_arena *arena, const oxr_segment *segment,
                       const oxr_engine_settings *settings, oxr_compiled *compiled) {
  oxr_engine *engine = oxr_is_foreign(segment->program) ? &oxr_foreign_engine : job->engine;
  *compiled = (oxr_compiled){engine, arena, *segment, *settings};
  return engine->compile ? engine->compile(compiled, job->error) : OXR_OK;
}

oxr_status oxr_run_compiled(oxr_compiled *compiled, oxr_arena *arena, const oxr_feeds *feeds,
                            oxr_error *error) {
  compiled->attempt = (oxr_attempt){OXR_RAN};
  return compiled->engine->run(compiled, arena, feeds, error);
}

oxr_status oxr_compile_and_run(const oxr_job_context *job, oxr_arena *arena,
                               const oxr_segment *segment, const oxr_engine_settings *settings,
                               oxr_compiled *compiled) {
  OXR_TRY(oxr_compile(job, arena, segment, settings, compiled));
  if (compiled->attempt.outcome || settings->reuse == OXR_NO_RUN) return OXR_OK;
  return oxr_run_compiled(compiled, arena, &segment->feeds, job->error);
}

oxr_status oxr_run_segment(const oxr_job_context *job, oxr_arena *arena, const oxr_segment *segment,
                           size_t memory_limit, oxr_attempt *attempt) {
  const oxr_engine_settings settings = {job->mode, .memory_limit = memory_limit};
  oxr_compiled compiled;
  oxr_status status = oxr_compile_and_run(job, arena, segment, &settings, &compiled);
  *attempt = compiled.attempt;
  return status;
}
