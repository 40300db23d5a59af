/* Pairs the vertices of two diagrams, surest first: the interface, then what is computed alike from
 * it, then neighbours of pairs by falling likeness. Nodes at an edit are thus decided last, when
 * their neighbours are known. Parts that no pair touches are entered through their hashes. */
#include "jobs/compare/likeness.h"

/* A tensor with more unmatched readers than this proposes no pairs, since it says little about any
 * of them. */
enum { MOST_READERS_TRIED = 12, MOST_READERS_SEEN = 256, MOST_OPERANDS_CROSSED = 4 };

typedef struct matcher {
  oxr_arena *arena;
  oxr_diagram *sides;
  oxr_vertex *vertices[2];
  oxr_wires queues[OXR_BEST_LIKENESS + 1]; /* of pairs, by likeness */
  oxr_ids unmatched[2];                    /* shallowest first; may hold some that have a partner */
  bool only_downwards;
} matcher;

static void join(matcher *self, int a, int b) {
  self->vertices[0][a].partner = b;
  self->vertices[1][b].partner = a;
}

static bool is_free(const matcher *self, int side, int vertex) {
  return vertex >= 0 && self->vertices[side][vertex].partner < 0;
}

/* Pairs inputs or outputs by name if most names are shared, and otherwise by position if their
 * counts are equal. */
static oxr_status match_interface(matcher *self, const oxr_ids *left, const oxr_ids *right) {
  oxr_map names = {0};
  OXR_EACH (a, *left) {
    const char *name = oxr_vertex_declaration(&self->sides[0], &self->vertices[0][*a])->name;
    /* A name that is listed again is paired by position. */
    if (oxr_map_get(&names, name) < 0) OXR_TRY(oxr_map_put(self->arena, &names, name, *a));
  }
  size_t shared = 0;
  for (int joining = 0; joining < 2; joining++)
    OXR_EACH (b, *right) {
      int a = oxr_map_get(&names,
                          oxr_vertex_declaration(&self->sides[1], &self->vertices[1][*b])->name);
      shared += !joining && a >= 0;
      if (joining && is_free(self, 0, a) && 2 * shared >= OXR_MIN(left->count, right->count))
        join(self, a, *b);
    }
  for (size_t i = 0, k = 0; left->count == right->count && i < left->count; i++) {
    while (k < right->count && !is_free(self, 1, right->items[k])) k++;
    if (is_free(self, 0, left->items[i])) join(self, left->items[i], right->items[k]);
  }
  return OXR_OK;
}

static oxr_status propose(matcher *self, int a, int b, bool only_same_operator) {
  if (!is_free(self, 0, a) || !is_free(self, 1, b) ||
      (only_same_operator && self->vertices[0][a].operation != self->vertices[1][b].operation))
    return OXR_OK;
  int likeness = oxr_likeness(self->sides, a, b);
  if (likeness >= OXR_PLAUSIBLE) OXR_PUSH(self->arena, self->queues[likeness], (oxr_wire){a, b});
  return OXR_OK;
}

/* Proposes a pair, and each of the two with the other's next neighbours in case a node was
 * inserted. */
static oxr_status propose_around(matcher *self, int a, int b, bool upwards) {
  if (!is_free(self, 0, a) || !is_free(self, 1, b)) return OXR_OK;
  OXR_TRY(propose(self, a, b, false));
  const oxr_vertex *x = &self->vertices[0][a], *y = &self->vertices[1][b];
  if (x->label == y->label && (upwards ? x->above[OXR_WITHIN_2] == y->above[OXR_WITHIN_2]
                                       : x->below[OXR_WITHIN_2] == y->below[OXR_WITHIN_2]))
    return OXR_OK;
  for (size_t i = 0; i < MOST_OPERANDS_CROSSED; i++) {
    const oxr_wires *left = upwards ? &x->operands : &x->readers,
                    *right = upwards ? &y->operands : &y->readers;
    if (i < left->count) OXR_TRY(propose(self, left->items[i].vertex, b, true));
    if (i < right->count) OXR_TRY(propose(self, a, right->items[i].vertex, true));
  }
  return OXR_OK;
}

static oxr_status propose_neighbours(matcher *self, int a, int b) {
  const oxr_vertex *pair[2] = {&self->vertices[0][a], &self->vertices[1][b]};
  const oxr_wires *left = &pair[0]->operands, *right = &pair[1]->operands;
  for (size_t i = 0; !self->only_downwards && i < left->count && i < right->count; i++) {
    OXR_TRY(propose_around(self, left->items[i].vertex, right->items[i].vertex, true));
    if (left->count != right->count)
      OXR_TRY(propose(self, left->items[left->count - 1 - i].vertex,
                      right->items[right->count - 1 - i].vertex, true));
    for (size_t k = 0; k < right->count && right->count <= MOST_OPERANDS_CROSSED; k++)
      if (k != i) OXR_TRY(propose(self, left->items[i].vertex, right->items[k].vertex, true));
  }
  int readers[2][MOST_READERS_TRIED];
  size_t counts[2] = {0};
  for (int side = 0; side < 2; side++)
    for (size_t i = 0; i < pair[side]->readers.count && i < MOST_READERS_SEEN; i++) {
      if (!is_free(self, side, pair[side]->readers.items[i].vertex)) continue;
      if (counts[side] == MOST_READERS_TRIED) return OXR_OK;
      readers[side][counts[side]++] = pair[side]->readers.items[i].vertex;
    }
  for (size_t i = 0; i < counts[0]; i++)
    for (size_t k = 0; k < counts[1]; k++)
      OXR_TRY(propose_around(self, readers[0][i], readers[1][k], false));
  return OXR_OK;
}

/* Accepts proposed pairs, best first, down to the score `lowest`. A proposal's score may have
 * dropped while it was queued. */
static oxr_status spread(matcher *self, int lowest) {
  for (int level = OXR_BEST_LIKENESS; level >= lowest; level--) {
    oxr_wires *queue = &self->queues[level];
    if (!queue->count) continue;
    oxr_wire pair = queue->items[--queue->count];
    int a = pair.vertex, b = pair.slot;
    if (!is_free(self, 0, a) || !is_free(self, 1, b)) {
      level++;
      continue;
    }
    if (oxr_likeness(self->sides, a, b) < level) {
      OXR_TRY(propose(self, a, b, false));
    } else {
      join(self, a, b);
      OXR_TRY(propose_neighbours(self, a, b));
    }
    level = OXR_BEST_LIKENESS + 1;
  }
  return OXR_OK;
}

/* The hashes that two vertices must share to be tried as a pair. OXR_REACHES means no hash. */
typedef struct recipe {
  bool only_operator;
  oxr_reach above, below;
} recipe;

typedef struct bucket {
  uint64_t key;
  int first[2], count[2];
} bucket;

/* The unmatched vertices, grouped by those hashes. Each side's are chained from the shallowest. */
typedef struct buckets {
  bucket *slots;
  size_t capacity;
  int *next[2];
} buckets;

static bucket *bucket_of(const buckets *table, const oxr_vertex *vertex, recipe shared) {
  uint64_t above = shared.above < OXR_REACHES ? vertex->above[shared.above] : 0,
           below = shared.below < OXR_REACHES ? vertex->below[shared.below] : 0,
           key = oxr_mix(shared.only_operator ? vertex->operation : vertex->label,
                         above << 32 | below) |
                 1;
  size_t at = key % table->capacity;
  while (table->slots[at].key && table->slots[at].key != key) at = (at + 1) % table->capacity;
  if (!table->slots[at].key) table->slots[at] = (bucket){key, {-1, -1}};
  return &table->slots[at];
}

static void fill_buckets(matcher *self, buckets *table, recipe shared) {
  for (int side = 0; side < 2; side++) {
    size_t count = 0;
    OXR_EACH (vertex, self->unmatched[side])
      if (is_free(self, side, *vertex)) self->unmatched[side].items[count++] = *vertex;
    self->unmatched[side].count = count;
  }
  table->capacity = 2 * (self->unmatched[0].count + self->unmatched[1].count) + 1;
  memset(table->slots, 0, table->capacity * sizeof *table->slots);
  for (int side = 0; side < 2; side++)
    for (size_t i = self->unmatched[side].count; i-- > 0;) {
      int vertex = self->unmatched[side].items[i];
      bucket *own = bucket_of(table, &self->vertices[side][vertex], shared);
      table->next[side][vertex] = own->first[side];
      own->first[side] = vertex;
      own->count[side]++;
    }
}

static bool same_operands(const oxr_diagram sides[2], const oxr_vertex *x, const oxr_vertex *y) {
  bool same = x->operands.count == y->operands.count;
  for (size_t i = 0; same && i < x->operands.count; i++) {
    int source = x->operands.items[i].vertex;
    same = source < 0 || sides[0].vertices.items[source].partner == y->operands.items[i].vertex;
  }
  return same;
}

/* Pairs vertices that are unique on each side in their ancestors, or in their ancestors and
 * descendants together. */
static void match_exactly(matcher *self, buckets *table, oxr_reach below) {
  recipe shared = {false, OXR_WHOLE_GRAPH, below};
  fill_buckets(self, table, shared);
  OXR_EACH (a, self->unmatched[0]) {
    const bucket *own = bucket_of(table, &self->vertices[0][*a], shared);
    if (own->count[0] == 1 && own->count[1] == 1 &&
        (below == OXR_WHOLE_GRAPH ||
         (self->vertices[0][*a].above[OXR_WITHIN_1] &&
          same_operands(self->sides, &self->vertices[0][*a], &self->vertices[1][own->first[1]]))))
      join(self, *a, own->first[1]);
  }
}

/* Starts new pairs from equal hashes. If several vertices share them, the shallowest are tried, one
 * pair at a time. */
static oxr_status seed(matcher *self, buckets *table, recipe shared, bool only_unique) {
  fill_buckets(self, table, shared);
  OXR_EACH (a, self->unmatched[0]) {
    if (!is_free(self, 0, *a)) continue;
    bucket *own = bucket_of(table, &self->vertices[0][*a], shared);
    if (only_unique && (own->count[0] != 1 || own->count[1] != 1)) continue;
    while (own->first[1] >= 0 && !is_free(self, 1, own->first[1]))
      own->first[1] = table->next[1][own->first[1]];
    if (own->first[1] < 0 || oxr_likeness(self->sides, *a, own->first[1]) < OXR_CONVINCING)
      continue;
    OXR_TRY(propose(self, *a, own->first[1], false));
    if (!only_unique) OXR_TRY(spread(self, OXR_CONVINCING));
  }
  return spread(self, OXR_CONVINCING);
}

/* Pairs, in any order, equal nodes that no wire leads to, such as unused ones that read only
 * weights. */
static void match_unconnected(matcher *self, buckets *table) {
  recipe shared = {false, OXR_WHOLE_GRAPH, OXR_WHOLE_GRAPH};
  fill_buckets(self, table, shared);
  OXR_EACH (a, self->unmatched[0]) {
    bucket *own = bucket_of(table, &self->vertices[0][*a], shared);
    if (own->first[1] < 0 || self->vertices[0][*a].kind != OXR_NODE_VERTEX) continue;
    join(self, *a, own->first[1]);
    own->first[1] = table->next[1][own->first[1]];
  }
}

static bool touches_unmatched(const matcher *self, int side, int position) {
  const oxr_vertex *vertex = &self->vertices[side][position];
  OXR_EACH (operand, vertex->operands)
    if (is_free(self, side, operand->vertex)) return true;
  OXR_EACH (reader, vertex->readers)
    if (is_free(self, side, reader->vertex)) return true;
  return false;
}

/* Unpairs a replaced operator that is next to added or removed nodes, so that they are reported as
 * one replacement. */
static void unpair_replacements(matcher *self) {
  int count = (int)self->sides[0].vertices.count;
  for (int step = 0; step < 2 * count; step++) {
    int a = step < count ? step : 2 * count - 1 - step, b = self->vertices[0][a].partner;
    if (b >= 0 && self->vertices[0][a].operation != self->vertices[1][b].operation &&
        (touches_unmatched(self, 0, a) || touches_unmatched(self, 1, b)))
      self->vertices[0][a].partner = self->vertices[1][b].partner = -1;
  }
}

/* Sorts the vertices by depth, which unlike the file's order is the same in both models. */
static oxr_status order_by_depth(matcher *self, int side) {
  size_t count = self->sides[side].vertices.count, *depths, *starts;
  OXR_NEW(self->arena, depths, count);
  OXR_NEW(self->arena, starts, count + 1);
  OXR_NEW(self->arena, self->unmatched[side].items, count);
  for (size_t i = 0; i < count; i++) {
    OXR_EACH (operand, self->vertices[side][i].operands)
      if (operand->vertex >= 0) depths[i] = OXR_MAX(depths[i], depths[operand->vertex] + 1);
    starts[depths[i] + 1]++;
  }
  for (size_t i = 1; i < count; i++) starts[i] += starts[i - 1];
  for (size_t i = 0; i < count; i++) self->unmatched[side].items[starts[depths[i]]++] = (int)i;
  self->unmatched[side].count = count;
  return OXR_OK;
}

static oxr_status spread_from_pairs(matcher *self) {
  for (int a = 0; a < (int)self->sides[0].vertices.count; a++)
    if (!is_free(self, 0, a)) OXR_TRY(propose_neighbours(self, a, self->vertices[0][a].partner));
  return spread(self, OXR_CONVINCING);
}

static oxr_status match_nodes(oxr_arena *arena, oxr_diagram sides[2], bool downwards_first) {
  static const recipe SEEDS[] = {{false, OXR_WITHIN_8, OXR_WITHIN_8},
                                 {false, OXR_REACHES, OXR_WITHIN_4},
                                 {false, OXR_WITHIN_4, OXR_REACHES},
                                 {false, OXR_WITHIN_1, OXR_WITHIN_1},
                                 {true, OXR_OPERATORS_WITHIN_4, OXR_OPERATORS_WITHIN_4},
                                 {false, OXR_REACHES, OXR_REACHES}};
  matcher self = {arena, sides, {sides[0].vertices.items, sides[1].vertices.items}};
  buckets table = {0};
  OXR_NEW(arena, table.slots, 2 * (sides[0].vertices.count + sides[1].vertices.count) + 1);
  for (int side = 0; side < 2; side++) {
    OXR_NEW(arena, table.next[side], sides[side].vertices.count);
    OXR_TRY(order_by_depth(&self, side));
  }
  match_exactly(&self, &table, OXR_WHOLE_GRAPH);
  match_exactly(&self, &table, OXR_REACHES);
  self.only_downwards = downwards_first;
  if (downwards_first) OXR_TRY(spread_from_pairs(&self));
  self.only_downwards = false;
  OXR_TRY(spread_from_pairs(&self));
  for (int only_unique = 1; only_unique >= 0; only_unique--)
    for (size_t i = 0; i < OXR_COUNT(SEEDS); i++)
      OXR_TRY(seed(&self, &table, SEEDS[i], only_unique));
  OXR_TRY(spread(&self, OXR_PLAUSIBLE));
  match_unconnected(&self, &table);
  unpair_replacements(&self);
  return OXR_OK;
}

/* Estimates how many differences the pairs leave. */
static size_t count_mismatches(const oxr_diagram sides[2]) {
  size_t count = 0;
  OXR_EACH (y, sides[1].vertices) count += y->partner < 0;
  OXR_EACH (x, sides[0].vertices) {
    const oxr_vertex *y = x->partner < 0 ? NULL : &sides[1].vertices.items[x->partner];
    count += !y || x->label != y->label;
    count += y && !same_operands(sides, x, y);
  }
  return count;
}

static size_t count_live(const oxr_diagram *side) {
  size_t count = 0;
  OXR_EACH (vertex, side->vertices) count += vertex->is_live;
  return count;
}

static void swap_partners(oxr_diagram sides[2], int *others) {
  for (int side = 0; side < 2; side++)
    OXR_EACH (vertex, sides[side].vertices) {
      int own = vertex->partner;
      vertex->partner = *others;
      *others++ = own;
    }
}

oxr_status oxr_match_diagrams(oxr_arena *arena, oxr_diagram sides[2], bool weights) {
  matcher self = {arena, sides, {sides[0].vertices.items, sides[1].vertices.items}};
  OXR_TRY(match_interface(&self, &sides[0].inputs, &sides[1].inputs));
  OXR_TRY(match_interface(&self, &sides[0].outputs, &sides[1].outputs));
  OXR_TRY(oxr_hash_diagrams(arena, sides, weights));
  if (sides[0].vertices.count - count_live(&sides[0]) ==
      sides[1].vertices.count - count_live(&sides[1]))
    return match_nodes(arena, sides, false);
  /* Match twice, and keep the better result. Rewiring a node to an earlier layer leaves a dead end,
   * and if the layers are alike, matching upwards from it pairs the wrong ones. So the other
   * attempt goes downwards. */
  int *others;
  OXR_NEW(arena, others, sides[0].vertices.count + sides[1].vertices.count);
  for (int side = 0, i = 0; side < 2; side++)
    OXR_EACH (vertex, sides[side].vertices) others[i++] = vertex->partner;
  OXR_TRY(match_nodes(arena, sides, false));
  size_t mismatches = count_mismatches(sides);
  swap_partners(sides, others);
  OXR_TRY(match_nodes(arena, sides, true));
  if (count_mismatches(sides) >= mismatches) swap_partners(sides, others);
  return OXR_OK;
}
