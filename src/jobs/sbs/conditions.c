/* The conditions under which a region differs although it agreed on every input that was tried. */
#include "jobs/sbs/probing.h"
#include "tensor/describe.h"

/* Each test is a few small sessions. Goals beyond these are kept untested. */
enum { MOST_TESTS = 8 };
enum { LARGE_INTEGER = 1 << 24 };

/* The integer operands of these operators only arrange elements. An edit that leaves the result the
 * same at several sizes is another way to write them. */
static const char ARRANGING[] = "Reshape Expand Squeeze Unsqueeze Slice Split Tile Pad Gather "
                                "Concat CumSum Resize";

static const oxr_node_comparison *region_of(const oxr_goal *goal) { return goal->owner; }

/* Pushes a region's inputs past the goal's threshold, by shifting and by scaling them. It is
 * harmless if some of those inputs passed it, and the candidate agreed on each. */
static oxr_status test_region(oxr_arena *arena, const oxr_scope *scope, const oxr_goal *goal,
                              bool *harmless) {
  const oxr_node_comparison *region = region_of(goal);
  int measured = goal->threshold.value;
  const oxr_region *own =
      goal->side == OXR_CANDIDATE_SIDE ? &region->candidate : &region->reference;
  int only = oxr_ids_find(&own->boundary, measured) < 0 ? -1
             : goal->side == OXR_CANDIDATE_SIDE         ? scope->links[measured].partner
                                                        : measured;
  double number = goal->direction * goal->threshold.number, gap = 2 * (number - goal->first) + 1,
         factor = 4 * fmax(1, fabs(number) / fmax(fabs(goal->first), 1));
  const oxr_push pushes[] = {{only, 1, goal->direction * gap}, {only, factor}, {only, -factor}};
  oxr_execution *run;
  OXR_TRY(oxr_fetch_boundary(arena, scope, region, &run));
  *harmless = false;
  for (size_t i = 0; i < OXR_COUNT(pushes); i++) {
    const oxr_tensor *expected, *got, *pushed;
    OXR_TRY(oxr_run_region(arena, scope, region, goal->side, run->values, pushes[i], measured,
                           &pushed));
    if (!pushed || !oxr_is_real(pushed->dtype)) continue;
    oxr_summary range = oxr_summarize(pushed);
    if (!((goal->direction > 0 ? range.max : -range.min) > number)) continue;
    OXR_TRY(oxr_run_region(arena, scope, region, OXR_REFERENCE_SIDE, run->values, pushes[i],
                           region->partner, &expected));
    if (!expected || !oxr_is_finite(expected)) continue;
    OXR_TRY(oxr_run_region(arena, scope, region, OXR_CANDIDATE_SIDE, run->values, pushes[i],
                           region->value, &got));
    *harmless = got && oxr_comparable(expected, got);
    if (*harmless) {
      oxr_comparison sums = oxr_compare(expected, got, OXR_FOR_JUDGEMENT);
      /* One element past the threshold is enough to differ. */
      *harmless = oxr_relative_error(&sums) <= OXR_BEYOND_ROUNDING &&
                  oxr_peak_error(&sums) <= OXR_BEYOND_ROUNDING;
    }
    if (!*harmless) break;
  }
  return OXR_OK;
}

/* Whether two goals are the same difference in two layers. */
static bool is_like(const oxr_goal *a, const oxr_goal *b) {
  return a->side == b->side && oxr_same_threshold(&a->threshold, &b->threshold) &&
         oxr_equal(a->threshold.step->node->op_type, b->threshold.step->node->op_type) &&
         region_of(a)->candidate.steps.count == region_of(b)->candidate.steps.count &&
         region_of(a)->reference.steps.count == region_of(b)->reference.steps.count;
}

oxr_status oxr_drop_harmless_goals(const oxr_scope *scope, oxr_prober *prober) {
  const oxr_goal *tested[MOST_TESTS];
  size_t count = 0;
  OXR_EACH (goal, prober->goals) {
    /* Only a rewrite can have a threshold of its own and still be the same function. */
    if (goal->is_dropped || !goal->owner || goal->threshold.measure != OXR_OF_ELEMENTS ||
        region_of(goal)->relation == OXR_EDITED || oxr_node_is(goal->threshold.step->node, "Cast"))
      continue;
    size_t like = 0;
    while (like < count && !is_like(tested[like], goal)) like++;
    if (like < count) goal->is_dropped = tested[like]->is_dropped;
    if (like < count || count == MOST_TESTS) continue;
    oxr_arena scratch = {0};
    oxr_status status = test_region(&scratch, scope, goal, &goal->is_dropped);
    oxr_arena_free(&scratch);
    OXR_TRY(status);
    tested[count++] = goal;
  }
  return OXR_OK;
}

static oxr_status add_note(oxr_scope *scope, const oxr_node_comparison *region,
                           const oxr_step *step, oxr_text *text, const void *cause) {
  oxr_report *report = scope->locator->report;
  oxr_draft_finding note =
      oxr_new_finding(OXR_WHY_UNREACHED_DIFFERENCE, false, oxr_keep_text(report, text));
  OXR_NEED(note.message);
  note.cause = cause;
  OXR_TRY(oxr_blame_node(&report->arena, &note, step->node));
  OXR_PUSH(&report->arena, note.values, region->value);
  return oxr_merge_finding(&report->arena, &scope->findings, &note);
}

static oxr_status note_goal(oxr_scope *scope, const oxr_goal *goal, const void *cause) {
  const oxr_threshold *threshold = &goal->threshold;
  bool is_own = goal->side == OXR_CANDIDATE_SIDE, above = goal->direction > 0;
  const oxr_program *program = (is_own ? &scope->candidate : &scope->reference)->program;
  oxr_text text = {.arena = scope->arena};
  oxr_text_add(&text, "it differs from the reference where %s'", is_own ? "" : "the reference's ");
  oxr_text_safe(&text, oxr_value_at(program, threshold->value)->name);
  if (threshold->measure == OXR_OF_LENGTH)
    oxr_text_add(&text, "' is longer than %.0f along axis %d; the greatest length reached is %.0f",
                 threshold->number, (int)threshold->axis, goal->best);
  else
    oxr_text_add(&text, "' is %s %.10g; the %s value reached is %.3g", above ? "above" : "below",
                 threshold->number, above ? "largest" : "smallest", goal->direction * goal->best);
  const oxr_step *step =
      is_own ? threshold->step : oxr_producer(scope->candidate.program, region_of(goal)->value);
  return add_note(scope, region_of(goal), step, &text, cause);
}

/* Whether an input might pass the goal. A measure that no probe moved is taken to be constant. */
static bool is_open(const oxr_prober *prober, const oxr_goal *goal) {
  bool is_float = !oxr_node_is(goal->threshold.step->node, "Cast Gather Slice");
  bool explored = prober->tried && (prober->all_sizes_moved || is_float);
  /* Sizes and ids do not reach the end of a 32-bit integer. */
  bool is_too_far = fabs(goal->threshold.number) >= INT32_MAX && fabs(goal->best) < LARGE_INTEGER;
  return !goal->is_dropped && goal->owner && !oxr_is_reached(goal) && !is_too_far &&
         (goal->best > goal->first || goal->group >= 0 ||
          (!explored && !oxr_node_is(goal->threshold.step->node, "Cast")));
}

static oxr_status note_edited_integer(oxr_scope *scope, const oxr_prober *prober,
                                      const oxr_node_comparison *region) {
  const oxr_program *program = scope->candidate.program;
  if (region->relation != OXR_EDITED || region->edited_constant < 0 ||
      region->status != OXR_AGREES || !oxr_value_at(program, region->value)->is_live ||
      oxr_value_at(program, region->value)->is_fixed)
    return OXR_OK;
  const oxr_value *constant = oxr_value_at(program, region->edited_constant);
  const oxr_step *step = oxr_producer(program, region->value);
  bool has_goal = false, only_axes = oxr_node_is(step->node, "Squeeze Unsqueeze CumSum") ||
                                     oxr_mentions(step->node->op_type, "reduce");
  OXR_EACH (goal, prober->goals) has_goal |= goal->owner == region;
  if (has_goal || only_axes || !constant->constant || !oxr_is_integer(constant->constant->dtype) ||
      (prober->all_sizes_moved && oxr_node_is(step->node, ARRANGING)))
    return OXR_OK;
  oxr_text text = {.arena = scope->arena};
  oxr_text_add(&text, "its constant ");
  oxr_text_tensor(&text, constant->constant);
  oxr_text_add(&text, " is not the reference's, though no input was found on which that shows");
  return add_note(scope, region, step, &text, step->node->op_type);
}

static oxr_status note_edited_trees(oxr_scope *scope, const oxr_step *step) {
  const oxr_node_comparison *region = NULL;
  OXR_EACH (output, step->outputs) {
    const oxr_node_comparison *own = *output < 0 ? NULL : scope->links[*output].comparison;
    if (own && own->status != OXR_AGREES) return OXR_OK;
    if (own && !own->identical) region = own;
  }
  if (!region) return OXR_OK;
  oxr_text text = {.arena = scope->arena};
  oxr_text_add(&text,
               "its trees are not the reference's, though no input was found on which that shows");
  return add_note(scope, region, step, &text, step->node->op_type);
}

oxr_status oxr_note_unreached(oxr_scope *scope, const oxr_prober *prober) {
  OXR_EACH (goal, prober->goals) {
    bool is_nearest = is_open(prober, goal);
    const oxr_goal *first_like = goal;
    OXR_EACH (other, prober->goals) {
      if (!is_nearest || !is_open(prober, other)) continue;
      is_nearest = other->owner != goal->owner || other->direction != goal->direction ||
                   goal->direction * (other->threshold.number - goal->threshold.number) >= 0;
      if (other < first_like && is_like(other, goal)) first_like = other;
    }
    if (is_nearest) OXR_TRY(note_goal(scope, goal, first_like));
  }
  for (size_t value = 0; value < scope->candidate.program->values.count; value++)
    if (scope->links[value].comparison)
      OXR_TRY(note_edited_integer(scope, prober, scope->links[value].comparison));
  OXR_EACH (step, scope->candidate.program->steps)
    if (prober->trees_differ && step->is_live && oxr_is_tree_ensemble(step->node))
      OXR_TRY(note_edited_trees(scope, step));
  return OXR_OK;
}
