/* oxr_scratch: a temporary folder that is removed however this process ends. */
#include "base/machine.h"
#include "base/paths.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

struct oxr_scratch {
  oxr_arena arena;
  char *path;
  pid_t owner, guard; /* `guard` is 0 if none could be started */
  int pipe;
};

/* The guard is a shell in a session of its own. Its input ends when this process dies, even of
 * SIGKILL, and it then removes the folder. */
static void start_guard(oxr_scratch *self) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC)) return;
  char *const line[] = {"sh", "-c", "read -r _; rm -rf \"$0\"", self->path, NULL};
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  if (posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID) ||
      posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO) ||
      posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0) ||
      posix_spawn(&self->guard, "/bin/sh", &actions, &attributes, line, environ))
    self->guard = 0;
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  close(ends[0]);
  self->pipe = ends[1];
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
  (void)facts, (void)kind, (void)place;
  (void)remove(path);
  return 0;
}

void oxr_scratch_free(oxr_scratch *self) {
  enum { OPEN_FOLDERS = 8 };
  if (!self) return;
  /* In the child of a fork, the folder is still the parent's. */
  if (self->owner == getpid()) {
    nftw(self->path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    if (self->guard && !kill(self->guard, SIGKILL))
      TEMP_FAILURE_RETRY(waitpid(self->guard, NULL, 0));
  }
  if (self->pipe >= 0) close(self->pipe);
  oxr_arena_free(&self->arena);
  free(self);
}

static oxr_status make_folder(oxr_scratch *self, const char *given, oxr_error *error) {
  const char *parent = given                         ? given
                       : oxr_blank(getenv("TMPDIR")) ? "/tmp"
                                                     : getenv("TMPDIR"),
             *absolute = oxr_absolute_path(&self->arena, parent);
  OXR_NEED(absolute && (self->path = oxr_format(&self->arena, "%s/.onnxray-XXXXXX", absolute)));
  if (!mkdtemp(self->path))
    return OXR_FAIL(error, given && !oxr_is_shortage(errno) ? OXR_IO : OXR_NO_RESOURCES,
                    "%s: cannot write: %s%s", parent, strerror(errno), given ? "" : "; set TMPDIR");
  self->owner = getpid();
  start_guard(self);
  return OXR_OK;
}

oxr_status oxr_scratch_new(const char *parent, oxr_scratch **scratch, const char **path,
                           oxr_error *error) {
  oxr_scratch *self = calloc(1, sizeof *self);
  if (self) self->pipe = -1;
  oxr_status status = self ? make_folder(self, parent, error) : OXR_NO_MEMORY;
  if (status) oxr_scratch_free(self);
  *scratch = status ? NULL : self;
  *path = status ? NULL : self->path;
  return oxr_finish(status, error);
}
