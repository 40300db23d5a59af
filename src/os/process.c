#include "os/process.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int oxr_os_process_id(void) { return getpid(); }

void oxr_os_set_environment(const char *name, const char *value) { setenv(name, value, 1); }

bool oxr_os_ask_program(const char *const *line, char *answer, size_t size) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC)) return false;
  posix_spawn_file_actions_t actions;
  pid_t child;
  posix_spawn_file_actions_init(&actions);
  bool started =
      !posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO) &&
      !posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0) &&
      !posix_spawnp(&child, line[0], &actions, NULL, (char *const *)line, environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  ssize_t got = TEMP_FAILURE_RETRY(read(ends[0], answer, size - 1));
  close(ends[0]);
  if (started) TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
  if (got <= 0) return false;
  answer[got] = '\0';
  return true;
}
