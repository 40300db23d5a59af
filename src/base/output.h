/* A file that appears under its name only when it is complete. */
#pragma once

#include "base/arena.h"

#include <stdio.h>

typedef struct oxr_output {
  FILE *file;
  const char *path, *temporary;
  uint64_t size;
  bool is_nameless; /* it gets the temporary name only when it is closed */
  int failure;      /* the errno of the first write that failed */
} oxr_output;

/* Freeing `arena` before the commit discards the file. */
OXR_RESULT oxr_output_open(oxr_arena *arena, const char *path, oxr_output **output,
                           oxr_error *error);
/* Takes over a finished file at a temporary path, so that oxr_output_commit_as_new can move it. */
OXR_RESULT oxr_output_adopt(oxr_arena *arena, const char *temporary, oxr_output **output,
                            oxr_error *error);
/* A failure is reported by oxr_output_close. */
void oxr_output_write(oxr_output *output, const void *data, size_t size);
/* Fills an empty output with that file's bytes, which some file systems do without copying. */
void oxr_output_copy(oxr_output *output, const char *path);
/* oxr_output_write as an oxr_writer. */
bool oxr_output_writer(void *output, const char *text, size_t size);
/* Ends the writing, so that several files can be known good before any is committed. */
OXR_RESULT oxr_output_close(oxr_output *output, oxr_error *error);
/* Closes and renames. */
OXR_RESULT oxr_output_commit(oxr_output *output, oxr_error *error);
/* Closes and renames to `path`, which must be on the same disk and must not exist yet. */
OXR_RESULT oxr_output_commit_as_new(oxr_output *output, const char *path, oxr_error *error);
/* Waits until what was written is on the disk. A failure is reported by oxr_output_close. */
void oxr_output_sync(oxr_output *output);

/* Makes a folder and its parents. */
OXR_RESULT oxr_make_folder(oxr_arena *arena, const char *path, oxr_error *error);
