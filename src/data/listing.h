/* The files that a path, a folder or a pattern stands for. */
#pragma once

#include "base/arena.h"

/* What a file holds, by its ending. All but the first two need the decoder. */
typedef enum oxr_file_kind {
  OXR_UNKNOWN_FILE,
  OXR_TENSOR_FILE, /* or an ONNX test folder */
  OXR_IMAGE_FILE,
  OXR_SOUND_FILE,
  OXR_TEXT_FILE,
  OXR_TABLE_FILE,
  OXR_JSON_FILE,
  OXR_FILE_KINDS
} oxr_file_kind;

typedef struct oxr_data_path {
  const char *path;
  oxr_file_kind kind;
  bool is_stray; /* it is hidden, or of another kind than most in its folder */
} oxr_data_path;
typedef OXR_VECTOR(oxr_data_path) oxr_data_paths;

static inline bool oxr_needs_decoder(oxr_file_kind kind) { return kind > OXR_TENSOR_FILE; }

/* Whether the text has the ending of a file of data. */
bool oxr_looks_like_data_path(const char *text);

/* Appends the file, those under the folder, or those that match the pattern, in the order of their
 * names. `*is_collection` is set unless `source` names just one sample. */
OXR_RESULT oxr_list_data(oxr_arena *arena, const char *source, oxr_data_paths *files,
                         bool *is_collection, oxr_error *error);
