#include "tensor/maps.h"

#include "base/sort.h"

int oxr_order_of_strings(oxr_span left, oxr_span right) {
  size_t shared = OXR_MIN(left.size, right.size);
  int order = shared ? memcmp(left.data, right.data, shared) : 0;
  return order ? (order > 0) - (order < 0) : (left.size > right.size) - (left.size < right.size);
}

oxr_status oxr_list_strings(oxr_arena *arena, const oxr_tensor *tensor, oxr_span **strings) {
  OXR_NEW(arena, *strings, tensor->count);
  for (size_t i = 0, offset = 0; i < tensor->count; i++)
    (*strings)[i] = oxr_tensor_next_string(tensor, &offset);
  return OXR_OK;
}

oxr_status oxr_split_maps(oxr_arena *arena, const oxr_tensor *maps, const oxr_tensor **values,
                          const oxr_tensor **keys) {
  oxr_tensor *plain = oxr_tensor_retain(maps);
  oxr_status status = oxr_tensor_keep(arena, plain);
  oxr_error unused;
  *values = maps;
  *keys = maps->keys;
  if (status || !oxr_is_map(maps)) return status;
  OXR_TRY(oxr_tensor_view(maps->dtype, oxr_shape_of(maps), (oxr_span){maps->data, maps->size},
                          maps->storage, &plain, &unused));
  *values = plain;
  return oxr_tensor_keep(arena, plain);
}

typedef struct key_list {
  const oxr_tensor *tensor;
  oxr_span *strings; /* NULL for integers */
} key_list;

static int order_of_keys(const key_list *keys, size_t left, size_t right) {
  if (keys->strings) return oxr_order_of_strings(keys->strings[left], keys->strings[right]);
  int64_t a = (int64_t)oxr_load_bits(keys->tensor->data, 64, left),
          b = (int64_t)oxr_load_bits(keys->tensor->data, 64, right);
  return (a > b) - (a < b);
}

static int by_key_then_position(const void *left, const void *right, void *keys) {
  size_t a = *(const size_t *)left, b = *(const size_t *)right;
  int order = order_of_keys(keys, a, b);
  return order ? order : (a > b) - (a < b);
}

/* Copies the `count` columns at `positions` of a vector or a matrix. */
static oxr_status pick_columns(oxr_arena *arena, const oxr_tensor *source, const size_t *positions,
                               size_t count, oxr_tensor **picked) {
  size_t rows = source->rank == 2 ? (size_t)source->dims[0] : 1,
         width = (size_t)source->dims[source->rank - 1], size = oxr_packed_size(source->dtype, 1);
  const int64_t dims[] = {(int64_t)rows, (int64_t)count};
  const oxr_shape shape = {source->rank, dims + 2 - source->rank};
  if (source->dtype != OXR_STRING) {
    OXR_TRY(oxr_tensor_keep(arena, *picked = oxr_tensor_new(source->dtype, shape)));
    for (size_t i = 0; i < rows * count; i++)
      memcpy((*picked)->data + i * size,
             source->data + (i / count * width + positions[i % count]) * size, size);
    return OXR_OK;
  }
  oxr_span *all, *strings;
  OXR_TRY(oxr_list_strings(arena, source, &all));
  OXR_NEW(arena, strings, rows * count);
  for (size_t i = 0; i < rows * count; i++)
    strings[i] = all[i / count * width + positions[i % count]];
  return oxr_tensor_keep(arena, *picked = oxr_tensor_of_strings(shape, strings));
}

static oxr_status make_map(oxr_arena *arena, const oxr_tensor *keys, const oxr_tensor *values,
                           oxr_tensor **map) {
  key_list list = {keys};
  size_t *positions, count = 0;
  if (keys->dtype == OXR_STRING) OXR_TRY(oxr_list_strings(arena, keys, &list.strings));
  OXR_NEW(arena, positions, keys->count);
  for (size_t i = 0; i < keys->count; i++) positions[i] = i;
  oxr_sort_with(positions, keys->count, sizeof *positions, by_key_then_position, &list);
  for (size_t i = 0; i < keys->count; i++)
    if (i + 1 == keys->count || order_of_keys(&list, positions[i], positions[i + 1]))
      positions[count++] = positions[i];
  oxr_tensor *sorted, *columns;
  OXR_TRY(pick_columns(arena, keys, positions, count, &sorted));
  OXR_TRY(pick_columns(arena, values, positions, count, &columns));
  columns->keys = oxr_tensor_retain(sorted);
  *map = oxr_tensor_retain(columns);
  return OXR_OK;
}

oxr_status oxr_tensor_map(const oxr_tensor *keys, const oxr_tensor *values, oxr_tensor **map,
                          oxr_error *error) {
  *map = NULL;
  if (keys->rank != 1 || (keys->dtype != OXR_INT64 && keys->dtype != OXR_STRING))
    return OXR_FAIL(error, OXR_INVALID, "the keys of a map must be a vector of int64 or strings");
  if ((values->dtype != OXR_STRING && oxr_dtype_of(values->dtype)->bits < 8) || !values->rank ||
      values->rank > 2 || values->dims[values->rank - 1] != keys->dims[0])
    return OXR_FAIL(error, OXR_INVALID, "a map needs one number or string for each of its %zu keys",
                    keys->count);
  oxr_arena arena = {0};
  oxr_status status = make_map(&arena, keys, values, map);
  oxr_arena_free(&arena);
  return oxr_finish(status, error);
}

const oxr_tensor *oxr_tensor_keys(const oxr_tensor *tensor) { return tensor->keys; }
