#include "base/paths.h"
#include "format/safetensors.h"
#include "format/sniff.h"
#include "model/model.h"
#include "os/bus_errors.h"
#include "tensor/tensor_set.h"

#include <stdlib.h>

static const char *other_format(oxr_span bytes) {
  const char *mistake = oxr_sniff_mistake(bytes);
  if (mistake) return mistake;
  if (oxr_starts_with(bytes, "PK\3\4"))
    return "this is a zip archive (PyTorch's, or .npz), not an ONNX model; export one with "
           "torch.onnx.export, or give a .pt2 file to sbs with -e";
  if (oxr_is_safetensors(bytes) || oxr_starts_with(bytes, "\x93NUMPY") ||
      oxr_starts_with(bytes, "GGUF"))
    return "this file holds tensors, not an ONNX model; name the .onnx file";
  return oxr_is_ort_format(bytes) ? OXR_ORT_FORMAT_ADVICE : NULL;
}

static oxr_status list_required_inputs(oxr_model *model) {
  const oxr_graph *graph = model->proto.graph;
  oxr_map defaults = {0};
  OXR_EACH (initializer, graph->initializers)
    if (initializer->name) OXR_TRY(oxr_map_put(&model->arena, &defaults, initializer->name, 1));
  OXR_EACH (sparse, graph->sparse_initializers)
    if (sparse->values && sparse->values->name)
      OXR_TRY(oxr_map_put(&model->arena, &defaults, sparse->values->name, 1));
  OXR_EACH (input, graph->inputs)
    if (input->name && oxr_map_get(&defaults, input->name) < 0)
      OXR_PUSH(&model->arena, model->required_inputs, input->name);
  return OXR_OK;
}

static oxr_status parse(oxr_model *model, bool takes_ort, oxr_error *error) {
  oxr_span bytes = oxr_storage_span(model->storage);
  if (takes_ort && oxr_is_ort_format(bytes)) {
    OXR_TRY(oxr_read_ort_format(model, error));
    return list_required_inputs(model);
  }
  oxr_status status =
      oxr_message_read(&model->arena, &oxr_model_schema, bytes, &model->proto, error);
  if (status == OXR_NO_MEMORY) return status;
  if (status || !model->proto.graph) {
    const char *other = other_format(bytes);
    if (other) return OXR_FAIL(error, OXR_INVALID, "%s", other);
    if (!model->proto.ir_version)
      return OXR_FAIL(error, OXR_INVALID, "this is not an ONNX model; name an .onnx file");
    return OXR_FAIL(error, status ? status : OXR_INVALID,
                    "the model is truncated or damaged (%s); download or export it again",
                    status ? error->message : "it has no graph");
  }
  /* The opsets follow the graph, so a file that is cut between the two still parses. */
  if (!model->proto.opsets.count && model->proto.ir_version >= 3)
    return OXR_FAIL(
        error, OXR_INVALID,
        "the model is truncated or damaged (it has no opset); download or export it again");
  OXR_TRY(oxr_open_data_files(model, error));
  OXR_EACH (sparse, model->proto.graph->sparse_initializers)
    model->dense_size += oxr_dense_size(sparse);
  return list_required_inputs(model);
}

/* Stores the absolute path, so that external data is still found after the caller changes
 * directory. */
static oxr_status remember_path(oxr_model *model, const char *path) {
  OXR_NEED(model->label = oxr_format(&model->arena, "%s", path));
  OXR_NEED(model->path = oxr_absolute_path(&model->arena, path));
  return OXR_OK;
}

/* Parses a model, and takes ownership of `storage`. */
static oxr_status open_model(oxr_storage *storage, const char *path, bool takes_ort,
                             oxr_model **result, oxr_error *error) {
  oxr_model *model = storage ? calloc(1, sizeof *model) : NULL;
  if (!model) {
    oxr_storage_release(storage);
    return OXR_NO_MEMORY;
  }
  model->storage = storage;
  model->label = "the model in memory";
  oxr_status status = path ? remember_path(model, path) : OXR_OK;
  if (!status) status = oxr_blame(parse(model, takes_ort, error), error, model->label);
  if (status != OXR_NO_MEMORY && oxr_verify_model(model, error)) status = OXR_CHANGED;
  if (status)
    oxr_model_free(model);
  else
    *result = model;
  return status;
}

oxr_status oxr_finish_reading(oxr_status status, const char *path, oxr_error *error) {
  if (oxr_finish(status, error) == OXR_NO_MEMORY)
    oxr_error_set(error, "%s: %s", path, error->message);
  return status;
}

static oxr_status load(const char *path, bool takes_ort, oxr_model **model, oxr_error *error) {
  *model = NULL;
  oxr_storage *storage;
  oxr_status status = oxr_blame(oxr_storage_map(path, &storage, error), error, path);
  return oxr_finish_reading(status ? status : open_model(storage, path, takes_ort, model, error),
                            path, error);
}

oxr_status oxr_model_load(const char *path, oxr_model **model, oxr_error *error) {
  return load(path, false, model, error);
}

oxr_status oxr_model_load_runnable(const char *path, oxr_model **model, oxr_error *error) {
  return load(path, true, model, error);
}

oxr_status oxr_model_parse(const void *data, size_t size, void (*release)(void *), void *context,
                           oxr_model **model, oxr_error *error) {
  *model = NULL;
  return oxr_finish(
      open_model(oxr_storage_wrap(data, size, release, context), NULL, false, model, error), error);
}

static oxr_status attach(oxr_model *model, const char *label, const oxr_tensor_set *weights) {
  oxr_arena *arena = &model->arena;
  OXR_NEED(model->label = oxr_format(arena, "%s", label));
  OXR_EACH (weight, weights->entries) {
    const char *name = oxr_format(arena, "%s", weight->name);
    oxr_initializer *initializer = OXR_APPEND(arena, model->proto.graph->initializers);
    OXR_NEED(name && initializer);
    OXR_TRY(oxr_tensor_keep(arena, oxr_tensor_retain(weight->tensor)));
    OXR_TRY(oxr_make_initializer(arena, name, weight->tensor, initializer));
  }
  return OXR_OK;
}

oxr_status oxr_model_attach(oxr_model *model, const char *label, const oxr_tensor_set *weights,
                            oxr_compute compute, void *context, oxr_error *error) {
  model->compute = compute;
  model->compute_context = context;
  return oxr_finish(attach(model, label, weights), error);
}

oxr_status oxr_copy_proto(oxr_arena *arena, const oxr_model *model, oxr_model_proto *copy,
                          oxr_error *error) {
  *copy = (oxr_model_proto){0};
  oxr_status status =
      oxr_message_read(arena, &oxr_model_schema, oxr_storage_span(model->storage), copy, error);
  OXR_TRY(oxr_verify_model(model, error));
  return status;
}

oxr_status oxr_verify_model(const oxr_model *model, oxr_error *error) {
  oxr_os_catch_bus_errors();
  oxr_status status = oxr_storage_verify(model->storage, error);
  OXR_EACH (file, model->data_files)
    if (!status)
      status = oxr_blame(oxr_storage_verify(file->storage, error), error, file->location);
  return oxr_blame(status, error, model->label);
}

static const char OWN_FILE[] = "the model itself";

oxr_status oxr_spare_model(const oxr_model *model, const char *path, oxr_error *error) {
  OXR_TRY(oxr_spare_sources(&(oxr_sources){&(oxr_source){model->path, OWN_FILE}, 1}, path, error));
  return oxr_spare_sources(&model->weight_sources, path, error);
}

oxr_status oxr_add_model_sources(oxr_arena *arena, oxr_sources *sources, const oxr_model *model) {
  if (model->path) OXR_TRY(oxr_add_source(arena, sources, model->path, OWN_FILE));
  return oxr_add_sources(arena, sources, &model->weight_sources);
}

const char *oxr_model_input(const oxr_model *model, size_t index) {
  return index < model->required_inputs.count ? model->required_inputs.items[index] : NULL;
}

const char *oxr_model_output(const oxr_model *model, size_t index) {
  const oxr_value_infos *outputs = &model->proto.graph->outputs;
  if (index >= outputs->count) return NULL;
  return outputs->items[index].name ? outputs->items[index].name : "";
}

void oxr_model_free(oxr_model *model) {
  if (!model) return;
  oxr_arena_free(&model->arena);
  oxr_storage_release(model->storage);
  free(model);
}

static void free_model(void *model) { oxr_model_free(model); }

oxr_status oxr_load_model_in(oxr_arena *arena, const char *path, oxr_model **model,
                             oxr_error *error) {
  OXR_TRY(oxr_model_load(path, model, error));
  return oxr_defer(arena, free_model, *model);
}
