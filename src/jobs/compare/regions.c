/* Reports vertices without partners. Those that are connected, or that feed the same operand of a
 * pair, are one edit. */
#include "jobs/compare/edits.h"

enum { MOST_WORDED = 6 };

typedef struct region {
  oxr_ids members[2];
} region;

static int root_of(const oxr_differ *self, int vertex) {
  while (self->regions[vertex] != vertex)
    vertex = self->regions[vertex] = self->regions[self->regions[vertex]];
  return vertex;
}

void oxr_unite(oxr_differ *self, int first, int second) {
  self->regions[root_of(self, first)] = root_of(self, second);
}

static void word_members(oxr_differ *self, int side, const oxr_ids *members) {
  const oxr_diagram *diagram = &self->sides[side];
  for (size_t i = 0; i < members->count && i < MOST_WORDED; i++) {
    const oxr_vertex *vertex = &diagram->vertices.items[members->items[i]];
    const oxr_node *node = oxr_vertex_node(diagram, vertex);
    oxr_text_add(&self->message, i ? ", " : "");
    oxr_text_safe(&self->message, node                               ? node->op_type
                                  : vertex->kind == OXR_INPUT_VERTEX ? "the input"
                                                                     : "the output");
    if (!node || members->count <= MOST_WORDED / 2)
      oxr_word_name(self,
                    node ? oxr_node_label(node) : oxr_vertex_declaration(diagram, vertex)->name);
  }
  if (members->count > MOST_WORDED)
    oxr_text_add(&self->message, " and %zu more", members->count - MOST_WORDED);
  uint64_t operators = 0;
  OXR_EACH (member, *members) operators += diagram->vertices.items[*member].operation;
  oxr_text_add(&self->gist, "%zx ", (size_t)operators);
}

static oxr_status record(oxr_differ *self, const region *part) {
  const oxr_ids *members = part->members;
  oxr_edit edit = {!members[0].count   ? OXR_WHY_NODE_ADDED
                   : !members[1].count ? OXR_WHY_NODE_REMOVED
                                       : OXR_WHY_OPERATOR_CHANGED,
                   .vertex = -1};
  uintptr_t identities[2] = {0};
  unsigned marks = OXR_CHANGES_SHAPES;
  size_t node_count = 0;
  for (int side = 0; side < 2; side++)
    OXR_EACH (member, members[side]) {
      const oxr_vertex *vertex = &self->sides[side].vertices.items[*member];
      const oxr_node *node = oxr_vertex_node(&self->sides[side], vertex);
      identities[side] += oxr_mix(node ? (uintptr_t)node->origin->written : (uintptr_t)vertex, 0);
      node_count += node || vertex->scope;
      if (!node && !vertex->scope)
        edit.tensor = oxr_vertex_declaration(&self->sides[side], vertex)->name;
      if (!node || oxr_mentions(node->op_type, "Cast Quantize")) marks |= OXR_CHANGES_TYPES;
      if (node && side) OXR_PUSH(self->task->arena, edit.nodes, node);
      if (side && edit.vertex < 0) edit.vertex = *member;
    }
  OXR_EACH (member, members[1]) self->marks[*member] |= (uint8_t)marks;
  /* Removed nodes are reported at the nodes that read their results. */
  OXR_EACH (member, members[0])
    OXR_EACH (reader, self->sides[0].vertices.items[*member].readers) {
      int partner = self->sides[0].vertices.items[reader->vertex].partner;
      if (partner < 0) continue;
      self->marks[partner] |= (uint8_t)marks;
      if (members[1].count) continue;
      if (edit.vertex < 0) edit.vertex = partner;
      const oxr_node *node = oxr_paired_node(self, 1, partner);
      if (node) OXR_PUSH(self->task->arena, edit.nodes, node);
      if (!node)
        edit.tensor = oxr_vertex_declaration(&self->sides[1], oxr_paired(self, 1, partner))->name;
    }
  for (size_t i = 0; edit.vertex < 0 && i < members[0].count; i++) {
    const oxr_node *unread =
        oxr_vertex_node(&self->sides[0], &self->sides[0].vertices.items[members[0].items[i]]);
    if (unread) OXR_PUSH(self->task->arena, edit.nodes, unread);
  }
  if (!node_count) edit.reason = OXR_WHY_INTERFACE_CHANGED;

  oxr_word(self, members[1].count ? "added " : "removed ");
  if (members[1].count) word_members(self, 1, &members[1]);
  if (members[0].count && members[1].count) oxr_word(self, " in place of ");
  if (members[0].count) word_members(self, 0, &members[0]);
  if (!members[1].count && edit.vertex >= 0 && edit.nodes.count) oxr_word(self, " before it");
  int first = edit.vertex;
  uint8_t before = first < 0 ? 0 : self->marks[first];
  OXR_TRY(oxr_record_edit(self, edit, (oxr_cause){identities[0], identities[1]}, NULL, marks));
  /* Naming a reader does not make it an edited node. */
  if (first >= 0) self->marks[first] = before;
  return OXR_OK;
}

oxr_status oxr_report_regions(oxr_differ *self) {
  oxr_arena *arena = self->task->arena;
  const int offsets[] = {0, (int)self->sides[0].vertices.count};
  OXR_VECTOR(region) regions = {0};
  int *position; /* by root, plus 1 */
  OXR_NEW(arena, position, self->sides[0].vertices.count + self->sides[1].vertices.count);
  for (int side = 0; side < 2; side++) {
    const oxr_vertex *vertices = self->sides[side].vertices.items;
    for (int i = 0; i < (int)self->sides[side].vertices.count; i++)
      OXR_EACH (operand, vertices[i].operands)
        if (vertices[i].partner < 0 && operand->vertex >= 0 &&
            vertices[operand->vertex].partner < 0)
          oxr_unite(self, offsets[side] + i, offsets[side] + operand->vertex);
  }
  for (int side = 0; side < 2; side++)
    for (int i = 0; i < (int)self->sides[side].vertices.count; i++) {
      if (self->sides[side].vertices.items[i].partner >= 0) continue;
      int *own = &position[root_of(self, offsets[side] + i)];
      if (!*own) {
        OXR_NEED(OXR_APPEND(arena, regions));
        *own = (int)regions.count;
      }
      OXR_PUSH(arena, regions.items[*own - 1].members[side], i);
    }
  OXR_EACH (part, regions) OXR_TRY(record(self, part));
  return OXR_OK;
}
