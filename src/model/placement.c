#include "model/placement.h"

#include "base/paths.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* Another writer holds the folder's lock for moments. An unrelated program may hold it for good. */
enum { LOCK_TRIES = 3000, NANOSECONDS_BETWEEN_TRIES = 10000000 };

typedef struct placer {
  const oxr_placement *given;
  oxr_arena *arena;
  oxr_error *error;
  DIR *folder;       /* NULL if it cannot be listed */
  oxr_names needed;  /* the paths of data files that must stay as they are */
  bool may_remove;   /* every other model in the folder could be read */
  oxr_names retired; /* the paths of the replaced model's data files */
} placer;

static void unlock_folder(void *folder) {
  flock(dirfd(folder), LOCK_UN);
  closedir(folder);
}

/* Without a lock, as on some network file systems, data still gets only a name that is free. */
static oxr_status lock_folder(placer *self) {
  const char *path = oxr_path_beside(self->arena, self->given->path, ".");
  OXR_NEED(path);
  self->may_remove = (self->folder = opendir(path)) != NULL;
  if (!self->folder) return OXR_OK;
  for (int i = 0;
       i < LOCK_TRIES && flock(dirfd(self->folder), LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK; i++)
    nanosleep(&(struct timespec){.tv_nsec = NANOSECONDS_BETWEEN_TRIES}, NULL);
  return oxr_defer(self->arena, unlock_folder, self->folder);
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
  struct stat facts;
  oxr_model *model;
  if (stat(path, &facts) || !S_ISREG(facts.st_mode)) return OXR_OK;
  oxr_status status = oxr_model_load(path, &model, &(oxr_error){0});
  if (status == OXR_NO_MEMORY) return status;
  self->may_remove &= !oxr_ends_job(status);
  if (status) return OXR_OK;
  OXR_EACH (file, model->data_files)
    if (!status) status = add_location(self, paths, file->location);
  oxr_model_free(model);
  return status;
}

/* Whether `path` gives the new model afterwards: it is the output's own name, or links to it. */
static bool is_replaced(const placer *self, const char *path) {
  struct stat own, output;
  if (!path || lstat(path, &own) || lstat(self->given->path, &output)) return false;
  if (own.st_dev == output.st_dev && own.st_ino == output.st_ino)
    return oxr_equal(oxr_file_name(path), oxr_file_name(self->given->path));
  return S_ISLNK(own.st_mode) && !S_ISLNK(output.st_mode) && oxr_same_file(path, self->given->path);
}

/* A copy or a renamed model may have any name, so every file in the folder is tried. */
static oxr_status find_needed_data(placer *self) {
  const oxr_model *source = self->given->source;
  OXR_EACH (location, self->given->kept) OXR_TRY(add_location(self, &self->needed, *location));
  if (!is_replaced(self, source->path))
    OXR_EACH (file, source->weight_sources) OXR_PUSH(self->arena, self->needed, file->path);
  for (const struct dirent *entry; self->folder && (entry = readdir(self->folder));) {
    const char *path = oxr_path_beside(self->arena, self->given->path, entry->d_name);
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

/* A missing file's name is not free while a model refers to it. */
static bool is_free(const placer *self, const char *path) {
  return lstat(path, &(struct stat){0}) != 0 && !is_needed(self, path);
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

/* The data gets its name first, and the model, which refers to it, right after. */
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
  if (status && data) unlink(data);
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
  unlink(switched ? from : to);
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
    if (self.may_remove && !is_needed(&self, *path)) unlink(*path);
  if (data && data != usual && is_free(&self, usual) && rename_data(&self, data, usual))
    data = usual;
  *data_name = data ? oxr_file_name(data) : NULL;
  return OXR_OK;
}
