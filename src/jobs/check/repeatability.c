/* Nodes that make two runs differ. They are known by their operands, since a seed or a lucky run
 * would hide them. */
#include "jobs/check/survey.h"
#include "tolerance/indices.h"

/* Adds the node to the finding of this reason and severity, or else makes that finding. `*added` is
 * NULL unless it is new. */
static oxr_status report(const oxr_visit *visit, oxr_stage stage, bool is_fault, oxr_reason reason,
                         oxr_text *text, oxr_draft_finding **added) {
  oxr_checker *checker = visit->checker;
  *added = NULL;
  OXR_EACH (earlier, checker->findings)
    if (earlier->reason == reason && earlier->is_fault == is_fault)
      return oxr_blame_node(checker->arena, earlier, visit->step->node);
  return oxr_add_to_stage(checker, stage, is_fault, reason, visit->step->node, text, added);
}

static double scalar_operand(const oxr_visit *visit, size_t position, double usual) {
  int value = oxr_operand(visit->step, position);
  const oxr_tensor *tensor = value < 0 ? NULL : visit->values[value];
  return tensor && tensor->count && oxr_is_real(tensor->dtype) ? oxr_tensor_at(tensor, 0) : usual;
}

static bool is_in_a_branch(const oxr_node *node) {
  for (const oxr_origin *around = node->origin->inside; around; around = around->inside)
    if (oxr_node_is(around->written, "If")) return true;
  return false;
}

/* A mode that is an input is the caller's choice, and so may be the branch that holds the node. */
static oxr_status examine_dropout(const oxr_visit *visit) {
  enum { RATIO = 1, MODE };
  double ratio = scalar_operand(visit, RATIO, 0.5);
  if (ratio == 0 || scalar_operand(visit, MODE, 0) == 0 ||
      !oxr_value_at(visit->program, oxr_operand(visit->step, MODE))->is_fixed)
    return OXR_OK;
  oxr_text text = {.arena = visit->scratch};
  oxr_text_add(&text,
               "Dropout is on, so two runs differ: it zeroes a random %.3g%% of its values\n"
               "export in evaluation mode, after model.eval(), or set its training_mode to false",
               100 * ratio);
  oxr_draft_finding *finding;
  return report(visit, OXR_FILE, !is_in_a_branch(visit->step->node), OXR_WHY_DROPOUT_ON, &text,
                &finding);
}

/* Whether a caller can make the model's tensors larger. */
static bool has_free_size(const oxr_program *program) {
  OXR_EACH (input, program->inputs) {
    const oxr_tensor_type *type = oxr_declared_tensor(oxr_value_at(program, *input)->declared);
    if (!type || !type->shape) return true;
    OXR_EACH (dim, type->shape->dims)
      if (!oxr_dim_is_fixed(dim)) return true;
  }
  return false;
}

static oxr_status examine_scatter(oxr_visit *visit, bool *races) {
  oxr_checker *checker = visit->checker;
  const oxr_step *step = visit->step;
  size_t threshold = checker->job->engine->racing_updates, repeats;
  if (!threshold || !oxr_scatter_combines(step->node)) return OXR_OK;
  size_t updates = oxr_segment_input(&visit->segment, oxr_operand(step, 2))->count;
  OXR_TRY(oxr_count_repeated_indices(visit->scratch, &visit->segment, step, &repeats));
  bool is_large = updates >= threshold;
  if (!repeats || !(is_large || has_free_size(checker->program))) return OXR_OK;
  *races = is_large && checker->job->options->threads != 1;
  oxr_text text = {.arena = visit->scratch};
  oxr_text_add(&text,
               "repeated indices %s on more than one thread: %zu of its indices repeat%s an "
               "earlier one\nfrom %zu updated values on, the runtime combines them on several "
               "threads without a lock, and loses some in some runs; here there are %zu\n"
               "set intra_op_num_threads to 1, or use ScatterElements with the same reduction",
               *races ? "race" : "would race", repeats, repeats == 1 ? "s" : "", threshold,
               updates);
  oxr_draft_finding *finding;
  OXR_TRY(report(visit, OXR_KERNELS, *races, OXR_WHY_RACING_INDICES, &text, &finding));
  checker->races |= *races;
  if (!finding || !*races) return OXR_OK;
  oxr_attempt exact;
  const char *obstacle;
  OXR_TRY(oxr_evaluate_segment(&checker->evaluator, visit->scratch, &visit->segment, &exact,
                               &obstacle));
  if (obstacle) return OXR_OK;
  return oxr_attach_reproducer(checker, finding,
                               (oxr_reproducer){OXR_DIFFERS_FROM_EXPECTED, visit->segment,
                                                (const oxr_tensor *const *)exact.results,
                                                oxr_beyond_rounding(exact.results[0])});
}

oxr_status oxr_examine_repeatability(oxr_visit *visit, bool *races) {
  *races = false;
  if (*visit->step->node->domain) return OXR_OK;
  if (oxr_node_is(visit->step->node, "Dropout")) return examine_dropout(visit);
  return oxr_node_is(visit->step->node, "ScatterND") ? examine_scatter(visit, races) : OXR_OK;
}
