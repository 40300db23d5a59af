/* What every target holds the library to, and what it needs to run a job. */
#pragma once

#include "base/map.h"
#include "base/text.h"
#include "fuzz.h"

#include <onnxray/onnxray.h>

#include <time.h>

extern oxr_error fuzz_error;

/* Aborts unless the promise is kept. */
void fuzz_insist(bool promise, const char *what);
/* Adds the status to the trace, and tells whether it is OXR_OK. */
static inline bool fuzz_succeeds(oxr_status status, fuzz_trace *trace) {
  trace->cut_short |= status == OXR_NO_MEMORY || status == OXR_CANCELLED;
  trace->digest = oxr_mix(trace->digest, status);
  return !status;
}

/* An oxr_writer that adds text to a trace. */
bool fuzz_digest_text(void *trace, const char *text, size_t size);
void fuzz_digest_tensors(const oxr_tensor_set *set, fuzz_trace *trace);

typedef struct fuzz_job {
  fuzz_trace *trace;
  oxr_model *model, *edited;
  oxr_options *options;
  oxr_report *report;
  clock_t deadline;
} fuzz_job;

/* Gives the job options with one thread and a time limit. End it also if this gives false. */
bool fuzz_start_job(fuzz_job *job, fuzz_trace *trace);
void fuzz_end_job(fuzz_job *job);
bool fuzz_set(fuzz_job *job, const char *name, const char *value);
bool fuzz_parse_model(fuzz_job *job, oxr_span bytes, oxr_model **model);
/* Renders and frees the report. Gives the verdict, which is "unchecked" if the job failed. */
oxr_verdict fuzz_conclude(fuzz_job *job, oxr_status status);

/* A path in TMPDIR that only this process uses. The caller removes the file. */
typedef struct fuzz_path {
  char text[4096];
} fuzz_path;
fuzz_path fuzz_temporary_path(const char *ending);
fuzz_path fuzz_write_file(oxr_span bytes, const char *ending);
