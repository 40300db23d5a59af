/* Engines that can only compile a file and run it: OpenVINO, and those with a Python adapter. */
#include "engine/black_box/model_file.h"
#include "engine/black_box/self_test.h"
#include "engine/black_box/worker.h"
#include "engine/installation.h"
#include "engine/registry.h"

#include <stdlib.h>

/* Unless told, an engine has this long to compile and run a model. */
static const double USUAL_SECONDS = 300;

/* Unlike `python -m`, this does not look for the package in the current folder. */
static const char BOOTSTRAP[] = "import sys\n"
                                "if not sys.path[0]: del sys.path[0]\n"
                                "from onnxray._engines.serve import main\n"
                                "main()\n";

typedef struct black_box {
  oxr_engine engine;
  oxr_black_box_worker worker;
  const char *script;
} black_box;

/* A compiled model is known to the worker by its folder. */
typedef struct workplace {
  oxr_scratch *scratch;
  const char *folder;
  uint64_t signature; /* of the feeds that its model was written for */
} workplace;

static void clear(void *context) {
  workplace *self = context;
  oxr_scratch_free(self->scratch);
  *self = (workplace){0};
}

/* A model that we write has its feeds' sizes, and the user's own file takes any. */
static uint64_t signature_of(const oxr_segment *segment) {
  uint64_t signature = 0;
  for (size_t i = 0; !oxr_is_whole_file(segment) && i < segment->feeds.count; i++) {
    const oxr_tensor *tensor = segment->feeds.items[i].tensor;
    signature = oxr_mix(oxr_mix(signature, tensor->dtype), tensor->rank);
    for (size_t axis = 0; axis < tensor->rank; axis++)
      signature = oxr_mix(signature, (uint64_t)tensor->dims[axis]);
  }
  return signature;
}

static oxr_status prepare(oxr_compiled *compiled, oxr_arena *arena, const oxr_segment *segment,
                          const char **model, oxr_error *error) {
  workplace *place = compiled->state;
  bool is_new = !place->folder || place->signature != signature_of(segment);
  if (is_new) {
    clear(place);
    OXR_TRY(oxr_scratch_new(NULL, &place->scratch, &place->folder, error));
    place->signature = signature_of(segment);
    compiled->engine->compiles++;
  }
  if (oxr_is_whole_file(segment)) {
    *model = segment->program->flat->model->path;
    return OXR_OK;
  }
  OXR_NEED(*model = oxr_format(arena, "%s/model.onnx", place->folder));
  return is_new ? oxr_write_segments(arena, segment, *model, error) : OXR_OK;
}

static oxr_status write_inputs(oxr_arena *arena, const oxr_segment *segment, const char *folder,
                               oxr_error *error) {
  oxr_tensor_set *inputs;
  const char *path = oxr_format(arena, "%s/inputs.npz", folder);
  OXR_NEED(path);
  OXR_EACH (feed, segment->feeds)
    if (!feed->is_constant)
      OXR_TRY(oxr_need_passable(segment->program, feed->value, feed->tensor, error));
  OXR_TRY(oxr_tensor_set_in(arena, &inputs));
  OXR_TRY(oxr_name_feeds(arena, segment, inputs, error));
  return oxr_tensor_set_save(inputs, path, error);
}

static oxr_status read_results(oxr_compiled *compiled, oxr_arena *arena, const char *folder,
                               oxr_error *error) {
  oxr_attempt *attempt = &compiled->attempt;
  oxr_tensor_set *outputs;
  size_t count = 0;
  const char *path = oxr_format(arena, "%s/outputs.npz", folder);
  OXR_NEED(path);
  for (const oxr_segment *each = &compiled->segment; each; each = each->beside)
    count += each->wanted.count;
  OXR_TRY(oxr_tensor_set_in(arena, &outputs));
  OXR_TRY(oxr_tensor_set_load(outputs, path, NULL, error));
  OXR_NEW(arena, attempt->results, count);
  /* The next run replaces the file, so the results must not lie in it. */
  oxr_tensor_set *results;
  OXR_TRY(oxr_tensor_set_in(arena, &results));
  OXR_EACH (output, outputs->entries)
    OXR_TRY(oxr_tensor_set_add_result(results, output->name, output->tensor, error));
  for (size_t i = 0; i < OXR_MIN(count, results->entries.count); i++)
    attempt->results[i] = (oxr_tensor *)results->entries.items[i].tensor;
  if (results->entries.count == count) return OXR_OK;
  attempt->outcome = OXR_FAILED;
  oxr_error_set(&attempt->cause, "it gives %zu outputs instead of %zu", results->entries.count,
                count);
  return OXR_OK;
}

static oxr_status ask(oxr_compiled *compiled, oxr_arena *arena, const oxr_segment *segment,
                      size_t runs, oxr_error *error) {
  oxr_black_box_worker *worker = &((black_box *)compiled->engine)->worker;
  const oxr_engine_settings *settings = &compiled->settings;
  const workplace *place = compiled->state;
  const char *model;
  oxr_names request = {0}, answer;
  OXR_TRY(oxr_start_black_box(worker, arena, &answer, error));
  OXR_TRY(prepare(compiled, arena, segment, &model, error));
  if (runs) OXR_TRY(write_inputs(arena, segment, place->folder, error));
  OXR_PUSH(arena, request, place->folder);
  OXR_PUSH(arena, request, model);
  OXR_PUSH(arena, request, settings->mode == OXR_OPTIMIZED ? "default" : "exact");
  OXR_PUSH(arena, request, oxr_format(arena, "%zu", runs));
  double seconds = worker->options->timeout < 0 ? USUAL_SECONDS : worker->options->timeout;
  OXR_TRY(oxr_ask_black_box(worker, arena, &request, seconds * (double)OXR_MAX(runs, 1), &answer,
                            &compiled->attempt, error));
  if (compiled->attempt.outcome || !runs) return OXR_OK;
  compiled->seconds.count = 0;
  for (size_t i = OXR_ANSWER_FIELDS + settings->warmup; settings->repeat && i < answer.count; i++) {
    double taken;
    if (oxr_read_number(answer.items[i], &taken))
      OXR_PUSH(compiled->arena, compiled->seconds, taken);
  }
  return read_results(compiled, arena, place->folder, error);
}

static oxr_status compile(oxr_compiled *compiled, oxr_error *error) {
  workplace *place;
  OXR_NEW(compiled->arena, place, 1);
  compiled->state = place;
  OXR_TRY(oxr_defer(compiled->arena, clear, place));
  if (compiled->settings.reuse == OXR_ONE_RUN) return OXR_OK;
  return ask(compiled, compiled->arena, &compiled->segment, 0, error);
}

static oxr_status run(oxr_compiled *compiled, oxr_arena *arena, const oxr_feeds *feeds,
                      oxr_error *error) {
  const oxr_engine_settings *settings = &compiled->settings;
  oxr_segment segment = compiled->segment;
  segment.feeds = *feeds;
  size_t runs = settings->repeat ? settings->warmup + settings->repeat : 1;
  oxr_status status = ask(compiled, arena, &segment, runs, error);
  if (settings->reuse == OXR_ONE_RUN) clear(compiled->state);
  return status;
}

static void text_script(const oxr_engine *engine, oxr_text *text) {
  oxr_text_add(text, "%s", ((const black_box *)engine)->script);
}

static oxr_status open_with(oxr_arena *arena, const oxr_black_box_worker *worker, const char *name,
                            oxr_engine **engine, oxr_error *error) {
  black_box *self;
  oxr_names answer;
  if (!oxr_starts_any_case(worker->options->provider, "cpu"))
    return OXR_FAIL(error, OXR_INVALID, "--provider is for ONNX Runtime, not for %s", name);
  OXR_NEW(arena, self, 1);
  *self = (black_box){{compile, run, .capabilities = OXR_IS_BLACK_BOX, .text_script = text_script},
                      *worker};
  OXR_EACH (setting, worker->options->runtime_settings) {
    const char *own = oxr_setting_for(name, *setting) ? oxr_setting_for(name, *setting) : *setting;
    if (*own == '=' || !strchr(own, '='))
      return OXR_FAIL(error, OXR_INVALID, "--runtime-option takes KEY=VALUE, not '%s'", *setting);
    OXR_PUSH(arena, self->worker.settings, own);
  }
  OXR_TRY(oxr_defer(arena, oxr_stop_black_box, &self->worker));
  OXR_TRY(oxr_start_black_box(&self->worker, arena, &answer, error));
  self->engine.description = answer.items[OXR_ANSWER_TEXT];
  self->engine.exact_setting = answer.items[OXR_ANSWER_EXACT_SETTING];
  self->script = answer.items[OXR_ANSWER_SCRIPT];
  *engine = &self->engine;
  return OXR_OK;
}

oxr_status oxr_open_adapter(oxr_arena *arena, const oxr_options *options, const char *name,
                            oxr_engine **engine, oxr_error *error) {
  oxr_black_box_worker worker = {options, {NULL, "-c", BOOTSTRAP}, name};
  OXR_TRY(oxr_find_python(arena, options, &worker.line[0]));
  OXR_TRY(open_with(arena, &worker, name, engine, error));
  return oxr_test_black_box(&(oxr_job_context){*engine, options, error}, name);
}

oxr_status oxr_open_openvino(oxr_arena *arena, const oxr_options *options, const char *name,
                             oxr_engine **engine, oxr_error *error) {
  oxr_black_box_worker worker = {options, {NULL, name}};
  OXR_TRY(oxr_find_worker(arena, &worker.line[0], error));
  OXR_TRY(oxr_find_openvino(arena, options, &worker.engine));
  return open_with(arena, &worker, name, engine, error);
}
