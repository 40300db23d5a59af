/* What every job does before and after its own work. */
#pragma once

#include "engine/execution.h"
#include "findings/builder.h"

/* What a job is given to read. Any of the models and sets may be NULL. */
typedef struct oxr_job_inputs {
  const oxr_model *models[2];
  const oxr_tensor_set *const *sets;
  size_t set_count;
  bool takes_opaque; /* a model may be an .ort file */
} oxr_job_inputs;

/* Adds the inputs' files to the report's sources. Fails if one has changed since it was loaded. */
OXR_RESULT oxr_begin_reading(const oxr_job_inputs *inputs, oxr_report *report, oxr_error *error);
/* Returns `status`, or OXR_CHANGED if a file changed during the job, which voids its results. */
OXR_RESULT oxr_end_reading(const oxr_job_inputs *inputs, oxr_status status, oxr_error *error);

/* Runs `job` with a new report, an engine and a scratch arena, and cleans up after it. */
typedef oxr_status (*oxr_job_body)(oxr_arena *arena, const oxr_job_context *job,
                                   const void *arguments, oxr_report *report);
OXR_RESULT oxr_do_job(oxr_job_body body, const void *arguments, oxr_job_inputs inputs,
                      const oxr_options *options, oxr_report **report, oxr_error *error);

/* The arguments and state of a job that runs no model. */
typedef struct oxr_task {
  const oxr_model *model, *other;
  const char *path; /* the output file */
  const oxr_options *options;
  oxr_error *error;
  oxr_arena *arena; /* freed when the job ends */
  oxr_report *report;
} oxr_task;

/* Runs `body`, after filling in the task's last two members and the default options. */
OXR_RESULT oxr_do_task(oxr_status (*body)(const oxr_task *task), oxr_task task,
                       oxr_report **report);

/* Adds the engine's remarks. If no node ran on its provider, the verdict cannot be "ok". */
OXR_RESULT oxr_adopt_remarks(const oxr_engine *engine, oxr_report *report);
