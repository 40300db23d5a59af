/* oxr_model_extract: a part of a model as a model of its own. It is cut from the flattened graph,
 * so the part may lie in a subgraph or a function, and reach out of it. */
#include "graph/inference.h"
#include "graph/versions.h"
#include "jobs/edit/declaration.h"
#include "jobs/edit/destination.h"
#include "jobs/edit/module.h"
#include "jobs/edit/observed_types.h"
#include "jobs/edit/options.h"
#include "jobs/edit/shape_inputs.h"
#include "jobs/inspect/interface.h"
#include "jobs/inspect/selection.h"

#include <onnxray/edit.h>

typedef struct extractor {
  const oxr_task *task;
  oxr_arena *arena;
  oxr_flat_model flat;
  oxr_index index;
  oxr_ids from, to, inputs;
  oxr_map declarations; /* the position of each in the model's inputs, then its outputs */
  bool lacks_ranks;     /* the model's own interface lacks ranks, so the part's may too */
  bool *cut, *needed;   /* by symbol */
  bool *taken;          /* by site */
  oxr_graph graph;
} extractor;

static oxr_option_value option(const extractor *self, const char *name) {
  return oxr_get_option(self->task->options, &oxr_extract_command, name);
}

static const oxr_symbol *symbol_at(const extractor *self, int symbol) {
  return &self->index.symbols.items[symbol];
}

/* Finds a tensor by its flat name, or by its name inside a function that is called once. */
static oxr_status find_tensor(extractor *self, const char *name, int *found) {
  *found = oxr_find_symbol(&self->index, name);
  for (int i = 0, exact = *found; exact < 0 && i < (int)self->index.symbols.count; i++) {
    const oxr_symbol *symbol = symbol_at(self, i);
    const oxr_node *written = symbol->producer < 0
                                  ? NULL
                                  : self->index.sites.items[symbol->producer].node->origin->written;
    if (!written || !oxr_equal(written->outputs.items[symbol->slot], name)) continue;
    if (*found >= 0)
      return OXR_FAIL(self->task->error, OXR_INVALID,
                      "'%s' is in several function calls; name one, such as '%s' or '%s'", name,
                      symbol_at(self, *found)->name, symbol->name);
    *found = i;
  }
  if (*found >= 0) return OXR_OK;
  OXR_EACH (site, self->index.sites)
    if (oxr_equal(site->node->origin->written->name, name) && site->node->outputs.count)
      return OXR_FAIL(self->task->error, OXR_INVALID, "'%s' is a node; name its output, '%s'", name,
                      site->node->outputs.items[0]);
  oxr_text text = {.arena = self->arena};
  oxr_text_unknown_name(&text, &self->index, name);
  OXR_NEED(oxr_text_string(&text));
  return OXR_FAIL(self->task->error, OXR_INVALID, "%s", text.data);
}

static oxr_status find_tensors(extractor *self, const oxr_names *lists, oxr_ids *symbols) {
  oxr_names names = {0};
  OXR_TRY(oxr_split_names(self->arena, &self->index, lists, &names));
  OXR_EACH (name, names) {
    int symbol;
    OXR_TRY(find_tensor(self, *name, &symbol));
    OXR_TRY(oxr_ids_add_once(self->arena, symbols, symbol));
  }
  return OXR_OK;
}

static bool encloses(const extractor *self, int outer, int inner) {
  while (inner > outer) inner = self->index.scopes.items[inner].outer;
  return inner == outer;
}

static oxr_status find_innermost(extractor *self, const oxr_ids *symbols, int *innermost) {
  OXR_EACH (symbol, *symbols) {
    int scope = symbol_at(self, *symbol)->scope;
    if (!encloses(self, OXR_MIN(scope, *innermost), OXR_MAX(scope, *innermost)))
      return OXR_FAIL(self->task->error, OXR_INVALID,
                      "'%s' is in %s, and another tensor in %s; extract from one at a time",
                      symbol_at(self, *symbol)->name, self->index.scopes.items[scope].path,
                      self->index.scopes.items[*innermost].path);
    *innermost = OXR_MAX(scope, *innermost);
  }
  return OXR_OK;
}

static oxr_status choose_bounds(extractor *self) {
  const char *module = option(self, "module").text;
  const oxr_names from = option(self, "from").list, to = option(self, "to").list;
  if (module ? from.count || to.count : !from.count && !to.count)
    return OXR_FAIL(self->task->error, OXR_INVALID,
                    "say what to extract, with --from and --to or else with --module");
  if (module) OXR_TRY(oxr_bound_module(self->task, &self->index, self->cut, &self->to));
  OXR_TRY(find_tensors(self, &from, &self->from));
  OXR_TRY(find_tensors(self, &to, &self->to));
  OXR_EACH (symbol, self->from) self->cut[*symbol] = true;
  int innermost = 0;
  OXR_TRY(find_innermost(self, &self->from, &innermost));
  OXR_TRY(find_innermost(self, &self->to, &innermost));
  if (self->to.count) return OXR_OK;
  if (module)
    return OXR_FAIL(self->task->error, OXR_INVALID,
                    "the module '%s' computes nothing from the inputs; use --to", module);
  OXR_EACH (output, self->index.scopes.items[innermost].outputs)
    OXR_TRY(oxr_ids_add_once(self->arena, &self->to, *output));
  return OXR_OK;
}

/* Selects the sites that the outputs need. A subgraph's sites come after those around it, so one
 * backward pass reaches them all. */
static oxr_status take_sites(extractor *self) {
  OXR_EACH (symbol, self->to) self->needed[*symbol] = true;
  for (size_t i = self->index.sites.count; i-- > 0;) {
    const oxr_site *site = &self->index.sites.items[i];
    for (size_t k = 0; k < site->node->outputs.count; k++) {
      int output = site->outputs[k];
      self->taken[i] |= output >= 0 && self->needed[output] && !self->cut[output];
    }
    OXR_EACH (input, site->inputs)
      if (self->taken[i] && *input >= 0) self->needed[*input] = true;
  }
  OXR_EACH (symbol, self->from)
    if (!self->needed[*symbol])
      return OXR_FAIL(self->task->error, OXR_INVALID,
                      "the outputs do not depend on '%s'; leave it out of --from",
                      symbol_at(self, *symbol)->name);
  return OXR_OK;
}

static oxr_status list_inputs(extractor *self) {
  OXR_EACH (symbol, self->from) OXR_PUSH(self->arena, self->inputs, *symbol);
  for (int i = 0; i < (int)self->index.symbols.count; i++) {
    const oxr_symbol *symbol = symbol_at(self, i);
    if (self->needed[i] && oxr_ids_find(&self->from, i) < 0 &&
        (self->cut[i] || (symbol->is_input && !oxr_is_weight(symbol)) ||
         oxr_has_default(&self->index, symbol)))
      OXR_PUSH(self->arena, self->inputs, i);
  }
  return OXR_OK;
}

/* Applies the user's types. This runs before inference, so that inference builds on them. */
static oxr_status apply_given_types(extractor *self) {
  const oxr_names given = option(self, "type").list;
  for (size_t i = 0; given.count && i < self->index.symbols.count; i++) {
    oxr_symbol *symbol = &self->index.symbols.items[i];
    OXR_TRY(oxr_given_type(self->arena, &given, symbol->name, &symbol->type, self->task->error));
  }
  return OXR_OK;
}

static oxr_status complete_types(extractor *self) {
  if (self->lacks_ranks) return OXR_OK;
  const oxr_names types = option(self, "type").list;
  oxr_ids open = {0};
  const oxr_ids *lists[] = {&self->inputs, &self->to};
  for (size_t i = 0; i < OXR_COUNT(lists); i++)
    OXR_EACH (position, *lists[i]) {
      const oxr_symbol *symbol = symbol_at(self, *position);
      const oxr_type *given = NULL;
      OXR_TRY(oxr_given_type(self->arena, &types, symbol->name, &given, self->task->error));
      if (!given && !oxr_is_complete(symbol->type)) OXR_PUSH(self->arena, open, *position);
    }
  return oxr_observe_types(self->task, &self->index, &open);
}

static oxr_status read_declarations(extractor *self) {
  const oxr_graph *graph = self->task->model->proto.graph;
  size_t inputs = graph->inputs.count;
  for (size_t i = inputs + graph->outputs.count; i-- > 0;) {
    const oxr_value_info *info =
        i < inputs ? &graph->inputs.items[i] : &graph->outputs.items[i - inputs];
    if (oxr_is_complete(info->type))
      OXR_TRY(oxr_map_put(self->arena, &self->declarations, info->name, (int)i));
    else
      self->lacks_ranks = true;
  }
  return OXR_OK;
}

/* Returns the tensor's declaration in the model's interface, unchanged, or else the inferred
 * one. */
static oxr_value_info declaration_of(const extractor *self, const oxr_symbol *symbol, bool input) {
  const oxr_graph *graph = self->task->model->proto.graph;
  int at = oxr_map_get(&self->declarations, symbol->name), inputs = (int)graph->inputs.count;
  if (at < 0 || (input && at >= inputs))
    return (oxr_value_info){.name = symbol->name, .type = (oxr_type *)symbol->type};
  return at < inputs ? graph->inputs.items[at] : graph->outputs.items[at - inputs];
}

static oxr_status declare(extractor *self, int position, oxr_value_infos *infos) {
  bool input = infos == &self->graph.inputs;
  oxr_value_info info = declaration_of(self, symbol_at(self, position), input);
  const oxr_names types = option(self, "type").list;
  const oxr_type *given = NULL;
  OXR_TRY(oxr_given_type(self->arena, &types, info.name, &given, self->task->error));
  if (given) info.type = (oxr_type *)given;
  OXR_PUSH(self->arena, *infos, info);
  if (oxr_is_complete(info.type)) return OXR_OK;
  bool has_dtype = info.type && info.type->tensor && info.type->tensor->dtype;
  if (!given && (!self->lacks_ranks || (input && !has_dtype)))
    return OXR_FAIL(self->task->error, OXR_INVALID,
                    "the %s of '%s' is unknown; give it, as in --type '%s=%s[batch,8]'",
                    has_dtype ? "rank" : "type", info.name, info.name,
                    has_dtype ? oxr_dtype_of(info.type->tensor->dtype)->name : "float32");
  return oxr_add_remark(self->task->report, OXR_WHY_RANK_UNKNOWN,
                        oxr_format(&self->task->report->arena,
                                   "the rank of '%s' is unknown, which onnx.checker refuses; "
                                   "--type gives it",
                                   info.name));
}

static oxr_status add_node(extractor *self, const oxr_site *site, oxr_map *labels) {
  oxr_node node = *site->node;
  const oxr_node *written = node.origin->written;
  node.metadata = written->metadata;
  bool free_name = !oxr_blank(written->name) && oxr_map_get(labels, written->name) < 0;
  node.name = free_name ? written->name : NULL;
  if (free_name) OXR_TRY(oxr_map_put(self->arena, labels, node.name, 1));
  for (size_t k = 0; k < node.outputs.count; k++) {
    int output = site->outputs[k];
    const oxr_symbol *symbol = output < 0 ? NULL : symbol_at(self, output);
    /* Rename an output that is cut: it is an input of the part, while the node's other outputs are
     * computed. */
    if (symbol && self->cut[output])
      OXR_NEED(node.outputs.items[k] = oxr_format(self->arena, "%s#unused", symbol->name));
    else if (symbol && symbol->type && oxr_ids_find(&self->to, output) < 0)
      OXR_PUSH(self->arena, self->graph.value_infos,
               (oxr_value_info){.name = symbol->name, .type = (oxr_type *)symbol->type});
  }
  OXR_PUSH(self->arena, self->graph.nodes, node);
  return OXR_OK;
}

static oxr_status build_graph(extractor *self) {
  oxr_graph *graph = &self->graph;
  const char *module = option(self, "module").text;
  graph->name = module ? module : self->flat.graph->name;
  OXR_EACH (symbol, self->inputs) OXR_TRY(declare(self, *symbol, &graph->inputs));
  for (int i = 0; i < (int)self->index.symbols.count; i++) {
    const oxr_symbol *symbol = symbol_at(self, i);
    if (!self->needed[i] || symbol->literal ||
        (self->cut[i] && !oxr_has_default(&self->index, symbol)))
      continue;
    if (symbol->sparse)
      OXR_PUSH(self->arena, graph->sparse_initializers, *symbol->sparse);
    else if (symbol->initializer)
      OXR_PUSH(self->arena, graph->initializers, *symbol->initializer);
  }
  OXR_EACH (symbol, self->to) OXR_TRY(declare(self, *symbol, &graph->outputs));
  oxr_map labels = {0};
  for (size_t i = 0; i < self->index.sites.count; i++)
    if (self->taken[i]) OXR_TRY(add_node(self, &self->index.sites.items[i], &labels));
  return OXR_OK;
}

static oxr_status cut(extractor *self) {
  OXR_NEW(self->arena, self->cut, self->index.symbols.count);
  OXR_NEW(self->arena, self->needed, self->index.symbols.count);
  OXR_NEW(self->arena, self->taken, self->index.sites.count);
  OXR_TRY(apply_given_types(self));
  OXR_TRY(oxr_infer_types(self->arena, &self->index));
  OXR_TRY(read_declarations(self));
  OXR_TRY(choose_bounds(self));
  OXR_TRY(take_sites(self));
  OXR_TRY(list_inputs(self));
  OXR_TRY(complete_types(self));
  OXR_TRY(build_graph(self));
  if (!option(self, "module").text) return OXR_OK;
  return oxr_drop_shape_inputs(self->task, &self->index, &self->graph);
}

static oxr_status extract(const oxr_task *task) {
  extractor self = {task, task->arena};
  /* Saving marks the tensors, so they must be copies. */
  oxr_model source = *task->model;
  OXR_TRY(oxr_copy_proto(task->arena, task->model, &source.proto, task->error));
  OXR_TRY(oxr_index_flat(task->arena, &source, &self.flat, &self.index, task->error));
  OXR_TRY(oxr_blame(cut(&self), task->error, source.label));
  oxr_model_proto proto = {.message = source.proto.message,
                           .ir_version = source.proto.ir_version,
                           .producer_name = source.proto.producer_name,
                           .producer_version = source.proto.producer_version,
                           .graph = &self.graph,
                           .opsets = self.flat.opsets,
                           .metadata = source.proto.metadata};
  OXR_TRY(oxr_raise_ir_version(task->arena, &proto, OXR_IR_WITH_CONSTANTS));
  OXR_TRY(oxr_save_edit(task, &proto, OXR_COPY_DATA, false));
  OXR_TRY(oxr_add_interface(task->report, &self.graph.inputs, true));
  OXR_TRY(oxr_add_interface(task->report, &self.graph.outputs, false));
  oxr_text text = {.arena = task->arena};
  oxr_text_add(&text, "%zu node%s and %zu initializer%s", self.graph.nodes.count,
               oxr_plural(self.graph.nodes.count), self.graph.initializers.count,
               oxr_plural(self.graph.initializers.count));
  oxr_summarize_edit(task, &text);
  return OXR_OK;
}

oxr_status oxr_model_extract(const oxr_model *model, const char *path, const oxr_options *options,
                             oxr_report **report, oxr_error *error) {
  return oxr_do_task(extract, (oxr_task){model, NULL, path, options, error}, report);
}
