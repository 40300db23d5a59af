#include "api.h"

#include "base/text.h"
#include "os/library.h"
#include "os/path.h"

#include <stdlib.h>

/* Earlier releases number the element types in another way. */
enum { OLDEST_YEAR = 2025 };

/* By OpenVINO's numbers. Those that are packed, and strings, are left out. */
static const oxr_dtype TYPES[] = {
    [1] = OXR_BOOL,    [2] = OXR_BFLOAT16, [3] = OXR_FLOAT16, [4] = OXR_FLOAT32, [5] = OXR_FLOAT64,
    [7] = OXR_INT8,    [8] = OXR_INT16,    [9] = OXR_INT32,   [10] = OXR_INT64,  [16] = OXR_UINT8,
    [17] = OXR_UINT16, [18] = OXR_UINT32,  [19] = OXR_UINT64};

ov_api oxr_ov;

oxr_status oxr_load_openvino(oxr_arena *arena, const char *path, const char **version,
                             oxr_error *error) {
  oxr_os_library *library = oxr_os_load_library(path);
  if (!library && !oxr_os_folder_length(path))
    return OXR_FAIL(error, OXR_UNAVAILABLE, "--runtime openvino needs: pip install openvino");
  if (!library) return OXR_FAIL(error, OXR_UNAVAILABLE, "%s", oxr_os_library_error());
#define FIND(result, name, parameters)                                                             \
  if (!(*(void **)&oxr_ov.name = oxr_os_find_symbol(library, "ov_" #name)))                        \
    return OXR_FAIL(error, OXR_UNAVAILABLE, "%s: it lacks ov_%s", path, #name);
  OXR_OPENVINO_FUNCTIONS(FIND)
  ov_version found;
  OV_TRY(get_openvino_version(&found));
  OXR_NEED(*version = oxr_copy_text(arena, found.build, strcspn(found.build, "-")));
  if (strtol(*version, NULL, 10) >= OLDEST_YEAR) return OXR_OK;
  return OXR_FAIL(error, OXR_UNAVAILABLE,
                  "%s: OpenVINO %s is too old; pip install --upgrade openvino", path, *version);
}

/* Whether the line only says where in OpenVINO's source an exception passed. */
static bool is_location(const char *line, size_t length) {
  return !length || (line[length - 1] == ':' && oxr_bytes_contain(line, length, " src/"));
}

oxr_status oxr_ov_check(int status, oxr_error *error) {
  if (!status) return OXR_OK;
  const char *message = oxr_ov.get_last_err_msg();
  error->message[0] = 0;
  for (size_t length; message && *message; message += length + (message[length] != 0)) {
    length = strcspn(message, "\n");
    if (!is_location(message, length))
      oxr_error_set(error, "%s%s%.*s", error->message, *error->message ? " " : "", (int)length,
                    message);
  }
  if (!*error->message) oxr_error_set(error, "OpenVINO gives the status %d", status);
  return OXR_UNAVAILABLE;
}

oxr_status oxr_to_openvino(oxr_arena *arena, const oxr_tensor *tensor, void **value,
                           oxr_error *error) {
  size_t type = OXR_COUNT(TYPES) - 1;
  void *data;
  while (type && TYPES[type] != tensor->dtype) type--;
  if (!type)
    return OXR_FAIL(error, OXR_UNAVAILABLE, "it cannot be given a tensor of %s",
                    oxr_dtype_name(tensor->dtype));
  OV_TRY(
      tensor_create((int)type, (ov_shape){(int64_t)tensor->rank, (int64_t *)tensor->dims}, value));
  OXR_TRY(oxr_defer(arena, oxr_ov.tensor_free, *value));
  if (!tensor->size) return OXR_OK;
  OV_TRY(tensor_data(*value, &data));
  memcpy(data, tensor->data, tensor->size);
  return OXR_OK;
}

oxr_status oxr_from_openvino(oxr_arena *arena, void *value, oxr_tensor **tensor, oxr_error *error) {
  ov_shape shape = {0};
  int type;
  size_t size;
  void *data;
  OV_TRY(tensor_get_element_type(value, &type));
  OV_TRY(tensor_get_byte_size(value, &size));
  if (type < 0 || (size_t)type >= OXR_COUNT(TYPES) || !TYPES[type])
    return OXR_FAIL(error, OXR_UNAVAILABLE, "a result of its type %d cannot be read", type);
  /* The C API refuses to give a scalar's shape. */
  int status = oxr_ov.tensor_get_shape(value, &shape);
  if (8 * size != (size_t)oxr_dtype_of(TYPES[type])->bits) OXR_TRY(oxr_ov_check(status, error));
  *tensor = oxr_tensor_new(TYPES[type], (oxr_shape){(size_t)shape.rank, shape.dims});
  (void)oxr_ov.shape_free(&shape);
  OXR_TRY(oxr_tensor_keep(arena, *tensor));
  if (!size) return OXR_OK;
  OV_TRY(tensor_data(value, &data));
  memcpy((*tensor)->data, data, OXR_MIN(size, (*tensor)->size));
  return OXR_OK;
}
