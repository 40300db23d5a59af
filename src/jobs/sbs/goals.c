/* Finds the thresholds that one model has and the other lacks. A difference that one input hides
 * most often lies past one of them. */
#include "jobs/sbs/probing.h"
#include "locate/explain.h"

/* Each goal's tensor is fetched in every probe, and together they get this share of the budget. */
enum { MOST_GOALS = 64, BUDGET_SHARE = 8 };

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
static bool is_expected_loss(const survey *self, size_t side, const oxr_threshold *threshold,
                             bool is_quantized) {
  const oxr_node *node = threshold->step->node;
  if (!oxr_node_is(node, "Cast")) return is_quantized && side == OXR_REFERENCE_SIDE;
  oxr_dtype from = sketch_of(self, side, threshold->value)->dtype;
  return is_quantized || from == OXR_BOOL ||
         (oxr_is_float(from) && oxr_is_float((oxr_dtype)oxr_int_attribute(node, "to", 0)));
}

static oxr_status aim(survey *self, size_t side, const oxr_threshold *threshold,
                      const oxr_node_comparison *owner) {
  oxr_prober *prober = self->prober;
  OXR_TRY(oxr_aim_at(prober, side, threshold));
  if (threshold->value < 0 || threshold->measure == OXR_OF_EQUALITY) return OXR_OK;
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
          is_expected_loss(self, side, each, is_quantized) ||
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
  /* A node that the candidate lacks may lie in no region. */
  return aim_at_unmatched(&self, self.all, NULL);
}
