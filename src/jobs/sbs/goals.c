/* Finds the thresholds that one model has and the other lacks. A difference that one input hides
 * most often lies past one of them. */
#include "data/uses.h"
#include "jobs/sbs/probing.h"
#include "locate/explain.h"

/* Each goal's tensor is fetched in every probe, and together they get this share of the budget. */
enum { MOST_GOALS = 64, BUDGET_SHARE = 8 };
/* The same for the watched tensors. */
enum { MOST_WATCHES = 32, WATCH_SHARE = 64 };

typedef struct survey {
  const oxr_scope *scope;
  oxr_prober *prober;
  oxr_thresholds *of_step[2]; /* for each side and each step that is not proved */
  bool *aimed[2];             /* for each step: its region has been looked at */
  oxr_thresholds all[2];
  size_t bytes;
} survey;

static const oxr_program *program_of(const survey *self, size_t side) {
  return (side == OXR_REFERENCE_SIDE ? &self->scope->reference : &self->scope->candidate)->program;
}

static const oxr_sketch *sketch_of(const survey *self, size_t side, int value) {
  return side == OXR_REFERENCE_SIDE ? &self->scope->sketches[value]
                                    : &self->scope->links[value].natural;
}

static size_t count_same(const oxr_thresholds *thresholds, const oxr_threshold *wanted) {
  size_t count = 0;
  OXR_EACH (each, *thresholds) count += oxr_same_threshold(each, wanted);
  return count;
}

/* A Cast between floats rounds every value, and one inside a quantized layer is part of its sum. */
static bool is_harmless(const survey *self, size_t side, const oxr_threshold *threshold,
                        bool is_quantized) {
  const oxr_node *node = threshold->step->node;
  const oxr_step *maker = oxr_producer(program_of(self, side), threshold->value);
  /* No valid input passes the end of the reference's own table. */
  if (side == OXR_REFERENCE_SIDE && threshold->measure == OXR_OF_ELEMENTS &&
      oxr_node_is(node, "Gather Slice"))
    return true;
  /* A shape has one length, and its sizes fit 32 bits. */
  if (maker && oxr_node_is(maker->node, "Shape") &&
      (threshold->measure == OXR_OF_LENGTH || fabs(threshold->number) >= INT32_MAX))
    return true;
  if (!oxr_node_is(node, "Cast")) return is_quantized && side == OXR_REFERENCE_SIDE;
  oxr_dtype from = sketch_of(self, side, threshold->value)->dtype;
  return is_quantized || from == OXR_BOOL ||
         (oxr_is_float(from) && oxr_is_float((oxr_dtype)oxr_int_attribute(node, "to", 0)));
}

static oxr_status aim(survey *self, size_t side, const oxr_threshold *threshold,
                      const oxr_node_comparison *owner) {
  oxr_prober *prober = self->prober;
  OXR_TRY(oxr_aim_at(prober, side, threshold));
  if (threshold->measure == OXR_OF_EQUALITY) {
    /* Smaller numbers are more likely a mask's, or a size. */
    if (threshold->number > 1) OXR_PUSH(prober->arena, prober->lone_ids, threshold->number);
    return oxr_aim_ids_at(prober, threshold->number);
  }
  if (threshold->value < 0 || oxr_is_out_of_reach(prober, side, threshold)) return OXR_OK;
  size_t bytes = self->bytes + sketch_of(self, side, threshold->value)->size;
  if (prober->goals.count == MOST_GOALS || bytes > prober->job->options->memory / BUDGET_SHARE)
    return OXR_OK;
  self->bytes = bytes;
  OXR_PUSH(prober->arena, prober->goals, (oxr_goal){*threshold, side, owner});
  return OXR_OK;
}

/* Aims at what one side of a region has and the other lacks, unless it has only moved elsewhere. */
static oxr_status aim_at_unmatched(survey *self, const oxr_thresholds own[2],
                                   const oxr_node_comparison *owner) {
  bool is_quantized =
      owner && oxr_quantization_bits(self->scope->candidate.program, &owner->candidate);
  for (size_t side = 0; side < 2; side++)
    OXR_EACH (each, own[side]) {
      bool *aimed = &self->aimed[side][each->step - program_of(self, side)->steps.items];
      if (*aimed || count_same(&own[side], each) <= count_same(&own[!side], each) ||
          is_harmless(self, side, each, is_quantized) ||
          (count_same(&self->all[side], each) <= count_same(&self->all[!side], each) &&
           !(owner && owner->relation == OXR_EDITED)))
        continue;
      OXR_TRY(aim(self, side, each, owner));
    }
  return OXR_OK;
}

/* Aims at the first row in which an edited table differs. */
static oxr_status aim_at_edited_row(survey *self, const oxr_node_comparison *comparison) {
  const oxr_scope *scope = self->scope;
  const oxr_step *own = oxr_producer(scope->candidate.program, comparison->value),
                 *other = oxr_producer(scope->reference.program, comparison->partner);
  if (comparison->edited_constant < 0 || !other || !oxr_node_is(own->node, "Gather") ||
      oxr_int_attribute(own->node, "axis", 0))
    return OXR_OK;
  const oxr_tensor *got = oxr_constant_operand(scope->candidate.program, own, 0),
                   *expected = oxr_constant_operand(scope->reference.program, other, 0);
  if (!got || !expected || !got->rank || !got->count ||
      !oxr_same_shape(oxr_shape_of(got), oxr_shape_of(expected)))
    return OXR_OK;
  size_t row = oxr_compare_constants(expected, got).worst / (got->count / (size_t)got->dims[0]);
  return oxr_aim_at(self->prober, OXR_CANDIDATE_SIDE,
                    &(oxr_threshold){own, oxr_operand(own, 1), OXR_OF_EQUALITY, 0, (double)row});
}

static oxr_status aim_at_region(survey *self, const oxr_node_comparison *comparison) {
  const oxr_region *regions[] = {&comparison->reference, &comparison->candidate};
  oxr_thresholds own[2] = {{0}};
  for (size_t side = 0; side < 2; side++)
    OXR_EACH (step, regions[side]->steps)
      OXR_EACH (each, self->of_step[side][*step]) OXR_PUSH(self->prober->arena, own[side], *each);
  OXR_TRY(aim_at_unmatched(self, own, comparison));
  for (size_t side = 0; side < 2; side++)
    OXR_EACH (step, regions[side]->steps) self->aimed[side][*step] = true;
  return aim_at_edited_row(self, comparison);
}

/* Aims at the condition of an If that is not proved, to bring the inputs into its other branch. */
static oxr_status aim_at_condition(survey *self, const oxr_step *step) {
  const oxr_program *program = program_of(self, OXR_CANDIDATE_SIDE);
  const oxr_step *test = oxr_producer(program, oxr_source_of(program, oxr_operand(step, 0)));
  oxr_thresholds thresholds = {0};
  if (!test || !oxr_node_is(test->node, "Less LessOrEqual Greater GreaterOrEqual")) return OXR_OK;
  OXR_TRY(oxr_add_thresholds(self->prober->arena, program, test, &thresholds,
                             self->prober->job->error));
  size_t known = self->prober->goals.count;
  OXR_EACH (each, thresholds) OXR_TRY(aim(self, OXR_CANDIDATE_SIDE, each, NULL));
  while (known < self->prober->goals.count) self->prober->goals.items[known++].is_detour = true;
  return OXR_OK;
}

oxr_status oxr_aim_at_differences(const oxr_scope *scope, const oxr_proof *proof,
                                  oxr_prober *prober) {
  oxr_arena *arena = prober->arena;
  survey self = {scope, prober};
  for (size_t side = 0; side < 2; side++) {
    const oxr_program *program = program_of(&self, side);
    OXR_NEW(arena, self.of_step[side], program->steps.count);
    OXR_NEW(arena, self.aimed[side], program->steps.count);
    for (size_t i = 0; i < program->steps.count; i++) {
      const oxr_step *step = &program->steps.items[i];
      oxr_thresholds *own = &self.of_step[side][i];
      if (!step->is_live) continue;
      OXR_TRY(oxr_add_thresholds(arena, program, step, own, prober->job->error));
      /* What the models share still tells which flags and ids matter. */
      OXR_EACH (each, *own)
        if (each->measure == OXR_OF_EQUALITY) OXR_TRY(oxr_aim_at(prober, side, each));
      if (proof->steps[side][i]) own->count = 0;
      OXR_EACH (each, *own) OXR_PUSH(arena, self.all[side], *each);
    }
  }
  for (size_t value = 0; value < scope->candidate.program->values.count; value++)
    if (scope->links[value].comparison)
      OXR_TRY(aim_at_region(&self, scope->links[value].comparison));
  OXR_EACH (step, scope->candidate.program->steps)
    if (step->is_live && oxr_node_is(step->node, "If") &&
        !proof->steps[OXR_CANDIDATE_SIDE][step - scope->candidate.program->steps.items])
      OXR_TRY(aim_at_condition(&self, step));
  /* A node that the candidate lacks may lie in no region. */
  return aim_at_unmatched(&self, self.all, NULL);
}

oxr_status oxr_watch_unproved(const oxr_scope *scope, const oxr_proof *proof, oxr_prober *prober) {
  const oxr_program *program = scope->candidate.program;
  size_t bytes = 0;
  /* A difference travels forward, so the last regions see the most. */
  for (size_t i = program->steps.count; i-- > 0 && prober->watches.count < MOST_WATCHES;) {
    if (proof->steps[OXR_CANDIDATE_SIDE][i] || !program->steps.items[i].is_live) continue;
    OXR_EACH (output, program->steps.items[i].outputs) {
      const oxr_link *link = *output < 0 ? NULL : &scope->links[*output];
      if (!link || !link->comparison || link->comparison->status != OXR_AGREES || link->reshaped ||
          !link->comparison->real_valued || !link->natural.distinctive ||
          oxr_value_at(program, *output)->is_fixed ||
          bytes + link->natural.size > prober->job->options->memory / WATCH_SHARE)
        continue;
      bytes += link->natural.size;
      OXR_PUSH(prober->arena, prober->watches, (oxr_watch){{link->comparison->partner, *output}});
    }
  }
  return OXR_OK;
}
