/* Reproducers that need nothing but ONNX Runtime: a few nodes, their inputs, and a script. No text
 * of the model's goes into the script. */
#include "base/output.h"
#include "jobs/check/checker.h"
#include "os/folder.h"

enum { MODEL, INPUTS, EXPECTED, SCRIPT, FILE_COUNT };
static const char *const FILES[FILE_COUNT] = {"model.onnx", "inputs.npz", "expected.npz",
                                              "repro.py"};

static const char PROLOGUE[] =
    "import pathlib, numpy as np, onnxruntime as ort\n"
    "here = pathlib.Path(__file__).parent\n"
    "def run(level):\n"
    "    options = ort.SessionOptions()\n"
    "    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)\n"
    "    providers = [name for name in ort.get_available_providers() if "
    "name.lower().startswith(\"%s\".lower())]\n"
    "    session = ort.InferenceSession(here / \"model.onnx\", options, providers=providers)\n"
    "    return session.run(None, dict(np.load(here / \"inputs.npz\")))\n";

static const char *const ENDINGS[] = {
    [OXR_WONT_RUN] = "run(\"ORT_DISABLE_ALL\")\n",
    [OXR_OFF_EXPECTED] = "for got, exact in zip(run(\"ORT_DISABLE_ALL\"), np.load(here / "
                         "\"expected.npz\").values()):\n"
                         "    np.testing.assert_allclose(got, exact, rtol=0, atol=",
    [OXR_OFF_UNOPTIMIZED] =
        "for plain, optimized in zip(run(\"ORT_DISABLE_ALL\"), run(\"ORT_ENABLE_ALL\")):\n"
        "    np.testing.assert_allclose(optimized, plain, rtol=0, atol=",
    [OXR_NOT_FINITE] = "for got in run(\"ORT_DISABLE_ALL\"):\n"
                       "    assert np.isfinite(got).all(), got\n"};

static oxr_status write_script(const oxr_checker *checker, oxr_arena *arena,
                               const oxr_exhibit *exhibit, const char *path) {
  oxr_output *output;
  OXR_TRY(oxr_output_open(arena, path, &output, checker->job->error));
  oxr_text text = {.arena = arena, .write = oxr_output_writer, .context = output};
  oxr_text_add(&text, PROLOGUE, checker->job->options->provider);
  oxr_text_add(&text, "%s", ENDINGS[exhibit->symptom]);
  if (exhibit->symptom == OXR_OFF_EXPECTED || exhibit->symptom == OXR_OFF_UNOPTIMIZED) {
    oxr_text_digits(&text, exhibit->tolerance, 2);
    oxr_text_add(&text, ")\n");
  }
  OXR_TRY(oxr_text_flush(&text));
  return oxr_output_commit(output, checker->job->error);
}

static oxr_status write_files(const oxr_checker *checker, oxr_arena *arena,
                              const oxr_exhibit *exhibit, const char *const *paths,
                              oxr_tensor_set *inputs) {
  oxr_error *error = checker->job->error;
  oxr_model_proto proto;
  oxr_feeds feeds;
  oxr_tensor_set *expected;
  OXR_TRY(oxr_tensor_set_in(arena, &expected));
  OXR_TRY(oxr_segment_model(arena, &exhibit->segment, OXR_TO_SAVE, &proto, &feeds));
  for (size_t i = 0; i < feeds.count; i++)
    OXR_TRY(oxr_tensor_set_add(inputs, proto.graph->inputs.items[i].name, feeds.items[i].tensor,
                               error));
  for (size_t i = 0; exhibit->expected && i < proto.graph->outputs.count; i++) {
    oxr_value_info *output = &proto.graph->outputs.items[i];
    OXR_TRY(oxr_type_of(arena, exhibit->expected[i], false, &output->type));
    OXR_TRY(oxr_tensor_set_add(expected, output->name, exhibit->expected[i], error));
  }
  OXR_TRY(oxr_save_proto(arena, checker->program->flat->model, &proto, paths[MODEL],
                         &(oxr_save_settings){.for_bug_report = true}, error));
  OXR_TRY(oxr_tensor_set_save(inputs, paths[INPUTS], error));
  if (exhibit->symptom == OXR_OFF_EXPECTED)
    OXR_TRY(oxr_tensor_set_save(expected, paths[EXPECTED], error));
  return write_script(checker, arena, exhibit, paths[SCRIPT]);
}

/* Reads the files back, and checks them as a user would. */
static oxr_status verify(const oxr_checker *checker, oxr_arena *arena, const char *const *paths,
                         bool *shows) {
  oxr_options options = *checker->job->options;
  options.repro = NULL;
  options.dims.count = 0;
  const oxr_job_context job = {checker->job->engine, &options, checker->job->error};
  oxr_tensor_set *inputs;
  const oxr_report *report;
  OXR_TRY(oxr_tensor_set_in(arena, &inputs));
  OXR_TRY(oxr_tensor_set_load(inputs, paths[INPUTS], NULL, job.error));
  OXR_TRY(oxr_check_path(arena, &job, paths[MODEL], inputs, NULL, &report));
  *shows = report->verdict == OXR_VERDICT_FAULT;
  return OXR_OK;
}

static oxr_status write_exhibit(const oxr_checker *checker, oxr_arena *arena, size_t index) {
  oxr_report *report = checker->report;
  const oxr_exhibit *exhibit = checker->claims.items[index]->exhibit;
  const char *paths[FILE_COUNT],
      *folder = oxr_repro_folder(report, checker->job->options->repro, index);
  OXR_NEED(folder);
  bool shows = false;
  if (exhibit) {
    oxr_tensor_set *inputs;
    OXR_TRY(oxr_tensor_set_in(arena, &inputs));
    for (int i = 0; i < FILE_COUNT; i++)
      OXR_NEED(paths[i] = oxr_format(arena, "%s/%s", folder, FILES[i]));
    OXR_TRY(oxr_prepare_repro_folder(arena, &report->sources, folder, checker->job->error));
    /* Some tensors, such as sequences, have no place in an npz file. */
    oxr_status status = write_files(checker, arena, exhibit, paths, inputs);
    if (!status) status = verify(checker, arena, paths, &shows);
    if (!oxr_is_refusal(status)) OXR_TRY(status);
    for (int i = 0; !shows && i < FILE_COUNT; i++) oxr_os_remove_file(paths[i]);
    if (!shows) oxr_os_remove_folder(folder);
  }
  return oxr_set_repro(report, index, shows ? folder : NULL);
}

oxr_status oxr_write_exhibits(oxr_checker *checker) {
  for (size_t i = 0; i < checker->claims.count && checker->claims.items[i]->finding.is_fault; i++) {
    oxr_arena scratch = {0};
    oxr_status status = write_exhibit(checker, &scratch, i);
    oxr_arena_free(&scratch);
    OXR_TRY(status);
  }
  return OXR_OK;
}
