#include "os/console.h"

#include "os/library.h"
#include "os/path.h"
#include "os/posix/spawn.h"
#include "os/posix/system.h"

#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

const char *const *oxr_os_start_command(int count, char **arguments) {
  (void)signal(SIGXFSZ, SIG_IGN);
  return (const char *const *)arguments + (count > 0);
}

bool oxr_os_reader_has_left(void) { return errno == EPIPE; }

bool oxr_os_is_terminal(FILE *stream) {
  const char *kind = getenv("TERM");
  return isatty(fileno(stream)) && !(kind && strcmp(kind, "dumb") == 0);
}

static struct {
  pthread_mutex_t lock;
  pthread_cond_t ending;
  pthread_t thread;
  bool running;
  void (*tick)(void);
} ticker = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

static void *keep_ticking(void *unused) {
  struct timespec next;
  pthread_mutex_lock(&ticker.lock);
  clock_gettime(CLOCK_REALTIME, &next);
  next.tv_sec++;
  while (ticker.running) {
    if (!pthread_cond_timedwait(&ticker.ending, &ticker.lock, &next)) continue;
    ticker.tick();
    next.tv_sec++;
  }
  pthread_mutex_unlock(&ticker.lock);
  return unused;
}

bool oxr_os_start_ticking(void (*tick)(void)) {
  ticker.tick = tick;
  ticker.running = true;
  return pthread_create(&ticker.thread, NULL, keep_ticking, NULL) == 0;
}

void oxr_os_stop_ticking(void) {
  pthread_mutex_lock(&ticker.lock);
  ticker.running = false;
  pthread_cond_signal(&ticker.ending);
  pthread_mutex_unlock(&ticker.lock);
  pthread_join(ticker.thread, NULL);
}

static volatile sig_atomic_t caught_signal;

static void catch_signal(int number) { caught_signal = number; }

void oxr_os_defer_interrupts(void) {
  static const int SIGNALS[] = {SIGINT, SIGTERM, SIGHUP};
  struct sigaction before,
      deferred = {.sa_handler = catch_signal, .sa_flags = (int)SA_RESETHAND | SA_RESTART};
  for (size_t i = 0; i < sizeof SIGNALS / sizeof *SIGNALS; i++)
    if (!sigaction(SIGNALS[i], NULL, &before) && before.sa_handler != SIG_IGN)
      sigaction(SIGNALS[i], &deferred, NULL);
}

bool oxr_os_is_interrupted(void) { return caught_signal != 0; }

void oxr_os_obey_interrupt(void) {
  if (caught_signal) (void)raise(caught_signal);
}

bool oxr_os_can_create(const char *path) {
  char folder[PATH_MAX];
  (void)snprintf(folder, sizeof folder, "%.*s.", (int)oxr_os_folder_length(path), path);
  return access(folder, W_OK) == 0;
}

oxr_os_program_outcome oxr_os_run_program(const char *const *words) {
  pid_t child;
  if (posix_spawnp(&child, words[0], NULL, NULL, (char *const *)words, oxr_os_environment()))
    return OXR_OS_PROGRAM_NOT_FOUND;
  /* POSIX lets a failed start show only as this status, and under qemu it does. */
  enum { NOT_STARTED = 127 };
  int status = oxr_os_reap(child);
  if (WIFEXITED(status) && WEXITSTATUS(status) == NOT_STARTED) return OXR_OS_PROGRAM_NOT_FOUND;
  return status ? OXR_OS_PROGRAM_FAILED : OXR_OS_PROGRAM_SUCCEEDED;
}

void oxr_os_become_program(const char **words) {
  const char *name = words[0];
  const char *folder = oxr_os_own_folder();
  if (folder) {
    char beside[2 * PATH_MAX];
    (void)snprintf(beside, sizeof beside, "%s/%s", folder, name);
    /* Python finds its environment from this word. */
    words[0] = beside;
    execv(beside, (char *const *)words);
    words[0] = name;
  }
  execvp(name, (char *const *)words);
}
