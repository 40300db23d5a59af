/* One node's kernel against the float64 evaluator. */
#include "findings/page_data.h"
#include "jobs/check/survey.h"
#include "model/describe.h"
#include "tensor/describe.h"

/* An error that rounding explains is worth a note from here on, or from a few times its type's. */
static const double NOTABLE = 1e-3, NOTABLE_LIMITS = 4;

oxr_status oxr_examine_kernel(oxr_visit *visit, oxr_opinion *opinion) {
  const oxr_checker *checker = visit->checker;
  OXR_TRY(oxr_ask_evaluator(checker, visit->scratch, &visit->segment, visit->results, opinion));
  if (opinion->accuracy < OXR_ILL_CONDITIONED || !opinion->answers) return OXR_OK;
  /* Within a segment the CPU provider hands float16 results on in float32, so the kernel may have
   * read other values than those that are shown. Alone it cannot. */
  oxr_attempt alone;
  OXR_TRY(oxr_run_segment(checker->job, visit->scratch, &visit->segment, OXR_TO_RUN, 0, &alone));
  bool same = true;
  for (size_t i = 0; !alone.outcome && i < visit->segment.wanted.count; i++)
    same &= oxr_tensor_identical(alone.results[i], visit->results[i]);
  if (same) return OXR_OK;
  return oxr_ask_evaluator(checker, visit->scratch, &visit->segment, alone.results, opinion);
}

/* Of the first input, along the row that holds the worst result where the two are alike. */
static void describe_spread(oxr_text *text, const oxr_visit *visit, const oxr_opinion *opinion) {
  int value = oxr_operand(visit->step, 0);
  const oxr_tensor *input = value < 0 ? NULL : visit->values[value];
  if (!input || !oxr_is_float(input->dtype) || input->count < 2 || !oxr_is_finite(input)) return;
  bool by_row =
      input->count == visit->results[opinion->result]->count && input->dims[input->rank - 1] > 1;
  size_t count = by_row ? (size_t)input->dims[input->rank - 1] : input->count,
         first = by_row ? opinion->at / count * count : 0;
  double mean = 0, squares = 0;
  for (size_t i = 0; i < count; i++) mean += oxr_tensor_at(input, first + i) / (double)count;
  for (size_t i = 0; i < count; i++) squares += pow(oxr_tensor_at(input, first + i) - mean, 2);
  oxr_text_add(text, "\n%s has the mean %.5g and a spread (standard deviation) of %.2g",
               by_row && count < input->count ? "that row of input 0" : "input 0", mean,
               sqrt(squares / (double)count));
}

static void describe(oxr_text *text, const oxr_visit *visit, const oxr_opinion *opinion) {
  if (opinion->accuracy == OXR_ILL_CONDITIONED) {
    oxr_text_add(text, "ill-conditioned: the result is off by %.3g%%, %s", 100 * opinion->error,
                 oxr_subgraph(visit->step->node, 0)
                     ? "as the rounding of its iterations adds up"
                     : "and the last bit of its inputs moves it about as much");
    describe_spread(text, visit, opinion);
    return;
  }
  if (opinion->accuracy == OXR_TIED) {
    oxr_text_add(text, "some positions lie right between two pixels, where rounding picks one; "
                       "other runtimes may pick the other");
    return;
  }
  if (opinion->accuracy == OXR_ABSOLUTE_ONLY) {
    oxr_text_add(text, "its results are so near 0 that an error of %.1g is %.3g%% of them",
                 opinion->sums.largest_difference, 100 * opinion->error);
    return;
  }
  oxr_text_add(text, "the runtime's kernel is wrong on these inputs\n");
  oxr_text_opinion(text, opinion, visit->results, "where the float64 evaluator has");
  if (isfinite(opinion->error) && opinion->good_error > 0)
    oxr_text_add(text, "\na good kernel would have a relative error of about %.1g",
                 opinion->good_error);
  oxr_text_operands(text, visit->program, visit->step, visit->values);
  if (opinion->sums.count &&
      oxr_mentions(visit->step->node->op_type, "norm reduce sum softmax average"))
    describe_spread(text, visit, opinion);
}

oxr_status oxr_report_kernel(oxr_visit *visit, const oxr_opinion *opinion) {
  oxr_checker *checker = visit->checker;
  const oxr_node *node = visit->step->node;
  oxr_accuracy accuracy = opinion->accuracy;
  bool is_fault = accuracy == OXR_INACCURATE,
       notable = accuracy >= OXR_ABSOLUTE_ONLY && accuracy <= OXR_ILL_CONDITIONED &&
                 opinion->error >
                     fmax(NOTABLE, NOTABLE_LIMITS * oxr_rounding_limit(oxr_roundoff(
                                                        visit->results[opinion->result]->dtype)));
  oxr_standing *standing = &checker->standings[node->origin->index],
               now = is_fault                           ? OXR_CONVICTED
                     : notable                          ? OXR_NOTED
                     : accuracy == OXR_UNKNOWN_ACCURACY ? OXR_NO_OPINION
                     : accuracy == OXR_UNDEFINED_RESULT ? OXR_NO_ANSWER
                                                        : OXR_CLEARED;
  *standing = OXR_MAX(*standing, now);
  visit->is_wrong |= is_fault;
  if (accuracy == OXR_ACCURATE && isfinite(opinion->error) &&
      opinion->error <= oxr_rounding_limit(opinion->good_error))
    checker->worst_kernel_error = fmax(checker->worst_kernel_error, opinion->error);
  oxr_text text = {.arena = visit->scratch};
  if (now == OXR_NO_OPINION) {
    oxr_text_operator(&text, node->domain, node->op_type, NULL);
    oxr_text_add(&text, " had no second opinion: %s", opinion->lack);
    return oxr_add_remark(checker->report, oxr_text_string(&text));
  }
  if (now < OXR_NOTED) return OXR_OK;
  /* One kernel is one cause, however many nodes use it. */
  const char *kind = is_fault ? "kernel" : "rounding";
  OXR_EACH (each, checker->claims) {
    oxr_claim *claim = *each;
    if (claim->stage == OXR_KERNELS && oxr_equal(claim->finding.kind, kind) &&
        oxr_equal(claim->nodes.items[0]->op_type, node->op_type))
      return oxr_blame_too(checker, claim, node);
  }
  describe(&text, visit, opinion);
  oxr_claim *claim;
  OXR_TRY(oxr_claim_that(checker, OXR_KERNELS, is_fault, kind, node, &text, &claim));
  claim->finding.error = opinion->error;
  int worst = visit->segment.wanted.items[opinion->result];
  OXR_TRY(oxr_add_error_map(checker->report, oxr_value_at(visit->program, worst)->name,
                            opinion->answers[opinion->result], visit->results[opinion->result]));
  return oxr_attach_exhibit(checker, claim,
                            (oxr_exhibit){OXR_OFF_EXPECTED, visit->segment,
                                          (const oxr_tensor *const *)opinion->answers,
                                          opinion->sums.largest_difference / 2});
}
