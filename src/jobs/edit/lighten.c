/* oxr_model_lighten: a model without its large weights, and their statistics beside it. */
#include "base/output.h"
#include "base/sort.h"
#include "jobs/edit/destination.h"
#include "jobs/edit/lightened.h"
#include "jobs/edit/meaning.h"
#include "jobs/edit/options.h"
#include "jobs/inspect/weights.h"

#include <onnxray/edit.h>

#include <inttypes.h>
#include <math.h>

/* onnx-diagnostic's limit, and for text the size of as many float32 numbers. */
enum { MOST_KEPT_ELEMENTS = 4096, MOST_UNNAMED_BYTES = 4 * MOST_KEPT_ELEMENTS, KEPT_SHOWN = 20 };

static const oxr_column COLUMNS[] = {{"name"}, {"scope"}, {"size", true}, {"action"}, {"reason"}};

/* A large tensor or attribute, and why it is kept. Without a reason it is dropped. */
typedef struct item {
  const char *name, *scope;
  size_t size;
  const char *reason;
} item;

typedef struct lightener {
  const oxr_task *task;
  oxr_model_proto proto;
  oxr_index index;
  oxr_ids candidates; /* symbols, and later slots */
  oxr_statistics *statistics;
  bool *removed; /* by symbol */
  oxr_slots slots;
  size_t removed_count, removed_bytes;
  OXR_VECTOR(item) kept;
  oxr_map keys;
  oxr_text json, places;
} lightener;

static oxr_status note(lightener *self, item large) {
  oxr_report *report = self->task->report;
  OXR_NEED(large.name);
  if (large.reason) OXR_PUSH(self->task->arena, self->kept, large);
  self->removed_count += !large.reason;
  self->removed_bytes += large.reason ? 0 : large.size;
  return oxr_add_row(report, &report->rows,
                     (oxr_cell[]){{oxr_keep(report, large.name)},
                                  {oxr_keep(report, large.scope)},
                                  {.number = (double)large.size},
                                  {large.reason ? "kept" : "removed"},
                                  {large.reason}});
}

static oxr_status choose_candidates(lightener *self) {
  bool *meaningful;
  OXR_TRY(oxr_mark_meaningful(self->task->arena, &self->index, &meaningful));
  for (int i = 0; i < (int)self->index.symbols.count; i++) {
    const oxr_symbol *weight = &self->index.symbols.items[i];
    if (!oxr_is_weight(weight) || weight->sparse) continue;
    oxr_layout layout = oxr_weight_layout(weight);
    /* JSON cannot hold a name that is not UTF-8, so such a weight is emptied in place. */
    if (layout.count > MOST_KEPT_ELEMENTS && oxr_is_utf8(weight->name) &&
        !oxr_reason_to_keep(&self->index, meaningful, i, layout.dtype))
      OXR_PUSH(self->task->arena, self->candidates, i);
  }
  return OXR_OK;
}

/* Whether the weight has just two values, one of which may be infinite. Its spread is then the
 * largest that the range and the mean allow. */
static bool is_mask(const oxr_statistics *found) {
  static const double ROUNDING = 1e-9;
  if (found->nans || found->infinities) return !found->nans && !(found->min < found->max);
  double widest = sqrt(found->mean - found->min) * sqrt(found->max - found->mean);
  return found->min < found->max && found->std >= widest * (1 - ROUNDING);
}

/* Writes a number as Python does. */
static void add_number(oxr_text *json, const char *key, double number) {
  oxr_text_add(json, "\"%s\": ", key);
  if (isfinite(number))
    oxr_text_number(json, number, false);
  else
    oxr_text_add(json, isnan(number) ? "NaN" : "Infinity");
  oxr_text_add(json, ", ");
}

static void start_place(lightener *self, const char *key, int format) {
  oxr_text_add(&self->places, self->places.size ? ", " : "{");
  oxr_text_json(&self->places, key);
  oxr_text_add(&self->places, ": {\"format\": %d, ", format);
}

static void add_place(lightener *self, const char *key, const oxr_symbol *weight) {
  oxr_text *places = &self->places;
  start_place(self, key, OXR_REMOVED_FORMAT);
  oxr_text_add(places, "\"scope\": %d, \"name\": ", weight->scope);
  oxr_text_json(places, weight->name);
  if (weight->literal) {
    const char *node = self->index.sites.items[weight->producer].node->name;
    oxr_text_add(places, ", \"node\": ");
    oxr_text_json(places, node ? node : "");
  }
  oxr_text_add(places, "}");
}

/* Writes the statistics of what is dropped under `*key`, which is numbered if it is taken. */
static oxr_status add_entry(lightener *self, item dropped, oxr_layout layout,
                            const oxr_statistics *found, const char **key) {
  oxr_text *json = &self->json;
  const char *stem = *key;
  OXR_TRY(note(self, dropped));
  while (oxr_map_get(&self->keys, *key) >= 0) {
    int taken = oxr_map_get(&self->keys, stem);
    OXR_TRY(oxr_map_put(json->arena, &self->keys, stem, taken + 1));
    OXR_NEED(*key = oxr_format(json->arena, "%s#%d", stem, taken));
  }
  oxr_text_add(json, self->keys.count ? ",\n  " : "\n  ");
  OXR_TRY(oxr_map_put(json->arena, &self->keys, *key, 1));
  oxr_text_json(json, *key);
  oxr_text_add(json, ": {");
  add_number(json, "mean", found->mean);
  add_number(json, "std", found->std);
  add_number(json, "min", found->min);
  add_number(json, "max", found->max);
  oxr_text_add(json, "\"shape\": [");
  for (size_t i = 0; i < layout.shape.rank; i++)
    oxr_text_add(json, "%s%" PRId64, i ? ", " : "", layout.shape.dims[i]);
  oxr_text_add(json, "], \"itype\": %d}", layout.dtype);
  if (!found->nans && !found->infinities) return OXR_OK;
  return oxr_add_remark(self->task->report, OXR_WHY_NOT_RESTORABLE,
                        oxr_format(self->task->arena,
                                   "'%s' has NaN or infinite elements, which will not be restored",
                                   dropped.name));
}

static oxr_status describe_candidates(lightener *self) {
  oxr_text_add(&self->json, "{");
  for (size_t i = 0; i < self->candidates.count; i++) {
    const oxr_symbol *weight = &self->index.symbols.items[self->candidates.items[i]];
    const oxr_layout layout = oxr_weight_layout(weight);
    const item dropped = {weight->name, self->index.scopes.items[weight->scope].path, layout.size};
    const char *key = weight->name;
    if (is_mask(&self->statistics[i])) continue;
    self->removed[self->candidates.items[i]] = true;
    OXR_TRY(add_entry(self, dropped, layout, &self->statistics[i], &key));
    if (weight->scope || weight->literal || key != weight->name) add_place(self, key, weight);
  }
  return OXR_OK;
}

static void remove_weights(lightener *self, const oxr_graph_scope *scope) {
  oxr_graph *graph = (oxr_graph *)scope->graph;
  size_t count = 0;
  OXR_EACH (tensor, graph->initializers) {
    int symbol = oxr_map_get(&scope->names, tensor->name ? tensor->name : "");
    if (!self->removed[symbol] || self->index.symbols.items[symbol].initializer != tensor)
      graph->initializers.items[count++] = *tensor;
  }
  graph->initializers.count = count;
  oxr_nodes *nodes = oxr_editable_nodes(scope);
  count = 0;
  for (size_t i = 0; i < nodes->count; i++) {
    const oxr_site *site = &self->index.sites.items[(size_t)scope->first_site + i];
    if (!oxr_holds_weight(&self->index, site) || !self->removed[*site->outputs])
      nodes->items[count++] = nodes->items[i];
  }
  nodes->count = count;
}

static oxr_status read_slot(void *context, size_t position, oxr_tensor **tensor, oxr_error *error) {
  const lightener *self = context;
  const oxr_slot *slot = &self->slots.list.items[self->candidates.items[position]];
  return slot->tensor ? oxr_model_tensor(self->task->model, slot->tensor, tensor, error)
                      : oxr_attribute_tensor(self->task->model, slot->attribute, tensor, error);
}

static item describe_slot(const lightener *self, const oxr_slot *slot, const char *reason) {
  return (item){oxr_slot_name(self->task->arena, &self->slots, slot),
                self->slots.index.scopes.items[slot->scope].path, oxr_slot_layout(slot).size,
                reason};
}

static oxr_status empty_slot(lightener *self, int number, const oxr_statistics *found) {
  const oxr_slot *slot = &self->slots.list.items[number];
  const item dropped = describe_slot(self, slot, NULL);
  OXR_NEED(dropped.name);
  const char *key =
      oxr_format(self->task->arena, "%s#%d", oxr_is_utf8(dropped.name) ? dropped.name : "", number);
  OXR_NEED(key);
  OXR_TRY(add_entry(self, dropped, oxr_slot_layout(slot), found, &key));
  start_place(self, key, OXR_EMPTIED_FORMAT);
  oxr_text_add(&self->places, "\"slot\": %d}", number);
  oxr_empty_slot(slot);
  return OXR_OK;
}

/* Empties each slot that is still large after the weights are removed, or lists it as kept. */
static oxr_status empty_slots(lightener *self) {
  const oxr_task *task = self->task;
  bool *meaningful, *may_be_mask;
  OXR_TRY(oxr_list_slots(task->arena, task->model, &self->proto, &self->slots));
  OXR_TRY(oxr_mark_meaningful(task->arena, &self->slots.index, &meaningful));
  OXR_NEW(task->arena, may_be_mask, self->slots.list.count);
  self->candidates.count = 0;
  for (int i = 0; i < (int)self->slots.list.count; i++) {
    const oxr_slot *slot = &self->slots.list.items[i];
    const oxr_layout layout = oxr_slot_layout(slot);
    oxr_slot_use use;
    if (layout.count <= MOST_KEPT_ELEMENTS &&
        (layout.dtype != OXR_STRING || layout.size <= MOST_UNNAMED_BYTES))
      continue;
    OXR_TRY(oxr_find_slot_use(task->arena, &self->slots, meaningful, slot, &use));
    may_be_mask[i] = use.is_operand;
    if (use.reason_to_keep)
      OXR_TRY(note(self, describe_slot(self, slot, use.reason_to_keep)));
    else
      OXR_PUSH(task->arena, self->candidates, i);
  }
  OXR_NEW(task->arena, self->statistics, self->candidates.count);
  OXR_TRY(
      oxr_measure_tensors(self->candidates.count, read_slot, self, self->statistics, task->error));
  for (size_t i = 0; i < self->candidates.count; i++) {
    int number = self->candidates.items[i];
    if (may_be_mask[number] && is_mask(&self->statistics[i]))
      OXR_TRY(note(self, describe_slot(self, &self->slots.list.items[number],
                                       "a mask: it has only two values")));
    else
      OXR_TRY(empty_slot(self, number, &self->statistics[i]));
  }
  oxr_text_add(&self->json, "\n}\n");
  return oxr_text_flush(&self->json);
}

/* Moves the remaining external data into the model, including that of graphs which oxr_save_edit
 * does not visit. */
static oxr_status inline_external_data(const lightener *self) {
  const oxr_task *task = self->task;
  OXR_EACH (slot, self->slots.list) {
    oxr_tensor *data;
    if (!slot->tensor || !slot->tensor->is_external) continue;
    OXR_TRY(oxr_model_tensor(task->model, slot->tensor, &data, task->error));
    OXR_TRY(oxr_tensor_keep(task->arena, data));
    OXR_TRY(oxr_make_initializer(task->arena, slot->tensor->name, data, slot->tensor));
  }
  return OXR_OK;
}

static oxr_status note_metadata(lightener *self) {
  OXR_EACH (entry, self->proto.metadata)
    if (entry->value && strlen(entry->value) > MOST_UNNAMED_BYTES)
      OXR_TRY(note(self, (item){entry->key ? entry->key : "", "metadata", strlen(entry->value),
                                "--no-strip keeps metadata"}));
  return OXR_OK;
}

static int largest_first(const void *left, const void *right) {
  const item *a = left, *b = right;
  return a->size != b->size ? (a->size < b->size ? 1 : -1) : strcmp(a->name, b->name);
}

static oxr_status list_kept(lightener *self) {
  static const oxr_column KEPT[] = {{"size"}, {"name"}, {"scope"}, {"why"}};
  oxr_report *report = self->task->report;
  oxr_table *table;
  if (!self->kept.count) return OXR_OK;
  oxr_sort(self->kept.items, self->kept.count, sizeof(item), largest_first);
  OXR_TRY(oxr_add_section(
      report, (oxr_section){NULL, "Still in the file:", OXR_TABLE(KEPT), KEPT_SHOWN}, &table));
  OXR_EACH (kept, self->kept) {
    oxr_text size = {.arena = self->task->arena};
    oxr_text_size(&size, kept->size);
    OXR_TRY(oxr_add_row(report, table,
                        (oxr_cell[]){{oxr_keep_text(report, &size)},
                                     {oxr_keep(report, kept->name)},
                                     {oxr_keep(report, kept->scope)},
                                     {kept->reason}}));
  }
  return OXR_OK;
}

static oxr_status lighten(const oxr_task *task) {
  oxr_arena *arena = task->arena;
  lightener self = {task, .places = {.arena = arena}};
  oxr_output *output;
  const char *stats_path = oxr_format(arena, "%s" OXR_STATS_ENDING, task->path);
  OXR_NEED(stats_path);
  OXR_TRY(oxr_spare_model(task->model, task->path, task->error));
  OXR_TRY(oxr_spare_model(task->model, stats_path, task->error));
  OXR_TRY(oxr_output_open(arena, stats_path, &output, task->error));
  self.json = (oxr_text){arena, oxr_output_writer, output};
  task->report->rows = OXR_TABLE(COLUMNS);

  OXR_TRY(oxr_copy_proto(arena, task->model, &self.proto, task->error));
  OXR_TRY(oxr_index_proto(arena, task->model, &self.proto, &self.index));
  OXR_NEW(arena, self.removed, self.index.symbols.count);
  OXR_EACH (symbol, self.index.symbols)
    if (oxr_is_undefined(symbol))
      return OXR_FAIL(task->error, OXR_INVALID,
                      "%s: nothing defines '%s'; is it lightened already?", task->model->label,
                      symbol->name);
  if (oxr_entry_value(&self.proto.metadata, OXR_PLACES_KEY))
    return OXR_FAIL(task->error, OXR_INVALID, "%s: it is lightened already", task->model->label);
  OXR_TRY(choose_candidates(&self));
  OXR_TRY(oxr_measure_weights(arena, &self.index, &self.candidates, &self.statistics, task->error));
  OXR_TRY(describe_candidates(&self));
  OXR_EACH (scope, self.index.scopes) remove_weights(&self, scope);
  OXR_TRY(empty_slots(&self));
  OXR_TRY(inline_external_data(&self));
  bool strip = oxr_get_option(task->options, &oxr_lighten_command, "strip").on;
  if (!strip) OXR_TRY(note_metadata(&self));
  OXR_TRY(list_kept(&self));
  OXR_TRY(oxr_output_close(output, task->error));
  if (strip) OXR_TRY(oxr_strip_metadata(arena, &self.proto));
  if (self.places.size) {
    oxr_text_add(&self.places, "}");
    OXR_PUSH(arena, self.proto.metadata,
             (oxr_entry){.key = OXR_PLACES_KEY, .value = oxr_text_string(&self.places)});
  }
  OXR_TRY(self.places.status);
  OXR_TRY(oxr_save_edit(task, &self.proto, OXR_INLINE_DATA, false));
  OXR_TRY(oxr_output_commit(output, task->error));

  oxr_text text = {.arena = arena};
  oxr_text_add(&text, "%zu weight%s of ", self.removed_count, oxr_plural(self.removed_count));
  oxr_text_size(&text, self.removed_bytes);
  oxr_text_add(&text, " left out, with statistics in ");
  oxr_text_safe(&text, stats_path);
  if (self.kept.count)
    oxr_text_add(&text, "; kept %zu large one%s", self.kept.count, oxr_plural(self.kept.count));
  oxr_text_add(&text, "\nnames stay, and so do tensors and attributes of up to %d elements",
               MOST_KEPT_ELEMENTS);
  oxr_summarize_edit(task, &text);
  return OXR_OK;
}

oxr_status oxr_model_lighten(const oxr_model *model, const char *path, const oxr_options *options,
                             oxr_report **report, oxr_error *error) {
  return oxr_do_task(lighten, (oxr_task){model, NULL, path, options, error}, report);
}
