/* oxr_model_unlighten: random weights for a lightened model. */
#include "base/options.h"
#include "format/json.h"
#include "jobs/edit/destination.h"
#include "jobs/edit/lightened.h"
#include "jobs/edit/slots.h"
#include "tensor/lookalike.h"

#include <onnxray/edit.h>

#include <math.h>

/* The spread to use if the saved one is NaN. Transformers are initialized with it. */
static const double USUAL_SPREAD = 0.02;

typedef struct random_weight {
  oxr_filler filler;
  oxr_lookalike lookalike;
} random_weight;

typedef struct restorer {
  const oxr_task *task;
  oxr_model_proto proto;
  oxr_index index;
  oxr_nodes *constants; /* by scope */
  oxr_json places;
  oxr_slots slots;
  size_t bytes;
} restorer;

static oxr_status fill(const oxr_filler *filler, size_t offset, size_t size, uint8_t *bytes) {
  return oxr_fill_lookalike(&((const random_weight *)filler)->lookalike, offset, size, bytes);
}

static oxr_status lacks(const oxr_json *entry, const char *key, oxr_error *error) {
  return OXR_FAIL(error, OXR_INVALID, "'%s' has no valid \"%s\"; lighten the model again",
                  entry->key, key);
}

static oxr_status read_count(const oxr_json *entry, const char *key, size_t end, int64_t *count,
                             oxr_error *error) {
  const oxr_json *member = oxr_json_member(entry, key);
  return !member || (oxr_json_count(member, count) && (size_t)*count < end)
             ? OXR_OK
             : lacks(entry, key, error);
}

static oxr_status read_text(const oxr_json *entry, const char *key, const char **text,
                            oxr_error *error) {
  const oxr_json *member = oxr_json_member(entry, key);
  if (member && member->kind != OXR_JSON_STRING) return lacks(entry, key, error);
  if (member) *text = member->text;
  return OXR_OK;
}

/* Reads a weight's statistics. Null is read as NaN, since tools that keep to strict JSON write it
 * so. */
static oxr_status read_statistics(const oxr_json *entry, oxr_lookalike *weights, oxr_error *error) {
  const char *const keys[] = {"mean", "std", "min", "max"};
  double *const numbers[] = {&weights->mean, &weights->std, &weights->min, &weights->max};
  const double fallbacks[] = {0, USUAL_SPREAD, -INFINITY, INFINITY};
  for (size_t i = 0; i < OXR_COUNT(keys); i++) {
    const oxr_json *member = oxr_json_member(entry, keys[i]);
    const char *rest = member && member->kind == OXR_JSON_NUMBER
                           ? oxr_read_number(member->text, numbers[i])
                           : NULL;
    if (!member || (member->kind != OXR_JSON_NULL && (!rest || *rest)))
      return lacks(entry, keys[i], error);
    if (!rest || !isfinite(*numbers[i])) *numbers[i] = fallbacks[i];
  }
  if (weights->std < 0) return lacks(entry, "std", error);
  return weights->min <= weights->max ? OXR_OK : lacks(entry, "min", error);
}

static oxr_status read_tensor(restorer *self, const oxr_json *entry, oxr_initializer *tensor) {
  oxr_error *error = self->task->error;
  const oxr_json *shape = oxr_json_member(entry, "shape");
  random_weight *weight;
  OXR_NEW(self->task->arena, weight, 1);
  OXR_TRY(read_count(entry, "itype", OXR_DTYPE_COUNT, &tensor->dtype, error));
  if (!oxr_is_real((oxr_dtype)tensor->dtype)) return lacks(entry, "itype", error);
  if (!shape || shape->kind != OXR_JSON_ARRAY) return lacks(entry, "shape", error);
  OXR_EACH (dim, shape->children) {
    int64_t size;
    if (!oxr_json_count(dim, &size)) return lacks(entry, "shape", error);
    OXR_PUSH(self->task->arena, tensor->dims, size);
  }
  *weight = (random_weight){
      {fill},
      {(oxr_dtype)tensor->dtype,
       .seed = oxr_mix((uint64_t)self->task->options->seed, oxr_hash_text(entry->key))}};
  if (!oxr_shape_count((oxr_shape){tensor->dims.count, tensor->dims.items},
                       &weight->lookalike.count) ||
      __builtin_add_overflow(self->bytes, oxr_initializer_size(tensor), &self->bytes))
    return lacks(entry, "shape", error);
  tensor->filler = &weight->filler;
  return read_statistics(entry, &weight->lookalike, error);
}

static oxr_status add_constant(oxr_arena *arena, oxr_nodes *nodes, const char *label,
                               oxr_initializer *tensor) {
  oxr_node node = {.name = *label ? label : NULL, .op_type = "Constant"};
  OXR_PUSH(arena, node.outputs, tensor->name);
  OXR_PUSH(arena, node.attributes,
           (oxr_attribute){.name = "value", .type = OXR_ATTRIBUTE_TENSOR, .t = tensor});
  OXR_PUSH(arena, *nodes, node);
  return OXR_OK;
}

static oxr_status check_format(const oxr_json *place, oxr_error *error) {
  int64_t format = OXR_REMOVED_FORMAT;
  OXR_TRY(read_count(place, "format", SIZE_MAX, &format, error));
  return format > OXR_EMPTIED_FORMAT
             ? OXR_FAIL(error, OXR_INVALID, "it is from a later release; upgrade onnxray")
             : OXR_OK;
}

static oxr_status refill(restorer *self, const oxr_json *entry, const oxr_json *place) {
  oxr_error *error = self->task->error;
  oxr_initializer data = {0};
  int64_t number = 0;
  OXR_TRY(read_count(place, "slot", self->slots.list.count, &number, error));
  OXR_TRY(read_tensor(self, entry, &data));
  const oxr_slot *slot = &self->slots.list.items[number];
  if (!oxr_slot_awaits(slot, &data))
    return OXR_FAIL(error, OXR_INVALID,
                    "'%s' does not fit its place; name the lightened model that this file is for",
                    entry->key);
  if (slot->tensor) {
    slot->tensor->filler = data.filler;
    return OXR_OK;
  }
  /* A list cannot move out of the model's file, which ends at 2 GB. */
  size_t size = oxr_initializer_size(&data), count = size / sizeof(float);
  if (!size || size > INT32_MAX) return lacks(entry, "shape", error);
  OXR_NEW(self->task->arena, slot->attribute->floats.items, count);
  slot->attribute->floats.count = slot->attribute->floats.capacity = count;
  return fill(data.filler, 0, size, (uint8_t *)slot->attribute->floats.items);
}

/* Refills the emptied slots. This must run first, since restoring removed weights renumbers the
 * slots. */
static oxr_status refill_all(restorer *self, const oxr_json *statistics) {
  const oxr_task *task = self->task;
  OXR_EACH (place, self->places.children) OXR_TRY(check_format(place, task->error));
  OXR_TRY(oxr_list_slots(task->arena, task->model, &self->proto, &self->slots));
  OXR_EACH (place, self->places.children) {
    if (!place->key || !oxr_json_member(place, "slot")) continue;
    const oxr_json *entry = oxr_json_member(statistics, place->key);
    if (!entry)
      return OXR_FAIL(task->error, OXR_INVALID,
                      "it lacks '%s', which the model reads; lighten the model again", place->key);
    OXR_TRY(refill(self, entry, place));
  }
  return OXR_OK;
}

static oxr_status restore(restorer *self, const oxr_json *entry) {
  static const oxr_json NOWHERE = {0};
  oxr_arena *arena = self->task->arena;
  oxr_error *error = self->task->error;
  int64_t position = 0;
  const char *node = NULL;
  const oxr_json *place = oxr_json_member(&self->places, entry->key);
  if (!place) place = &NOWHERE;
  if (oxr_json_member(place, "slot")) return OXR_OK;
  oxr_initializer *tensor;
  OXR_NEW(arena, tensor, 1);
  tensor->name = entry->key;
  OXR_TRY(read_count(place, "scope", self->index.scopes.count, &position, error));
  OXR_TRY(read_text(place, "name", &tensor->name, error));
  OXR_TRY(read_text(place, "node", &node, error));
  OXR_TRY(read_tensor(self, entry, tensor));

  oxr_graph_scope *scope = &self->index.scopes.items[position];
  int known = oxr_map_get(&scope->names, tensor->name);
  if (known >= 0 && (oxr_is_weight(&self->index.symbols.items[known]) ||
                     self->index.symbols.items[known].producer >= 0))
    return OXR_FAIL(error, OXR_INVALID,
                    "the model has '%s' already; name the lightened model that this file is for",
                    tensor->name);
  OXR_TRY(oxr_map_put(arena, &scope->names, tensor->name, (int)self->index.symbols.count));
  OXR_PUSH(arena, self->index.symbols, (oxr_symbol){tensor->name, .initializer = tensor});
  if (node || scope->function)
    return add_constant(arena, &self->constants[position], node ? node : "", tensor);
  OXR_PUSH(arena, ((oxr_graph *)scope->graph)->initializers, *tensor);
  return OXR_OK;
}

static oxr_status restore_all(restorer *self, const char *path, size_t *count) {
  const oxr_task *task = self->task;
  oxr_storage *file;
  oxr_json root;
  OXR_TRY(oxr_storage_map_in(task->arena, path, &file, task->error));
  oxr_status status = oxr_json_read_file(task->arena, oxr_storage_span(file), &root, task->error);
  OXR_TRY(oxr_storage_verify(file, task->error));
  OXR_TRY(status);
  if (root.kind != OXR_JSON_OBJECT)
    return OXR_FAIL(task->error, OXR_INVALID, "it is no JSON object; lighten the model again");
  OXR_NEW(task->arena, self->constants, self->index.scopes.count);
  OXR_TRY(refill_all(self, &root));
  OXR_EACH (entry, root.children) OXR_TRY(restore(self, entry));
  *count = root.children.count;
  for (size_t i = 0; i < self->index.scopes.count; i++) {
    oxr_nodes *nodes = oxr_editable_nodes(&self->index.scopes.items[i]);
    if (!self->constants[i].count) continue;
    OXR_EACH (node, *nodes) OXR_PUSH(task->arena, self->constants[i], *node);
    *nodes = self->constants[i];
  }
  OXR_TRY(oxr_index_proto(task->arena, task->model, &self->proto, &self->index));
  OXR_EACH (symbol, self->index.symbols)
    if (oxr_is_undefined(symbol))
      return OXR_FAIL(task->error, OXR_INVALID,
                      "it lacks '%s', which the model reads; lighten the model again",
                      symbol->name);
  return OXR_OK;
}

static oxr_status take_places(restorer *self) {
  oxr_entries *metadata = &self->proto.metadata;
  const char *json = oxr_entry_value(metadata, OXR_PLACES_KEY);
  if (!json) return OXR_OK;
  size_t count = 0;
  OXR_EACH (entry, *metadata)
    if (!oxr_equal(entry->key, OXR_PLACES_KEY)) metadata->items[count++] = *entry;
  metadata->count = count;
  return oxr_blame(oxr_json_read(self->task->arena, (oxr_span){(const uint8_t *)json, strlen(json)},
                                 &self->places, self->task->error),
                   self->task->error, OXR_PLACES_KEY);
}

static oxr_status unlighten(const oxr_task *task) {
  const oxr_model *model = task->model;
  restorer self = {task};
  if (!model->path)
    return OXR_FAIL(task->error, OXR_INVALID,
                    "%s has no statistics beside it; load it from its path", model->label);
  const char *path = oxr_format(task->arena, "%s" OXR_STATS_ENDING, model->path),
             *label = oxr_format(task->arena, "%s" OXR_STATS_ENDING, model->label);
  OXR_NEED(path && label);
  OXR_TRY(oxr_spare_sources(&(oxr_sources){&(oxr_source){path, "the statistics"}, 1}, task->path,
                            task->error));
  size_t count = 0;
  OXR_TRY(oxr_copy_proto(task->arena, model, &self.proto, task->error));
  OXR_TRY(oxr_index_proto(task->arena, model, &self.proto, &self.index));
  OXR_TRY(oxr_blame(take_places(&self), task->error, model->label));
  OXR_TRY(oxr_blame(restore_all(&self, path, &count), task->error, label));
  OXR_TRY(oxr_check_room(task->arena, task->path, self.bytes, task->error));
  OXR_TRY(oxr_save_edit(task, &self.proto, OXR_INLINE_DATA, true));
  oxr_text text = {.arena = task->arena};
  oxr_text_add(&text, "%zu random weight%s of ", count, oxr_plural(count));
  oxr_text_size(&text, self.bytes);
  oxr_summarize_edit(task, &text);
  return OXR_OK;
}

oxr_status oxr_model_unlighten(const oxr_model *model, const char *path, const oxr_options *options,
                               oxr_report **report, oxr_error *error) {
  return oxr_do_task(unlighten, (oxr_task){model, NULL, path, options, error}, report);
}
