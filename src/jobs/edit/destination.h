/* Saves an edited model without overwriting the files of the original. */
#pragma once

#include "graph/index.h"
#include "jobs/job.h"

/* Fails if the disk that `path` is on has less room. */
OXR_RESULT oxr_check_room(oxr_arena *arena, const char *path, size_t bytes, oxr_error *error);

typedef enum oxr_external_use {
  OXR_COPY_DATA,  /* to a file of its own */
  OXR_SHARE_DATA, /* refer to the model's own files if they are in the same folder */
  OXR_INLINE_DATA
} oxr_external_use;

/* Saves an edited copy of the task's model. `lossless` lets it replace the model itself. References
 * to files that are missing stay as they are, with a remark. */
OXR_RESULT oxr_save_edit(const oxr_task *task, oxr_model_proto *proto, oxr_external_use use,
                         bool lossless);

/* Makes the report's summary "wrote PATH: ", then `text`. */
void oxr_summarize_edit(const oxr_task *task, oxr_text *text);
