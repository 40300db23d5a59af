/* The rules for types, tensors, attributes and text. */
#include "jobs/check/validity.h"

#include <inttypes.h>

/* Numbers of protobuf fields that the library keeps among a message's unknown fields. */
enum { SEGMENT = 3, OPAQUE_TYPE = 7, TYPE_PROTO = 14, TYPE_PROTOS = 15 };
enum { FLOAT_DATA = 4, INT32_DATA, STRING_DATA, INT64_DATA, DOUBLE_DATA = 10, UINT64_DATA };
/* The bits of an attribute's fields `f`, `i` and `type`. */
enum { HAS_FLOAT = 1U << 2, HAS_INT = 1U << 3, HAS_TYPE = 1U << 20 };

/* The IR version that brought each of the later element types. */
static const int FIRST_IR[OXR_DTYPE_COUNT] = {
    [OXR_BFLOAT16] = 4,   [OXR_FLOAT8E4M3FN] = 9,   [OXR_FLOAT8E4M3FNUZ] = 9,
    [OXR_FLOAT8E5M2] = 9, [OXR_FLOAT8E5M2FNUZ] = 9, [OXR_UINT4] = 10,
    [OXR_INT4] = 10,      [OXR_FLOAT4E2M1] = 11,    [OXR_FLOAT8E8M0] = 12,
    [OXR_UINT2] = 13,     [OXR_INT2] = 13,          [OXR_FLOAT6E2M3] = 14,
    [OXR_FLOAT6E3M2] = 14};

static bool is_known(int64_t dtype) { return dtype >= 0 && dtype < OXR_DTYPE_COUNT; }

static oxr_status validate_dtype(oxr_validator *self, int64_t dtype, const char *name) {
  int64_t version = self->proto->ir_version;
  /* A later version may have more types. */
  OXR_REQUIRE(self, is_known(dtype) || version > FIRST_IR[OXR_DTYPE_COUNT - 1],
              "'%s' has the element type %" PRId64 ", which does not exist", name, dtype);
  OXR_REQUIRE(self, !is_known(dtype) || version >= FIRST_IR[dtype],
              "'%s' is %s, which needs IR version %d; the file has %" PRId64, name,
              oxr_dtype_of(dtype)->name, FIRST_IR[dtype], version);
  return OXR_OK;
}

oxr_status oxr_validate_type(oxr_validator *self, const oxr_type *type, const char *name) {
  if (!type) return OXR_OK;
  if (type->tensor) return validate_dtype(self, type->tensor->dtype, name);
  if (type->sparse) return validate_dtype(self, type->sparse->dtype, name);
  if (type->sequence) return oxr_validate_type(self, type->sequence->item, name);
  if (type->optional) return oxr_validate_type(self, type->optional->item, name);
  return type->map ? oxr_validate_type(self, type->map->value, name) : OXR_OK;
}

static bool has_element_type(const oxr_type *type) {
  if (type->tensor) return type->tensor->dtype;
  if (type->sparse) return type->sparse->dtype;
  if (type->sequence) return type->sequence->item;
  if (type->optional) return type->optional->item;
  if (type->map) return type->map->key && type->map->value;
  return oxr_unknown_field(&type->message, OPAQUE_TYPE);
}

oxr_status oxr_validate_interface(oxr_validator *self, const oxr_value_info *info, bool is_input) {
  const char *name = oxr_or_empty(info->name);
  const oxr_type *type = info->type;
  if (!type || !has_element_type(type))
    return is_input ? oxr_violate(self, OXR_MALFORMED, "the input '%s' has no type", name)
                    : oxr_violate(self, OXR_TOLERATED, "the output '%s' has no type", name);
  const oxr_tensor_type *tensor = type->tensor ? type->tensor : type->sparse;
  if (!tensor || tensor->shape) return OXR_OK;
  return oxr_violate(self, OXR_TOLERATED, "the %s '%s' has no shape", is_input ? "input" : "output",
                     name);
}

static size_t count_values(const oxr_raw_field *field) {
  if (field->number == STRING_DATA) return 1;
  if (field->number == FLOAT_DATA) return field->payload.size / sizeof(float);
  if (field->number == DOUBLE_DATA) return field->payload.size / sizeof(double);
  size_t varints = 0;
  for (size_t i = 0; i < field->payload.size; i++) varints += field->payload.data[i] < 0x80;
  return varints;
}

/* Returns the field that holds values of this type, and changes `*count` to the fewest entries that
 * so many values take. */
static uint32_t typed_field(int64_t dtype, size_t *count) {
  size_t bits = (size_t)oxr_dtype_of(dtype)->bits;
  if (dtype == OXR_COMPLEX64 || dtype == OXR_COMPLEX128) *count *= 2;
  if (bits == 2 || bits == 4) *count = (*count + 32 / bits - 1) / (32 / bits);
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

oxr_status oxr_validate_tensor(oxr_validator *self, const oxr_initializer *tensor) {
  const char *name = oxr_or_empty(tensor->name);
  OXR_REQUIRE(self, tensor->dtype, "the tensor '%s' has no element type", name);
  OXR_TRY(validate_dtype(self, tensor->dtype, name));
  bool negative = false;
  OXR_EACH (dim, tensor->dims) negative |= *dim < 0;
  OXR_REQUIRE(self, !negative, "the tensor '%s' has a negative size", name);
  size_t count, stored[UINT64_DATA + 1] = {0}, fields = tensor->raw_data.size > 0;
  if (!tensor->dtype || !is_known(tensor->dtype) || oxr_unknown_field(&tensor->message, SEGMENT) ||
      !oxr_shape_count((oxr_shape){tensor->dims.count, tensor->dims.items}, &count))
    return OXR_OK;
  OXR_EACH (field, tensor->message.unknown)
    if (oxr_is_data_field(field->number)) stored[field->number] += count_values(field);
  for (size_t i = 0; i < OXR_COUNT(stored); i++) fields += stored[i] > 0;
  bool external = tensor->is_external == 1, raw = tensor->raw_data.size;
  OXR_REQUIRE(self, fields + external <= 1, "the tensor '%s' stores its values twice", name);
  OXR_REQUIRE(self, tensor->dtype != OXR_STRING || !(external || raw),
              "the tensor '%s' stores strings as raw bytes", name);
  if (external) return OXR_OK;
  size_t needed = count;
  uint32_t number = typed_field(tensor->dtype, &needed);
  OXR_REQUIRE(self,
              !count ? !fields
              : raw  ? tensor->raw_data.size >= oxr_initializer_size(tensor)
                     : stored[number] >= needed,
              "the values of the tensor '%s' do not fit its type and shape", name);
  return OXR_OK;
}

/* Whether sparse indices are ascending and in range. They are flat, or one row of coordinates for
 * each value. */
static bool ascend_within(const oxr_tensor *indices, const oxr_integers *dims) {
  double previous = -1, size = 1;
  size_t width = indices->rank == 2 ? dims->count : 1;
  OXR_EACH (dim, *dims) size *= (double)*dim;
  for (size_t row = 0; row < indices->count; row += width) {
    double place = 0;
    for (size_t axis = 0; axis < width; axis++) {
      double index = oxr_tensor_at(indices, row + axis),
             extent = indices->rank == 2 ? (double)dims->items[axis] : size;
      if (index < 0 || index >= extent) return false;
      place = place * extent + index;
    }
    if (place <= previous) return false;
    previous = place;
  }
  return true;
}

oxr_status oxr_validate_sparse(oxr_validator *self, const oxr_sparse *sparse) {
  const oxr_initializer *values = sparse->values, *indices = sparse->indices;
  const char *name = oxr_or_empty(values ? values->name : NULL);
  if (values) OXR_TRY(oxr_validate_tensor(self, values));
  if (indices) OXR_TRY(oxr_validate_tensor(self, indices));
  bool fits = values && values->dims.count == 1 && sparse->dims.count;
  OXR_EACH (dim, sparse->dims) fits &= *dim > 0;
  if (fits && !indices) fits = !*values->dims.items;
  if (fits && indices)
    fits = indices->dtype == OXR_INT64 &&
           (indices->dims.count == 1 ||
            (indices->dims.count == 2 && indices->dims.items[1] == (int64_t)sparse->dims.count)) &&
           *indices->dims.items == *values->dims.items;
  OXR_REQUIRE(self, fits,
              "the sparse tensor '%s' needs a list of values and int64 indices for them", name);
  if (!fits || !indices) return OXR_OK;
  oxr_tensor *places;
  oxr_error ignored;
  oxr_status status = oxr_model_tensor(self->model, indices, &places, &ignored);
  if (status) return status == OXR_NO_MEMORY ? status : OXR_OK;
  bool ascend = ascend_within(places, &sparse->dims);
  oxr_tensor_release(places);
  OXR_REQUIRE(self, ascend, "the indices of the sparse tensor '%s' must ascend within its shape",
              name);
  return OXR_OK;
}

oxr_status oxr_validate_attribute(oxr_validator *self, const oxr_attribute *attribute) {
  const char *name = oxr_or_empty(attribute->name);
  uint32_t present = attribute->message.present;
  /* Whether each field is set, indexed by the attribute type that uses it. */
  const bool filled[] = {false,
                         present & HAS_FLOAT,
                         present & HAS_INT,
                         attribute->s.data,
                         attribute->t,
                         attribute->g,
                         attribute->floats.count,
                         attribute->ints.count,
                         attribute->strings.count,
                         attribute->tensors.count,
                         attribute->graphs.count,
                         attribute->sparse,
                         attribute->sparse_tensors.count,
                         oxr_unknown_field(&attribute->message, TYPE_PROTO),
                         oxr_unknown_field(&attribute->message, TYPE_PROTOS)};
  bool typed = attribute->type || present & HAS_TYPE;
  size_t values = 0;
  OXR_REQUIRE(self, *name, "an attribute has no name");
  OXR_REQUIRE(self, typed || self->proto->ir_version < 2, "the attribute '%s' has no type", name);
  for (size_t type = 0; type < OXR_COUNT(filled); type++) {
    values += filled[type];
    OXR_REQUIRE(self, !filled[type] || !typed || attribute->type == (int64_t)type,
                "the attribute '%s' holds a value of another type than it declares", name);
  }
  bool in_subgraph = self->visit && self->visit->holder;
  OXR_REQUIRE(self, !values || !in_subgraph || oxr_blank(attribute->refers_to),
              "the attribute '%s' has both a value and a reference", name);
  if (attribute->t) OXR_TRY(oxr_validate_tensor(self, attribute->t));
  if (attribute->sparse) OXR_TRY(oxr_validate_sparse(self, attribute->sparse));
  OXR_EACH (tensor, attribute->tensors) OXR_TRY(oxr_validate_tensor(self, tensor));
  OXR_EACH (sparse, attribute->sparse_tensors) OXR_TRY(oxr_validate_sparse(self, sparse));
  return OXR_OK;
}

oxr_status oxr_validate_text(oxr_validator *self, const oxr_schema *schema, const void *message) {
  if (!message) return OXR_OK;
  for (const oxr_field *field = schema->fields; field < schema->fields + schema->field_count;
       field++) {
    if (field->kind != OXR_TEXT && field->kind != OXR_MESSAGE) continue;
    const char *member = (const char *)message + field->offset;
    oxr_vector items = {(void *)member, 1};
    if (field->repeated)
      memcpy(&items, member, sizeof items);
    else if (field->kind == OXR_MESSAGE)
      memcpy((void *)&items.items, member, sizeof items.items);
    for (size_t i = 0; items.items && i < items.count; i++) {
      const void *item = (const char *)items.items + i * oxr_field_item_size(field);
      const char *text = field->kind == OXR_TEXT ? *(const char *const *)item : NULL;
      if (field->kind == OXR_MESSAGE) OXR_TRY(oxr_validate_text(self, field->schema, item));
      OXR_REQUIRE(self, !text || oxr_is_utf8(text), "the text '%s' is not UTF-8", text);
    }
  }
  return OXR_OK;
}
