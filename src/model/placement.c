#include "model/placement.h"

#include "base/paths.h"
#include "os/clock.h"
#include "os/folder.h"

/* Wait 30 s at most for the folder's lock. Another onnxray holds it only briefly, but an unrelated
 * program may never release it. */
enum { LOCK_TRIES = 3000, NANOSECONDS_BETWEEN_TRIES = 10000000 };

typedef struct placer {
  const oxr_placement *given;
  oxr_arena *arena;
  oxr_error *error;
  oxr_os_folder *folder; /* NULL if it cannot be listed */
  oxr_names needed;      /* the paths of data files that must stay as they are */
  bool may_remove;       /* every other model in the folder could be read */
  oxr_names retired;     /* the paths of the replaced model's data files */
} placer;

/* Opens and locks the output's folder. Some network file systems have no locks; saving goes on
 * there, and still never overwrites a data file. */
static oxr_status lock_folder(placer *self) {
  const char *path = oxr_path_beside(self->arena, self->given->path, ".");
  OXR_NEED(path);
  if (oxr_os_open_folder(path, &self->folder)) return OXR_OK;
  self->may_remove = true;
  for (int i = 0; i < LOCK_TRIES && oxr_os_try_lock_folder(self->folder) == EWOULDBLOCK; i++)
    oxr_os_sleep(NANOSECONDS_BETWEEN_TRIES);
  return oxr_defer(self->arena, oxr_os_close_folder, self->folder);
}

static oxr_status add_location(placer *self, oxr_names *paths, const char *location) {
  while (strncmp(location, "./", 2) == 0) location += 2;
  const char *path = oxr_path_beside(self->arena, self->given->path, location);
  OXR_NEED(path);
  OXR_PUSH(self->arena, *paths, path);
  return OXR_OK;
}

/* Adds the data files of the model at `path`, if that is one. */
static oxr_status add_data_of(placer *self, const char *path, oxr_names *paths) {
  oxr_model *model;
  if (oxr_os_path_kind(path) != OXR_OS_PLAIN_FILE) return OXR_OK;
  oxr_status status = oxr_model_load(path, &model, &(oxr_error){0});
  if (status == OXR_NO_MEMORY) return status;
  self->may_remove &= !oxr_ends_job(status);
  if (status) return OXR_OK;
  OXR_EACH (file, model->data_files)
    if (!status) status = add_location(self, paths, file->location);
  oxr_model_free(model);
  return status;
}

/* Whether saving replaces the model at `path`: it is the output's own name, or a link to it. */
static bool is_replaced(const placer *self, const char *path) {
  oxr_os_file_info own, output;
  if (!path || oxr_os_link_info(path, &own) || oxr_os_link_info(self->given->path, &output))
    return false;
  if (oxr_os_same_file(&own, &output))
    return oxr_equal(oxr_file_name(path), oxr_file_name(self->given->path));
  return own.kind == OXR_OS_LINK && output.kind != OXR_OS_LINK &&
         oxr_same_file(path, self->given->path);
}

/* Collects the data files that other models still use. A copied or renamed model may have any
 * name, so this tries to load every file in the folder. */
static oxr_status find_needed_data(placer *self) {
  const oxr_model *source = self->given->source;
  OXR_EACH (location, self->given->kept) OXR_TRY(add_location(self, &self->needed, *location));
  if (!is_replaced(self, source->path))
    OXR_EACH (file, source->weight_sources) OXR_PUSH(self->arena, self->needed, file->path);
  for (const char *name; self->folder && (name = oxr_os_next_name(self->folder));) {
    const char *path = oxr_path_beside(self->arena, self->given->path, name);
    OXR_NEED(path);
    if (!is_replaced(self, path)) OXR_TRY(add_data_of(self, path, &self->needed));
  }
  return OXR_OK;
}

static bool is_needed(const placer *self, const char *path) {
  OXR_EACH (needed, self->needed)
    if (oxr_equal(*needed, path) || oxr_same_file(*needed, path)) return true;
  return false;
}

/* Whether a data file may take this name. It may not while a model refers to it, even if the file
 * is missing. */
static bool is_free(const placer *self, const char *path) {
  return oxr_os_link_kind(path) == OXR_OS_MISSING && !is_needed(self, path);
}

static const char *data_path(const placer *self, int number) {
  return number ? oxr_format(self->arena, "%s.%d.data", self->given->path, number)
                : oxr_format(self->arena, "%s.data", self->given->path);
}

static bool is_data_path(const placer *self, const char *path) {
  size_t size = strlen(self->given->path);
  if (strncmp(path, self->given->path, size) != 0 || path[size] != '.') return false;
  const char *rest = path + size + 1;
  size_t digits = strspn(rest, "0123456789");
  return oxr_equal(rest + digits, digits ? ".data" : "data");
}

static oxr_status find_retired_data(placer *self) {
  oxr_names paths = {0};
  OXR_TRY(add_data_of(self, self->given->path, &paths));
  OXR_EACH (path, paths)
    if (is_data_path(self, *path)) OXR_PUSH(self->arena, self->retired, *path);
  return OXR_OK;
}

/* Commits the data first, and right after it the model that refers to it. */
static oxr_status commit(placer *self, const char *data) {
  const oxr_placement *given = self->given;
  oxr_output *model;
  OXR_TRY(given->write_model(given->context, data ? oxr_file_name(data) : NULL, &model));
  /* The old weights are about to be removed, so the new ones must survive a loss of power. */
  if (self->retired.count) oxr_output_sync(model);
  if (self->retired.count && data) oxr_output_sync(given->data);
  OXR_TRY(oxr_output_close(model, self->error));
  if (data) OXR_TRY(oxr_output_commit_as_new(given->data, data, self->error));
  oxr_status status = oxr_output_commit(model, self->error);
  if (status && data) oxr_os_remove_file(data);
  return status;
}

/* Copies the data to its other name, and switches the model over. A failure changes nothing. A hard
 * link would be quicker, but the onnx package refuses data while it has two. */
static bool rename_data(const placer *self, const char *from, const char *to) {
  const oxr_placement *given = self->given;
  oxr_output *copy, *model;
  if (oxr_output_open(self->arena, from, &copy, self->error)) return false;
  oxr_output_copy(copy, from);
  oxr_output_sync(copy);
  if (given->write_model(given->context, oxr_file_name(to), &model)) return false;
  oxr_output_sync(model);
  if (oxr_output_commit_as_new(copy, to, self->error)) return false;
  bool switched = !oxr_output_commit(model, self->error);
  oxr_os_remove_file(switched ? from : to);
  return switched;
}

oxr_status oxr_place_model(oxr_arena *arena, const oxr_placement *placement, const char **data_name,
                           oxr_error *error) {
  placer self = {placement, arena, error};
  const char *usual = data_path(&self, 0), *data = placement->data ? usual : NULL;
  OXR_NEED(usual);
  OXR_TRY(lock_folder(&self));
  OXR_TRY(find_retired_data(&self));
  if (data || self.retired.count) OXR_TRY(find_needed_data(&self));
  for (int number = 1; data && !is_free(&self, data); number++)
    OXR_NEED(data = data_path(&self, number));
  OXR_TRY(commit(&self, data));
  OXR_EACH (path, self.retired)
    if (self.may_remove && !is_needed(&self, *path)) oxr_os_remove_file(*path);
  if (data && data != usual && is_free(&self, usual) && rename_data(&self, data, usual))
    data = usual;
  *data_name = data ? oxr_file_name(data) : NULL;
  return OXR_OK;
}
