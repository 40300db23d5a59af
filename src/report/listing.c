/* The model as a readable program. */
#include "model/describe.h"
#include "report/formats.h"

#include <inttypes.h>

enum { LONGEST_METADATA_SHOWN = 80 };

typedef struct listing {
  oxr_text *text;
  const oxr_model *model;
} listing;

static void list_graph(listing *self, const oxr_graph *graph, int indent);

static void start_line(listing *self, int indent, const char *keyword, const char *name) {
  oxr_text_add(self->text, "%*s%s", indent, "", keyword);
  oxr_text_safe(self->text, name);
}

/* The declared types of a scope, by name. */
typedef struct declarations {
  oxr_map positions;
  OXR_VECTOR(const oxr_type *) types;
} declarations;

static oxr_status declare(oxr_arena *arena, const oxr_value_infos *infos, declarations *known) {
  OXR_EACH (info, *infos) {
    if (!info->name || !info->type) continue;
    OXR_PUSH(arena, known->types, info->type);
    OXR_TRY(oxr_map_put(arena, &known->positions, info->name, (int)known->types.count - 1));
  }
  return OXR_OK;
}

static void list_node(listing *self, const oxr_node *node, const declarations *known, int indent) {
  oxr_text *text = self->text;
  start_line(self, indent, "", NULL);
  OXR_EACH (output, node->outputs) {
    start_line(self, 0, output == node->outputs.items ? "" : ", ", **output ? *output : "_");
    int position = oxr_map_get(&known->positions, *output);
    if (position < 0 || !known->types.items) continue;
    oxr_text_add(text, ": ");
    oxr_text_declared_type(text, known->types.items[position]);
  }
  oxr_text_add(text, " = ");
  oxr_text_call(text, self->model, node);
  if (!oxr_blank(node->name)) start_line(self, 2, "# ", node->name);
  oxr_text_add(text, "\n");
  OXR_EACH (attribute, node->attributes) {
    for (size_t i = 0; i < attribute->graphs.count + (attribute->g != NULL); i++) {
      start_line(self, indent + 2, "", attribute->name);
      oxr_text_add(text, ":\n");
      list_graph(self, i < attribute->graphs.count ? &attribute->graphs.items[i] : attribute->g,
                 indent + 4);
    }
  }
}

static void list_nodes(listing *self, const oxr_nodes *nodes, const oxr_value_infos *inner,
                       const oxr_value_infos *outputs, int indent) {
  declarations known = {0};
  oxr_status status = declare(self->text->arena, inner, &known);
  if (!status && outputs) status = declare(self->text->arena, outputs, &known);
  if (status) self->text->status = status;
  for (size_t i = 0; i < nodes->count && !self->text->status; i++)
    list_node(self, &nodes->items[i], &known, indent);
}

static void list_interface(listing *self, const char *keyword, const oxr_value_infos *infos,
                           int indent) {
  OXR_EACH (info, *infos) {
    start_line(self, indent, keyword, info->name);
    oxr_text_add(self->text, ": ");
    oxr_text_declared_type(self->text, info->type);
    oxr_text_add(self->text, "\n");
  }
}

static void list_graph(listing *self, const oxr_graph *graph, int indent) {
  oxr_text *text = self->text;
  list_interface(self, "input  ", &graph->inputs, indent);
  OXR_EACH (initializer, graph->initializers) {
    start_line(self, indent, "weight ", initializer->name);
    oxr_text_add(text, ": ");
    oxr_text_initializer(text, self->model, initializer);
    if (initializer->is_external)
      start_line(self, 2, "# in ", oxr_entry_value(&initializer->external_data, "location"));
    oxr_text_add(text, "\n");
  }
  OXR_EACH (sparse, graph->sparse_initializers) {
    start_line(self, indent, "weight ", sparse->values ? sparse->values->name : NULL);
    oxr_text_add(text, ": ");
    oxr_text_sparse(text, sparse);
    oxr_text_add(text, "\n");
  }
  if (!indent) oxr_text_add(text, "\n");
  list_nodes(self, &graph->nodes, &graph->value_infos, &graph->outputs, indent);
  if (!indent) oxr_text_add(text, "\n");
  list_interface(self, "output ", &graph->outputs, indent);
}

static void list_function(listing *self, const oxr_function *function) {
  oxr_text_add(self->text, "\nfunction ");
  oxr_text_operator(self->text, function->domain, function->name, function->overload);
  oxr_text_add(self->text, "(");
  oxr_text_names(self->text, &function->inputs);
  OXR_EACH (name, function->attributes)
    start_line(self, 0, name == function->attributes.items && !function->inputs.count ? "@" : ", @",
               *name);
  oxr_text_attributes(self->text, self->model, &function->defaults,
                      !function->inputs.count && !function->attributes.count);
  oxr_text_add(self->text, ") -> ");
  oxr_text_names(self->text, &function->outputs);
  oxr_text_add(self->text, "\n");
  list_nodes(self, &function->nodes, &function->value_infos, NULL, 2);
}

static void list_header(listing *self, const oxr_model_proto *proto) {
  oxr_text *text = self->text;
  size_t bytes = 0;
  OXR_EACH (initializer, proto->graph->initializers) bytes += oxr_initializer_size(initializer);
  oxr_text_add(text, "# %zu node%s, ", proto->graph->nodes.count,
               oxr_plural(proto->graph->nodes.count));
  oxr_text_size(text, bytes);
  oxr_text_add(text, " of weights, IR version %" PRId64, proto->ir_version);
  if (!oxr_blank(proto->producer_name)) start_line(self, 0, ", from ", proto->producer_name);
  if (!oxr_blank(proto->producer_version)) start_line(self, 1, "", proto->producer_version);
  oxr_text_add(text, "\n");
  OXR_EACH (opset, proto->opsets) {
    start_line(self, 0, "opset  ", *oxr_domain(opset->domain) ? opset->domain : "ai.onnx");
    oxr_text_add(text, " %" PRId64 "\n", opset->version);
  }
  OXR_EACH (entry, proto->metadata) {
    size_t length = entry->value ? strlen(entry->value) : 0;
    start_line(self, 0, "meta   ", entry->key);
    oxr_text_add(text, " = ");
    oxr_text_json_bytes(text, entry->value, OXR_MIN(length, LONGEST_METADATA_SHOWN));
    oxr_text_add(text, length > LONGEST_METADATA_SHOWN ? "...\n" : "\n");
  }
}

oxr_status oxr_print_listing(const oxr_printing *printing) {
  const oxr_model *model = printing->model;
  listing self = {printing->text, model};
  list_header(&self, &model->proto);
  list_graph(&self, model->proto.graph, 0);
  OXR_EACH (function, model->proto.functions) list_function(&self, function);
  OXR_TRY(oxr_text_flush(self.text));
  /* After the listing, which is what someone who has to repair the graph needs. */
  oxr_flat_model flat;
  return oxr_flatten(self.text->arena, model, &flat, printing->error);
}
