#include "os/process.h"

#include "os/windows/spawn.h"

#include <stdlib.h>

int oxr_os_process_id(void) { return (int)GetCurrentProcessId(); }

bool oxr_os_path_in_environment(const char *name, char path[OXR_OS_PATH_SIZE]) {
  wchar_t *wide = oxr_os_widen(name);
  oxr_os_wide_path value;
  DWORD length = wide ? GetEnvironmentVariableW(wide, value.text, OXR_OS_PATH_SIZE) : 0;
  free(wide);
  return length && length < OXR_OS_PATH_SIZE && oxr_os_narrow_path(value.text, path);
}

/* This sets both the C library's copy and the process's own. */
void oxr_os_set_environment(const char *name, const char *value) { (void)_putenv_s(name, value); }

bool oxr_os_ask_program(const char *const *line, char *answer, size_t size) {
  oxr_os_launch launch = {line, .flags = oxr_os_background_flags()};
  HANDLE output, process;
  if (!CreatePipe(&output, &launch.descriptors[1], NULL, 0)) return false;
  bool started = !oxr_os_spawn(&launch, &process);
  CloseHandle(launch.descriptors[1]);
  size_t got;
  (void)oxr_os_read(oxr_os_wrap(output), answer, size - 1, &got);
  CloseHandle(output);
  if (started) oxr_os_reap(process);
  answer[got] = '\0';
  return got > 0;
}
