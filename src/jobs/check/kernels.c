/* Compares one node's kernel with the float64 evaluator. */
#include "findings/page_data.h"
#include "jobs/check/survey.h"
#include "model/describe.h"
#include "tensor/describe.h"

/* In a narrow type, an error that rounding explains gets a note from this many times the limit. */
static const double NOTABLE_LIMITS = 4;

oxr_status oxr_examine_kernel(oxr_visit *visit, oxr_segment_ruling *judged) {
  const oxr_checker *checker = visit->checker;
  OXR_TRY(oxr_ask_evaluator(&checker->evaluator, visit->scratch, &visit->segment, visit->results,
                            judged));
  bool suspect =
      judged->ruling.grade == OXR_WRONG || judged->ruling.reason == OXR_WHY_ILL_CONDITIONED;
  if (!suspect || !oxr_engine_has(checker->job->engine, OXR_KEEPS_WIDE_RESULTS)) return OXR_OK;
  /* Rerun the node alone. Inside a segment, its kernel may have read other values than the ones
   * that were fetched. */
  oxr_attempt alone;
  OXR_TRY(oxr_run_segment(checker->job, visit->scratch, &visit->segment, 0, &alone));
  bool same = true;
  for (size_t i = 0; !alone.outcome && i < visit->segment.wanted.count; i++)
    same &= oxr_tensor_identical(alone.results[i], visit->results[i]);
  if (same) return OXR_OK;
  return oxr_ask_evaluator(&checker->evaluator, visit->scratch, &visit->segment, alone.results,
                           judged);
}

/* Writes the mean and spread of the first input. If it is as large as the result, only the row with
 * the worst element counts. */
static void describe_spread(oxr_text *text, const oxr_visit *visit,
                            const oxr_segment_ruling *judged) {
  int value = oxr_operand(visit->step, 0);
  const oxr_tensor *input = value < 0 ? NULL : visit->values[value];
  if (!input || !oxr_is_float(input->dtype) || input->count < 2 || !oxr_is_finite(input)) return;
  bool by_row =
      input->count == visit->results[judged->result]->count && input->dims[input->rank - 1] > 1;
  size_t count = by_row ? (size_t)input->dims[input->rank - 1] : input->count,
         first = by_row ? judged->ruling.at / count * count : 0;
  double mean = 0, squares = 0;
  for (size_t i = 0; i < count; i++) mean += oxr_tensor_at(input, first + i) / (double)count;
  for (size_t i = 0; i < count; i++) squares += pow(oxr_tensor_at(input, first + i) - mean, 2);
  oxr_text_add(text, "\n%s has the mean %.5g and a spread (standard deviation) of %.2g",
               by_row && count < input->count ? "that row of input 0" : "input 0", mean,
               sqrt(squares / (double)count));
}

static void describe(oxr_text *text, const oxr_visit *visit, const oxr_segment_ruling *judged) {
  oxr_reason reason = judged->ruling.reason;
  if (reason == OXR_WHY_ILL_CONDITIONED || reason == OXR_WHY_LOOP_ROUNDING) {
    oxr_text_add(text, "ill-conditioned: the result is off by %.3g%%, %s",
                 100 * judged->ruling.error,
                 oxr_subgraph(visit->step->node, 0)
                     ? "as the rounding of its iterations adds up"
                     : "and the last bit of its inputs moves it about as much");
    describe_spread(text, visit, judged);
    return;
  }
  if (judged->ruling.grade != OXR_WRONG) {
    oxr_text_ruling(text, &judged->ruling, "");
    return;
  }
  oxr_text_add(text, "the runtime's kernel is wrong on these inputs\n");
  oxr_text_worst(text, judged, visit->results, "where the float64 evaluator has");
  if (isfinite(judged->ruling.error) && judged->ruling.good_error > 0)
    oxr_text_add(text, "\na good kernel would have a relative error of about %.1g",
                 judged->ruling.good_error);
  oxr_text_operands(text, visit->program, visit->step, visit->values);
  if (judged->ruling.sums.count &&
      oxr_mentions(visit->step->node->op_type, "norm reduce sum softmax average"))
    describe_spread(text, visit, judged);
}

static oxr_node_status status_of(const oxr_visit *visit, const oxr_segment_ruling *judged) {
  const oxr_ruling *ruling = &judged->ruling;
  if (ruling->grade == OXR_WRONG) return OXR_NODE_WRONG;
  if (ruling->grade == OXR_NOT_JUDGED) return OXR_NODE_UNCHECKED;
  if (ruling->grade == OXR_NO_RIGHT_ANSWER) return OXR_NODE_UNDEFINED;
  if (ruling->grade != OXR_EXPECTED_LOSS || !oxr_is_rounding(ruling->reason)) return OXR_NODE_RIGHT;
  double limit = oxr_rounding_limit(oxr_roundoff(visit->results[judged->result]->dtype));
  return ruling->error > fmax(OXR_ACCUMULATED_ROUNDING, NOTABLE_LIMITS * limit) ? OXR_NODE_NOTED
                                                                                : OXR_NODE_RIGHT;
}

oxr_draft_finding *oxr_finding_on_kernel(const oxr_checker *checker, const oxr_node *node,
                                         bool is_fault) {
  OXR_EACH (finding, checker->findings)
    if (finding->stage == OXR_KERNELS && !oxr_is_failure(finding->reason) &&
        finding->is_fault == is_fault && oxr_equal(finding->nodes.items[0]->op_type, node->op_type))
      return finding;
  return NULL;
}

double oxr_beyond_rounding(const oxr_tensor *expected) {
  if (!oxr_is_float(expected->dtype)) return 0;
  oxr_summary summary = oxr_summarize(expected);
  return OXR_PEAK_FACTOR * oxr_rounding_limit(oxr_roundoff(expected->dtype)) *
         fmax(fmax(summary.max, -summary.min), 0);
}

oxr_status oxr_report_kernel(oxr_visit *visit, const oxr_segment_ruling *judged) {
  oxr_checker *checker = visit->checker;
  const oxr_node *node = visit->step->node;
  oxr_node_status *status = &checker->statuses[node->origin->index], now = status_of(visit, judged);
  bool is_fault = now == OXR_NODE_WRONG;
  *status = OXR_MAX(*status, now);
  visit->is_wrong |= is_fault;
  if (judged->ruling.grade == OXR_ACCURATE && isfinite(judged->ruling.error) &&
      judged->ruling.error <= oxr_rounding_limit(judged->ruling.good_error))
    checker->worst_kernel_error = fmax(checker->worst_kernel_error, judged->ruling.error);
  oxr_text text = {.arena = visit->scratch};
  if (now == OXR_NODE_UNCHECKED) {
    oxr_text_operator(&text, node->domain, node->op_type, NULL);
    oxr_text_add(&text, " had no second opinion: %s", judged->obstacle);
    return oxr_add_remark(checker->report, OXR_WHY_NO_SECOND_OPINION, oxr_text_string(&text));
  }
  if (now < OXR_NODE_NOTED) return OXR_OK;
  /* All nodes that use one wrong kernel share one finding. */
  oxr_draft_finding *finding = oxr_finding_on_kernel(checker, node, is_fault);
  if (finding) return oxr_blame_node(checker->arena, finding, node);
  describe(&text, visit, judged);
  OXR_TRY(oxr_add_to_stage(checker, OXR_KERNELS, is_fault,
                           is_fault ? OXR_WHY_WRONG_KERNEL : judged->ruling.reason, node, &text,
                           &finding));
  finding->error = judged->ruling.error;
  int worst = visit->segment.wanted.items[judged->result];
  OXR_TRY(oxr_add_error_map(checker->report, oxr_value_at(visit->program, worst)->name,
                            judged->expected[judged->result], visit->results[judged->result]));
  return oxr_attach_reproducer(checker, finding,
                               (oxr_reproducer){OXR_DIFFERS_FROM_EXPECTED, visit->segment,
                                                (const oxr_tensor *const *)judged->expected,
                                                judged->ruling.sums.largest_difference / 2});
}
