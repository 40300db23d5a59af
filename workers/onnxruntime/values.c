/* Between the protocol's parcels and the runtime's values. */
#include "os/mapped_file.h"
#include "os/memory.h"
#include "tensor/maps.h"
#include "worker.h"

enum { CACHE_LINE = 64 };

/* The runtime numbers its element types as ONNX does, except for these, which it added in another
 * order. */
static const struct {
  oxr_dtype onnx;
  int runtime;
} RENUMBERED[] = {{OXR_UINT2, 24}, {OXR_INT2, 25}, {OXR_FLOAT8E8M0, 26}};

static int to_runtime(int64_t dtype) {
  for (size_t i = 0; i < OXR_COUNT(RENUMBERED); i++)
    if (RENUMBERED[i].onnx == dtype) return RENUMBERED[i].runtime;
  return (int)dtype;
}

static oxr_dtype from_runtime(int type) {
  for (size_t i = 0; i < OXR_COUNT(RENUMBERED); i++)
    if (RENUMBERED[i].runtime == type) return RENUMBERED[i].onnx;
  return (oxr_dtype)type;
}

/* Maps a parcel's bytes for this request only, so that the weights of earlier segments leave the
 * resident set. */
static oxr_status map_range(oxr_arena *arena, const oxr_parcel *parcel, uint8_t **data,
                            oxr_error *error) {
  oxr_os_mapped_range *range;
  OXR_NEW(arena, range, 1);
  oxr_os_error failure =
      oxr_os_map_range(parcel->file, (uint64_t)parcel->offset, (size_t)parcel->size, range);
  if (failure) return OXR_FAIL(error, OXR_IO, "cannot map %s: %s", parcel->file, strerror(failure));
  *data = (uint8_t *)range->data;
  return oxr_defer(arena, oxr_os_unmap_range, range);
}

/* Fills the strings one by one, because FillStringTensor would cut each at its first NUL. */
static oxr_status fill_strings(const oxr_parcel *parcel, uint8_t *data, ort_value *value,
                               oxr_error *error) {
  const oxr_tensor packed = {.data = data};
  for (size_t i = 0, offset = 0; offset < (size_t)parcel->size; i++) {
    oxr_span string = oxr_tensor_next_string(&packed, &offset);
    char *room;
    ORT_TRY(GetResizedStringTensorElementBuffer(value, i, string.size, &room));
    if (string.size) memcpy(room, string.data, string.size);
  }
  return OXR_OK;
}

oxr_status oxr_value_from_parcel(oxr_arena *arena, const oxr_parcel *parcel, bool aligned,
                                 ort_value **value, oxr_error *error) {
  uint8_t *data;
  if (parcel->file)
    OXR_TRY(map_range(arena, parcel, &data, error));
  else if (parcel->size <= OXR_SMALL_PARCEL)
    OXR_NEED(data = (uint8_t *)oxr_copy_text(arena, parcel->bytes.data, parcel->bytes.size));
  else
    OXR_NEED(data = oxr_allocator_range((uint64_t)parcel->offset, (size_t)parcel->size));
  if (aligned && parcel->size && (uintptr_t)data % CACHE_LINE) {
    void *copy = oxr_os_allocate_aligned(CACHE_LINE, (size_t)parcel->size);
    OXR_NEED(copy);
    data = memcpy(copy, data, (size_t)parcel->size);
    OXR_TRY(oxr_defer(arena, oxr_os_free_aligned, copy));
  }

  const oxr_integers *dims = &parcel->dims;
  if (!parcel->dtype) {
    ort_value **items;
    OXR_NEW(arena, items, parcel->items.count);
    for (size_t i = 0; i < parcel->items.count; i++)
      OXR_TRY(oxr_value_from_parcel(arena, &parcel->items.items[i], aligned, &items[i], error));
    ORT_TRY(CreateValue(items, parcel->items.count, ORT_SEQUENCE, value));
  } else if (parcel->dtype == OXR_STRING) {
    ORT_TRY(CreateTensorAsOrtValue(oxr_runtime.heap, dims->items, dims->count, OXR_STRING, value));
  } else {
    ORT_TRY(CreateTensorWithDataAsOrtValue(oxr_runtime.memory_info, data, (size_t)parcel->size,
                                           dims->items, dims->count, to_runtime(parcel->dtype),
                                           value));
  }
  OXR_TRY(oxr_defer(arena, oxr_runtime.api.ReleaseValue, *value));
  if (parcel->dtype == OXR_STRING) OXR_TRY(fill_strings(parcel, data, *value, error));
  if (!parcel->dtype || !parcel->items.count) return OXR_OK;
  ort_value *parts[] = {NULL, *value};
  OXR_TRY(oxr_value_from_parcel(arena, parcel->items.items, aligned, &parts[0], error));
  ORT_TRY(CreateValue(parts, OXR_COUNT(parts), ORT_MAP, value));
  return oxr_defer(arena, oxr_runtime.api.ReleaseValue, *value);
}

static oxr_status read_strings(oxr_arena *arena, ort_value *value, oxr_shape shape, size_t count,
                               oxr_span *bytes, oxr_error *error) {
  size_t size, *offsets;
  uint8_t *characters;
  oxr_span *strings;
  ORT_TRY(GetStringTensorDataLength(value, &size));
  OXR_NEW(arena, characters, size);
  OXR_NEW(arena, offsets, count + 1);
  OXR_NEW(arena, strings, count);
  ORT_TRY(GetStringTensorContent(value, characters, size, offsets, count));
  offsets[count] = size;
  for (size_t i = 0; i < count; i++)
    strings[i] = (oxr_span){characters + offsets[i], offsets[i + 1] - offsets[i]};
  oxr_tensor *packed = oxr_tensor_of_strings(shape, strings);
  OXR_TRY(oxr_tensor_keep(arena, packed));
  *bytes = (oxr_span){packed->data, packed->size};
  return OXR_OK;
}

static void put_bytes(oxr_parcel *parcel, oxr_span bytes) {
  parcel->size = (int64_t)bytes.size;
  if (bytes.size <= OXR_SMALL_PARCEL)
    parcel->bytes = bytes;
  else
    parcel->offset = (int64_t)oxr_allocator_hand_over(bytes.data, bytes.size);
}

/* Sets the parcel's type and shape, and finds its bytes. */
static oxr_status read_tensor(oxr_arena *arena, ort_value *value, oxr_parcel *parcel,
                              oxr_span *bytes, oxr_error *error) {
  void *info;
  int type;
  ORT_TRY(GetTensorTypeAndShape(value, &info));
  OXR_TRY(oxr_defer(arena, oxr_runtime.api.ReleaseTensorTypeAndShapeInfo, info));
  ORT_TRY(GetTensorElementType(info, &type));
  ORT_TRY(GetDimensionsCount(info, &parcel->dims.count));
  OXR_NEW(arena, parcel->dims.items, parcel->dims.count);
  ORT_TRY(GetDimensions(info, parcel->dims.items, parcel->dims.count));
  oxr_dtype dtype = from_runtime(type);
  oxr_shape shape = {parcel->dims.count, parcel->dims.items};
  size_t count;
  if (oxr_dtype_of(dtype)->family == OXR_FAMILY_NONE || !oxr_shape_count(shape, &count))
    return OXR_FAIL(error, OXR_INVALID,
                    "its result has a type or a shape that onnxray cannot hold");

  parcel->dtype = dtype;
  if (dtype == OXR_STRING) return read_strings(arena, value, shape, count, bytes, error);
  bytes->size = oxr_packed_size(dtype, count);
  ORT_TRY(GetTensorMutableData(value, (void **)&bytes->data));
  return OXR_OK;
}

static oxr_status item_of(oxr_arena *arena, ort_value *value, size_t index, ort_value **item,
                          oxr_error *error) {
  ORT_TRY(GetValue(value, (int)index, oxr_runtime.heap, item));
  return oxr_defer(arena, oxr_runtime.api.ReleaseValue, *item);
}

/* The runtime presents a map as these two tensors, in the order of its sorted keys. */
enum { KEYS, VALUES };

static oxr_status read_part(oxr_arena *arena, ort_value *map, size_t part, oxr_parcel *parcel,
                            oxr_span *bytes, oxr_error *error) {
  ort_value *tensor;
  OXR_TRY(item_of(arena, map, part, &tensor, error));
  return read_tensor(arena, tensor, parcel, bytes, error);
}

/* Appends the values of one map of a sequence, which must have these keys. */
static oxr_status append_row(oxr_arena *scratch, ort_value *sequence, size_t row, oxr_span keys,
                             oxr_text *table, oxr_error *error) {
  ort_value *map;
  oxr_parcel unused = {0};
  oxr_span bytes;
  OXR_TRY(item_of(scratch, sequence, row, &map, error));
  OXR_TRY(read_part(scratch, map, KEYS, &unused, &bytes, error));
  if (oxr_order_of_strings(bytes, keys))
    return OXR_FAIL(error, OXR_INVALID, "its maps have different keys, which onnxray cannot hold");
  OXR_TRY(read_part(scratch, map, VALUES, &unused, &bytes, error));
  oxr_text_bytes(table, bytes.data, bytes.size);
  return table->status;
}

/* Reads a map. If it is the first of a `sequence`, the parcel gets a row for each of those. */
static oxr_status read_maps(oxr_arena *arena, ort_value *map, ort_value *sequence,
                            oxr_parcel *parcel, oxr_error *error) {
  oxr_span keys, values;
  OXR_NEW(arena, parcel->items.items, parcel->items.count = 1);
  OXR_TRY(read_part(arena, map, KEYS, parcel->items.items, &keys, error));
  OXR_TRY(read_part(arena, map, VALUES, parcel, &values, error));
  if (sequence) {
    size_t rows;
    oxr_text table = {.arena = arena};
    ORT_TRY(GetValueCount(sequence, &rows));
    for (size_t row = 0; row < rows; row++) {
      oxr_arena scratch = {0};
      oxr_status status = append_row(&scratch, sequence, row, keys, &table, error);
      oxr_arena_free(&scratch);
      OXR_TRY(status);
    }
    values = (oxr_span){(const uint8_t *)table.data, table.size};
    parcel->dims = (oxr_integers){0};
    OXR_PUSH(arena, parcel->dims, (int64_t)rows);
    OXR_PUSH(arena, parcel->dims, parcel->items.items->dims.items[0]);
  }
  put_bytes(parcel->items.items, keys);
  put_bytes(parcel, values);
  return OXR_OK;
}

oxr_status oxr_parcel_from_value(oxr_arena *arena, ort_value *value, oxr_parcel *parcel,
                                 oxr_error *error) {
  int present = 0, kind;
  if (value) ORT_TRY(HasValue(value, &present));
  if (!present) return OXR_OK;
  ORT_TRY(GetValueType(value, &kind));
  if (kind == ORT_MAP) return read_maps(arena, value, NULL, parcel, error);
  if (kind != ORT_SEQUENCE) {
    oxr_span bytes;
    OXR_TRY(read_tensor(arena, value, parcel, &bytes, error));
    put_bytes(parcel, bytes);
    return OXR_OK;
  }
  ORT_TRY(GetValueCount(value, &parcel->items.count));
  OXR_NEW(arena, parcel->items.items, parcel->items.count);
  for (size_t i = 0; i < parcel->items.count; i++) {
    ort_value *item;
    OXR_TRY(item_of(arena, value, i, &item, error));
    ORT_TRY(GetValueType(item, &kind));
    if (kind == ORT_MAP) return read_maps(arena, item, value, parcel, error);
    OXR_TRY(oxr_parcel_from_value(arena, item, &parcel->items.items[i], error));
  }
  return OXR_OK;
}
