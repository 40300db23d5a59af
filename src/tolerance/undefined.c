/* Results on which two right engines may differ. */
#include "reference/reference.h"
#include "tensor/describe.h"
#include "tolerance/rules.h"

static bool reads_nan(const oxr_segment *segment) {
  OXR_EACH (feed, segment->feeds)
    if (oxr_is_float(feed->tensor->dtype) && oxr_summarize(feed->tensor).nans) return true;
  return false;
}

/* Whether a Cast to integers differs only where the number does not fit them. */
static bool differs_out_of_range(const oxr_segment *segment, const oxr_tensor *expected,
                                 const oxr_tensor *got) {
  const oxr_program *program = segment->program;
  const oxr_step *step = &program->steps.items[segment->steps.items[0]];
  const oxr_tensor *source = oxr_segment_input(segment, oxr_operand(step, 0));
  if (segment->steps.count > 1 || !oxr_node_is(step->node, "Cast CastLike") || !source ||
      !oxr_is_float(source->dtype) || !oxr_is_integer(got->dtype) || got->count != source->count)
    return false;
  for (size_t i = 0; i < source->count; i++) {
    double number = oxr_tensor_at(source, i);
    if (number >= oxr_lowest(got->dtype) && number < oxr_largest(got->dtype) &&
        oxr_tensor_at(got, i) != oxr_tensor_at(expected, i))
      return false;
  }
  return true;
}

/* Whether any result would do: random numbers, or the elements of an unsorted TopK. */
static bool has_no_answer(const oxr_computation *reference) {
  const oxr_segment *segment = reference->segment;
  OXR_EACH (index, segment->steps) {
    const oxr_node *node = segment->program->steps.items[*index].node;
    if (oxr_trust_in(reference->job->engine, node) == OXR_ARBITRARY ||
        (oxr_node_is(node, "TopK") && !oxr_int_attribute(node, "sorted", 1)))
      return true;
  }
  return false;
}

void oxr_excuse_undefined(const oxr_evidence *evidence, oxr_ruling *ruling) {
  const oxr_segment *segment = evidence->own.segment;
  if (has_no_answer(&evidence->reference) ||
      (ruling->grade == OXR_WRONG &&
       (reads_nan(segment) || differs_out_of_range(segment, evidence->expected, evidence->got))))
    oxr_rule(ruling, OXR_NO_RIGHT_ANSWER, OXR_WHY_UNDEFINED_RESULT);
}

oxr_status oxr_excuse_tied_pixels(const oxr_evidence *evidence, oxr_arena *arena,
                                  oxr_ruling *ruling) {
  oxr_segment segment = *evidence->own.segment;
  const oxr_tensor *got = evidence->got, *sides[2];
  int value = evidence->own.value;
  if (segment.steps.count > 1 || !oxr_is_real(got->dtype) ||
      !oxr_node_is(oxr_producer(segment.program, value)->node, "Resize Upsample"))
    return OXR_OK;
  segment.wanted = (oxr_ids){&value, 1};
  for (int side = 0; side < 2; side++) {
    oxr_job_context tilted = *evidence->reference.job;
    oxr_attempt attempt;
    OXR_TRY(oxr_open_reference(arena, tilted.options,
                               (oxr_reference_settings){.tilt = 2 * side - 1}, &tilted.engine));
    oxr_status status = oxr_run_segment(&tilted, arena, &segment, 0, &attempt);
    if (attempt.lack) return OXR_OK;
    if (status || attempt.outcome || attempt.results[0]->count != got->count) return status;
    sides[side] = attempt.results[0];
  }
  for (size_t i = 0; i < got->count; i++)
    if (oxr_tensor_at(got, i) != oxr_tensor_at(evidence->expected, i) &&
        oxr_tensor_at(sides[0], i) == oxr_tensor_at(sides[1], i))
      return OXR_OK;
  oxr_rule(ruling, OXR_EXPECTED_LOSS, OXR_WHY_TIED_PIXELS);
  return OXR_OK;
}
