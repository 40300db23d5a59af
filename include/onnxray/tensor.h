/* Tensors, named sets of them, and the difference between two. */
#ifndef ONNXRAY_TENSOR_H
#define ONNXRAY_TENSOR_H

#include "status.h"

/* The numbers of ONNX's TensorProto.DataType. */
typedef enum oxr_dtype {
  OXR_UNDEFINED = 0,
  OXR_FLOAT32 = 1,
  OXR_UINT8 = 2,
  OXR_INT8 = 3,
  OXR_UINT16 = 4,
  OXR_INT16 = 5,
  OXR_INT32 = 6,
  OXR_INT64 = 7,
  OXR_STRING = 8,
  OXR_BOOL = 9,
  OXR_FLOAT16 = 10,
  OXR_FLOAT64 = 11,
  OXR_UINT32 = 12,
  OXR_UINT64 = 13,
  OXR_COMPLEX64 = 14,
  OXR_COMPLEX128 = 15,
  OXR_BFLOAT16 = 16,
  OXR_FLOAT8E4M3FN = 17,
  OXR_FLOAT8E4M3FNUZ = 18,
  OXR_FLOAT8E5M2 = 19,
  OXR_FLOAT8E5M2FNUZ = 20,
  OXR_UINT4 = 21,
  OXR_INT4 = 22,
  OXR_FLOAT4E2M1 = 23,
  OXR_FLOAT8E8M0 = 24,
  OXR_UINT2 = 25,
  OXR_INT2 = 26,
  OXR_FLOAT6E2M3 = 27,
  OXR_FLOAT6E3M2 = 28
} oxr_dtype;

/* An immutable, reference-counted array in row-major order, laid out as ONNX's raw_data: little-
 * endian, with elements under 8 bits packed from the low bit. The data need not be aligned. Each
 * element of a string tensor is a uint32_t length followed by that many bytes.
 *
 * One with the dtype OXR_UNDEFINED is a sequence; see oxr_tensor_item. One with keys is a map, or
 * a sequence of maps; see oxr_tensor_keys. */
typedef struct oxr_tensor oxr_tensor;

/* Makes a tensor over the caller's `size` bytes without copying them. `release(context)` is called
 * once, from any thread, when they are no longer needed, also if this call fails. It may be NULL.
 */
OXR_API OXR_CHECKED oxr_status oxr_tensor_wrap(oxr_dtype dtype, size_t rank, const int64_t *dims,
                                               const void *data, size_t size,
                                               void (*release)(void *context), void *context,
                                               oxr_tensor **tensor, oxr_error *error);
/* Makes a sequence. It takes its own references to the items, which have one type. */
OXR_API OXR_CHECKED oxr_status oxr_tensor_sequence(const oxr_tensor *const *items, size_t count,
                                                   oxr_tensor **sequence, oxr_error *error);
/* Makes a map from a vector of int64 or string keys and a vector of values, or a sequence of maps
 * from a matrix with a row of values for each. Both are copied. Of equal keys, the last counts. */
OXR_API OXR_CHECKED oxr_status oxr_tensor_map(const oxr_tensor *keys, const oxr_tensor *values,
                                              oxr_tensor **map, oxr_error *error);
/* Takes one more reference, and returns its argument. */
OXR_API oxr_tensor *oxr_tensor_retain(const oxr_tensor *tensor);
OXR_API void oxr_tensor_release(oxr_tensor *tensor);

OXR_API oxr_dtype oxr_tensor_dtype(const oxr_tensor *tensor);
OXR_API size_t oxr_tensor_rank(const oxr_tensor *tensor);
OXR_API const int64_t *oxr_tensor_dims(const oxr_tensor *tensor);
/* The bytes, whose number is stored in `*size`. They live as long as the tensor. */
OXR_API const void *oxr_tensor_data(const oxr_tensor *tensor, size_t *size);
/* An item of a sequence, or NULL past its end. */
OXR_API const oxr_tensor *oxr_tensor_item(const oxr_tensor *sequence, size_t index);
/* The sorted keys of a map, or NULL for any other tensor. The map's own data are its values in that
 * order: a vector, or for a sequence of maps a matrix with a row for each. */
OXR_API const oxr_tensor *oxr_tensor_keys(const oxr_tensor *tensor);
/* "float32", "int4", ...; "unknown" for a number that is no element type. */
OXR_API const char *oxr_dtype_name(oxr_dtype dtype);

/* Tensors by name, in the order in which they were added. */
typedef struct oxr_tensor_set oxr_tensor_set;

OXR_API OXR_CHECKED oxr_status oxr_tensor_set_new(oxr_tensor_set **set, oxr_error *error);
/* Copies the name and takes its own reference. An empty name stands for the model's input at that
 * position. Any other name may be added once. */
OXR_API OXR_CHECKED oxr_status oxr_tensor_set_add(oxr_tensor_set *set, const char *name,
                                                  const oxr_tensor *tensor, oxr_error *error);
/* Adds the tensors of an npz, npy, safetensors or TensorProto file, or of an ONNX test folder
 * (input_N.pb). `name`, unless NULL, names the tensor of a file that holds exactly one. */
OXR_API OXR_CHECKED oxr_status oxr_tensor_set_load(oxr_tensor_set *set, const char *path,
                                                   const char *name, oxr_error *error);
/* Writes .npz, .npy or .safetensors, by the extension. A failure leaves `path` as it was. */
OXR_API OXR_CHECKED oxr_status oxr_tensor_set_save(const oxr_tensor_set *set, const char *path,
                                                   oxr_error *error);
/* Adds all of `other`. A job then also keeps its outputs off the files that `other` was read from.
 */
OXR_API OXR_CHECKED oxr_status oxr_tensor_set_merge(oxr_tensor_set *set,
                                                    const oxr_tensor_set *other, oxr_error *error);
OXR_API size_t oxr_tensor_set_count(const oxr_tensor_set *set);
/* Both are owned by the set, and NULL past its end. */
OXR_API const char *oxr_tensor_set_name(const oxr_tensor_set *set, size_t index);
OXR_API const oxr_tensor *oxr_tensor_set_tensor(const oxr_tensor_set *set, size_t index);
OXR_API void oxr_tensor_set_free(oxr_tensor_set *set);

/* Equal infinities agree, and so do two NaNs. A NaN on one side only, or different shapes,
 * make the three differences infinite. */
typedef struct oxr_difference {
  double absolute; /* the largest |got - expected| */
  double relative; /* the largest |got - expected| / (|expected| + 0.001) */
  double sum;      /* the sum of |got - expected| */
  uint64_t count;
  uint64_t nan_mismatches;
} oxr_difference;

/* Compares two tensors of any element types, on all cores when they are large. */
OXR_API oxr_difference oxr_max_diff(const oxr_tensor *expected, const oxr_tensor *got);

#endif
