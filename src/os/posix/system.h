/* What the POSIX code needs, and Linux and macOS each do in their own way. */
#pragma once

#include "os/error.h"

#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stddef.h>
#include <sys/stat.h>
#include <sys/types.h>
#include <time.h>

/* The descriptors under which a child finds its channel and the shared memory. */
enum { OXR_OS_CHILD_CHANNEL = 3, OXR_OS_CHILD_MEMORY = 4 };

/* Makes a connected pair of sockets that other programs do not inherit. */
oxr_os_error oxr_os_make_sockets(int ends[2]);
/* Sends on such a socket. If the other end is closed it fails, and raises no SIGPIPE. */
ssize_t oxr_os_send_quietly(int socket, const void *data, size_t size);

char **oxr_os_environment(void);
/* Flags for posix_spawn that keep other descriptors from the child. */
short oxr_os_spawn_flags(void);
/* The plain words for a signal, without its number. */
const char *oxr_os_signal_name(int number);

/* Blocks until the process that started this child is gone. */
void oxr_os_await_parents_end(void);
/* Asks the system to kill this process first when it lacks memory. */
void oxr_os_offer_to_be_killed(void);

/* Gives an empty file in memory that has no name, or -1 with errno. */
int oxr_os_create_memory_file(void);
/* Frees whole pages of a shared mapping. */
void oxr_os_free_shared_pages(void *start, size_t size);

/* When a file's contents last changed, and a time that a writer cannot set back, if the
 * system has one that only a change to the file moves. */
struct timespec oxr_os_write_time(const struct stat *facts);
struct timespec oxr_os_change_time(const struct stat *facts);
/* Waits until a new write would give a file another timestamp than this. */
void oxr_os_await_next_stamp(struct timespec stamp);

/* Fills an empty file with another's bytes. */
oxr_os_error oxr_os_copy_file(int source, int target);
/* Waits until the file is on the disk itself. It gives what fsync would. */
int oxr_os_flush_to_disk(int file);

/* Starts a thread with a stack as large as the main thread's. It gives what pthread_create would.
 */
int oxr_os_create_thread(pthread_t *thread, void *(*run)(void *), void *context);

/* The name under which to give a library to dlopen, so that it is not looked for in the current
 * folder. It may be in `room`. */
const char *oxr_os_library_name(const char *path, char room[PATH_MAX]);

/* Whether a SIGBUS is known to come from an instruction, which then raises it again. */
bool oxr_os_is_known_fault(const siginfo_t *facts);

extern const clockid_t oxr_os_fine_clock, oxr_os_coarse_clock;
/* The name of a locale for UTF-8 with no language's own rules. */
extern const char oxr_os_utf8_locale_name[];
