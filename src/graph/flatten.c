#include "graph/flatten.h"

#include "graph/functions.h"
#include "graph/order.h"
#include "graph/versions.h"

/* Exporters use a domain for each library of functions, a few dozen at most. */
enum { MOST_DOMAINS = 1000 };

typedef struct flattener {
  oxr_arena *arena;
  oxr_flat_model *flat;
  oxr_function_index functions;
  oxr_map taken;       /* every flat name, with how often it has been asked for */
  oxr_map domains;     /* the position of each in the flat model's opsets */
  bool *imported;      /* for each function, whether its opsets have been imported */
  size_t nodes, depth; /* counted as we go, since the earlier check misses graphs passed to calls */
  oxr_error *error;
} flattener;

/* A graph or one call of a function. */
typedef struct scope {
  const struct scope *outer; /* NULL in a function, which sees nothing around it */
  oxr_map positions;         /* of each written name in `flat_names` */
  oxr_names flat_names;
  const char *prefix;
  const oxr_attributes *arguments, *defaults; /* of the function call around */
  const oxr_origin *inside;
  const char *subgraph;
  oxr_graph *target;
} scope;

static oxr_status flatten_graph(flattener *self, const oxr_graph *graph, scope *inner);

static const char *lookup(const scope *where, const char *name) {
  if (oxr_blank(name)) return "";
  for (; where; where = where->outer) {
    int position = oxr_map_get(&where->positions, name);
    if (position >= 0 && where->flat_names.items) return where->flat_names.items[position];
  }
  return NULL;
}

static oxr_status bind(flattener *self, scope *where, const char *name, const char *flat_name) {
  OXR_PUSH(self->arena, where->flat_names, flat_name);
  return oxr_map_put(self->arena, &where->positions, name, (int)where->flat_names.count - 1);
}

/* Gives `name` a flat name in this scope, unless it has one. */
static oxr_status define(flattener *self, scope *where, const char *name) {
  if (oxr_blank(name) || oxr_map_get(&where->positions, name) >= 0) return OXR_OK;
  const char *stem = where->prefix ? oxr_format(self->arena, "%s/%s", where->prefix, name) : name,
             *flat_name = stem;
  OXR_NEED(stem);
  int uses = OXR_MAX(oxr_map_get(&self->taken, stem), 1);
  while (oxr_map_get(&self->taken, flat_name) >= 0)
    OXR_NEED(flat_name = oxr_format(self->arena, "%s#%d", stem, ++uses));
  if (flat_name != stem) OXR_TRY(oxr_map_put(self->arena, &self->taken, flat_name, 1));
  OXR_TRY(oxr_map_put(self->arena, &self->taken, stem, uses));
  return bind(self, where, name, flat_name);
}

static oxr_status define_outputs(flattener *self, scope *where, const oxr_nodes *nodes) {
  OXR_EACH (node, *nodes)
    OXR_EACH (output, node->outputs) {
      if (**output && oxr_map_get(&where->positions, *output) >= 0)
        return OXR_FAIL(
            self->error, OXR_INVALID,
            "the tensor '%s' is defined twice; give each its own name, or export the model again",
            *output);
      OXR_TRY(define(self, where, *output));
    }
  return OXR_OK;
}

static oxr_status rename_all(flattener *self, const scope *where, const oxr_node *node,
                             oxr_names *names) {
  oxr_names renamed = {0};
  OXR_EACH (name, *names) {
    const char *flat_name = lookup(where, *name);
    if (!flat_name)
      return OXR_FAIL(self->error, OXR_INVALID,
                      "node '%s' reads '%s', which nothing defines; fix the tool that rewired it, "
                      "or export it again",
                      oxr_node_label(node), *name);
    OXR_PUSH(self->arena, renamed, flat_name);
  }
  *names = renamed;
  return OXR_OK;
}

static oxr_status flatten_body(flattener *self, const scope *where, const oxr_node *node,
                               const char *attribute, oxr_graph *body) {
  oxr_graph written = *body;
  scope inner = {.outer = where,
                 .prefix = where->prefix,
                 .arguments = where->arguments,
                 .defaults = where->defaults,
                 .inside = node->origin,
                 .subgraph = attribute ? attribute : "",
                 .target = body};
  return flatten_graph(self, &written, &inner);
}

/* Counts the nodes of a graph that a call passes as an attribute. Its uses share one copy, but a
 * walk over the model visits each. */
static oxr_status count_shared(flattener *self, const oxr_attribute *attribute, size_t depth) {
  for (size_t i = attribute->g ? 0 : 1; i <= attribute->graphs.count; i++) {
    const oxr_graph *body = i ? &attribute->graphs.items[i - 1] : attribute->g;
    OXR_TRY(oxr_check_inlining(self->nodes += body->nodes.count, depth, self->error));
    OXR_EACH (node, body->nodes)
      OXR_EACH (inner, node->attributes) OXR_TRY(count_shared(self, inner, depth + 1));
  }
  return OXR_OK;
}

static oxr_status copy_attribute(flattener *self, const scope *where, oxr_node *node,
                                 oxr_attribute attribute) {
  if (!oxr_blank(attribute.refers_to) && where->arguments) {
    const oxr_attribute *given = oxr_find_attribute(where->arguments, attribute.refers_to);
    const oxr_attribute *value =
        given ? given : oxr_find_attribute(where->defaults, attribute.refers_to);
    if (!value) return OXR_OK;
    const char *name = attribute.name;
    attribute = *value;
    attribute.name = name;
    if (given) {
      OXR_PUSH(self->arena, node->attributes, attribute);
      return count_shared(self, &attribute, self->depth);
    }
  }
  oxr_attribute written = attribute;
  if (written.g) {
    OXR_NEW(self->arena, attribute.g, 1);
    *attribute.g = *written.g;
    OXR_TRY(flatten_body(self, where, node, attribute.name, attribute.g));
  }
  if (written.graphs.count) OXR_NEW(self->arena, attribute.graphs.items, written.graphs.count);
  for (size_t i = 0; i < written.graphs.count; i++) {
    attribute.graphs.items[i] = written.graphs.items[i];
    OXR_TRY(flatten_body(self, where, node, attribute.name, &attribute.graphs.items[i]));
  }
  OXR_PUSH(self->arena, node->attributes, attribute);
  return OXR_OK;
}

static oxr_status set_origin(flattener *self, const scope *where, const oxr_node *written,
                             oxr_node *node) {
  oxr_origin *origin;
  OXR_NEW(self->arena, origin, 1);
  *origin =
      (oxr_origin){written, where->inside, where->subgraph, .index = self->flat->node_count++};
  node->origin = origin;
  return OXR_OK;
}

/* Returns the graph that should hold a weight. In the main graph, the runtime gets it by reference
 * instead of a copy with the subgraph. A subgraph's own inputs and outputs have to stay. */
static oxr_graph *home_of(const flattener *self, const scope *where, const char *name,
                          const oxr_initializer *tensor) {
  if (!tensor || (!tensor->is_external && oxr_initializer_size(tensor) <= OXR_INLINE_BYTES) ||
      where->target == self->flat->graph)
    return where->target;
  OXR_EACH (output, where->target->outputs)
    if (oxr_equal(output->name, name)) return where->target;
  OXR_EACH (input, where->target->inputs)
    if (oxr_equal(input->name, name)) return where->target;
  return self->flat->graph;
}

static oxr_status import_opsets(flattener *self, const oxr_opsets *opsets) {
  oxr_opsets *flat = &self->flat->opsets;
  size_t settled = flat->count;
  OXR_EACH (opset, *opsets) {
    int at = oxr_map_get(&self->domains, oxr_domain(opset->domain));
    if (at >= 0) {
      if ((size_t)at >= settled && opset->version > flat->items[at].version)
        flat->items[at] = *opset;
      continue;
    }
    if (flat->count == MOST_DOMAINS)
      return OXR_FAIL(self->error, OXR_LIMIT,
                      "its opsets pass the limit of %d domains; export the model again",
                      MOST_DOMAINS);
    OXR_TRY(oxr_map_put(self->arena, &self->domains, oxr_domain(opset->domain), (int)flat->count));
    OXR_PUSH(self->arena, *flat, *opset);
  }
  return OXR_OK;
}

static oxr_status flatten_nodes(flattener *self, const oxr_nodes *nodes, scope *where);

static oxr_status inline_call(flattener *self, const scope *caller, const oxr_node *call,
                              const oxr_function *function) {
  scope body = {.prefix = oxr_node_label(call),
                .arguments = &call->attributes,
                .defaults = &function->defaults,
                .inside = call->origin,
                .target = caller->target};
  bool *imported = &self->imported[function - self->functions.proto->functions.items];
  if (!*imported) OXR_TRY(import_opsets(self, &function->opsets));
  *imported = true;
  for (size_t i = 0; i < function->inputs.count; i++)
    OXR_TRY(bind(self, &body, function->inputs.items[i],
                 i < call->inputs.count ? call->inputs.items[i] : ""));
  size_t first_inner = body.flat_names.count;
  OXR_TRY(define_outputs(self, &body, &function->nodes));

  for (size_t i = 0; i < call->outputs.count && i < function->outputs.count; i++) {
    const char *name = function->outputs.items[i];
    if (!*call->outputs.items[i]) continue;
    int position = oxr_map_get(&body.positions, name);
    if (position < 0)
      return OXR_FAIL(self->error, OXR_INVALID,
                      "the function '%s' does not compute its output '%s'; export the model again",
                      function->name, name);
    bool passed_through = (size_t)position < first_inner;
    for (size_t k = 0; k < i; k++) passed_through |= oxr_equal(function->outputs.items[k], name);
    if (passed_through) {
      oxr_node copy = {
          .op_type = "Identity", .domain = "", .outputs = {&call->outputs.items[i], 1}};
      OXR_PUSH(self->arena, copy.inputs, body.flat_names.items[position]);
      OXR_TRY(set_origin(self, caller, call->origin->written, &copy));
      OXR_PUSH(self->arena, caller->target->nodes, copy);
    } else {
      body.flat_names.items[position] = call->outputs.items[i];
    }
  }
  return flatten_nodes(self, &function->nodes, &body);
}

static oxr_status flatten_nodes(flattener *self, const oxr_nodes *nodes, scope *where) {
  OXR_TRY(oxr_check_inlining(self->nodes += nodes->count, self->depth++, self->error));
  OXR_EACH (written, *nodes) {
    oxr_node node = {.name = written->name,
                     .op_type = written->op_type ? written->op_type : "",
                     .domain = oxr_domain(written->domain),
                     .inputs = written->inputs,
                     .outputs = written->outputs};
    OXR_TRY(set_origin(self, where, written, &node));
    OXR_TRY(rename_all(self, where, written, &node.inputs));
    OXR_TRY(rename_all(self, where, written, &node.outputs));
    OXR_EACH (attribute, written->attributes)
      OXR_TRY(copy_attribute(self, where, &node, *attribute));
    const oxr_function *function = oxr_called_function(&self->functions, written);
    if (function) {
      oxr_node *call;
      OXR_NEW(self->arena, call, 1);
      *call = node;
      ((oxr_origin *)node.origin)->call = call;
      OXR_TRY(inline_call(self, where, call, function));
      continue;
    }
    /* The runtime refuses two nodes of one name, and names the node in its errors. */
    if (where->inside) node.name = node.outputs.count ? node.outputs.items[0] : NULL;
    bool constant = oxr_node_is(&node, "Constant") && node.attributes.count && node.outputs.count;
    oxr_graph *home = constant
                          ? home_of(self, where, node.outputs.items[0], node.attributes.items[0].t)
                          : where->target;
    OXR_PUSH(self->arena, home->nodes, node);
  }
  self->depth--;
  return OXR_OK;
}

static oxr_status copy_declarations(flattener *self, const scope *where,
                                    const oxr_value_infos *written, bool required,
                                    oxr_value_infos *copies) {
  OXR_EACH (info, *written) {
    const char *name = lookup(where, info->name);
    if (!oxr_blank(name))
      OXR_PUSH(self->arena, *copies, (oxr_value_info){.name = name, .type = info->type});
    else if (required)
      return OXR_FAIL(self->error, OXR_INVALID,
                      "the graph declares '%s', which nothing defines; fix the tool that rewired "
                      "it, or export it again",
                      info->name ? info->name : "");
  }
  return OXR_OK;
}

static oxr_status flatten_graph(flattener *self, const oxr_graph *graph, scope *inner) {
  oxr_graph *target = inner->target;
  *target = (oxr_graph){.name = oxr_blank(graph->name) ? "graph" : graph->name};
  /* Growing step by step would touch three times the memory, which is most of a load's time. */
  OXR_NEW(self->arena, target->nodes.items, target->nodes.capacity = graph->nodes.count);
  size_t names = graph->nodes.count + graph->initializers.count;
  OXR_TRY(oxr_map_reserve(self->arena, &inner->positions, names));
  OXR_TRY(oxr_map_reserve(self->arena, &self->taken, names));
  OXR_EACH (input, graph->inputs) OXR_TRY(define(self, inner, input->name));
  OXR_EACH (initializer, graph->initializers) OXR_TRY(define(self, inner, initializer->name));
  OXR_EACH (sparse, graph->sparse_initializers)
    if (sparse->values) OXR_TRY(define(self, inner, sparse->values->name));
  OXR_TRY(define_outputs(self, inner, &graph->nodes));

  OXR_TRY(copy_declarations(self, inner, &graph->inputs, true, &target->inputs));
  OXR_TRY(copy_declarations(self, inner, &graph->outputs, true, &target->outputs));
  OXR_TRY(copy_declarations(self, inner, &graph->value_infos, false, &target->value_infos));
  OXR_EACH (written, graph->initializers) {
    oxr_initializer copy = *written;
    copy.name = lookup(inner, written->name);
    oxr_graph *home = home_of(self, inner, copy.name, &copy);
    OXR_PUSH(self->arena, home->initializers, copy);
  }
  OXR_EACH (written, graph->sparse_initializers) {
    if (!written->values) continue;
    oxr_sparse copy = *written;
    OXR_NEW(self->arena, copy.values, 1);
    *copy.values = *written->values;
    copy.values->name = lookup(inner, written->values->name);
    OXR_PUSH(self->arena, target->sparse_initializers, copy);
  }
  /* Parts of the flat model are saved with a later IR version, which forbids these in a body. */
  if (inner->outer && self->flat->model->proto.ir_version < OXR_IR_WITH_CONSTANTS)
    OXR_TRY(oxr_unlist_constants(self->arena, target));
  return flatten_nodes(self, &graph->nodes, inner);
}

static oxr_status flatten(flattener *self, const oxr_model_proto *proto) {
  OXR_TRY(oxr_index_functions(self->arena, proto, &self->functions, self->error));
  OXR_NEW(self->arena, self->imported, proto->functions.count);
  OXR_TRY(import_opsets(self, &proto->opsets));
  OXR_NEW(self->arena, self->flat->graph, 1);
  scope top = {.target = self->flat->graph};
  OXR_TRY(flatten_graph(self, proto->graph, &top));
  oxr_names undefined = {0};
  OXR_TRY(oxr_sort_graph(self->arena, self->flat->graph, &undefined, self->error));
  if (undefined.count)
    return OXR_FAIL(self->error, OXR_INVALID, "nothing computes '%s'; export the model again",
                    undefined.items[0]);
  return OXR_OK;
}

oxr_status oxr_flatten(oxr_arena *arena, const oxr_model *model, oxr_flat_model *flat,
                       oxr_error *error) {
  *flat = (oxr_flat_model){.model = model};
  flattener self = {.arena = arena, .flat = flat, .error = error};
  return oxr_blame(flatten(&self, &model->proto), error, model->label);
}
