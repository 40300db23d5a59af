/* Writing a model, with external data where it had some or needs some. */
#include "base/output.h"
#include "model/model.h"

#include <inttypes.h>
#include <sys/stat.h>

/* Protobuf's parsers refuse 2 GiB. The margin leaves room for whoever edits the model next. */
static const size_t LARGEST_FILE = INT32_MAX - (1 << 20);

/* ONNX asks for page-aligned offsets so that tensors can be mapped; small ones are not worth it. */
enum { PAGE = 4096, SMALL_ALIGNMENT = 64, WORTH_A_PAGE = 1 << 16, WRITE_PIECE = 1 << 24 };

typedef struct saver {
  oxr_arena arena;
  const oxr_model *model;
  const char *data_path;
  oxr_output *data;
  bool move_large_tensors;
  oxr_error *error;
} saver;

static void append_data(oxr_output *data, const oxr_tensor *tensor, uint64_t *offset) {
  static const char zeros[PAGE];
  size_t alignment = tensor->size >= WORTH_A_PAGE ? PAGE : SMALL_ALIGNMENT;
  oxr_output_write(data, zeros, (alignment - data->size % alignment) % alignment);
  *offset = data->size;
  for (size_t at = 0; at < tensor->size; at += WRITE_PIECE) {
    size_t size = OXR_MIN(tensor->size - at, WRITE_PIECE);
    oxr_output_write(data, tensor->data + at, size);
    oxr_storage_evict(tensor->storage, tensor->data + at, size);
  }
}

static oxr_status point_outside(saver *self, const oxr_initializer *original, uint64_t offset,
                                size_t size, const void **message) {
  oxr_arena *arena = &self->arena;
  oxr_initializer *moved;
  OXR_NEW(arena, moved, 1);
  *moved = (oxr_initializer){
      .name = original->name, .dims = original->dims, .dtype = original->dtype, .is_external = 1};
  OXR_EACH (field, original->message.unknown)
    if (!oxr_is_data_field(field->number)) OXR_PUSH(arena, moved->message.unknown, *field);
  const char *slash = strrchr(self->data_path, '/');
  const oxr_entry place[] = {{.key = "location", .value = slash ? slash + 1 : self->data_path},
                             {.key = "offset", .value = oxr_format(arena, "%" PRIu64, offset)},
                             {.key = "length", .value = oxr_format(arena, "%zu", size)}};
  for (size_t i = 0; i < OXR_COUNT(place); i++) {
    OXR_NEED(place[i].value);
    OXR_PUSH(arena, moved->external_data, place[i]);
  }
  /* A checksum was that of the old file. */
  OXR_EACH (entry, original->external_data)
    if (!oxr_among(entry->key, "location offset length checksum basepath"))
      OXR_PUSH(arena, moved->external_data, *entry);
  *message = moved;
  return OXR_OK;
}

static oxr_status place_tensor(void *context, const void **message) {
  saver *self = context;
  const oxr_initializer *original = *message;
  if (!original->is_external &&
      !(self->move_large_tensors && oxr_initializer_size(original) >= OXR_INLINE_BYTES))
    return OXR_OK;
  if (!self->data)
    OXR_TRY(oxr_output_open(&self->arena, self->data_path, &self->data, self->error));
  oxr_tensor *tensor;
  OXR_TRY(oxr_model_tensor(self->model, original, &tensor, self->error));
  uint64_t offset;
  size_t size = tensor->size;
  append_data(self->data, tensor, &offset);
  oxr_tensor_release(tensor);
  return point_outside(self, original, offset, size, message);
}

static bool same_file(const char *path, const oxr_storage *storage) {
  struct stat facts;
  return storage->path && lstat(path, &facts) == 0 && facts.st_dev == storage->device &&
         facts.st_ino == storage->inode;
}

/* Replacing the data that the source model reads is right only if that model is replaced too. */
static bool would_harm_source(const saver *self, const char *path) {
  oxr_data_files *known = self->model->data_files;
  bool shared = false;
  pthread_mutex_lock(&known->lock);
  OXR_EACH (file, known->files) shared |= same_file(self->data_path, *file);
  pthread_mutex_unlock(&known->lock);
  return shared && !same_file(path, self->model->storage);
}

static oxr_status save(saver *self, const oxr_model_proto *proto, const char *path) {
  oxr_encoding encoding = {.arena = &self->arena, .replace = place_tensor, .context = self};
  oxr_output *output;
  OXR_TRY(oxr_output_open(&self->arena, path, &output, self->error));
  OXR_NEED(self->data_path = oxr_format(&self->arena, "%s.data", path));
  OXR_TRY(oxr_message_measure(&encoding, &oxr_model_schema, proto));
  self->move_large_tensors = encoding.size > LARGEST_FILE;
  encoding.replaced = &oxr_initializer_schema;
  OXR_TRY(oxr_message_measure(&encoding, &oxr_model_schema, proto));
  if (encoding.size > LARGEST_FILE)
    return OXR_FAIL(self->error, OXR_INVALID, "%s: the model passes 2 GB even without its weights",
                    path);
  if (self->data && would_harm_source(self, path))
    return OXR_FAIL(self->error, OXR_INVALID,
                    "%s: this would overwrite the weights of %s; choose another name",
                    self->data_path, self->model->label);
  oxr_message_write(&encoding, oxr_output_writer, output);
  OXR_TRY(oxr_output_close(output, self->error));
  if (self->data) OXR_TRY(oxr_output_commit(self->data, self->error));
  return oxr_output_commit(output, self->error);
}

oxr_status oxr_save_proto(const oxr_model *model, const oxr_model_proto *proto, const char *path,
                          oxr_error *error) {
  saver self = {.model = model, .error = error};
  oxr_status status = save(&self, proto, path);
  oxr_arena_free(&self.arena);
  return status;
}

oxr_status oxr_model_save(const oxr_model *model, const char *path, oxr_error *error) {
  return oxr_finish(oxr_save_proto(model, &model->proto, path, error), error);
}
