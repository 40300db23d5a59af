/* The locator's main loop: pairs and compares in rounds, until each difference is confirmed or
 * explained by a wrong pair. */
#include "locate/conversion.h"
#include "locate/pairing.h"
#include "locate/quantized_pairs.h"

enum {
  /* Each round settles at least one fault for each independent path, and most need none. */
  MOST_ROUNDS = 12,
  MOST_PAIRINGS = 6,
  /* A rewrite that moves a scale or a permutation undoes it within this many nodes. */
  NEARBY = 24
};

/* If the error in isolation is this many times the error in the candidate's own run, a wrong pair
 * caused it. */
static const double MUCH_WORSE = 8;
/* Within this distance of its partner, a tensor is surely paired correctly. */
static const double SURELY_PAIRED = 0.05;
/* What a tensor of a float16 or quantized model may be off by and still agree. */
static const double LOSSY_AGREEMENT = 0.2;

static void pin(oxr_scope *scope, int value, int partner) {
  scope->links[value].partner = partner;
  scope->links[value].pinned = true;
}

/* Pairs by value the inputs that the caller has not paired, such as a body's captures. */
static void pin_inputs(oxr_scope *scope) {
  OXR_EACH (feed, scope->candidate.feeds) {
    double best = SURELY_PAIRED;
    if (scope->links[feed->value].pinned) continue;
    OXR_EACH (other, scope->reference.feeds) {
      double distance =
          oxr_distance(scope, &scope->links[feed->value].natural, feed->value, other->value);
      if (distance >= best) continue;
      best = distance;
      pin(scope, feed->value, other->value);
    }
  }
}

static void pin_outputs(oxr_scope *scope) {
  for (size_t i = 0; i < scope->outputs.count; i++) {
    int value = scope->outputs.items[i], expected = scope->reference.program->outputs.items[i];
    if (!oxr_producer(scope->candidate.program, value) || scope->links[value].pinned ||
        !scope->sketches[expected].known)
      continue;
    /* Do not pin an output that names the wrong tensor, or that tensor's consumers would be
     * blamed. */
    const oxr_link *link = &scope->links[value];
    bool misnamed = !link->matches &&
                    oxr_value_at(scope->candidate.program, value)->consumers.count &&
                    oxr_distance(scope, &link->natural, value, link->nearest) <= OXR_NOISE;
    if (!misnamed) pin(scope, value, expected);
  }
}

/* Returns how far the value is from its partner when the candidate runs on its own values. */
static double own_error(const oxr_scope *scope, int value) {
  const oxr_link *link = &scope->links[value];
  if (link->partner < 0 ||
      (!link->reshaped &&
       !oxr_same_shape(link->repaired.shape, scope->sketches[link->partner].shape)))
    return INFINITY;
  return oxr_distance(scope, &link->repaired, value, link->partner);
}

/* Unpairs the values before `value` whose own error exceeds `bound`, going back until they
 * agree. */
static oxr_status unpair_before(oxr_scope *scope, oxr_arena *arena, int value, double bound,
                                bool *changed) {
  oxr_ids queue = {0};
  OXR_PUSH(arena, queue, value);
  for (size_t next = 0; next < queue.count; next++) {
    OXR_EACH (input, scope->links[queue.items[next]].comparison->candidate.boundary) {
      oxr_link *link = &scope->links[*input];
      if (!link->comparison || link->pinned || link->value_only ||
          own_error(scope, *input) <= bound)
        continue;
      *changed = link->value_only = true;
      OXR_PUSH(arena, queue, *input);
    }
  }
  return OXR_OK;
}

/* Within a lossy model's error, a node that changes little may be taken for an inserted one, if the
 * reference has it on the other side of a Transpose. The next node then seems to skip it. */
static bool undo_insertion(oxr_scope *scope, int value) {
  const oxr_program *program = scope->candidate.program;
  oxr_link *link = &scope->links[value];
  bool changed = false;
  if (link->comparison->reference.steps.count || link->pinned || link->value_only) return false;
  OXR_EACH (index, oxr_value_at(program, value)->consumers) {
    const oxr_step *step = &program->steps.items[*index];
    int next = oxr_node_is(step->node, "Transpose") ? step->outputs.items[0] : -1;
    if (next >= 0 && !scope->links[next].pinned)
      changed = link->value_only = scope->links[next].value_only = true;
  }
  return changed;
}

/* Undoes the pairs before each node that is right on the candidate's own values but wrong on the
 * reference's. The two models hold different things there, as when a scale has moved into a
 * weight. */
static oxr_status undo_wrong_pairs(oxr_scope *scope, oxr_arena *arena, bool *changed) {
  bool lossy = false;
  for (size_t value = 0; value < scope->candidate.program->values.count; value++)
    lossy |= scope->links[value].comparison && scope->links[value].comparison->status == OXR_LOSES;
  for (int value = 0; value < (int)scope->candidate.program->values.count; value++) {
    const oxr_link *link = &scope->links[value];
    /* An engine that keeps wide results hides an overflow from the nodes after it. */
    if (!oxr_is_suspect(link) || link->confirmed ||
        link->comparison->finding.reason == OXR_WHY_OVERFLOW)
      continue;
    if (lossy) *changed |= undo_insertion(scope, value);
    bool same_shape = link->reshaped ||
                      oxr_same_shape(link->isolated.shape, scope->sketches[link->partner].shape);
    double own = own_error(scope, value),
           isolated =
               same_shape ? oxr_distance(scope, &link->isolated, value, link->partner) : INFINITY;
    if (own < (lossy ? LOSSY_AGREEMENT : OXR_SAME_VALUE) && isolated > MUCH_WORSE * own + OXR_NOISE)
      OXR_TRY(unpair_before(scope, arena, value, 2 * own + OXR_NOISE / 2, changed));
  }
  return OXR_OK;
}

static bool adopt_proven_pairs(oxr_scope *scope) {
  bool changed = false;
  for (size_t value = 0; value < scope->candidate.program->values.count; value++) {
    const oxr_node_comparison *comparison = scope->links[value].comparison;
    oxr_link *before = comparison && comparison->proven_pair.count
                           ? &scope->links[comparison->proven_pair.items[0]]
                           : NULL;
    if (!before || before->pinned || before->value_only) continue;
    pin(scope, comparison->proven_pair.items[0], comparison->proven_pair.items[1]);
    before->reshaped = false;
    changed = true;
  }
  return changed;
}

/* Returns the input of the quantizer that gives the value, or -1. */
static int before_quantizer(const oxr_program *program, int value) {
  const oxr_step *step = oxr_producer(program, value);
  return step && oxr_node_is(step->node, "QuantizeLinear DequantizeLinear") ? oxr_operand(step, 0)
                                                                            : -1;
}

/* Unpairs the value between two consecutive differences if the first has no corresponding node in
 * the reference, since one region may hold both. */
static bool merge_neighbours(oxr_scope *scope) {
  bool changed = false;
  for (size_t value = 0; value < scope->candidate.program->values.count; value++) {
    const oxr_link *link = &scope->links[value];
    if (!oxr_is_suspect(link) || link->comparison->self_evident ||
        link->comparison->status == OXR_FAILS)
      continue;
    OXR_EACH (input, link->comparison->candidate.boundary) {
      const oxr_program *program = scope->candidate.program;
      int source = *input;
      while (!oxr_is_suspect(&scope->links[source]) && before_quantizer(program, source) >= 0)
        source = before_quantizer(program, source);
      const oxr_link *before = &scope->links[source];
      bool shaky = oxr_is_suspect(before) && !before->comparison->one_to_one &&
                   !before->comparison->self_evident && before->comparison->reference.steps.count;
      if (!shaky || before->pinned || before->value_only) continue;
      for (int each = *input; !before->value_only; each = before_quantizer(program, each))
        changed = scope->links[each].value_only = true;
    }
  }
  return changed;
}

static oxr_status pair_and_compare(const oxr_partner_index *index, oxr_arena *arena) {
  oxr_scope *scope = index->scope;
  for (int attempt = 0; attempt < MOST_PAIRINGS; attempt++) {
    bool ran, changed = false, any = false;
    if (attempt) oxr_find_nearest(index);
    oxr_pair(index);
    oxr_pair_quantized(scope);
    OXR_TRY(oxr_run_isolated(scope, &ran));
    OXR_TRY(undo_wrong_pairs(scope, arena, &changed));
    changed = changed || adopt_proven_pairs(scope) || (!ran && merge_neighbours(scope));
    for (size_t value = 0; value < scope->candidate.program->values.count; value++)
      any |= oxr_is_suspect(&scope->links[value]);
    if (!any || (!ran && !changed)) break;
  }
  return OXR_OK;
}

/* Sets `gaps` for each value to the steps back to the nearest unconfirmed suspect, or -1. Sets
 * `crowded` where that suspect is nearby. */
static void find_neighbours(const oxr_scope *scope, int *gaps, bool *crowded) {
  const oxr_program *program = scope->candidate.program;
  for (size_t value = 0; value < program->values.count; value++) gaps[value] = -1;
  OXR_EACH (step, program->steps) {
    int gap = -1;
    OXR_EACH (input, step->inputs) {
      if (*input < 0) continue;
      const oxr_link *link = &scope->links[*input];
      int through = oxr_is_suspect(link) && !link->confirmed ? 1
                    : gaps[*input] < 0                       ? -1
                                                             : gaps[*input] + 1;
      if (through >= 0 && (gap < 0 || through < gap)) gap = through;
    }
    OXR_EACH (output, step->outputs) {
      if (*output < 0) continue;
      gaps[*output] = gap;
      crowded[*output] = gap >= 0 && gap <= NEARBY;
    }
  }
}

/* Confirms each suspect that has no unconfirmed suspect before it. Sets `*doubt` if one of the
 * others could come from wrong pairs or be harmless. */
static oxr_status confirm_first_faults(oxr_scope *scope, oxr_arena *arena, bool *doubt) {
  size_t count = scope->candidate.program->values.count;
  int *gaps;
  bool *crowded;
  OXR_NEW(arena, gaps, count);
  OXR_NEW(arena, crowded, count);
  find_neighbours(scope, gaps, crowded);
  *doubt = false;
  for (size_t value = 0; value < count; value++) {
    oxr_link *link = &scope->links[value];
    if (!oxr_is_suspect(link) || link->confirmed) continue;
    const oxr_node_comparison *comparison = link->comparison;
    bool plain = comparison->real_valued &&
                 (comparison->one_to_one || comparison->error < SURELY_PAIRED) && !crowded[value];
    if (gaps[value] >= 0 && !comparison->self_evident)
      *doubt |= !plain;
    else
      link->confirmed = link->pinned = true;
  }
  return OXR_OK;
}

static oxr_status locate(oxr_scope *scope, oxr_arena *arena) {
  oxr_partner_index index;
  if (!scope->nested) OXR_TRY(oxr_correct_stale_casts(scope));
  OXR_TRY(oxr_run_candidate(scope));
  oxr_find_scales(scope);
  OXR_TRY(oxr_build_index(scope, &index));
  oxr_find_nearest(&index);
  pin_inputs(scope);
  pin_outputs(scope);
  for (int round = 1;; round++) {
    bool doubt;
    OXR_TRY(pair_and_compare(&index, arena));
    OXR_TRY(confirm_first_faults(scope, arena, &doubt));
    if (!doubt || round == MOST_ROUNDS) break;
    OXR_TRY(oxr_run_repaired(scope));
    oxr_find_nearest(&index);
  }
  OXR_TRY(oxr_suspect_hidden_errors(scope));
  return oxr_collect_findings(scope);
}

oxr_status oxr_locate(oxr_scope *scope) {
  oxr_arena arena = {0};
  oxr_status status = locate(scope, &arena);
  oxr_arena_free(&arena);
  return status;
}
