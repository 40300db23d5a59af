/* The function `run` of a reproducer's script, with the job's providers and settings. */
#include "engine/onnxruntime/adapter.h"

static void text_options(oxr_text *text, const oxr_provider *given) {
  oxr_provider provider;
  if (!oxr_text_tolerates(text, oxr_complete_provider(text->arena, given, true, &provider))) return;
  oxr_text_add(text, "{");
  for (size_t i = 0; i < provider.keys.count; i++) {
    oxr_text_add(text, "%s", i ? ", " : "");
    oxr_text_json(text, provider.keys.items[i]);
    oxr_text_add(text, ": ");
    oxr_text_json(text, provider.values.items[i]);
  }
  oxr_text_add(text, "}");
}

static void text_imports(oxr_text *text, const oxr_ort_engine *self) {
  if (self->uses_tensorrt)
    oxr_text_add(text, "import contextlib, os\n"
                       "os.environ[\"NVIDIA_TF32_OVERRIDE\"] = \"0\"\n"
                       "with contextlib.suppress(ImportError): import tensorrt_libs\n");
  oxr_text_add(text, "import onnxruntime as ort\n");
  if (self->uses_cuda)
    oxr_text_add(text, "if hasattr(ort, \"preload_dlls\"): ort.preload_dlls()\n");
  OXR_EACH (path, self->client.setup.plugins) {
    oxr_text_add(text, "ort.register_execution_provider_library(\"plugin_%td\", ",
                 path - self->client.setup.plugins.items);
    oxr_text_json(text, *path);
    oxr_text_add(text, ")\n");
  }
  OXR_EACH (provider, self->providers) {
    if (!provider->is_plugin || !provider->plugin) continue;
    const char *package = oxr_ort_plugin_package(text->arena, provider->name);
    if (oxr_text_tolerates(text, package ? OXR_OK : OXR_NO_MEMORY))
      oxr_text_add(text,
                   "import %s\nort.register_execution_provider_library(\"%s\", "
                   "%s.get_library_path())\n",
                   package, provider->name, package);
  }
}

static void text_entry(oxr_text *text, const char *key, const char *value) {
  oxr_text_add(text, "    options.add_session_config_entry(");
  oxr_text_json(text, key);
  oxr_text_add(text, ", ");
  oxr_text_json(text, value);
  oxr_text_add(text, ")\n");
}

/* A plugin can be added only through the session's options, and then all providers must be. */
static void text_providers(oxr_text *text, const oxr_providers *providers) {
  bool has_plugin = false;
  OXR_EACH (provider, *providers) has_plugin |= provider->is_plugin != 0;
  if (!has_plugin) oxr_text_add(text, "    providers = [");
  OXR_EACH (provider, *providers) {
    if (provider->is_plugin)
      oxr_text_add(
          text,
          "    devices = [each for each in ort.get_ep_devices() if each.ep_name == \"%s\"]\n"
          "    options.add_provider_for_devices([devices[%s]], ",
          provider->full_name, provider->device ? provider->device : "0");
    else
      oxr_text_add(text, "%s(\"%s\", ", has_plugin ? "    options.add_provider" : "",
                   provider->full_name);
    text_options(text, provider);
    oxr_text_add(text, has_plugin ? ")\n" : "), ");
  }
  oxr_text_add(text, has_plugin ? "    providers = None\n" : "\"CPUExecutionProvider\"]\n");
}

void oxr_ort_text_script(const oxr_engine *engine, oxr_text *text) {
  const oxr_ort_engine *self = (const oxr_ort_engine *)engine;
  const oxr_session_setup *setup = &self->client.setup;
  text_imports(text, self);
  oxr_text_add(text, "def run(optimized):\n"
                     "    options = ort.SessionOptions()\n"
                     "    if not optimized: options.graph_optimization_level = "
                     "ort.GraphOptimizationLevel.ORT_DISABLE_ALL\n");
  for (size_t i = 0; i < setup->keys.count; i++)
    text_entry(text, setup->keys.items[i], setup->values.items[i]);
  if (self->disabled_passes.count) {
    const char *passes = oxr_ort_disabled_passes(text->arena, self, &(oxr_names){0});
    if (oxr_text_tolerates(text, passes ? OXR_OK : OXR_NO_MEMORY))
      text_entry(text, OXR_ORT_DISABLING_KEY, passes);
  }
  text_providers(text, &self->providers);
  oxr_text_add(text,
               "    %s ort.InferenceSession(here / \"model.onnx\", options, providers=providers)",
               self->providers.count ? "session =" : "return");
  /* Python's InferenceSession goes on without a provider that does not start, or fails in a run. */
  if (self->providers.count)
    oxr_text_add(text,
                 "\n    if \"%s\" not in session.get_providers(): raise SystemExit(\"the provider "
                 "did not start\")\n    session.disable_fallback()\n    return session",
                 self->providers.items[0].full_name);
  oxr_text_add(text, ".run(None, dict(np.load(here / \"inputs.npz\")))\n");
}
