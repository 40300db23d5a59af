#include "os/child.h"

#include "os/memory.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* The descriptors under which the child finds its channel and the shared memory. */
enum { CHILD_CHANNEL = 3, CHILD_MEMORY = 4 };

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

static oxr_os_error spawn(oxr_os_child *self, const char *const *line, int socket, int memory) {
  /* Copy both to numbers above the targets, so that neither dup2 overwrites the other's source. */
  int sources[] = {fcntl(socket, F_DUPFD_CLOEXEC, CHILD_MEMORY + 1),
                   fcntl(memory < 0 ? socket : memory, F_DUPFD_CLOEXEC, CHILD_MEMORY + 1)};
  posix_spawn_file_actions_t actions;
  int failure = sources[0] < 0 || sources[1] < 0 ? errno : posix_spawn_file_actions_init(&actions);
  if (!failure) {
    failure = posix_spawn_file_actions_adddup2(&actions, sources[0], CHILD_CHANNEL);
    if (!failure && memory >= 0)
      failure = posix_spawn_file_actions_adddup2(&actions, sources[1], CHILD_MEMORY);
    for (int stream = 0; stream < 3 && !failure; stream++)
      failure = posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
    if (!failure)
      failure = posix_spawnp(&self->id, line[0], &actions, NULL, (char *const *)line, environ);
    posix_spawn_file_actions_destroy(&actions);
  }
  close(sources[0]);
  close(sources[1]);
  return failure;
}

static oxr_os_error start(oxr_os_child *self, const char *const *line, int memory) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) return errno;
  oxr_os_error failure = spawn(self, line, ends[1], memory);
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
  oxr_os_ending ending = {OXR_OS_CRASHED, number, strsignal(number)};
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
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(id, &status, 0));
  return ending_of(status);
}

/* The child's side. */

static volatile sig_atomic_t status_without_memory;

/* Ends the process when the parent closes the channel, even in the middle of long work. */
static void *watch_for_hangup(void *unused) {
  struct pollfd parent = {.fd = CHILD_CHANNEL, .events = POLLRDHUP};
  while (poll(&parent, 1, -1) <= 0) continue;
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
  FILE *score = fopen("/proc/self/oom_score_adj", "we");
  if (!score) return;
  (void)fputs("1000", score);
  (void)fclose(score);
}

bool oxr_os_become_child(int out_of_memory_status) {
  struct stat facts;
  if (fstat(CHILD_CHANNEL, &facts) || !S_ISSOCK(facts.st_mode)) return false;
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

oxr_os_handle oxr_os_parent_channel(void) { return CHILD_CHANNEL; }

oxr_os_handle oxr_os_parent_memory(void) { return CHILD_MEMORY; }
