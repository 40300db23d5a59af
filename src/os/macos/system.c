#include "os/posix/system.h"

#include "os/folder.h"

#include <copyfile.h>
#include <crt_externs.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/event.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <unistd.h>

/* CLOCK_MONOTONIC counts only microseconds here, and the approximate clocks move only at a context
 * switch. */
const clockid_t oxr_os_fine_clock = CLOCK_UPTIME_RAW, oxr_os_coarse_clock = CLOCK_UPTIME_RAW;
const char oxr_os_utf8_locale_name[] = "UTF-8";

oxr_os_error oxr_os_make_sockets(int ends[2]) {
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) return errno;
  /* The default buffer has only 8 KB. */
  const int on = 1, buffer = 256 << 10;
  for (int i = 0; i < 2; i++) {
    fcntl(ends[i], F_SETFD, FD_CLOEXEC);
    setsockopt(ends[i], SOL_SOCKET, SO_NOSIGPIPE, &on, sizeof on);
    setsockopt(ends[i], SOL_SOCKET, SO_SNDBUF, &buffer, sizeof buffer);
    setsockopt(ends[i], SOL_SOCKET, SO_RCVBUF, &buffer, sizeof buffer);
  }
  return 0;
}

ssize_t oxr_os_send_quietly(int socket, const void *data, size_t size) {
  ssize_t sent;
  while ((sent = send(socket, data, size, 0)) < 0 && errno == ENOBUFS) usleep(1000);
  return sent;
}

/* A shared library cannot refer to `environ`. */
char **oxr_os_environment(void) { return *_NSGetEnviron(); }

short oxr_os_spawn_flags(void) { return POSIX_SPAWN_CLOEXEC_DEFAULT; }

const char *oxr_os_signal_name(int number) {
  return number < NSIG ? sys_siglist[number] : "Unknown signal";
}

void oxr_os_await_parents_end(void) {
  enum { ADOPTER_OF_ORPHANS = 1 };
  pid_t parent = getppid();
  struct kevent ending;
  EV_SET(&ending, parent, EVFILT_PROC, EV_ADD, NOTE_EXIT, 0, NULL);
  int queue = kqueue();
  (void)kevent(queue, &ending, 1, NULL, 0, NULL);
  /* The event ends the wait at once. Looking again covers a parent that ended before it was set. */
  while (parent != ADOPTER_OF_ORPHANS && getppid() == parent) {
    int events = kevent(queue, NULL, 0, &ending, 1, &(struct timespec){.tv_sec = 1});
    if (events > 0) return;
    if (events < 0) sleep(1);
  }
}

/* macOS kills the process with the most memory, and takes no advice. */
void oxr_os_offer_to_be_killed(void) {}

int oxr_os_create_memory_file(void) {
  /* A name may have 31 characters. */
  char name[32];
  (void)snprintf(name, sizeof name, "/onnxray-%08x%08x", arc4random(), arc4random());
  int file = shm_open(name, O_RDWR | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
  if (file >= 0) shm_unlink(name);
  return file;
}

void oxr_os_free_shared_pages(void *start, size_t size) { madvise(start, size, MADV_FREE); }

struct timespec oxr_os_write_time(const struct stat *facts) {
  return facts->st_mtimespec;
}

/* The change time also moves when the Finder or a cloud drive sets an extended attribute. */
struct timespec oxr_os_change_time(const struct stat *facts) {
  return facts->st_mtimespec;
}

/* APFS stamps files with the exact time. */
void oxr_os_await_next_stamp(struct timespec stamp) { (void)stamp; }

oxr_os_error oxr_os_copy_file(int source, int target) {
  return fcopyfile(source, target, NULL, COPYFILE_DATA) < 0 ? errno : 0;
}

/* fsync leaves the data in the drive's cache, but is all that some file systems have. */
int oxr_os_flush_to_disk(int file) { return fcntl(file, F_FULLFSYNC) == -1 ? fsync(file) : 0; }

int oxr_os_create_thread(pthread_t *thread, void *(*run)(void *), void *context) {
  /* The default is 512 KB. */
  enum { STACK_SIZE = 8 << 20 };
  pthread_attr_t attributes;
  int failure = pthread_attr_init(&attributes);
  if (failure) return failure;
  pthread_attr_setstacksize(&attributes, STACK_SIZE);
  failure = pthread_create(thread, &attributes, run, context);
  pthread_attr_destroy(&attributes);
  return failure;
}

/* statvfs counts blocks in 32 bits. APFS counts as used what it would purge for a new file. */
uint64_t oxr_os_free_space(const char *folder) {
  struct statfs disk;
  if (statfs(folder, &disk) || !disk.f_blocks) return UINT64_MAX;
  return (strcmp(disk.f_fstypename, "apfs") == 0 ? disk.f_blocks : disk.f_bfree) * disk.f_bsize;
}

/* DYLD_LIBRARY_PATH comes first for a whole path too. */
const char *oxr_os_library_name(const char *path, char room[PATH_MAX]) {
  if (strchr(path, '/')) return path;
  (void)snprintf(room, PATH_MAX, "/opt/homebrew/lib/%s", path);
  if (!oxr_os_exists(room)) (void)snprintf(room, PATH_MAX, "/usr/local/lib/%s", path);
  return room;
}

/* On arm64, a signal that was sent has a fault's code. */
bool oxr_os_is_known_fault(const siginfo_t *facts) {
  (void)facts;
  return false;
}
