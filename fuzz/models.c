/* The targets for the passes over a graph, for the evaluator and for the locator. */
#include "base/map.h"
#include "promises.h"
#include "targets.h"

#include <stdio.h>

/* Gives `work` the model, a copy of it with one change, and options that need no ONNX Runtime. */
static void with_model(oxr_span input, fuzz_trace *trace, void (*work)(fuzz_job *)) {
  static uint8_t edited[1 << 20];
  if (!input.size || input.size > sizeof edited) return;
  memcpy(edited, input.data, input.size);
  uint64_t state = oxr_hash_bytes(input.data, input.size);
  size_t size = fuzz_mutate_message(edited, input.size, sizeof edited, &state);
  fuzz_job job;
  if (fuzz_start_job(&job, trace) && fuzz_parse_model(&job, input, &job.model) &&
      fuzz_set(&job, "runtime", "ref") && fuzz_set(&job, "reference-runtime", "ref") &&
      fuzz_set(&job, "fallback", "none")) {
    fuzz_parse_model(&job, (oxr_span){edited, size}, &job.edited);
    work(&job);
  }
  fuzz_end_job(&job);
}

static void edit(fuzz_job *self) {
  const fuzz_path written = fuzz_temporary_path(".onnx");
  const char *path = written.text;
  const oxr_model *model = self->model;
  fuzz_conclude(self, oxr_model_lighten(model, path, self->options, &self->report, &fuzz_error));
  if (fuzz_set(self, "regex", ""))
    fuzz_conclude(self,
                  oxr_model_partition(model, path, self->options, &self->report, &fuzz_error));
  const char *output = oxr_model_output(model, 0);
  if (output && fuzz_set(self, "to", output))
    fuzz_conclude(self, oxr_model_extract(model, path, self->options, &self->report, &fuzz_error));
  (void)remove(path);
  (void)remove(fuzz_temporary_path(".onnx.stats").text);
}

static void inspect(fuzz_job *self) {
  static const char *const FORMATS[] = {"pretty", "raw", "text", "printer", "shape", "dot"};
  const oxr_model *model = self->model;
  for (size_t i = 0; i < OXR_COUNT(FORMATS); i++)
    fuzz_succeeds(
        oxr_model_render(model, FORMATS[i], NULL, fuzz_digest_text, self->trace, &fuzz_error),
        self->trace);
  fuzz_conclude(self, oxr_model_info(model, NULL, &self->report, &fuzz_error));
  fuzz_conclude(self, oxr_model_find(model, NULL, &self->report, &fuzz_error));
  fuzz_conclude(self, oxr_model_stats(model, NULL, &self->report, &fuzz_error));
  fuzz_insist(fuzz_conclude(self, oxr_model_compare(model, model, NULL, &self->report,
                                                    &fuzz_error)) != OXR_VERDICT_FAULT,
              "a model does not differ from itself");
  if (self->edited && fuzz_set(self, "columns", "true"))
    fuzz_conclude(
        self, oxr_model_compare(model, self->edited, self->options, &self->report, &fuzz_error));
  edit(self);
}

static void evaluate(fuzz_job *self) {
  fuzz_conclude(self, oxr_run(self->model, NULL, self->options, &self->report, &fuzz_error));
  if (fuzz_set(self, "rounding", "none"))
    fuzz_conclude(self, oxr_run(self->model, NULL, self->options, &self->report, &fuzz_error));
}

static void locate(fuzz_job *self) {
  if (self->edited)
    fuzz_conclude(
        self, oxr_sbs(self->model, self->edited, NULL, self->options, &self->report, &fuzz_error));
}

void fuzz_graph(oxr_span input, fuzz_trace *trace) { with_model(input, trace, inspect); }

void fuzz_evaluator(oxr_span input, fuzz_trace *trace) { with_model(input, trace, evaluate); }

void fuzz_locator(oxr_span input, fuzz_trace *trace) { with_model(input, trace, locate); }
