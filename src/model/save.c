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
  oxr_output *output, *data;
  bool move_large_tensors;
  /* Of the tensors in the model's own file, in order. Each stands in for its tensor's raw data. */
  OXR_VECTOR(const oxr_filler *) fillers;
  size_t generated;
  uint8_t *piece;
  oxr_status status;
  oxr_error *error;
} saver;

static uint64_t align_data(oxr_output *data, size_t size) {
  static const char zeros[PAGE];
  size_t alignment = size >= WORTH_A_PAGE ? PAGE : SMALL_ALIGNMENT;
  oxr_output_write(data, zeros, (alignment - data->size % alignment) % alignment);
  return data->size;
}

static void write_stored(oxr_output *output, const oxr_storage *storage, oxr_span bytes) {
  for (size_t at = 0; at < bytes.size; at += WRITE_PIECE) {
    size_t size = OXR_MIN(bytes.size - at, WRITE_PIECE);
    oxr_output_write(output, bytes.data + at, size);
    oxr_storage_evict(storage, bytes.data + at, size);
  }
}

static oxr_status write_generated(saver *self, oxr_output *output, const oxr_filler *filler,
                                  size_t total) {
  if (!self->piece) OXR_NEW(&self->arena, self->piece, OXR_GENERATED_PIECE);
  for (size_t at = 0; at < total && !output->failure; at += OXR_GENERATED_PIECE) {
    size_t size = OXR_MIN(total - at, OXR_GENERATED_PIECE);
    OXR_TRY(filler->fill(filler, at, size, self->piece));
    oxr_output_write(output, self->piece, size);
  }
  return OXR_OK;
}

static bool write_model(void *context, const char *data, size_t size) {
  saver *self = context;
  const oxr_storage *source = self->model->storage;
  bool mapped = (uintptr_t)data - (uintptr_t)source->data < source->size;
  if (self->generated < self->fillers.count &&
      (const void *)data == self->fillers.items[self->generated]) {
    const oxr_filler *filler = self->fillers.items[self->generated++];
    if (!self->status) self->status = write_generated(self, self->output, filler, size);
  } else {
    write_stored(self->output, mapped && size >= WORTH_A_PAGE ? source : NULL,
                 (oxr_span){(const uint8_t *)data, size});
  }
  return true;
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

static oxr_status keep_inside(void *context, const void **message) {
  saver *self = context;
  const oxr_initializer *original = *message;
  if (!original->filler || !oxr_initializer_size(original)) return OXR_OK;
  oxr_initializer *filled;
  OXR_NEW(&self->arena, filled, 1);
  *filled = *original;
  filled->raw_data = (oxr_span){(const void *)original->filler, oxr_initializer_size(original)};
  *message = filled;
  OXR_PUSH(&self->arena, self->fillers, original->filler);
  return OXR_OK;
}

static oxr_status place_tensor(void *context, const void **message) {
  saver *self = context;
  const oxr_initializer *original = *message;
  size_t size = oxr_initializer_size(original);
  if (original->is_external ? original->stays_outside
                            : !self->move_large_tensors || size < OXR_INLINE_BYTES)
    return keep_inside(self, message);
  if (!self->data)
    OXR_TRY(oxr_output_open(&self->arena, self->data_path, &self->data, self->error));
  uint64_t offset = align_data(self->data, size);
  if (original->filler) {
    OXR_TRY(write_generated(self, self->data, original->filler, size));
  } else {
    oxr_tensor *tensor;
    OXR_TRY(oxr_model_tensor(self->model, original, &tensor, self->error));
    size = tensor->size;
    write_stored(self->data, tensor->storage, (oxr_span){tensor->data, size});
    oxr_tensor_release(tensor);
  }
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
  oxr_encoding encoding = {&self->arena, &oxr_initializer_schema, keep_inside, self};
  OXR_TRY(oxr_output_open(&self->arena, path, &self->output, self->error));
  OXR_NEED(self->data_path = oxr_format(&self->arena, "%s.data", path));
  OXR_TRY(oxr_message_measure(&encoding, &oxr_model_schema, proto));
  self->move_large_tensors = encoding.size > LARGEST_FILE;
  self->fillers.count = 0;
  encoding.replace = place_tensor;
  OXR_TRY(oxr_message_measure(&encoding, &oxr_model_schema, proto));
  if (encoding.size > LARGEST_FILE)
    return OXR_FAIL(self->error, OXR_INVALID, "%s: the model passes 2 GB even without its weights",
                    path);
  if (self->data && would_harm_source(self, path))
    return OXR_FAIL(self->error, OXR_INVALID,
                    "%s: this would overwrite the weights of %s; choose another name",
                    self->data_path, self->model->label);
  oxr_message_write(&encoding, write_model, self);
  OXR_TRY(self->status);
  OXR_TRY(oxr_output_close(self->output, self->error));
  if (self->data) OXR_TRY(oxr_output_commit(self->data, self->error));
  return oxr_output_commit(self->output, self->error);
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
