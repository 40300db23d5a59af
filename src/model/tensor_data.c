/* Between the ways in which a model stores values, and tensors. */
#include "format/expansion.h"
#include "model/model.h"

enum {
  FLOAT_DATA = 4,
  INT32_DATA = 5,
  STRING_DATA = 6,
  INT64_DATA = 7,
  DOUBLE_DATA = 10,
  UINT64_DATA = 11
};

bool oxr_is_data_field(uint32_t number) {
  return (number >= FLOAT_DATA && number <= INT64_DATA) || number == DOUBLE_DATA ||
         number == UINT64_DATA;
}

static uint32_t data_field(oxr_dtype dtype) {
  switch (dtype) {
  case OXR_FLOAT32:
  case OXR_COMPLEX64: return FLOAT_DATA;
  case OXR_FLOAT64:
  case OXR_COMPLEX128: return DOUBLE_DATA;
  case OXR_STRING: return STRING_DATA;
  case OXR_INT64: return INT64_DATA;
  case OXR_UINT32:
  case OXR_UINT64: return UINT64_DATA;
  default: return INT32_DATA;
  }
}

static oxr_shape shape_in(const oxr_integers *dims) {
  return (oxr_shape){dims->count, dims->items};
}

static oxr_status wrong_count(oxr_error *error) {
  return OXR_FAIL(error, OXR_INVALID, "its data does not fill its shape; export the model again");
}

static bool unpack_varints(const oxr_initializer *initializer, oxr_tensor *tensor) {
  int bits = oxr_dtype_of(tensor->dtype)->bits;
  size_t wanted = tensor->count, stored = 0;
  /* An entry holds a whole byte of 4-bit or 2-bit elements. */
  if (bits <= 4) {
    bits = 8;
    wanted = tensor->size;
  }
  OXR_EACH (field, initializer->message.unknown) {
    for (oxr_span rest = field->payload; field->number == data_field(tensor->dtype) && rest.size;) {
      uint64_t value;
      if (stored == wanted || !oxr_take_varint(&rest, &value)) return false;
      oxr_store_bits(tensor->data, bits, stored++, value);
    }
  }
  return stored == wanted;
}

static oxr_status typed_tensor(oxr_arena *arena, const oxr_initializer *initializer, size_t count,
                               oxr_storage *storage, oxr_tensor **tensor, oxr_error *error) {
  oxr_dtype dtype = (oxr_dtype)initializer->dtype;
  oxr_shape shape = shape_in(&initializer->dims);
  uint32_t number = data_field(dtype);
  OXR_VECTOR(oxr_span) pieces = {0};
  size_t size = 0;
  OXR_EACH (field, initializer->message.unknown) {
    if (field->number != number) continue;
    OXR_PUSH(arena, pieces, field->payload);
    size += field->payload.size;
  }
  if (dtype == OXR_STRING) {
    if (pieces.count != count) return wrong_count(error);
    OXR_NEED(*tensor = oxr_tensor_of_strings(shape, pieces.items));
    return OXR_OK;
  }
  bool fixed_width = number == FLOAT_DATA || number == DOUBLE_DATA;
  if (fixed_width ? size != oxr_packed_size(dtype, count) : size < count / 4)
    return wrong_count(error);
  if (fixed_width && pieces.count == 1)
    return oxr_tensor_view(dtype, shape, pieces.items[0], storage, tensor, error);

  oxr_tensor *result = oxr_tensor_new(dtype, shape);
  OXR_TRY(oxr_tensor_keep(arena, result));
  if (!fixed_width && !unpack_varints(initializer, result)) return wrong_count(error);
  for (size_t i = 0, at = 0; fixed_width && i < pieces.count; at += pieces.items[i++].size)
    memcpy(result->data + at, pieces.items[i].data, pieces.items[i].size);
  *tensor = oxr_tensor_retain(result);
  return OXR_OK;
}

oxr_status oxr_inline_tensor(const oxr_initializer *initializer, oxr_storage *storage,
                             oxr_tensor **tensor, oxr_error *error) {
  size_t count;
  *tensor = NULL;
  if (oxr_dtype_of(initializer->dtype)->family == OXR_FAMILY_NONE)
    return OXR_FAIL(error, OXR_INVALID, "its element type, %d, is unknown; upgrade onnxray",
                    (int)initializer->dtype);
  OXR_TRY(oxr_check_rank(initializer->dims.count, error));
  if (!oxr_shape_count(shape_in(&initializer->dims), &count)) return wrong_count(error);
  if (initializer->raw_data.size && initializer->dtype != OXR_STRING)
    return oxr_tensor_view((oxr_dtype)initializer->dtype, shape_in(&initializer->dims),
                           initializer->raw_data, storage, tensor, error);
  oxr_arena arena = {0};
  oxr_status status = typed_tensor(&arena, initializer, count, storage, tensor, error);
  oxr_arena_free(&arena);
  return status;
}

static oxr_status external_tensor(const oxr_model *model, const oxr_initializer *initializer,
                                  oxr_tensor **tensor, oxr_error *error) {
  oxr_initializer resolved = *initializer;
  oxr_storage *file;
  OXR_TRY(oxr_external_bytes(model, initializer, &file, &resolved.raw_data, error));
  resolved.message = (oxr_message){0};
  return oxr_inline_tensor(&resolved, file, tensor, error);
}

static oxr_status blame_tensor(oxr_status status, const oxr_model *model,
                               const oxr_initializer *initializer, oxr_error *error) {
  if (status && status != OXR_NO_MEMORY)
    oxr_error_set(error, "%s: tensor '%s': %s", model->label,
                  initializer && initializer->name ? initializer->name : "", error->message);
  return status;
}

oxr_status oxr_model_tensor(const oxr_model *model, const oxr_initializer *initializer,
                            oxr_tensor **tensor, oxr_error *error) {
  *tensor = oxr_tensor_retain(initializer->loaded);
  if (*tensor) return OXR_OK;
  return blame_tensor(initializer->is_external
                          ? external_tensor(model, initializer, tensor, error)
                          : oxr_inline_tensor(initializer, model->storage, tensor, error),
                      model, initializer, error);
}

static oxr_status misplaced(oxr_error *error) {
  return OXR_FAIL(error, OXR_INVALID,
                  "its sparse values and indices do not fit its shape; export the model again");
}

/* Finds the position of one sparse value. Indices are flat, or one row of coordinates for each
 * value. */
static bool find_place(const oxr_tensor *indices, size_t value, oxr_shape shape, size_t count,
                       size_t *place) {
  size_t width = indices->rank == 2 ? shape.rank : 1;
  *place = 0;
  for (size_t axis = 0; axis < width; axis++) {
    size_t extent = indices->rank == 2 ? (size_t)shape.dims[axis] : count;
    double index = oxr_tensor_at(indices, value * width + axis);
    if (index < 0 || index >= (double)extent) return false;
    *place = *place * extent + (size_t)index;
  }
  return true;
}

static oxr_status scatter(oxr_arena *arena, const oxr_tensor *values, const oxr_tensor *indices,
                          oxr_shape shape, oxr_tensor **tensor, oxr_error *error) {
  size_t count, filled = values->count, item = oxr_packed_size(values->dtype, 1);
  if (!oxr_shape_count(shape, &count) ||
      (filled && (!indices || !oxr_is_integer(indices->dtype) ||
                  indices->count != filled * (indices->rank == 2 ? shape.rank : 1))))
    return misplaced(error);
  int bits = oxr_dtype_of(values->dtype)->bits;
  oxr_span *strings = NULL;
  oxr_tensor *dense = NULL;
  if (values->dtype == OXR_STRING)
    OXR_NEW(arena, strings, count);
  else
    OXR_TRY(oxr_tensor_keep(arena, dense = oxr_tensor_new(values->dtype, shape)));
  for (size_t i = 0, offset = 0, place; i < filled; i++) {
    if (!find_place(indices, i, shape, count, &place)) return misplaced(error);
    if (strings)
      strings[place] = oxr_tensor_next_string(values, &offset);
    else if (bits < 8)
      oxr_store_bits(dense->data, bits, place, oxr_load_bits(values->data, bits, i));
    else
      memcpy(dense->data + place * item, values->data + i * item, item);
  }
  OXR_NEED(*tensor = strings ? oxr_tensor_of_strings(shape, strings) : oxr_tensor_retain(dense));
  return OXR_OK;
}

double oxr_dense_size(const oxr_sparse *sparse) {
  int64_t dtype = sparse->values ? sparse->values->dtype : OXR_UNDEFINED;
  double size = dtype == OXR_STRING ? sizeof(oxr_span) : oxr_dtype_of(dtype)->bits / 8.0;
  for (size_t i = 0; i < sparse->dims.count; i++) {
    if (sparse->dims.items[i] <= 0 || !size) return 0;
    size *= (double)sparse->dims.items[i];
  }
  return size;
}

static oxr_status check_sparse(const oxr_model *model, const oxr_sparse *sparse, oxr_error *error) {
  if (!sparse->values) return misplaced(error);
  OXR_TRY(oxr_check_rank(sparse->dims.count, error));
  double size = oxr_dense_size(sparse);
  return oxr_check_expansion(OXR_MAX(size, model->dense_size), "making the sparse tensors dense",
                             "check their shapes", error);
}

oxr_status oxr_model_dense_tensor(const oxr_model *model, const oxr_sparse *sparse,
                                  oxr_tensor **tensor, oxr_error *error) {
  *tensor = NULL;
  OXR_TRY(blame_tensor(check_sparse(model, sparse, error), model, sparse->values, error));
  oxr_arena arena = {0};
  oxr_tensor *values, *indices = NULL;
  oxr_status status = oxr_model_tensor(model, sparse->values, &values, error);
  if (!status && sparse->indices)
    status = oxr_model_tensor(model, sparse->indices, &indices, error);
  if (!status)
    status = blame_tensor(scatter(&arena, values, indices, shape_in(&sparse->dims), tensor, error),
                          model, sparse->values, error);
  oxr_tensor_release(values);
  oxr_tensor_release(indices);
  oxr_arena_free(&arena);
  return status;
}

oxr_status oxr_attribute_tensor(const oxr_model *model, const oxr_attribute *attribute,
                                oxr_tensor **tensor, oxr_error *error) {
  *tensor = NULL;
  if (attribute->t) return oxr_model_tensor(model, attribute->t, tensor, error);
  if (attribute->sparse) return oxr_model_dense_tensor(model, attribute->sparse, tensor, error);
  const struct {
    oxr_dtype dtype;
    const void *items;
    size_t count;
  } forms[] = {
      [OXR_ATTRIBUTE_FLOAT] = {OXR_FLOAT32, &attribute->f, 1},
      [OXR_ATTRIBUTE_INT] = {OXR_INT64, &attribute->i, 1},
      [OXR_ATTRIBUTE_STRING] = {OXR_STRING, &attribute->s, 1},
      [OXR_ATTRIBUTE_FLOATS] = {OXR_FLOAT32, attribute->floats.items, attribute->floats.count},
      [OXR_ATTRIBUTE_INTS] = {OXR_INT64, attribute->ints.items, attribute->ints.count},
      [OXR_ATTRIBUTE_STRINGS] = {OXR_STRING, attribute->strings.items, attribute->strings.count},
  };
  uint64_t type = (uint64_t)attribute->type;
  if (type >= OXR_COUNT(forms) || !forms[type].dtype) return OXR_OK;
  int64_t length = (int64_t)forms[type].count;
  oxr_shape shape = {type >= OXR_ATTRIBUTE_FLOATS, &length};
  bool strings = forms[type].dtype == OXR_STRING;
  OXR_NEED(*tensor = strings ? oxr_tensor_of_strings(shape, forms[type].items)
                             : oxr_tensor_new(forms[type].dtype, shape));
  if (!strings && length) memcpy((*tensor)->data, forms[type].items, (*tensor)->size);
  return OXR_OK;
}

oxr_status oxr_make_initializer(oxr_arena *arena, const char *name, const oxr_tensor *tensor,
                                oxr_initializer *initializer) {
  *initializer = (oxr_initializer){.name = name,
                                   .dims = {(int64_t *)tensor->dims, tensor->rank},
                                   .dtype = tensor->dtype,
                                   .loaded = tensor};
  if (tensor->dtype != OXR_STRING) {
    initializer->raw_data = (oxr_span){tensor->data, tensor->size};
    return OXR_OK;
  }
  for (size_t i = 0, offset = 0; i < tensor->count; i++)
    OXR_PUSH(arena, initializer->message.unknown,
             (oxr_raw_field){STRING_DATA, OXR_WIRE_BYTES, oxr_tensor_next_string(tensor, &offset)});
  return OXR_OK;
}
