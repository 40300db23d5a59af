#include "os/temporary_folder.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

const char *oxr_os_temporary_root(void) {
  const char *chosen = getenv("TMPDIR");
  return chosen && *chosen ? chosen : "/tmp";
}

/* Starts a shell in a session of its own, which waits for the end of its input and then removes the
 * folder. The input ends when this process dies, even of SIGKILL. */
static void start_guard(oxr_os_temporary_folder *self) {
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
  self->lifeline = ends[1];
}

oxr_os_error oxr_os_make_temporary_folder(const char *parent, oxr_os_temporary_folder *self) {
  *self = (oxr_os_temporary_folder){.owner = getpid(), .lifeline = -1};
  if (snprintf(self->path, sizeof self->path, "%s/.onnxray-XXXXXX", parent) >= OXR_OS_PATH_SIZE)
    return ENAMETOOLONG;
  if (!mkdtemp(self->path)) return errno;
  start_guard(self);
  return 0;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
  (void)facts, (void)kind, (void)place;
  (void)remove(path);
  return 0;
}

void oxr_os_remove_temporary_folder(oxr_os_temporary_folder *self) {
  enum { OPEN_FOLDERS = 8 };
  if (self->owner == getpid()) {
    nftw(self->path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    if (self->guard && !kill(self->guard, SIGKILL))
      TEMP_FAILURE_RETRY(waitpid(self->guard, NULL, 0));
  }
  if (self->lifeline >= 0) close(self->lifeline);
}
