#include "model/provenance.h"

#include "base/text.h"

/* Extracts the module from a Python list such as ['', 'model', 'model.norm', 'add_3'], whose last
 * item is the node. */
static oxr_span module_in_scopes(const char *scopes) {
  oxr_span last = {0}, before = {0};
  for (const char *open = scopes, *close;
       (open = strchr(open, '\'')) && (close = strchr(open + 1, '\'')); open = close + 1) {
    before = last;
    last = (oxr_span){(const uint8_t *)open + 1, (size_t)(close - open - 1)};
  }
  return before;
}

/* Extracts the module from a name such as /encoder/layer.0/output/Add, as TorchScript's exporter
 * writes them. */
static oxr_status module_in_name(oxr_arena *arena, const char *name, const char **module) {
  const char *last = name && *name == '/' ? strrchr(name, '/') : name;
  if (last == name) return OXR_OK;
  char *path = oxr_copy_text(arena, name + 1, (size_t)(last - name - 1));
  OXR_NEED(*module = path);
  for (char *slash; (slash = strchr(path, '/'));) {
    size_t size = (size_t)(slash - path);
    /* An item of a Sequential repeats its name, as in /blocks/blocks.1/Conv. */
    if (strncmp(path, slash + 1, size) == 0 && slash[1 + size] == '.') {
      memmove(path, slash + 1, strlen(slash));
    } else {
      *slash = '.';
      path = slash + 1;
    }
  }
  return OXR_OK;
}

/* Finds the innermost frame of a traceback, passing over torch's own files if there is another. */
static oxr_status source_in_trace(oxr_arena *arena, const char *trace, const char **source) {
  bool outside_torch = false;
  for (const char *file = trace, *end;
       (file = strstr(file, "File \"")) && (end = strstr(file, "\", line ")); file = end) {
    size_t size = (size_t)(end - file);
    bool in_torch =
        oxr_bytes_contain(file, size, "/torch/") || oxr_bytes_contain(file, size, "\\torch\\");
    if (in_torch && outside_torch) continue;
    outside_torch = !in_torch;
    const char *base = end, *line = end + strlen("\", line ");
    while (base > file && !strchr("/\\\"", base[-1])) base--;
    OXR_NEED(*source = oxr_format(arena, "%.*s:%.*s", (int)(end - base), base,
                                  (int)strspn(line, "0123456789"), line));
  }
  return OXR_OK;
}

oxr_status oxr_read_provenance(oxr_arena *arena, const oxr_node *node, oxr_provenance *provenance) {
  const char *scopes = oxr_entry_value(&node->metadata, "pkg.torch.onnx.name_scopes");
  const char *trace = oxr_entry_value(&node->metadata, "pkg.torch.onnx.stack_trace");
  const char *own = oxr_entry_value(&node->metadata, OXR_OPERATOR_KEY),
             *call = oxr_entry_value(&node->metadata, "pkg.torch.onnx.fx_node");
  const char *target = own ? own : call ? strstr(call, "target=torch.ops.") : NULL;
  if (target && !own) target += strlen("target=torch.ops.");
  if (target && !provenance->torch_op)
    OXR_NEED(provenance->torch_op = oxr_copy_text(arena, target, strcspn(target, "]")));
  if (!provenance->module && scopes) {
    oxr_span module = module_in_scopes(scopes);
    /* The exporter writes a placeholder for the nodes that its own passes add. */
    if (module.size && !oxr_mentions(scopes, "_from_metadata_hook"))
      OXR_NEED(provenance->module = oxr_copy_text(arena, module.data, module.size));
  } else if (!provenance->module) {
    OXR_TRY(module_in_name(arena, node->name, &provenance->module));
  }
  return !provenance->source && trace ? source_in_trace(arena, trace, &provenance->source) : OXR_OK;
}
