/* The rules for the model, its graphs, its functions and their nodes. */
#include "jobs/check/validity.h"

#include "graph/opsets.h"
#include "graph/versions.h"

#include <inttypes.h>

/* Early versions of ONNX had these operators, and onnx.checker still accepts them. */
static const char EXPERIMENTAL[] =
    "ATen Affine ConstantFill Crop DynamicSlice GRUUnit "
    "GivenTensorFill ImageScaler ParametricSoftplus Scale ScaledTanh";

static const char CONSTANT_VALUES[] =
    "value_float value_floats value_int value_ints value_string value_strings";

/* A graph or a function, with the names that it has defined so far. */
typedef struct scope {
  const struct scope *outer;
  const oxr_map *opsets; /* by domain, as it is spelled */
  const char *subgraph;  /* the attribute that holds it */
  oxr_map names;
} scope;

static oxr_status validate_graph(oxr_validator *self, const oxr_graph *graph, scope *own);

static bool is_visible(const scope *where, const char *name) {
  while (where && oxr_map_get(&where->names, name) < 0) where = where->outer;
  return where;
}

/* Requires `name` to be new to `names`, and adds it. */
static oxr_status add_unique(oxr_validator *self, oxr_map *names, const char *name,
                             const char *plural) {
  name = oxr_or_empty(name);
  OXR_REQUIRE(self, oxr_map_get(names, name) < 0, "two %s are called '%s'", plural, name);
  return oxr_map_put(self->arena, names, name, 1);
}

/* Reads the opset imports. A later import of a domain replaces an earlier one. */
static oxr_status read_opsets(oxr_validator *self, const oxr_opsets *opsets, oxr_map *versions) {
  OXR_EACH (opset, *opsets)
    OXR_TRY(oxr_map_put(self->arena, versions, oxr_or_empty(opset->domain),
                        (int)OXR_MIN(OXR_MAX(opset->version, 0), INT32_MAX)));
  return OXR_OK;
}

/* Checks a Constant's attribute, since the runtime makes an initializer of it without looking at
 * its name. */
static oxr_status validate_constant(oxr_validator *self, const oxr_node *node) {
  OXR_EACH (attribute, node->attributes) {
    const char *name = oxr_or_empty(attribute->name);
    const char *type = oxr_equal(name, "value")           ? "tensor"
                       : oxr_equal(name, "sparse_value")  ? "sparse_tensor"
                       : oxr_among(name, CONSTANT_VALUES) ? name + strlen("value_")
                                                          : NULL;
    OXR_REQUIRE(self, type || strncmp(name, "__", 2) == 0, "a Constant has no attribute '%s'",
                name);
    OXR_REQUIRE(self, !type || oxr_equal(type, oxr_attribute_type_name(attribute->type)),
                "its attribute '%s' must be of the type %s", name, type);
  }
  return OXR_OK;
}

static oxr_status validate_operator(oxr_validator *self, const oxr_node *node, const scope *where) {
  const char *domain = oxr_or_empty(node->domain);
  int opset = oxr_map_get(where->opsets, domain);
  if (opset < 0 && !*domain) opset = oxr_map_get(where->opsets, "ai.onnx");
  if (oxr_blank(node->op_type)) return oxr_violate(self, OXR_MALFORMED, "it names no operator");
  if (opset < 0)
    return oxr_violate(self, OXR_MALFORMED, "no opset is imported for its domain, '%s'", domain);
  OXR_REQUIRE(self, !oxr_is_deprecated(node, opset), "%s is deprecated at opset %d", node->op_type,
              opset);
  if (*oxr_domain(domain) || oxr_node_is(node, EXPERIMENTAL)) return OXR_OK;
  if (*domain) return oxr_violate(self, OXR_TOLERATED, "its domain is spelled 'ai.onnx', not ''");
  if (oxr_node_is(node, "Constant")) OXR_TRY(validate_constant(self, node));
  if (oxr_operator_version(node->op_type, opset)) return OXR_OK;
  return oxr_violate(self, OXR_TOLERATED, "it is in ONNX's domain, but opset %d has no %s", opset,
                     node->op_type);
}

static oxr_status validate_reference(oxr_validator *self, const oxr_attribute *attribute) {
  const oxr_attribute *usual = oxr_find_attribute(&self->function->defaults, attribute->refers_to);
  bool declared = usual;
  OXR_EACH (name, self->function->attributes) declared |= oxr_equal(*name, attribute->refers_to);
  OXR_REQUIRE(self, declared, "it refers to the attribute '%s', which the function lacks",
              attribute->refers_to);
  OXR_REQUIRE(self, !usual || !usual->type || !attribute->type || usual->type == attribute->type,
              "it refers to the attribute '%s', which is of another type", attribute->refers_to);
  return OXR_OK;
}

static oxr_status validate_attributes(oxr_validator *self, const oxr_node *node,
                                      const scope *where) {
  oxr_map names = {0};
  OXR_EACH (attribute, node->attributes) {
    if (node->attributes.count > 1)
      OXR_TRY(add_unique(self, &names, attribute->name, "of its attributes"));
    OXR_TRY(oxr_validate_attribute(self, attribute));
    if (self->function && !oxr_blank(attribute->refers_to))
      OXR_TRY(validate_reference(self, attribute));
    const scope body = {where, where->opsets, oxr_or_empty(attribute->name)};
    for (size_t i = attribute->g ? 0 : 1; i <= attribute->graphs.count; i++) {
      scope fresh = body;
      OXR_TRY(validate_graph(self, i ? &attribute->graphs.items[i - 1] : attribute->g, &fresh));
    }
  }
  return OXR_OK;
}

static oxr_status validate_node(oxr_validator *self, const oxr_node *node, scope *where) {
  OXR_EACH (input, node->inputs)
    if (**input && !is_visible(where, *input))
      OXR_TRY(oxr_violate(self, OXR_MISWIRED,
                          "it reads '%s', which no earlier node computes: nodes must be sorted",
                          *input));
  OXR_REQUIRE(self, node->inputs.count + node->outputs.count, "it has no inputs and no outputs");
  OXR_TRY(validate_operator(self, node, where));
  OXR_TRY(validate_attributes(self, node, where));
  OXR_EACH (output, node->outputs) {
    if (!**output) continue;
    if (is_visible(where, *output))
      OXR_TRY(oxr_violate(self, OXR_MISWIRED, "its output '%s' has the name of an earlier tensor",
                          *output));
    OXR_TRY(oxr_map_put(self->arena, &where->names, *output, 1));
  }
  return OXR_OK;
}

/* Checks that a function's operator means the same at the model's opset, since runtimes inline
 * functions. */
static oxr_status validate_inlining(oxr_validator *self, const oxr_node *node, const scope *body) {
  if (!oxr_blank(node->domain)) return OXR_OK;
  int own = oxr_map_get(body->opsets, "");
  if (own < 0 && oxr_map_get(body->opsets, "ai.onnx") >= 0)
    return oxr_violate(self, OXR_TOLERATED, "ONNX's opset is imported as 'ai.onnx', not ''");
  int64_t outer = own;
  OXR_EACH (opset, self->proto->opsets)
    if (oxr_blank(opset->domain)) outer = opset->version;
  if (own < 0 || own == outer || OXR_MAX(own, outer) > OXR_NEWEST_OPSET) return OXR_OK;
  OXR_REQUIRE(
      self, oxr_operator_version(node->op_type, own) == oxr_operator_version(node->op_type, outer),
      "its operator differs between the function's opset, %d, and the model's, %" PRId64, own,
      outer);
  return OXR_OK;
}

static oxr_status validate_nodes(oxr_validator *self, const oxr_nodes *nodes, scope *where) {
  const oxr_visited_node *holder = self->visit;
  oxr_status status =
      oxr_map_reserve(self->arena, &where->names, where->names.count + nodes->count);
  for (size_t i = 0; i < nodes->count && !status; i++) {
    const oxr_visited_node visit = {&nodes->items[i], holder, where->subgraph};
    self->visit = &visit;
    status = validate_node(self, visit.node, where);
    if (!status && self->function && !holder) status = validate_inlining(self, visit.node, where);
    self->visit = holder;
  }
  return status;
}

static oxr_status validate_weights(oxr_validator *self, const oxr_graph *graph, scope *own) {
  oxr_map weights = {0};
  OXR_EACH (tensor, graph->initializers) {
    const char *name = oxr_or_empty(tensor->name);
    OXR_REQUIRE(self, *name, "an initializer has no name");
    OXR_TRY(add_unique(self, &weights, name, "initializers"));
    OXR_TRY(oxr_validate_tensor(self, tensor));
    OXR_REQUIRE(
        self,
        self->proto->ir_version >= OXR_IR_WITH_CONSTANTS || oxr_map_get(&own->names, name) >= 0,
        "the initializer '%s' is not among the inputs, as it must be below IR version 4", name);
    OXR_TRY(oxr_map_put(self->arena, &own->names, name, 1));
  }
  OXR_EACH (sparse, graph->sparse_initializers) {
    const char *name = oxr_or_empty(sparse->values ? sparse->values->name : NULL);
    OXR_REQUIRE(self, *name, "a sparse initializer has no name");
    OXR_TRY(add_unique(self, &weights, name, "initializers"));
    OXR_TRY(oxr_validate_sparse(self, sparse));
    OXR_TRY(oxr_map_put(self->arena, &own->names, name, 1));
  }
  return OXR_OK;
}

static oxr_status validate_declarations(oxr_validator *self, const oxr_graph *graph,
                                        const oxr_value_infos *infos) {
  OXR_EACH (info, *infos) {
    OXR_TRY(oxr_validate_type(self, info->type, oxr_or_empty(info->name)));
    if (infos == &graph->value_infos) continue;
    OXR_REQUIRE(self, !oxr_blank(info->name), "an input or output of a graph has no name");
    if (graph == self->proto->graph)
      OXR_TRY(oxr_validate_interface(self, info, infos == &graph->inputs));
  }
  return OXR_OK;
}

static oxr_status validate_graph(oxr_validator *self, const oxr_graph *graph, scope *own) {
  OXR_REQUIRE(self, !oxr_blank(graph->name), "%s has no name",
              own->outer ? "its subgraph" : "the graph");
  OXR_TRY(validate_declarations(self, graph, &graph->inputs));
  OXR_TRY(validate_declarations(self, graph, &graph->outputs));
  OXR_TRY(validate_declarations(self, graph, &graph->value_infos));
  OXR_EACH (input, graph->inputs) OXR_TRY(add_unique(self, &own->names, input->name, "inputs"));
  OXR_TRY(validate_weights(self, graph, own));
  OXR_TRY(validate_nodes(self, &graph->nodes, own));
  OXR_EACH (output, graph->outputs)
    OXR_REQUIRE(self, oxr_blank(output->name) || oxr_map_get(&own->names, output->name) >= 0,
                "the output '%s' is not computed in its own graph; add an Identity", output->name);
  return OXR_OK;
}

static oxr_status validate_function(oxr_validator *self, const oxr_function *function) {
  oxr_map opsets = {0}, outputs = {0}, attributes = {0};
  scope body = {.opsets = &opsets};
  OXR_REQUIRE(self, !oxr_blank(function->name) && function->domain,
              "the name or the domain is missing");
  OXR_TRY(read_opsets(self, &function->opsets, &opsets));
  OXR_EACH (name, function->inputs) OXR_TRY(add_unique(self, &body.names, *name, "inputs"));
  OXR_EACH (name, function->outputs) OXR_TRY(add_unique(self, &outputs, *name, "outputs"));
  OXR_EACH (name, function->attributes) OXR_TRY(add_unique(self, &attributes, *name, "attributes"));
  OXR_EACH (usual, function->defaults) {
    OXR_TRY(add_unique(self, &attributes, usual->name, "attributes"));
    OXR_TRY(oxr_validate_attribute(self, usual));
    OXR_REQUIRE(self, oxr_blank(usual->refers_to), "the default of '%s' refers to an attribute",
                oxr_or_empty(usual->name));
  }
  OXR_EACH (info, function->value_infos)
    OXR_TRY(oxr_validate_type(self, info->type, oxr_or_empty(info->name)));
  return validate_nodes(self, &function->nodes, &body);
}

static oxr_status validate_functions(oxr_validator *self) {
  oxr_map known = {0};
  OXR_EACH (function, self->proto->functions) {
    const char *name = oxr_format(
        self->arena, "%s:%s%s%s", oxr_domain(function->domain), oxr_or_empty(function->name),
        oxr_blank(function->overload) ? "" : ":", oxr_or_empty(function->overload));
    OXR_NEED(name);
    OXR_TRY(add_unique(self, &known, name, "functions"));
    self->function = function;
    OXR_TRY(validate_function(self, function));
    self->function = NULL;
  }
  return OXR_OK;
}

oxr_status oxr_find_violations(oxr_arena *arena, const oxr_model *model,
                               const oxr_model_proto *proto, oxr_violations *violations) {
  oxr_validator self = {arena, model, proto, .violations = violations};
  oxr_map keys = {0}, opsets = {0};
  *violations = (oxr_violations){0};
  if (proto->ir_version <= 0) return oxr_violate(&self, OXR_MALFORMED, "it has no IR version");
  OXR_TRY(oxr_validate_text(&self, &oxr_model_schema, proto));
  OXR_EACH (entry, proto->metadata)
    OXR_TRY(add_unique(&self, &keys, entry->key, "entries of the metadata"));
  OXR_REQUIRE(&self, proto->ir_version >= OXR_IR_WITH_OPSETS || !proto->opsets.count,
              "it imports opsets, which IR version %" PRId64 " does not have", proto->ir_version);
  OXR_TRY(read_opsets(&self, &proto->opsets, &opsets));
  if (!proto->opsets.count) OXR_TRY(oxr_map_put(arena, &opsets, "", 1));
  OXR_TRY(validate_graph(&self, proto->graph, &(scope){.opsets = &opsets}));
  /* The checker does not look at the functions of an older file. */
  return proto->ir_version >= OXR_IR_WITH_FUNCTIONS ? validate_functions(&self) : OXR_OK;
}
