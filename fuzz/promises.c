#include "promises.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A valid model may loop for ever. */
static const clock_t LONGEST_JOB = CLOCKS_PER_SEC;

oxr_error fuzz_error;

/* A valid model may also ask for any amount of memory, and is then to fail cleanly. */
const char *__asan_default_options(void) { /* NOLINT(bugprone-reserved-identifier) */
  return "allocator_may_return_null=1:max_allocation_size_mb=32:quarantine_size_mb=16";
}

void fuzz_insist(bool promise, const char *what) {
  if (promise) return;
  (void)fprintf(stderr, "broken promise: %s (last message: %s)\n", what, fuzz_error.message);
  abort();
}

bool fuzz_digest_text(void *trace, const char *text, size_t size) {
  uint64_t *digest = &((fuzz_trace *)trace)->digest;
  for (size_t i = 0; i < size; i++) {
    fuzz_insist(text[i] != '\033', "no escape from a model reaches the terminal");
    *digest = *digest * 31 + (uint8_t)text[i];
  }
  return true;
}

void fuzz_digest_tensors(const oxr_tensor_set *set, fuzz_trace *trace) {
  for (size_t i = 0, size; i < oxr_tensor_set_count(set); i++) {
    const oxr_tensor *tensor = oxr_tensor_set_tensor(set, i);
    const void *data = oxr_tensor_data(tensor, &size);
    trace->digest = oxr_mix(trace->digest, oxr_hash_bytes(data, size));
    fuzz_insist(oxr_max_diff(tensor, tensor).absolute == 0, "a tensor equals itself");
  }
}

static bool has_time(void *job, const char *stage, size_t done, size_t total) {
  (void)stage, (void)done, (void)total;
  return clock() < ((fuzz_job *)job)->deadline;
}

oxr_verdict fuzz_conclude(fuzz_job *job, oxr_status status) {
  if (!fuzz_succeeds(status, job->trace)) {
    fuzz_insist(!job->report && *fuzz_error.message, "a failure has a message and no report");
    return OXR_VERDICT_UNCHECKED;
  }
  for (unsigned json = 0; json < 2; json++)
    fuzz_succeeds(oxr_report_render(job->report, OXR_RENDER_ALL | json * OXR_RENDER_JSON,
                                    fuzz_digest_text, job->trace, &fuzz_error),
                  job->trace);
  fuzz_digest_tensors(oxr_report_tensors(job->report), job->trace);
  oxr_verdict verdict = oxr_report_verdict(job->report);
  oxr_report_free(job->report);
  job->report = NULL;
  return verdict;
}

bool fuzz_set(fuzz_job *job, const char *name, const char *value) {
  return fuzz_succeeds(oxr_options_set(job->options, name, value, &fuzz_error), job->trace);
}

bool fuzz_parse_model(fuzz_job *job, oxr_span bytes, oxr_model **model) {
  return fuzz_succeeds(oxr_model_parse(bytes.data, bytes.size, NULL, NULL, model, &fuzz_error),
                       job->trace);
}

bool fuzz_start_job(fuzz_job *job, fuzz_trace *trace) {
  *fuzz_error.message = '\0';
  *job = (fuzz_job){trace, .deadline = clock() + LONGEST_JOB};
  if (!fuzz_succeeds(oxr_options_new(&job->options, &fuzz_error), trace)) return false;
  oxr_options_set_progress(job->options, has_time, job);
  return fuzz_set(job, "threads", "1");
}

void fuzz_end_job(fuzz_job *job) {
  oxr_options_free(job->options);
  oxr_model_free(job->edited);
  oxr_model_free(job->model);
}

fuzz_path fuzz_temporary_path(const char *ending) {
  fuzz_path path;
  const char *folder = getenv("TMPDIR");
  (void)snprintf(path.text, sizeof path.text, "%s/fuzz-%d%s", folder ? folder : "/tmp",
                 (int)getpid(), ending);
  return path;
}

fuzz_path fuzz_write_file(oxr_span bytes, const char *ending) {
  const fuzz_path path = fuzz_temporary_path(ending);
  FILE *file = fopen(path.text, "wb");
  fuzz_insist(file && fwrite(bytes.data, 1, bytes.size, file) == bytes.size && !fclose(file),
              "TMPDIR can be written");
  return path;
}
