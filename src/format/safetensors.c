#include "format/safetensors.h"

#include "format/expansion.h"
#include "format/json.h"
#include "tensor/describe.h"

/* The format's own limit. */
enum { LARGEST_HEADER = 100000000 };

static const char METADATA[] = "__metadata__";

bool oxr_is_safetensors(oxr_span bytes) {
  return bytes.size > 8 && bytes.data[8] == '{' &&
         oxr_load_bits(bytes.data, 64, 0) <= OXR_MAX(bytes.size, LARGEST_HEADER);
}

static oxr_status read_entry(oxr_arena *arena, const oxr_json *entry, oxr_storage *storage,
                             oxr_span data, oxr_tensor_set *set, oxr_error *error) {
  const oxr_json *type = oxr_json_member(entry, "dtype"), *shape = oxr_json_member(entry, "shape"),
                 *offsets = oxr_json_member(entry, "data_offsets");
  if (shape) OXR_TRY(oxr_check_rank(shape->children.count, error));
  int64_t dims[OXR_MAX_RANK], begin = 0, end = 0;
  bool valid = type && type->text && shape && shape->kind == OXR_JSON_ARRAY && offsets &&
               offsets->children.count == 2 &&
               oxr_json_count(&offsets->children.items[0], &begin) &&
               oxr_json_count(&offsets->children.items[1], &end) && begin <= end;
  for (size_t i = 0; valid && i < shape->children.count; i++)
    valid = oxr_json_count(&shape->children.items[i], &dims[i]);
  if (!valid)
    return OXR_FAIL(error, OXR_INVALID, "its entry in the header is invalid; save the file again");
  if ((uint64_t)end > data.size)
    return OXR_FAIL(error, OXR_INVALID, "the file is truncated; save it again");

  int dtype = OXR_DTYPE_COUNT - 1;
  while (dtype && !(oxr_dtype_of(dtype)->safetensors &&
                    oxr_equal(oxr_dtype_of(dtype)->safetensors, type->text)))
    dtype--;
  if (!dtype)
    return OXR_FAIL(error, OXR_INVALID, "the type %s is not supported; save it in another",
                    type->text);
  oxr_tensor *tensor;
  OXR_TRY(oxr_tensor_view((oxr_dtype)dtype, (oxr_shape){shape->children.count, dims},
                          (oxr_span){data.data + begin, (size_t)(end - begin)}, storage, &tensor,
                          error));
  OXR_TRY(oxr_tensor_keep(arena, tensor));
  return oxr_tensor_set_add(set, entry->key, tensor, error);
}

oxr_status oxr_safetensors_read(oxr_arena *arena, oxr_storage *storage, oxr_tensor_set *set,
                                oxr_error *error) {
  size_t size = oxr_load_bits(storage->data, 64, 0);
  if (size > LARGEST_HEADER)
    return OXR_FAIL(error, OXR_LIMIT, "its header passes the limit of %d MB; split the file",
                    LARGEST_HEADER / 1000000);
  if (size > storage->size - 8)
    return OXR_FAIL(error, OXR_INVALID, "the file is truncated; save it again");
  oxr_json header;
  OXR_TRY(oxr_blame(oxr_json_read(arena, (oxr_span){storage->data + 8, size}, &header, error),
                    error, "the header is damaged"));
  oxr_span data = {storage->data + 8 + size, storage->size - 8 - size};
  size_t claimed = 0;
  OXR_EACH (entry, header.children) {
    if (oxr_equal(entry->key, METADATA)) continue;
    OXR_TRY(oxr_blame(read_entry(arena, entry, storage, data, set, error), error, entry->key));
    claimed += set->entries.items[set->entries.count - 1].tensor->size;
    if (claimed > data.size)
      return OXR_FAIL(error, OXR_LIMIT,
                      "its tensors overlap, and pass the limit of the file's size; save it again");
  }
  return OXR_OK;
}

oxr_status oxr_safetensors_write(oxr_arena *arena, const oxr_tensor_set *set, oxr_output *output,
                                 oxr_error *error) {
  oxr_text header = {.arena = arena};
  size_t offset = 0;
  oxr_text_add(&header, "{");
  OXR_EACH (entry, set->entries) {
    const oxr_dtype_facts *type = oxr_dtype_of(entry->tensor->dtype);
    if (!type->safetensors)
      return OXR_FAIL(error, OXR_INVALID, "'%s' is %s, which safetensors cannot hold; write .npz",
                      entry->name, type->name);
    if (entry->tensor->count * (size_t)type->bits % 8)
      return OXR_FAIL(error, OXR_INVALID,
                      "'%s' ends in half a byte, which safetensors cannot hold; write .npz",
                      entry->name);
    if (oxr_equal(entry->name, METADATA))
      return OXR_FAIL(error, OXR_INVALID, "safetensors reserves the name '%s'; write .npz",
                      METADATA);
    if (entry != set->entries.items) oxr_text_add(&header, ",");
    oxr_text_json(&header, entry->name);
    oxr_text_add(&header, ":{\"dtype\":\"%s\",\"shape\":", type->safetensors);
    oxr_text_shape(&header, oxr_shape_of(entry->tensor));
    oxr_text_add(&header, ",\"data_offsets\":[%zu,%zu]}", offset, offset + entry->tensor->size);
    offset += entry->tensor->size;
  }
  oxr_text_add(&header, "}%*s", (int)(7 - header.size % 8), "");
  OXR_TRY(header.status);
  uint64_t size = header.size;
  oxr_output_write(output, &size, sizeof size);
  oxr_output_write(output, header.data, header.size);
  OXR_EACH (entry, set->entries) oxr_output_write(output, entry->tensor->data, entry->tensor->size);
  return OXR_OK;
}
