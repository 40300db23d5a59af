/* oxr_scratch: a temporary folder that is removed however this process ends. */
#include "base/scratch.h"

#include "base/paths.h"
#include "os/temporary_folder.h"

#include <onnxray_internal.h>

#include <stdlib.h>
#include <string.h>

struct oxr_scratch {
  oxr_os_temporary_folder folder;
};

static oxr_status make_folder(oxr_arena *arena, const char *given, oxr_scratch *self,
                              oxr_error *error) {
  char usual[OXR_OS_PATH_SIZE];
  oxr_os_temporary_root(usual);
  const char *parent = given ? given : usual;
  const char *absolute = oxr_absolute_path(arena, parent);
  OXR_NEED(absolute);
  oxr_os_error failure = oxr_os_make_temporary_folder(absolute, given != NULL, &self->folder);
  if (!failure) return OXR_OK;
  return OXR_FAIL(error, given && !oxr_os_is_shortage(failure) ? OXR_IO : OXR_NO_RESOURCES,
                  "%s: cannot write: %s%s", parent, strerror(failure), given ? "" : "; set TMPDIR");
}

oxr_status oxr_scratch_new(const char *parent, oxr_scratch **scratch, const char **path,
                           oxr_error *error) {
  oxr_arena arena = {0};
  oxr_scratch *self = malloc(sizeof *self);
  oxr_status status = self ? make_folder(&arena, parent, self, error) : OXR_NO_MEMORY;
  oxr_arena_free(&arena);
  if (status) free(self);
  *scratch = status ? NULL : self;
  *path = status ? NULL : self->folder.path;
  return oxr_finish(status, error);
}

void oxr_scratch_free(oxr_scratch *self) {
  if (!self) return;
  oxr_os_remove_temporary_folder(&self->folder);
  free(self);
}

static void free_scratch(void *scratch) { oxr_scratch_free(scratch); }

oxr_status oxr_scratch_in(oxr_arena *arena, const char **folder, oxr_error *error) {
  oxr_scratch *scratch;
  OXR_TRY(oxr_scratch_new(NULL, &scratch, folder, error));
  return oxr_defer(arena, free_scratch, scratch);
}
