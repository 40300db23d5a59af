/* Names a model and its external data safely. At every moment each model in the folder refers to
 * its own data, even if the process is killed or another writes the same name. */
#pragma once

#include "base/output.h"
#include "model/model.h"

typedef struct oxr_placement {
  const char *path;
  const oxr_model *source; /* what the new model was made from */
  oxr_output *data;        /* written and not yet committed; NULL if there is none */
  oxr_names kept;          /* the locations of earlier files to which the new model refers too */
  /* Writes the model to a new output for `path`, with that name as the location of `data`. */
  oxr_status (*write_model)(void *context, const char *data_name, oxr_output **output);
  void *context;
} oxr_placement;

/* Commits the model and its data. The data is named PATH.data, or PATH.1.data and so on if that
 * name is taken. A data file of that form is removed if only the replaced model used it.
 * `*data_name` is NULL without data. */
OXR_RESULT oxr_place_model(oxr_arena *arena, const oxr_placement *placement, const char **data_name,
                           oxr_error *error);
