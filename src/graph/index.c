#include "graph/index.h"

#include "base/pattern.h"
#include "graph/functions.h"
#include "graph/program.h"
#include "model/provenance.h"

typedef struct builder {
  oxr_arena *arena;
  oxr_index *index;
  oxr_function_index functions;
  int scope;
} builder;

static int look_up(const oxr_index *index, int scope, const char *name) {
  for (; scope >= 0; scope = index->scopes.items[scope].outer) {
    int symbol = oxr_map_get(&index->scopes.items[scope].names, name);
    if (symbol >= 0) return symbol;
  }
  return -1;
}

/* Defines a name in the current scope. With `shared`, an input and its default are one symbol. */
static oxr_status define(builder *self, const char *name, bool shared, oxr_symbol **symbol) {
  oxr_index *index = self->index;
  if (!name) name = "";
  int earlier = look_up(index, self->scope, name);
  if (shared && earlier >= 0 && index->symbols.items[earlier].scope == self->scope) {
    *symbol = &index->symbols.items[earlier];
    return OXR_OK;
  }
  OXR_NEED(*symbol = OXR_APPEND(self->arena, index->symbols));
  **symbol = (oxr_symbol){.name = name, .scope = self->scope, .producer = -1, .shadows = earlier};
  return oxr_map_put(self->arena, &index->scopes.items[self->scope].names, name,
                     (int)index->symbols.count - 1);
}

/* Resolves a name, and has each node around it note what it captures. */
static oxr_status use(builder *self, const char *name, int *symbol) {
  oxr_index *index = self->index;
  *symbol = oxr_blank(name) ? -1 : look_up(index, self->scope, name);
  if (oxr_blank(name)) return OXR_OK;
  if (*symbol < 0) {
    oxr_symbol *undefined;
    *symbol = (int)index->symbols.count;
    return define(self, name, false, &undefined);
  }
  for (int scope = self->scope; scope != index->symbols.items[*symbol].scope;
       scope = index->scopes.items[scope].outer)
    OXR_PUSH(self->arena, index->sites.items[index->scopes.items[scope].holder].inputs, *symbol);
  return OXR_OK;
}

static oxr_status add_bodies(builder *self, oxr_site *site) {
  oxr_index *index = self->index;
  site->first_body = (int)index->scopes.count;
  OXR_EACH (attribute, site->node->attributes) {
    for (size_t i = 0; i < attribute->graphs.count + (attribute->g != NULL); i++) {
      const char *around = index->scopes.items[self->scope].path;
      oxr_graph_scope body = {.graph = i < attribute->graphs.count ? &attribute->graphs.items[i]
                                                                   : attribute->g,
                              .attribute = attribute->name ? attribute->name : "",
                              .outer = self->scope,
                              .holder = (int)(site - index->sites.items)};
      OXR_NEED(body.path = oxr_format(self->arena, "%s%s%s/%s", around, *around ? "/" : "",
                                      oxr_node_label(site->node), body.attribute));
      OXR_PUSH(self->arena, index->scopes, body);
      site->body_count++;
    }
  }
  return OXR_OK;
}

static oxr_status add_site(builder *self, const oxr_node *node) {
  oxr_index *index = self->index;
  oxr_site *site = OXR_APPEND(self->arena, index->sites);
  OXR_NEED(site);
  const oxr_function *function = oxr_called_function(&self->functions, node);
  *site = (oxr_site){
      node, self->scope,
      .callee = function ? (int)(function - self->functions.proto->functions.items) + 1 : -1};
  OXR_NEW(self->arena, site->outputs, node->outputs.count);
  for (size_t i = 0; i < node->outputs.count; i++) {
    oxr_symbol *symbol;
    site->outputs[i] = *node->outputs.items[i] ? (int)index->symbols.count : -1;
    if (site->outputs[i] < 0) continue;
    OXR_TRY(define(self, node->outputs.items[i], false, &symbol));
    symbol->producer = (int)index->sites.count - 1;
    symbol->slot = (int)i;
    if (!oxr_is_constant_node(node) || !oxr_blank(node->attributes.items->refers_to)) continue;
    symbol->literal = node->attributes.items;
    symbol->initializer = symbol->literal->t;
    symbol->sparse = symbol->literal->sparse;
  }
  return add_bodies(self, site);
}

static oxr_status define_all(builder *self, const oxr_graph *graph) {
  oxr_index *index = self->index;
  oxr_symbol *symbol;
  OXR_EACH (input, graph->inputs) {
    OXR_PUSH(self->arena, index->scopes.items[self->scope].inputs, (int)index->symbols.count);
    OXR_TRY(define(self, input->name, false, &symbol));
    symbol->is_input = true;
    symbol->type = input->type;
  }
  OXR_EACH (initializer, graph->initializers) {
    OXR_TRY(define(self, initializer->name, true, &symbol));
    symbol->initializer = initializer;
  }
  OXR_EACH (sparse, graph->sparse_initializers) {
    OXR_TRY(define(self, sparse->values ? sparse->values->name : NULL, true, &symbol));
    symbol->sparse = sparse;
  }
  OXR_EACH (node, graph->nodes) OXR_TRY(add_site(self, node));
  return OXR_OK;
}

static oxr_status connect(builder *self, int position) {
  oxr_site *site = &self->index->sites.items[position];
  OXR_EACH (name, site->node->inputs) {
    int symbol;
    OXR_TRY(use(self, *name, &symbol));
    OXR_PUSH(self->arena, site->inputs, symbol);
    oxr_ids *consumers = symbol < 0 ? NULL : &self->index->symbols.items[symbol].consumers;
    if (consumers && (!consumers->count || consumers->items[consumers->count - 1] != position))
      OXR_PUSH(self->arena, *consumers, position);
  }
  return OXR_OK;
}

static oxr_status fill_scope(builder *self) {
  oxr_index *index = self->index;
  const oxr_graph *graph = index->scopes.items[self->scope].graph;
  int first = (int)index->sites.count;
  OXR_TRY(define_all(self, graph));
  oxr_graph_scope *scope = &index->scopes.items[self->scope];
  scope->first_site = first;
  for (int site = first; site < (int)index->sites.count; site++) OXR_TRY(connect(self, site));
  OXR_EACH (output, graph->outputs) {
    int symbol;
    OXR_TRY(use(self, output->name, &symbol));
    OXR_PUSH(self->arena, scope->outputs, symbol);
    oxr_symbol *own = symbol < 0 ? NULL : &index->symbols.items[symbol];
    if (!own || own->scope != self->scope) continue;
    own->is_output = true;
    if (!own->type) own->type = output->type;
  }
  OXR_EACH (info, graph->value_infos) {
    int symbol = info->name ? oxr_map_get(&scope->names, info->name) : -1;
    if (symbol >= 0 && !index->symbols.items[symbol].type)
      index->symbols.items[symbol].type = info->type;
  }
  return OXR_OK;
}

static oxr_status add_function(builder *self, const oxr_function *function) {
  oxr_graph *graph;
  OXR_NEW(self->arena, graph, 1);
  *graph = (oxr_graph){.nodes = function->nodes, .value_infos = function->value_infos};
  OXR_EACH (name, function->inputs)
    OXR_PUSH(self->arena, graph->inputs, (oxr_value_info){.name = *name});
  OXR_EACH (name, function->outputs)
    OXR_PUSH(self->arena, graph->outputs, (oxr_value_info){.name = *name});
  const char *path = oxr_format(self->arena, "function %s", function->name ? function->name : "");
  OXR_NEED(path);
  OXR_PUSH(self->arena, self->index->scopes,
           (oxr_graph_scope){graph, function, .path = path, .outer = -1, .holder = -1});
  return OXR_OK;
}

oxr_status oxr_index_proto(oxr_arena *arena, const oxr_model *model, const oxr_model_proto *proto,
                           oxr_index *index) {
  *index = (oxr_index){.model = model};
  builder self = {.arena = arena, .index = index};
  OXR_TRY(oxr_list_functions(arena, proto, &self.functions));
  /* Growing these step by step would leave as much again unused in the arena. */
  const oxr_graph *graph = proto->graph;
  index->sites.capacity = graph->nodes.count;
  index->symbols.capacity = graph->nodes.count + graph->initializers.count + graph->inputs.count;
  OXR_NEW(arena, index->sites.items, index->sites.capacity);
  OXR_NEW(arena, index->symbols.items, index->symbols.capacity);
  OXR_PUSH(arena, index->scopes, (oxr_graph_scope){graph, .path = "", .outer = -1, .holder = -1});
  OXR_EACH (function, proto->functions) OXR_TRY(add_function(&self, function));
  for (; self.scope < (int)index->scopes.count; self.scope++) OXR_TRY(fill_scope(&self));
  return OXR_OK;
}

oxr_status oxr_index_flat(oxr_arena *arena, const oxr_model *model, oxr_flat_model *flat,
                          oxr_index *index, oxr_error *error) {
  OXR_TRY(oxr_flatten(arena, model, flat, error));
  return oxr_index_proto(arena, model, &(oxr_model_proto){.graph = flat->graph}, index);
}

int oxr_find_symbol(const oxr_index *index, const char *name) {
  OXR_EACH (scope, index->scopes) {
    int symbol = oxr_map_get(&scope->names, name);
    if (symbol >= 0) return symbol;
  }
  return -1;
}

static oxr_layout literal_layout(const oxr_attribute *literal) {
  /* A vector's count serves as its one dimension. */
  _Static_assert(sizeof(size_t) == sizeof(int64_t), "counts are read as dimensions");
  switch (literal->type) {
  case OXR_ATTRIBUTE_FLOAT: return (oxr_layout){OXR_FLOAT32};
  case OXR_ATTRIBUTE_INT: return (oxr_layout){OXR_INT64};
  case OXR_ATTRIBUTE_STRING: return (oxr_layout){OXR_STRING};
  case OXR_ATTRIBUTE_FLOATS:
    return (oxr_layout){OXR_FLOAT32, {1, (const int64_t *)&literal->floats.count}};
  case OXR_ATTRIBUTE_INTS:
    return (oxr_layout){OXR_INT64, {1, (const int64_t *)&literal->ints.count}};
  case OXR_ATTRIBUTE_STRINGS:
    return (oxr_layout){OXR_STRING, {1, (const int64_t *)&literal->strings.count}};
  default: return (oxr_layout){0};
  }
}

oxr_layout oxr_weight_layout(const oxr_symbol *weight) {
  const oxr_initializer *stored = weight->sparse ? weight->sparse->values : weight->initializer;
  oxr_layout layout = weight->literal ? literal_layout(weight->literal) : (oxr_layout){0};
  if (stored) {
    const oxr_integers *dims = weight->sparse ? &weight->sparse->dims : &stored->dims;
    bool known = oxr_dtype_of(stored->dtype)->family != OXR_FAMILY_NONE;
    layout =
        (oxr_layout){known ? (oxr_dtype)stored->dtype : OXR_UNDEFINED, {dims->count, dims->items}};
  }
  (void)oxr_shape_count(layout.shape, &layout.count);
  layout.size = stored ? oxr_initializer_size(stored) : oxr_packed_size(layout.dtype, layout.count);
  return layout;
}

oxr_status oxr_weight_tensor(const oxr_model *model, const oxr_symbol *weight, oxr_tensor **tensor,
                             oxr_error *error) {
  if (weight->sparse) return oxr_model_dense_tensor(model, weight->sparse, tensor, error);
  if (weight->initializer) return oxr_model_tensor(model, weight->initializer, tensor, error);
  OXR_TRY(oxr_attribute_tensor(model, weight->literal, tensor, error));
  return *tensor ? OXR_OK
                 : OXR_FAIL(error, OXR_INVALID,
                            "%s: the Constant '%s' has no value; export the model again",
                            model->label, weight->name);
}

typedef oxr_status (*tensor_visitor)(void *context, oxr_initializer *tensor);

static oxr_status visit_sparse(const oxr_sparse *sparse, tensor_visitor visit, void *context) {
  if (sparse && sparse->values) OXR_TRY(visit(context, sparse->values));
  return sparse && sparse->indices ? visit(context, sparse->indices) : OXR_OK;
}

static oxr_status visit_attributes(const oxr_attributes *attributes, tensor_visitor visit,
                                   void *context) {
  OXR_EACH (attribute, *attributes) {
    if (attribute->t) OXR_TRY(visit(context, attribute->t));
    OXR_TRY(visit_sparse(attribute->sparse, visit, context));
    OXR_EACH (tensor, attribute->tensors) OXR_TRY(visit(context, tensor));
    OXR_EACH (sparse, attribute->sparse_tensors) OXR_TRY(visit_sparse(sparse, visit, context));
  }
  return OXR_OK;
}

oxr_status oxr_each_tensor(const oxr_index *index, tensor_visitor visit, void *context) {
  OXR_EACH (scope, index->scopes) {
    OXR_EACH (tensor, scope->graph->initializers) OXR_TRY(visit(context, tensor));
    OXR_EACH (sparse, scope->graph->sparse_initializers)
      OXR_TRY(visit_sparse(sparse, visit, context));
    OXR_EACH (node, scope->graph->nodes)
      OXR_TRY(visit_attributes(&node->attributes, visit, context));
    if (scope->function) OXR_TRY(visit_attributes(&scope->function->defaults, visit, context));
  }
  return OXR_OK;
}

oxr_status oxr_site_module(oxr_arena *arena, const oxr_index *index, int site,
                           const char **module) {
  /* Fields that are not NULL are not looked up, so this reads only the module. */
  oxr_provenance provenance = {.source = "", .torch_op = ""};
  for (; site >= 0 && !provenance.module;
       site = index->scopes.items[index->sites.items[site].scope].holder) {
    const oxr_node *node = index->sites.items[site].node;
    if (!node->origin) OXR_TRY(oxr_read_provenance(arena, node, &provenance));
    for (const oxr_origin *origin = node->origin; origin; origin = origin->inside)
      OXR_TRY(oxr_read_provenance(arena, origin->written, &provenance));
  }
  *module = provenance.module;
  return OXR_OK;
}

size_t oxr_module_prefix(const char *module, const char *wanted) {
  char outer[1024];
  for (size_t size = 0; module && size < sizeof outer; size++) {
    bool whole = !module[size];
    outer[size] = '\0';
    if ((whole || module[size] == '.') && oxr_name_matches(wanted, outer)) return size;
    if (whole) break;
    outer[size] = module[size];
  }
  return 0;
}
