#include "base/output.h"

#include "os/folder.h"
#include "os/path.h"
#include "os/process.h"
#include "os/writing.h"

#include <stdatomic.h>
#include <string.h>

static void discard(void *context) {
  oxr_output *output = context;
  if (output->file) (void)fclose(output->file);
  if (output->temporary && !output->is_nameless) oxr_os_remove_file(output->temporary);
}

static oxr_status cannot_write(const char *path, oxr_os_error cause, oxr_error *error) {
  return OXR_FAIL(error, OXR_IO, "%s: cannot write: %s", path,
                  cause == ENOENT ? "its folder does not exist" : strerror(cause));
}

/* Picks a free temporary name, and creates the file. If it can, the file stays without that name
 * until it is closed, so that nothing is left behind if the process is killed. */
static oxr_status create_file(oxr_arena *arena, oxr_output *self, oxr_error *error) {
  static atomic_uint serial;
  oxr_os_error lookup;
  do {
    OXR_NEED(self->temporary =
                 oxr_format(arena, "%s.%d-%u.part", self->path, oxr_os_process_id(), serial++));
    lookup = oxr_os_link_info(self->temporary, &(oxr_os_file_info){0});
  } while (!lookup);
  /* Any other failure means that the name cannot be used. Creating it reports that at once. */
  if (lookup == ENOENT) self->file = oxr_os_create_nameless(self->path);
  self->is_nameless = self->file != NULL;
  if (self->is_nameless) return OXR_OK;
  oxr_os_error failure = oxr_os_create(self->temporary, &self->file);
  return failure ? cannot_write(self->path, failure, error) : OXR_OK;
}

oxr_status oxr_output_open(oxr_arena *arena, const char *path, oxr_output **output,
                           oxr_error *error) {
  oxr_os_file_kind existing = oxr_os_path_kind(path);
  if (existing != OXR_OS_MISSING && existing != OXR_OS_PLAIN_FILE)
    return OXR_FAIL(error, OXR_IO, "%s: cannot write: it is not a plain file", path);
  oxr_output *self;
  OXR_NEW(arena, self, 1);
  self->path = path;
  OXR_TRY(create_file(arena, self, error));
  if (existing == OXR_OS_PLAIN_FILE) oxr_os_copy_permissions(self->file, path);
  *output = self;
  return oxr_defer(arena, discard, self);
}

oxr_status oxr_output_adopt(oxr_arena *arena, const char *temporary, oxr_output **output,
                            oxr_error *error) {
  OXR_NEW(arena, *output, 1);
  **output = (oxr_output){.path = temporary, .temporary = temporary};
  oxr_os_error failure = oxr_os_open_to_append(temporary, &(*output)->file);
  if (failure) return cannot_write(temporary, failure, error);
  return oxr_defer(arena, discard, *output);
}

void oxr_output_write(oxr_output *output, const void *data, size_t size) {
  if (size && !output->failure && fwrite(data, 1, size, output->file) != size)
    output->failure = errno;
  output->size += size;
}

void oxr_output_copy(oxr_output *output, const char *path) {
  if (!output->failure) output->failure = oxr_os_copy_contents(output->file, path);
}

bool oxr_output_writer(void *output, const char *text, size_t size) {
  oxr_output_write(output, text, size);
  return true;
}

oxr_status oxr_output_close(oxr_output *output, oxr_error *error) {
  if (output->file && output->is_nameless && !output->failure) {
    output->failure = oxr_os_give_name(output->file, output->temporary);
    if (!output->failure) output->is_nameless = false;
  }
  if (output->file && fclose(output->file) && !output->failure) output->failure = errno;
  output->file = NULL;
  return output->failure ? cannot_write(output->path, output->failure, error) : OXR_OK;
}

oxr_status oxr_output_commit(oxr_output *output, oxr_error *error) {
  OXR_TRY(oxr_output_close(output, error));
  oxr_os_error failure = oxr_os_rename(output->temporary, output->path);
  if (failure) return cannot_write(output->path, failure, error);
  output->temporary = NULL;
  return OXR_OK;
}

oxr_status oxr_output_commit_as_new(oxr_output *output, const char *path, oxr_error *error) {
  OXR_TRY(oxr_output_close(output, error));
  oxr_os_error failure = oxr_os_rename_as_new(output->temporary, path);
  if (failure) return cannot_write(path, failure, error);
  output->temporary = NULL;
  return OXR_OK;
}

void oxr_output_sync(oxr_output *output) {
  if (output->file && !output->failure) output->failure = oxr_os_sync(output->file);
}

oxr_status oxr_make_folder(oxr_arena *arena, const char *path, oxr_error *error) {
  char *partial = oxr_format(arena, "%s/", path);
  OXR_NEED(partial);
  for (char *slash = partial + oxr_os_root_length(path);
       (slash = strpbrk(slash, OXR_OS_SEPARATORS)); slash++) {
    *slash = '\0';
    oxr_os_error failure = oxr_os_make_folder(partial);
    if (failure && failure != EEXIST) return cannot_write(partial, failure, error);
    *slash = '/';
  }
  /* With its final slash, the path is found only if it is a folder. */
  oxr_os_error failure = oxr_os_path_info(partial, &(oxr_os_file_info){0});
  return failure ? cannot_write(path, failure, error) : OXR_OK;
}
