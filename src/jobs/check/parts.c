/* Running parts of the model with and without optimizations. */
#include "jobs/check/optimizer_search.h"

oxr_status oxr_run_plain_part(const oxr_checker *checker, oxr_arena *arena, oxr_part *part) {
  const oxr_engine_settings settings = {OXR_UNOPTIMIZED, .lean = checker->lean};
  oxr_compiled compiled;
  OXR_TRY(oxr_compile_and_run(checker->job, arena, &part->segment, &settings, &compiled));
  if (!compiled.attempt.outcome) part->plain = compiled.attempt.results;
  return OXR_OK;
}

oxr_status oxr_open_part(oxr_optimizer_search *search, oxr_arena *arena, const oxr_ids *steps,
                         oxr_part *part) {
  bool complete;
  part->plain = NULL;
  OXR_TRY(oxr_cut_subgraph(&search->reducer, arena, steps, &part->segment, &complete));
  return complete ? oxr_run_plain_part(search->checker, arena, part) : OXR_OK;
}

oxr_status oxr_optimize_part(const oxr_optimizer_search *search, oxr_arena *arena,
                             const oxr_part *part, const char *level, oxr_names disabled,
                             oxr_optimized_part *result) {
  const oxr_checker *checker = search->checker;
  *result = (oxr_optimized_part){0};
  if (!part->plain) return OXR_OK;
  oxr_engine_settings settings = {OXR_OPTIMIZED, .level = level,
                                  .disabled_passes = {disabled.items, disabled.count},
                                  .lean = checker->lean};
  OXR_EACH (name, checker->disabled) OXR_PUSH(arena, settings.disabled_passes, *name);
  OXR_TRY(oxr_compile_and_run(checker->job, arena, &part->segment, &settings, &result->compiled));
  const oxr_attempt *attempt = &result->compiled.attempt;
  if (!attempt->outcome)
    OXR_TRY(oxr_judge_results(&part->segment, part->plain, attempt->results, &result->worst));
  const oxr_ruling *ruling = &result->worst.ruling;
  result->shows =
      attempt->outcome || (ruling->grade == OXR_WRONG && ruling->error >= search->threshold);
  return OXR_OK;
}

oxr_status oxr_part_shows(const oxr_optimizer_search *search, const oxr_part *part,
                          const char *level, oxr_names disabled, bool *shows) {
  oxr_arena scratch = {0};
  oxr_optimized_part result;
  oxr_status status = oxr_optimize_part(search, &scratch, part, level, disabled, &result);
  *shows = result.shows;
  oxr_arena_free(&scratch);
  return status;
}

typedef struct shrinking {
  const oxr_optimizer_search *search;
  const oxr_names *cure;
} shrinking;

/* Whether the fault shows with each pass of the cure enabled alone. */
static oxr_status shows_with_each_pass(void *context, oxr_arena *scratch,
                                       const oxr_segment *segment, bool *shows) {
  const shrinking *self = context;
  oxr_part part = {*segment};
  OXR_TRY(oxr_run_plain_part(self->search->checker, scratch, &part));
  *shows = true;
  for (size_t enabled = 0; *shows && enabled < OXR_MAX(self->cure->count, 1); enabled++) {
    oxr_names others = {0};
    for (size_t i = 0; i < self->cure->count; i++)
      if (i != enabled) OXR_PUSH(scratch, others, self->cure->items[i]);
    OXR_TRY(oxr_part_shows(self->search, &part, NULL, others, shows));
  }
  return OXR_OK;
}

oxr_status oxr_shrink_part(oxr_optimizer_search *search, const oxr_names *cure, oxr_ids *steps) {
  return oxr_shrink_subgraph(&search->reducer, steps, shows_with_each_pass,
                             &(shrinking){search, cure});
}

static bool quantizes_input(const oxr_program *program, const oxr_step *step) {
  return oxr_node_is(step->node, "QuantizeLinear DynamicQuantizeLinear") &&
         step->outputs.items[0] >= 0 && !oxr_value_at(program, step->outputs.items[0])->is_fixed;
}

/* Adds the steps of the part that compute `values` from its feeds, or from quantized values. */
static oxr_status add_piece(oxr_arena *arena, const oxr_part *part, bool from_the_start,
                            const oxr_ids *values, oxr_regions *pieces) {
  const oxr_program *program = part->segment.program;
  const oxr_ids *steps = &part->segment.steps;
  oxr_ids needed = {0}, piece = {0};
  OXR_EACH (value, *values) OXR_PUSH(arena, needed, oxr_value_at(program, *value)->producer);
  for (size_t i = steps->count; i-- > 0;) {
    if (oxr_ids_find(&needed, steps->items[i]) < 0) continue;
    OXR_EACH (input, program->steps.items[steps->items[i]].inputs)
      if (oxr_producer(program, *input) &&
          (from_the_start || !quantizes_input(program, oxr_producer(program, *input))))
        OXR_TRY(oxr_ids_add_once(arena, &needed, oxr_value_at(program, *input)->producer));
  }
  OXR_EACH (step, *steps)
    if (oxr_ids_find(&needed, *step) >= 0) OXR_PUSH(arena, piece, *step);
  if (piece.count && piece.count < steps->count) OXR_PUSH(arena, *pieces, piece);
  return OXR_OK;
}

oxr_status oxr_cut_at_quantizers(oxr_arena *arena, const oxr_part *part, bool from_the_start,
                                 oxr_regions *pieces) {
  const oxr_program *program = part->segment.program;
  bool reads_one = false;
  oxr_ids rest = {0};
  *pieces = (oxr_regions){0};
  OXR_EACH (index, part->segment.steps) {
    const oxr_step *step = &program->steps.items[*index];
    if (!quantizes_input(program, step)) continue;
    OXR_TRY(add_piece(arena, part, from_the_start, &step->outputs, pieces));
    OXR_EACH (consumer, oxr_value_at(program, step->outputs.items[0])->consumers)
      reads_one |= oxr_ids_find(&part->segment.steps, *consumer) >= 0;
  }
  OXR_EACH (value, part->segment.wanted)
    if (!quantizes_input(program, oxr_producer(program, *value))) OXR_PUSH(arena, rest, *value);
  OXR_TRY(add_piece(arena, part, from_the_start, &rest, pieces));
  if (!reads_one) pieces->count = 0;
  return OXR_OK;
}
