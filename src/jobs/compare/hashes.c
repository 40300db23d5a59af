#include "base/parallel.h"
#include "jobs/compare/diagram.h"

/* So many bytes are hashed from each end and the middle of a weight. That tells layers apart
 * without reading it all. */
enum { SAMPLED_BYTES = 256 };

/* Smaller weights are shapes and scalars, which every layer repeats. */
enum { LARGE_WEIGHT = 16 };

static uint64_t hash_integers(const int64_t *items, size_t count) {
  return oxr_hash_bytes(items, count * sizeof *items);
}

static uint64_t hash_attribute(const oxr_attribute *attribute) {
  uint64_t hash = oxr_mix(oxr_hash_text(attribute->name), (uint64_t)attribute->i);
  hash = oxr_mix(hash, oxr_hash_bytes(&attribute->f, sizeof attribute->f));
  hash = oxr_mix(hash, oxr_hash_bytes(attribute->s.data, attribute->s.size));
  hash = oxr_mix(hash, hash_integers(attribute->ints.items, attribute->ints.count));
  return oxr_mix(hash,
                 oxr_hash_bytes(attribute->floats.items, attribute->floats.count * sizeof(float)));
}

/* Hashes a weight. If it cannot be read, the hash covers only its type and shape, and the error is
 * returned. */
static oxr_status hash_weight(const oxr_model *model, const oxr_symbol *weight, bool deep,
                              uint64_t *hash) {
  oxr_layout layout = oxr_weight_layout(weight);
  oxr_tensor *tensor;
  oxr_error ignored;
  *hash = oxr_mix(layout.dtype, hash_integers(layout.shape.dims, layout.shape.rank));
  if (!deep && !oxr_is_structural(weight)) return OXR_OK;
  OXR_TRY(oxr_weight_tensor(model, weight, &tensor, &ignored));
  size_t size = OXR_MIN(tensor->size, SAMPLED_BYTES), rest = tensor->size - size;
  for (size_t half = 0; size && half <= (rest ? 2 : 0); half++)
    *hash = oxr_mix(*hash, oxr_hash_bytes(tensor->data + rest * half / 2, size));
  oxr_tensor_release(tensor);
  return OXR_OK;
}

typedef struct hashing {
  oxr_diagram *diagram;
  int side;
  uint64_t *weights;        /* by symbol */
  uint64_t *current, *next; /* by vertex */
} hashing;

static oxr_status hash_weights(const hashing *self, bool deep, bool *all_read) {
  const oxr_index *index = &self->diagram->index;
  for (size_t i = 0; i < index->symbols.count; i++) {
    const oxr_symbol *symbol = &index->symbols.items[i];
    if (!oxr_is_weight(symbol)) continue;
    oxr_status status = hash_weight(index->model, symbol, deep, &self->weights[i]);
    if (status == OXR_NO_MEMORY) return status;
    *all_read &= !status;
  }
  return OXR_OK;
}

static void hash_vertex(const hashing *self, oxr_vertex *vertex) {
  const oxr_diagram *diagram = self->diagram;
  const oxr_node *node = oxr_vertex_node(diagram, vertex);
  if (node) {
    vertex->setting = vertex->operation =
        oxr_mix(oxr_hash_text(node->op_type), oxr_hash_text(node->domain));
    OXR_EACH (attribute, node->attributes) vertex->setting += hash_attribute(attribute);
  } else {
    int pair = self->side || vertex->partner < 0 ? vertex->partner
                                                 : (int)(vertex - diagram->vertices.items);
    vertex->operation = oxr_mix(vertex->kind, vertex->scope > 0);
    vertex->setting = oxr_mix(vertex->operation, (uint64_t)(vertex->scope ? vertex->place : pair));
  }
  uint64_t own = 0, inherited = 0;
  vertex->label = vertex->setting;
  OXR_EACH (operand, vertex->operands) {
    if (operand->vertex >= 0 && !inherited)
      inherited = diagram->vertices.items[operand->vertex].lineage;
    if (operand->vertex != OXR_WEIGHT_OPERAND) continue;
    vertex->label = oxr_mix(vertex->label, self->weights[operand->slot]);
    if (oxr_weight_layout(&diagram->index.symbols.items[operand->slot]).count >= LARGE_WEIGHT)
      own = vertex->label;
  }
  vertex->lineage = own ? own : inherited;
}

/* Combines the hashes of a vertex's operands or readers. A reader's operand position counts only in
 * the whole-graph hash, so that swapping two operands leaves the nearby hashes unchanged. */
static uint64_t gather(const oxr_vertex *vertex, const uint64_t *hashes, bool upwards, bool whole) {
  const oxr_wires *wires = upwards ? &vertex->operands : &vertex->readers;
  uint64_t sum = 0;
  for (size_t i = 0; i < wires->count; i++) {
    oxr_wire wire = wires->items[i];
    uint64_t place = upwards ? i << 32 | (uint32_t)wire.slot : whole ? (uint64_t)wire.slot : 0;
    if (wire.vertex >= 0) sum += oxr_mix(hashes[wire.vertex], place);
  }
  return sum;
}

static void hash_near(hashing *self, bool upwards, bool operators_only) {
  oxr_vertex *vertices = self->diagram->vertices.items;
  size_t count = self->diagram->vertices.count;
  /* Where the hash of each distance goes; one that is not wanted is overwritten by the next. */
  static const oxr_reach REACHES[2][8] = {{OXR_WITHIN_1, OXR_WITHIN_2, OXR_WITHIN_4, OXR_WITHIN_4,
                                           OXR_WITHIN_8, OXR_WITHIN_8, OXR_WITHIN_8, OXR_WITHIN_8},
                                          {OXR_OPERATORS_WITHIN_1, OXR_OPERATORS_WITHIN_4,
                                           OXR_OPERATORS_WITHIN_4, OXR_OPERATORS_WITHIN_4}};
  for (size_t i = 0; i < count; i++)
    self->current[i] = operators_only ? vertices[i].operation : vertices[i].label;
  for (int distance = 0; distance < (operators_only ? 4 : 8); distance++) {
    for (size_t i = 0; i < count; i++) {
      uint64_t around = gather(&vertices[i], self->current, upwards, false);
      (upwards ? vertices[i].above : vertices[i].below)[REACHES[operators_only][distance]] =
          (uint32_t)around;
      self->next[i] = oxr_mix(operators_only ? vertices[i].operation : vertices[i].label, around);
    }
    uint64_t *done = self->current;
    self->current = self->next;
    self->next = done;
  }
}

static void hash_side(void *context, size_t side) {
  hashing *self = (hashing *)context + side;
  oxr_diagram *diagram = self->diagram;
  OXR_EACH (vertex, diagram->vertices) hash_vertex(self, vertex);
  for (int upwards = 0; upwards < 2; upwards++) {
    hash_near(self, upwards, false);
    hash_near(self, upwards, true);
    for (size_t step = 0; step < diagram->vertices.count; step++) {
      size_t i = upwards ? step : diagram->vertices.count - 1 - step;
      oxr_vertex *vertex = &diagram->vertices.items[i];
      uint64_t around = gather(vertex, self->current, upwards, true);
      (upwards ? vertex->above : vertex->below)[OXR_WHOLE_GRAPH] = (uint32_t)around;
      self->current[i] = oxr_mix(vertex->label, around);
      if (upwards) continue;
      vertex->is_live = vertex->kind == OXR_OUTPUT_VERTEX && !vertex->scope;
      OXR_EACH (reader, vertex->readers)
        vertex->is_live |= diagram->vertices.items[reader->vertex].is_live;
    }
  }
}

static oxr_status mark_shared_lineages(oxr_arena *arena, const oxr_diagram *source,
                                       oxr_diagram *target) {
  size_t capacity = 2 * source->vertices.count + 1;
  uint64_t *set;
  OXR_NEW(arena, set, capacity);
  for (int asking = 0; asking < 2; asking++)
    OXR_EACH (vertex, (asking ? target : source)->vertices) {
      size_t at = vertex->lineage % capacity;
      while (vertex->lineage && set[at] && set[at] != vertex->lineage) at = (at + 1) % capacity;
      if (asking) vertex->lineage_shared = vertex->lineage && set[at];
      if (!asking && vertex->lineage) set[at] = vertex->lineage;
    }
  return OXR_OK;
}

oxr_status oxr_hash_diagrams(oxr_arena *arena, oxr_diagram sides[2], bool weights) {
  hashing both[2] = {{&sides[0], 0}, {&sides[1], 1}};
  for (hashing *self = both; self < both + 2; self++) {
    OXR_NEW(arena, self->weights, self->diagram->index.symbols.count);
    OXR_NEW(arena, self->current, self->diagram->vertices.count);
    OXR_NEW(arena, self->next, self->diagram->vertices.count);
  }
  /* Both sides have to be hashed alike. */
  bool deep = weights;
  for (int side = 0; side < 2 && deep; side++) OXR_TRY(hash_weights(&both[side], true, &deep));
  for (int side = 0; side < 2 && !deep; side++) OXR_TRY(hash_weights(&both[side], false, &deep));
  oxr_parallel(2, hash_side, both);
  OXR_TRY(mark_shared_lineages(arena, &sides[0], &sides[1]));
  return mark_shared_lineages(arena, &sides[1], &sides[0]);
}
