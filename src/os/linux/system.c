#include "os/posix/system.h"

#include "os/folder.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <unistd.h>

const clockid_t oxr_os_fine_clock = CLOCK_MONOTONIC, oxr_os_coarse_clock = CLOCK_MONOTONIC_COARSE;
const char oxr_os_utf8_locale_name[] = "C.UTF-8";

oxr_os_error oxr_os_make_sockets(int ends[2]) {
  return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ? errno : 0;
}

ssize_t oxr_os_send_quietly(int socket, const void *data, size_t size) {
  return send(socket, data, size, MSG_NOSIGNAL);
}

char **oxr_os_environment(void) { return environ; }

short oxr_os_spawn_flags(void) { return 0; }

const char *oxr_os_signal_name(int number) { return strsignal(number); }

void oxr_os_await_parents_end(void) {
  struct pollfd parent = {.fd = OXR_OS_CHILD_CHANNEL, .events = POLLRDHUP};
  while (poll(&parent, 1, -1) <= 0) continue;
}

void oxr_os_offer_to_be_killed(void) {
  FILE *score = fopen("/proc/self/oom_score_adj", "we");
  if (!score) return;
  (void)fputs("1000", score);
  (void)fclose(score);
}

int oxr_os_create_memory_file(void) { return memfd_create("onnxray", MFD_CLOEXEC); }

void oxr_os_free_shared_pages(void *start, size_t size) { madvise(start, size, MADV_REMOVE); }

struct timespec oxr_os_write_time(const struct stat *facts) {
  return facts->st_mtim;
}

struct timespec oxr_os_change_time(const struct stat *facts) {
  return facts->st_ctim;
}

/* Timestamps come from a clock that ticks every few milliseconds. */
void oxr_os_await_next_stamp(struct timespec stamp) {
  enum { NANOSECONDS_BETWEEN_LOOKS = 500000 };
  struct timespec now;
  while (clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0 && now.tv_sec == stamp.tv_sec &&
         now.tv_nsec == stamp.tv_nsec)
    nanosleep(&(struct timespec){.tv_nsec = NANOSECONDS_BETWEEN_LOOKS}, NULL);
}

oxr_os_error oxr_os_copy_file(int source, int target) {
  ssize_t copied = 1;
  while (copied > 0) copied = copy_file_range(source, NULL, target, NULL, 1 << 30, 0);
  return copied < 0 ? errno : 0;
}

int oxr_os_flush_to_disk(int file) { return fsync(file); }

int oxr_os_create_thread(pthread_t *thread, void *(*run)(void *), void *context) {
  return pthread_create(thread, NULL, run, context);
}

uint64_t oxr_os_free_space(const char *folder) {
  struct statvfs disk;
  if (statvfs(folder, &disk) || !disk.f_blocks) return UINT64_MAX;
  return (uint64_t)disk.f_bfree * disk.f_frsize;
}

const char *oxr_os_library_name(const char *path, char room[PATH_MAX]) {
  (void)room;
  return path;
}

bool oxr_os_is_known_fault(const siginfo_t *facts) { return facts->si_code > 0; }
