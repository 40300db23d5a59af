#include "locate/conversion.h"

#include "engine/loading.h"
#include "graph/stale_casts.h"

enum { MOST_NAMED = 4 };

oxr_status oxr_correct_stale_casts(oxr_scope *scope) {
  const oxr_locator *locator = scope->locator;
  oxr_arena *arena = &locator->report->arena;
  oxr_stale_casts casts, in_reference = {0};
  oxr_attempt loading;
  OXR_TRY(oxr_find_stale_casts(scope->arena, scope->candidate.program, &casts));
  if (!casts.count) return OXR_OK;
  if (!oxr_is_foreign(scope->reference.program))
    OXR_TRY(oxr_find_stale_casts(scope->arena, scope->reference.program, &in_reference));
  OXR_TRY(oxr_try_loading(scope->arena, locator->job, scope->candidate.program,
                          &scope->candidate.feeds, &loading));
  if (in_reference.count || !loading.outcome) return OXR_OK;
  oxr_text text = {.arena = arena};
  oxr_text_stale_cast(&text, &casts.items[0]);
  if (casts.count > 1)
    oxr_text_add(&text, "\n%zu more Cast%s the wrong type too", casts.count - 1,
                 casts.count > 2 ? "s give" : " gives");
  oxr_text_add(&text, "\nthe file does not load, so the rest was compared with that corrected");
  oxr_draft_finding finding = oxr_new_finding(OXR_WHY_CAST_LEFT, true, oxr_text_string(&text));
  OXR_NEED(finding.message);
  finding.stops_the_model = true;
  OXR_EACH (cast, casts) OXR_PUSH(arena, finding.nodes, cast->node);
  OXR_PUSH(arena, scope->findings, finding);
  return oxr_retype_casts(locator->arena, &casts);
}

/* Whether the finding is of a node that is right in itself, and would be right in a wider type. */
static bool is_symptom(const oxr_scope *scope, const oxr_draft_finding *finding) {
  const oxr_node_comparison *comparison =
      finding->values.count ? scope->links[finding->values.items[0]].comparison : NULL;
  if (!finding->is_fault || !comparison || comparison->decisive ||
      comparison->relation == OXR_EDITED || comparison->relation == OXR_OTHER_OPERATOR ||
      scope->locator->job != scope->locator->reference_job)
    return false;
  return finding->reason == OXR_WHY_OVERFLOW || finding->reason == OXR_WHY_TYPE_TOO_NARROW ||
         (comparison->is_narrow &&
          (finding->reason == OXR_WHY_ILL_CONDITIONED ||
           (finding->reason == OXR_WHY_ONE_SIDED_NAN && comparison->relation == OXR_RETYPED)));
}

/* Joins the other symptoms to the one at `first`. */
static oxr_status join(oxr_scope *scope, size_t first) {
  oxr_arena *arena = &scope->locator->report->arena;
  oxr_draft_finding joined = scope->findings.items[first];
  oxr_names others = {0};
  size_t kept = 0, place = 0;
  joined.nodes.capacity = joined.values.capacity = 0;
  for (size_t i = 0; i < scope->findings.count; i++) {
    const oxr_draft_finding *finding = &scope->findings.items[i];
    if (i == first) place = kept;
    if (i == first || !is_symptom(scope, finding)) {
      scope->findings.items[kept++] = *finding;
      continue;
    }
    OXR_EACH (node, finding->nodes) OXR_TRY(oxr_blame_node(arena, &joined, *node));
    OXR_EACH (value, finding->values) OXR_TRY(oxr_ids_add_once(arena, &joined.values, *value));
    OXR_PUSH(scope->arena, others, oxr_node_label(finding->nodes.items[0]));
    joined.needs_harm &= finding->needs_harm;
  }
  scope->findings.count = kept;
  if (!others.count) return OXR_OK;
  oxr_text text = {.arena = arena};
  oxr_text_add(&text, "%s\nthe type is also too narrow for ", joined.message);
  oxr_text_list(&text, &others, MOST_NAMED);
  OXR_NEED(joined.message = oxr_text_string(&text));
  scope->findings.items[place] = joined;
  return OXR_OK;
}

static const char *next_command(const oxr_scope *scope) {
  const oxr_model *reference = scope->reference.program->flat->model;
  bool bfloat16 = false;
  for (size_t i = 0; i < scope->candidate.program->values.count; i++)
    bfloat16 |= scope->links[i].natural.dtype == OXR_BFLOAT16;
  oxr_text text = {.arena = &scope->locator->report->arena};
  oxr_text_add(&text,
               "\nto find what must stay in float32, run on these inputs: onnxray precision ");
  oxr_text_safe(&text, reference->path && !reference->compute ? reference->label : "FLOAT32.onnx");
  oxr_text_add(&text, "%s -o mixed.onnx", bfloat16 ? " --to bfloat16" : "");
  return oxr_text_string(&text);
}

oxr_status oxr_join_symptoms(oxr_scope *scope) {
  /* The first symptom leads, but one that is a fault in any case goes before those that need harm.
   */
  const oxr_draft_finding *first = NULL;
  OXR_EACH (finding, scope->findings)
    if (is_symptom(scope, finding) && (!first || (first->needs_harm && !finding->needs_harm)))
      first = finding;
  if (first) OXR_TRY(join(scope, (size_t)(first - scope->findings.items)));
  OXR_EACH (finding, scope->findings)
    if (is_symptom(scope, finding) || finding->reason == OXR_WHY_CONSTANT_CLAMPED ||
        (finding->reason == OXR_WHY_CAST_ROUNDS &&
         oxr_is_narrow(
             oxr_roundoff((oxr_dtype)oxr_int_attribute(finding->nodes.items[0], "to", 0)))))
      OXR_NEED(finding->advice = next_command(scope));
  return OXR_OK;
}
