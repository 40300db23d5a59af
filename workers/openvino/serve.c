#include "serve.h"

#include "api.h"
#include "engine/black_box/messages.h"
#include "os/child.h"
#include "os/clock.h"
#include "tensor/tensor_set.h"

#include <stdlib.h>

/* By default it computes in bfloat16 or float16 where the device has that. It also quantizes the
 * activations beside quantized weights, and the cache of an attention. */
static const char *const EXACT[][2] = {{"EXECUTION_MODE_HINT", "ACCURACY"}};

typedef struct held_model {
  char *folder;
  void *compiled, *request;
} held_model;

static struct {
  oxr_arena arena; /* never freed */
  const char *device, *precision;
  void *cores[2]; /* with the default precision, and exact */
  OXR_VECTOR(held_model) held;
} runtime = {.device = "CPU"};

static oxr_status set_property(oxr_text *script, const char *key, const char *value, bool on_both,
                               oxr_error *error) {
  for (int exact = !on_both; exact < 2; exact++)
    OV_TRY(core_set_property(runtime.cores[exact], runtime.device, key, value));
  oxr_text_json(script, key);
  oxr_text_add(script, ": ");
  oxr_text_json(script, value);
  oxr_text_add(script, ", ");
  return OXR_OK;
}

static oxr_status apply_settings(const oxr_names *request, oxr_text *script, oxr_error *error) {
  const char *threads = request->items[OXR_START_THREADS];
  if (!oxr_equal(threads, "0") && oxr_equal(runtime.device, "CPU"))
    OXR_TRY(set_property(script, "INFERENCE_NUM_THREADS", threads, true, error));
  for (size_t i = OXR_START_FIELDS; i < request->count; i++) {
    const char *setting = request->items[i], *value = strchr(setting, '=') + 1,
               *key = oxr_copy_text(&runtime.arena, setting, (size_t)(value - setting - 1));
    OXR_NEED(key);
    if (oxr_equal(key, "device")) continue;
    if (oxr_equal(key, "INFERENCE_PRECISION_HINT"))
      OXR_NEED(runtime.precision = oxr_format(&runtime.arena, "%s", value));
    oxr_status status =
        oxr_equal(key, "INFERENCE_PRECISION_HINT")
            ? oxr_ov_check(oxr_ov.core_set_property(*runtime.cores, runtime.device, key, value),
                           error)
            : set_property(script, key, value, true, error);
    OXR_TRY(oxr_blame(status, error, setting));
  }
  oxr_text_add(script, "} | ({");
  if (runtime.precision) {
    oxr_text_add(script, "\"INFERENCE_PRECISION_HINT\": ");
    oxr_text_json(script, runtime.precision);
  }
  oxr_text_add(script, "} if optimized else {");
  for (size_t i = 0; i < OXR_COUNT(EXACT); i++)
    OXR_TRY(set_property(script, EXACT[i][0], EXACT[i][1], false, error));
  return OXR_OK;
}

static oxr_status start(oxr_arena *arena, const oxr_names *request, oxr_names *answer,
                        oxr_error *error) {
  const char *version;
  oxr_text script = {.arena = arena};
  char *value;
  OXR_TRY(oxr_load_openvino(arena, request->items[OXR_START_ENGINE], &version, error));
  for (size_t i = OXR_START_FIELDS; i < request->count; i++)
    if (!strncmp(request->items[i], "device=", strlen("device=")))
      OXR_NEED(runtime.device =
                   oxr_format(&runtime.arena, "%s", strchr(request->items[i], '=') + 1));
  for (int exact = 0; exact < 2; exact++) OV_TRY(core_create(&runtime.cores[exact]));
  OXR_TRY(oxr_blame(oxr_ov_check(oxr_ov.core_get_property(*runtime.cores, runtime.device,
                                                          "FULL_DEVICE_NAME", &value),
                                 error),
                    error, runtime.device));
  oxr_text_add(&script, "import sys\n"
                        "sys.modules[\"openvino_telemetry\"] = None\n"
                        "import openvino\n"
                        "def run(optimized):\n"
                        "    model = openvino.Core().compile_model(here / \"model.onnx\", ");
  oxr_text_json(&script, runtime.device);
  oxr_text_add(&script, ", {");
  OXR_TRY(apply_settings(request, &script, error));
  oxr_text_add(&script, "}))\n    return model(dict(np.load(here / \"inputs.npz\"))).to_tuple()\n");
  answer->items[OXR_ANSWER_TEXT] = oxr_format(arena, "OpenVINO %s, %s", version, runtime.device);
  /* A precision that the user names overrides the mode. */
  OXR_PUSH(arena, *answer,
           runtime.precision ? "INFERENCE_PRECISION_HINT=f32"
                             : oxr_format(arena, "%s=%s", EXACT[0][0], EXACT[0][1]));
  OXR_PUSH(arena, *answer, oxr_text_string(&script));
  return OXR_OK;
}

static void release(held_model *model) {
  if (model->request) oxr_ov.infer_request_free(model->request);
  if (model->compiled) oxr_ov.compiled_model_free(model->compiled);
  free(model->folder);
  *model = runtime.held.items[--runtime.held.count];
}

static oxr_status compile(const oxr_names *request, held_model *model, oxr_error *error) {
  void *core = runtime.cores[oxr_equal(request->items[OXR_RUN_PRECISION], "exact")];
  size_t size = strlen(request->items[OXR_RUN_FOLDER]) + 1;
  OXR_NEED(model->folder = malloc(size));
  memcpy(model->folder, request->items[OXR_RUN_FOLDER], size);
  OV_TRY(core_compile_model_from_file(core, request->items[OXR_RUN_MODEL], runtime.device, 0,
                                      &model->compiled));
  OV_TRY(compiled_model_create_infer_request(model->compiled, &model->request));
  return OXR_OK;
}

static oxr_status find_or_compile(const oxr_names *request, held_model **model, oxr_error *error) {
  for (size_t i = runtime.held.count; i-- > 0;)
    if (!oxr_os_exists(runtime.held.items[i].folder)) release(&runtime.held.items[i]);
  OXR_EACH (each, runtime.held)
    if (oxr_equal((*model = each)->folder, request->items[OXR_RUN_FOLDER])) return OXR_OK;
  OXR_NEED(*model = OXR_APPEND(&runtime.arena, runtime.held));
  **model = (held_model){0};
  oxr_status status = compile(request, *model, error);
  if (status) release(*model);
  return status;
}

static oxr_status set_inputs(oxr_arena *arena, const held_model *model, oxr_error *error) {
  oxr_tensor_set *inputs;
  const char *path = oxr_format(arena, "%s/inputs.npz", model->folder);
  OXR_NEED(path);
  OXR_TRY(oxr_tensor_set_in(arena, &inputs));
  OXR_TRY(oxr_tensor_set_load(inputs, path, NULL, error));
  OXR_EACH (input, inputs->entries) {
    void *value;
    /* It drops an input that nothing reads. */
    if (oxr_ov.infer_request_get_tensor(model->request, input->name, &value)) continue;
    oxr_ov.tensor_free(value);
    OXR_TRY(oxr_to_openvino(arena, input->tensor, &value, error));
    OV_TRY(infer_request_set_tensor(model->request, input->name, value));
  }
  return OXR_OK;
}

static oxr_status save_outputs(oxr_arena *arena, const held_model *model, oxr_error *error) {
  oxr_tensor_set *outputs;
  size_t count;
  const char *path = oxr_format(arena, "%s/outputs.npz", model->folder);
  OXR_NEED(path);
  OXR_TRY(oxr_tensor_set_in(arena, &outputs));
  OV_TRY(compiled_model_outputs_size(model->compiled, &count));
  for (size_t i = 0; i < count; i++) {
    void *value;
    oxr_tensor *tensor;
    const char *name = oxr_format(arena, "%zu", i);
    OXR_NEED(name);
    OV_TRY(infer_request_get_output_tensor_by_index(model->request, i, &value));
    OXR_TRY(oxr_defer(arena, oxr_ov.tensor_free, value));
    OXR_TRY(oxr_from_openvino(arena, value, &tensor, error));
    OXR_TRY(oxr_tensor_set_add(outputs, name, tensor, error));
  }
  return oxr_tensor_set_save(outputs, path, error);
}

static oxr_status run(oxr_arena *arena, const oxr_names *request, oxr_names *answer,
                      oxr_error *error) {
  held_model *model;
  OXR_TRY(find_or_compile(request, &model, error));
  long runs = strtol(request->items[OXR_RUN_COUNT], NULL, 10);
  if (!runs) return OXR_OK;
  answer->items[OXR_ANSWER_OUTCOME] = "failed";
  OXR_TRY(set_inputs(arena, model, error));
  while (runs-- > 0) {
    int64_t before = oxr_os_nanoseconds();
    OV_TRY(infer_request_infer(model->request));
    OXR_PUSH(arena, *answer,
             oxr_format(arena, "%llde-9", (long long)(oxr_os_nanoseconds() - before)));
  }
  return save_outputs(arena, model, error);
}

oxr_status oxr_answer_for_openvino(oxr_arena *arena) {
  oxr_names request, answer = {0};
  oxr_error error;
  bool has_started = *runtime.cores;
  oxr_os_forget_failures();
  OXR_TRY(oxr_receive_fields(arena, oxr_os_parent_channel(), &request));
  if (request.count < (has_started ? (size_t)OXR_RUN_FIELDS : OXR_START_FIELDS)) return OXR_IO;
  OXR_PUSH(arena, answer, "refused");
  OXR_PUSH(arena, answer, "");
  oxr_status status = (has_started ? run : start)(arena, &request, &answer, &error);
  if (status == OXR_NO_MEMORY) return status;
  if (status)
    answer.items[OXR_ANSWER_TEXT] = error.message;
  else
    answer.items[OXR_ANSWER_OUTCOME] = "ran";
  return oxr_send_fields(arena, oxr_os_parent_channel(), &answer);
}
