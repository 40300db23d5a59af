#include "jobs/check/optimizer_search.h"

#include "findings/page_data.h"

enum { MOST_GROWTHS = 3 };

/* While the subgraph shrinks, a difference below this share of the first one is rounding, not the
 * fault. */
static const double SAME_FAULT = 1e-2;

static oxr_status blame_steps(oxr_checker *checker, oxr_draft_finding *finding,
                              const oxr_ids *steps) {
  OXR_EACH (step, *steps)
    OXR_TRY(oxr_blame_node(checker->arena, finding, checker->program->steps.items[*step].node));
  return OXR_OK;
}

static oxr_status blame_inside(const oxr_optimizer_search *self, oxr_draft_finding *finding,
                               const oxr_node *node) {
  if (oxr_ids_find(&self->inner_nodes, node->origin->index) >= 0)
    OXR_TRY(oxr_blame_node(self->checker->arena, finding, node));
  const oxr_graph *body;
  for (size_t i = 0; (body = oxr_subgraph(node, i)); i++)
    OXR_EACH (inner, body->nodes) OXR_TRY(blame_inside(self, finding, inner));
  return OXR_OK;
}

static bool is_optimizer_fault(const oxr_draft_finding *finding) {
  return finding->stage == OXR_OPTIMIZERS && finding->is_fault;
}

/* Returns an earlier fault that shares some of these nodes, and whose cure this one completes; or
 * NULL. */
static oxr_draft_finding *overlapping(const oxr_checker *checker, const oxr_ids *steps) {
  OXR_EACH (finding, checker->findings)
    OXR_EACH (node, finding->nodes)
      OXR_EACH (step, *steps)
        if (is_optimizer_fault(finding) && *node == checker->program->steps.items[*step].node)
          return finding;
  return NULL;
}

/* Reduces `steps` to one fault if they hold two side by side; the next round finds the other.
 * Several optimizers may rewrite one pattern in turn, or each have a fault of its own. */
static oxr_status keep_one_fault(oxr_optimizer_search *self, oxr_arena *arena, oxr_ids *steps,
                                 bool *narrowed) {
  oxr_ids one = {0}, rest = {0};
  oxr_part part;
  OXR_EACH (step, *steps) OXR_PUSH(arena, one, *step);
  OXR_TRY(oxr_shrink_part(self, &(oxr_names){0}, &one));
  OXR_EACH (step, *steps)
    if (oxr_ids_find(&one, *step) < 0) OXR_PUSH(arena, rest, *step);
  OXR_TRY(oxr_open_part(self, arena, &rest, &part));
  OXR_TRY(oxr_part_shows(self, &part, NULL, (oxr_names){0}, narrowed));
  if (*narrowed) *steps = one;
  return OXR_OK;
}

static oxr_status report_fault(oxr_optimizer_search *self, oxr_arena *arena, const oxr_part *first,
                               oxr_ids steps, double whole_error) {
  oxr_checker *checker = self->checker;
  oxr_cure cure;
  oxr_part part;
  oxr_optimized_part optimized;
  OXR_TRY(oxr_find_cure(self, first, &cure));
  OXR_TRY(oxr_shrink_part(self, &cure.passes, &steps));
  bool narrowed = false;
  if (cure.passes.count > 1) OXR_TRY(keep_one_fault(self, arena, &steps, &narrowed));
  OXR_TRY(oxr_open_part(self, arena, &steps, &part));
  if (narrowed) return report_fault(self, arena, &part, steps, whole_error);
  OXR_TRY(oxr_optimize_part(self, arena, &part, NULL, (oxr_names){0}, &optimized));
  self->found = optimized.shows;
  self->in_doubt |= !optimized.shows;
  if (!optimized.shows) return OXR_OK;
  oxr_draft_finding *finding = overlapping(checker, &steps);
  if (finding) {
    OXR_TRY(blame_steps(checker, finding, &steps));
    return oxr_add_cure(checker, finding, &cure);
  }
  const oxr_attempt *attempt = &optimized.compiled.attempt;
  oxr_text text = {.arena = arena};
  if (attempt->outcome) {
    oxr_text_add(&text, "it runs without the runtime's optimizations%s, but with them it ",
                 self->where);
    oxr_text_attempt(&text, attempt);
  } else {
    oxr_text_add(&text, "the runtime's optimizations change the result%s\n", self->where);
    oxr_text_worst(&text, &optimized.worst, attempt->results, "where without them it is");
  }
  /* The effects measured for earlier faults included this one, so they no longer hold. */
  OXR_EACH (earlier, checker->findings)
    if (is_optimizer_fault(earlier)) earlier->effect = NAN;
  OXR_TRY(oxr_add_to_stage(checker, OXR_OPTIMIZERS, true,
                           attempt->outcome ? OXR_WHY_OPTIMIZER_FAILS
                                            : OXR_WHY_OPTIMIZER_CHANGES_RESULT,
                           NULL, &text, &finding));
  OXR_EACH (step, steps)
    OXR_TRY(blame_inside(self, finding, checker->program->steps.items[*step].node));
  OXR_TRY(blame_steps(checker, finding, &steps));
  if (!attempt->outcome) {
    size_t worst = optimized.worst.result;
    finding->error = optimized.worst.ruling.error;
    finding->effect = whole_error;
    OXR_TRY(oxr_add_error_map(
        checker->report, oxr_value_at(checker->program, part.segment.wanted.items[worst])->name,
        part.plain[worst], attempt->results[worst]));
  }
  OXR_TRY(oxr_add_cure(checker, finding, &cure));
  return oxr_attach_reproducer(
      checker, finding,
      (oxr_reproducer){OXR_DIFFERS_WHEN_OPTIMIZED, part.segment,
                       (const oxr_tensor *const *)part.plain,
                       optimized.worst.ruling.sums.largest_difference / 2});
}

oxr_status oxr_note_rounding(oxr_optimizer_search *self, const oxr_part *part,
                             const oxr_optimized_part *optimized, const oxr_ruling *ruling) {
  double error = optimized->worst.ruling.error;
  if (*self->where || (self->note.message && self->note.error >= error)) return OXR_OK;
  bool quantized = oxr_is_quantization(ruling->reason);
  oxr_text text = {.arena = self->reducer.arena};
  oxr_text_add(&text, "the runtime's optimizations change the result by %s\n",
               quantized                       ? "what quantization explains, a step or so"
               : ruling->grade == OXR_ACCURATE ? "making it more accurate"
                                               : "no more than rounding its inputs does");
  oxr_text_worst(&text, &optimized->worst, optimized->compiled.attempt.results,
                 "where without them it is");
  self->note =
      oxr_new_finding(quantized ? OXR_WHY_OPTIMIZER_QUANTIZATION : OXR_WHY_OPTIMIZER_ROUNDING,
                      false, oxr_text_string(&text));
  self->note.error = error;
  OXR_NEED(self->note.message);
  return blame_steps(self->checker, &self->note, &part->segment.steps);
}

/* Judges the pieces between quantizers on their own, since the nodes after a quantizer can amplify
 * a difference of one step. Some pieces are rewritten only together with the one before. They are
 * then tried from the start, and the first that differs decides. */
static oxr_status try_pieces(oxr_optimizer_search *self, oxr_arena *arena, const oxr_part *part,
                             double whole_error, bool *explained) {
  self->in_pieces = true;
  for (int from_the_start = 0; from_the_start < 2 && !*explained; from_the_start++) {
    oxr_regions pieces;
    OXR_TRY(oxr_cut_at_quantizers(arena, part, from_the_start, &pieces));
    OXR_EACH (piece, pieces) {
      bool differs = false;
      if (!self->found && !(from_the_start && *explained))
        OXR_TRY(oxr_try_steps(self, arena, piece, whole_error, &differs));
      *explained |= differs;
    }
  }
  self->in_pieces = false;
  return OXR_OK;
}

oxr_status oxr_try_steps(oxr_optimizer_search *self, oxr_arena *arena, const oxr_ids *steps,
                         double whole_error, bool *differs) {
  oxr_part part;
  oxr_optimized_part optimized;
  self->threshold = 0;
  OXR_TRY(oxr_open_part(self, arena, steps, &part));
  OXR_TRY(oxr_optimize_part(self, arena, &part, NULL, (oxr_names){0}, &optimized));
  const oxr_attempt *attempt = &optimized.compiled.attempt;
  *differs = attempt->outcome || optimized.worst.ruling.grade != OXR_ACCURATE;
  if (!*differs) return OXR_OK;
  bool explained = false;
  if (!attempt->outcome && !self->in_pieces)
    OXR_TRY(try_pieces(self, arena, &part, whole_error, &explained));
  if (explained) return OXR_OK;
  if (!optimized.shows) return oxr_note_rounding(self, &part, &optimized, &optimized.worst.ruling);
  oxr_segment_ruling second = {{OXR_WRONG}};
  if (!attempt->outcome)
    OXR_TRY(oxr_ask_evaluator(&self->checker->evaluator, arena, &part.segment, attempt->results,
                              &second));
  bool unknown =
      second.ruling.grade == OXR_NOT_JUDGED || second.ruling.grade == OXR_NO_RIGHT_ANSWER;
  if (!unknown && second.ruling.grade != OXR_WRONG)
    return oxr_note_rounding(self, &part, &optimized, &second.ruling);
  if (unknown && optimized.worst.ruling.error < OXR_BEYOND_ROUNDING) {
    self->in_doubt = true;
    return OXR_OK;
  }
  if (!attempt->outcome) self->threshold = fmin(optimized.worst.ruling.error, 1) * SAME_FAULT;
  oxr_ids copy = {0};
  OXR_EACH (step, *steps) OXR_PUSH(arena, copy, *step);
  return report_fault(self, arena, &part, copy, whole_error);
}

/* Tries a region, and grows it if nothing differs: a rewrite may depend on nodes beside those that
 * it changes. */
static oxr_status try_region(oxr_optimizer_search *self, oxr_ids steps, int growths,
                             double whole_error, bool *differs) {
  *differs = false;
  for (int growth = 0; growth <= growths && !*differs; growth++) {
    oxr_arena scratch = {0};
    oxr_status status = oxr_grow_subgraph(&self->reducer, false, &steps);
    for (int i = 0; !status && i < growth; i++)
      status = oxr_grow_subgraph(&self->reducer, true, &steps);
    if (!status) status = oxr_try_steps(self, &scratch, &steps, whole_error, differs);
    oxr_arena_free(&scratch);
    OXR_TRY(status);
  }
  return OXR_OK;
}

oxr_status oxr_search_optimizers(oxr_optimizer_search *self, const oxr_segment *whole,
                                 const oxr_attempt *attempt, double error) {
  oxr_regions regions = {0};
  bool settled = false, differs = false, any = !self->checker->quantizes;
  self->threshold = fmin(error, 1) * SAME_FAULT;
  if (!attempt->outcome) OXR_TRY(oxr_find_suspects(self, attempt->results, &regions, &settled));
  OXR_EACH (region, regions) {
    if (!self->found) OXR_TRY(try_region(self, *region, MOST_GROWTHS, error, &differs));
    any |= differs;
  }
  /* Finding no region settles nothing by itself, since the locator allows quantization far more
   * error than a rewrite should add. */
  if (self->found || (settled && (any || !regions.count))) return OXR_OK;
  oxr_ids steps = {0};
  OXR_EACH (step, whole->steps) OXR_PUSH(self->reducer.arena, steps, *step);
  self->threshold = fmin(error, 1) * SAME_FAULT;
  OXR_TRY(oxr_shrink_part(self, &(oxr_names){0}, &steps));
  OXR_TRY(try_region(self, steps, 0, error, &differs));
  self->in_doubt |= attempt->outcome && !self->found;
  return OXR_OK;
}
