#include "graph/segment.h"

#include "graph/inference.h"
#include "os/path.h"

/* Version 4 lets initializers be absent from the inputs. Runtimes refuse a version newer than
 * themselves even if they know all that the model uses, and 9 is known to every supported one. */
enum { OLDEST_IR = 4, NEWEST_IR = 9 };

enum { FED = 1, COMPUTED = 2 };

typedef struct builder {
  oxr_arena *arena;
  const oxr_program *program;
  oxr_segment_use use;
  bool sized, as_declared;
  const char **weights_root;
  oxr_graph *graph;
  oxr_feeds *inputs;
  oxr_map defined; /* FED or COMPUTED */
} builder;

oxr_status oxr_type_of(oxr_arena *arena, const oxr_tensor *tensor, bool sized, oxr_type **type) {
  OXR_NEW(arena, *type, 1);
  oxr_type *inner = *type;
  if (tensor->keys) {
    if (tensor->rank == 2) {
      OXR_NEW(arena, inner->sequence, 1);
      OXR_NEW(arena, inner->sequence->item, 1);
      inner = inner->sequence->item;
    }
    OXR_NEW(arena, inner->map, 1);
    OXR_NEW(arena, inner->map->value, 1);
    OXR_NEW(arena, inner->map->value->tensor, 1);
    inner->map->key = tensor->keys->dtype;
    inner->map->value->tensor->dtype = tensor->dtype;
    return OXR_OK;
  }
  if (oxr_is_sequence(tensor)) {
    OXR_NEW(arena, inner->sequence, 1);
    OXR_NEW(arena, inner->sequence->item, 1);
    inner = inner->sequence->item;
    OXR_NEW(arena, inner->tensor, 1);
    inner->tensor->dtype = tensor->item_dtype ? tensor->item_dtype : OXR_FLOAT32;
    return OXR_OK;
  }
  OXR_NEW(arena, inner->tensor, 1);
  OXR_NEW(arena, inner->tensor->shape, 1);
  inner->tensor->dtype = tensor->dtype;
  for (size_t i = 0; i < tensor->rank; i++)
    OXR_PUSH(arena, inner->tensor->shape->dims,
             sized ? (oxr_dim){.message.present = OXR_DIM_HAS_SIZE, .size = tensor->dims[i]}
                   : (oxr_dim){0});
  return OXR_OK;
}

static bool keeps_declarations(const builder *self) {
  return self->use == OXR_TO_LOAD || self->use == OXR_TO_OPTIMIZE;
}

/* Adds a node that makes an empty sequence, which the runtime's API cannot do. */
static oxr_status add_empty_sequence(builder *self, const char *name, oxr_dtype dtype) {
  oxr_node node = {.op_type = "SequenceEmpty"};
  OXR_PUSH(self->arena, node.outputs, name);
  OXR_PUSH(self->arena, node.attributes,
           (oxr_attribute){
               .name = "dtype", .type = OXR_ATTRIBUTE_INT, .i = dtype ? dtype : OXR_FLOAT32});
  OXR_PUSH(self->arena, self->graph->nodes, node);
  return OXR_OK;
}

static oxr_status add_input(builder *self, oxr_feed feed) {
  const oxr_value *value = oxr_value_at(self->program, feed.value);
  if (oxr_is_sequence(feed.tensor) && !feed.tensor->count)
    return add_empty_sequence(self, value->name, feed.tensor->item_dtype);
  if (feed.is_constant && self->use == OXR_TO_SAVE) {
    oxr_initializer *initializer = OXR_APPEND(self->arena, self->graph->initializers);
    OXR_NEED(initializer);
    return oxr_make_initializer(self->arena, value->name, feed.tensor, initializer);
  }
  oxr_value_info input = {.name = value->name, .type = (oxr_type *)value->declared};
  bool as_declared = input.type && !value->constant &&
                     ((keeps_declarations(self) && (value->producer < 0 || self->as_declared)) ||
                      input.type->optional);
  if (!as_declared)
    OXR_TRY(oxr_type_of(self->arena, feed.tensor,
                        self->use != OXR_TO_RUN || self->sized || value->is_fixed, &input.type));
  OXR_PUSH(self->arena, self->graph->inputs, input);
  OXR_PUSH(self->arena, *self->inputs, feed);
  return OXR_OK;
}

static oxr_status move_outside(builder *self, oxr_feed weight, oxr_initializer *initializer) {
  const oxr_storage *file = weight.tensor->storage;
  bool fed =
      !self->weights_root || !oxr_storage_on_disk(file) || !oxr_os_is_ordinary_path(file->path);
  size_t root = fed ? 0 : oxr_os_root_length(file->path);
  if (!fed && !*self->weights_root)
    OXR_NEED(*self->weights_root = oxr_copy_text(self->arena, file->path, root));
  fed = fed || strncmp(file->path, *self->weights_root, root) != 0;
  const oxr_entry place[] = {
      {.key = "location", .value = fed ? "fed" : file->path + root},
      {.key = "offset",
       .value = oxr_format(self->arena, "%td", fed ? 0 : weight.tensor->data - file->data)},
      {.key = "length", .value = oxr_format(self->arena, "%zu", weight.tensor->size)}};
  for (size_t i = 0; i < OXR_COUNT(place); i++) {
    OXR_NEED(place[i].value);
    OXR_PUSH(self->arena, initializer->external_data, place[i]);
  }
  initializer->raw_data = (oxr_span){0};
  initializer->is_external = initializer->stays_outside = true;
  if (fed) OXR_PUSH(self->arena, *self->inputs, weight);
  return OXR_OK;
}

static oxr_status add_constant(builder *self, int id) {
  const oxr_value *value = id < 0 ? NULL : oxr_value_at(self->program, id);
  if (!value || !value->constant || oxr_map_get(&self->defined, value->name) >= 0) return OXR_OK;
  OXR_TRY(oxr_map_put(self->arena, &self->defined, value->name, COMPUTED));
  bool large = self->use != OXR_TO_SAVE && value->constant->size > OXR_INLINE_BYTES;
  if (large && self->use != OXR_TO_OPTIMIZE)
    return add_input(self, (oxr_feed){id, value->constant});
  oxr_initializer *initializer = OXR_APPEND(self->arena, self->graph->initializers);
  OXR_NEED(initializer);
  OXR_TRY(oxr_make_initializer(self->arena, value->name, value->constant, initializer));
  if (self->use != OXR_TO_OPTIMIZE) return OXR_OK;
  /* A default that a caller may override is no constant to the optimizers. */
  if (self->program->flat->model->proto.ir_version >= OLDEST_IR && value->declared &&
      oxr_ids_find(&self->program->inputs, id) >= 0)
    OXR_PUSH(self->arena, self->graph->inputs,
             (oxr_value_info){.name = value->name, .type = (oxr_type *)value->declared});
  if (!large || value->constant->dtype == OXR_STRING) return OXR_OK;
  return move_outside(self, (oxr_feed){id, value->constant}, initializer);
}

/* Returns the name under which the producer of a value writes it. NULL when out of memory. */
static const char *computed_name(const builder *self, const char *name) {
  return oxr_map_get(&self->defined, name) == FED ? oxr_format(self->arena, "%s#computed", name)
                                                  : name;
}

static bool needs_seed(const oxr_node *node) {
  if (oxr_node_is(node, OXR_RANDOM_OPERATORS) ||
      (node->inputs.count > 2 && oxr_node_is(node, "Dropout")))
    return !oxr_find_attribute(&node->attributes, "seed");
  OXR_EACH (attribute, node->attributes)
    for (size_t i = 0; attribute->g && i < attribute->g->nodes.count; i++)
      if (needs_seed(&attribute->g->nodes.items[i])) return true;
  return false;
}

/* Gives random operators a fixed seed, so that both models and every rerun draw the same numbers.
 * `node` is a copy, and whatever changes in it is copied too. */
static oxr_status seed(oxr_arena *arena, oxr_node *node) {
  if (!needs_seed(node)) return OXR_OK;
  oxr_node original = *node;
  node->attributes = (oxr_attributes){0};
  OXR_EACH (attribute, original.attributes) {
    oxr_attribute own = *attribute;
    if (own.g) {
      OXR_NEW(arena, own.g, 1);
      *own.g = *attribute->g;
      own.g->nodes.count = own.g->nodes.capacity = 0;
      OXR_EACH (inner, attribute->g->nodes) OXR_PUSH(arena, own.g->nodes, *inner);
      OXR_EACH (inner, own.g->nodes) OXR_TRY(seed(arena, inner));
    }
    OXR_PUSH(arena, node->attributes, own);
  }
  if (oxr_node_is(node, "Dropout"))
    OXR_PUSH(arena, node->attributes,
             (oxr_attribute){.name = "seed", .type = OXR_ATTRIBUTE_INT, .i = 1});
  else if (!oxr_subgraph(node, 0))
    OXR_PUSH(arena, node->attributes,
             (oxr_attribute){.name = "seed", .type = OXR_ATTRIBUTE_FLOAT, .f = 1});
  return OXR_OK;
}

/* Declares a result's element type, which the runtime may be unable to infer for a custom
 * operator. */
static oxr_status declare_dtype(builder *self, const char *name, const oxr_type *declared) {
  if (!declared || !declared->tensor) return OXR_OK;
  oxr_value_info info = {.name = name};
  OXR_NEW(self->arena, info.type, 1);
  OXR_NEW(self->arena, info.type->tensor, 1);
  info.type->tensor->dtype = declared->tensor->dtype;
  OXR_PUSH(self->arena, self->graph->value_infos, info);
  return OXR_OK;
}

static oxr_status add_step(builder *self, const oxr_step *step) {
  OXR_EACH (input, step->inputs) OXR_TRY(add_constant(self, *input));
  oxr_node node = *step->node;
  node.outputs = (oxr_names){0};
  OXR_EACH (output, step->outputs) {
    const oxr_value *value = *output < 0 ? NULL : oxr_value_at(self->program, *output);
    const char *name = value ? computed_name(self, value->name) : "";
    OXR_NEED(name);
    OXR_PUSH(self->arena, node.outputs, name);
    if (value && *node.domain && !keeps_declarations(self))
      OXR_TRY(declare_dtype(self, name, value->declared));
  }
  OXR_TRY(seed(self->arena, &node));
  OXR_PUSH(self->arena, self->graph->nodes, node);
  return OXR_OK;
}

/* Declares the type and rank of each output, as a saved model needs. Sizes are left out, since they
 * may be the very fault. */
static oxr_status declare_outputs(builder *self, const oxr_ids *wanted,
                                  const oxr_model_proto *proto) {
  oxr_index index;
  OXR_TRY(oxr_index_proto(self->arena, self->program->flat->model, proto, &index));
  OXR_TRY(oxr_infer_types(self->arena, &index));
  for (size_t i = 0; i < wanted->count; i++) {
    const oxr_type *type = index.symbols.items[index.scopes.items[0].outputs.items[i]].type,
                   *declared = oxr_value_at(self->program, wanted->items[i])->declared;
    if (declared && !(type && type->tensor && type->tensor->shape)) type = declared;
    oxr_value_info *output = &self->graph->outputs.items[i];
    output->type = (oxr_type *)type;
    if (!type || !type->tensor || !type->tensor->shape) continue;
    OXR_NEW(self->arena, output->type, 1);
    OXR_NEW(self->arena, output->type->tensor, 1);
    OXR_NEW(self->arena, output->type->tensor->shape, 1);
    output->type->tensor->dtype = type->tensor->dtype;
    for (size_t axis = 0; axis < type->tensor->shape->dims.count; axis++)
      OXR_PUSH(self->arena, output->type->tensor->shape->dims, (oxr_dim){0});
  }
  return OXR_OK;
}

/* A part takes only the declarations of its own results, or it would cost as much as the whole. */
static oxr_status copy_declarations(builder *self, const oxr_ids *steps) {
  const oxr_program *program = self->program;
  if (!steps->count || steps->count == program->steps.count) {
    self->graph->value_infos = program->graph->value_infos;
    return OXR_OK;
  }
  OXR_EACH (index, *steps)
    OXR_EACH (output, program->steps.items[*index].outputs) {
      const oxr_value *value = *output < 0 ? NULL : oxr_value_at(program, *output);
      if (value && value->declared && !value->is_output)
        OXR_PUSH(self->arena, self->graph->value_infos,
                 (oxr_value_info){.name = value->name, .type = (oxr_type *)value->declared});
    }
  return OXR_OK;
}

oxr_status oxr_segment_model(oxr_arena *arena, const oxr_segment *segment, oxr_segment_use use,
                             oxr_model_proto *proto, oxr_feeds *inputs) {
  const oxr_program *program = segment->program;
  int64_t ir_version = OXR_MAX(program->flat->model->proto.ir_version, OLDEST_IR);
  *proto = (oxr_model_proto){.ir_version =
                                 use == OXR_TO_RUN ? OXR_MIN(ir_version, NEWEST_IR) : ir_version,
                             .producer_name = "onnxray",
                             .opsets = program->flat->opsets};
  OXR_NEW(arena, proto->graph, 1);
  proto->graph->name = program->graph->name;
  *inputs = (oxr_feeds){0};
  builder self = {.arena = arena,
                  .program = program,
                  .use = use,
                  .sized = segment->sized,
                  .weights_root = segment->weights_root,
                  .as_declared = segment->as_declared,
                  .graph = proto->graph,
                  .inputs = inputs};
  OXR_EACH (feed, segment->feeds) {
    OXR_TRY(oxr_map_put(arena, &self.defined, oxr_value_at(program, feed->value)->name, FED));
    OXR_TRY(add_input(&self, *feed));
  }
  OXR_EACH (step, segment->steps) OXR_TRY(add_step(&self, &program->steps.items[*step]));
  OXR_EACH (wanted, segment->wanted) {
    const oxr_value *value = oxr_value_at(program, *wanted);
    OXR_TRY(add_constant(&self, *wanted));
    const char *name = value->producer < 0 || !segment->steps.count
                           ? value->name
                           : computed_name(&self, value->name);
    OXR_NEED(name);
    OXR_PUSH(
        arena, proto->graph->outputs,
        (oxr_value_info){.name = name,
                         .type = keeps_declarations(&self) ? (oxr_type *)value->declared : NULL});
  }
  if (keeps_declarations(&self)) OXR_TRY(copy_declarations(&self, &segment->steps));
  return use == OXR_TO_SAVE ? declare_outputs(&self, &segment->wanted, proto) : OXR_OK;
}

oxr_status oxr_written_model(oxr_arena *arena, const oxr_program *program, oxr_model_proto *proto) {
  const oxr_graph *written = program->flat->model->proto.graph;
  oxr_graph *graph;
  oxr_map inputs = {0};
  OXR_NEW(arena, graph, 1);
  *graph = *written;
  OXR_EACH (input, graph->inputs) OXR_TRY(oxr_map_put(arena, &inputs, input->name, 1));
  graph->initializers.count = graph->initializers.capacity = graph->inputs.capacity = 0;
  OXR_EACH (weight, written->initializers) {
    int value = weight->name ? oxr_map_get(&program->by_name, weight->name) : -1;
    if (value < 0 || oxr_initializer_size(weight) <= OXR_INLINE_BYTES) {
      OXR_PUSH(arena, graph->initializers, *weight);
    } else if (oxr_map_get(&inputs, weight->name) < 0) {
      oxr_value_info input = {.name = weight->name};
      OXR_TRY(oxr_type_of(arena, oxr_value_at(program, value)->constant, true, &input.type));
      OXR_PUSH(arena, graph->inputs, input);
    }
  }
  *proto = program->flat->model->proto;
  proto->graph = graph;
  return OXR_OK;
}

typedef struct inliner {
  oxr_arena *arena;
  const oxr_model *model;
  oxr_error *error;
} inliner;

static oxr_status bring_inside(void *context, const void **message) {
  const inliner *self = context;
  const oxr_initializer *original = *message;
  if (!original->is_external || original->stays_outside) return OXR_OK;
  oxr_tensor *tensor;
  oxr_initializer *inside;
  OXR_TRY(oxr_model_tensor(self->model, original, &tensor, self->error));
  OXR_TRY(oxr_tensor_keep(self->arena, tensor));
  OXR_NEW(self->arena, inside, 1);
  *message = inside;
  return oxr_make_initializer(self->arena, original->name, tensor, inside);
}

oxr_status oxr_segment_bytes(oxr_arena *arena, const oxr_model *model, const oxr_model_proto *proto,
                             oxr_span *bytes, oxr_error *error) {
  inliner self = {arena, model, error};
  oxr_encoding encoding = {.arena = arena,
                           .replaced = &oxr_initializer_schema,
                           .replace = bring_inside,
                           .context = &self};
  return oxr_message_bytes(&encoding, &oxr_model_schema, proto, bytes);
}
