#include "os/child.h"

#include "os/memory.h"
#include "os/posix/spawn.h"
#include "os/posix/system.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* The lock guards the list of running children. A fork takes it too, so that every channel that the
 * fork copies is in the list. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static oxr_os_child *running;
static atomic_uint forks;

static void before_fork(void) {
  pthread_mutex_lock(&lock);
  forks++;
}

static void after_fork(void) {
  forks++;
  pthread_mutex_unlock(&lock);
}

/* Closes the copied channels, which would keep the children alive after their parent's death. */
static void after_fork_in_copy(void) {
  for (; running; running = running->next) {
    close(running->channel);
    running->id = 0;
  }
  after_fork();
}

static void add_fork_handlers(void) { pthread_atfork(before_fork, after_fork, after_fork_in_copy); }

static void watch_forks(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, add_fork_handlers);
}

unsigned oxr_os_fork_count(void) {
  watch_forks();
  return forks;
}

static oxr_os_error start(oxr_os_child *self, const char *const *line, int memory) {
  int ends[2];
  oxr_os_error failure = oxr_os_make_sockets(ends);
  if (failure) return failure;
  const int sources[] = {-1, -1, -1, [OXR_OS_CHILD_CHANNEL] = ends[1], memory};
  failure = oxr_os_spawn(line, sources, OXR_OS_CHILD_MEMORY + (memory >= 0), 0, &self->id);
  close(ends[1]);
  if (failure) {
    close(ends[0]);
    self->id = 0;
    return failure;
  }
  self->channel = ends[0];
  self->next = running;
  running = self;
  return 0;
}

oxr_os_error oxr_os_start_child(oxr_os_child *self, const char *const *line, oxr_os_handle memory) {
  watch_forks();
  pthread_mutex_lock(&lock);
  oxr_os_error failure = start(self, line, memory);
  pthread_mutex_unlock(&lock);
  return failure;
}

static oxr_os_ending ending_of(int status) {
  if (!WIFSIGNALED(status)) return (oxr_os_ending){OXR_OS_EXITED, WEXITSTATUS(status)};
  int number = WTERMSIG(status);
  oxr_os_ending ending = {OXR_OS_CRASHED};
  (void)snprintf(ending.description, sizeof ending.description, "%s, signal %d",
                 oxr_os_signal_name(number), number);
  if (number == SIGKILL) ending.kind = OXR_OS_KILLED;
  if (number == SIGTERM || number == SIGHUP || number == SIGQUIT || number == SIGXCPU)
    ending.kind = OXR_OS_STOPPED;
  return ending;
}

oxr_os_ending oxr_os_stop_child(oxr_os_child *self, bool already_ending) {
  if (!self->id) return (oxr_os_ending){OXR_OS_EXITED};
  if (!already_ending) kill(self->id, SIGKILL);
  pthread_mutex_lock(&lock);
  oxr_os_child **link = &running;
  while (*link != self) link = &(*link)->next;
  *link = self->next;
  close(self->channel);
  pid_t id = self->id;
  self->id = 0;
  pthread_mutex_unlock(&lock);
  return ending_of(oxr_os_reap(id));
}

/* The child's side. */

static volatile sig_atomic_t status_without_memory;

/* Ends the process when the parent is gone, even in the middle of long work. */
static void *watch_for_hangup(void *unused) {
  oxr_os_await_parents_end();
  _exit(0);
  return unused;
}

/* Code often crashes after a failed allocation, which sets errno. A stack that cannot grow sets no
 * errno, but then less than this can be mapped. */
enum { ROOM_TO_SPARE = 16 << 20 };

static void on_crash(int number) {
  if (errno == ENOMEM || !oxr_os_can_map(ROOM_TO_SPARE)) _exit(status_without_memory);
  (void)raise(number);
}

static void on_exit_call(void) {
  if (errno == ENOMEM) _exit(status_without_memory);
}

static void prepare_for_shortage(void) {
  static char stack[1 << 16];
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
  const struct sigaction crash = {.sa_handler = on_crash,
                                  .sa_flags = (int)SA_RESETHAND | SA_ONSTACK};
  sigaction(SIGSEGV, &crash, NULL);
  sigaction(SIGABRT, &crash, NULL);
  (void)atexit(on_exit_call);
  (void)signal(SIGXFSZ, SIG_IGN);
  /* If the kernel must kill a process for memory, it should be this one and not the parent. */
  oxr_os_offer_to_be_killed();
}

bool oxr_os_become_child(int out_of_memory_status) {
  struct stat facts;
  if (fstat(OXR_OS_CHILD_CHANNEL, &facts) || !S_ISSOCK(facts.st_mode)) return false;
  /* Ctrl-C reaches the whole process group. The parent handles it, and it is not a crash. */
  (void)signal(SIGINT, SIG_IGN);
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  status_without_memory = out_of_memory_status;
  prepare_for_shortage();
  pthread_t watcher;
  pthread_create(&watcher, NULL, watch_for_hangup, NULL);
  return true;
}

void oxr_os_forget_failures(void) { errno = 0; }

oxr_os_handle oxr_os_parent_channel(void) { return OXR_OS_CHILD_CHANNEL; }

oxr_os_handle oxr_os_parent_memory(void) { return OXR_OS_CHILD_MEMORY; }
