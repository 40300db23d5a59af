/* oxr_model_partition: groups of nodes become local functions. */
#include "base/pattern.h"
#include "graph/functions.h"
#include "graph/inference.h"
#include "graph/opsets.h"
#include "graph/versions.h"
#include "jobs/check/validity.h"
#include "jobs/edit/destination.h"
#include "jobs/edit/grouping.h"
#include "jobs/edit/options.h"

#include <onnxray/edit.h>

#include <ctype.h>

/* These two values are the same as in onnx-diagnostic. */
static const char FUNCTION_DOMAIN[] = "local_function",
                  USUAL_REGEX[] = ".*[.]layers[.][0-9]+[.]forward$";
/* A numbered module, which is how PyTorch names layers. */
static const char USUAL_MODULE[] = "*.[0-9]*";

enum { ROWS_SHOWN = 12 };

static const oxr_column COLUMNS[] = {
    {"function"}, {"nodes", true}, {"inputs", true}, {"outputs", true}, {"scope"}};

typedef struct partitioner {
  const oxr_task *task;
  oxr_arena *arena;
  oxr_model_proto proto;
  oxr_index index;
  const char **keys; /* by site: what its group has in common, or NULL */
  size_t keyed;
  int *batch_of, *read_by; /* by site and by symbol; batches count from 1 through all scopes */
  bool *exported;          /* by symbol: it is read outside its producer's batch */
  bool *custom;            /* by site: ONNX cannot infer the types of its outputs */
  bool *pinned;            /* by site: it has to stay outside the new functions */
  oxr_index inferred;      /* the same sites, with more types; empty until it is needed */
  int batch_count;
  oxr_map taken_names;
  OXR_VECTOR(oxr_function) functions;
} partitioner;

static oxr_status key_by_metadata(partitioner *self, const char *regex) {
  const char *list =
      oxr_get_option(self->task->options, &oxr_partition_command, "meta-prefix").text;
  oxr_names prefixes = {0};
  oxr_name_pattern *pattern;
  OXR_TRY(oxr_split_list(self->arena, list, &prefixes));
  OXR_TRY(oxr_compile_pattern(self->arena, regex, &pattern, self->task->error));
  for (size_t i = 0; i < self->index.sites.count; i++) {
    OXR_EACH (entry, self->index.sites.items[i].node->metadata)
      OXR_EACH (prefix, prefixes) {
        bool found = false;
        if (!self->keys[i] && entry->key && strncmp(entry->key, *prefix, strlen(*prefix)) == 0)
          OXR_TRY(oxr_search_pattern(pattern, entry->value, &found, self->task->error));
        if (found) self->keys[i] = entry->value;
      }
    self->keyed += self->keys[i] != NULL;
  }
  return OXR_OK;
}

static oxr_status key_by_module(partitioner *self, const char *wanted) {
  for (size_t i = 0; i < self->index.sites.count; i++) {
    const char *module;
    OXR_TRY(oxr_site_module(self->arena, &self->index, (int)i, &module));
    size_t size = oxr_module_prefix(module, wanted);
    if (size) OXR_NEED(self->keys[i] = oxr_copy_text(self->arena, module, size));
    self->keyed += size > 0;
  }
  return OXR_OK;
}

static oxr_status choose_keys(partitioner *self) {
  const char *module = oxr_get_option(self->task->options, &oxr_partition_command, "module").text;
  const char *regex = oxr_get_option(self->task->options, &oxr_partition_command, "regex").text;
  if (module && regex)
    return OXR_FAIL(self->task->error, OXR_INVALID, "give --regex or --module, not both");
  if (!module) OXR_TRY(key_by_metadata(self, regex ? regex : USUAL_REGEX));
  if (!self->keyed && !regex) OXR_TRY(key_by_module(self, module ? module : USUAL_MODULE));
  if (self->keyed) return OXR_OK;
  return OXR_FAIL(self->task->error, OXR_INVALID,
                  "%s: no node's %s matches '%s'; `onnxray find --json` shows the modules, and "
                  "`onnxray print raw` the metadata",
                  self->task->model->label, regex ? "metadata" : "module",
                  regex    ? regex
                  : module ? module
                           : USUAL_MODULE);
}

/* Whether the node reads an attribute of its function, and so must stay in that function. */
static bool refers_to_attribute(const oxr_node *node) {
  OXR_EACH (attribute, node->attributes)
    if (!oxr_blank(attribute->refers_to)) return true;
  const oxr_graph *body;
  for (size_t i = 0; (body = oxr_subgraph(node, i)); i++)
    OXR_EACH (inner, body->nodes)
      if (refers_to_attribute(inner)) return true;
  return false;
}

static oxr_opsets *opsets_of(partitioner *self, const oxr_graph_scope *scope) {
  while (scope->outer >= 0) scope = &self->index.scopes.items[scope->outer];
  return scope->function ? (oxr_opsets *)&scope->function->opsets : &self->proto.opsets;
}

static bool is_custom(partitioner *self, const oxr_site *site) {
  const char *domain = oxr_domain(site->node->domain);
  if (site->callee >= 0) return false;
  if (*domain) return !oxr_equal(domain, "ai.onnx.ml");
  const oxr_opsets *opsets = opsets_of(self, &self->index.scopes.items[site->scope]);
  return !oxr_operator_version(site->node->op_type, oxr_opset_version(opsets, ""));
}

/* Marks the sites that cannot move. ONNX's inference tolerates a missing type only after a custom
 * operator of the same graph or function, and reads declared types only in graphs. So a custom
 * operator stays in its function, and a call of such a function stays where its outputs' types are
 * declared. */
static oxr_status pin_sites(partitioner *self) {
  const oxr_index *index = &self->index;
  bool *holds_custom, spreads = true;
  OXR_NEW(self->arena, holds_custom, index->scopes.count);
  for (size_t i = 0; i < index->sites.count; i++) {
    const oxr_site *site = &index->sites.items[i];
    self->custom[i] = is_custom(self, site);
    holds_custom[site->scope] |= self->custom[i];
    self->pinned[i] = refers_to_attribute(site->node) ||
                      (self->custom[i] && index->scopes.items[site->scope].function);
  }
  for (int depth = 0; spreads && depth < OXR_DEEPEST_NESTING; depth++) {
    spreads = false;
    for (size_t i = 0; i < index->sites.count; i++) {
      const oxr_site *site = &index->sites.items[i];
      if (site->callee < 0 || !holds_custom[site->callee]) continue;
      spreads |= !holds_custom[site->scope];
      self->pinned[i] = holds_custom[site->scope] = true;
    }
  }
  return OXR_OK;
}

static oxr_status import_domain(oxr_arena *arena, oxr_opsets *opsets) {
  if (!oxr_opset_version(opsets, FUNCTION_DOMAIN))
    OXR_PUSH(arena, *opsets, (oxr_opset){.domain = FUNCTION_DOMAIN, .version = 1});
  return OXR_OK;
}

static oxr_status name_function(partitioner *self, const char *key, const char **name) {
  char *stem = oxr_format(self->arena, "%s%s", isalpha((unsigned char)*key) ? "" : "_", key);
  OXR_NEED(*name = stem);
  for (char *at = stem; *at; at++)
    if (!isascii(*at) || !isalnum(*at)) *at = '_';
  for (int number = 2; oxr_map_get(&self->taken_names, *name) >= 0; number++)
    OXR_NEED(*name = oxr_format(self->arena, "%s_part%d", stem, number));
  return oxr_map_put(self->arena, &self->taken_names, *name, 1);
}

static oxr_status add_member(partitioner *self, int position, bool all_outputs,
                             oxr_function *function) {
  const oxr_site *site = &self->index.sites.items[position];
  int batch = self->batch_of[position];
  OXR_EACH (input, site->inputs) {
    const oxr_symbol *symbol = *input < 0 ? NULL : &self->index.symbols.items[*input];
    if (!symbol || self->read_by[*input] == batch ||
        (symbol->producer >= 0 && self->batch_of[symbol->producer] == batch))
      continue;
    self->read_by[*input] = batch;
    OXR_PUSH(self->arena, function->inputs, symbol->name);
  }
  for (size_t i = 0; i < site->node->outputs.count; i++) {
    if (site->outputs[i] < 0) continue;
    const oxr_symbol *symbol = &self->index.symbols.items[site->outputs[i]];
    self->exported[site->outputs[i]] |= all_outputs;
    if (self->exported[site->outputs[i]])
      OXR_PUSH(self->arena, function->outputs, symbol->name);
    else if (symbol->type && self->proto.ir_version >= OXR_IR_WITH_FUNCTION_TYPES)
      OXR_PUSH(self->arena, function->value_infos,
               (oxr_value_info){.name = symbol->name, .type = (oxr_type *)symbol->type});
  }
  OXR_PUSH(self->arena, function->nodes, *site->node);
  return OXR_OK;
}

static oxr_status make_call(partitioner *self, const oxr_graph_scope *scope, const oxr_batch *batch,
                            const char *key, oxr_node *call) {
  oxr_opsets *opsets = opsets_of(self, scope);
  OXR_TRY(import_domain(self->arena, opsets));
  oxr_function function = {.domain = FUNCTION_DOMAIN};
  /* In a function, the checker knows ONNX's domain only as "". */
  OXR_EACH (opset, *opsets)
    OXR_PUSH(self->arena, function.opsets,
             (oxr_opset){.domain = oxr_domain(opset->domain), .version = opset->version});
  OXR_TRY(name_function(self, key, &function.name));
  /* A function needs an output, even if nothing reads it. */
  bool unread = true;
  OXR_EACH (node, batch->nodes) {
    const oxr_site *site = &self->index.sites.items[scope->first_site + *node];
    for (size_t i = 0; i < site->node->outputs.count; i++)
      unread &= site->outputs[i] < 0 || !self->exported[site->outputs[i]];
  }
  OXR_EACH (node, batch->nodes)
    OXR_TRY(add_member(self, scope->first_site + *node, unread, &function));
  OXR_PUSH(self->arena, self->functions, function);
  *call = (oxr_node){.name = function.name,
                     .op_type = function.name,
                     .domain = FUNCTION_DOMAIN,
                     .inputs = function.inputs,
                     .outputs = function.outputs};
  oxr_report *report = self->task->report;
  return oxr_add_row(report, &report->rows,
                     (oxr_cell[]){{oxr_keep(report, function.name)},
                                  {.number = (double)function.nodes.count},
                                  {.number = (double)function.inputs.count},
                                  {.number = (double)function.outputs.count},
                                  {oxr_keep(report, scope->path)}});
}

static oxr_status batch_scope(partitioner *self, const oxr_graph_scope *scope, oxr_names *keys,
                              oxr_batches *batches) {
  size_t count = scope->graph->nodes.count;
  oxr_map positions = {0};
  oxr_ids *dependencies;
  int *groups;
  OXR_NEW(self->arena, dependencies, count);
  OXR_NEW(self->arena, groups, count);
  for (size_t i = 0; i < count; i++) {
    const oxr_site *site = &self->index.sites.items[(size_t)scope->first_site + i];
    const char *key = self->keys[(size_t)scope->first_site + i];
    OXR_EACH (input, site->inputs) {
      int producer = *input < 0 ? -1 : self->index.symbols.items[*input].producer;
      if (producer >= scope->first_site)
        OXR_PUSH(self->arena, dependencies[i], producer - scope->first_site);
    }
    groups[i] = self->pinned[(size_t)scope->first_site + i] ? OXR_IMMOVABLE : OXR_UNGROUPED;
    /* A subgraph moves with its node. */
    if (!key || groups[i] == OXR_IMMOVABLE ||
        (scope->holder >= 0 && oxr_equal(key, self->keys[scope->holder])))
      continue;
    groups[i] = oxr_map_get(&positions, key);
    if (groups[i] >= 0) continue;
    OXR_TRY(oxr_map_put(self->arena, &positions, key, groups[i] = (int)keys->count));
    OXR_PUSH(self->arena, *keys, key);
  }
  oxr_status status =
      keys->count ? oxr_batch_nodes(self->arena, count, dependencies, groups, keys->count, batches)
                  : OXR_OK;
  if (status != OXR_INVALID) return status;
  return OXR_FAIL(self->task->error, OXR_INVALID,
                  "%s: the graph has a cycle; fix the tool that rewired it, or export it again",
                  self->task->model->label);
}

static void mark_exported(partitioner *self, const oxr_graph_scope *scope) {
  for (int i = scope->first_site; i < scope->first_site + (int)scope->graph->nodes.count; i++) {
    const oxr_site *site = &self->index.sites.items[i];
    for (size_t k = 0; k < site->node->outputs.count; k++)
      if (site->outputs[k] >= 0) self->exported[site->outputs[k]] = false;
  }
  for (int i = scope->first_site; i < scope->first_site + (int)scope->graph->nodes.count; i++)
    OXR_EACH (input, self->index.sites.items[i].inputs) {
      int producer = *input < 0 ? -1 : self->index.symbols.items[*input].producer;
      if (producer >= scope->first_site && self->batch_of[producer] != self->batch_of[i])
        self->exported[*input] = true;
    }
  OXR_EACH (output, scope->outputs)
    if (*output >= 0) self->exported[*output] = true;
}

static bool has_type(const oxr_type *type) {
  return type && (type->tensor ? type->tensor->dtype != OXR_UNDEFINED
                               : type->sequence || type->optional || type->map || type->sparse);
}

/* Appends the element type of a tensor, or clears `*known`. */
static oxr_status declare_dtype(partitioner *self, int site, size_t slot, oxr_value_infos *infos,
                                bool *known) {
  if (!self->inferred.model) {
    const oxr_model *model = self->task->model;
    OXR_TRY(oxr_index_proto(self->arena, model, &model->proto, &self->inferred));
    OXR_TRY(oxr_infer_written_types(self->arena, &self->inferred));
  }
  const oxr_symbol *inferred =
      &self->inferred.symbols.items[self->inferred.sites.items[site].outputs[slot]];
  *known = has_type(inferred->type) && inferred->type->tensor;
  if (!*known) return OXR_OK;
  oxr_value_info info = {.name = inferred->name};
  OXR_NEW(self->arena, info.type, 1);
  OXR_NEW(self->arena, info.type->tensor, 1);
  info.type->tensor->dtype = inferred->type->tensor->dtype;
  OXR_PUSH(self->arena, *infos, info);
  return OXR_OK;
}

/* Declares the types of a function's outputs, as one with a custom operator needs. If a type is
 * unknown, it pins the custom operators instead, and clears `*settled`. */
static oxr_status declare_outputs(partitioner *self, int first_site, const oxr_batch *batch,
                                  oxr_value_infos *infos, bool *settled) {
  bool after_custom = false, known = true;
  OXR_EACH (node, batch->nodes) {
    const oxr_site *site = &self->index.sites.items[first_site + *node];
    after_custom |= self->custom[first_site + *node];
    for (size_t i = 0; after_custom && known && i < site->node->outputs.count; i++) {
      int output = site->outputs[i];
      if (output >= 0 && self->exported[output] &&
          !has_type(self->index.symbols.items[output].type))
        OXR_TRY(declare_dtype(self, first_site + *node, i, infos, &known));
    }
  }
  if (known) return OXR_OK;
  OXR_EACH (node, batch->nodes)
    self->pinned[first_site + *node] |= self->custom[first_site + *node];
  *settled = false;
  return oxr_add_remark(self->task->report, OXR_WHY_CUSTOM_OPERATORS_OUTSIDE,
                        "some custom operators stay outside the functions, since the types of "
                        "their results are not declared");
}

static oxr_status plan_scope(partitioner *self, const oxr_graph_scope *scope, oxr_names *keys,
                             oxr_batches *batches, oxr_value_infos *declared) {
  for (bool settled = false; !settled;) {
    *keys = (oxr_names){0};
    *batches = (oxr_batches){0};
    declared->count = 0;
    OXR_TRY(batch_scope(self, scope, keys, batches));
    OXR_EACH (batch, *batches) {
      self->batch_count++;
      OXR_EACH (node, batch->nodes) self->batch_of[scope->first_site + *node] = self->batch_count;
    }
    mark_exported(self, scope);
    settled = true;
    OXR_EACH (batch, *batches)
      if (batch->group >= 0)
        OXR_TRY(declare_outputs(self, scope->first_site, batch, declared, &settled));
  }
  return OXR_OK;
}

static oxr_status partition_scope(partitioner *self, const oxr_graph_scope *scope) {
  oxr_names keys;
  oxr_batches batches;
  oxr_value_infos declared = {0};
  OXR_TRY(plan_scope(self, scope, &keys, &batches, &declared));
  if (!batches.count) return OXR_OK;
  oxr_nodes nodes = {0};
  OXR_EACH (batch, batches) {
    const oxr_site *first = &self->index.sites.items[scope->first_site + *batch->nodes.items];
    oxr_node node = *first->node;
    if (batch->group >= 0) OXR_TRY(make_call(self, scope, batch, keys.items[batch->group], &node));
    for (size_t i = 0; batch->group < 0 && i < node.outputs.count; i++)
      if (first->outputs[i] >= 0) self->exported[first->outputs[i]] = true;
    OXR_PUSH(self->arena, nodes, node);
  }
  *oxr_editable_nodes(scope) = nodes;

  oxr_value_infos *infos = (oxr_value_infos *)(scope->function ? &scope->function->value_infos
                                                               : &scope->graph->value_infos);
  size_t count = 0;
  OXR_EACH (info, *infos) {
    int symbol = info->name ? oxr_map_get(&scope->names, info->name) : -1;
    if (symbol < 0 || self->index.symbols.items[symbol].producer < 0 || self->exported[symbol])
      infos->items[count++] = *info;
  }
  infos->count = count;
  OXR_EACH (info, declared) OXR_PUSH(self->arena, *infos, *info);
  return OXR_OK;
}

/* Fails if the result breaks a rule that the model did not. Moving nodes can, for example, define a
 * name before a subgraph that has a tensor of the same name. */
static oxr_status refuse_new_violations(const partitioner *self) {
  const oxr_model *model = self->task->model;
  oxr_violations before, after;
  OXR_TRY(oxr_find_violations(self->arena, model, &self->proto, &after));
  if (!after.count) return OXR_OK;
  OXR_TRY(oxr_find_violations(self->arena, model, &model->proto, &before));
  if (before.count) return OXR_OK;
  const oxr_violation *first = after.items;
  return OXR_FAIL(self->task->error, OXR_INVALID,
                  "%s: the result would be invalid%s%s: %s; choose other groups", model->label,
                  first->nodes.count ? " at node " : "",
                  first->nodes.count ? oxr_node_label(*first->nodes.items) : "", first->message);
}

static oxr_status partition(const oxr_task *task) {
  oxr_arena *arena = task->arena;
  partitioner self = {task, arena};
  OXR_TRY(oxr_copy_proto(arena, task->model, &self.proto, task->error));
  OXR_TRY(oxr_raise_ir_version(arena, &self.proto, OXR_IR_WITH_FUNCTIONS));
  OXR_TRY(oxr_index_proto(arena, task->model, &self.proto, &self.index));
  OXR_NEW(arena, self.keys, self.index.sites.count);
  OXR_NEW(arena, self.batch_of, self.index.sites.count);
  OXR_NEW(arena, self.read_by, self.index.symbols.count);
  OXR_NEW(arena, self.exported, self.index.symbols.count);
  OXR_NEW(arena, self.custom, self.index.sites.count);
  OXR_NEW(arena, self.pinned, self.index.sites.count);
  OXR_TRY(choose_keys(&self));
  OXR_TRY(pin_sites(&self));
  OXR_EACH (function, self.proto.functions)
    if (function->name) OXR_TRY(oxr_map_put(arena, &self.taken_names, function->name, 1));
  /* A call is named as its function, and ONNX Runtime refuses two nodes of one name. */
  OXR_EACH (site, self.index.sites)
    if (site->node->name) OXR_TRY(oxr_map_put(arena, &self.taken_names, site->node->name, 1));
  task->report->rows = OXR_TABLE(COLUMNS);
  OXR_EACH (scope, self.index.scopes) OXR_TRY(partition_scope(&self, scope));
  OXR_EACH (function, self.functions) OXR_PUSH(arena, self.proto.functions, *function);
  OXR_TRY(import_domain(arena, &self.proto.opsets));
  OXR_TRY(refuse_new_violations(&self));
  OXR_TRY(oxr_save_edit(task, &self.proto, OXR_SHARE_DATA, true));

  oxr_table *screen;
  OXR_TRY(oxr_add_section(task->report, (oxr_section){NULL, "", task->report->rows, ROWS_SHOWN},
                          &screen));
  oxr_text text = {.arena = arena};
  oxr_text_add(&text, "%zu new function%s; the main graph has %zu node%s", self.functions.count,
               oxr_plural(self.functions.count), self.proto.graph->nodes.count,
               oxr_plural(self.proto.graph->nodes.count));
  oxr_summarize_edit(task, &text);
  return OXR_OK;
}

oxr_status oxr_model_partition(const oxr_model *model, const char *path, const oxr_options *options,
                               oxr_report **report, oxr_error *error) {
  return oxr_do_task(partition, (oxr_task){model, NULL, path, options, error}, report);
}
