#include "os/posix/spawn.h"

#include "os/posix/system.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_SOURCES = OXR_OS_CHILD_MEMORY + 1 };

static oxr_os_error redirect(posix_spawn_file_actions_t *actions, int source, int target,
                             int *copy) {
  if (source < 0) return posix_spawn_file_actions_addopen(actions, target, "/dev/null", O_RDWR, 0);
  /* Copy it to a number above all targets, so that no dup2 overwrites another's source. */
  *copy = fcntl(source, F_DUPFD_CLOEXEC, MOST_SOURCES);
  return *copy < 0 ? errno : posix_spawn_file_actions_adddup2(actions, *copy, target);
}

oxr_os_error oxr_os_spawn(const char *const *line, const int *sources, int count, short flags,
                          pid_t *child) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  oxr_os_error failure = posix_spawn_file_actions_init(&actions);
  if (failure) return failure;
  if ((failure = posix_spawnattr_init(&attributes))) {
    posix_spawn_file_actions_destroy(&actions);
    return failure;
  }
  int copies[MOST_SOURCES] = {0};
  failure = posix_spawnattr_setflags(&attributes, (short)(flags | oxr_os_spawn_flags()));
  for (int i = 0; i < count && !failure; i++)
    failure = redirect(&actions, sources[i], i, &copies[i]);
  if (!failure)
    failure = posix_spawnp(child, line[0], &actions, &attributes, (char *const *)line,
                           oxr_os_environment());
  for (int i = 0; i < count; i++)
    if (copies[i] > 0) close(copies[i]);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return failure;
}

int oxr_os_reap(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status;
}
