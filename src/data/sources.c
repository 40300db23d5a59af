/* From what --inputs or --expected was given to streams: sources that give the same inputs follow
 * one another, and the others run side by side. */
#include "base/paths.h"
#include "data/inputs.h"
#include "data/literal.h"
#include "data/stream.h"
#include "os/file.h"

static const char *const KEYS[OXR_FILE_KINDS] = {[OXR_IMAGE_FILE] = "\nimages",
                                                 [OXR_SOUND_FILE] = "\nsound",
                                                 [OXR_TEXT_FILE] = "\ntext",
                                                 [OXR_TABLE_FILE] = "\ntables",
                                                 [OXR_JSON_FILE] = "\nrecords"};

typedef struct opening {
  oxr_arena *arena;
  const oxr_decoding *decoding;
  oxr_report *report;
  oxr_streams *streams;
  size_t first;    /* of the streams that are its own */
  oxr_names taken; /* the values that sources give by name */
  size_t unnamed;  /* tensors so far, which go to the values in turn */
} opening;

static void close_stream(void *stream) { oxr_free_sample(((oxr_stream *)stream)->table); }

static oxr_status stream_for(opening *self, const char *key, const char *name, const char *source,
                             oxr_stream **stream) {
  for (size_t i = self->first; i < self->streams->count; i++) {
    *stream = self->streams->items[i];
    if (oxr_equal((*stream)->key, key) && oxr_equal((*stream)->decoding.name, name)) return OXR_OK;
  }
  OXR_NEW(self->arena, *stream, 1);
  **stream = (oxr_stream){self->arena, self->report, *self->decoding, key, source};
  (*stream)->decoding.name = name;
  OXR_PUSH(self->arena, *self->streams, *stream);
  return oxr_defer(self->arena, close_stream, *stream);
}

static oxr_status take_names(opening *self, const oxr_tensor_set *set) {
  OXR_EACH (entry, set->entries)
    OXR_TRY(oxr_names_add_once(self->arena, &self->taken, entry->name));
  return OXR_OK;
}

/* Finds the key of a file of tensors: the least of their names, or the first value's position. */
static oxr_status key_of_tensors(opening *self, oxr_arena *scratch, const char *path,
                                 const char **key) {
  const oxr_program *program = self->decoding->program;
  oxr_ids values = program->outputs;
  oxr_tensor_set *set;
  oxr_error unused;
  OXR_TRY(oxr_tensor_set_in(scratch, &set));
  /* A pipe can be read only once. A file that cannot be read is reported in its turn. */
  *key = oxr_os_path_kind(path) == OXR_OS_PIPE ? path : NULL;
  oxr_status status =
      *key ? OXR_OK : oxr_load_tensors(set, path, NULL, self->decoding->of_outputs, &unused);
  if (*key || status || !set->entries.count) return status == OXR_NO_MEMORY ? status : OXR_OK;
  const char *least = set->entries.items->name;
  OXR_EACH (entry, set->entries)
    if (strcmp(entry->name, least) < 0) least = entry->name;
  if (!self->decoding->of_outputs) OXR_TRY(oxr_required_inputs(scratch, program, &values));
  if (oxr_is_positional(least)) {
    size_t free_values = values.count - OXR_MIN(self->taken.count, values.count);
    *key = oxr_format(self->arena, "\n%zu", self->unnamed % OXR_MAX(free_values, 1));
    self->unnamed += set->entries.count;
  } else {
    *key = oxr_format(self->arena, "%s", least);
    OXR_TRY(take_names(self, set));
  }
  return *key ? OXR_OK : OXR_NO_MEMORY;
}

static oxr_status find_key(opening *self, const oxr_data_paths *files, const char **key) {
  *key = NULL;
  for (size_t i = 0; !*key && i < files->count; i++) {
    const oxr_data_path *file = &files->items[i];
    if (file->is_stray) continue;
    if ((*key = KEYS[file->kind])) break;
    oxr_arena scratch = {0};
    oxr_status status = key_of_tensors(self, &scratch, file->path, key);
    oxr_arena_free(&scratch);
    OXR_TRY(status);
  }
  if (!*key)
    *key = self->streams->count > self->first ? self->streams->items[self->streams->count - 1]->key
                                              : "";
  return OXR_OK;
}

static oxr_status add_files(opening *self, const char *name, const char *source) {
  oxr_data_paths files = {0};
  oxr_stream *stream;
  const char *key = name;
  bool is_collection;
  OXR_TRY(oxr_list_data(self->arena, source, &files, &is_collection, self->decoding->job->error));
  if (!name) OXR_TRY(find_key(self, &files, &key));
  OXR_TRY(stream_for(self, key, name, source, &stream));
  stream->is_collection |= is_collection;
  OXR_EACH (file, files) {
    OXR_TRY(oxr_add_source(&self->report->arena, &self->report->sources, file->path, "the inputs"));
    if (stream->files.items) OXR_PUSH(self->arena, stream->files, *file);
  }
  if (!stream->files.items) stream->files = files;
  return OXR_OK;
}

/* Adds a literal, and sets `*added`, if the text is one. */
static oxr_status add_literal(opening *self, const char *name, const char *text, const char *source,
                              bool *added) {
  const oxr_program *program = self->decoding->program;
  int value = oxr_map_get(&program->by_name, name);
  const oxr_tensor_type *type =
      value < 0 ? NULL : oxr_declared_tensor(oxr_value_at(program, value)->declared);
  const oxr_tensor *tensor;
  oxr_tensor_set *set;
  oxr_stream *stream;
  /* A mistyped name of a file must not become a string. */
  bool of_strings = type && type->dtype == OXR_STRING && !oxr_looks_like_data_path(text);
  OXR_TRY(oxr_read_literal(self->arena, text, of_strings, &tensor));
  *added = tensor;
  if (!tensor) return OXR_OK;
  OXR_TRY(oxr_tensor_set_in(self->arena, &set));
  OXR_TRY(oxr_tensor_set_add(set, name, tensor, self->decoding->job->error));
  set->last_file = set->entries.items->file = source;
  OXR_TRY(stream_for(self, "\nliterals", name, source, &stream));
  OXR_PUSH(self->arena, stream->sets, set);
  return OXR_OK;
}

/* Returns the = of NAME=DATA, or NULL. A folder's name may have one too. */
static const char *find_sign(const oxr_program *program, oxr_arena *arena, const char *source) {
  const char *sign = oxr_os_exists(source) ? NULL : strchr(source, '=');
  const char *name = sign ? oxr_copy_text(arena, source, (size_t)(sign - source)) : NULL;
  bool is_pattern = name && oxr_os_folder_length(name) && oxr_has_wildcards(source) &&
                    oxr_map_get(&program->by_name, name) < 0;
  return is_pattern ? NULL : sign;
}

static oxr_status add_source(opening *self, const char *source) {
  const char *sign = find_sign(self->decoding->program, self->arena, source);
  if (!sign) return add_files(self, NULL, source);
  const char *name = oxr_copy_text(self->arena, source, (size_t)(sign - source));
  bool added = false;
  OXR_NEED(name);
  OXR_TRY(oxr_names_add_once(self->arena, &self->taken, name));
  if (!oxr_os_exists(sign + 1)) OXR_TRY(add_literal(self, name, sign + 1, source, &added));
  return added ? OXR_OK : add_files(self, name, sign + 1);
}

static size_t common_folder_length(const oxr_data_paths *files) {
  const char *first = files->count ? files->items->path : "";
  size_t length = strlen(first);
  while (length && oxr_os_is_separator(first[length - 1])) length--;
  OXR_EACH (file, *files) {
    size_t same = 0;
    while (same < length && file->path[same] == first[same]) same++;
    length = same;
  }
  while (length && !oxr_os_is_separator(first[length - 1])) length--;
  return length;
}

oxr_status oxr_open_streams(oxr_arena *arena, const oxr_decoding *decoding,
                            const oxr_tensor_set *const *sets, size_t set_count, oxr_report *report,
                            oxr_streams *streams) {
  const oxr_options *options = decoding->job->options;
  const oxr_data_options *data = decoding->of_outputs ? &options->expected : &options->inputs;
  const char *role = decoding->of_outputs ? "expected" : "inputs";
  opening self = {arena, decoding, report, streams, streams->count};
  oxr_stream *stream;
  for (size_t i = 0; i < set_count; i++) {
    if (!sets[i]) continue;
    OXR_TRY(stream_for(&self, "\nsets", NULL, role, &stream));
    OXR_PUSH(arena, stream->sets, sets[i]);
    OXR_TRY(take_names(&self, sets[i]));
  }
  if (data->reader) {
    OXR_TRY(stream_for(&self, "\ncaller", NULL, role, &stream));
    stream->caller = data;
  }
  OXR_EACH (source, data->sources) OXR_TRY(add_source(&self, *source));
  for (size_t i = self.first; i < streams->count; i++) {
    stream = streams->items[i];
    stream->folder_length = common_folder_length(&stream->files);
    OXR_EACH (name, self.taken)
      if (!oxr_equal(*name, stream->decoding.name)) OXR_PUSH(arena, stream->decoding.taken, *name);
    OXR_EACH (other, *streams) {
      if ((*other)->sets.count != 1) continue;
      OXR_EACH (entry, (*other)->sets.items[0]->entries)
        OXR_PUSH(arena, stream->decoding.constants, *entry);
    }
  }
  return OXR_OK;
}
