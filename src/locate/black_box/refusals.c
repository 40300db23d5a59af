/* Lists the nodes that an engine cannot run. Nodes of one kind are tried once. */
#include "locate/black_box/search.h"

static uint64_t mix_text(uint64_t hash, const char *text) {
  for (; text && *text; text++) hash = oxr_mix(hash, (uint64_t)*text);
  return oxr_mix(hash, 0);
}

/* Covers what support usually turns on: the operator, its attributes, and the types and ranks of
 * its inputs, and which of them are constant. */
static uint64_t kind_of(const oxr_engine_search *self, const oxr_segment *segment) {
  const oxr_step *step = &segment->program->steps.items[*segment->steps.items];
  uint64_t kind = mix_text(mix_text(step->outputs.count, step->node->domain), step->node->op_type);
  OXR_EACH (attribute, step->node->attributes) {
    kind = oxr_mix(mix_text(kind, attribute->name), (uint64_t)attribute->i);
    for (size_t i = 0; i < attribute->s.size; i++) kind = oxr_mix(kind, attribute->s.data[i]);
    OXR_EACH (number, attribute->ints) kind = oxr_mix(kind, (uint64_t)*number);
    if (attribute->g) kind = oxr_mix(kind, (uint64_t)*segment->steps.items);
  }
  OXR_EACH (input, step->inputs) {
    const oxr_tensor *tensor = *input < 0 ? NULL : oxr_segment_input(segment, *input);
    kind = oxr_mix(kind, tensor ? oxr_mix(tensor->dtype,
                                          2 * tensor->rank + self->statics[OXR_JUDGES_DATA][*input])
                                : 0);
  }
  return kind;
}

typedef struct kinds {
  oxr_engine_parts firsts;
  oxr_integers hashes;
  OXR_VECTOR(oxr_ids) members;
} kinds;

static oxr_status add_to_kind(oxr_engine_search *self, oxr_arena *scratch, int step, kinds *found) {
  oxr_arena *arena = self->reducer.arena;
  oxr_segment segment;
  bool complete;
  size_t at = 0;
  OXR_TRY(oxr_cut_part(self, scratch, &(oxr_ids){&step, 1}, &segment, &complete));
  if (!complete) return OXR_OK;
  int64_t hash = (int64_t)kind_of(self, &segment);
  while (at < found->hashes.count && found->hashes.items[at] != hash) at++;
  if (at == found->hashes.count) {
    oxr_engine_part first = {0};
    OXR_PUSH(arena, first.steps, step);
    OXR_PUSH(arena, found->firsts, first);
    OXR_PUSH(arena, found->hashes, hash);
    OXR_PUSH(arena, found->members, (oxr_ids){0});
  }
  OXR_PUSH(arena, found->members.items[at], step);
  return OXR_OK;
}

/* An engine may know a node only as part of a pattern, as it may a quantizer. */
static oxr_status runs_among_neighbours(oxr_engine_search *self, const oxr_ids *steps, bool *runs) {
  oxr_engine_part grown = {*steps};
  OXR_TRY(oxr_grow_subgraph(&self->reducer, true, &grown.steps));
  *runs = false;
  if (grown.steps.count == steps->count) return OXR_OK;
  OXR_TRY(oxr_try_parts(self, &(oxr_engine_parts){&grown, 1}));
  *runs = grown.result == OXR_PART_RIGHT || grown.result == OXR_PART_WRONG;
  return OXR_OK;
}

/* Returns the finding on an operator that the engine lacks, or NULL. */
static oxr_draft_finding *finding_on(const oxr_engine_search *self, const oxr_node *node) {
  OXR_EACH (finding, self->findings)
    if (finding->reason != OXR_WHY_WRONG_KERNEL &&
        oxr_equal(finding->nodes.items[0]->op_type, node->op_type))
      return finding;
  return NULL;
}

static oxr_status blame_kind(oxr_engine_search *self, const oxr_engine_part *first,
                             const oxr_ids *members) {
  const oxr_step *steps = self->reducer.program->steps.items;
  const oxr_node *node = steps[*members->items].node;
  bool runs = false, confirmed;
  if (!finding_on(self, node)) OXR_TRY(runs_among_neighbours(self, &first->steps, &runs));
  if (runs) return OXR_OK;
  if (!finding_on(self, node)) OXR_TRY(oxr_blame_part(self, first, &confirmed));
  for (size_t i = 0; finding_on(self, node) && i < members->count; i++) {
    OXR_TRY(oxr_blame_node(self->lasting, finding_on(self, node), steps[members->items[i]].node));
    self->is_blamed[members->items[i]] = true;
  }
  return OXR_OK;
}

oxr_status oxr_find_unsupported(oxr_engine_search *self) {
  const oxr_program *program = self->reducer.program;
  kinds found = {0};
  for (size_t i = 0; i < program->steps.count; i++) {
    if (!program->steps.items[i].is_live || oxr_is_static_step(self, (int)i)) continue;
    oxr_arena scratch = {0};
    oxr_status status = add_to_kind(self, &scratch, (int)i, &found);
    oxr_arena_free(&scratch);
    OXR_TRY(status);
  }
  OXR_TRY(oxr_try_parts(self, &found.firsts));
  for (size_t i = 0; i < found.firsts.count; i++) {
    const oxr_engine_part *first = &found.firsts.items[i];
    bool is_wrong = first->result == OXR_PART_WRONG && !self->is_blamed[*first->steps.items];
    if (first->result == OXR_PART_FAILS) OXR_TRY(blame_kind(self, first, &found.members.items[i]));
    if (is_wrong) OXR_TRY(oxr_blame_part(self, first, &is_wrong));
    if (is_wrong) OXR_TRY(oxr_blame_repeats(self, first));
  }
  return OXR_OK;
}
