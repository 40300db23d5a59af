/* oxr_model_info: a model on one screen. */
#include "base/sort.h"
#include "graph/attributes.h"
#include "graph/index.h"
#include "jobs/inspect/interface.h"
#include "model/describe.h"

#include <onnxray/inspect.h>

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { TYPES_SHOWN = 8, FILES_SHOWN = 3, OPERATOR_LINES_SHOWN = 6, IN_A_LINE = 6 };

typedef struct tally {
  const char *name;
  size_t count, size;
  const oxr_initializer *furthest; /* in an external file */
  uint64_t end;
} tally;

typedef struct tallies {
  OXR_VECTOR(tally) list;
  oxr_map positions;
} tallies;

typedef struct overview {
  const oxr_task *task;
  oxr_report *report;
  oxr_index index;
  oxr_text text;
  tallies files;
  size_t parameters, bytes;
  struct {
    size_t tensors, count, size;
  } types[OXR_DTYPE_COUNT];
} overview;

static oxr_status count_one(oxr_arena *arena, tallies *all, const char *name, tally **found) {
  int position = oxr_map_get(&all->positions, name);
  if (position < 0) {
    position = (int)all->list.count;
    OXR_NEED(name = oxr_format(arena, "%s", name));
    OXR_PUSH(arena, all->list, (tally){name});
    OXR_TRY(oxr_map_put(arena, &all->positions, name, position));
  }
  (*found = &all->list.items[position])->count++;
  return OXR_OK;
}

static oxr_status add_opsets(overview *self) {
  static const oxr_column COLUMNS[] = {{"domain"}, {"version", true}};
  oxr_table *table;
  OXR_TRY(oxr_add_section(self->report, (oxr_section){"opsets", NULL, OXR_TABLE(COLUMNS)}, &table));
  OXR_EACH (opset, self->task->model->proto.opsets)
    OXR_TRY(oxr_add_row(self->report, table,
                        (oxr_cell[]){{oxr_keep(self->report, oxr_domain(opset->domain))},
                                     {.number = (double)opset->version}}));
  return OXR_OK;
}

static oxr_status add_interface(overview *self) {
  const oxr_graph_scope *top = self->index.scopes.items;
  oxr_value_infos required = {0};
  for (size_t i = 0; i < top->inputs.count; i++)
    if (!oxr_is_weight(&self->index.symbols.items[top->inputs.items[i]]))
      OXR_PUSH(self->task->arena, required, top->graph->inputs.items[i]);
  OXR_TRY(oxr_add_interface(self->report, &required, true));
  return oxr_add_interface(self->report, &top->graph->outputs, false);
}

static int by_falling_count(const void *left, const void *right) {
  const tally *a = left, *b = right;
  return a->count != b->count ? (a->count < b->count) - (a->count > b->count)
                              : strcmp(a->name, b->name);
}

static oxr_status add_operators(overview *self) {
  static const oxr_column COLUMNS[] = {{"operator"}, {"count", true}}, LINES[] = {{""}};
  oxr_report *report = self->report;
  tallies operators = {0};
  OXR_EACH (site, self->index.sites) {
    tally *ignored;
    oxr_text_operator(&self->text, site->node->domain, site->node->op_type, NULL);
    OXR_NEED(oxr_text_string(&self->text));
    OXR_TRY(count_one(self->task->arena, &operators, self->text.data, &ignored));
    self->text.size = 0;
  }
  oxr_sort(operators.list.items, operators.list.count, sizeof(tally), by_falling_count);
  oxr_table *table, *lines;
  OXR_TRY(oxr_add_section(report, (oxr_section){"operators", NULL, OXR_TABLE(COLUMNS)}, &table));
  OXR_TRY(oxr_add_section(
      report, (oxr_section){NULL, "Operators:", OXR_TABLE(LINES), OPERATOR_LINES_SHOWN}, &lines));
  for (size_t i = 0; i < operators.list.count; i++) {
    const tally *each = &operators.list.items[i];
    OXR_TRY(
        oxr_add_row(report, table,
                    (oxr_cell[]){{oxr_keep(report, each->name)}, {.number = (double)each->count}}));
    bool last = i + 1 == operators.list.count;
    oxr_text_add(&self->text, "%s%zu %s%s", i % IN_A_LINE ? " " : "", each->count, each->name,
                 last ? "" : ",");
    if (last || (i + 1) % IN_A_LINE == 0)
      OXR_TRY(oxr_add_row(report, lines, (oxr_cell[]){{oxr_keep_text(report, &self->text)}}));
  }
  return OXR_OK;
}

/* The attributes of ai.onnx.ml that hold learned numbers, as opposed to ids and structure. */
static const char PARAMETERS[] =
    "nodes_values nodes_values_as_tensor nodes_splits membership_values class_weights "
    "class_weights_as_tensor target_weights target_weights_as_tensor leaf_weights base_values "
    "base_values_as_tensor coefficients intercepts support_vectors rho prob_a prob_b scale offset "
    "imputed_value_floats imputed_value_int64s";

/* Returns the type and the size of the parameters in an attribute; a count of 0 if it has none. */
static oxr_layout parameters_in(const oxr_node *node, const oxr_attribute *attribute) {
  oxr_layout layout = {0};
  if (!(oxr_is_classical(node) && oxr_among(attribute->name, PARAMETERS)) &&
      !(oxr_node_is(node, "TfIdfVectorizer") && oxr_equal(attribute->name, "weights")))
    return layout;
  const oxr_initializer *tensor = attribute->t;
  if (!tensor) {
    layout.dtype = attribute->ints.count ? OXR_INT64 : OXR_FLOAT32;
    layout.count = attribute->ints.count ? attribute->ints.count : attribute->floats.count;
  } else if (oxr_dtype_of(tensor->dtype)->bits &&
             oxr_shape_count((oxr_shape){tensor->dims.count, tensor->dims.items}, &layout.count)) {
    layout.dtype = (oxr_dtype)tensor->dtype;
  }
  layout.size = oxr_packed_size(layout.dtype, layout.count);
  return layout;
}

static void count_weight(overview *self, oxr_layout layout) {
  self->types[layout.dtype].tensors++;
  self->types[layout.dtype].count += layout.count;
  self->types[layout.dtype].size += layout.size;
  self->parameters += layout.count;
  self->bytes += layout.size;
}

static oxr_status add_weights(overview *self) {
  static const oxr_column COLUMNS[] = {
      {"type"}, {"tensors", true}, {"parameters", true}, {"bytes", true}};
  OXR_EACH (symbol, self->index.symbols)
    if (oxr_is_weight(symbol)) count_weight(self, oxr_weight_layout(symbol));
  OXR_EACH (site, self->index.sites)
    OXR_EACH (attribute, site->node->attributes) {
      oxr_layout layout = parameters_in(site->node, attribute);
      if (layout.count) count_weight(self, layout);
    }
  oxr_table *table;
  OXR_TRY(oxr_add_section(
      self->report, (oxr_section){"weights", "Weights:", OXR_TABLE(COLUMNS), TYPES_SHOWN}, &table));
  for (int dtype = 0; dtype < OXR_DTYPE_COUNT; dtype++)
    if (self->types[dtype].tensors)
      OXR_TRY(oxr_add_row(self->report, table,
                          (oxr_cell[]){{oxr_dtype_of(dtype)->name},
                                       {.number = (double)self->types[dtype].tensors},
                                       {.number = (double)self->types[dtype].count},
                                       {.number = (double)self->types[dtype].size}}));
  return OXR_OK;
}

static oxr_status count_external(void *context, oxr_initializer *tensor) {
  overview *self = context;
  if (!tensor->is_external) return OXR_OK;
  const char *location = oxr_entry_value(&tensor->external_data, "location"),
             *offset = oxr_entry_value(&tensor->external_data, "offset");
  tally *file;
  OXR_TRY(count_one(self->task->arena, &self->files, location ? location : "", &file));
  uint64_t size = oxr_initializer_size(tensor),
           end = size + (offset ? strtoull(offset, NULL, 10) : 0);
  file->size += size;
  if (end >= file->end) {
    file->end = end;
    file->furthest = tensor;
  }
  return OXR_OK;
}

/* Lists the external files. Each is checked by its last tensor, which shows whether it exists and
 * is long enough. */
static oxr_status add_files(overview *self) {
  static const oxr_column COLUMNS[] = {
      {"location"}, {"tensors", true}, {"bytes", true}, {"problem"}};
  oxr_table *table;
  OXR_TRY(oxr_each_tensor(&self->index, count_external, self));
  OXR_TRY(oxr_add_section(
      self->report,
      (oxr_section){"external_files", "External files:", OXR_TABLE(COLUMNS), FILES_SHOWN}, &table));
  OXR_EACH (file, self->files.list) {
    oxr_storage *storage;
    oxr_span bytes;
    oxr_error problem;
    oxr_status status =
        oxr_external_bytes(self->task->model, file->furthest, &storage, &bytes, &problem);
    if (status == OXR_NO_MEMORY) return status;
    OXR_TRY(oxr_add_row(self->report, table,
                        (oxr_cell[]){{oxr_keep(self->report, file->name)},
                                     {.number = (double)file->count},
                                     {.number = (double)file->size},
                                     {status ? oxr_keep(self->report, problem.message) : NULL}}));
  }
  return OXR_OK;
}

static void summarize(overview *self, size_t subgraphs) {
  const oxr_model_proto *proto = &self->task->model->proto;
  oxr_text *text = &self->text;
  oxr_text_add(text, "%zu node%s", self->index.sites.count, oxr_plural(self->index.sites.count));
  if (subgraphs) oxr_text_add(text, ", %zu subgraph%s", subgraphs, oxr_plural(subgraphs));
  if (proto->functions.count)
    oxr_text_add(text, ", %zu function%s", proto->functions.count,
                 oxr_plural(proto->functions.count));
  oxr_text_add(text, ", %zu parameter%s in ", self->parameters, oxr_plural(self->parameters));
  oxr_text_size(text, self->bytes);
  oxr_text_add(text, "\nProducer: ");
  oxr_text_safe(text, oxr_blank(proto->producer_name) ? "unknown" : proto->producer_name);
  if (!oxr_blank(proto->producer_version)) oxr_text_add(text, " ");
  oxr_text_safe(text, proto->producer_version);
  oxr_text_add(text, "\nIR version %" PRId64 "; opsets:", proto->ir_version);
  OXR_EACH (opset, proto->opsets) {
    oxr_text_add(text, opset == proto->opsets.items ? " " : ", ");
    oxr_text_safe(text, *oxr_domain(opset->domain) ? opset->domain : "ai.onnx");
    oxr_text_add(text, " %" PRId64, opset->version);
  }
  self->report->summary = oxr_keep_text(self->report, text);
  self->report->type = OXR_INFO_REPORT;
}

static oxr_status remark_undefined(overview *self) {
  oxr_names names = {0};
  OXR_EACH (symbol, self->index.symbols)
    if (oxr_is_undefined(symbol)) OXR_PUSH(self->task->arena, names, symbol->name);
  if (!names.count) return OXR_OK;
  oxr_text_add(&self->text, "nothing defines ");
  oxr_text_list(&self->text, &names, 3);
  oxr_text_add(&self->text, "; if the model was lightened, `onnxray unlighten` restores it");
  return oxr_add_remark(self->report, OXR_WHY_UNDEFINED_NAMES, oxr_text_string(&self->text));
}

static oxr_status info(const oxr_task *task) {
  static const oxr_column COLUMNS[] = {
      {"producer"},        {"producer_version"}, {"ir_version", true}, {"nodes", true},
      {"subgraphs", true}, {"functions", true},  {"parameters", true}, {"bytes", true}};
  const oxr_model_proto *proto = &task->model->proto;
  overview self = {task, task->report, .text = {.arena = task->arena}};
  oxr_table *totals;
  OXR_TRY(oxr_index_proto(task->arena, task->model, proto, &self.index));
  OXR_TRY(oxr_add_section(self.report, (oxr_section){"", NULL, OXR_TABLE(COLUMNS)}, &totals));
  OXR_TRY(add_opsets(&self));
  OXR_TRY(add_interface(&self));
  OXR_TRY(add_operators(&self));
  OXR_TRY(add_weights(&self));
  OXR_TRY(add_files(&self));
  size_t subgraphs = self.index.scopes.count - 1 - proto->functions.count;
  OXR_TRY(oxr_add_row(self.report, totals,
                      (oxr_cell[]){{oxr_keep(self.report, proto->producer_name)},
                                   {oxr_keep(self.report, proto->producer_version)},
                                   {.number = (double)proto->ir_version},
                                   {.number = (double)self.index.sites.count},
                                   {.number = (double)subgraphs},
                                   {.number = (double)proto->functions.count},
                                   {.number = (double)self.parameters},
                                   {.number = (double)self.bytes}}));
  summarize(&self, subgraphs);
  return remark_undefined(&self);
}

oxr_status oxr_model_info(const oxr_model *model, const oxr_options *options, oxr_report **report,
                          oxr_error *error) {
  return oxr_do_task(info, (oxr_task){model, .options = options, .error = error}, report);
}
