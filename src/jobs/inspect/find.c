/* oxr_model_find: where tensors are defined and read, and which nodes there are. */
#include "base/pattern.h"
#include "jobs/inspect/options.h"
#include "jobs/inspect/selection.h"
#include "jobs/job.h"
#include "model/describe.h"
#include "tensor/describe.h"

#include <onnxray/inspect.h>

enum { ROWS_SHOWN = 40 };

static const oxr_column COLUMNS[] = {{"tensor"},
                                     {"role"},
                                     {"type"},
                                     {"scope"},
                                     {"node"},
                                     {"op_type"},
                                     {"domain"},
                                     {"inputs", .is_list = true},
                                     {"outputs", .is_list = true},
                                     {"module"},
                                     {"captures", .is_list = true}};
static const oxr_column SCREEN_COLUMNS[] = {{"tensor"}, {"role"}, {"node"}, {"what"}, {"scope"}};

typedef struct finder {
  const oxr_task *task;
  oxr_report *report;
  oxr_index index;
  oxr_table *screen;
  oxr_text text;
  bool *symbols, *sites; /* that were asked for by name */
  bool *allowed;         /* the sites that the other options leave */
  bool by_name, filtered, heads_group;
  size_t tensor_count, node_count;
} finder;

static oxr_status keep_names(oxr_report *report, const oxr_names *names, const oxr_names **kept) {
  oxr_names *copy;
  OXR_NEW(&report->arena, copy, 1);
  OXR_EACH (name, *names) OXR_PUSH(&report->arena, *copy, oxr_keep(report, *name));
  *kept = copy;
  return OXR_OK;
}

/* Lists what the site's subgraphs read from outside. */
static oxr_status keep_captures(finder *self, int site, const oxr_names **kept) {
  oxr_names names = {0};
  oxr_map seen = {0};
  const oxr_site *own = site < 0 ? NULL : &self->index.sites.items[site];
  for (size_t i = own ? own->node->inputs.count : 0; own && i < own->inputs.count; i++) {
    const char *name = self->index.symbols.items[own->inputs.items[i]].name;
    if (oxr_map_get(&seen, name) >= 0) continue;
    OXR_TRY(oxr_map_put(self->task->arena, &seen, name, 1));
    OXR_PUSH(self->task->arena, names, name);
  }
  return keep_names(self->report, &names, kept);
}

static const char *type_of(finder *self, const oxr_symbol *symbol) {
  if (!symbol || (!symbol->type && !oxr_is_weight(symbol))) return NULL;
  if (oxr_is_weight(symbol)) {
    oxr_layout layout = oxr_weight_layout(symbol);
    oxr_text_add(&self->text, "%s", oxr_dtype_name(layout.dtype));
    oxr_text_shape(&self->text, layout.shape);
  } else {
    oxr_text_declared_type(&self->text, symbol->type);
  }
  return oxr_keep_text(self->report, &self->text);
}

/* Adds a row. Either `symbol` or `site` may be missing. */
static oxr_status add_row(finder *self, const oxr_symbol *symbol, const char *role, int site) {
  oxr_report *report = self->report;
  const oxr_node *node = site < 0 ? &(oxr_node){0} : self->index.sites.items[site].node;
  int scope = site < 0 ? symbol->scope : self->index.sites.items[site].scope;
  const char *name = symbol ? oxr_keep(report, symbol->name) : NULL, *module = NULL,
             *type = type_of(self, symbol), *label = oxr_keep(report, node->name),
             *path = oxr_keep(report, self->index.scopes.items[scope].path);
  const oxr_names *inputs, *outputs, *captures;
  OXR_TRY(oxr_site_module(self->task->arena, &self->index, site, &module));
  OXR_TRY(keep_names(report, &node->inputs, &inputs));
  OXR_TRY(keep_names(report, &node->outputs, &outputs));
  OXR_TRY(keep_captures(self, site, &captures));
  OXR_TRY(oxr_add_row(report, &report->rows,
                      (oxr_cell[]){{name},
                                   {role},
                                   {type},
                                   {path},
                                   {label},
                                   {oxr_keep(report, node->op_type)},
                                   {site < 0 ? NULL : oxr_keep(report, oxr_domain(node->domain))},
                                   {.names = inputs},
                                   {.names = outputs},
                                   {oxr_keep(report, module)},
                                   {.names = captures}}));
  if (site >= 0) {
    oxr_text_names(&self->text, &node->outputs);
    if (type && oxr_equal(role, "producer") && node->outputs.count == 1)
      oxr_text_add(&self->text, ": %s", type);
    oxr_text_add(&self->text, " = ");
    oxr_text_call(&self->text, self->task->model, node);
  }
  OXR_TRY(oxr_add_row(report, self->screen,
                      (oxr_cell[]){{self->heads_group ? name : NULL},
                                   {symbol ? role : NULL},
                                   {label},
                                   {site < 0 ? type : oxr_keep_text(report, &self->text)},
                                   {path}}));
  self->heads_group = false;
  return OXR_OK;
}

static const char *definition_role(const oxr_symbol *symbol) {
  return symbol->producer >= 0   ? "producer"
         : oxr_is_weight(symbol) ? "initializer"
         : symbol->is_input      ? "input"
                                 : "undefined";
}

static oxr_status add_tensor(finder *self, const oxr_symbol *symbol) {
  bool touched = !self->filtered || (symbol->producer >= 0 && self->allowed[symbol->producer]);
  OXR_EACH (consumer, symbol->consumers) touched |= self->allowed[*consumer];
  if (!touched) return OXR_OK;
  self->tensor_count++;
  self->heads_group = true;
  OXR_TRY(add_row(self, symbol, definition_role(symbol), symbol->producer));
  if (symbol->shadows >= 0) {
    const oxr_symbol *hidden = &self->index.symbols.items[symbol->shadows];
    OXR_TRY(add_row(self, hidden, "shadowed", hidden->producer));
  }
  OXR_EACH (consumer, symbol->consumers)
    if (self->allowed[*consumer]) OXR_TRY(add_row(self, symbol, "consumer", *consumer));
  return symbol->is_output ? add_row(self, symbol, "output", -1) : OXR_OK;
}

static oxr_option_value option(const finder *self, const char *name) {
  return oxr_get_option(self->task->options, &oxr_find_command, name);
}

static oxr_status mark_names(finder *self) {
  const oxr_task *task = self->task;
  const oxr_index *index = &self->index;
  const char *regex = option(self, "regex").text;
  oxr_names given = option(self, "names").list, names = {0};
  OXR_TRY(oxr_split_names(task->arena, index, &given, &names));
  OXR_EACH (name, names) {
    if (oxr_equal(*name, "SHADOW")) {
      for (size_t i = 0; i < index->symbols.count; i++)
        self->symbols[i] |= index->symbols.items[i].shadows >= 0;
    } else if (!oxr_mark_named(index, *name, self->symbols, self->sites)) {
      oxr_text_unknown_name(&self->text, index, *name);
      OXR_TRY(oxr_add_remark(self->report, OXR_WHY_UNKNOWN_NAME,
                             oxr_keep_text(self->report, &self->text)));
    }
  }
  self->by_name = names.count || !oxr_blank(regex);
  if (oxr_blank(regex)) return OXR_OK;
  oxr_name_pattern *pattern;
  OXR_TRY(oxr_compile_pattern(task->arena, regex, &pattern, task->error));
  for (size_t i = 0; i < index->symbols.count; i++)
    OXR_TRY(
        oxr_search_pattern(pattern, index->symbols.items[i].name, &self->symbols[i], task->error));
  for (size_t i = 0; i < index->sites.count; i++)
    OXR_TRY(oxr_search_pattern(pattern, index->sites.items[i].node->name, &self->sites[i],
                               task->error));
  return OXR_OK;
}

static oxr_status filter_sites(finder *self) {
  const oxr_task *task = self->task;
  const char *wanted_module = option(self, "module").text;
  oxr_names given = option(self, "op").list, operators = {0};
  OXR_EACH (list, given) OXR_TRY(oxr_split_list(task->arena, *list, &operators));
  OXR_TRY(oxr_neighbourhood(task->arena, &self->index, task->options, &self->allowed, task->error));
  self->filtered = operators.count || wanted_module || option(self, "around").text;
  for (size_t i = 0; self->filtered && i < self->index.sites.count; i++) {
    const oxr_node *node = self->index.sites.items[i].node;
    oxr_text_operator(&self->text, node->domain, node->op_type, NULL);
    const char *qualified = oxr_text_string(&self->text), *module;
    self->text.size = 0;
    bool listed = !operators.count;
    OXR_EACH (wanted, operators)
      listed |= oxr_name_matches(*wanted, node->op_type) || oxr_name_matches(*wanted, qualified);
    self->allowed[i] &= listed;
    if (!wanted_module || !self->allowed[i]) continue;
    OXR_TRY(oxr_site_module(task->arena, &self->index, (int)i, &module));
    self->allowed[i] = oxr_module_prefix(module, wanted_module) > 0;
  }
  return OXR_OK;
}

static oxr_status find(const oxr_task *task) {
  oxr_report *report = task->report;
  finder self = {task, report, .text = {.arena = task->arena}};
  const oxr_index *index = &self.index;
  OXR_TRY(oxr_index_proto(task->arena, task->model, &task->model->proto, &self.index));
  OXR_NEW(task->arena, self.symbols, index->symbols.count);
  OXR_NEW(task->arena, self.sites, index->sites.count);
  OXR_TRY(mark_names(&self));
  OXR_TRY(filter_sites(&self));
  report->rows = OXR_TABLE(COLUMNS);
  OXR_TRY(oxr_add_section(report, (oxr_section){NULL, "", OXR_TABLE(SCREEN_COLUMNS), ROWS_SHOWN},
                          &self.screen));
  for (size_t i = 0; i < index->symbols.count; i++) {
    const oxr_symbol *symbol = &index->symbols.items[i];
    if (!self.symbols[i]) continue;
    OXR_TRY(add_tensor(&self, symbol));
    if (symbol->producer >= 0) self.sites[symbol->producer] = false;
  }
  for (size_t i = 0; i < index->sites.count; i++) {
    if (!self.allowed[i] || (self.by_name && !self.sites[i])) continue;
    self.node_count++;
    OXR_TRY(add_row(&self, NULL, "node", (int)i));
  }
  oxr_text_add(&self.text, self.tensor_count || self.node_count ? "Found " : "Found nothing");
  if (self.tensor_count)
    oxr_text_add(&self.text, "%zu tensor%s%s", self.tensor_count, oxr_plural(self.tensor_count),
                 self.node_count ? " and " : "");
  if (self.node_count)
    oxr_text_add(&self.text, "%zu node%s", self.node_count, oxr_plural(self.node_count));
  report->summary = oxr_keep_text(report, &self.text);
  report->type = OXR_FIND_REPORT;
  return OXR_OK;
}

oxr_status oxr_model_find(const oxr_model *model, const oxr_options *options, oxr_report **report,
                          oxr_error *error) {
  return oxr_do_task(find, (oxr_task){model, .options = options, .error = error}, report);
}
