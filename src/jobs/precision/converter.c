/* The converter differs from mixing.c in these ways:
 * - every tensor becomes float16, and a blocked node is put between casts;
 * - a Cast then skips a Cast before it, even one of the model's own;
 * - a Constant is converted unless it is blocked itself, and an initializer unless all its readers
 *   are;
 * - constants are clamped to float16's range at both ends;
 * - a body is converted whole, or not at all if its holder is blocked;
 * - some operators are always blocked. */
#include "jobs/precision/converter.h"

#include <math.h>

static const char ALWAYS_BLOCKED[] =
    "ArrayFeatureExtractor Binarizer CastMap CategoryMapper CumSum DictVectorizer "
    "FeatureVectorizer Imputer LabelEncoder LinearClassifier LinearRegressor Max Min "
    "NonMaxSuppression Normalizer OneHotEncoder RandomUniformLike Range RoiAlign SVMClassifier "
    "SVMRegressor Scaler TopK TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor Upsample "
    "ZipMap";

static const double SMALLEST = 0x1p-24, LARGEST = 65504;

typedef struct converter {
  const oxr_narrowing *plan;
  const oxr_map *listed;
  oxr_mixture mixture;
  oxr_model_builder builder;
  const char **narrow, **wide; /* the name of each value in either type, once it exists */
  oxr_model_builder boundaries,
      casts; /* the converter appends these casts to the nodes, in this order */
} converter;

bool oxr_converter_blocks(const oxr_map *listed, const oxr_node *node) {
  return oxr_node_is(node, ALWAYS_BLOCKED) || oxr_map_get(listed, oxr_node_label(node)) >= 0;
}

const oxr_node *oxr_outermost_node(const oxr_node *node) {
  const oxr_origin *origin = node->origin;
  while (origin->inside) origin = origin->inside;
  return origin->written;
}

bool oxr_converter_skips(const oxr_map *listed, const oxr_node *node) {
  return node->origin->inside && oxr_converter_blocks(listed, oxr_outermost_node(node));
}

bool oxr_converter_widens(const oxr_program *program, const oxr_node *node, size_t position) {
  if (oxr_node_is(node, "Resize"))
    return position == (oxr_opset_version(&program->flat->opsets, "") <= 10 ? 1U : 2U);
  return oxr_node_is(node, "GroupNorm SkipGroupNorm") && (position == 1 || position == 2);
}

bool oxr_converter_narrows(const oxr_narrowing *plan, const oxr_map *listed, int id) {
  const oxr_program *program = plan->program;
  const oxr_value *value = oxr_value_at(program, id);
  if (!value->constant || value->holder || value->constant->dtype != OXR_FLOAT32 ||
      oxr_ids_find(&program->inputs, id) >= 0)
    return false;
  OXR_EACH (consumer, value->consumers) {
    const oxr_step *step = &program->steps.items[*consumer];
    if (oxr_converter_blocks(listed, step->node) || oxr_converter_skips(listed, step->node))
      continue;
    for (size_t i = 0; i < step->inputs.count; i++)
      if (step->inputs.items[i] == id && !oxr_converter_widens(program, step->node, i)) return true;
  }
  return false;
}

static oxr_status clamp(const converter *self, const oxr_tensor **tensor) {
  oxr_arena *arena = self->builder.arena;
  const oxr_tensor *wide = *tensor;
  oxr_tensor *narrow = oxr_tensor_new(OXR_FLOAT16, oxr_shape_of(wide));
  OXR_TRY(oxr_tensor_keep(arena, narrow));
  for (size_t first = 0; first < wide->count; first += OXR_BLOCK) {
    double numbers[OXR_BLOCK];
    size_t count = OXR_MIN(wide->count - first, OXR_BLOCK);
    oxr_decode(wide->dtype, wide->data, first, count, numbers);
    for (size_t i = 0; i < count; i++)
      if (numbers[i] != 0 && isfinite(numbers[i]))
        numbers[i] = copysign(fmin(fmax(fabs(numbers[i]), SMALLEST), LARGEST), numbers[i]);
    oxr_encode(OXR_FLOAT16, narrow->data, first, count, numbers);
  }
  if (self->mixture != OXR_REAL)
    OXR_TRY(oxr_tensor_keep(arena, narrow = oxr_tensor_convert(narrow, OXR_FLOAT32)));
  *tensor = narrow;
  return OXR_OK;
}

static bool is_float32(const converter *self, int id) {
  return id >= 0 && self->plan->ranges[id].dtype == OXR_FLOAT32;
}

static oxr_status name_value(converter *self, int id, const char *suffix, const char **name) {
  return oxr_builder_name(&self->builder, oxr_value_at(self->plan->program, id)->name, suffix,
                          name);
}

/* Adds an input, an initializer or a Constant. */
static oxr_status add_source(converter *self, int id) {
  const oxr_value *value = oxr_value_at(self->plan->program, id);
  const oxr_tensor *tensor = value->constant;
  bool is_input = oxr_ids_find(&self->plan->program->inputs, id) >= 0;
  self->builder.target = self->builder.nest->value_graphs.items[id];
  if (value->holder && oxr_converter_skips(self->listed, value->holder))
    return oxr_builder_constant(&self->builder, value->name, tensor);
  if (is_float32(self, id) &&
      (value->holder ? !oxr_converter_blocks(self->listed, value->holder)
                     : oxr_converter_narrows(self->plan, self->listed, id))) {
    OXR_TRY(clamp(self, &tensor));
    OXR_TRY(name_value(self, id, "#narrow", &self->narrow[id]));
    return oxr_builder_constant(&self->builder, self->narrow[id], tensor);
  }
  const char *name = value->name;
  if (is_float32(self, id) && value->holder) OXR_TRY(name_value(self, id, "#wide", &name));
  if (tensor) OXR_TRY(oxr_builder_constant(&self->builder, name, tensor));
  if (!is_float32(self, id) || !(is_input || value->holder)) return OXR_OK;
  OXR_TRY(name_value(self, id, "#narrow", &self->narrow[id]));
  return oxr_builder_cast(is_input ? &self->boundaries : &self->casts, name, OXR_FLOAT16,
                          self->narrow[id]);
}

static oxr_status read_operand(converter *self, int id, bool as_float32, const char **name) {
  if (id < 0 || !self->narrow[id]) return OXR_OK;
  if (as_float32 && !self->wide[id]) {
    OXR_TRY(name_value(self, id, "#widened", &self->wide[id]));
    OXR_TRY(oxr_builder_cast(&self->casts, self->narrow[id], OXR_FLOAT32, self->wide[id]));
  }
  *name = as_float32 ? self->wide[id] : self->narrow[id];
  return OXR_OK;
}

static oxr_status convert_attributes(converter *self, oxr_node *node) {
  oxr_arena *arena = self->builder.arena;
  OXR_EACH (attribute, node->attributes) {
    if (oxr_node_is(node, "Cast EyeLike") && oxr_among(attribute->name, "to dtype") &&
        attribute->i == OXR_FLOAT32 && self->mixture == OXR_REAL)
      attribute->i = OXR_FLOAT16;
    if (!attribute->t || attribute->t->dtype != OXR_FLOAT32) continue;
    oxr_tensor *wide;
    OXR_TRY(oxr_model_tensor(self->plan->program->flat->model, attribute->t, &wide,
                             self->plan->baseline->job->error));
    OXR_TRY(oxr_tensor_keep(arena, wide));
    const oxr_tensor *tensor = wide;
    OXR_TRY(clamp(self, &tensor));
    OXR_NEW(arena, attribute->t, 1);
    OXR_TRY(oxr_make_initializer(arena, NULL, tensor, attribute->t));
  }
  return OXR_OK;
}

static oxr_status add_step(converter *self, const oxr_step *step) {
  bool blocked = oxr_converter_blocks(self->listed, step->node);
  oxr_node node;
  OXR_TRY(oxr_builder_copy(&self->builder, step->node, &node));
  self->builder.target =
      self->builder.nest->step_graphs.items[step - self->plan->program->steps.items];
  if (oxr_converter_skips(self->listed, step->node)) return oxr_builder_add(&self->builder, node);
  for (size_t i = 0; i < node.inputs.count; i++)
    OXR_TRY(read_operand(self, step->inputs.items[i],
                         blocked || oxr_converter_widens(self->plan->program, &node, i),
                         &node.inputs.items[i]));
  if (!blocked) OXR_TRY(convert_attributes(self, &node));
  for (size_t i = 0; i < node.outputs.count; i++) {
    int id = step->outputs.items[i];
    if (!is_float32(self, id)) continue;
    OXR_TRY(name_value(self, id, "#narrow", &self->narrow[id]));
    node.outputs.items[i] = self->narrow[id];
    if (!blocked) continue;
    OXR_TRY(name_value(self, id, "#wide", &node.outputs.items[i]));
    OXR_TRY(oxr_builder_cast(&self->casts, node.outputs.items[i], OXR_FLOAT16, self->narrow[id]));
  }
  return oxr_builder_add(&self->builder, node);
}

/* Makes the float32 inputs or the outputs of each converted body float16. */
static oxr_status convert_bodies(converter *self, bool inputs) {
  const oxr_nest *nest = self->builder.nest;
  for (int graph = 1; graph < (int)nest->graphs.count; graph++) {
    oxr_graph *body = &self->builder.bodies[graph].graph;
    if (oxr_converter_blocks(self->listed, oxr_outermost_node(oxr_holder_of(nest, graph))))
      continue;
    OXR_EACH (info, *(inputs ? &body->inputs : &body->outputs)) {
      int id = oxr_map_get(&nest->whole.by_name, info->name);
      if (inputs && is_float32(self, id))
        OXR_TRY(name_value(self, id, "#narrow", &self->narrow[id]));
      if (self->narrow[id])
        OXR_TRY(oxr_builder_redeclare(&self->builder, info, self->narrow[id],
                                      self->mixture == OXR_REAL ? OXR_FLOAT16 : OXR_UNDEFINED));
    }
  }
  return OXR_OK;
}

/* Makes each Cast skip a Cast before it. Like the converter, it takes one pass in node order, which
 * decides how much of a longer chain is skipped. */
static oxr_status skip_cascaded_casts(oxr_model_builder *builder) {
  OXR_VECTOR(const char **) operands = {0};
  oxr_map casts = {0};
  for (int graph = 0; graph < (int)builder->nest->graphs.count; graph++)
    OXR_EACH (node, oxr_built_graph_at(builder, graph)->graph.nodes) {
      if (!oxr_node_is(node, "Cast") || !node->inputs.count || !node->outputs.count) continue;
      OXR_TRY(oxr_map_put(builder->arena, &casts, *node->outputs.items, (int)operands.count));
      OXR_PUSH(builder->arena, operands, node->inputs.items);
    }
  OXR_EACH (operand, operands) {
    int parent = oxr_map_get(&casts, **operand);
    if (parent >= 0) **operand = *operands.items[parent];
  }
  return OXR_OK;
}

static oxr_status round_results(oxr_model_builder *builder, const oxr_map *narrow) {
  const oxr_nodes *nodes = &oxr_built_graph_at(builder, builder->target)->graph.nodes;
  for (size_t i = 0, count = nodes->count; i < count; i++) {
    const oxr_node node = nodes->items[i];
    OXR_EACH (output, node.outputs) {
      const char *result = *output, *half;
      if (oxr_map_get(narrow, result) < 0) continue;
      OXR_EACH (attribute, node.attributes)
        if (oxr_node_is(&node, "Cast") && oxr_equal(attribute->name, "to"))
          attribute->i = OXR_FLOAT32;
      OXR_TRY(oxr_builder_name(builder, result, "#exact", output));
      OXR_TRY(oxr_builder_name(builder, result, "#half", &half));
      OXR_TRY(oxr_builder_cast(builder, *output, OXR_FLOAT16, half));
      OXR_TRY(oxr_builder_cast(builder, half, OXR_FLOAT32, result));
    }
  }
  return OXR_OK;
}

/* Has each float16 result computed in float32, and then rounded by a pair of casts. */
static oxr_status emulate(converter *self) {
  oxr_model_builder *builder = &self->builder;
  oxr_map narrow = {0};
  for (size_t id = 0; id < self->plan->program->values.count; id++)
    if (self->narrow[id]) OXR_TRY(oxr_map_put(builder->arena, &narrow, self->narrow[id], 0));
  for (builder->target = 0; builder->target < (int)builder->nest->graphs.count; builder->target++)
    OXR_TRY(round_results(builder, &narrow));
  return OXR_OK;
}

oxr_status oxr_model_converted(const oxr_narrowing *plan, const oxr_map *listed,
                               oxr_mixture mixture, oxr_arena *arena, oxr_model **model) {
  const oxr_program *program = plan->program;
  const oxr_model_builder empty = {arena, program};
  converter self = {plan, listed, mixture, .boundaries = empty, .casts = empty};
  OXR_TRY(oxr_open_builder(arena, plan->baseline->nest, &self.builder));
  OXR_NEW(arena, self.narrow, program->values.count);
  OXR_NEW(arena, self.wide, program->values.count);
  for (int id = 0; id < (int)program->values.count; id++) {
    const oxr_value *value = oxr_value_at(program, id);
    if (value->producer < 0 && (value->is_live || oxr_is_overridable(program, id)))
      OXR_TRY(add_source(&self, id));
  }
  OXR_TRY(convert_bodies(&self, true));
  OXR_EACH (step, program->steps)
    if (step->is_live) OXR_TRY(add_step(&self, step));
  OXR_TRY(convert_bodies(&self, false));
  self.builder.target = 0;
  OXR_EACH (output, program->outputs)
    if (self.narrow[*output])
      OXR_TRY(oxr_builder_cast(&self.boundaries, self.narrow[*output], OXR_FLOAT32,
                               oxr_value_at(program, *output)->name));
  OXR_EACH (cast, self.boundaries.main.graph.nodes) OXR_TRY(oxr_builder_add(&self.builder, *cast));
  OXR_EACH (cast, self.casts.main.graph.nodes) OXR_TRY(oxr_builder_add(&self.builder, *cast));
  OXR_TRY(skip_cascaded_casts(&self.builder));
  if (mixture != OXR_REAL) OXR_TRY(emulate(&self));
  OXR_TRY(oxr_build_model(&self.builder, model));
  (*model)->proto.graph->value_infos.count = 0;
  for (size_t i = 1; i < self.builder.nest->graphs.count; i++)
    self.builder.bodies[i].graph.value_infos.count = 0;
  return OXR_OK;
}
