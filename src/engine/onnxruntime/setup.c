/* Reading --provider, --provider-option, --provider-lib and --runtime-option. */
#include "engine/onnxruntime/setup.h"

#include "engine/onnxruntime/adapter.h"
#include "engine/registry.h"

static oxr_status read_provider(oxr_arena *arena, const char *text, oxr_provider *provider,
                                oxr_error *error) {
  size_t length = strcspn(text, ":");
  *provider = (oxr_provider){.name = oxr_copy_text(arena, text, length),
                             .device = text[length] ? text + length + 1 : NULL};
  OXR_NEED(provider->name);
  const char *device = provider->device ? provider->device : "0";
  bool is_index = *device && !device[strspn(device, "0123456789")] && strlen(device) < 6 &&
                  (*device != '0' || !device[1]);
  if (!length || !is_index || (provider->device && oxr_same_provider(provider->name, "cpu")))
    return OXR_FAIL(error, OXR_INVALID,
                    "--provider takes a name and perhaps a device's index, as cuda:1, not '%s'",
                    text);
  return OXR_OK;
}

static oxr_provider *find(const oxr_providers *providers, const char *name) {
  OXR_EACH (provider, *providers)
    if (oxr_same_provider(provider->name, name)) return provider;
  return NULL;
}

/* Reads a list such as "tensorrt,cuda:1,cpu", and leaves the CPU out. */
static oxr_status read_providers(oxr_arena *arena, const char *list, oxr_providers *providers,
                                 oxr_error *error) {
  oxr_names parts = {0};
  OXR_TRY(oxr_split_list(arena, list, &parts));
  if (!parts.count) return OXR_FAIL(error, OXR_INVALID, "--provider takes a name, not '%s'", list);
  OXR_EACH (part, parts) {
    oxr_provider provider;
    OXR_TRY(read_provider(arena, *part, &provider, error));
    bool is_cpu = oxr_same_provider(provider.name, "cpu");
    if (is_cpu && part != parts.items + parts.count - 1)
      return OXR_FAIL(error, OXR_INVALID, "--provider %s: cpu takes every node, so put it last",
                      list);
    if (find(providers, provider.name))
      return OXR_FAIL(error, OXR_INVALID, "--provider %s: it names %s twice", list, provider.name);
    if (!is_cpu) OXR_PUSH(arena, *providers, provider);
  }
  return OXR_OK;
}

static oxr_status split_pair(oxr_arena *arena, const char *flag, const char *text, const char **key,
                             const char **value, oxr_error *error) {
  size_t length = strcspn(text, "=");
  if (!length || !text[length] || text[length - 1] == ':')
    return OXR_FAIL(error, OXR_INVALID, "--%s takes KEY=VALUE, not '%s'", flag, text);
  OXR_NEED(*key = oxr_copy_text(arena, text, length));
  *value = text + length + 1;
  return OXR_OK;
}

/* Gives each option to its provider. `strict` refuses one whose provider is not in the list. */
static oxr_status read_provider_options(oxr_arena *arena, const oxr_names *settings, bool strict,
                                        oxr_providers *providers, oxr_error *error) {
  OXR_EACH (setting, *settings) {
    const char *key, *value, *name;
    OXR_TRY(split_pair(arena, "provider-option", *setting, &key, &value, error));
    const char *colon = strchr(key, ':');
    oxr_provider *provider = providers->count ? providers->items : NULL;
    if (colon) {
      OXR_NEED(name = oxr_copy_text(arena, key, (size_t)(colon - key)));
      provider = find(providers, name);
      key = colon + 1;
    }
    if (provider)
      OXR_TRY(oxr_set_pair(arena, &provider->keys, &provider->values, key, value));
    else if (strict || !colon)
      return OXR_FAIL(error, OXR_INVALID, "--provider-option %s: %s", *setting,
                      colon ? "--provider does not name that provider, or it is the CPU's"
                            : "the CPU's provider has no options; name another with --provider");
  }
  return OXR_OK;
}

oxr_status oxr_bind_provider_options(oxr_arena *arena, oxr_options *options, const char *second,
                                     oxr_error *error) {
  oxr_providers providers = {0}, others = {0};
  const oxr_names given = options->provider_settings;
  if (!given.count) return OXR_OK;
  OXR_TRY(read_providers(arena, options->provider, &providers, error));
  if (second) OXR_TRY(read_providers(arena, second, &others, error));
  OXR_EACH (other, others) OXR_PUSH(arena, providers, *other);
  OXR_TRY(read_provider_options(arena, &given, true, &providers, error));
  options->provider_settings = (oxr_names){0};
  OXR_EACH (provider, providers)
    for (size_t i = 0; i < provider->keys.count; i++) {
      const char *bound = oxr_format(arena, "%s:%s=%s", provider->name, provider->keys.items[i],
                                     provider->values.items[i]);
      OXR_NEED(bound);
      OXR_PUSH(arena, options->provider_settings, bound);
    }
  return OXR_OK;
}

/* The runtime accepts any key without a word, so those that cannot be its own are refused here. */
static oxr_status read_entry(oxr_ort_engine *self, const char *setting, oxr_error *error) {
  oxr_session_setup *setup = &self->client.setup;
  const char *key, *value;
  OXR_TRY(split_pair(self->arena, "runtime-option", setting, &key, &value, error));
  if (!strchr(key, '.'))
    return OXR_FAIL(error, OXR_INVALID,
                    "--runtime-option %s: ONNX Runtime's session entries have names like "
                    "session.disable_prepacking; a provider's option needs --provider-option",
                    setting);
  if (oxr_equal(key, "ep.context_enable") && !oxr_equal(value, "0"))
    return OXR_FAIL(error, OXR_INVALID,
                    "--runtime-option %s: a job compiles many parts of a model, so it cannot save "
                    "one as an EPContext model",
                    setting);
  if (oxr_equal(key, OXR_ORT_DISABLING_KEY))
    return *value ? oxr_names_add_once(self->arena, &self->disabled_passes, value) : OXR_OK;
  return oxr_set_pair(self->arena, &setup->keys, &setup->values, key, value);
}

oxr_status oxr_ort_read_setup(oxr_ort_engine *self, oxr_error *error) {
  const oxr_options *options = self->client.options;
  oxr_providers *providers = &self->client.setup.providers;
  OXR_TRY(read_providers(self->arena, options->provider, providers, error));
  OXR_TRY(read_provider_options(self->arena, &options->provider_settings, false, providers, error));
  /* As the reference or the fallback of another runtime, it leaves that one its settings. */
  if (oxr_equal(oxr_engine_name(options->runtime), "onnxruntime"))
    OXR_EACH (setting, options->runtime_settings) OXR_TRY(read_entry(self, *setting, error));
  self->uses_tensorrt = find(providers, "tensorrt") || find(providers, "nvtensorrtrtx");
  self->uses_cuda = self->uses_tensorrt || find(providers, "cuda");
  self->client.setup.forbids_tf32 = self->uses_tensorrt;
  return oxr_ort_find_libraries(self, error);
}
