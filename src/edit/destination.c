#include "edit/destination.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

bool oxr_same_file(const char *a, const char *b) {
  struct stat first, second;
  return a && b && stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

static const char *beside(oxr_arena *arena, const char *path, const char *name) {
  const char *slash = strrchr(path, '/');
  return oxr_format(arena, "%.*s%s", slash ? (int)(slash - path + 1) : 0, path, name);
}

static bool is_beside_model(oxr_arena *arena, const oxr_model *model, const char *path) {
  return model->path && oxr_same_file(beside(arena, model->path, "."), beside(arena, path, "."));
}

oxr_status oxr_check_room(oxr_arena *arena, const char *path, size_t bytes, oxr_error *error) {
  const char *folder = beside(arena, path, ".");
  struct statvfs disk;
  OXR_NEED(folder);
  /* Some file systems do not say how large they are. */
  if (statvfs(folder, &disk) || !disk.f_blocks || bytes <= disk.f_bfree * disk.f_frsize)
    return OXR_OK;
  return OXR_FAIL(error, OXR_IO, "%s: cannot write: its disk has no room for %zu MB", path,
                  bytes / 1000000);
}

typedef struct guard {
  oxr_arena *arena;
  const oxr_model *model;
  const char *path, *checked;
  oxr_error *error;
} guard;

static oxr_status spare_data(void *context, oxr_initializer *tensor) {
  guard *self = context;
  const char *location = oxr_entry_value(&tensor->external_data, "location");
  if (!tensor->is_external || oxr_equal(location, self->checked)) return OXR_OK;
  self->checked = location;
  const char *file = beside(self->arena, self->model->path, location ? location : "");
  OXR_NEED(file);
  if (!oxr_same_file(file, self->path)) return OXR_OK;
  return OXR_FAIL(self->error, OXR_INVALID,
                  "%s: this would overwrite the weights of %s; choose another name", self->path,
                  self->model->label);
}

static oxr_status spare_weights(oxr_arena *arena, const oxr_model *model, const char *path,
                                oxr_error *error) {
  struct stat facts;
  if (!model->path || stat(path, &facts)) return OXR_OK;
  oxr_index index;
  OXR_TRY(oxr_index_proto(arena, model, &model->proto, &index));
  return oxr_each_tensor(&index, spare_data, &(guard){arena, model, path, NULL, error});
}

oxr_status oxr_spare_model(oxr_arena *arena, const oxr_model *model, const char *path,
                           oxr_error *error) {
  if (oxr_same_file(model->path, path))
    return OXR_FAIL(error, OXR_INVALID,
                    "%s: this would overwrite the model itself; choose another name", path);
  return spare_weights(arena, model, path, error);
}

typedef struct placing {
  const oxr_task *task;
  oxr_external_use use;
  bool copies;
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
    return oxr_add_remark(task->report,
                          oxr_format(task->arena, "'%s' is missing; the copy still refers to it",
                                     oxr_entry_value(&tensor->external_data, "location")));
  }
  OXR_TRY(status);
  OXR_TRY(oxr_tensor_keep(task->arena, data));
  /* ONNX Runtime's shape inference cannot read even a tiny tensor from another file. */
  self->copies |= self->use == OXR_COPY_DATA && data->size >= OXR_INLINE_BYTES;
  if (self->use == OXR_COPY_DATA && data->size >= OXR_INLINE_BYTES) return OXR_OK;
  return oxr_make_initializer(task->arena, tensor->name, data, tensor);
}

oxr_status oxr_save_edit(const oxr_task *task, oxr_model_proto *proto, oxr_external_use use,
                         bool lossless) {
  oxr_arena *arena = task->arena;
  OXR_TRY(
      (lossless ? spare_weights : oxr_spare_model)(arena, task->model, task->path, task->error));
  bool shares = use == OXR_SHARE_DATA && is_beside_model(arena, task->model, task->path);
  placing self = {task, use == OXR_SHARE_DATA && !shares ? OXR_COPY_DATA : use};
  oxr_index index;
  OXR_TRY(oxr_index_proto(arena, task->model, proto, &index));
  OXR_TRY(oxr_each_tensor(&index, place, &self));
  const char *data = oxr_format(arena, "%s.data", task->path);
  OXR_NEED(data);
  if (self.copies) OXR_TRY(oxr_spare_model(arena, task->model, data, task->error));
  return oxr_save_proto(task->model, proto, task->path, task->error);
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
