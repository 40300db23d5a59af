#include "engine/process.h"

#include "base/machine.h"
#include "engine/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* A fork holds the lock, so it never copies a socket that is missing from the list. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static oxr_process *running;
static atomic_uint forks;

static void before_fork(void) {
  pthread_mutex_lock(&lock);
  forks++;
}

static void in_parent(void) {
  forks++;
  pthread_mutex_unlock(&lock);
}

/* An open copy of a socket would keep the worker alive after the parent's death. */
static void in_child(void) {
  for (; running; running = running->next) {
    close(running->socket);
    running->id = 0;
  }
  in_parent();
}

static void watch_forks(void) { pthread_atfork(before_fork, in_parent, in_child); }

unsigned oxr_fork_count(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  return forks;
}

static int spawn(oxr_process *self, const char *program, int socket, int pool) {
  /* Copies above the targets, so that neither dup2 overwrites the other's source. */
  int sources[] = {fcntl(socket, F_DUPFD_CLOEXEC, OXR_WORKER_POOL + 1),
                   fcntl(pool, F_DUPFD_CLOEXEC, OXR_WORKER_POOL + 1)};
  posix_spawn_file_actions_t actions;
  int failure = sources[0] < 0 || sources[1] < 0 ? errno : posix_spawn_file_actions_init(&actions);
  if (!failure) {
    failure = posix_spawn_file_actions_adddup2(&actions, sources[0], OXR_WORKER_SOCKET);
    if (!failure) failure = posix_spawn_file_actions_adddup2(&actions, sources[1], OXR_WORKER_POOL);
    for (int stream = 0; stream < 3 && !failure; stream++)
      failure = posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
    if (!failure)
      failure = posix_spawn(&self->id, program, &actions, NULL, (char *[]){(char *)program, NULL},
                            environ);
    posix_spawn_file_actions_destroy(&actions);
  }
  close(sources[0]);
  close(sources[1]);
  return failure;
}

static int start(oxr_process *self, const char *program, int pool) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) return errno;
  int failure = spawn(self, program, ends[1], pool);
  close(ends[1]);
  if (failure) {
    close(ends[0]);
    self->id = 0;
    return failure;
  }
  self->socket = ends[0];
  self->next = running;
  running = self;
  return 0;
}

oxr_status oxr_process_start(oxr_process *self, const char *program, int pool, oxr_error *error) {
  (void)oxr_fork_count();
  pthread_mutex_lock(&lock);
  int failure = start(self, program, pool);
  pthread_mutex_unlock(&lock);
  if (!failure) return OXR_OK;
  return OXR_FAIL(
      error, failure == EAGAIN || oxr_is_shortage(failure) ? OXR_NO_RESOURCES : OXR_UNAVAILABLE,
      "%s: cannot start: %s", program, strerror(failure));
}

int oxr_process_stop(oxr_process *self, bool already_ending) {
  int ending = 0;
  if (!self->id) return ending;
  if (!already_ending) kill(self->id, SIGKILL);
  pthread_mutex_lock(&lock);
  oxr_process **link = &running;
  while (*link != self) link = &(*link)->next;
  *link = self->next;
  close(self->socket);
  pid_t id = self->id;
  self->id = 0;
  pthread_mutex_unlock(&lock);
  while (waitpid(id, &ending, 0) < 0 && errno == EINTR) continue;
  return ending;
}
