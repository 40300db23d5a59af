#include "data/map_inputs.h"

#include "graph/attributes.h"
#include "tensor/maps.h"

enum { USUAL_KEYS = 3 };

bool oxr_fits_map(const oxr_type *declared, const oxr_tensor *tensor) {
  const oxr_tensor_type *values = oxr_map_values(declared);
  return values && oxr_is_map(tensor) && tensor->rank == 1 && values->dtype == tensor->dtype &&
         declared->map->key == tensor->keys->dtype;
}

/* Python's numbers have no width, and its empty dictionary has no types at all. */
static oxr_status retype(oxr_arena *arena, const oxr_type *declared, const oxr_tensor **tensor) {
  oxr_dtype dtype = (oxr_dtype)oxr_map_values(declared)->dtype, key = (oxr_dtype)declared->map->key;
  const oxr_tensor *map = *tensor;
  bool is_empty = !map->count && map->rank == 1 && (key == OXR_STRING || key == OXR_INT64) &&
                  (dtype == OXR_STRING || oxr_is_real(dtype));
  if (!oxr_is_map(map) || !(is_empty || (oxr_is_float(dtype) && oxr_is_real(map->dtype))))
    return OXR_OK;
  oxr_tensor *result =
      is_empty ? oxr_tensor_new(dtype, oxr_shape_of(map)) : oxr_tensor_convert(map, dtype);
  OXR_TRY(oxr_tensor_keep(arena, result));
  if (is_empty) OXR_NEED(result->keys = oxr_tensor_new(key, oxr_shape_of(map)));
  *tensor = result;
  return OXR_OK;
}

/* Finds the entry of an input: the one of its name, or an only one that has none. */
static int entry_of(const oxr_tensor_set *set, const char *name) {
  return set->entries.count == 1 && !*set->entries.items->name ? 0
                                                               : oxr_map_get(&set->positions, name);
}

oxr_status oxr_prepare_map_inputs(oxr_arena *arena, const oxr_program *program,
                                  const oxr_tensor_set **given, oxr_error *error) {
  const oxr_tensor_set *old = *given;
  const oxr_tensor **tensors = NULL; /* for each entry; NULL for keys that are now in their map */
  OXR_EACH (input, program->inputs) {
    const oxr_value *value = oxr_value_at(program, *input);
    int own = oxr_map_values(value->declared) ? entry_of(old, value->name) : -1;
    if (own < 0) continue;
    if (!tensors) {
      OXR_NEW(arena, tensors, old->entries.count);
      for (size_t i = 0; i < old->entries.count; i++) tensors[i] = old->entries.items[i].tensor;
    }
    const char *name = oxr_format(arena, "%s" OXR_KEYS_SUFFIX, value->name);
    OXR_NEED(name);
    int keys = oxr_map_get(&old->positions, name);
    if (keys >= 0 && tensors[keys] && tensors[own]) {
      oxr_tensor *map;
      OXR_TRY(oxr_blame(oxr_tensor_map(tensors[keys], tensors[own], &map, error), error, name));
      OXR_TRY(oxr_tensor_keep(arena, map));
      tensors[own] = map;
      tensors[keys] = NULL;
    }
    if (tensors[own] && !oxr_is_map(tensors[own]))
      return OXR_FAIL(error, OXR_INVALID, "%s: '%s' is a map; give its keys as '%s'",
                      old->last_file ? old->last_file : "inputs", value->name, name);
    if (tensors[own]) OXR_TRY(retype(arena, value->declared, &tensors[own]));
  }
  if (!tensors) return OXR_OK;
  oxr_tensor_set *set;
  OXR_TRY(oxr_tensor_set_in(arena, &set));
  for (size_t i = 0; i < old->entries.count; i++) {
    if (!tensors[i]) continue;
    OXR_TRY(oxr_tensor_set_add(set, old->entries.items[i].name, tensors[i], error));
    set->entries.items[set->entries.count - 1].file = old->entries.items[i].file;
  }
  set->last_file = old->last_file;
  *given = set;
  return OXR_OK;
}

static oxr_status count_up(oxr_arena *arena, int64_t count, const oxr_tensor **numbers) {
  oxr_tensor *tensor = oxr_tensor_new(OXR_INT64, (oxr_shape){1, &count});
  OXR_TRY(oxr_tensor_keep(arena, tensor));
  for (size_t i = 0; i < tensor->count; i++) oxr_store_bits(tensor->data, 64, i, i);
  *numbers = tensor;
  return OXR_OK;
}

oxr_status oxr_read_vocabulary(oxr_arena *arena, const oxr_program *program, const oxr_step *step,
                               const oxr_tensor **places) {
  const oxr_tensor *keys, *columns;
  oxr_tensor *map = NULL;
  oxr_error ignored;
  oxr_status status = oxr_read_attribute(arena, program->flat->model, step->node,
                                         "string_vocabulary int64_vocabulary", &keys, &ignored);
  if (!status && keys) {
    OXR_TRY(count_up(arena, (int64_t)keys->count, &columns));
    status = oxr_tensor_map(keys, columns, &map, &ignored);
  }
  *places = map;
  return map ? oxr_tensor_keep(arena, map) : oxr_is_refusal(status) ? OXR_OK : status;
}

oxr_status oxr_usual_keys(oxr_arena *arena, const oxr_program *program, int input,
                          const oxr_tensor **keys) {
  const oxr_value *value = oxr_value_at(program, input);
  int64_t count = USUAL_KEYS;
  *keys = NULL;
  OXR_EACH (consumer, value->consumers) {
    const oxr_step *step = &program->steps.items[*consumer];
    const oxr_tensor *places;
    OXR_TRY(oxr_read_vocabulary(arena, program, step, &places));
    if (places && places->keys->dtype == value->declared->map->key) *keys = places->keys;
    count = OXR_MIN(count, OXR_MAX(oxr_int_attribute(step->node, "max_map", count), 1));
  }
  return *keys || value->declared->map->key != OXR_INT64 ? OXR_OK : count_up(arena, count, keys);
}
