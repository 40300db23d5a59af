#include "os/temporary_folder.h"

#include "os/posix/spawn.h"
#include "os/posix/system.h"
#include "os/process.h"

#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void oxr_os_temporary_root(char path[OXR_OS_PATH_SIZE]) {
  if (!oxr_os_path_in_environment("TMPDIR", path)) (void)snprintf(path, OXR_OS_PATH_SIZE, "/tmp");
}

/* Starts a shell in a session of its own, which waits for the end of its input and then removes the
 * folder. The input ends when this process dies, even of SIGKILL. */
static void start_guard(oxr_os_temporary_folder *self) {
  int ends[2];
  if (oxr_os_make_sockets(ends)) return;
  const char *const line[] = {"/bin/sh", "-c", "read -r _; rm -rf \"$0\"", self->path, NULL};
  if (oxr_os_spawn(line, (const int[]){ends[0], -1, -1}, 3, POSIX_SPAWN_SETSID, &self->guard))
    self->guard = 0;
  close(ends[0]);
  self->lifeline = ends[1];
}

oxr_os_error oxr_os_make_temporary_folder(const char *parent, bool for_outputs,
                                          oxr_os_temporary_folder *self) {
  (void)for_outputs;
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
    if (self->guard && !kill(self->guard, SIGKILL)) oxr_os_reap(self->guard);
  }
  if (self->lifeline >= 0) close(self->lifeline);
}
