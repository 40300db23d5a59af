/* Finding execution providers, built in or plugins, and adding them to a session's options. */
#include "os/library.h"
#include "os/process.h"
#include "worker.h"

#include <stdlib.h>

typedef OXR_VECTOR(const void *) device_list;

/* The names under which the runtime appends the providers that it lists under another. */
static const struct {
  const char *listed, *appended;
} SPELLINGS[] = {{"Azure", "AZURE"},   {"Dml", "DML"},     {"NvTensorRTRTX", "NvTensorRtRtx"},
                 {"WebGpu", "WebGPU"}, {"WebNN", "WEBNN"}, {"Xnnpack", "XNNPACK"}};

static oxr_status register_plugin(const char *name, const char *path, oxr_error *error) {
  if (!oxr_runtime.api.RegisterExecutionProviderLibrary)
    return OXR_FAIL(error, OXR_UNAVAILABLE,
                    "%s: a plugin provider needs ONNX Runtime 1.%d or later", path,
                    ORT_API_WITH_PLUGINS);
  const ort_path *library;
  OXR_TRY(oxr_ort_path(&oxr_runtime.arena, path, &library));
  if (!oxr_ort_check(
          oxr_runtime.api.RegisterExecutionProviderLibrary(oxr_runtime.environment, name, library),
          error))
    return OXR_OK;
  return OXR_FAIL(error, OXR_UNAVAILABLE, "%s: cannot load it as a plugin provider: %s", path,
                  error->message);
}

/* Lists the devices that providers offer, those of `name` or for NULL all. */
static oxr_status list_devices(oxr_arena *arena, const char *name, device_list *devices,
                               oxr_error *error) {
  const void *const *all;
  size_t count = 0;
  if (oxr_runtime.api.GetEpDevices) ORT_TRY(GetEpDevices(oxr_runtime.environment, &all, &count));
  for (size_t i = 0; i < count; i++)
    if (!name || oxr_same_provider(name, oxr_runtime.api.EpDevice_EpName(all[i])))
      OXR_PUSH(arena, *devices, all[i]);
  return OXR_OK;
}

static oxr_status refuse_unknown(oxr_arena *arena, const oxr_provider *provider,
                                 const oxr_names *built_in, oxr_error *error) {
  if (provider->plugin)
    return OXR_FAIL(error, OXR_UNAVAILABLE,
                    "the provider '%s' finds no device; check its driver (the plugin is %s)",
                    provider->name, provider->plugin);
  device_list devices = {0};
  oxr_names names = {0};
  oxr_text known = {.arena = arena};
  OXR_TRY(list_devices(arena, NULL, &devices, error));
  OXR_EACH (name, *built_in) OXR_PUSH(arena, names, *name);
  OXR_EACH (device, devices)
    OXR_TRY(oxr_names_add_once(arena, &names, oxr_runtime.api.EpDevice_EpName(*device)));
  OXR_EACH (name, names)
    oxr_text_add(&known, "%s%.*s", known.size ? ", " : "", oxr_provider_length(*name), *name);
  OXR_NEED(oxr_text_string(&known));
  return OXR_FAIL(error, OXR_UNAVAILABLE, "this ONNX Runtime has no provider '%s', only %s; %s",
                  provider->name, known.data,
                  oxr_runtime.setup.plugins.count
                      ? "a plugin offers none if it finds no device"
                      : "install a build or a plugin that has it, such as onnxruntime-gpu or "
                        "onnxruntime-ep-webgpu");
}

/* Takes a plugin that the user named before a provider that is built in, and that before an
 * installed plugin. `own_devices` is how many devices there were before any plugin. */
static oxr_status find_provider(oxr_arena *arena, oxr_provider *provider, const oxr_names *built_in,
                                size_t own_devices, oxr_error *error) {
  device_list devices = {0};
  OXR_TRY(list_devices(arena, NULL, &devices, error));
  for (size_t i = own_devices; i < devices.count; i++) {
    provider->full_name = oxr_runtime.api.EpDevice_EpName(devices.items[i]);
    if (!oxr_same_provider(provider->name, provider->full_name)) continue;
    provider->is_plugin = true;
    provider->plugin = NULL;
    return OXR_OK;
  }
  OXR_EACH (name, *built_in)
    if (oxr_same_provider(provider->name, provider->full_name = *name)) return OXR_OK;
  if (provider->plugin) OXR_TRY(register_plugin(provider->name, provider->plugin, error));
  devices.count = 0;
  OXR_TRY(list_devices(arena, provider->name, &devices, error));
  if (!devices.count) return refuse_unknown(arena, provider, built_in, error);
  provider->full_name = oxr_runtime.api.EpDevice_EpName(devices.items[0]);
  provider->is_plugin = true;
  return OXR_OK;
}

void oxr_prepare_providers(void) {
  /* TensorRT has no option for TF32, and NVIDIA's libraries read this once. */
  if (oxr_runtime.setup.forbids_tf32) oxr_os_set_environment("NVIDIA_TF32_OVERRIDE", "0");
  /* One that does not load is named later, if a provider needs it. */
  OXR_EACH (path, oxr_runtime.setup.preloads) oxr_os_load_library(*path);
}

oxr_status oxr_find_providers(oxr_error *error) {
  oxr_arena *arena = &oxr_runtime.arena;
  oxr_session_setup *setup = &oxr_runtime.setup;
  if (!setup->providers.count && !setup->plugins.count) return OXR_OK;
  char **names;
  int count;
  device_list own = {0};
  ORT_TRY(GetAvailableProviders(&names, &count));
  const oxr_names built_in = {(const char **)names, (size_t)count};
  OXR_TRY(list_devices(arena, NULL, &own, error));
  OXR_EACH (path, setup->plugins) OXR_TRY(register_plugin(*path, *path, error));
  OXR_EACH (provider, setup->providers)
    OXR_TRY(find_provider(arena, provider, &built_in, own.count, error));
  return OXR_OK;
}

static oxr_status append_plugin(oxr_arena *arena, void *options, const oxr_provider *provider,
                                oxr_error *error) {
  device_list devices = {0};
  OXR_TRY(list_devices(arena, provider->full_name, &devices, error));
  size_t index = provider->device ? strtoul(provider->device, NULL, 10) : 0;
  if (index >= devices.count)
    return OXR_FAIL(error, OXR_UNAVAILABLE, "it has %zu device%s, counted from 0", devices.count,
                    oxr_plural(devices.count));
  ORT_TRY(SessionOptionsAppendExecutionProvider_V2(options, oxr_runtime.environment,
                                                   &devices.items[index], 1, provider->keys.items,
                                                   provider->values.items, provider->keys.count));
  return OXR_OK;
}

/* Each update of CUDA's or TensorRT's options resets those that it leaves out, so there is one. */
static oxr_status append_built_in(oxr_arena *arena, void *options, const oxr_provider *provider,
                                  oxr_error *error) {
  const char **keys = provider->keys.items, **values = provider->values.items;
  size_t count = provider->keys.count;
  void *own;
  if (oxr_same_provider(provider->name, "cuda")) {
    ORT_TRY(CreateCUDAProviderOptions(&own));
    OXR_TRY(oxr_defer(arena, oxr_runtime.api.ReleaseCUDAProviderOptions, own));
    if (count) ORT_TRY(UpdateCUDAProviderOptions(own, keys, values, count));
    ORT_TRY(SessionOptionsAppendExecutionProvider_CUDA_V2(options, own));
  } else if (oxr_same_provider(provider->name, "tensorrt")) {
    ORT_TRY(CreateTensorRTProviderOptions(&own));
    OXR_TRY(oxr_defer(arena, oxr_runtime.api.ReleaseTensorRTProviderOptions, own));
    if (count) ORT_TRY(UpdateTensorRTProviderOptions(own, keys, values, count));
    ORT_TRY(SessionOptionsAppendExecutionProvider_TensorRT_V2(options, own));
  } else {
    if (provider->device)
      return OXR_FAIL(error, OXR_UNAVAILABLE,
                      "it takes no device's index; choose the device with --provider-option");
    const char *name =
        oxr_copy_text(arena, provider->full_name, (size_t)oxr_provider_length(provider->full_name));
    OXR_NEED(name);
    for (size_t i = 0; i < OXR_COUNT(SPELLINGS); i++)
      if (oxr_equal_any_case(name, SPELLINGS[i].listed)) name = SPELLINGS[i].appended;
    ORT_TRY(SessionOptionsAppendExecutionProvider(options, name, keys, values, count));
  }
  return OXR_OK;
}

/* The runtime may give the cause, such as a missing library, only in its log of errors. */
static oxr_status explain_failure(const oxr_provider *provider, const char *log, oxr_error *error) {
  static const char SIGN[] = ": cannot open shared object file";
  if (!oxr_blank(log) && !strstr(error->message, SIGN)) oxr_ort_explain(log, error);
  const char *text = error->message, *end = strstr(text, SIGN), *start = end;
  if (!end)
    return OXR_FAIL(error, OXR_UNAVAILABLE, "the provider '%s' does not start: %s", provider->name,
                    text);
  while (start > text && !strchr(" /\n", start[-1])) start--;
  const char *cure = "put its folder on LD_LIBRARY_PATH";
  if (oxr_starts_any_case(start, "libcuda.so"))
    cure = "install NVIDIA's driver";
  else if (oxr_starts_any_case(start, "libcu") || oxr_starts_any_case(start, "libnvrtc"))
    cure = "run `pip install 'onnxruntime-gpu[cuda,cudnn]'`, or put its folder on LD_LIBRARY_PATH";
  else if (oxr_starts_any_case(start, "libnv"))
    cure = "install that version of TensorRT with pip, or put its folder on LD_LIBRARY_PATH";
  return OXR_FAIL(error, OXR_UNAVAILABLE, "the provider '%s' needs %.*s, which was not found; %s",
                  provider->name, (int)(end - start), start, cure);
}

oxr_status oxr_append_providers(oxr_arena *arena, void *options, bool exact, oxr_error *error) {
  OXR_EACH (given, oxr_runtime.setup.providers) {
    oxr_provider provider;
    oxr_log log = {{.arena = arena}, {.arena = arena}};
    OXR_TRY(oxr_complete_provider(arena, given, exact, &provider));
    oxr_collect_log(&log);
    oxr_status status = provider.is_plugin ? append_plugin(arena, options, &provider, error)
                                           : append_built_in(arena, options, &provider, error);
    oxr_collect_log(NULL);
    if (status == OXR_NO_MEMORY) return status;
    if (status) return explain_failure(&provider, oxr_text_string(&log.messages), error);
  }
  return OXR_OK;
}
