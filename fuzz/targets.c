/* One target for each parser, for the passes over a graph, for the evaluator and the locator. */
#include "fuzz.h"

#include "base/text.h"
#include "format/json.h"
#include "format/npy.h"
#include "format/safetensors.h"
#include "model/model.h"

#include <onnxray/onnxray.h>

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* A valid model may loop for ever. */
static const clock_t LONGEST_JOB = CLOCKS_PER_SEC;

static oxr_error error;

/* A valid model may also ask for any amount of memory, and is then to fail cleanly. */
const char *__asan_default_options(void) { /* NOLINT(bugprone-reserved-identifier) */
  return "allocator_may_return_null=1:max_allocation_size_mb=32:quarantine_size_mb=16";
}

static void insist(bool promise, const char *what) {
  if (promise) return;
  (void)fprintf(stderr, "broken promise: %s (last message: %s)\n", what, error.message);
  abort();
}

static bool succeeds(oxr_status status, fuzz_trace *trace) {
  trace->cut_short |= status == OXR_NO_MEMORY || status == OXR_CANCELLED;
  trace->digest = oxr_mix(trace->digest, status);
  return !status;
}

static bool digest_text(void *trace, const char *text, size_t size) {
  uint64_t *digest = &((fuzz_trace *)trace)->digest;
  for (size_t i = 0; i < size; i++) {
    insist(text[i] != '\033', "no escape from a model reaches the terminal");
    *digest = *digest * 31 + (uint8_t)text[i];
  }
  return true;
}

static void digest_tensors(const oxr_tensor_set *set, fuzz_trace *trace) {
  for (size_t i = 0, size; i < oxr_tensor_set_count(set); i++) {
    const oxr_tensor *tensor = oxr_tensor_set_tensor(set, i);
    const void *data = oxr_tensor_data(tensor, &size);
    trace->digest = oxr_mix(trace->digest, oxr_hash_bytes(data, size));
    insist(oxr_max_diff(tensor, tensor).absolute == 0, "a tensor equals itself");
  }
}

static void read_json(oxr_span input, fuzz_trace *trace) {
  oxr_arena arena = {0};
  oxr_json root;
  succeeds(oxr_json_read_file(&arena, input, &root, &error), trace);
  oxr_arena_free(&arena);
}

typedef oxr_status (*set_reader)(oxr_arena *, oxr_storage *, oxr_tensor_set *, oxr_error *);

static void read_set(set_reader reader, oxr_span input, fuzz_trace *trace) {
  oxr_arena arena = {0};
  oxr_tensor_set *set;
  oxr_storage *storage = oxr_storage_wrap(input.data, input.size, NULL, NULL);
  if (succeeds(storage ? oxr_tensor_set_in(&arena, &set) : OXR_NO_MEMORY, trace) &&
      succeeds(reader(&arena, storage, set, &error), trace))
    digest_tensors(set, trace);
  oxr_arena_free(&arena);
  oxr_storage_release(storage);
}

static oxr_status add_npy(oxr_arena *arena, oxr_storage *storage, oxr_tensor_set *set,
                          oxr_error *cause) {
  const oxr_tensor *tensor;
  OXR_TRY(oxr_npy_read(arena, storage, oxr_storage_span(storage), &tensor, cause));
  return oxr_tensor_set_add(set, "", tensor, cause);
}

static void read_npy(oxr_span input, fuzz_trace *trace) { read_set(add_npy, input, trace); }

static void read_zip(oxr_span input, fuzz_trace *trace) { read_set(oxr_npz_read, input, trace); }

static void read_safetensors(oxr_span input, fuzz_trace *trace) {
  if (oxr_is_safetensors(input)) read_set(oxr_safetensors_read, input, trace);
}

static oxr_status rewrite(oxr_arena *arena, oxr_span bytes, oxr_span *written) {
  oxr_model_proto proto = {0};
  OXR_TRY(oxr_message_read(arena, &oxr_model_schema, bytes, &proto, &error));
  return oxr_message_bytes(&(oxr_encoding){arena}, &oxr_model_schema, &proto, written);
}

static void read_protobuf(oxr_span input, fuzz_trace *trace) {
  oxr_arena arena = {0};
  oxr_span once, twice;
  if (succeeds(rewrite(&arena, input, &once), trace)) {
    bool same = succeeds(rewrite(&arena, once, &twice), trace) && once.size == twice.size &&
                memcmp(once.data, twice.data, once.size) == 0;
    insist(same || trace->cut_short, "what was written reads back the same");
  }
  oxr_arena_free(&arena);
}

/* A model, a copy of it with one change, and options that need no ONNX Runtime. */
typedef struct subject {
  fuzz_trace *trace;
  oxr_model *model, *edited;
  oxr_options *options;
  oxr_report *report;
  clock_t deadline;
} subject;

static bool has_time(void *self, const char *stage, size_t done, size_t total) {
  (void)stage, (void)done, (void)total;
  return clock() < ((subject *)self)->deadline;
}

/* Gives the verdict, which is "unchecked" if the job failed, and frees the report. */
static oxr_verdict conclude(subject *self, oxr_status status) {
  if (!succeeds(status, self->trace)) {
    insist(!self->report && *error.message, "a failure has a message and no report");
    return OXR_VERDICT_UNCHECKED;
  }
  for (unsigned json = 0; json < 2; json++)
    succeeds(oxr_report_render(self->report, OXR_RENDER_ALL | json * OXR_RENDER_JSON, digest_text,
                               self->trace, &error),
             self->trace);
  digest_tensors(oxr_report_tensors(self->report), self->trace);
  oxr_verdict verdict = oxr_report_verdict(self->report);
  oxr_report_free(self->report);
  self->report = NULL;
  return verdict;
}

static bool set(subject *self, const char *name, const char *value) {
  return succeeds(oxr_options_set(self->options, name, value, &error), self->trace);
}

static void with_model(oxr_span input, fuzz_trace *trace, void (*work)(subject *)) {
  static uint8_t edited[1 << 20];
  if (!input.size || input.size > sizeof edited) return;
  memcpy(edited, input.data, input.size);
  uint64_t state = oxr_hash_bytes(input.data, input.size);
  size_t size = fuzz_mutate_message(edited, input.size, sizeof edited, &state);
  subject self = {trace, .deadline = clock() + LONGEST_JOB};
  if (succeeds(oxr_model_parse(input.data, input.size, NULL, NULL, &self.model, &error), trace) &&
      succeeds(oxr_options_new(&self.options, &error), trace) && set(&self, "runtime", "ref") &&
      set(&self, "reference-runtime", "ref") && set(&self, "fallback", "none") &&
      set(&self, "threads", "1")) {
    oxr_options_set_progress(self.options, has_time, &self);
    succeeds(oxr_model_parse(edited, size, NULL, NULL, &self.edited, &error), trace);
    work(&self);
  }
  oxr_options_free(self.options);
  oxr_model_free(self.edited);
  oxr_model_free(self.model);
}

static void edit(subject *self) {
  char path[4096], statistics[4096 + 8];
  const char *folder = getenv("TMPDIR");
  (void)snprintf(path, sizeof path, "%s/fuzz-%d.onnx", folder ? folder : "/tmp", (int)getpid());
  (void)snprintf(statistics, sizeof statistics, "%s.stats", path);
  const oxr_model *model = self->model;
  conclude(self, oxr_model_lighten(model, path, self->options, &self->report, &error));
  if (set(self, "regex", ""))
    conclude(self, oxr_model_partition(model, path, self->options, &self->report, &error));
  const char *output = oxr_model_output(model, 0);
  if (output && set(self, "to", output))
    conclude(self, oxr_model_extract(model, path, self->options, &self->report, &error));
  unlink(path);
  unlink(statistics);
}

static void inspect(subject *self) {
  static const char *const FORMATS[] = {"pretty", "raw", "text", "printer", "shape", "dot"};
  const oxr_model *model = self->model;
  for (size_t i = 0; i < OXR_COUNT(FORMATS); i++)
    succeeds(oxr_model_render(model, FORMATS[i], NULL, digest_text, self->trace, &error),
             self->trace);
  conclude(self, oxr_model_info(model, NULL, &self->report, &error));
  conclude(self, oxr_model_find(model, NULL, &self->report, &error));
  conclude(self, oxr_model_stats(model, NULL, &self->report, &error));
  insist(conclude(self, oxr_model_compare(model, model, NULL, &self->report, &error)) !=
             OXR_VERDICT_FAULT,
         "a model does not differ from itself");
  if (self->edited && set(self, "columns", "true"))
    conclude(self, oxr_model_compare(model, self->edited, self->options, &self->report, &error));
  edit(self);
}

static void evaluate(subject *self) {
  conclude(self, oxr_run(self->model, NULL, self->options, &self->report, &error));
  if (set(self, "rounding", "none"))
    conclude(self, oxr_run(self->model, NULL, self->options, &self->report, &error));
}

static void locate(subject *self) {
  if (self->edited)
    conclude(self, oxr_sbs(self->model, self->edited, NULL, self->options, &self->report, &error));
}

static void walk_graph(oxr_span input, fuzz_trace *trace) { with_model(input, trace, inspect); }

static void run_evaluator(oxr_span input, fuzz_trace *trace) { with_model(input, trace, evaluate); }

static void run_locator(oxr_span input, fuzz_trace *trace) { with_model(input, trace, locate); }

const fuzz_target *fuzz_find_target(const char *name) {
  static const fuzz_target TARGETS[] = {{"protobuf", true, read_protobuf},
                                        {"json", false, read_json},
                                        {"npy", false, read_npy},
                                        {"zip", false, read_zip},
                                        {"safetensors", false, read_safetensors},
                                        {"graph", true, walk_graph},
                                        {"evaluator", true, run_evaluator},
                                        {"locator", true, run_locator}};
  for (size_t i = 0; i < OXR_COUNT(TARGETS); i++)
    if (oxr_equal(name, TARGETS[i].name)) return &TARGETS[i];
  (void)fprintf(stderr, "there is no fuzz target '%s'\n", name ? name : "");
  exit(2);
}
