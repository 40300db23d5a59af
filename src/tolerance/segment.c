#include "tolerance/segment.h"

#include "tolerance/rules.h"
#include "tolerance/sensitivity.h"

#include <math.h>

/* A tiny error in their input can change their result by a whole step. */
static const char JUMPS[] = "ArgMax ArgMin Cast Ceil DynamicQuantizeLinear Equal Floor Greater "
                            "GreaterOrEqual Hardmax Less LessOrEqual Mod NonZero QuantizeLinear "
                            "Round Sign TopK";

static oxr_status judge_each(const oxr_job_context *reference, const oxr_segment *segment,
                             oxr_tensor *const *expected, oxr_tensor *const *results,
                             oxr_segment_ruling *worst) {
  *worst = (oxr_segment_ruling){.expected = expected};
  for (size_t i = 0; i < segment->wanted.count; i++) {
    int value = segment->wanted.items[i];
    /* A result that no output depends on cannot make the model wrong. */
    if (!oxr_value_at(segment->program, value)->is_live ||
        oxr_tensor_identical(expected[i], results[i]))
      continue;
    const oxr_evidence evidence = {expected[i],
                                   results[i],
                                   OXR_SAME_NODES,
                                   {NULL, segment, value},
                                   {reference, segment, value}};
    oxr_ruling own;
    OXR_TRY(oxr_judge_node(&evidence, &own));
    if (own.grade > worst->ruling.grade ||
        (own.grade == worst->ruling.grade && own.error > worst->ruling.error))
      *worst = (oxr_segment_ruling){own, i, expected};
  }
  return OXR_OK;
}

oxr_status oxr_judge_results(const oxr_segment *segment, oxr_tensor *const *expected,
                             oxr_tensor *const *results, oxr_segment_ruling *worst) {
  return judge_each(NULL, segment, expected, results, worst);
}

oxr_status oxr_evaluate_segment(const oxr_job_context *evaluator, oxr_arena *arena,
                                const oxr_segment *segment, oxr_attempt *attempt,
                                const char **obstacle) {
  oxr_status status = oxr_run_segment(evaluator, arena, segment, 0, attempt);
  *obstacle = NULL;
  if (!attempt->lack && (status || !attempt->outcome)) return status;
  OXR_NEED(*obstacle = oxr_format(arena, "%s%s", attempt->lack ? "" : "the evaluator refuses it: ",
                                  attempt->cause.message));
  return OXR_OK;
}

/* Whether the evaluator can run the segment within the budget. It holds operands and results in
 * float64, unless it only moves them. */
static bool fits_budget(size_t budget, const oxr_segment *segment, oxr_tensor *const *results) {
  bool moves = true;
  OXR_EACH (step, segment->steps) moves &= oxr_is_exact(segment->program->steps.items[*step].node);
  size_t bytes = 0;
  for (size_t i = 0; !moves && i < segment->feeds.count; i++)
    bytes += segment->feeds.items[i].tensor->count * sizeof(double);
  for (size_t i = 0; i < segment->wanted.count; i++)
    bytes += moves ? results[i]->size : results[i]->count * sizeof(double);
  return bytes <= budget;
}

oxr_status oxr_ask_evaluator(const oxr_job_context *evaluator, oxr_arena *arena,
                             const oxr_segment *segment, oxr_tensor *const *results,
                             oxr_segment_ruling *worst) {
  *worst =
      (oxr_segment_ruling){{OXR_NOT_JUDGED, OXR_WHY_NO_SECOND_OPINION, NAN},
                           .obstacle = "in float64 its tensors pass the budget; raise --memory"};
  if (!fits_budget(evaluator->options->memory, segment, results)) return OXR_OK;
  oxr_attempt attempt;
  OXR_TRY(oxr_evaluate_segment(evaluator, arena, segment, &attempt, &worst->obstacle));
  return worst->obstacle ? OXR_OK : judge_each(evaluator, segment, attempt.results, results, worst);
}

/* Makes the segment that computes `result` from the job's values after `step`. */
static oxr_status cut_after(const oxr_job_context *job, oxr_arena *arena,
                            const oxr_segment *segment, int step, int result, oxr_segment *rest) {
  const oxr_program *program = segment->program;
  oxr_segment before = {program, .feeds = segment->feeds, .sized = segment->sized};
  oxr_attempt attempt;
  const char *obstacle;
  *rest = (oxr_segment){program};
  OXR_EACH (value, program->steps.items[step].outputs)
    if (*value >= 0 && *value != result) OXR_PUSH(arena, before.wanted, *value);
  if (!before.wanted.count) return OXR_OK;
  OXR_TRY(oxr_choose_steps(arena, &before));
  OXR_TRY(oxr_evaluate_segment(job, arena, &before, &attempt, &obstacle));
  if (obstacle || !oxr_is_float(attempt.results[0]->dtype)) return OXR_OK;
  OXR_EACH (feed, segment->feeds) OXR_PUSH(arena, rest->feeds, *feed);
  for (size_t i = 0; i < before.wanted.count; i++)
    OXR_PUSH(arena, rest->feeds, (oxr_feed){before.wanted.items[i], attempt.results[i]});
  OXR_PUSH(arena, rest->wanted, result);
  return oxr_choose_steps(arena, rest);
}

static bool feeds_a_jump(const oxr_segment *segment, const oxr_step *step) {
  OXR_EACH (index, segment->steps) {
    const oxr_step *reader = &segment->program->steps.items[*index];
    OXR_EACH (output, step->outputs)
      if (*output >= 0 && oxr_node_is(reader->node, JUMPS) &&
          oxr_ids_find(&reader->inputs, *output) >= 0)
        return true;
  }
  return false;
}

/* Whether the result is right for the values that the engine itself has after `step`. */
static oxr_status follows_from_own_values(const oxr_job_context *evaluator,
                                          const oxr_job_context *engine, oxr_arena *arena,
                                          const oxr_segment *segment, int step, size_t result,
                                          oxr_tensor *const *results, bool *follows) {
  oxr_segment rest;
  oxr_segment_ruling judged;
  OXR_TRY(cut_after(engine, arena, segment, step, segment->wanted.items[result], &rest));
  if (!rest.steps.count) return OXR_OK;
  OXR_TRY(oxr_ask_evaluator(evaluator, arena, &rest, results + result, &judged));
  *follows = judged.ruling.grade != OXR_WRONG && judged.ruling.grade != OXR_NOT_JUDGED;
  return OXR_OK;
}

oxr_status oxr_excuse_inner_rounding(const oxr_job_context *evaluator,
                                     const oxr_job_context *engine, oxr_arena *arena,
                                     const oxr_segment *segment, oxr_tensor *const *results,
                                     oxr_segment_ruling *worst) {
  int result = segment->wanted.items[worst->result];
  OXR_EACH (index, segment->steps) {
    const oxr_step *step = &segment->program->steps.items[*index];
    oxr_segment rest;
    bool explains = false;
    if (worst->ruling.grade != OXR_WRONG || worst->ruling.reason != OXR_WHY_VALUE_DIFFERS) break;
    /* No engine rounds these, and a nudge would move every tie of the next quantizer. */
    if (oxr_node_is(step->node, "DequantizeLinear")) continue;
    OXR_TRY(cut_after(evaluator, arena, segment, *index, result, &rest));
    const oxr_evidence evidence = {worst->expected[worst->result],
                                   results[worst->result],
                                   OXR_SAME_NODES,
                                   {NULL, segment, result},
                                   {evaluator, &rest, result}};
    OXR_TRY(oxr_test_sensitivity(&evidence, &worst->ruling, &explains));
    if (!explains && feeds_a_jump(segment, step))
      OXR_TRY(follows_from_own_values(evaluator, engine, arena, segment, *index, worst->result,
                                      results, &explains));
    if (explains) oxr_rule(&worst->ruling, OXR_EXPECTED_LOSS, OXR_WHY_ILL_CONDITIONED);
  }
  return OXR_OK;
}

void oxr_text_worst(oxr_text *text, const oxr_segment_ruling *worst, oxr_tensor *const *results,
                    const char *where) {
  oxr_text_difference(text, &worst->ruling, worst->expected[worst->result], results[worst->result],
                      where);
}
