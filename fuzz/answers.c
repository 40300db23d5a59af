/* The target for the answers of child processes: ONNX Runtime's worker, a black box's, and the
 * decoder. The input is a protobuf, so that a mutation reaches into an answer and keeps its
 * lengths. tests/support/child_answers.py writes such inputs. */
#include "data/decoder.h"
#include "engine/black_box/worker.h"
#include "format/protobuf.h"
#include "played_child.h"
#include "promises.h"
#include "targets.h"

enum { FIELD_LISTENER = 1, FIELD_MESSAGE, FIELD_RAW_BYTES, FIELD_MODEL };
enum { MOST_PIECES = 16 };

static void run(fuzz_job *job) {
  fuzz_conclude(job, oxr_run(job->model, NULL, job->options, &job->report, &fuzz_error));
}

static void run_on_provider(fuzz_job *job) {
  if (fuzz_set(job, "provider", "xnnpack")) run(job);
}

static void compare_with_evaluator(fuzz_job *job) {
  if (fuzz_set(job, "reference-runtime", "ref"))
    fuzz_conclude(job,
                  oxr_sbs(job->model, job->model, NULL, job->options, &job->report, &fuzz_error));
}

static void check(fuzz_job *job) {
  fuzz_conclude(job, oxr_check_model(job->model, NULL, job->options, &job->report, &fuzz_error));
}

static void ask_black_box(fuzz_job *job) {
  oxr_arena arena = {0};
  oxr_black_box_worker worker = {job->options, {"worker"}, "engine"};
  oxr_names answer;
  oxr_attempt attempt;
  if (fuzz_succeeds(oxr_start_black_box(&worker, &arena, &answer, &fuzz_error), job->trace) &&
      fuzz_succeeds(
          oxr_ask_black_box(&worker, &arena, &(oxr_names){0}, 0, &answer, &attempt, &fuzz_error),
          job->trace))
    fuzz_insist(attempt.outcome || answer.count >= OXR_ANSWER_FIELDS,
                "an answer that is taken has all its fields");
  oxr_arena_free(&arena);
}

static void decode(fuzz_job *job) {
  const oxr_job_context context = {NULL, job->options, &fuzz_error};
  oxr_decoder decoder = {&context, .python = "python"};
  bool goes_on = !oxr_os_start_child(&decoder.process, (const char *[]){"python", NULL}, -1);
  while (goes_on) {
    oxr_data_sample *sample;
    oxr_names notes = {0};
    bool found;
    goes_on = fuzz_succeeds(oxr_new_sample(&sample), job->trace) &&
              fuzz_succeeds(oxr_decode_sample(&decoder, "name", "path", sample, &notes, &found),
                            job->trace);
    if (goes_on) fuzz_digest_tensors(sample->tensors, job->trace);
    oxr_free_sample(sample);
  }
}

static const struct listener {
  void (*listen)(fuzz_job *job);
  bool runs_model; /* it asks many times, so the answers repeat */
} LISTENERS[] = {{run, true},   {run_on_provider, true}, {compare_with_evaluator, true},
                 {check, true}, {ask_black_box},         {decode}};

void fuzz_protocol(oxr_span input, fuzz_trace *trace) {
  const struct listener *listener = LISTENERS;
  fuzz_piece pieces[MOST_PIECES];
  size_t count = 0;
  oxr_span model = {input.data, 0};
  for (oxr_raw_field field; input.size && count < MOST_PIECES && oxr_take_field(&input, &field);) {
    if (field.wire != OXR_WIRE_BYTES) continue;
    if (field.number == FIELD_LISTENER && field.payload.size)
      listener = &LISTENERS[*field.payload.data % OXR_COUNT(LISTENERS)];
    if (field.number == FIELD_MODEL) model = field.payload;
    if (field.number == FIELD_MESSAGE || field.number == FIELD_RAW_BYTES)
      pieces[count++] = (fuzz_piece){field.payload, field.number == FIELD_MESSAGE};
  }
  fuzz_job job;
  fuzz_play_child(pieces, count, listener->runs_model);
  if (fuzz_start_job(&job, trace) &&
      (!listener->runs_model || fuzz_parse_model(&job, model, &job.model)))
    listener->listen(&job);
  fuzz_end_job(&job);
  fuzz_play_child(NULL, 0, false);
}
