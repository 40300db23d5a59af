/* Frees the Reshapes and Expands from the inputs on. One that has a wildcard runs at a new size,
 * but may fold it into another axis, so those before the node that fails are examined too. */
#include "jobs/fix/frozen.h"

typedef struct freeing {
  oxr_fixer *fixer;
  oxr_round *round;
  oxr_kept_edit pattern;
  oxr_frozen_sizes *sizes;
  oxr_map edits_at; /* how often each anchor has been edited */
  bool goes_on;
} freeing;

static oxr_status keep_edit(freeing *self, const oxr_node *node, oxr_kept_edit kept) {
  oxr_arena *arena = self->fixer->arena;
  const char *anchor = oxr_format(arena, "%s", oxr_anchor_of(node)),
             *label = oxr_format(arena, "%s", oxr_node_label(node));
  oxr_model *edited;
  OXR_NEED(anchor && label && (kept.op_type = oxr_format(arena, "%s", node->op_type)));
  int uses = OXR_MAX(oxr_map_get(&self->edits_at, anchor), 0);
  if ((size_t)uses >= self->sizes->dims.count) return OXR_OK;
  OXR_TRY(oxr_map_put(arena, &self->edits_at, anchor, uses + 1));
  OXR_PUSH(arena, kept.edit.anchors, anchor);
  if (!uses) OXR_PUSH(arena, kept.labels, label);
  OXR_TRY(
      oxr_edit_model(self->fixer, self->round->arena, self->round->edited, &kept.edit, &edited));
  if (!edited) return OXR_OK;
  OXR_PUSH(arena, self->fixer->edits, kept);
  self->round->edited = edited;
  self->goes_on = true;
  return OXR_OK;
}

static oxr_status remark_on_choice(const freeing *self, oxr_arena *arena, const oxr_node *node) {
  oxr_text text = {.arena = arena};
  oxr_text_add(&text, "several elements of the shape at ");
  oxr_text_node(&text, node);
  oxr_text_add(&text, " equal a frozen size, so it is left; export with sizes that differ");
  return oxr_add_remark(self->fixer->report, OXR_WHY_SIZE_AMBIGUOUS, oxr_text_string(&text));
}

/* Edits the nodes that need it, except those after another such, whose data will change. */
static oxr_status free_foremost(freeing *self, oxr_arena *arena) {
  oxr_size_views views;
  bool *is_after;
  OXR_TRY(oxr_view_sizes(arena, self->round, self->round->edited, self->sizes, &views));
  OXR_NEW(arena, is_after, views.program->values.count);
  self->goes_on = false;
  OXR_EACH (step, views.program->steps) {
    oxr_kept_edit kept = self->pattern;
    bool waits = false, is_ambiguous = false;
    OXR_EACH (input, step->inputs) waits |= *input >= 0 && is_after[*input];
    if (!waits && step->is_live && oxr_node_is(step->node, kept.edit.rewrite->operators))
      OXR_TRY(oxr_plan_thaw(self->fixer->arena, &views, step, &kept.edit, &is_ambiguous));
    if (is_ambiguous) OXR_TRY(remark_on_choice(self, arena, step->node));
    if (kept.edit.shape.count) OXR_TRY(keep_edit(self, step->node, kept));
    OXR_EACH (output, step->outputs)
      if (*output >= 0) is_after[*output] = waits || is_ambiguous || kept.edit.shape.count;
  }
  return OXR_OK;
}

oxr_status oxr_free_sizes(oxr_fixer *fixer, oxr_round *round, const oxr_draft_finding *fault,
                          const oxr_rewrite *rewrite, bool *is_found) {
  freeing self = {fixer, round, {{rewrite}, fault->reason}, .goes_on = true};
  const oxr_model *before = round->edited;
  const oxr_report *comparison;
  size_t earlier = fixer->edits.count;
  oxr_arena *scratch;
  OXR_NEW(fixer->arena, self.sizes, 1);
  OXR_TRY(oxr_find_frozen_sizes(fixer, round, fault, self.sizes));
  self.pattern.old_inputs = self.sizes->old;
  self.pattern.frozen = self.sizes;
  OXR_TRY(oxr_arena_in(round->arena, &scratch));
  while (self.goes_on) {
    OXR_TRY(free_foremost(&self, scratch));
    oxr_arena_free(scratch);
  }
  if (fixer->edits.count == earlier) return OXR_OK;
  OXR_TRY(oxr_compare_exactly(fixer, scratch, before, round->edited, self.sizes->old, false,
                              &comparison));
  *is_found = comparison->verdict == OXR_VERDICT_OK;
  if (*is_found) return OXR_OK;
  fixer->edits.count = earlier;
  round->edited = before;
  return OXR_OK;
}
