#include "format/npy.h"

#include "format/expansion.h"
#include "format/sniff.h"
#include "format/zip.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

/* NumPy's own limit. */
enum { LARGEST_HEADER = 10000 };

typedef struct layout {
  oxr_dtype dtype;
  char letter;
  size_t item_size, rank;
  bool big_endian, fortran;
  int64_t dims[OXR_MAX_RANK];
} layout;

/* Returns what follows `key` and its colon in the header, which is a Python dictionary. */
static const char *value_of(const char *header, const char *key) {
  const char *at = strstr(header, key);
  return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static oxr_status read_descriptor(const char *text, layout *array, oxr_error *error) {
  array->big_endian = *text == '>';
  if (*text && strchr("<>|=", *text)) text++;
  array->letter = *text;
  if (*text == 'O')
    return OXR_FAIL(
        error, OXR_INVALID,
        "it holds pickled Python objects; save plain arrays, as numpy.savez(path, **inputs) does");
  array->item_size =
      *text && isdigit((unsigned char)text[1]) ? strtoul(text + 1, NULL, 10) : SIZE_MAX;
  if (array->item_size < INT32_MAX) {
    char name[24];
    (void)snprintf(name, sizeof name, "%c%zu", *text, array->item_size);
    for (int dtype = 1; dtype < OXR_DTYPE_COUNT; dtype++)
      if (oxr_equal(oxr_dtype_of(dtype)->numpy, name)) array->dtype = (oxr_dtype)dtype;
    /* NumPy saves ml_dtypes' bfloat16 as two opaque bytes. */
    if (oxr_equal(name, "V2")) array->dtype = OXR_BFLOAT16;
    if ((*text == 'U' || *text == 'S') && array->item_size) array->dtype = OXR_STRING;
    if (*text == 'U') array->item_size *= 4;
  }
  return array->dtype
             ? OXR_OK
             : OXR_FAIL(error, OXR_INVALID,
                        "its NumPy type is none of ONNX's; save it as a plain numeric array");
}

static oxr_status read_header(oxr_arena *arena, oxr_span *bytes, layout *array, oxr_error *error) {
  if (!oxr_starts_with(*bytes, "\x93NUMPY") || bytes->size < 12)
    return OXR_FAIL(error, OXR_INVALID, "it is not a NumPy array; save it with numpy.save");
  if (bytes->data[6] < 1 || bytes->data[6] > 3 || bytes->data[7])
    return OXR_FAIL(error, OXR_INVALID, "its npy version, %d.%d, is unknown; upgrade onnxray",
                    bytes->data[6], bytes->data[7]);
  size_t start = bytes->data[6] == 1 ? 10 : 12, size = 0;
  memcpy(&size, bytes->data + 8, start - 8);
  if (size > bytes->size - start)
    return OXR_FAIL(error, OXR_INVALID, "it is truncated; save it again");
  if (size > LARGEST_HEADER)
    return OXR_FAIL(error, OXR_LIMIT,
                    "its header passes the limit of %d bytes; save it as a plain numeric array",
                    LARGEST_HEADER);
  const char *header = oxr_copy_text(arena, bytes->data + start, size);
  OXR_NEED(header);
  *bytes = (oxr_span){bytes->data + start + size, bytes->size - start - size};

  OXR_TRY(read_descriptor(value_of(header, "descr"), array, error));
  array->fortran = *value_of(header, "fortran_order") == 'T';
  const char *at = value_of(header, "shape");
  bool opened = *at == '(';
  for (at += opened; opened && isdigit((unsigned char)*at); at += strspn(at, "L, ")) {
    OXR_TRY(oxr_check_rank(array->rank + 1, error));
    char *end;
    array->dims[array->rank++] = strtoll(at, &end, 10);
    at = end;
  }
  return opened && *at == ')'
             ? OXR_OK
             : OXR_FAIL(error, OXR_INVALID, "its header has no valid shape; save it again");
}

/* Copies the elements into row-major order and little-endian. */
static void normalize(const layout *array, const uint8_t *from, size_t count, uint8_t *to) {
  size_t word = array->letter == 'U'   ? 4
                : array->letter == 'S' ? 1
                : array->letter == 'c' ? array->item_size / 2
                                       : array->item_size;
  for (size_t i = 0; i < count; i++) {
    size_t source = array->fortran ? 0 : i;
    for (size_t axis = array->rank, rest = i; array->fortran && axis-- > 0;) {
      size_t extent = (size_t)array->dims[axis];
      source = source * extent + rest % extent;
      rest /= extent;
    }
    for (size_t byte = 0; byte < array->item_size; byte++)
      *to++ = from[source * array->item_size + (array->big_endian ? byte ^ (word - 1) : byte)];
  }
}

static oxr_status read_strings(oxr_arena *arena, const layout *array, const uint8_t *data,
                               size_t count, oxr_tensor **tensor) {
  oxr_span *strings;
  OXR_NEW(arena, strings, count);
  for (size_t i = 0; i < count; i++) {
    oxr_span item = {data + i * array->item_size, array->item_size};
    while (item.size && !item.data[item.size - 1]) item.size--;
    if (array->letter == 'U') {
      oxr_text text = {.arena = arena};
      for (size_t at = 0; at < item.size; at += 4)
        oxr_text_character(&text, (uint32_t)oxr_load_bits(item.data + at, 32, 0));
      OXR_TRY(text.status);
      item = (oxr_span){(const uint8_t *)text.data, text.size};
    }
    strings[i] = item;
  }
  *tensor = oxr_tensor_of_strings((oxr_shape){array->rank, array->dims}, strings);
  return OXR_OK;
}

oxr_status oxr_npy_read(oxr_arena *arena, oxr_storage *storage, oxr_span bytes,
                        const oxr_tensor **tensor, oxr_error *error) {
  layout array = {0};
  OXR_TRY(read_header(arena, &bytes, &array, error));
  oxr_shape shape = {array.rank, array.dims};
  size_t count;
  if (!oxr_shape_count(shape, &count) || count > bytes.size / array.item_size)
    return OXR_FAIL(error, OXR_INVALID,
                    "it is truncated, with less data than its shape needs; save it again");
  bytes.size = count * array.item_size;
  if (array.dtype == OXR_STRING)
    OXR_TRY(
        oxr_check_expansion((double)count * sizeof(oxr_span), "its strings", "give fewer", error));
  if (array.fortran || array.big_endian) {
    OXR_NEED(storage = oxr_storage_new(bytes.size));
    OXR_TRY(oxr_defer(arena, oxr_storage_release, storage));
    normalize(&array, bytes.data, count, storage->data);
    bytes.data = storage->data;
  }
  oxr_tensor *result;
  OXR_TRY(array.dtype == OXR_STRING
              ? read_strings(arena, &array, bytes.data, count, &result)
              : oxr_tensor_view(array.dtype, shape, bytes, storage, &result, error));
  *tensor = result;
  return oxr_tensor_keep(arena, result);
}

/* Encodes strings as NumPy holds them: `*width` code points each. */
static oxr_status encode_strings(oxr_arena *arena, const oxr_tensor *tensor, size_t *width,
                                 oxr_span *data) {
  *width = 1;
  for (size_t i = 0, offset = 0; i < tensor->count; i++) {
    size_t size = oxr_tensor_next_string(tensor, &offset).size;
    *width = OXR_MAX(*width, size);
  }
  uint32_t *points = oxr_allocate(arena, tensor->count, *width * 4);
  OXR_NEED(points);
  for (size_t i = 0, offset = 0; i < tensor->count; i++) {
    oxr_span string = oxr_tensor_next_string(tensor, &offset);
    for (size_t at = 0, next = i * *width; at < string.size; next++) {
      size_t length =
          oxr_decode_character((const char *)string.data + at, string.size - at, &points[next]);
      if (!length) points[next] = 0xfffd;
      at += OXR_MAX(length, 1);
    }
  }
  *data = (oxr_span){(const uint8_t *)points, tensor->count * *width * 4};
  return OXR_OK;
}

oxr_status oxr_npy_encode(oxr_arena *arena, const oxr_tensor *tensor, oxr_span *header,
                          oxr_span *data) {
  enum { PREAMBLE = 10, ALIGNMENT = 64 };
  oxr_text text = {.arena = arena};
  oxr_text_bytes(&text, "\x93NUMPY\1\0\0\0", PREAMBLE);
  if (tensor->dtype == OXR_STRING) {
    size_t width = 0;
    OXR_TRY(encode_strings(arena, tensor, &width, data));
    oxr_text_add(&text, "{'descr': '<U%zu'", width);
  } else {
    if (!oxr_dtype_of(tensor->dtype)->numpy) {
      oxr_tensor *wide =
          oxr_tensor_convert(tensor, oxr_is_float(tensor->dtype) ? OXR_FLOAT32 : OXR_INT8);
      OXR_TRY(oxr_tensor_keep(arena, wide));
      tensor = wide;
    }
    *data = (oxr_span){tensor->data, tensor->size};
    oxr_text_add(&text, "{'descr': '<%s'", oxr_dtype_of(tensor->dtype)->numpy);
  }
  oxr_text_add(&text, ", 'fortran_order': False, 'shape': (");
  for (size_t i = 0; i < tensor->rank; i++) oxr_text_add(&text, "%" PRId64 ",", tensor->dims[i]);
  oxr_text_add(&text, "), }");
  oxr_text_add(&text, "%*s\n", (int)(ALIGNMENT - 1 - text.size % ALIGNMENT), "");
  OXR_TRY(text.status);
  oxr_store_bits(text.data + PREAMBLE - 2, 16, 0, text.size - PREAMBLE);
  *header = (oxr_span){(const uint8_t *)text.data, text.size};
  return OXR_OK;
}

oxr_status oxr_npz_read(oxr_arena *arena, oxr_storage *storage, oxr_tensor_set *set,
                        oxr_error *error) {
  oxr_zip_members members = {0};
  OXR_TRY(oxr_zip_list(arena, oxr_storage_span(storage), &members, error));
  OXR_EACH (member, members) {
    /* Archivers add folders, and macOS a second entry for each file. */
    if (oxr_ends_with(member->name, "/") || strstr(member->name, "__MACOSX/") == member->name)
      continue;
    oxr_storage *holder = storage;
    oxr_span bytes;
    const oxr_tensor *tensor = NULL;
    OXR_TRY(oxr_blame(oxr_zip_extract(arena, member, &holder, &bytes, error), error, member->name));
    OXR_TRY(oxr_blame(oxr_npy_read(arena, holder, bytes, &tensor, error), error, member->name));
    if (oxr_ends_with(member->name, ".npy")) member->name[strlen(member->name) - 4] = '\0';
    OXR_TRY(oxr_tensor_set_add(set, member->name, tensor, error));
  }
  return OXR_OK;
}

oxr_status oxr_npz_write(oxr_arena *arena, const oxr_tensor_set *set, oxr_output *output,
                         oxr_error *error) {
  oxr_zip_members members = {0};
  OXR_EACH (entry, set->entries) {
    oxr_span parts[2];
    char *name = oxr_format(arena, "%s.npy", entry->name);
    OXR_NEED(name);
    OXR_TRY(oxr_npy_encode(arena, entry->tensor, &parts[0], &parts[1]));
    OXR_TRY(oxr_zip_add(arena, output, &members, name, parts, 2, error));
  }
  oxr_zip_finish(output, &members);
  return OXR_OK;
}
