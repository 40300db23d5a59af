#include "engine/engine.h"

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
