#include "os/process.h"

#include "os/posix/spawn.h"
#include "os/posix/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int oxr_os_process_id(void) { return getpid(); }

bool oxr_os_path_in_environment(const char *name, char path[OXR_OS_PATH_SIZE]) {
  const char *value = getenv(name);
  return value && *value && snprintf(path, OXR_OS_PATH_SIZE, "%s", value) < OXR_OS_PATH_SIZE;
}

void oxr_os_set_environment(const char *name, const char *value) { setenv(name, value, 1); }

bool oxr_os_ask_program(const char *const *line, char *answer, size_t size) {
  int ends[2];
  if (oxr_os_make_sockets(ends)) return false;
  pid_t child;
  bool started = !oxr_os_spawn(line, (const int[]){-1, ends[1], -1}, 3, 0, &child);
  close(ends[1]);
  size_t got;
  (void)oxr_os_read(ends[0], answer, size - 1, &got);
  close(ends[0]);
  if (started) oxr_os_reap(child);
  answer[got] = '\0';
  return got > 0;
}
