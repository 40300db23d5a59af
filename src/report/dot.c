/* A graph for Graphviz. Subgraphs and functions are clusters, and weights are written into the
 * nodes that read them. */
#include "graph/inference.h"
#include "jobs/inspect/options.h"
#include "jobs/inspect/selection.h"
#include "model/describe.h"
#include "report/formats.h"
#include "tensor/describe.h"

/* One long name or list should not make a box as wide as the picture. */
enum { LONGEST_LINE = 60 };

static const struct {
  const char *operators, *colour;
} COLOURS[] = {
    {"MatMul Gemm Conv ConvTranspose MatMulInteger MatMulNBits QLinearConv QLinearMatMul Attention "
     "Einsum LSTM GRU",
     "#c6dbf5"},
    {"Shape Reshape Squeeze Unsqueeze Transpose Concat Split Slice Gather Expand Cast Identity "
     "Flatten ConstantOfShape Range",
     "#f4f4f4"},
    {"If Loop Scan", "#e2d3f2"}};

typedef struct picture {
  oxr_text *text, line;
  oxr_index index;
  bool *shown;  /* by site */
  bool *framed; /* by scope: it has something to show */
  bool *linked; /* by symbol: a shown node reads or writes it */
  bool whole;
} picture;

/* Moves what was written to `line` into a label, where it is only ever text. */
static void end_line(picture *self, bool first) {
  const char *data = self->line.data;
  size_t size = self->line.size, characters = 0;
  if (!first && size) oxr_text_add(self->text, "\\n");
  for (size_t at = 0; at < size; at++) {
    if (((uint8_t)data[at] & 0xc0) != 0x80 && ++characters > LONGEST_LINE) {
      oxr_text_add(self->text, "...");
      break;
    }
    if (data[at] == '"' || data[at] == '\\') oxr_text_add(self->text, "\\");
    oxr_text_bytes(self->text, data + at, 1);
    if (data[at] == '&') oxr_text_add(self->text, "amp;");
  }
  self->line.size = 0;
  if (self->line.status) self->text->status = self->line.status;
}

static void add_weight_line(picture *self, size_t position, const oxr_symbol *weight) {
  oxr_layout layout = oxr_weight_layout(weight);
  oxr_tensor *tensor = NULL;
  oxr_error ignored;
  oxr_text_add(&self->line, "%zu: ", position);
  if (layout.count <= OXR_TINY_TENSOR &&
      !(weight->initializer && weight->initializer->is_external) &&
      oxr_text_tolerates(&self->line,
                         oxr_weight_tensor(self->index.model, weight, &tensor, &ignored))) {
    oxr_text_values(&self->line, tensor, OXR_TINY_TENSOR);
  } else {
    oxr_text_add(&self->line, "%s", oxr_dtype_name(layout.dtype));
    oxr_text_shape(&self->line, layout.shape);
    oxr_text_add(&self->line, " ");
    oxr_text_safe(&self->line, weight->name);
  }
  oxr_tensor_release(tensor);
  end_line(self, false);
}

static void add_node(picture *self, int position) {
  const oxr_site *site = &self->index.sites.items[position];
  const oxr_node *node = site->node;
  const char *colour = site->callee >= 0 ? "#e2d3f2" : "#fdeecb";
  for (size_t i = 0; i < OXR_COUNT(COLOURS); i++)
    if (oxr_node_is(node, COLOURS[i].operators)) colour = COLOURS[i].colour;
  oxr_text_add(self->text, "  n%d [fillcolor=\"%s\", label=\"", position, colour);
  oxr_text_operator(&self->line, node->domain, node->op_type, node->overload);
  end_line(self, true);
  oxr_text_safe(&self->line, oxr_node_label(node));
  end_line(self, false);
  oxr_text_attributes(&self->line, self->index.model, &node->attributes, true);
  end_line(self, false);
  for (size_t i = 0; i < node->inputs.count; i++)
    if (site->inputs.items[i] >= 0 &&
        oxr_is_weight(&self->index.symbols.items[site->inputs.items[i]]))
      add_weight_line(self, i, &self->index.symbols.items[site->inputs.items[i]]);
  oxr_text_add(self->text, "\"];\n");
}

/* An input, an output, or a tensor from outside the picture. */
static void add_terminal(picture *self, char kind, int position, const char *style) {
  const oxr_symbol *symbol = &self->index.symbols.items[position];
  oxr_text_add(self->text, "  %c%d [%s, label=\"", kind, position, style);
  oxr_text_safe(&self->line, symbol->name);
  end_line(self, true);
  if (symbol->type) oxr_text_declared_type(&self->line, symbol->type);
  end_line(self, false);
  oxr_text_add(self->text, "\"];\n");
}

static bool is_drawn(const picture *self, int site) {
  return site >= 0 && self->shown[site] &&
         !oxr_holds_weight(&self->index, &self->index.sites.items[site]);
}

static void add_scope(picture *self, int position) {
  const oxr_graph_scope *scope = &self->index.scopes.items[position];
  if (!self->framed[position]) return;
  if (position) {
    oxr_text_add(self->text, "  subgraph cluster_%d {\n  label=\"", position);
    oxr_text_safe(&self->line, scope->path);
    end_line(self, true);
    oxr_text_add(self->text, "\";\n");
  }
  OXR_EACH (input, scope->inputs)
    if (self->linked[*input] && !oxr_is_weight(&self->index.symbols.items[*input]))
      add_terminal(self, 't', *input, "fillcolor=\"#c8ecc8\"");
  for (int i = scope->first_site; i < scope->first_site + (int)scope->graph->nodes.count; i++) {
    const oxr_site *site = &self->index.sites.items[i];
    if (is_drawn(self, i)) add_node(self, i);
    for (int k = 0; k < site->body_count; k++) add_scope(self, site->first_body + k);
  }
  OXR_EACH (output, scope->outputs)
    if (*output >= 0 && self->linked[*output])
      add_terminal(self, 'o', *output, "fillcolor=\"#f6cccc\"");
  if (position) oxr_text_add(self->text, "  }\n");
}

static void add_edge(picture *self, int from, char kind, int to) {
  const oxr_symbol *symbol = &self->index.symbols.items[from];
  bool computed = is_drawn(self, symbol->producer);
  oxr_text_add(self->text, "  %c%d -> %c%d", computed ? 'n' : 't',
               computed ? symbol->producer : from, kind, to);
  if (computed && kind == 'n') {
    oxr_text_add(self->text, " [label=\" ");
    if (self->index.sites.items[symbol->producer].node->outputs.count > 1)
      oxr_text_add(&self->line, "%d: ", symbol->slot);
    if (symbol->type) oxr_text_declared_type(&self->line, symbol->type);
    end_line(self, true);
    oxr_text_add(self->text, "\"]");
  }
  oxr_text_add(self->text, ";\n");
}

static void add_edges(picture *self) {
  const oxr_index *index = &self->index;
  for (int i = 0; i < (int)index->symbols.count; i++) {
    const oxr_symbol *symbol = &index->symbols.items[i];
    if (!self->linked[i] || oxr_is_weight(symbol)) continue;
    if (!symbol->is_input && !is_drawn(self, symbol->producer))
      add_terminal(self, 't', i, "style=\"rounded,dashed\"");
    size_t hidden = 0;
    OXR_EACH (consumer, symbol->consumers) {
      hidden += !is_drawn(self, *consumer);
      if (is_drawn(self, *consumer)) add_edge(self, i, 'n', *consumer);
    }
    if (!hidden || !is_drawn(self, symbol->producer)) continue;
    oxr_text_add(self->text, "  h%d [style=\"rounded,dashed\", label=\"%zu more\"];\n", i, hidden);
    add_edge(self, i, 'h', i);
  }
  OXR_EACH (scope, index->scopes)
    OXR_EACH (output, scope->outputs) {
      if (*output < 0 || !self->linked[*output] || !self->framed[scope - index->scopes.items])
        continue;
      if (!oxr_is_weight(&index->symbols.items[*output])) add_edge(self, *output, 'o', *output);
      if (is_drawn(self, scope->holder))
        oxr_text_add(self->text, "  o%d -> n%d [style=dashed];\n", *output, scope->holder);
    }
}

static void mark_visible(picture *self) {
  const oxr_index *index = &self->index;
  for (size_t i = 0; i < index->symbols.count; i++)
    self->linked[i] =
        self->whole && (index->symbols.items[i].is_input || index->symbols.items[i].is_output);
  for (size_t i = 0; i < index->scopes.count; i++) self->framed[i] = self->whole;
  for (int i = 0; i < (int)index->sites.count; i++) {
    const oxr_site *site = &index->sites.items[i];
    if (!is_drawn(self, i)) continue;
    for (int scope = site->scope; scope >= 0; scope = index->scopes.items[scope].outer)
      self->framed[scope] = true;
    for (size_t k = 0; k < site->node->inputs.count; k++)
      if (site->inputs.items[k] >= 0) self->linked[site->inputs.items[k]] = true;
    for (size_t k = 0; k < site->node->outputs.count; k++)
      if (site->outputs[k] >= 0) self->linked[site->outputs[k]] = true;
  }
}

oxr_status oxr_print_dot(const oxr_printing *printing) {
  oxr_arena *arena = printing->text->arena;
  const oxr_model *model = printing->model;
  bool whole = !oxr_get_option(printing->options, &oxr_dot_command, "around").text;
  picture self = {printing->text, {.arena = arena}, .whole = whole};
  OXR_TRY(oxr_index_proto(arena, model, &model->proto, &self.index));
  OXR_TRY(oxr_neighbourhood(arena, &self.index, printing->options, &self.shown, printing->error));
  OXR_TRY(oxr_infer_written_types(arena, &self.index));
  OXR_NEW(arena, self.framed, self.index.scopes.count);
  OXR_NEW(arena, self.linked, self.index.symbols.count);
  mark_visible(&self);
  oxr_text_add(
      self.text,
      "digraph {\n"
      "  graph [fontname=Helvetica, fontsize=10, ranksep=0.25, style=rounded, color=gray];\n"
      "  node [fontname=Helvetica, fontsize=10, shape=box, style=\"rounded,filled\", "
      "color=gray50];\n"
      "  edge [fontname=Helvetica, fontsize=8, arrowsize=0.6, color=gray30];\n");
  for (size_t i = 0; i <= model->proto.functions.count; i++) add_scope(&self, (int)i);
  add_edges(&self);
  oxr_text_add(self.text, "}\n");
  return OXR_OK;
}
