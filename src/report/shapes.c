/* Each node with the types of its inputs and outputs. Functions are inlined, since their types
 * depend on the call. */
#include "graph/inference.h"
#include "model/describe.h"
#include "report/formats.h"

static void add_typed(oxr_text *text, const oxr_index *index, const int *symbols, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (i) oxr_text_add(text, ", ");
    oxr_text_safe(text, symbols[i] < 0 ? "_" : index->symbols.items[symbols[i]].name);
    if (symbols[i] < 0) continue;
    oxr_text_add(text, ": ");
    oxr_text_declared_type(text, index->symbols.items[symbols[i]].type);
  }
}

static void add_interface(oxr_text *text, const oxr_index *index, const char *keyword,
                          const oxr_ids *symbols, int indent) {
  OXR_EACH (symbol, *symbols) {
    oxr_text_add(text, "%*s%s", indent, "", keyword);
    add_typed(text, index, symbol, 1);
    oxr_text_add(text, "\n");
  }
}

static void add_scope(oxr_text *text, const oxr_index *index, const oxr_graph_scope *scope,
                      int indent) {
  add_interface(text, index, "input  ", &scope->inputs, indent);
  for (size_t i = 0; i < scope->graph->nodes.count && !text->status; i++) {
    const oxr_site *site = &index->sites.items[(size_t)scope->first_site + i];
    oxr_text_add(text, "%*s", indent, "");
    oxr_text_operator(text, site->node->domain, site->node->op_type, NULL);
    oxr_text_add(text, "(");
    add_typed(text, index, site->inputs.items, site->node->inputs.count);
    oxr_text_add(text, ") -> ");
    add_typed(text, index, site->outputs, site->node->outputs.count);
    oxr_text_add(text, "\n");
    for (int k = 0; k < site->body_count; k++) {
      const oxr_graph_scope *body = &index->scopes.items[site->first_body + k];
      oxr_text_add(text, "%*s", indent + 2, "");
      oxr_text_safe(text, body->attribute);
      oxr_text_add(text, ":\n");
      add_scope(text, index, body, indent + 4);
    }
  }
  add_interface(text, index, "output ", &scope->outputs, indent);
}

oxr_status oxr_print_shapes(const oxr_printing *printing) {
  oxr_flat_model flat;
  oxr_index index;
  OXR_TRY(oxr_index_flat(printing->text->arena, printing->model, &flat, &index, printing->error));
  OXR_TRY(oxr_infer_types(printing->text->arena, &index));
  add_scope(printing->text, &index, index.scopes.items, 0);
  return OXR_OK;
}
