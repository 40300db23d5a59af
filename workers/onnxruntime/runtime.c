/* Loading ONNX Runtime and setting it up. */
#include "base/machine.h"
#include "base/text.h"
#include "os/library.h"
#include "os/path.h"
#include "os/process.h"
#include "worker.h"

#include <stdlib.h>

#define ORT_FILE OXR_OS_LIBRARY("onnxruntime")

static oxr_status load_library(const char *path, const char **version, oxr_error *error) {
  /* Turn the runtime's telemetry off. */
  oxr_os_set_environment("ORT_DISABLE_TELEMETRY", "1");
  oxr_os_library *library = oxr_os_load_library(path);
  if (!library && !oxr_os_folder_length(path)) {
    library = oxr_os_load_library("libonnxruntime.so.1");
    if (!library)
      return OXR_FAIL(error, OXR_UNAVAILABLE,
                      "ONNX Runtime was not found; run `pip install onnxruntime` in this "
                      "environment, or name its library with --ort-lib or ONNXRAY_ORT_LIB");
  }
  if (!library)
    return OXR_FAIL(error, OXR_UNAVAILABLE,
                    "cannot load ONNX Runtime: %s; point --ort-lib at " ORT_FILE,
                    oxr_os_library_error());
  const ort_api_base *(*get_base)(void) =
      (const ort_api_base *(*)(void))oxr_os_find_symbol(library, "OrtGetApiBase");
  if (!get_base)
    return OXR_FAIL(error, OXR_UNAVAILABLE,
                    "%s: this library is not ONNX Runtime; point --ort-lib at " ORT_FILE, path);
  *version = get_base()->get_version();
  void *const *table = get_base()->get_api(ORT_API_WANTED);
  if (!table)
    return OXR_FAIL(error, OXR_UNAVAILABLE, "%s: ONNX Runtime %s is too old; install 1.%d or later",
                    path, *version, ORT_API_WANTED);
  /* Asking for a version that it lacks would make the runtime print an error. */
  const char *minor = strchr(*version, '.');
  bool has_plugins = minor && strtol(minor + 1, NULL, 10) >= ORT_API_WITH_PLUGINS;
#define FETCH(position, result, name, ...)                                                         \
  if ((position) < ORT_FIRST_FOR_PLUGINS || has_plugins)                                           \
    memcpy(&oxr_runtime.api.name, &table[position], sizeof *table);
  ORT_FUNCTIONS(FETCH)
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
      oxr_hear_log, NULL, ORT_LOG_ERROR, "onnxray", threading, &oxr_runtime.environment));
  ORT_TRY(DisableTelemetryEvents(oxr_runtime.environment));
  ORT_TRY(CreateCpuMemoryInfo(ORT_DEVICE_ALLOCATOR, ORT_DEFAULT_MEMORY, &oxr_runtime.memory_info));
  ORT_TRY(GetAllocatorWithDefaultOptions(&oxr_runtime.heap));
  ORT_TRY(CreateRunOptions(&oxr_runtime.run_options));
  ORT_TRY(RunOptionsSetRunLogSeverityLevel(oxr_runtime.run_options, ORT_LOG_FATAL));
  OXR_TRY(oxr_allocator_open(&pool, error));
  ORT_TRY(RegisterAllocator(oxr_runtime.environment, pool));
  return OXR_OK;
}

oxr_status oxr_new_session_options(oxr_arena *arena, bool exact, void **options, oxr_error *error) {
  ORT_TRY(CreateSessionOptions(options));
  OXR_TRY(oxr_defer(arena, oxr_runtime.api.ReleaseSessionOptions, *options));
  const oxr_session_setup *setup = &oxr_runtime.setup;
  /* Only the verbose log says where nodes run. */
  ORT_TRY(SetSessionLogSeverityLevel(*options,
                                     setup->providers.count ? ORT_LOG_VERBOSE : ORT_LOG_FATAL));
  /* Providers read some entries as they are appended. */
  for (size_t i = 0; i < setup->keys.count; i++)
    ORT_TRY(AddSessionConfigEntry(*options, setup->keys.items[i], setup->values.items[i]));
  OXR_TRY(oxr_append_providers(arena, *options, exact, error));
  OXR_EACH (given, oxr_runtime.custom_ops) {
    const char *path = oxr_format(arena, "%s%s", oxr_os_folder_length(*given) ? "" : "./", *given);
    OXR_NEED(path);
    const ort_path *library;
    OXR_TRY(oxr_ort_path(arena, path, &library));
    if (oxr_ort_check(oxr_runtime.api.RegisterCustomOpsLibrary_V2(*options, library), error))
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
  if (!prepack) ORT_TRY(AddSessionConfigEntry(options, "session.disable_prepacking", "1"));
  return OXR_OK;
}

oxr_status oxr_analysis_options(oxr_arena *arena, void **options, oxr_error *error) {
  OXR_TRY(oxr_new_session_options(arena, true, options, error));
  ORT_TRY(SetSessionGraphOptimizationLevel(*options, ORT_NO_OPTIMIZATIONS));
  ORT_TRY(DisablePerSessionThreads(*options));
  return oxr_spare_memory(*options, true, false, error);
}

/* Copies the setup out of its request, by writing and reading it. */
static oxr_status keep_setup(const oxr_session_setup *setup, oxr_error *error) {
  oxr_arena *arena = &oxr_runtime.arena;
  oxr_span bytes;
  OXR_TRY(
      oxr_message_bytes(&(oxr_encoding){.arena = arena}, &oxr_session_setup_schema, setup, &bytes));
  return oxr_message_read(arena, &oxr_session_setup_schema, bytes, &oxr_runtime.setup, error);
}

oxr_status oxr_load_runtime(const oxr_request *request, oxr_response *response, oxr_error *error) {
  if (!oxr_equal(request->version, oxr_version()))
    return OXR_FAIL(error, OXR_UNAVAILABLE,
                    "onnxray-worker is of version %s, unlike its library; install onnxray again",
                    oxr_version());
  if (request->setup) OXR_TRY(keep_setup(request->setup, error));
  oxr_prepare_providers();
  OXR_TRY(load_library(request->library, &response->text, error));
  OXR_TRY(make_environment(request->threads, error));
  OXR_TRY(oxr_find_providers(error));
  response->providers = oxr_runtime.setup.providers;
  OXR_EACH (given, request->custom_ops) {
    const char *path = oxr_format(&oxr_runtime.arena, "%s", *given);
    OXR_NEED(path);
    OXR_PUSH(&oxr_runtime.arena, oxr_runtime.custom_ops, path);
  }
  return oxr_analysis_options(&oxr_runtime.arena, &oxr_runtime.session_options, error);
}
