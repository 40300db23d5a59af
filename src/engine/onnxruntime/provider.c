#include "engine/onnxruntime/provider.h"

#include "base/text.h"

int oxr_provider_length(const char *name) {
  static const char SUFFIX[] = "ExecutionProvider";
  size_t length = strlen(name), suffix = strlen(SUFFIX);
  bool has_suffix = length > suffix && oxr_equal_any_case(name + length - suffix, SUFFIX);
  return (int)(has_suffix ? length - suffix : length);
}

bool oxr_same_provider(const char *a, const char *b) {
  int length = oxr_provider_length(a);
  bool same = length == oxr_provider_length(b);
  for (int i = 0; same && i < length; i++)
    same = oxr_equal_any_case((const char[]){a[i], '\0'}, (const char[]){b[i], '\0'});
  return same;
}

oxr_status oxr_set_pair(oxr_arena *arena, oxr_names *keys, oxr_names *values, const char *key,
                        const char *value) {
  for (size_t i = 0; i < keys->count; i++) {
    if (!oxr_equal(keys->items[i], key)) continue;
    values->items[i] = value;
    return OXR_OK;
  }
  OXR_PUSH(arena, *keys, key);
  OXR_PUSH(arena, *values, value);
  return OXR_OK;
}

oxr_status oxr_complete_provider(oxr_arena *arena, const oxr_provider *given, bool exact,
                                 oxr_provider *complete) {
  *complete = *given;
  oxr_names *keys = &complete->keys, *values = &complete->values;
  *keys = *values = (oxr_names){0};
  bool is_cuda = oxr_same_provider(given->name, "cuda");
  /* TF32 keeps ten bits of a float32 product, which would read as a fault. */
  if (is_cuda && exact) OXR_TRY(oxr_set_pair(arena, keys, values, "use_tf32", "0"));
  if (given->device && !given->is_plugin && (is_cuda || oxr_same_provider(given->name, "tensorrt")))
    OXR_TRY(oxr_set_pair(arena, keys, values, "device_id", given->device));
  for (size_t i = 0; i < given->keys.count; i++)
    OXR_TRY(oxr_set_pair(arena, keys, values, given->keys.items[i], given->values.items[i]));
  return OXR_OK;
}
