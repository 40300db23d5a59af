/* Finding the libraries of plugin providers, and those of NVIDIA, where pip puts them. */
#include "engine/installation.h"
#include "engine/onnxruntime/adapter.h"
#include "os/file.h"
#include "os/path.h"

/* Each comes after those that it needs. CUDA 12 has a folder for each, and CUDA 13 one for all but
 * cuDNN. */
static const char *const CUDA[] = {"nvJitLink", "cudart", "cublasLt", "cublas", "nvrtc",
                                   "curand",    "cufft",  "cudnn",    NULL};
#ifdef _WIN32
#define NVIDIA_LIBRARY "%s/%s[6_][0-9]*.dll" /* cublas64_13.dll, nvinfer_10.dll */
static const char *const CUDA_FOLDERS[] = {"cu[0-9]*/bin/x86_64", "nvjitlink/bin", "cu[a-z]*/bin",
                                           NULL};
#else
#define NVIDIA_LIBRARY "%s/lib%s.so.*"
static const char *const CUDA_FOLDERS[] = {"cu[0-9]*/lib", "nvjitlink/lib", "cu[a-z]*/lib", NULL};
#endif
static const char *const TENSORRT[] = {"nvinfer", "nvinfer_plugin", "nvonnxparser", NULL};
static const char *const TENSORRT_FOLDERS[] = {".", NULL};

/* Looks beside the runtime's own package first, as --ort-lib may name another environment's. */
static oxr_status find_package(const oxr_ort_engine *self, const char *package,
                               const char **folder) {
  const char *library = self->client.library, *inside = strstr(library, "onnxruntime/capi/");
  if (!inside) inside = strstr(library, "onnxruntime\\capi");
  if (inside) {
    OXR_NEED(*folder =
                 oxr_format(self->arena, "%.*s%s", (int)(inside - library), library, package));
    if (oxr_os_path_kind(*folder) == OXR_OS_FOLDER) return OXR_OK;
  }
  return oxr_find_package(self->arena, self->client.options, package, folder);
}

/* Leaves `*path` NULL if nothing matches. The runtime takes a relative path to start from its own
 * folder, so the result is absolute. */
static oxr_status find_file(oxr_arena *arena, const char *folder, const char *pattern,
                            const char **path) {
  char real[OXR_OS_PATH_SIZE];
  const char *match;
  OXR_NEED(pattern);
  *path = NULL;
  OXR_TRY(oxr_find_last(arena, folder, (const char *const[]){pattern, NULL}, &match));
  if (match && oxr_os_real_path(match, real)) OXR_NEED(*path = oxr_format(arena, "%s", real));
  return OXR_OK;
}

static oxr_status add_preloads(oxr_ort_engine *self, const char *package,
                               const char *const *folders, const char *const *names) {
  const char *root, *path;
  OXR_TRY(find_package(self, package, &root));
  for (; *names; names++)
    for (const char *const *folder = folders; *folder; folder++) {
      OXR_TRY(find_file(self->arena, root, oxr_format(self->arena, NVIDIA_LIBRARY, *folder, *names),
                        &path));
      if (path) OXR_PUSH(self->arena, self->client.setup.preloads, path);
    }
  return OXR_OK;
}

const char *oxr_ort_plugin_package(oxr_arena *arena, const char *provider) {
  char *package = oxr_format(arena, "onnxruntime_ep_%.*s", oxr_provider_length(provider), provider);
  for (char *at = package; at && *at; at++)
    if (*at >= 'A' && *at <= 'Z') *at += 'a' - 'A';
  return package;
}

static oxr_status find_plugin(const oxr_ort_engine *self, oxr_provider *provider) {
  const char *package = oxr_ort_plugin_package(self->arena, provider->name), *folder;
  OXR_NEED(package);
  OXR_TRY(find_package(self, package, &folder));
  const char *name = package + strlen("onnxruntime_ep_");
  return find_file(self->arena, folder,
                   oxr_format(self->arena, OXR_OS_LIBRARY("onnxruntime_providers_%s*"), name),
                   &provider->plugin);
}

oxr_status oxr_ort_find_libraries(oxr_ort_engine *self, oxr_error *error) {
  oxr_session_setup *setup = &self->client.setup;
  OXR_EACH (given, self->client.options->provider_libraries) {
    char real[OXR_OS_PATH_SIZE];
    if (!oxr_os_real_path(*given, real) || oxr_os_path_kind(real) == OXR_OS_FOLDER)
      return OXR_FAIL(error, OXR_UNAVAILABLE,
                      "%s: no such file; point --provider-lib at a plugin's shared library",
                      *given);
    const char *path = oxr_format(self->arena, "%s", real);
    OXR_NEED(path);
    OXR_TRY(oxr_names_add_once(self->arena, &setup->plugins, path));
  }
  OXR_EACH (provider, setup->providers) OXR_TRY(find_plugin(self, provider));
  if (self->uses_cuda) OXR_TRY(add_preloads(self, "nvidia", CUDA_FOLDERS, CUDA));
  return self->uses_tensorrt ? add_preloads(self, "tensorrt_libs", TENSORRT_FOLDERS, TENSORRT)
                             : OXR_OK;
}
