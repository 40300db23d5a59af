/* The targets for formats of files. */
#include "format/json.h"
#include "format/npy.h"
#include "format/safetensors.h"
#include "model/model.h"
#include "played_child.h"
#include "promises.h"
#include "targets.h"

#include <stdio.h>

void fuzz_json(oxr_span input, fuzz_trace *trace) {
  oxr_arena arena = {0};
  oxr_json root;
  fuzz_succeeds(oxr_json_read_file(&arena, input, &root, &fuzz_error), trace);
  oxr_arena_free(&arena);
}

typedef oxr_status (*set_reader)(oxr_arena *, oxr_storage *, oxr_tensor_set *, oxr_error *);

static void read_set(set_reader reader, oxr_span input, fuzz_trace *trace) {
  oxr_arena arena = {0};
  oxr_tensor_set *set;
  oxr_storage *storage = oxr_storage_wrap(input.data, input.size, NULL, NULL);
  if (fuzz_succeeds(storage ? oxr_tensor_set_in(&arena, &set) : OXR_NO_MEMORY, trace) &&
      fuzz_succeeds(reader(&arena, storage, set, &fuzz_error), trace))
    fuzz_digest_tensors(set, trace);
  oxr_arena_free(&arena);
  oxr_storage_release(storage);
}

static oxr_status add_npy(oxr_arena *arena, oxr_storage *storage, oxr_tensor_set *set,
                          oxr_error *cause) {
  const oxr_tensor *tensor;
  OXR_TRY(oxr_npy_read(arena, storage, oxr_storage_span(storage), &tensor, cause));
  return oxr_tensor_set_add(set, "", tensor, cause);
}

void fuzz_npy(oxr_span input, fuzz_trace *trace) { read_set(add_npy, input, trace); }

void fuzz_zip(oxr_span input, fuzz_trace *trace) { read_set(oxr_npz_read, input, trace); }

void fuzz_safetensors(oxr_span input, fuzz_trace *trace) {
  if (oxr_is_safetensors(input)) read_set(oxr_safetensors_read, input, trace);
}

static oxr_status rewrite(oxr_arena *arena, oxr_span bytes, oxr_span *written) {
  oxr_model_proto proto = {0};
  OXR_TRY(oxr_message_read(arena, &oxr_model_schema, bytes, &proto, &fuzz_error));
  return oxr_message_bytes(&(oxr_encoding){arena}, &oxr_model_schema, &proto, written);
}

void fuzz_protobuf(oxr_span input, fuzz_trace *trace) {
  oxr_arena arena = {0};
  oxr_span once, twice;
  if (fuzz_succeeds(rewrite(&arena, input, &once), trace)) {
    bool same = fuzz_succeeds(rewrite(&arena, once, &twice), trace) && once.size == twice.size &&
                memcmp(once.data, twice.data, once.size) == 0;
    fuzz_insist(same || trace->cut_short, "what was written reads back the same");
  }
  oxr_arena_free(&arena);
}

/* Reads an .ort file, and makes inputs for what it declares. The worker starts, and then dies. */
void fuzz_ort(oxr_span input, fuzz_trace *trace) {
  static const fuzz_piece STARTED = {{(const uint8_t *)"", 0}, .is_message = true};
  const fuzz_path path = fuzz_write_file(input, ".ort");
  fuzz_job job;
  fuzz_play_child(&STARTED, 1, false);
  if (fuzz_start_job(&job, trace) &&
      fuzz_succeeds(oxr_model_load_runnable(path.text, &job.model, &fuzz_error), trace))
    fuzz_conclude(&job, oxr_run(job.model, NULL, job.options, &job.report, &fuzz_error));
  fuzz_end_job(&job);
  (void)remove(path.text);
}

static void profile(fuzz_job *job, const char *recording) {
  oxr_report *first;
  oxr_status status = oxr_profile(job->model, recording, NULL, job->options, &first, &fuzz_error);
  if (!status)
    fuzz_conclude(job, oxr_profile_compare(first, first, job->options, &job->report, &fuzz_error));
  job->report = first;
  fuzz_conclude(job, status);
}

/* The input is the size of a model in two bytes, that model, and ONNX Runtime's profile of it. */
void fuzz_profile(oxr_span input, fuzz_trace *trace) {
  if (input.size < 2) return;
  size_t size = OXR_MIN(input.data[0] + 256U * input.data[1], input.size - 2);
  const oxr_span model = {input.data + 2, size},
                 events = {model.data + size, input.size - 2 - size};
  const fuzz_path recording = fuzz_write_file(events, ".json"),
                  timeline = fuzz_temporary_path(".timeline.json");
  fuzz_job job;
  if (fuzz_start_job(&job, trace) && fuzz_set(&job, "trace", timeline.text)) {
    fuzz_parse_model(&job, model, &job.model);
    profile(&job, recording.text);
  }
  fuzz_end_job(&job);
  (void)remove(recording.text);
  (void)remove(timeline.text);
}
