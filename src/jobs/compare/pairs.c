/* Finds the edits between two paired vertices: operator, wiring and scope. */
#include "jobs/compare/edits.h"
#include "model/describe.h"

/* With two operands, these give the same bits in either order. */
static const char COMMUTATIVE[] =
    "Add And BitwiseAnd BitwiseOr BitwiseXor Equal Max Mean Min Mul Or Sum Xor";

/* The most operands that one message names. */
enum { MOST_WORDED = 4 };

typedef struct pair {
  oxr_differ *differ;
  int vertex;
  const oxr_vertex *vertices[2];
  const oxr_node *nodes[2]; /* NULL for an input or an output */
  bool replaced;
} pair;

static oxr_cause own_cause(const pair *self) {
  if (!self->nodes[1]) return (oxr_cause){0, (uintptr_t)self->vertices[1]};
  return (oxr_cause){(uintptr_t)self->nodes[0]->origin->written,
                     (uintptr_t)self->nodes[1]->origin->written};
}

static oxr_wire operand_at(const pair *self, int side, size_t position) {
  return self->vertices[side]->operands.items[position];
}

/* Whether they are the same source, or both weights. */
static bool correspond(const pair *self, size_t left, size_t right) {
  oxr_wire a = operand_at(self, 0, left), b = operand_at(self, 1, right);
  if (a.vertex < 0 || b.vertex < 0) return a.vertex == b.vertex;
  return self->differ->sides[0].vertices.items[a.vertex].partner == b.vertex && a.slot == b.slot;
}

/* Returns the operand's index in `regions` if it has no partner, otherwise -1. */
static int region_of(const pair *self, int side, size_t position) {
  const oxr_diagram *sides = self->differ->sides;
  int source = operand_at(self, side, position).vertex;
  if (source < 0 || sides[side].vertices.items[source].partner >= 0) return -1;
  return source + (side ? (int)sides[0].vertices.count : 0);
}

/* Unites the unpaired operands between these positions into one region. Returns whether there are
 * any. */
static bool joins_regions(pair *self, const size_t first[2], const size_t end[2]) {
  int found = -1;
  for (int side = 0; side < 2; side++)
    for (size_t i = first[side]; i < end[side]; i++) {
      int region = region_of(self, side, i);
      if (region >= 0 && found >= 0) oxr_unite(self->differ, found, region);
      found = OXR_MAX(found, region);
    }
  return found >= 0;
}

static int argument_position(const oxr_node *call, const char *name) {
  for (size_t i = 0; i < call->inputs.count; i++)
    if (oxr_equal(call->inputs.items[i], name)) return (int)i;
  return -1;
}

/* Returns the node to blame for an operand. If both functions take it as the same argument, that is
 * the call and not the node inside. */
static const oxr_node *responsible(const pair *self, size_t left, size_t *position) {
  const oxr_node *nodes[2] = {self->nodes[0], self->nodes[1]}, *blamed = nodes[1];
  if (!blamed || left >= nodes[0]->inputs.count || *position >= blamed->inputs.count) return blamed;
  const char *names[2] = {nodes[0]->inputs.items[left], blamed->inputs.items[*position]};
  for (const oxr_origin *a = nodes[0]->origin->inside, *b = blamed->origin->inside; a && b;
       a = a->inside, b = b->inside) {
    if (!a->call || !b->call) continue;
    int argument = argument_position(b->call, names[1]);
    if (argument < 0 || argument != argument_position(a->call, names[0])) break;
    blamed = b->call;
    *position = (size_t)argument;
  }
  return blamed;
}

static void word_source(pair *self, int side, oxr_wire operand) {
  oxr_differ *differ = self->differ;
  const oxr_diagram *diagram = &differ->sides[side];
  const oxr_node *producer =
      operand.vertex < 0 ? NULL
                         : oxr_vertex_node(diagram, &diagram->vertices.items[operand.vertex]);
  oxr_word(differ, operand.vertex == OXR_NO_OPERAND       ? "nothing"
                   : operand.vertex == OXR_WEIGHT_OPERAND ? "the weight"
                   : producer                             ? producer->op_type
                                                          : "the input");
  if (operand.vertex == OXR_NO_OPERAND) return;
  if (producer) oxr_word(differ, "'s");
  /* If the tensor still exists in the candidate, use its name there. */
  int partner = side || operand.vertex < 0 ? -1 : diagram->vertices.items[operand.vertex].partner;
  const oxr_node *kept =
      partner < 0 ? NULL
                  : oxr_vertex_node(&differ->sides[1], &differ->sides[1].vertices.items[partner]);
  if (partner >= 0 && (!kept || (size_t)operand.slot < kept->outputs.count))
    oxr_word_name(differ, oxr_operand_name(&differ->sides[1], (oxr_wire){partner, operand.slot}));
  else
    oxr_word_name(differ, oxr_operand_name(diagram, operand));
}

static bool in_function(const oxr_node *node) {
  for (const oxr_origin *origin = node ? node->origin->inside : NULL; origin;
       origin = origin->inside)
    if (origin->call) return true;
  return false;
}

static uintptr_t wire_identity(oxr_wire wire) {
  return (uintptr_t)(uint32_t)wire.vertex << 32 | (uint32_t)wire.slot;
}

static oxr_status record_wiring(pair *self, size_t position, bool alone, bool is_note) {
  const oxr_node *blamed = self->nodes[1];
  oxr_cause cause = own_cause(self);
  if (alone) {
    size_t ignored = position;
    blamed = responsible(self, position, &ignored);
    /* Replacing a tensor for all its readers is one edit. */
    if (blamed != self->nodes[1] || !in_function(blamed))
      cause = (oxr_cause){wire_identity(operand_at(self, 0, position)),
                          wire_identity(operand_at(self, 1, position))};
  }
  const char *output =
      blamed ? NULL : oxr_vertex_declaration(&self->differ->sides[1], self->vertices[1])->name;
  return oxr_record_edit(
      self->differ,
      (oxr_edit){OXR_WHY_WIRING_CHANGED, .is_note = is_note, self->vertex, .tensor = output}, cause,
      blamed, is_note ? 0 : OXR_CHANGES_SHAPES);
}

static oxr_status compare_weights(pair *self, size_t left, size_t right) {
  if (operand_at(self, 1, right).vertex != OXR_WEIGHT_OPERAND) return OXR_OK;
  const int symbols[] = {operand_at(self, 0, left).slot, operand_at(self, 1, right).slot};
  const oxr_node *blamed = responsible(self, left, &right);
  return oxr_compare_weights(self->differ, self->vertex, blamed, right, symbols);
}

static oxr_status compare_swapped(pair *self) {
  oxr_differ *differ = self->differ;
  bool harmless = !*self->nodes[1]->domain && oxr_node_is(self->nodes[1], COMMUTATIVE);
  OXR_TRY(compare_weights(self, 0, 1));
  OXR_TRY(compare_weights(self, 1, 0));
  if (harmless) oxr_text_node(&differ->message, self->nodes[1]);
  oxr_word(differ, harmless ? " has its two inputs swapped, which changes nothing"
                            : "its two inputs are swapped");
  return record_wiring(self, 0, false, harmless);
}

static oxr_status compare_as_many(pair *self, size_t count) {
  oxr_differ *differ = self->differ;
  if (count == 2 && !correspond(self, 0, 0) && correspond(self, 0, 1) && correspond(self, 1, 0))
    return compare_swapped(self);
  for (size_t i = 0; i < count; i++)
    if (correspond(self, i, i)) OXR_TRY(compare_weights(self, i, i));
  size_t changed = 0, last = 0;
  for (size_t i = 0; i < count; i++) {
    if (correspond(self, i, i) || joins_regions(self, (size_t[]){i, i}, (size_t[]){i + 1, i + 1}))
      continue;
    last = i;
    if (changed++ > MOST_WORDED) continue;
    oxr_word(differ, changed > 1 ? "\n" : "");
    if (self->nodes[1] && i >= self->nodes[1]->inputs.count) {
      oxr_word(differ, "its subgraphs, or their inputs or outputs, have changed places");
      changed = MOST_WORDED + 1;
      continue;
    }
    if (changed > MOST_WORDED) {
      oxr_word(differ, "and more");
      continue;
    }
    oxr_word(differ,
             self->nodes[1] ? oxr_format(differ->task->arena, "input %zu", i) : "the output");
    if (!self->nodes[1])
      oxr_word_name(differ, oxr_vertex_declaration(&differ->sides[1], self->vertices[1])->name);
    oxr_word(differ, " is now ");
    word_source(self, 1, operand_at(self, 1, i));
    oxr_word(differ, ", was ");
    word_source(self, 0, operand_at(self, 0, i));
  }
  return changed ? record_wiring(self, last, changed == 1, false) : OXR_OK;
}

/* Compares the operands. Any that were added or dropped lie between a common prefix and a common
 * suffix. */
static oxr_status compare_operands(pair *self) {
  size_t end[] = {self->vertices[0]->operands.count, self->vertices[1]->operands.count}, start = 0;
  if (end[0] == end[1]) return compare_as_many(self, end[0]);
  for (; start < end[0] && start < end[1] && correspond(self, start, start); start++)
    if (!self->replaced) OXR_TRY(compare_weights(self, start, start));
  for (; start < end[0] && start < end[1] && correspond(self, end[0] - 1, end[1] - 1);
       end[0]--, end[1]--)
    if (!self->replaced) OXR_TRY(compare_weights(self, end[0] - 1, end[1] - 1));
  if (joins_regions(self, (size_t[]){start, start}, end) || self->replaced) return OXR_OK;
  oxr_word(self->differ,
           oxr_format(self->differ->task->arena, "from input %zu on, it reads ", start));
  for (int side = 2; side-- > 0;) {
    for (size_t i = start; i < OXR_MAX(end[side], start + 1) && i < start + MOST_WORDED; i++) {
      oxr_word(self->differ, i > start ? ", " : side ? "" : " where it read ");
      word_source(self, side,
                  i < end[side] ? operand_at(self, side, i) : (oxr_wire){OXR_NO_OPERAND});
    }
  }
  return record_wiring(self, 0, false, false);
}

static size_t output_count(const oxr_node *node) {
  size_t count = node->outputs.count;
  while (count && !*node->outputs.items[count - 1]) count--;
  return count;
}

static oxr_status compare_operators(pair *self) {
  oxr_differ *differ = self->differ;
  const oxr_node *const *nodes = self->nodes;
  self->replaced =
      !oxr_equal(nodes[0]->op_type, nodes[1]->op_type) ||
      !oxr_equal(nodes[0]->domain, nodes[1]->domain) ||
      !oxr_equal(nodes[0]->origin->written->overload, nodes[1]->origin->written->overload);
  if (self->replaced) {
    oxr_text words = {.arena = differ->task->arena};
    for (int side = 2; side-- > 0;) {
      oxr_text_operator(&words, nodes[side]->domain, nodes[side]->op_type,
                        nodes[side]->origin->written->overload);
      oxr_text_add(&words, side ? " replaces " : "");
    }
    oxr_word(differ, oxr_text_string(&words));
  } else {
    bool other_attributes;
    OXR_TRY(oxr_compare_attributes(differ, self->vertex, &other_attributes));
    if (other_attributes || output_count(nodes[0]) == output_count(nodes[1])) return OXR_OK;
    oxr_word(differ,
             oxr_format(differ->task->arena, "has %zu output%s, had %zu", output_count(nodes[1]),
                        oxr_plural(output_count(nodes[1])), output_count(nodes[0])));
  }
  return oxr_record_edit(differ, (oxr_edit){OXR_WHY_OPERATOR_CHANGED, .vertex = self->vertex},
                         own_cause(self), nodes[1], OXR_CHANGES_SHAPES | OXR_CHANGES_TYPES);
}

/* Reports a node that moved into or out of a subgraph, which leaves its wires unchanged. */
static oxr_status compare_places(pair *self) {
  oxr_differ *differ = self->differ;
  int holders[2];
  for (int side = 0; side < 2; side++) {
    const oxr_diagram *diagram = &differ->sides[side];
    int site = diagram->index.scopes.items[self->vertices[side]->scope].holder;
    holders[side] = site < 0 ? -1 : diagram->vertex_of_site[site];
    if (site >= 0 && diagram->vertices.items[holders[side]].partner < 0) return OXR_OK;
  }
  if (holders[0] == (holders[1] < 0 ? -1 : differ->sides[1].vertices.items[holders[1]].partner))
    return OXR_OK;
  oxr_word(differ, holders[0] < 0 ? "was moved here from the main graph" : "was moved here from");
  if (holders[0] >= 0)
    oxr_word_name(differ, differ->sides[0].index.scopes.items[self->vertices[0]->scope].path);
  return oxr_record_edit(differ, (oxr_edit){OXR_WHY_NODE_MOVED, .vertex = self->vertex},
                         (oxr_cause){(uintptr_t)holders[0], (uintptr_t)holders[1]}, self->nodes[1],
                         0);
}

oxr_status oxr_compare_pair(oxr_differ *self, int vertex) {
  pair both = {self,
               vertex,
               {oxr_paired(self, 0, vertex), oxr_paired(self, 1, vertex)},
               {oxr_paired_node(self, 0, vertex), oxr_paired_node(self, 1, vertex)}};
  if (both.nodes[1]) OXR_TRY(compare_operators(&both));
  if (both.nodes[1]) OXR_TRY(compare_places(&both));
  return compare_operands(&both);
}
