#include "engine/onnxruntime/widening.h"

typedef struct widener {
  oxr_arena *arena;
  const oxr_model *model;
  oxr_map *narrowed;
  oxr_error *error;
} widener;

static oxr_status widen_tensor(const widener *self, const oxr_tensor **tensor) {
  oxr_tensor *wide = oxr_tensor_convert(*tensor, OXR_FLOAT32);
  *tensor = wide;
  return oxr_tensor_keep(self->arena, wide);
}

static oxr_status widen_initializer(const widener *self, oxr_initializer *initializer) {
  oxr_tensor *narrow;
  OXR_TRY(oxr_model_tensor(self->model, initializer, &narrow, self->error));
  OXR_TRY(oxr_tensor_keep(self->arena, narrow));
  const oxr_tensor *tensor = narrow;
  OXR_TRY(widen_tensor(self, &tensor));
  return oxr_make_initializer(self->arena, initializer->name, tensor, initializer);
}

static oxr_status widen_node(const widener *self, oxr_node *node) {
  bool narrow = false;
  for (size_t i = oxr_node_is(node, "CastLike"); i < node->inputs.count; i++)
    narrow |= oxr_map_get(self->narrowed, node->inputs.items[i]) >= 0;
  oxr_attributes attributes = {0};
  OXR_EACH (original, node->attributes) {
    oxr_attribute attribute = *original;
    if (oxr_among(attribute.name, "to dtype")) {
      narrow = attribute.i == OXR_BFLOAT16;
      if (narrow) attribute.i = OXR_FLOAT32;
    } else if (attribute.t && attribute.t->dtype == OXR_BFLOAT16) {
      narrow = true;
      OXR_NEW(self->arena, attribute.t, 1);
      *attribute.t = *original->t;
      OXR_TRY(widen_initializer(self, attribute.t));
    }
    OXR_PUSH(self->arena, attributes, attribute);
  }
  node->attributes = attributes;
  bool gives_other_type = oxr_node_is(
      node, "Shape Size Equal Less LessOrEqual Greater GreaterOrEqual IsNaN IsInf ArgMax ArgMin");
  for (size_t i = 0; narrow && !gives_other_type && i < node->outputs.count; i++)
    if (*node->outputs.items[i])
      OXR_TRY(oxr_map_put(self->arena, self->narrowed, node->outputs.items[i], 1));
  return OXR_OK;
}

oxr_status oxr_widen_bfloat16(oxr_arena *arena, const oxr_model *model, oxr_graph *graph,
                              oxr_feeds *inputs, oxr_map *narrowed, oxr_error *error) {
  const widener self = {arena, model, narrowed, error};
  for (size_t i = 0; i < inputs->count; i++) {
    if (inputs->items[i].tensor->dtype != OXR_BFLOAT16) continue;
    OXR_TRY(oxr_map_put(arena, narrowed, graph->inputs.items[i].name, 1));
    OXR_TRY(widen_tensor(&self, &inputs->items[i].tensor));
    OXR_TRY(oxr_type_of(arena, inputs->items[i].tensor, false, &graph->inputs.items[i].type));
  }
  OXR_EACH (initializer, graph->initializers) {
    if (initializer->dtype != OXR_BFLOAT16) continue;
    OXR_TRY(oxr_map_put(arena, narrowed, initializer->name, 1));
    OXR_TRY(widen_initializer(&self, initializer));
  }
  OXR_EACH (node, graph->nodes) OXR_TRY(widen_node(&self, node));
  return OXR_OK;
}
