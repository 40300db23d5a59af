/* Cuts parts out of the model, and runs many of them in one compile. */
#include "engine/black_box/model_file.h"
#include "locate/black_box/search.h"
#include "tolerance/outputs.h"

/* The tensors of the parts in one compile take at most this share of the budget. */
enum { BATCH_SHARE = 2 };

oxr_status oxr_mark_static_values(oxr_engine_search *self) {
  const oxr_program *program = self->reducer.program;
  for (int folding = 0; folding < OXR_FOLDINGS; folding++)
    OXR_NEW(self->reducer.arena, self->statics[folding], program->values.count);
  bool *is_known = self->statics[OXR_JUDGES_DATA];
  for (size_t i = 0; i < program->values.count; i++)
    is_known[i] = program->values.items[i].is_fixed;
  OXR_EACH (step, program->steps) {
    bool reads_known = true;
    OXR_EACH (input, step->inputs) reads_known &= *input < 0 || is_known[*input];
    OXR_EACH (output, step->outputs)
      if (*output >= 0)
        is_known[*output] = (reads_known && !oxr_node_is(step->node, OXR_RANDOM_OPERATORS)) ||
                            oxr_node_is(step->node, "Shape Size");
  }
  for (int i = 0; i < (int)program->values.count; i++) {
    bool is_constant = self->statics[OXR_JUDGES_SIZES][i] =
        is_known[i] && !oxr_producer(program, i);
    self->statics[OXR_JUDGES_WEIGHTS][i] =
        is_constant || (is_known[i] && !oxr_value_at(program, i)->is_fixed);
  }
  return OXR_OK;
}

bool oxr_is_static_step(const oxr_engine_search *self, int step) {
  OXR_EACH (output, self->reducer.program->steps.items[step].outputs)
    if (*output >= 0) return oxr_is_static(self, *output);
  return true;
}

oxr_status oxr_cut_part(oxr_engine_search *self, oxr_arena *arena, const oxr_ids *steps,
                        oxr_segment *segment, bool *complete) {
  OXR_TRY(oxr_cut_subgraph(&self->reducer, arena, steps, segment, complete));
  size_t kept = 0;
  OXR_EACH (value, segment->wanted)
    if (!oxr_is_static(self, *value) && oxr_value_at(segment->program, *value)->is_live)
      segment->wanted.items[kept++] = *value;
  segment->wanted.count = kept;
  segment->sized = true;
  *complete &= kept > 0;
  OXR_EACH (value, segment->wanted)
    *complete &= !self->reducer.known[*value] || oxr_can_be_passed(self->reducer.known[*value]);
  if (!*complete) return OXR_OK;
  /* Steps that only computed sizes for others are left out, and so are their feeds. */
  OXR_TRY(oxr_choose_steps(arena, segment));
  kept = 0;
  OXR_EACH (feed, segment->feeds) {
    bool is_read = false;
    OXR_EACH (step, segment->steps)
      is_read |= oxr_ids_find(&segment->program->steps.items[*step].inputs, feed->value) >= 0;
    feed->is_constant = self->statics[OXR_JUDGES_DATA][feed->value];
    *complete &= !is_read || (feed->is_constant ? !oxr_is_sequence(feed->tensor)
                                                : oxr_can_be_passed(feed->tensor));
    if (is_read) segment->feeds.items[kept++] = *feed;
  }
  segment->feeds.count = kept;
  return OXR_OK;
}

oxr_status oxr_cone_of(const oxr_engine_search *self, const oxr_ids *steps, int last,
                       oxr_ids *cone) {
  const oxr_program *program = self->reducer.program;
  oxr_arena *arena = self->reducer.arena;
  oxr_ids needed = {0};
  *cone = (oxr_ids){0};
  OXR_PUSH(arena, needed, last);
  for (size_t i = steps->count; i-- > 0;)
    if (oxr_ids_find(&needed, steps->items[i]) >= 0)
      OXR_EACH (input, program->steps.items[steps->items[i]].inputs)
        if (oxr_producer(program, *input))
          OXR_TRY(oxr_ids_add_once(arena, &needed, oxr_value_at(program, *input)->producer));
  OXR_EACH (step, *steps)
    if (oxr_ids_find(&needed, *step) >= 0) OXR_PUSH(arena, *cone, *step);
  return OXR_OK;
}

typedef struct cut_part {
  oxr_engine_part *part;
  oxr_segment segment;
} cut_part;

static oxr_status judge(const oxr_engine_search *self, const cut_part *cut,
                        oxr_tensor *const *results) {
  cut->part->result = OXR_PART_RIGHT;
  if (self->seeks_failures) return OXR_OK;
  oxr_arena scratch = {0};
  oxr_segment alone = cut->segment;
  oxr_segment_ruling judged;
  alone.beside = NULL;
  oxr_status status = oxr_ask_evaluator(self->evaluator, &scratch, &alone, results, &judged);
  const oxr_ruling *ruling = &judged.ruling;
  /* The rounding of several nodes adds up. */
  bool is_wrong =
      ruling->grade == OXR_WRONG &&
      (alone.steps.count == 1 || ruling->good_error == 0 ||
       !(ruling->error <= oxr_path_limit(fmax(ruling->roundoff, oxr_roundoff(OXR_FLOAT32)))));
  cut->part->error = ruling->error;
  cut->part->result = is_wrong                          ? OXR_PART_WRONG
                      : ruling->grade == OXR_NOT_JUDGED ? OXR_PART_UNJUDGED
                                                        : OXR_PART_RIGHT;
  oxr_arena_free(&scratch);
  return status;
}

static oxr_status run_together(const oxr_engine_search *self, oxr_arena *arena, cut_part *cuts,
                               size_t count, bool *ran) {
  oxr_attempt attempt;
  for (size_t i = 0; i < count; i++)
    cuts[i].segment.beside = i + 1 < count ? &cuts[i + 1].segment : NULL;
  OXR_TRY(oxr_run_segment(self->target, arena, &cuts->segment, 0, &attempt));
  *ran = !attempt.outcome;
  for (size_t i = 0, first = 0; *ran && i < count; first += cuts[i++].segment.wanted.count)
    OXR_TRY(judge(self, &cuts[i], attempt.results + first));
  return OXR_OK;
}

/* One part that fails takes the others with it, so the batch is then halved. */
static oxr_status run_batch(const oxr_engine_search *self, cut_part *cuts, size_t count) {
  oxr_arena scratch = {0};
  bool ran = false;
  oxr_status status = run_together(self, &scratch, cuts, count, &ran);
  oxr_arena_free(&scratch);
  if (status || ran) return status;
  if (count == 1) {
    cuts->part->result = OXR_PART_FAILS;
    return OXR_OK;
  }
  OXR_TRY(run_batch(self, cuts, count / 2));
  return run_batch(self, cuts + count / 2, count - count / 2);
}

static size_t bytes_of(const oxr_engine_search *self, const oxr_segment *segment) {
  size_t bytes = 0;
  OXR_EACH (feed, segment->feeds) bytes += feed->tensor->size;
  OXR_EACH (value, segment->wanted) bytes += self->reducer.sizes[*value];
  return bytes;
}

static bool has_subgraph(const oxr_engine_search *self, const oxr_ids *steps) {
  OXR_EACH (step, *steps)
    if (oxr_subgraph(self->reducer.program->steps.items[*step].node, 0)) return true;
  return false;
}

/* Runs the parts from `*next` on that fit one compile. */
static oxr_status try_some(oxr_engine_search *self, oxr_arena *arena, oxr_engine_parts *parts,
                           size_t *next) {
  OXR_VECTOR(cut_part) cuts = {0};
  size_t budget = self->target->options->memory / BATCH_SHARE;
  for (size_t bytes = 0; *next < parts->count && bytes < budget; ++*next) {
    cut_part cut = {&parts->items[*next]};
    bool complete;
    if (cuts.count && has_subgraph(self, &cut.part->steps)) break;
    OXR_TRY(oxr_cut_part(self, arena, &cut.part->steps, &cut.segment, &complete));
    cut.part->result = cut.segment.wanted.count ? OXR_PART_UNJUDGED : OXR_PART_RIGHT;
    if (!complete) continue;
    bytes += bytes_of(self, &cut.segment);
    OXR_PUSH(arena, cuts, cut);
  }
  return cuts.count ? run_batch(self, cuts.items, cuts.count) : OXR_OK;
}

oxr_status oxr_try_parts(oxr_engine_search *self, oxr_engine_parts *parts) {
  const oxr_options *options = self->target->options;
  for (size_t next = 0; next < parts->count;) {
    if (options->progress && !options->progress(options->progress_context,
                                                "trying parts of the model", next, parts->count))
      return OXR_CANCELLED;
    oxr_arena scratch = {0};
    oxr_status status = try_some(self, &scratch, parts, &next);
    oxr_arena_free(&scratch);
    OXR_TRY(status);
  }
  return OXR_OK;
}
