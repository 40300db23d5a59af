/* oxr_model_lighten: a model without its large weights, and their statistics beside it. */
#include "base/options.h"
#include "base/output.h"
#include "edit/destination.h"
#include "edit/lightened.h"
#include "edit/meaning.h"
#include "inspect/weights.h"

#include <onnxray/edit.h>

#include <inttypes.h>
#include <math.h>

/* onnx-diagnostic's limit. */
enum { MOST_KEPT_ELEMENTS = 4096 };

static const oxr_column COLUMNS[] = {{"name"}, {"scope"}, {"size", true}, {"action"}};

typedef struct lightener {
  const oxr_task *task;
  oxr_model_proto proto;
  oxr_index index;
  oxr_ids candidates;
  oxr_statistics *statistics;
  bool *removed; /* by symbol */
  size_t removed_count, removed_bytes, kept_count;
  oxr_map keys;
  oxr_text json, places;
} lightener;

static oxr_status note(lightener *self, const oxr_symbol *weight, bool removed) {
  oxr_report *report = self->task->report;
  size_t size = oxr_weight_layout(weight).size;
  self->removed[weight - self->index.symbols.items] = removed;
  ++*(removed ? &self->removed_count : &self->kept_count);
  self->removed_bytes += removed ? size : 0;
  return oxr_add_row(report, &report->rows,
                     (oxr_cell[]){{oxr_keep(report, weight->name)},
                                  {oxr_keep(report, self->index.scopes.items[weight->scope].path)},
                                  {.number = (double)size},
                                  {removed ? "removed" : "kept"}});
}

/* Wide integers are indices, unless they are quantized weights. */
static bool holds_quantities(const oxr_index *index, const oxr_symbol *weight, oxr_dtype dtype) {
  if (oxr_is_float(dtype) || !oxr_is_integer(dtype)) return oxr_is_float(dtype);
  bool dequantized = weight->consumers.count;
  OXR_EACH (consumer, weight->consumers)
    dequantized &= oxr_node_is(index->sites.items[*consumer].node, "DequantizeLinear");
  return oxr_dtype_of(dtype)->bits < 32 || dequantized;
}

static oxr_status choose_candidates(lightener *self) {
  bool *meaningful;
  OXR_TRY(oxr_mark_meaningful(self->task->arena, &self->index, &meaningful));
  for (int i = 0; i < (int)self->index.symbols.count; i++) {
    const oxr_symbol *weight = &self->index.symbols.items[i];
    if (!oxr_is_weight(weight) || weight->sparse) continue;
    oxr_layout layout = oxr_weight_layout(weight);
    if (layout.count <= MOST_KEPT_ELEMENTS) continue;
    if (!meaningful[i] && holds_quantities(&self->index, weight, layout.dtype))
      OXR_PUSH(self->task->arena, self->candidates, i);
    else
      OXR_TRY(note(self, weight, false));
  }
  return OXR_OK;
}

/* A mask has two values, one of which may be infinite. Then the spread is as wide as the range and
 * the mean allow. */
static bool is_mask(const oxr_statistics *found) {
  static const double ROUNDING = 1e-9;
  if (found->nans || found->infinities) return !found->nans && !(found->min < found->max);
  double widest = sqrt(found->mean - found->min) * sqrt(found->max - found->mean);
  return found->min < found->max && found->std >= widest * (1 - ROUNDING);
}

/* As Python writes numbers. */
static void add_number(oxr_text *json, const char *key, double number) {
  oxr_text_add(json, "\"%s\": ", key);
  if (isfinite(number))
    oxr_text_number(json, number, false);
  else
    oxr_text_add(json, isnan(number) ? "NaN" : "Infinity");
  oxr_text_add(json, ", ");
}

static void add_place(lightener *self, const char *key, const oxr_symbol *weight) {
  oxr_text *places = &self->places;
  oxr_text_add(places, places->size ? ", " : "{");
  oxr_text_json(places, key);
  oxr_text_add(places, ": {\"format\": %d, \"scope\": %d, \"name\": ", OXR_PLACES_FORMAT,
               weight->scope);
  oxr_text_json(places, weight->name);
  if (weight->literal) {
    const char *node = self->index.sites.items[weight->producer].node->name;
    oxr_text_add(places, ", \"node\": ");
    oxr_text_json(places, node ? node : "");
  }
  oxr_text_add(places, "}");
}

static oxr_status add_entry(lightener *self, const oxr_symbol *weight,
                            const oxr_statistics *found) {
  oxr_text *json = &self->json;
  oxr_layout layout = oxr_weight_layout(weight);
  const char *key = weight->name;
  for (int suffix = weight->scope; oxr_map_get(&self->keys, key) >= 0; suffix++)
    OXR_NEED(key = oxr_format(json->arena, "%s#%d", weight->name, suffix));
  oxr_text_add(json, self->keys.count ? ",\n  " : "\n  ");
  OXR_TRY(oxr_map_put(json->arena, &self->keys, key, 1));
  oxr_text_json(json, key);
  oxr_text_add(json, ": {");
  add_number(json, "mean", found->mean);
  add_number(json, "std", found->std);
  add_number(json, "min", found->min);
  add_number(json, "max", found->max);
  oxr_text_add(json, "\"shape\": [");
  for (size_t i = 0; i < layout.shape.rank; i++)
    oxr_text_add(json, "%s%" PRId64, i ? ", " : "", layout.shape.dims[i]);
  oxr_text_add(json, "], \"itype\": %d}", layout.dtype);
  if (weight->scope || weight->literal || key != weight->name) add_place(self, key, weight);
  return OXR_OK;
}

static oxr_status describe_candidates(lightener *self) {
  oxr_report *report = self->task->report;
  oxr_text_add(&self->json, "{");
  for (size_t i = 0; i < self->candidates.count; i++) {
    const oxr_symbol *weight = &self->index.symbols.items[self->candidates.items[i]];
    const oxr_statistics *found = &self->statistics[i];
    /* JSON cannot hold a name that is not UTF-8. */
    bool removed = !is_mask(found) && oxr_is_utf8(weight->name);
    OXR_TRY(note(self, weight, removed));
    if (removed) OXR_TRY(add_entry(self, weight, found));
    if (removed && (found->nans || found->infinities))
      OXR_TRY(oxr_add_remark(
          report, oxr_format(self->task->arena,
                             "'%s' has NaN or infinite elements, which will not be restored",
                             weight->name)));
  }
  oxr_text_add(&self->json, "\n}\n");
  return oxr_text_flush(&self->json);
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
  OXR_TRY(choose_candidates(&self));
  OXR_TRY(oxr_measure_weights(arena, &self.index, &self.candidates, &self.statistics, task->error));
  OXR_TRY(describe_candidates(&self));
  OXR_TRY(oxr_output_close(output, task->error));
  OXR_EACH (scope, self.index.scopes) remove_weights(&self, scope);
  if (task->options->strip) OXR_TRY(oxr_strip_metadata(arena, &self.proto));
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
  if (self.kept_count)
    oxr_text_add(&text, "; kept %zu large tensor%s whose values carry meaning", self.kept_count,
                 oxr_plural(self.kept_count));
  oxr_summarize_edit(task, &text);
  return OXR_OK;
}

oxr_status oxr_model_lighten(const oxr_model *model, const char *path, const oxr_options *options,
                             oxr_report **report, oxr_error *error) {
  return oxr_do_task(lighten, (oxr_task){model, NULL, path, options, error}, report);
}
