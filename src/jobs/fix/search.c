/* Finds the cheapest edit for each fault. */
#include "jobs/fix/frozen.h"

/* After so many single declarations, all are suspect. */
enum { DECLARATIONS_SINGLED_OUT = 2 };

typedef struct search {
  oxr_fixer *fixer;
  oxr_round *round;
  const oxr_draft_finding *fault;
  unsigned ailment;
  const oxr_segment *part; /* the reproducer's, if an edit can be tried on it */
  oxr_node_list nodes;     /* the fewest that show the fault, those with small results first */
  oxr_node_list
      suspects; /* the fault's, or for a fault of the whole model all that have a rewrite */
  oxr_names symptom;
  oxr_feeds feeds;
  bool is_found;
} search;

static oxr_status add_copy(oxr_arena *arena, oxr_names *names, const char *name) {
  const char *copy = oxr_format(arena, "%s", name);
  OXR_NEED(copy);
  return oxr_names_add_once(arena, names, copy);
}

static bool is_among(const oxr_node_list *nodes, const char *anchor) {
  OXR_EACH (node, *nodes)
    if (oxr_equal(oxr_anchor_of(*node), anchor)) return true;
  return false;
}

static const oxr_step *step_of(const search *self, const oxr_node *node) {
  const oxr_program *program = self->round->checker.program;
  return oxr_producer(program, oxr_map_get(&program->by_name, oxr_anchor_of(node)));
}

static size_t result_size(const search *self, const oxr_node *node) {
  const oxr_sighting *seen = oxr_sighting_of(&self->fixer->sightings, oxr_anchor_of(node));
  size_t count;
  return seen && oxr_shape_count(seen->shape, &count) ? count : SIZE_MAX;
}

/* Runs the model as far as the fault's nodes, to learn their types. */
static oxr_status sight_nodes(search *self) {
  const oxr_checker *checker = &self->round->checker;
  oxr_arena *arena = self->round->arena;
  oxr_ids wanted = {0};
  self->feeds = checker->inputs.feeds;
  if (self->fault->witness && self->ailment != OXR_LOOSE_SQUEEZE)
    OXR_TRY(oxr_feeds_of_set(arena, checker->program, self->fault->witness, &self->feeds));
  OXR_EACH (node, self->suspects) {
    const oxr_step *step = step_of(self, *node);
    if (!step) continue;
    OXR_EACH (input, step->inputs) OXR_PUSH(arena, wanted, *input);
    OXR_EACH (output, step->outputs) OXR_PUSH(arena, wanted, *output);
  }
  return checker->plain ? oxr_sight(&self->fixer->sightings, &self->fixer->evaluator,
                                    checker->program, &self->feeds, &wanted)
                        : OXR_OK;
}

static oxr_status list_suspects(search *self) {
  const oxr_rewrite *rewrite;
  self->suspects = self->fault->nodes;
  if (self->suspects.count || !(self->ailment & OXR_BAD_FILE)) return OXR_OK;
  OXR_EACH (step, self->round->checker.program->steps)
    for (size_t row = 0; (rewrite = oxr_rewrite_at(row)); row++) {
      if (!(rewrite->cures & OXR_BAD_FILE) || !rewrite->operators ||
          !oxr_node_is(step->node, rewrite->operators))
        continue;
      OXR_PUSH(self->round->arena, self->suspects, step->node);
      break;
    }
  return OXR_OK;
}

static oxr_status open_search(search *self) {
  const oxr_reproducer *reproducer = self->fault->reproducer;
  oxr_arena *arena = self->round->arena;
  if (reproducer && reproducer->segment.program == self->round->checker.program &&
      !(self->ailment & OXR_MISTAKES))
    self->part = &reproducer->segment;
  OXR_TRY(list_suspects(self));
  OXR_TRY(sight_nodes(self));
  for (size_t i = 0; i < (self->part ? self->part->steps.count : self->fault->nodes.count); i++) {
    const oxr_node *node = self->part
                               ? self->part->program->steps.items[self->part->steps.items[i]].node
                               : self->fault->nodes.items[i];
    OXR_TRY(add_copy(self->fixer->arena, &self->symptom, oxr_anchor_of(node)));
    OXR_PUSH(arena, self->nodes, node);
    for (const oxr_node **at = self->nodes.items + i;
         at > self->nodes.items && result_size(self, at[-1]) > result_size(self, node); at--) {
      *at = at[-1];
      at[-1] = node;
    }
  }
  return OXR_OK;
}

/* Whether two nodes have the same place in a pattern, going by what they read. */
static bool are_peers(const search *self, const oxr_node *a, const oxr_node *b) {
  const oxr_program *program = self->round->checker.program;
  const oxr_step *first = step_of(self, a), *second = step_of(self, b);
  if (!oxr_equal(a->op_type, b->op_type)) return false;
  for (size_t i = 0; first && second && i < a->inputs.count; i++) {
    const oxr_step *own = oxr_producer(program, oxr_operand(first, i)),
                   *other = oxr_producer(program, oxr_operand(second, i));
    if (own && is_among(&self->nodes, oxr_anchor_of(own->node)) &&
        !(other && oxr_equal(own->node->op_type, other->node->op_type)))
      return false;
  }
  return true;
}

static oxr_status add_anchor(const search *self, oxr_kept_edit *kept, const oxr_node *node) {
  oxr_arena *arena = self->fixer->arena;
  const char *operators = kept->edit.rewrite->operators;
  if (operators && !oxr_node_is(node, operators)) return OXR_OK;
  if (!kept->op_type) OXR_NEED(kept->op_type = oxr_format(arena, "%s", node->op_type));
  OXR_TRY(add_copy(arena, &kept->labels, oxr_node_label(node)));
  return add_copy(arena, &kept->edit.anchors, oxr_anchor_of(node));
}

/* Chooses the node and its repeats, or for NULL all the fault's nodes. */
static oxr_status choose_anchors(const search *self, const oxr_node *node, oxr_kept_edit *kept) {
  const oxr_checker *checker = &self->round->checker;
  if (self->ailment == OXR_FLOAT16_OVERFLOW)
    return oxr_plan_float32(self->fixer, self->round, &self->feeds, kept);
  if (self->ailment == OXR_LOOSE_SQUEEZE)
    OXR_TRY(oxr_set_of_feeds(self->fixer->arena, checker->program, &self->feeds, &kept->old_inputs,
                             self->fixer->job->error));
  if (node) OXR_TRY(add_anchor(self, kept, node));
  OXR_EACH (other, self->suspects)
    if (!node || (!is_among(&self->nodes, oxr_anchor_of(*other)) && are_peers(self, node, *other)))
      OXR_TRY(add_anchor(self, kept, *other));
  return OXR_OK;
}

/* An edit that is not tried on a reproducer must at least leave the outputs as they are. */
static oxr_status test_edit(const search *self, oxr_arena *arena, const oxr_kept_edit *kept,
                            bool *works) {
  const oxr_rewrite *rewrite = kept->edit.rewrite;
  const oxr_model *before = self->round->edited;
  const oxr_report *comparison;
  oxr_model *after;
  OXR_TRY(oxr_edit_model(self->fixer, arena, before, &kept->edit, &after));
  *works = after != NULL;
  if (*works && self->part)
    OXR_TRY(oxr_try_on_reproducer(self->fixer, arena, after, self->part, works));
  bool is_untested = rewrite->write && (rewrite->is_global || !self->part);
  if (!*works || !(self->ailment & OXR_MISTAKES ? kept->old_inputs != NULL : is_untested))
    return OXR_OK;
  OXR_TRY(oxr_compare_exactly(self->fixer, arena, before, after,
                              kept->old_inputs ? kept->old_inputs : self->fixer->inputs, false,
                              &comparison));
  *works = comparison->verdict == OXR_VERDICT_OK;
  return OXR_OK;
}

static oxr_status try_edit(search *self, size_t row, const oxr_node *node) {
  oxr_fixer *fixer = self->fixer;
  oxr_kept_edit kept = {{oxr_rewrite_at(row)}, self->fault->reason, self->symptom};
  const char *key =
      oxr_format(fixer->arena, "%zu %d %s\n%s", row, (int)self->fault->reason,
                 node ? oxr_anchor_of(node) : "", self->symptom.count ? *self->symptom.items : "");
  OXR_NEED(key);
  if (self->is_found || oxr_map_get(&fixer->tried, key) >= 0) return OXR_OK;
  OXR_TRY(oxr_map_put(fixer->arena, &fixer->tried, key, 0));
  if (self->ailment == OXR_FROZEN_SIZE)
    return oxr_free_sizes(fixer, self->round, self->fault, kept.edit.rewrite, &self->is_found);
  if (!kept.edit.rewrite->is_global) OXR_TRY(choose_anchors(self, node, &kept));
  if (!kept.edit.rewrite->is_global && !kept.edit.anchors.count) return OXR_OK;
  oxr_arena scratch = {0};
  oxr_status status = test_edit(self, &scratch, &kept, &self->is_found);
  oxr_arena_free(&scratch);
  /* A rewrite may give a model that is invalid, or one that the engine cannot be passed. */
  if (oxr_ends_job(status)) return status;
  self->is_found &= !status;
  if (!self->is_found) return OXR_OK;
  oxr_model *edited;
  OXR_PUSH(fixer->arena, fixer->edits, kept);
  OXR_TRY(oxr_edit_model(fixer, self->round->arena, self->round->edited, &kept.edit, &edited));
  if (edited) self->round->edited = edited;
  return OXR_OK;
}

static size_t uses_of(const oxr_fixer *fixer, const oxr_rewrite *rewrite) {
  size_t uses = 0;
  OXR_EACH (kept, fixer->edits) uses += kept->edit.rewrite == rewrite;
  return uses;
}

/* Each rewrite is tried on one node at a time. Only then is any tried on all at once. */
static oxr_status try_rewrites(search *self) {
  const oxr_options *options = self->fixer->job->options;
  const oxr_rewrite *rewrite;
  bool has_choices = self->ailment & OXR_BAD_FUSION && self->nodes.count > 1;
  for (int together = !has_choices; together < 2; together++)
    for (size_t row = 0; !self->is_found && (rewrite = oxr_rewrite_at(row)); row++) {
      if (!(rewrite->cures & self->ailment) || (rewrite->is_global && !together) ||
          (rewrite->cures == OXR_BAD_DECLARATION &&
           uses_of(self->fixer, rewrite) >= DECLARATIONS_SINGLED_OUT))
        continue;
      if (options->progress &&
          !options->progress(options->progress_context, "trying rewrites", row, 0))
        return OXR_CANCELLED;
      for (size_t i = 0; i < (together ? 1 : self->nodes.count); i++)
        OXR_TRY(try_edit(self, row, together ? NULL : self->nodes.items[i]));
    }
  return OXR_OK;
}

/* Whether the fault is the one that the edit was for. */
static bool has_returned(const search *self, const oxr_kept_edit *kept) {
  bool is_back = kept->reason == self->fault->reason && !kept->frozen &&
                 (kept->symptom.count || !self->nodes.count);
  OXR_EACH (anchor, kept->symptom) is_back &= is_among(&self->fault->nodes, *anchor);
  return is_back;
}

/* Whether the edit made most of the fault's nodes, whose names then begin with an anchor. */
static bool has_made(const search *self, const oxr_kept_edit *kept) {
  const oxr_rewrite *rewrite = kept->edit.rewrite;
  size_t made = 0, inner = 0;
  if (rewrite->cures & OXR_MISTAKES) return false;
  OXR_EACH (anchor, kept->edit.anchors)
    OXR_EACH (name, self->symptom) {
      size_t length = strlen(*anchor);
      if (strncmp(*name, *anchor, length) != 0) continue;
      inner += (*name)[length] == '/';
      made += (*name)[length] == '/' || !(*name)[length];
    }
  return (inner && 2 * made >= self->symptom.count) || (rewrite->is_global && rewrite->write);
}

/* Takes back the latest of the first `count` edits that the test blames. */
static bool take_back(const search *self, size_t count,
                      bool (*blames)(const search *, const oxr_kept_edit *)) {
  oxr_kept_edit *edits = self->fixer->edits.items;
  while (count-- > 0) {
    if (!blames(self, &edits[count])) continue;
    memmove(edits + count, edits + count + 1, (--self->fixer->edits.count - count) * sizeof *edits);
    return true;
  }
  return false;
}

oxr_status oxr_treat_faults(oxr_fixer *self, oxr_round *round, bool *progresses) {
  size_t earlier = self->edits.count;
  *progresses = true;
  round->edited = round->model;
  OXR_EACH (fault, round->checker.findings) {
    search each = {self, round, fault, oxr_ailment_of(fault)};
    if (!fault->is_fault || !round->checker.program) continue;
    OXR_TRY(open_search(&each));
    if (take_back(&each, earlier, has_returned)) return OXR_OK;
    OXR_TRY(try_rewrites(&each));
    /* A mistake of the file's own, or a change to all of it, may be behind the other faults. */
    if (each.is_found ? each.ailment & (OXR_MISTAKES | OXR_BAD_FILE) ||
                            self->edits.items[self->edits.count - 1].edit.rewrite->is_global
                      : take_back(&each, earlier, has_made))
      return OXR_OK;
  }
  *progresses = self->edits.count > earlier;
  return OXR_OK;
}
