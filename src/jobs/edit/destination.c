#include "jobs/edit/destination.h"

#include "base/paths.h"
#include "os/folder.h"

static bool is_beside_model(oxr_arena *arena, const oxr_model *model, const char *path) {
  return model->path &&
         oxr_same_file(oxr_path_beside(arena, model->path, "."), oxr_path_beside(arena, path, "."));
}

oxr_status oxr_check_room(oxr_arena *arena, const char *path, size_t bytes, oxr_error *error) {
  const char *folder = oxr_path_beside(arena, path, ".");
  OXR_NEED(folder);
  if (bytes <= oxr_os_free_space(folder)) return OXR_OK;
  return OXR_FAIL(error, OXR_IO, "%s: cannot write: its disk has no room for %zu MB", path,
                  bytes / 1000000);
}

typedef struct placing {
  const oxr_task *task;
  oxr_external_use use;
} placing;

static oxr_status place(void *context, oxr_initializer *tensor) {
  placing *self = context;
  const oxr_task *task = self->task;
  if (!tensor->is_external) return OXR_OK;
  tensor->stays_outside = self->use == OXR_SHARE_DATA;
  if (tensor->stays_outside) return OXR_OK;
  oxr_tensor *data;
  oxr_status status = oxr_model_tensor(task->model, tensor, &data, task->error);
  if (status == OXR_IO && self->use == OXR_COPY_DATA) {
    tensor->stays_outside = true;
    return oxr_add_remark(task->report, OXR_WHY_DATA_FILE_MISSING,
                          oxr_format(task->arena, "'%s' is missing; the copy still refers to it",
                                     oxr_entry_value(&tensor->external_data, "location")));
  }
  OXR_TRY(status);
  OXR_TRY(oxr_tensor_keep(task->arena, data));
  /* ONNX Runtime's shape inference cannot read even a tiny tensor from another file. */
  if (self->use == OXR_COPY_DATA && data->size >= OXR_INLINE_BYTES) return OXR_OK;
  return oxr_make_initializer(task->arena, tensor->name, data, tensor);
}

oxr_status oxr_save_edit(const oxr_task *task, oxr_model_proto *proto, oxr_external_use use,
                         bool lossless) {
  oxr_arena *arena = task->arena;
  if (!lossless) OXR_TRY(oxr_spare_model(task->model, task->path, task->error));
  bool shares = use == OXR_SHARE_DATA && is_beside_model(arena, task->model, task->path);
  placing self = {task, use == OXR_SHARE_DATA && !shares ? OXR_COPY_DATA : use};
  oxr_index index;
  OXR_TRY(oxr_index_proto(arena, task->model, proto, &index));
  OXR_TRY(oxr_each_tensor(&index, place, &self));
  oxr_save_settings saved = {0};
  OXR_TRY(oxr_save_proto(arena, task->model, proto, task->path, &saved, task->error));
  const char *usual = oxr_format(arena, "%s.data", oxr_file_name(task->path));
  OXR_NEED(usual);
  if (!saved.data_name || oxr_equal(saved.data_name, usual)) return OXR_OK;
  return oxr_add_remark(task->report, OXR_WHY_DATA_FILE_RENAMED,
                        oxr_format(arena, "its weights are in %s, since the name %s is taken",
                                   saved.data_name, usual));
}

void oxr_summarize_edit(const oxr_task *task, oxr_text *text) {
  oxr_text summary = {.arena = task->arena};
  oxr_text_add(&summary, "wrote ");
  oxr_text_safe(&summary, task->path);
  oxr_text_add(&summary, ": ");
  oxr_text_bytes(&summary, text->data, text->size);
  task->report->lacks_memory |= text->status != OXR_OK;
  task->report->summary = oxr_keep_text(task->report, &summary);
}
