/* Loading ONNX Runtime and setting it up. */
#include "base/machine.h"
#include "base/text.h"
#include "os/library.h"
#include "os/process.h"
#include "worker.h"

#include <ctype.h>
#include <stdlib.h>

static oxr_status load_library(const char *path, const char **version, oxr_error *error) {
  /* Turn the runtime's telemetry off. */
  oxr_os_set_environment("ORT_DISABLE_TELEMETRY", "1");
  oxr_os_library *library = oxr_os_load_library(path);
  if (!library && !strchr(path, '/')) {
    library = oxr_os_load_library("libonnxruntime.so.1");
    if (!library)
      return OXR_FAIL(error, OXR_UNAVAILABLE,
                      "ONNX Runtime was not found; run `pip install onnxruntime` in this "
                      "environment, or name its library with --ort-lib or ONNXRAY_ORT_LIB");
  }
  if (!library)
    return OXR_FAIL(error, OXR_UNAVAILABLE,
                    "cannot load ONNX Runtime: %s; point --ort-lib at libonnxruntime.so",
                    oxr_os_library_error());
  const ort_api_base *(*get_base)(void) =
      (const ort_api_base *(*)(void))oxr_os_find_symbol(library, "OrtGetApiBase");
  if (!get_base)
    return OXR_FAIL(error, OXR_UNAVAILABLE,
                    "%s: this library is not ONNX Runtime; point --ort-lib at libonnxruntime.so",
                    path);
  *version = get_base()->get_version();
  void *const *table = get_base()->get_api(ORT_API_WANTED);
  if (!table)
    return OXR_FAIL(error, OXR_UNAVAILABLE, "%s: ONNX Runtime %s is too old; install 1.%d or later",
                    path, *version, ORT_API_WANTED);
#define FETCH(position, result, name, ...)                                                         \
  memcpy(&oxr_runtime.api.name, &table[position], sizeof *table);
  ORT_FUNCTIONS(FETCH)
  return OXR_OK;
}

/* Finds the provider's short name as the runtime spells it, from "cuda" or
 * "CUDAExecutionProvider". */
static oxr_status find_provider(oxr_arena *arena, const char *wanted, const char **provider,
                                oxr_error *error) {
  char **names;
  int count;
  ORT_TRY(GetAvailableProviders(&names, &count));
  oxr_text known = {.arena = arena};
  for (int i = 0; i < count; i++) {
    const char *suffix = strstr(names[i], "ExecutionProvider");
    OXR_NEED(*provider = oxr_copy_text(arena, names[i],
                                       suffix ? (size_t)(suffix - names[i]) : strlen(names[i])));
    if (oxr_equal_any_case(wanted, *provider) || oxr_equal_any_case(wanted, names[i]))
      return OXR_OK;
    oxr_text_add(&known, "%s%s", i ? ", " : "", *provider);
  }
  OXR_NEED(oxr_text_string(&known));
  return OXR_FAIL(error, OXR_UNAVAILABLE,
                  "this ONNX Runtime has no provider '%s', only %s; install a build that has it, "
                  "such as onnxruntime-gpu",
                  wanted, known.data);
}

static oxr_status append_provider(void *options, char *provider, bool exact, oxr_error *error) {
  void *settings;
  if (oxr_equal(provider, "CUDA")) {
    ORT_TRY(CreateCUDAProviderOptions(&settings));
    /* TF32 keeps ten bits of a float32 product, which would read as a fault. Older runtimes do not
     * know the setting. */
    oxr_runtime.api.ReleaseStatus(oxr_runtime.api.UpdateCUDAProviderOptions(
        settings, (const char *[]){"use_tf32"}, (const char *[]){exact ? "0" : "1"}, 1));
    if (oxr_runtime.device)
      ORT_TRY(UpdateCUDAProviderOptions(settings, (const char *[]){"device_id"},
                                        &oxr_runtime.device, 1));
    ORT_TRY(SessionOptionsAppendExecutionProvider_CUDA_V2(options, settings));
  } else if (oxr_equal(provider, "Tensorrt")) {
    ORT_TRY(CreateTensorRTProviderOptions(&settings));
    ORT_TRY(SessionOptionsAppendExecutionProvider_TensorRT_V2(options, settings));
  } else if (!oxr_equal(provider, "CPU")) {
    if (oxr_among(provider, "Xnnpack Azure"))
      for (char *at = provider; *at; at++) *at = (char)toupper((unsigned char)*at);
    ORT_TRY(SessionOptionsAppendExecutionProvider(options, provider, NULL, NULL, 0));
  }
  return OXR_OK;
}

static oxr_status make_environment(int64_t threads, oxr_error *error) {
  void *threading;
  ort_allocator *pool;
  ORT_TRY(CreateThreadingOptions(&threading));
  /* The runtime's own default, one for each physical core, ignores a container's quota. */
  oxr_runtime.timed_threads =
      (int)(threads || !oxr_cores_are_limited() ? (size_t)threads : oxr_cores());
  ORT_TRY(SetGlobalIntraOpNumThreads(threading, (int)(threads ? (size_t)threads : oxr_cores())));
  ORT_TRY(SetGlobalInterOpNumThreads(threading, 1));
  /* Do not spin between runs, when the process that compares the results needs the cores. */
  ORT_TRY(SetGlobalSpinControl(threading, 0));
  ORT_TRY(CreateEnvWithCustomLoggerAndGlobalThreadPools(
      oxr_hear_log, NULL, ORT_LOG_FATAL, "onnxray", threading, &oxr_runtime.environment));
  ORT_TRY(DisableTelemetryEvents(oxr_runtime.environment));
  ORT_TRY(CreateCpuMemoryInfo(ORT_DEVICE_ALLOCATOR, ORT_DEFAULT_MEMORY, &oxr_runtime.memory_info));
  ORT_TRY(GetAllocatorWithDefaultOptions(&oxr_runtime.heap));
  ORT_TRY(CreateRunOptions(&oxr_runtime.run_options));
  OXR_TRY(oxr_allocator_open(&pool, error));
  ORT_TRY(RegisterAllocator(oxr_runtime.environment, pool));
  return OXR_OK;
}

oxr_status oxr_new_session_options(oxr_arena *arena, bool exact, void **options, oxr_error *error) {
  ORT_TRY(CreateSessionOptions(options));
  OXR_TRY(oxr_defer(arena, oxr_runtime.api.ReleaseSessionOptions, *options));
  char *provider = oxr_format(arena, "%s", oxr_runtime.provider);
  OXR_NEED(provider);
  if (append_provider(*options, provider, exact, error))
    return OXR_FAIL(error, OXR_UNAVAILABLE, "the provider '%s' does not start: %s",
                    oxr_runtime.provider, error->message);
  OXR_EACH (given, oxr_runtime.custom_ops) {
    const char *path = oxr_format(arena, "%s%s", strchr(*given, '/') ? "" : "./", *given);
    OXR_NEED(path);
    if (oxr_ort_check(oxr_runtime.api.RegisterCustomOpsLibrary_V2(*options, path), error))
      return OXR_FAIL(error, OXR_UNAVAILABLE,
                      "%s: cannot load it as a library of custom operators: %s", *given,
                      error->message);
  }
  return OXR_OK;
}

oxr_status oxr_spare_memory(void *options, bool pooled, bool prepack, oxr_error *error) {
  ORT_TRY(DisableMemPattern(options));
  ORT_TRY(DisableCpuMemArena(options));
  ORT_TRY(AddSessionConfigEntry(options, "session.use_env_allocators", pooled ? "1" : "0"));
  ORT_TRY(AddSessionConfigEntry(options, "session.disable_prepacking", prepack ? "0" : "1"));
  return OXR_OK;
}

oxr_status oxr_load_runtime(const oxr_request *request, const char **version, oxr_error *error) {
  if (!oxr_equal(request->version, oxr_version()))
    return OXR_FAIL(error, OXR_UNAVAILABLE,
                    "onnxray-worker is of version %s, unlike its library; install onnxray again",
                    oxr_version());
  OXR_TRY(load_library(request->library, version, error));
  OXR_TRY(make_environment(request->threads, error));

  char *provider = oxr_format(&oxr_runtime.arena, "%s", request->provider);
  OXR_NEED(provider);
  char *colon = strchr(provider, ':');
  if (colon) {
    *colon = '\0';
    oxr_runtime.device = colon + 1;
  }
  OXR_TRY(find_provider(&oxr_runtime.arena, provider, &oxr_runtime.provider, error));
  if (colon && !oxr_equal(oxr_runtime.provider, "CUDA"))
    return OXR_FAIL(error, OXR_UNAVAILABLE, "only the provider cuda takes a device's number");
  OXR_EACH (given, request->custom_ops) {
    const char *path = oxr_format(&oxr_runtime.arena, "%s", *given);
    OXR_NEED(path);
    OXR_PUSH(&oxr_runtime.arena, oxr_runtime.custom_ops, path);
  }
  OXR_TRY(oxr_new_session_options(&oxr_runtime.arena, true, &oxr_runtime.session_options, error));
  void *options = oxr_runtime.session_options;
  ORT_TRY(SetSessionGraphOptimizationLevel(options, ORT_NO_OPTIMIZATIONS));
  ORT_TRY(SetSessionLogSeverityLevel(options, ORT_LOG_FATAL));
  ORT_TRY(DisablePerSessionThreads(options));
  return oxr_spare_memory(options, true, false, error);
}
