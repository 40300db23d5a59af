#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void discard(void *context) {
  oxr_output *output = context;
  if (output->file) (void)fclose(output->file);
  if (output->temporary && !output->is_nameless) unlink(output->temporary);
}

static oxr_status cannot_write(const char *path, int cause, oxr_error *error) {
  return OXR_FAIL(error, OXR_IO, "%s: cannot write: %s", path,
                  cause == ENOENT ? "its folder does not exist" : strerror(cause));
}

/* A file without a name is gone however the process ends. Not every file system has them. */
static oxr_status open_nameless(oxr_arena *arena, oxr_output *self) {
  char *folder = oxr_format(arena, "%s", self->path);
  OXR_NEED(folder);
  int file = access("/proc/self/fd", X_OK)
                 ? -1
                 : open(dirname(folder), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  self->file = file < 0 ? NULL : fdopen(file, "wb");
  if (file >= 0 && !self->file) close(file);
  self->is_nameless = self->file;
  return OXR_OK;
}

static void give_name(oxr_output *self) {
  char link[32];
  (void)snprintf(link, sizeof link, "/proc/self/fd/%d", fileno(self->file));
  self->is_nameless = linkat(AT_FDCWD, link, AT_FDCWD, self->temporary, AT_SYMLINK_FOLLOW) != 0;
  if (self->is_nameless) self->failure = errno;
}

oxr_status oxr_output_open(oxr_arena *arena, const char *path, oxr_output **output,
                           oxr_error *error) {
  static atomic_uint serial;
  struct stat facts;
  bool exists = stat(path, &facts) == 0;
  if (exists && !S_ISREG(facts.st_mode))
    return OXR_FAIL(error, OXR_IO, "%s: cannot write: it is not a plain file", path);
  oxr_output *self;
  OXR_NEW(arena, self, 1);
  self->path = path;
  do {
    OXR_NEED(self->temporary = oxr_format(arena, "%s.%d-%u.part", path, (int)getpid(), serial++));
  } while (lstat(self->temporary, &(struct stat){0}) == 0);
  if (errno == ENOENT) OXR_TRY(open_nameless(arena, self));
  if (!self->file) self->file = fopen(self->temporary, "wbxe");
  if (!self->file) return cannot_write(path, errno, error);
  if (exists) fchmod(fileno(self->file), (facts.st_mode & 0777) | S_IWUSR);
  *output = self;
  return oxr_defer(arena, discard, self);
}

oxr_status oxr_output_adopt(oxr_arena *arena, const char *temporary, oxr_output **output,
                            oxr_error *error) {
  OXR_NEW(arena, *output, 1);
  **output = (oxr_output){fopen(temporary, "abe"), temporary, temporary};
  if (!(*output)->file) return cannot_write(temporary, errno, error);
  return oxr_defer(arena, discard, *output);
}

void oxr_output_write(oxr_output *output, const void *data, size_t size) {
  if (size && !output->failure && fwrite(data, 1, size, output->file) != size)
    output->failure = errno;
  output->size += size;
}

void oxr_output_copy(oxr_output *output, const char *path) {
  int source = open(path, O_RDONLY | O_CLOEXEC);
  ssize_t copied = source < 0 ? -1 : 1;
  while (copied > 0) copied = copy_file_range(source, NULL, fileno(output->file), NULL, 1 << 30, 0);
  if (copied < 0) output->failure = errno;
  if (source >= 0) close(source);
}

bool oxr_output_writer(void *output, const char *text, size_t size) {
  oxr_output_write(output, text, size);
  return true;
}

oxr_status oxr_output_close(oxr_output *output, oxr_error *error) {
  if (output->file && output->is_nameless && !output->failure) give_name(output);
  if (output->file && fclose(output->file) && !output->failure) output->failure = errno;
  output->file = NULL;
  return output->failure ? cannot_write(output->path, output->failure, error) : OXR_OK;
}

oxr_status oxr_output_commit(oxr_output *output, oxr_error *error) {
  OXR_TRY(oxr_output_close(output, error));
  if (rename(output->temporary, output->path)) return cannot_write(output->path, errno, error);
  output->temporary = NULL;
  return OXR_OK;
}

oxr_status oxr_output_commit_as_new(oxr_output *output, const char *path, oxr_error *error) {
  OXR_TRY(oxr_output_close(output, error));
  /* Unlike a rename, a link replaces nothing. Some file systems have no links. */
  if (link(output->temporary, path) == 0)
    unlink(output->temporary);
  else if (errno == EEXIST || rename(output->temporary, path))
    return cannot_write(path, errno, error);
  output->temporary = NULL;
  return OXR_OK;
}

void oxr_output_sync(oxr_output *output) {
  if (!output->file || output->failure) return;
  if (fflush(output->file) || (fsync(fileno(output->file)) && errno != EINVAL))
    output->failure = errno;
}

oxr_status oxr_make_folder(oxr_arena *arena, const char *path, oxr_error *error) {
  char *partial = oxr_format(arena, "%s/", path);
  OXR_NEED(partial);
  for (char *slash = partial; (slash = strchr(slash + 1, '/'));) {
    *slash = '\0';
    if (mkdir(partial, 0777) && errno != EEXIST) return cannot_write(partial, errno, error);
    *slash = '/';
  }
  struct stat facts;
  return stat(partial, &facts) ? cannot_write(path, errno, error) : OXR_OK;
}
