/* Kernels such as Sigmoid are accurate beside 1, and may give 0 for a result of 1e-8. That is
 * harmless until a logarithm or a division reads it. The kernel is then at fault, not the reader.
 */
#include "jobs/check/survey.h"
#include "tensor/describe.h"

/* A reader counts if it is at most this many nodes away, as in Log(Clip(p) + epsilon). */
enum { FURTHEST_READER = 5 };
/* An element is lost if it is off by this share of itself. */
static const double LOST = 0.1;

/* After these, a small number can still be small. */
static const char KEEPS_SMALL[] =
    "Identity Cast Reshape Squeeze Unsqueeze Flatten Expand Slice Split Transpose Gather "
    "GatherElements GatherND Concat Where Add Sub Mul Neg Abs Clip Min Max ReduceSum ReduceMean "
    "ReduceMax ReduceMin ReduceProd TopK";

/* Returns a step that magnifies the small elements of `value`, or NULL. */
static const oxr_step *find_reader(const oxr_program *program, int value, int distance) {
  if (value < 0 || !distance) return NULL;
  OXR_EACH (consumer, oxr_value_at(program, value)->consumers) {
    const oxr_step *step = &program->steps.items[*consumer];
    if (!step->is_live) continue;
    if (oxr_node_is(step->node, "Log Reciprocal Sqrt ReduceLogSum") ||
        (oxr_node_is(step->node, "Div") && oxr_operand(step, 1) == value))
      return step;
    for (size_t i = 0; oxr_node_is(step->node, KEEPS_SMALL) && i < step->outputs.count; i++) {
      const oxr_step *reader = find_reader(program, step->outputs.items[i], distance - 1);
      if (reader) return reader;
    }
  }
  return NULL;
}

typedef struct loss {
  size_t count, worst;
  oxr_tensor *mended; /* the result, with the right values in the place of the lost ones */
} loss;

static oxr_status find_loss(oxr_arena *arena, const oxr_tensor *expected, const oxr_tensor *got,
                            loss *found) {
  double smallest_normal = ldexp(1, 1 - oxr_dtype_of(got->dtype)->bias), worst = 0;
  OXR_TRY(oxr_tensor_keep(arena, found->mended = oxr_tensor_new(got->dtype, oxr_shape_of(got))));
  memcpy(found->mended->data, got->data, got->size);
  for (size_t i = 0; i < got->count; i++) {
    double right = oxr_tensor_at(expected, i), own = oxr_tensor_at(got, i),
           error = fabs(own - right) / fabs(right);
    if (!(fabs(right) >= smallest_normal && error > LOST)) continue;
    oxr_encode(got->dtype, found->mended->data, i, 1, &right);
    /* Show the largest number that became 0, if any did. */
    double rank = own == 0 ? 1 + fabs(right) : fabs(right);
    if (rank > worst) found->worst = i;
    worst = fmax(worst, rank);
    found->count++;
  }
  return OXR_OK;
}

/* Runs the model with the mended result, and holds its outputs and the reader's result. */
static oxr_status run_mended(const oxr_visit *visit, int value, const loss *lost,
                             const oxr_step *reader, oxr_execution **run) {
  const oxr_checker *checker = visit->checker;
  oxr_feeds feeds = {0};
  oxr_ids wanted = {0};
  OXR_EACH (feed, checker->inputs.feeds) OXR_PUSH(visit->scratch, feeds, *feed);
  OXR_PUSH(visit->scratch, feeds, (oxr_feed){value, lost->mended});
  OXR_EACH (output, visit->program->outputs) OXR_PUSH(visit->scratch, wanted, *output);
  OXR_PUSH(visit->scratch, wanted, reader->outputs.items[0]);
  return oxr_fetch(visit->scratch, checker->job, visit->program, &feeds, &wanted, run);
}

/* The kernel alone is within its limits, so the reproducer reaches as far as the reader. */
static oxr_status attach_reproducer(const oxr_visit *visit, const oxr_step *reader,
                                    const oxr_execution *mended, oxr_draft_finding *finding) {
  oxr_checker *checker = visit->checker;
  oxr_segment segment = {visit->program};
  OXR_EACH (feed, visit->segment.feeds) OXR_PUSH(visit->scratch, segment.feeds, *feed);
  size_t own = segment.feeds.count;
  OXR_PUSH(visit->scratch, segment.wanted, reader->outputs.items[0]);
  OXR_TRY(oxr_choose_steps(visit->scratch, &segment));
  OXR_EACH (feed, checker->inputs.feeds) {
    bool is_read = false;
    OXR_EACH (step, segment.steps)
      is_read |= oxr_ids_find(&visit->program->steps.items[*step].inputs, feed->value) >= 0;
    for (size_t i = 0; i < own; i++) is_read &= segment.feeds.items[i].value != feed->value;
    if (is_read) OXR_PUSH(visit->scratch, segment.feeds, *feed);
  }
  const oxr_tensor *expected = mended->values[reader->outputs.items[0]];
  return oxr_attach_reproducer(checker, finding,
                               (oxr_reproducer){OXR_DIFFERS_FROM_EXPECTED, segment, &expected,
                                                oxr_beyond_rounding(expected)});
}

static void describe(oxr_text *text, const oxr_tensor *expected, const oxr_tensor *got,
                     const loss *lost, const oxr_step *reader, double effect) {
  oxr_text_add(text, "the runtime's kernel is wrong for results near 0: it gives ");
  oxr_text_element(text, got, lost->worst);
  oxr_text_add(text, " for %.3g", oxr_tensor_at(expected, lost->worst));
  if (got->rank) {
    oxr_text_add(text, " at ");
    oxr_text_position(text, got, lost->worst);
  }
  oxr_text_add(text, "\n%zu of %zu values are off by over %.0f%%, and ", lost->count, got->count,
               100 * LOST);
  oxr_text_node(text, reader->node);
  oxr_text_add(text, " magnifies that, so that the outputs ");
  oxr_text_add(text, isfinite(effect) ? "are off by %.3g%%" : "get NaN or infinity", 100 * effect);
}

oxr_status oxr_examine_tail(oxr_visit *visit, const oxr_segment_ruling *judged, bool *reported) {
  oxr_checker *checker = visit->checker;
  const oxr_node *node = visit->step->node;
  *reported = false;
  if (visit->program != checker->program || checker->plain->failures.count || !judged->expected ||
      judged->ruling.grade == OXR_WRONG || !oxr_is_approximated(node))
    return OXR_OK;
  int value = visit->segment.wanted.items[0];
  const oxr_tensor *expected = judged->expected[0], *got = visit->results[0];
  const oxr_step *reader = find_reader(visit->program, value, FURTHEST_READER);
  if (!reader || !oxr_is_float(got->dtype) || expected->count != got->count) return OXR_OK;
  loss lost = {0};
  OXR_TRY(find_loss(visit->scratch, expected, got, &lost));
  if (!lost.count) return OXR_OK;
  oxr_execution *mended;
  OXR_TRY(run_mended(visit, value, &lost, reader, &mended));
  if (mended->failures.count) return OXR_OK;
  double effect = 0;
  bool finite = true;
  OXR_EACH (output, visit->program->outputs) {
    const oxr_tensor *right = mended->values[*output], *own = checker->plain->values[*output];
    finite &= oxr_is_finite(right);
    /* Integers and shapes also change when a near-tie falls the other way. */
    if (oxr_is_float(right->dtype) && oxr_same_shape(oxr_shape_of(right), oxr_shape_of(own)))
      effect = fmax(effect, oxr_output_error(right, own));
  }
  if (!(effect > OXR_HARMLESS)) return OXR_OK;
  *reported = visit->is_wrong = true;
  visit->spoils_readers = finite;
  checker->statuses[node->origin->index] = OXR_NODE_WRONG;
  oxr_draft_finding *finding = oxr_finding_on_kernel(checker, node, true);
  if (finding) return oxr_blame_node(checker->arena, finding, node);
  oxr_text text = {.arena = visit->scratch};
  describe(&text, expected, got, &lost, reader, effect);
  oxr_text_operands(&text, visit->program, visit->step, visit->values);
  OXR_TRY(
      oxr_add_to_stage(checker, OXR_KERNELS, true, OXR_WHY_WRONG_KERNEL, node, &text, &finding));
  finding->effect = effect;
  return attach_reproducer(visit, reader, mended, finding);
}
