/* Turns a smallest part into a finding, and finds the other places that have its fault. */
#include "base/sort.h"
#include "locate/black_box/search.h"
#include "reduce/reproducer.h"
#include "tensor/describe.h"

#include <float.h>

static const oxr_step *step_at(const oxr_engine_search *self, int step) {
  return &self->reducer.program->steps.items[step];
}

static oxr_status add_nodes(oxr_engine_search *self, oxr_draft_finding *finding,
                            const oxr_ids *steps) {
  OXR_EACH (step, *steps)
    OXR_TRY(oxr_blame_node(self->lasting, finding, step_at(self, *step)->node));
  /* Without its last step the pattern is gone, and the others may have faults of their own. */
  self->is_blamed[steps->items[steps->count - 1]] = true;
  return OXR_OK;
}

static void text_operands(oxr_text *text, oxr_arena *arena, const oxr_segment *segment) {
  const oxr_program *program = segment->program;
  const oxr_step *step = &program->steps.items[*segment->steps.items];
  oxr_tensor **values = oxr_allocate(arena, program->values.count, sizeof(oxr_tensor *));
  if (!values) return;
  OXR_EACH (input, step->inputs)
    if (*input >= 0) values[*input] = (oxr_tensor *)oxr_segment_input(segment, *input);
  oxr_text_operands(text, program, step, values);
}

static oxr_reason describe_failure(oxr_text *text, const oxr_segment *segment,
                                   const oxr_attempt *attempt) {
  bool is_alone = segment->steps.count == 1;
  oxr_text_add(text, is_alone ? "it " : "each of these nodes runs alone, but their sequence ");
  if (attempt->hangs)
    oxr_text_add(text, "hangs the runtime: %s", attempt->cause.message);
  else
    oxr_text_attempt(text, attempt);
  if (attempt->outcome != OXR_REFUSED) return oxr_failure_reason(attempt->outcome);
  return is_alone ? OXR_WHY_UNSUPPORTED : OXR_WHY_OPTIMIZER_FAILS;
}

static oxr_status confirm(oxr_engine_search *self, oxr_arena *arena, const oxr_engine_part *part,
                          bool *confirmed) {
  oxr_reproducer reproducer = {OXR_DOES_NOT_RUN};
  const oxr_segment *segment = &reproducer.segment;
  oxr_attempt attempt, right;
  oxr_segment_ruling judged = {0};
  oxr_text text = {.arena = self->lasting};
  oxr_draft_finding finding = oxr_new_finding(OXR_NO_REASON, true, NULL);
  const char *obstacle;
  OXR_TRY(oxr_cut_part(self, arena, &part->steps, &reproducer.segment, confirmed));
  if (!*confirmed) return OXR_OK;
  OXR_TRY(oxr_run_segment(self->target, arena, segment, 0, &attempt));
  if (!attempt.outcome) {
    OXR_TRY(oxr_ask_evaluator(self->evaluator, arena, segment, attempt.results, &judged));
    OXR_TRY(oxr_excuse_inner_rounding(self->evaluator, self->target, arena, segment,
                                      attempt.results, &judged));
  }
  *confirmed = part->result == OXR_PART_FAILS ? attempt.outcome != OXR_RAN
                                              : judged.ruling.grade == OXR_WRONG;
  if (!*confirmed) return OXR_OK;
  if (attempt.outcome) {
    finding.reason = describe_failure(&text, segment, &attempt);
    if (self->seeks_failures) {
      oxr_text_add(&text, "\nthat is in its default precision, which its setting %s ends",
                   self->target->engine->exact_setting);
      reproducer.symptom = OXR_DIFFERS_WHEN_OPTIMIZED;
      reproducer.tolerance = FLT_MAX;
    }
    OXR_TRY(oxr_evaluate_segment(self->evaluator, arena, segment, &right, &obstacle));
    if (!obstacle) reproducer.expected = (const oxr_tensor *const *)right.results;
  } else {
    bool is_kernel = segment->steps.count == 1;
    finding.reason = is_kernel ? OXR_WHY_WRONG_KERNEL : OXR_WHY_WRONG_FUSION;
    finding.error = judged.ruling.error;
    oxr_text_add(&text, is_kernel ? "the runtime's kernel is wrong on these inputs\n"
                                  : "the runtime fuses these nodes wrongly; with any one of them "
                                    "cut off, the rest are right\n");
    oxr_text_worst(&text, &judged, attempt.results, "where the float64 evaluator has");
    reproducer.symptom = OXR_DIFFERS_FROM_EXPECTED;
    reproducer.expected = (const oxr_tensor *const *)judged.expected;
    /* An engine that reads stray memory is off by another amount each time. */
    const oxr_summary range = oxr_summarize(judged.expected[judged.result]);
    reproducer.tolerance =
        fmin(judged.ruling.sums.largest_difference, fmax(range.max, -range.min)) / 2;
  }
  if (segment->steps.count == 1 && !oxr_subgraph(step_at(self, *part->steps.items)->node, 0))
    text_operands(&text, arena, segment);
  OXR_NEED(finding.message = oxr_text_string(&text));
  OXR_TRY(add_nodes(self, &finding, &segment->steps));
  OXR_TRY(oxr_keep_reproducer(self->target, self->lasting, self->reproducers, &reproducer,
                              &finding.reproducer));
  OXR_PUSH(self->lasting, self->findings, finding);
  return OXR_OK;
}

oxr_status oxr_blame_part(oxr_engine_search *self, const oxr_engine_part *part, bool *confirmed) {
  oxr_arena scratch = {0};
  oxr_status status = confirm(self, &scratch, part, confirmed);
  oxr_arena_free(&scratch);
  return status;
}

/* Follows the pattern's wires back from `last`. `found` is empty if the operators differ. */
static oxr_status match_pattern(const oxr_engine_search *self, const oxr_ids *pattern, int last,
                                oxr_ids *found) {
  const oxr_program *program = self->reducer.program;
  int *images;
  OXR_NEW(self->reducer.arena, images, pattern->count);
  for (size_t i = 0; i < pattern->count; i++) images[i] = i + 1 == pattern->count ? last : -1;
  *found = (oxr_ids){0};
  for (size_t i = pattern->count; i-- > 0;) {
    const oxr_step *own = step_at(self, pattern->items[i]);
    if (images[i] < 0 || !oxr_equal(own->node->op_type, step_at(self, images[i])->node->op_type))
      return OXR_OK;
    for (size_t at = 0; at < own->node->inputs.count; at++) {
      int from = oxr_operand(own, at), other = oxr_operand(step_at(self, images[i]), at);
      int place = from < 0 ? -1 : oxr_ids_find(pattern, oxr_value_at(program, from)->producer);
      if (place >= 0) images[place] = other < 0 ? -1 : oxr_value_at(program, other)->producer;
    }
  }
  for (size_t i = 0; i < pattern->count; i++)
    OXR_TRY(oxr_ids_add_once(self->reducer.arena, found, images[i]));
  oxr_sort_ints(found->items, found->count);
  return OXR_OK;
}

oxr_status oxr_blame_repeats(oxr_engine_search *self, const oxr_engine_part *part) {
  const oxr_program *program = self->reducer.program;
  const char *op_type = step_at(self, part->steps.items[part->steps.count - 1])->node->op_type;
  oxr_engine_parts places = {0};
  for (size_t i = 0; i < program->steps.count; i++) {
    const oxr_step *step = &program->steps.items[i];
    oxr_engine_part place = {0};
    if (!step->is_live || self->is_blamed[i] || !oxr_equal(step->node->op_type, op_type)) continue;
    OXR_TRY(match_pattern(self, &part->steps, (int)i, &place.steps));
    if (place.steps.count) OXR_PUSH(self->reducer.arena, places, place);
  }
  OXR_TRY(oxr_try_parts(self, &places));
  OXR_EACH (place, places)
    if (place->result == part->result)
      OXR_TRY(add_nodes(self, &self->findings.items[self->findings.count - 1], &place->steps));
  return OXR_OK;
}
