#include "jobs/edit/shape_inputs.h"

#include "graph/versions.h"

/* AttributeProto's field `i`, which is written even if it is 0. */
enum { HAS_INTEGER = 1U << 3 };
enum { NAMES_SHOWN = 3 };

typedef struct rewriter {
  oxr_arena *arena;
  const oxr_index *index;
  oxr_graph *graph;
  oxr_map positions; /* of the inputs */
  bool *needed;      /* by input: it is needed for more than a shape that another input has */
  oxr_nodes nodes;
} rewriter;

/* Where a dimension's length comes from. Without an input, `number` is the length and not an
 * axis. */
typedef struct source {
  const char *input;
  int64_t number;
} source;
typedef OXR_VECTOR(source) sources;

static const oxr_declared_shape *shape_of(const oxr_value_info *info) {
  return info->type && info->type->tensor ? info->type->tensor->shape : NULL;
}

/* Returns the input whose shape the node gives, or -1. */
static int measured_by(const rewriter *self, const oxr_node *node) {
  bool is_shape = oxr_node_is(node, "Shape") && !*oxr_domain(node->domain) &&
                  node->inputs.count == 1 && node->outputs.count == 1;
  return is_shape ? oxr_map_get(&self->positions, *node->inputs.items) : -1;
}

static void need(rewriter *self, const char *name) {
  int input = oxr_map_get(&self->positions, name);
  if (input >= 0) self->needed[input] = true;
}

static bool has_default(const rewriter *self, size_t input) {
  int symbol = oxr_find_symbol(self->index, self->graph->inputs.items[input].name);
  return symbol >= 0 && oxr_has_default(self->index, &self->index->symbols.items[symbol]);
}

static bool find_source(const rewriter *self, const oxr_dim *dim, source *found) {
  *found = (source){NULL, dim->size};
  if (oxr_dim_is_fixed(dim)) return true;
  /* Converters give these names to dimensions that have nothing in common. */
  if (oxr_blank(dim->symbol) || oxr_among(dim->symbol, "? None -1")) return false;
  for (size_t i = 0; i < self->graph->inputs.count; i++) {
    const oxr_declared_shape *shape = shape_of(&self->graph->inputs.items[i]);
    for (size_t axis = 0; self->needed[i] && shape && axis < shape->dims.count; axis++) {
      *found = (source){self->graph->inputs.items[i].name, (int64_t)axis};
      if (oxr_equal(shape->dims.items[axis].symbol, dim->symbol) && !has_default(self, i))
        return true;
    }
  }
  return false;
}

static int64_t bound(const oxr_node *node, const char *name, int64_t usual, int64_t rank) {
  int64_t axis = oxr_int_attribute(node, name, usual);
  return axis < 0 ? OXR_MAX(axis + rank, 0) : OXR_MIN(axis, rank);
}

/* Finds a source for every length that the Shape node gives. If one has none, it finds nothing. */
static oxr_status find_sources(const rewriter *self, const oxr_node *node, int input,
                               sources *found) {
  const oxr_declared_shape *shape = shape_of(&self->graph->inputs.items[input]);
  if (!shape) return OXR_OK;
  int64_t rank = (int64_t)shape->dims.count, end = bound(node, "end", rank, rank);
  sources all = {0};
  for (int64_t axis = bound(node, "start", 0, rank); axis < end; axis++) {
    source each;
    if (!find_source(self, &shape->dims.items[axis], &each)) return OXR_OK;
    OXR_PUSH(self->arena, all, each);
  }
  *found = all;
  return OXR_OK;
}

/* Returns a name that the model does not have. NULL if memory runs out. */
static const char *new_name(const rewriter *self, const char *stem, const char *role, size_t axis) {
  const char *name = oxr_format(self->arena, "%s#%s%zu", stem, role, axis);
  while (name && oxr_find_symbol(self->index, name) >= 0)
    name = oxr_format(self->arena, "%s_", name);
  return name;
}

static oxr_status add_number(rewriter *self, const char *name, int64_t number) {
  oxr_tensor *tensor = oxr_tensor_new(OXR_INT64, (oxr_shape){1, (int64_t[]){1}});
  oxr_initializer initializer;
  OXR_TRY(oxr_tensor_keep(self->arena, tensor));
  memcpy(tensor->data, &number, sizeof number);
  OXR_TRY(oxr_make_initializer(self->arena, name, tensor, &initializer));
  OXR_PUSH(self->arena, self->graph->initializers, initializer);
  return OXR_OK;
}

/* Adds the nodes that read one length. Shape takes a range of axes only from opset 15 on. */
static oxr_status add_length(rewriter *self, oxr_node *joined, source from) {
  const char *stem = *joined->outputs.items,
             *name = new_name(self, stem, "length", joined->inputs.count),
             *shape = new_name(self, stem, "shape", joined->inputs.count),
             *axis = new_name(self, stem, "axis", joined->inputs.count);
  OXR_NEED(name && shape && axis);
  OXR_PUSH(self->arena, joined->inputs, name);
  if (!from.input) return add_number(self, name, from.number);
  OXR_TRY(add_number(self, axis, from.number));
  oxr_node measure = {.op_type = "Shape"}, pick = {.op_type = "Gather"};
  OXR_PUSH(self->arena, measure.inputs, from.input);
  OXR_PUSH(self->arena, measure.outputs, shape);
  OXR_PUSH(self->arena, pick.inputs, shape);
  OXR_PUSH(self->arena, pick.inputs, axis);
  OXR_PUSH(self->arena, pick.outputs, name);
  OXR_PUSH(self->arena, self->nodes, measure);
  OXR_PUSH(self->arena, self->nodes, pick);
  return OXR_OK;
}

static oxr_status restate(rewriter *self, const oxr_node *node, const sources *lengths) {
  oxr_node joined = {.name = node->name,
                     .op_type = "Concat",
                     .outputs = node->outputs,
                     .metadata = node->metadata};
  OXR_EACH (length, *lengths) OXR_TRY(add_length(self, &joined, *length));
  OXR_PUSH(self->arena, joined.attributes,
           (oxr_attribute){{.present = HAS_INTEGER}, "axis", .type = OXR_ATTRIBUTE_INT});
  OXR_PUSH(self->arena, self->nodes, joined);
  return OXR_OK;
}

static oxr_status mark_needed(rewriter *self) {
  for (size_t i = 0; i < self->graph->inputs.count; i++) self->needed[i] = has_default(self, i);
  OXR_EACH (output, self->graph->outputs) need(self, output->name);
  OXR_EACH (node, self->graph->nodes) {
    if (measured_by(self, node) >= 0) continue;
    OXR_EACH (name, node->inputs) need(self, *name);
    OXR_EACH (name, node->origin->captures) need(self, *name);
  }
  OXR_EACH (node, self->graph->nodes) {
    int input = measured_by(self, node);
    sources lengths = {0};
    if (input < 0 || self->needed[input]) continue;
    OXR_TRY(find_sources(self, node, input, &lengths));
    self->needed[input] = !lengths.count;
  }
  return OXR_OK;
}

/* Remarks that the part relies on declared shapes, which may be wrong since runtimes do not enforce
 * them. */
static oxr_status remark_dropped(const oxr_task *task, const oxr_names *dropped) {
  if (!dropped->count) return OXR_OK;
  oxr_text text = {.arena = task->arena};
  oxr_text_add(&text, "it needs only the shape of ");
  oxr_text_list(&text, dropped, NAMES_SHOWN);
  oxr_text_add(&text, ", and trusts the declared sizes and names of dimensions for that");
  return oxr_add_remark(task->report, OXR_WHY_SHAPE_ONLY_INPUT, oxr_text_string(&text));
}

oxr_status oxr_drop_shape_inputs(const oxr_task *task, const oxr_index *index, oxr_graph *graph) {
  rewriter self = {task->arena, index, graph};
  OXR_NEW(self.arena, self.needed, graph->inputs.count);
  for (size_t i = 0; i < graph->inputs.count; i++)
    OXR_TRY(oxr_map_put(self.arena, &self.positions, graph->inputs.items[i].name, (int)i));
  OXR_TRY(mark_needed(&self));
  OXR_EACH (node, graph->nodes) {
    int input = measured_by(&self, node);
    sources lengths = {0};
    if (input >= 0 && !self.needed[input]) OXR_TRY(find_sources(&self, node, input, &lengths));
    if (lengths.count)
      OXR_TRY(restate(&self, node, &lengths));
    else
      OXR_PUSH(self.arena, self.nodes, *node);
  }
  graph->nodes = self.nodes;
  oxr_names dropped = {0};
  for (size_t i = 0; i < graph->inputs.count; i++)
    if (self.needed[i])
      graph->inputs.items[i - dropped.count] = graph->inputs.items[i];
    else
      OXR_PUSH(self.arena, dropped, graph->inputs.items[i].name);
  graph->inputs.count -= dropped.count;
  return remark_dropped(task, &dropped);
}
