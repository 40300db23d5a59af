#include "os/console.h"

#include "os/library.h"

#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CLEAR_LINE "\r\033[K"

bool oxr_os_is_terminal(FILE *stream) {
  const char *kind = getenv("TERM");
  return isatty(fileno(stream)) && !(kind && strcmp(kind, "dumb") == 0);
}

/* The line has a thread of its own, since a job may wait long for the disk or the runtime. */
static struct {
  pthread_mutex_t lock;
  pthread_cond_t ending;
  pthread_t thread;
  bool running;
  char text[64];
} status_line = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

static void *redraw_status(void *unused) {
  int seconds = 0;
  struct timespec next;
  pthread_mutex_lock(&status_line.lock);
  clock_gettime(CLOCK_REALTIME, &next);
  next.tv_sec++;
  while (status_line.running) {
    if (!pthread_cond_timedwait(&status_line.ending, &status_line.lock, &next)) continue;
    (void)fprintf(stderr, CLEAR_LINE "%s, %d s", status_line.text, ++seconds);
    next.tv_sec++;
  }
  pthread_mutex_unlock(&status_line.lock);
  if (seconds) (void)fputs(CLEAR_LINE, stderr);
  return unused;
}

void oxr_os_start_status_line(const char *text) {
  if (!oxr_os_is_terminal(stderr)) return;
  oxr_os_update_status_line(text);
  status_line.running = true;
  if (pthread_create(&status_line.thread, NULL, redraw_status, NULL)) status_line.running = false;
}

void oxr_os_update_status_line(const char *text) {
  pthread_mutex_lock(&status_line.lock);
  (void)snprintf(status_line.text, sizeof status_line.text, "%s", text);
  pthread_mutex_unlock(&status_line.lock);
}

void oxr_os_stop_status_line(void) {
  if (!status_line.running) return;
  pthread_mutex_lock(&status_line.lock);
  status_line.running = false;
  pthread_cond_signal(&status_line.ending);
  pthread_mutex_unlock(&status_line.lock);
  pthread_join(status_line.thread, NULL);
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

void oxr_os_survive_file_limit(void) { (void)signal(SIGXFSZ, SIG_IGN); }

bool oxr_os_can_create(const char *path) {
  char folder[PATH_MAX];
  const char *slash = strrchr(path, '/');
  (void)snprintf(folder, sizeof folder, "%.*s.", slash ? (int)(slash - path + 1) : 0, path);
  return access(folder, W_OK) == 0;
}

oxr_os_program_outcome oxr_os_run_program(const char *const *words) {
  pid_t child;
  int status;
  if (posix_spawnp(&child, words[0], NULL, NULL, (char *const *)words, environ))
    return OXR_OS_PROGRAM_NOT_FOUND;
  bool succeeded = waitpid(child, &status, 0) == child && !status;
  return succeeded ? OXR_OS_PROGRAM_SUCCEEDED : OXR_OS_PROGRAM_FAILED;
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
