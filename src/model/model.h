/* A model in memory, and the data of its tensors. */
#pragma once

#include "base/map.h"
#include "base/sources.h"
#include "model/proto.h"
#include "tensor/tensor.h"

#include <onnxray_internal.h>

/* A file of external data, or the reason why it cannot be read. */
typedef struct oxr_data_file {
  const char *location;
  oxr_storage *storage;
  oxr_status status;
  const char *problem;
} oxr_data_file;

struct oxr_model {
  oxr_arena arena;
  oxr_model_proto proto;
  oxr_storage *storage;
  const char *label; /* names the model in messages */
  const char *path;  /* absolute, with a final link not followed; NULL for a model from memory */
  OXR_VECTOR(oxr_data_file) data_files;
  oxr_map data_file_positions; /* by location */
  oxr_sources weight_sources;  /* the same files, which no output may replace */
  oxr_names required_inputs;
  double dense_size;   /* of the main graph's sparse initializers, together */
  oxr_names operators; /* the op types in an .ort file's main graph */
  bool is_opaque;      /* it is an .ort file, and `proto` has one node that stands for it */
  oxr_compute compute; /* NULL unless another framework computes it */
  void *compute_context;
};

/* Below this size a tensor stays in the model's own file, where shape inference can read it. */
enum { OXR_INLINE_BYTES = 1024 };

/* Reads one of the model's tensors. The result is a view, unless the data is stored as varints or
 * strings. An error names the model and the tensor. */
OXR_RESULT oxr_model_tensor(const oxr_model *model, const oxr_initializer *initializer,
                            oxr_tensor **tensor, oxr_error *error);
OXR_RESULT oxr_model_dense_tensor(const oxr_model *model, const oxr_sparse *sparse,
                                  oxr_tensor **tensor, oxr_error *error);
/* Returns the bytes that the tensor would take if it were dense; 0 for an invalid type. */
double oxr_dense_size(const oxr_sparse *sparse);
/* Reads the value of an attribute that holds numbers, strings or one tensor; NULL for any other. */
OXR_RESULT oxr_attribute_tensor(const oxr_model *model, const oxr_attribute *attribute,
                                oxr_tensor **tensor, oxr_error *error);
/* Reads a TensorProto that holds its own data, which lies in `storage`. */
OXR_RESULT oxr_inline_tensor(const oxr_initializer *initializer, oxr_storage *storage,
                             oxr_tensor **tensor, oxr_error *error);

/* Maps every file that the model's tensors refer to, so that it keeps these weights even if the
 * files are replaced. A file that cannot be mapped fails only when its bytes are asked for. */
OXR_RESULT oxr_open_data_files(oxr_model *model, oxr_error *error);
/* Gets the bytes of an external tensor, and the mapped file, which the model owns. */
OXR_RESULT oxr_external_bytes(const oxr_model *model, const oxr_initializer *initializer,
                              oxr_storage **file, oxr_span *bytes, oxr_error *error);

/* Makes a TensorProto over `tensor`, which must outlive it. */
OXR_RESULT oxr_make_initializer(oxr_arena *arena, const char *name, const oxr_tensor *tensor,
                                oxr_initializer *initializer);
/* Whether the field holds a TensorProto's typed data. */
bool oxr_is_data_field(uint32_t number);

/* Data that is computed a piece at a time, so that it is never all in memory. */
typedef struct oxr_filler {
  /* Fills `size` bytes from `offset`, which is a multiple of OXR_GENERATED_PIECE. */
  oxr_status (*fill)(const struct oxr_filler *self, size_t offset, size_t size, uint8_t *bytes);
} oxr_filler;

/* Whole elements of every type, the 6-bit ones too. */
enum { OXR_GENERATED_PIECE = 3 << 21 };

/* Copies the model's messages so that they may be edited. The weights are shared with the model. */
OXR_RESULT oxr_copy_proto(oxr_arena *arena, const oxr_model *model, oxr_model_proto *copy,
                          oxr_error *error);

#define OXR_ORT_FORMAT_ADVICE                                                                      \
  "this is ONNX Runtime's .ort format, which only run and sbs take; name the .onnx file that it "  \
  "was made from"
bool oxr_is_ort_format(oxr_span bytes);
/* Fills in the model's `proto` from its `storage`. */
OXR_RESULT oxr_read_ort_format(oxr_model *model, oxr_error *error);
/* Refuses a model that is an .ort file. */
OXR_RESULT oxr_need_graph(const oxr_model *model, oxr_error *error);

/* oxr_tensor_set_load, which with `of_outputs` reads a test folder's outputs. */
OXR_RESULT oxr_load_tensors(oxr_tensor_set *set, const char *path, const char *name,
                            bool of_outputs, oxr_error *error);

/* Loads a model that `arena` owns. */
OXR_RESULT oxr_load_model_in(oxr_arena *arena, const char *path, oxr_model **model,
                             oxr_error *error);

/* Fails with OXR_CHANGED if one of the model's files has been written to since it was loaded. */
OXR_RESULT oxr_verify_model(const oxr_model *model, oxr_error *error);
/* Fails if `path` is the model's own file or one that holds its weights. */
OXR_RESULT oxr_spare_model(const oxr_model *model, const char *path, oxr_error *error);
/* Adds those files to `sources`. */
OXR_RESULT oxr_add_model_sources(oxr_arena *arena, oxr_sources *sources, const oxr_model *model);

/* Does what oxr_finish does, for reading `path`, which it also names if memory ran out. */
OXR_RESULT oxr_finish_reading(oxr_status status, const char *path, oxr_error *error);

typedef struct oxr_save_settings {
  bool for_bug_report; /* without metadata and doc strings, which hold the author's paths */
  bool uses_scratch;   /* the model's data file is temporary, so it may be moved and not copied */
  bool with_data_file; /* large tensors go to a file of external data, even if they fit inside */
  bool takes_data_inside; /* external tensors go into the model's file, if all of them fit */
  const char *data_name;  /* set by saving: the data file's name, in `arena`; NULL if none */
} oxr_save_settings;

/* Saves `proto`, whose tensors are `model`'s or made by oxr_make_initializer. */
OXR_RESULT oxr_save_proto(oxr_arena *arena, const oxr_model *model, const oxr_model_proto *proto,
                          const char *path, oxr_save_settings *settings, oxr_error *error);
