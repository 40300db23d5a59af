/* Preloaded, it kills the process before the KILL_AT_STEP'th change to a folder's names. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void step(void) {
  static long steps;
  const char *last = getenv("KILL_AT_STEP");
  if (last && ++steps == strtol(last, NULL, 10)) (void)raise(SIGKILL);
}

int link(const char *from, const char *to) {
  step();
  return linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
}

int unlink(const char *name) {
  step();
  return unlinkat(AT_FDCWD, name, 0);
}

int rename(const char *old, const char *new) {
  step();
  return renameat(AT_FDCWD, old, AT_FDCWD, new);
}
