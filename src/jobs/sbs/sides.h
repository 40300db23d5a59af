/* The two ways in which sbs compares: node by node, or by the outputs alone. */
#pragma once

#include "locate/models.h"
#include "score/scoreboard.h"

typedef struct oxr_sbs_job {
  oxr_model_comparison sides; /* with the locator and the programs set */
  oxr_data_set data;          /* open */
  oxr_scoreboard board;       /* with the outputs set, and not yet open */
  oxr_mode mode;              /* in which the samples of a data set run */
} oxr_sbs_job;

/* nodes.c: scores a data set and locates on its worst samples, or locates on the one input. */
OXR_RESULT oxr_compare_nodes(oxr_sbs_job *job);

/* outputs.c: for recorded outputs, and for an .ort file on either side. */
OXR_RESULT oxr_compare_outputs(oxr_sbs_job *job);
