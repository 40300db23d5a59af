#include "jobs/edit/slots.h"

static oxr_status hold_graph(oxr_arena *arena, oxr_node *holder, const char *name,
                             oxr_graph *graph) {
  if (graph) OXR_PUSH(arena, holder->attributes, (oxr_attribute){.name = name, .g = graph});
  return OXR_OK;
}

/* Appends a node to a copy of `nodes`, so that the model's own array is unchanged. */
static oxr_status append_holder(oxr_arena *arena, oxr_nodes *nodes, oxr_node holder) {
  oxr_nodes longer = {0};
  if (!holder.attributes.count) return OXR_OK;
  OXR_EACH (node, *nodes) OXR_PUSH(arena, longer, *node);
  OXR_PUSH(arena, longer, holder);
  *nodes = longer;
  return OXR_OK;
}

/* Gives the graphs that no node holds a placeholder node, in a shallow copy, since the index finds
 * graphs only through nodes. */
static oxr_status hold_loose_graphs(oxr_arena *arena, const oxr_model_proto *proto,
                                    oxr_model_proto *copy) {
  oxr_node holder = {.name = "training_info", .op_type = ""};
  OXR_NEW(arena, copy->graph, 1);
  *copy->graph = *proto->graph;
  OXR_EACH (training, proto->training) {
    OXR_TRY(hold_graph(arena, &holder, "initialization", training->initialization));
    OXR_TRY(hold_graph(arena, &holder, "algorithm", training->algorithm));
  }
  OXR_TRY(append_holder(arena, &copy->graph->nodes, holder));
  OXR_EACH (original, proto->functions) {
    oxr_function function = *original;
    holder = (oxr_node){.name = "defaults", .op_type = ""};
    OXR_EACH (attribute, function.defaults) {
      OXR_EACH (graph, attribute->graphs)
        OXR_TRY(hold_graph(arena, &holder, attribute->name, graph));
      OXR_TRY(hold_graph(arena, &holder, attribute->name, attribute->g));
    }
    OXR_TRY(append_holder(arena, &function.nodes, holder));
    OXR_PUSH(arena, copy->functions, function);
  }
  return OXR_OK;
}

static oxr_status add_tensor(oxr_arena *arena, oxr_slots *slots, oxr_slot slot,
                             oxr_initializer *tensor) {
  slot.tensor = tensor;
  if (tensor) OXR_PUSH(arena, slots->list, slot);
  return OXR_OK;
}

static oxr_status add_sparse(oxr_arena *arena, oxr_slots *slots, oxr_slot slot,
                             const oxr_sparse *sparse) {
  if (!sparse) return OXR_OK;
  OXR_TRY(add_tensor(arena, slots, slot, sparse->values));
  slot.is_indices = true;
  return add_tensor(arena, slots, slot, sparse->indices);
}

static oxr_status add_attributes(oxr_arena *arena, oxr_slots *slots, int scope, int site,
                                 const oxr_attributes *attributes) {
  OXR_EACH (attribute, *attributes) {
    const oxr_slot slot = {NULL, attribute, scope, site, -1};
    if (!attribute->t && !attribute->g) OXR_PUSH(arena, slots->list, slot);
    OXR_TRY(add_tensor(arena, slots, slot, attribute->t));
    OXR_EACH (tensor, attribute->tensors) OXR_TRY(add_tensor(arena, slots, slot, tensor));
    OXR_TRY(add_sparse(arena, slots, slot, attribute->sparse));
    OXR_EACH (sparse, attribute->sparse_tensors) OXR_TRY(add_sparse(arena, slots, slot, sparse));
  }
  return OXR_OK;
}

static oxr_slot initializer_slot(const oxr_index *index, int scope, const oxr_initializer *named) {
  const char *name = named && named->name ? named->name : "";
  return (oxr_slot){NULL, NULL, scope, -1, oxr_map_get(&index->scopes.items[scope].names, name)};
}

oxr_status oxr_list_slots(oxr_arena *arena, const oxr_model *model, const oxr_model_proto *proto,
                          oxr_slots *slots) {
  oxr_model_proto copy = {0};
  const oxr_index *index = &slots->index;
  *slots = (oxr_slots){0};
  OXR_TRY(hold_loose_graphs(arena, proto, &copy));
  OXR_TRY(oxr_index_proto(arena, model, &copy, &slots->index));
  for (int id = 0; id < (int)index->scopes.count; id++) {
    const oxr_graph_scope *scope = &index->scopes.items[id];
    if (scope->function) OXR_TRY(add_attributes(arena, slots, id, -1, &scope->function->defaults));
    OXR_EACH (tensor, scope->graph->initializers)
      OXR_TRY(add_tensor(arena, slots, initializer_slot(index, id, tensor), tensor));
    OXR_EACH (sparse, scope->graph->sparse_initializers)
      OXR_TRY(add_sparse(arena, slots, initializer_slot(index, id, sparse->values), sparse));
    for (int i = 0; i < (int)scope->graph->nodes.count; i++)
      OXR_TRY(add_attributes(arena, slots, id, scope->first_site + i,
                             &scope->graph->nodes.items[i].attributes));
  }
  return OXR_OK;
}

const char *oxr_slot_name(oxr_arena *arena, const oxr_slots *slots, const oxr_slot *slot) {
  if (!slot->attribute) return slots->index.symbols.items[slot->symbol].name;
  const char *name = slot->attribute->name ? slot->attribute->name : "";
  if (slot->site < 0) return name;
  const oxr_site *site = &slots->index.sites.items[slot->site];
  if (oxr_holds_weight(&slots->index, site)) return *site->node->outputs.items;
  return oxr_format(arena, "%s.%s", oxr_node_label(site->node), name);
}

oxr_layout oxr_slot_layout(const oxr_slot *slot) {
  oxr_layout layout = oxr_weight_layout(
      &(oxr_symbol){.initializer = slot->tensor, .literal = slot->tensor ? NULL : slot->attribute});
  if (layout.dtype != OXR_STRING) return layout;
  layout.size = slot->tensor ? 0 : slot->attribute->s.size;
  if (slot->tensor) {
    OXR_EACH (field, slot->tensor->message.unknown)
      layout.size += oxr_is_data_field(field->number) ? field->payload.size : 0;
  } else {
    OXR_EACH (string, slot->attribute->strings) layout.size += string->size;
  }
  return layout;
}

void oxr_empty_slot(const oxr_slot *slot) {
  oxr_initializer *tensor = slot->tensor;
  if (tensor)
    *tensor = (oxr_initializer){.name = tensor->name, .dims = tensor->dims, .dtype = tensor->dtype};
  else
    slot->attribute->floats.count = 0;
}

bool oxr_slot_awaits(const oxr_slot *slot, const oxr_initializer *data) {
  const oxr_initializer *tensor = slot->tensor;
  if (!tensor)
    return slot->attribute->type == OXR_ATTRIBUTE_FLOATS && !slot->attribute->floats.count &&
           data->dtype == OXR_FLOAT32 && data->dims.count == 1;
  bool awaits = !tensor->raw_data.size && !tensor->is_external && !tensor->filler &&
                tensor->dtype == data->dtype && tensor->dims.count == data->dims.count;
  for (size_t i = 0; awaits && i < data->dims.count; i++)
    awaits = tensor->dims.items[i] == data->dims.items[i];
  OXR_EACH (field, tensor->message.unknown) awaits &= !oxr_is_data_field(field->number);
  return awaits;
}
