/* One line on the terminal that says what a long job is doing, and for how long. */
#include "command.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* It has a thread of its own, since a job may wait long for the disk or the runtime. */
static struct {
  pthread_mutex_t lock;
  pthread_cond_t ending;
  pthread_t thread;
  bool running;
  char news[64];
} meter = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

bool cli_is_terminal(FILE *stream) {
  const char *kind = getenv("TERM");
  return isatty(fileno(stream)) && !(kind && strcmp(kind, "dumb") == 0);
}

/* A job of under a second shows nothing. */
static void *tick(void *unused) {
  int seconds = 0;
  struct timespec next;
  pthread_mutex_lock(&meter.lock);
  clock_gettime(CLOCK_REALTIME, &next);
  for (next.tv_sec++; meter.running;) {
    if (!pthread_cond_timedwait(&meter.ending, &meter.lock, &next)) continue;
    (void)fprintf(stderr, "\r\033[K%s, %d s", meter.news, ++seconds);
    next.tv_sec++;
  }
  pthread_mutex_unlock(&meter.lock);
  if (seconds) (void)fputs("\r\033[K", stderr);
  return unused;
}

void cli_start_meter(void) {
  if (!cli_is_terminal(stderr)) return;
  (void)snprintf(meter.news, sizeof meter.news, "working");
  meter.running = true;
  if (pthread_create(&meter.thread, NULL, tick, NULL)) meter.running = false;
}

void cli_update_meter(const char *stage, size_t done, size_t total) {
  pthread_mutex_lock(&meter.lock);
  (void)snprintf(meter.news, sizeof meter.news, "%s: %zu of %zu nodes", stage, done, total);
  pthread_mutex_unlock(&meter.lock);
}

void cli_stop_meter(void) {
  if (!meter.running) return;
  pthread_mutex_lock(&meter.lock);
  meter.running = false;
  pthread_cond_signal(&meter.ending);
  pthread_mutex_unlock(&meter.lock);
  pthread_join(meter.thread, NULL);
}
