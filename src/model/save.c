/* Writing a model, with external data where it had some or needs some. */
#include "model/placement.h"

#include <inttypes.h>

/* Protobuf's parsers refuse 2 GiB. The margin leaves room for whoever edits the model next. */
static const size_t LARGEST_FILE = INT32_MAX - (1 << 20);

/* ONNX asks for page-aligned offsets so that tensors can be mapped; small ones are not worth it. */
enum { PAGE = 4096, SMALL_ALIGNMENT = 64, WORTH_A_PAGE = 1 << 16, WRITE_PIECE = 1 << 24 };

typedef struct saver {
  oxr_arena arena;
  const oxr_model *model;
  oxr_model_proto proto;
  oxr_placement placement;
  oxr_output *output;
  bool move_large_tensors, takes_data_inside;
  const oxr_storage *adopted; /* the model's data file, if that is moved and not copied */
  /* Every tensor as it is written, in order, and the entries that name the file of data. */
  OXR_VECTOR(const void *) tensors;
  size_t next_tensor;
  OXR_VECTOR(oxr_entry *) locations;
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
  bool mapped = source && (uintptr_t)data - (uintptr_t)source->data < source->size;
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
  const oxr_entry place[] = {{.key = "location", .value = ""},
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
  OXR_PUSH(arena, self->locations, moved->external_data.items);
  return OXR_OK;
}

static oxr_status take_inside(saver *self, const void **message) {
  const oxr_initializer *original = *message;
  oxr_initializer *taken;
  oxr_storage *file;
  OXR_NEW(&self->arena, taken, 1);
  *taken =
      (oxr_initializer){.name = original->name, .dims = original->dims, .dtype = original->dtype};
  OXR_EACH (field, original->message.unknown)
    if (!oxr_is_data_field(field->number)) OXR_PUSH(&self->arena, taken->message.unknown, *field);
  *message = taken;
  return oxr_external_bytes(self->model, original, &file, &taken->raw_data, self->error);
}

static oxr_status keep_inside(void *context, const void **message) {
  saver *self = context;
  const oxr_initializer *original = *message;
  if (original->is_external && self->takes_data_inside) return take_inside(self, message);
  if (!original->filler || !oxr_initializer_size(original)) return OXR_OK;
  oxr_initializer *filled;
  OXR_NEW(&self->arena, filled, 1);
  *filled = *original;
  filled->raw_data = (oxr_span){(const void *)original->filler, oxr_initializer_size(original)};
  *message = filled;
  OXR_PUSH(&self->arena, self->fillers, original->filler);
  return OXR_OK;
}

static oxr_status move_outside(saver *self, const void **message) {
  const oxr_initializer *original = *message;
  size_t size = oxr_initializer_size(original);
  if (self->adopted) {
    oxr_storage *file;
    oxr_span bytes;
    OXR_TRY(oxr_external_bytes(self->model, original, &file, &bytes, self->error));
    return point_outside(self, original, (uint64_t)(bytes.data - file->data), bytes.size, message);
  }
  if (!self->placement.data) {
    const char *path = oxr_format(&self->arena, "%s.data", self->placement.path);
    OXR_NEED(path);
    OXR_TRY(oxr_output_open(&self->arena, path, &self->placement.data, self->error));
  }
  oxr_output *data = self->placement.data;
  uint64_t offset = align_data(data, size);
  if (original->filler) {
    OXR_TRY(write_generated(self, data, original->filler, size));
  } else {
    oxr_tensor *tensor;
    OXR_TRY(oxr_model_tensor(self->model, original, &tensor, self->error));
    size = tensor->size;
    write_stored(data, tensor->storage, (oxr_span){tensor->data, size});
    oxr_tensor_release(tensor);
  }
  return point_outside(self, original, offset, size, message);
}

static oxr_status place_tensor(void *context, const void **message) {
  saver *self = context;
  const oxr_initializer *original = *message;
  const char *location = oxr_entry_value(&original->external_data, "location");
  if (original->is_external && original->stays_outside && location)
    OXR_TRY(oxr_names_add_once(&self->arena, &self->placement.kept, location));
  bool moves = original->is_external
                   ? !original->stays_outside && !self->takes_data_inside
                   : self->move_large_tensors && oxr_initializer_size(original) >= OXR_INLINE_BYTES;
  OXR_TRY(moves ? move_outside(self, message) : keep_inside(self, message));
  OXR_PUSH(&self->arena, self->tensors, *message);
  return OXR_OK;
}

static oxr_status recall_tensor(void *context, const void **message) {
  saver *self = context;
  *message = self->tensors.items[self->next_tensor++];
  return OXR_OK;
}

static oxr_status write_with_location(void *context, const char *data_name, oxr_output **output) {
  saver *self = context;
  OXR_EACH (entry, self->locations) (*entry)->value = data_name;
  self->next_tensor = self->generated = 0;
  oxr_encoding encoding = {&self->arena, &oxr_initializer_schema, recall_tensor, self};
  OXR_TRY(oxr_message_measure(&encoding, &oxr_model_schema, &self->proto));
  if (encoding.size > LARGEST_FILE)
    return OXR_FAIL(self->error, OXR_INVALID, "%s: the model passes 2 GB even without its weights",
                    self->placement.path);
  OXR_TRY(oxr_output_open(&self->arena, self->placement.path, &self->output, self->error));
  oxr_message_write(&encoding, write_model, self);
  *output = self->output;
  OXR_TRY(oxr_verify_model(self->model, self->error));
  return self->status;
}

static oxr_status adopt_data(saver *self) {
  const oxr_model *model = self->model;
  if (self->move_large_tensors || model->data_files.count != 1 ||
      !oxr_storage_on_disk(model->data_files.items->storage))
    return OXR_OK;
  self->adopted = model->data_files.items->storage;
  return oxr_output_adopt(&self->arena, self->adopted->path, &self->placement.data, self->error);
}

static oxr_status save(saver *self, oxr_arena *arena, oxr_save_settings *settings) {
  const char *path = self->placement.path, *data_name;
  OXR_TRY(oxr_verify_model(self->model, self->error));
  OXR_TRY(oxr_spare_sources(&self->model->weight_sources, path, self->error));
  if (settings->for_bug_report) OXR_TRY(oxr_strip_metadata(&self->arena, &self->proto));
  self->takes_data_inside = settings->takes_data_inside;
  oxr_encoding encoding = {&self->arena, &oxr_initializer_schema, keep_inside, self};
  OXR_TRY(oxr_message_measure(&encoding, &oxr_model_schema, &self->proto));
  self->move_large_tensors = settings->with_data_file || encoding.size > LARGEST_FILE;
  self->fillers.count = 0;
  if (self->takes_data_inside && self->move_large_tensors)
    self->takes_data_inside = self->move_large_tensors = false;
  if (settings->uses_scratch && !self->takes_data_inside) OXR_TRY(adopt_data(self));
  encoding.replace = place_tensor;
  OXR_TRY(oxr_message_measure(&encoding, &oxr_model_schema, &self->proto));
  OXR_TRY(oxr_place_model(&self->arena, &self->placement, &data_name, self->error));
  if (data_name) OXR_NEED(settings->data_name = oxr_format(arena, "%s", data_name));
  return OXR_OK;
}

oxr_status oxr_save_proto(oxr_arena *arena, const oxr_model *model, const oxr_model_proto *proto,
                          const char *path, oxr_save_settings *settings, oxr_error *error) {
  saver self = {.model = model, .proto = *proto, .error = error};
  self.placement =
      (oxr_placement){path, model, .write_model = write_with_location, .context = &self};
  oxr_status status = save(&self, arena, settings);
  oxr_arena_free(&self.arena);
  return status;
}

static oxr_status save_whole(const oxr_model *model, const char *path, oxr_save_settings settings,
                             oxr_error *error) {
  oxr_arena arena = {0};
  oxr_status status = oxr_save_proto(&arena, model, &model->proto, path, &settings, error);
  oxr_arena_free(&arena);
  return oxr_finish(status, error);
}

oxr_status oxr_model_save(const oxr_model *model, const char *path, oxr_error *error) {
  OXR_TRY(oxr_need_graph(model, error));
  return save_whole(model, path, (oxr_save_settings){0}, error);
}

oxr_status oxr_model_move(const oxr_model *model, const char *path, bool for_bug_report,
                          bool as_one_file, oxr_error *error) {
  oxr_save_settings settings = {for_bug_report, .uses_scratch = true,
                                .takes_data_inside = as_one_file};
  return save_whole(model, path, settings, error);
}
