#include "reduce/reproducer.h"

#include "base/output.h"
#include "base/paths.h"
#include "os/file.h"
#include "os/folder.h"
#include "reduce/model_pair.h"

enum { MOST_KEPT = 64, FORMAT_VERSION = 1 };

enum {
  MODEL,
  REFERENCE,
  CANDIDATE,
  INPUTS,
  EXPECTED,
  SCRIPT,
  DESCRIPTION,
  REPLAY,
  WITNESS,
  FILE_COUNT
};
static const char *const FILES[FILE_COUNT] = {"model.onnx", "reference.onnx", "candidate.onnx",
                                              "inputs.npz", "expected.npz",   "repro.py",
                                              "repro.json", "replay.json",    "model_inputs.npz"};

static const char SCRIPT_START[] = "import pathlib, numpy as np\n"
                                   "here = pathlib.Path(__file__).parent\n";
/* Those that end in "atol=" get the tolerance. */
static const char *const SCRIPT_ENDS[] = {
    [OXR_DOES_NOT_RUN] = "run(optimized=False)\n",
    [OXR_DIFFERS_FROM_EXPECTED] =
        "for got, exact in zip(run(optimized=False), np.load(here / \"expected.npz\").values()):\n"
        "    assert np.shape(got) == exact.shape, f\"the shape is {np.shape(got)}, not "
        "{exact.shape}\"\n"
        "    np.testing.assert_array_equal(got, exact) if exact.dtype.kind == \"U\" else "
        "np.testing.assert_allclose(got, exact, rtol=0, atol=",
    [OXR_DIFFERS_WHEN_OPTIMIZED] =
        "for plain, optimized in zip(run(optimized=False), run(optimized=True)):\n"
        "    np.testing.assert_allclose(optimized, plain, rtol=0, atol=",
    [OXR_IS_NOT_FINITE] = "for got in run(optimized=False):\n"
                          "    assert np.isfinite(got).all(), got\n"};

static oxr_status keep_segment(oxr_arena *arena, oxr_segment *segment) {
  const oxr_segment original = *segment;
  *segment = (oxr_segment){.program = original.program};
  OXR_EACH (step, original.steps) OXR_PUSH(arena, segment->steps, *step);
  OXR_EACH (value, original.wanted) OXR_PUSH(arena, segment->wanted, *value);
  OXR_EACH (feed, original.feeds) {
    OXR_TRY(oxr_tensor_keep(arena, oxr_tensor_retain(feed->tensor)));
    OXR_PUSH(arena, segment->feeds, *feed);
  }
  return OXR_OK;
}

oxr_status oxr_keep_reproducer(const oxr_job_context *job, oxr_arena *arena, size_t *count,
                               const oxr_reproducer *reproducer, const oxr_reproducer **copy) {
  *copy = NULL;
  if (!job->options->repro || (*count)++ >= MOST_KEPT) return OXR_OK;
  oxr_reproducer *own;
  const oxr_tensor **expected;
  OXR_NEW(arena, own, 1);
  *copy = own;
  *own = *reproducer;
  OXR_TRY(keep_segment(arena, &own->segment));
  OXR_TRY(keep_segment(arena, &own->reference));
  if (!reproducer->expected) return OXR_OK;
  OXR_NEW(arena, expected, own->segment.wanted.count);
  for (size_t i = 0; i < own->segment.wanted.count; i++)
    OXR_TRY(oxr_tensor_keep(arena, oxr_tensor_retain(expected[i] = reproducer->expected[i])));
  own->expected = expected;
  return OXR_OK;
}

oxr_status oxr_set_of_feeds(oxr_arena *arena, const oxr_program *program, const oxr_feeds *feeds,
                            const oxr_tensor_set **set, oxr_error *error) {
  oxr_tensor_set *made;
  OXR_TRY(oxr_tensor_set_in(arena, &made));
  OXR_EACH (feed, *feeds)
    OXR_TRY(
        oxr_tensor_set_add(made, oxr_value_at(program, feed->value)->name, feed->tensor, error));
  *set = made;
  return OXR_OK;
}

oxr_status oxr_keep_witness(const oxr_job_context *job, oxr_arena *arena,
                            const oxr_program *program, const oxr_feeds *feeds,
                            oxr_draft_finding *finding) {
  if (!job->options->repro || !finding->is_fault || finding->witness) return OXR_OK;
  /* An .npz file cannot hold a sequence. */
  OXR_EACH (feed, *feeds)
    if (oxr_is_sequence(feed->tensor)) return OXR_OK;
  return oxr_set_of_feeds(arena, program, feeds, &finding->witness, job->error);
}

/* The paths of all files that any reproducer may have. */
typedef struct folder_paths {
  const char *files[FILE_COUNT], *weights[CANDIDATE + 1];
} folder_paths;

static oxr_status list_paths(oxr_arena *arena, const char *folder, folder_paths *paths) {
  for (size_t i = 0; i < FILE_COUNT; i++)
    OXR_NEED(paths->files[i] = oxr_format(arena, "%s/%s", folder, FILES[i]));
  for (size_t i = 0; i < OXR_COUNT(paths->weights); i++)
    OXR_NEED(paths->weights[i] = oxr_format(arena, "%s.data", paths->files[i]));
  return OXR_OK;
}

static void remove_files(const folder_paths *paths) {
  for (size_t i = 0; i < FILE_COUNT; i++) oxr_os_remove_file(paths->files[i]);
  for (size_t i = 0; i < OXR_COUNT(paths->weights); i++) oxr_os_remove_file(paths->weights[i]);
}

/* Makes the folder, and removes any earlier reproducer from it, which may be of another model. */
static oxr_status prepare_folder(oxr_arena *arena, const char *folder, const folder_paths *paths,
                                 const oxr_sources *sources, oxr_error *error) {
  bool has_reproducer = false;
  for (size_t i = 0; i < FILE_COUNT; i++) {
    OXR_TRY(oxr_spare_sources(sources, paths->files[i], error));
    if (i <= CANDIDATE) OXR_TRY(oxr_spare_sources(sources, paths->weights[i], error));
    has_reproducer |= i >= SCRIPT && oxr_os_exists(paths->files[i]);
  }
  if (has_reproducer) remove_files(paths);
  return oxr_make_folder(arena, folder, error);
}

static oxr_status write_text(oxr_arena *arena, const char *path, const char *text,
                             oxr_error *error) {
  oxr_output *output;
  OXR_NEED(text);
  OXR_TRY(oxr_output_open(arena, path, &output, error));
  oxr_text file = {.arena = arena, .write = oxr_output_writer, .context = output};
  oxr_text_add(&file, "%s", text);
  OXR_TRY(oxr_text_flush(&file));
  return oxr_output_commit(output, error);
}

static const char *make_script(oxr_arena *arena, const oxr_engine *engine,
                               const oxr_reproducer *self) {
  oxr_text text = {.arena = arena};
  oxr_text_add(&text, "%s", SCRIPT_START);
  engine->text_script(engine, &text);
  oxr_text_add(&text, "%s", SCRIPT_ENDS[self->symptom]);
  if (self->symptom == OXR_DIFFERS_FROM_EXPECTED || self->symptom == OXR_DIFFERS_WHEN_OPTIMIZED) {
    oxr_text_digits(&text, self->tolerance, 2);
    oxr_text_add(&text, ")\n");
  }
  return oxr_text_string(&text);
}

static oxr_status save_model(oxr_arena *arena, const oxr_program *program, oxr_model_proto *proto,
                             const char *path, oxr_error *error) {
  return oxr_save_proto(arena, program->flat->model, proto, path,
                        &(oxr_save_settings){.for_bug_report = true}, error);
}

static oxr_status write_pair(oxr_arena *arena, const oxr_reproducer *self, oxr_model_proto *proto,
                             oxr_tensor_set *inputs, const folder_paths *paths, oxr_error *error) {
  oxr_model_proto reference;
  OXR_TRY(oxr_make_reference(arena, self, proto->graph, inputs, &reference, error));
  OXR_TRY(save_model(arena,
                     self->reference.program ? self->reference.program : self->segment.program,
                     &reference, paths->files[REFERENCE], error));
  return save_model(arena, self->segment.program, proto, paths->files[CANDIDATE], error);
}

static oxr_status write_single(oxr_arena *arena, const oxr_reproducer *self, oxr_model_proto *proto,
                               const folder_paths *paths, oxr_error *error) {
  oxr_tensor_set *expected;
  OXR_TRY(oxr_tensor_set_in(arena, &expected));
  for (size_t i = 0; self->expected && i < proto->graph->outputs.count; i++) {
    oxr_value_info *output = &proto->graph->outputs.items[i];
    OXR_TRY(oxr_type_of(arena, self->expected[i], false, &output->type));
    OXR_TRY(oxr_tensor_set_add(expected, output->name, self->expected[i], error));
  }
  if (self->type) proto->graph->outputs.items[0].type = self->type;
  const oxr_model *model = self->segment.program->flat->model;
  oxr_save_settings settings = {.for_bug_report = true,
                                .with_data_file =
                                    self->symptom == OXR_REPLAY && model->data_files.count};
  OXR_TRY(oxr_save_proto(arena, model, proto, paths->files[MODEL], &settings, error));
  if (self->symptom != OXR_DIFFERS_FROM_EXPECTED && self->symptom != OXR_REPLAY) return OXR_OK;
  return oxr_tensor_set_save(expected, paths->files[EXPECTED], error);
}

oxr_status oxr_write_reproducer(const oxr_job_context *job, oxr_arena *arena,
                                const oxr_reproducer *self, const char *description,
                                const char *folder, const oxr_sources *sources) {
  oxr_error *error = job->error;
  folder_paths paths;
  oxr_model_proto proto;
  oxr_feeds feeds;
  oxr_tensor_set *inputs;
  OXR_TRY(list_paths(arena, folder, &paths));
  OXR_TRY(prepare_folder(arena, folder, &paths, sources, error));
  OXR_TRY(oxr_segment_model(arena, &self->segment, OXR_TO_SAVE, &proto, &feeds));
  OXR_TRY(oxr_tensor_set_in(arena, &inputs));
  for (size_t i = 0; i < feeds.count; i++)
    OXR_TRY(oxr_tensor_set_add(inputs, proto.graph->inputs.items[i].name, feeds.items[i].tensor,
                               error));
  bool is_pair = self->symptom == OXR_DIFFERS_FROM_REFERENCE;
  OXR_TRY(is_pair ? write_pair(arena, self, &proto, inputs, &paths, error)
                  : write_single(arena, self, &proto, &paths, error));
  OXR_TRY(oxr_tensor_set_save(inputs, paths.files[INPUTS], error));
  if (is_pair || self->symptom == OXR_REPLAY)
    return write_text(arena, paths.files[is_pair ? DESCRIPTION : REPLAY], description, error);
  if (!job->engine->text_script) return OXR_OK;
  return write_text(arena, paths.files[SCRIPT], make_script(arena, job->engine, self), error);
}

static const char *describe(oxr_arena *arena, const oxr_finding *finding) {
  oxr_text text = {.arena = arena};
  oxr_text_add(&text, "{\n  \"format\": %d,\n  \"node\": ", FORMAT_VERSION);
  oxr_text_json(&text, finding->nodes[0]);
  oxr_text_add(&text, ",\n  \"message\": ");
  oxr_text_json(&text, finding->message);
  oxr_text_add(&text, ",\n  \"command\": \"onnxray sbs %s %s --inputs %s\"\n}\n", FILES[REFERENCE],
               FILES[CANDIDATE], FILES[INPUTS]);
  return oxr_text_string(&text);
}

typedef struct writer {
  const oxr_job_context *job;
  oxr_report *report;
  oxr_verifier verify;
  const void *context;
} writer;

static oxr_status read_back(const writer *self, oxr_arena *arena, bool is_pair,
                            const folder_paths *paths, bool *shows) {
  oxr_error *error = self->job->error;
  oxr_model *reference = NULL, *model;
  oxr_tensor_set *inputs;
  if (is_pair) OXR_TRY(oxr_load_model_in(arena, paths->files[REFERENCE], &reference, error));
  OXR_TRY(oxr_load_model_in(arena, paths->files[is_pair ? CANDIDATE : MODEL], &model, error));
  OXR_TRY(oxr_tensor_set_in(arena, &inputs));
  OXR_TRY(oxr_tensor_set_load(inputs, paths->files[INPUTS], NULL, error));
  return self->verify(self->context, arena, reference, model, inputs, shows);
}

/* Writes the reproducer, and removes it again unless it shows the fault. */
static oxr_status write_verified(const writer *self, oxr_arena *arena,
                                 const oxr_reproducer *reproducer, const oxr_finding *finding,
                                 const char *folder, const folder_paths *paths, bool *shows) {
  oxr_status status = oxr_write_reproducer(self->job, arena, reproducer, describe(arena, finding),
                                           folder, &self->report->sources);
  if (!status)
    status =
        read_back(self, arena, reproducer->symptom == OXR_DIFFERS_FROM_REFERENCE, paths, shows);
  /* A refusal only means that a tensor, such as a sequence, cannot be stored in the files. */
  if (!oxr_is_refusal(status)) OXR_TRY(status);
  if (!*shows) remove_files(paths);
  return OXR_OK;
}

static oxr_status write_fault(const writer *self, oxr_arena *arena, const oxr_draft_finding *draft,
                              size_t index) {
  oxr_report *report = self->report;
  oxr_finding *finding = &report->findings.items[index];
  const char *root = self->job->options->repro,
             *folder = oxr_format(&report->arena, "%s%sfault-%zu", root,
                                  *oxr_file_name(root) ? "/" : "", index + 1);
  folder_paths paths;
  bool shows = false;
  OXR_NEED(folder);
  OXR_TRY(list_paths(arena, folder, &paths));
  if (draft->reproducer || draft->witness)
    OXR_TRY(prepare_folder(arena, folder, &paths, &report->sources, self->job->error));
  if (draft->reproducer)
    OXR_TRY(write_verified(self, arena, draft->reproducer, finding, folder, &paths, &shows));
  if (draft->witness)
    OXR_TRY(oxr_tensor_set_save(draft->witness, paths.files[WITNESS], self->job->error));
  if (shows || draft->witness)
    finding->repro = folder;
  else if (draft->reproducer)
    oxr_os_remove_folder(folder);
  if (shows) return OXR_OK;
  return oxr_add_remark(
      report, OXR_WHY_NO_REPRODUCER,
      oxr_format(arena, "fault %zu has %s: no smaller model was found to show it", index + 1,
                 draft->witness ? "only the whole model's inputs" : "no reproducer"));
}

oxr_status oxr_write_reproducers(const oxr_job_context *job, oxr_report *report,
                                 const oxr_draft_findings *drafts, oxr_verifier verify,
                                 const void *context) {
  const writer self = {job, report, verify, context};
  for (size_t i = 0; job->options->repro && i < drafts->count && drafts->items[i].is_fault; i++) {
    oxr_arena scratch = {0};
    oxr_status status = write_fault(&self, &scratch, &drafts->items[i], i);
    oxr_arena_free(&scratch);
    OXR_TRY(status);
  }
  return OXR_OK;
}
