/* What the native command needs of the operating system: the terminal, Ctrl-C, a look at paths
 * before a long job, and other programs. The library itself uses none of this. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Prepares the process to be a command, and gives the words after the program's name in UTF-8, with
 * NULL at the end; or NULL when out of memory. The standard streams then pass bytes as they are,
 * and a write past the limit on file size fails instead of ending the process. */
const char *const *oxr_os_start_command(int count, char **arguments);

/* Whether the last write failed because its pipe has no reader. */
bool oxr_os_reader_has_left(void);

/* Whether the stream is a terminal that understands escape codes. */
bool oxr_os_is_terminal(FILE *stream);

/* Calls `tick` once a second from another thread, until that is stopped. False if it cannot. */
bool oxr_os_start_ticking(void (*tick)(void));
/* Returns when no call is left running. */
void oxr_os_stop_ticking(void);

/* From now on Ctrl-C and other requests to end are only noted. A second one takes effect at once.
 */
void oxr_os_defer_interrupts(void);
bool oxr_os_is_interrupted(void);
/* Ends the process as the noted request would have. It returns if there was none. */
void oxr_os_obey_interrupt(void);

/* Whether the folder of `path` exists, and files can be made in it. */
bool oxr_os_can_create(const char *path);

typedef enum oxr_os_program_outcome {
  OXR_OS_PROGRAM_SUCCEEDED,
  OXR_OS_PROGRAM_FAILED,
  OXR_OS_PROGRAM_NOT_FOUND,
} oxr_os_program_outcome;

/* Runs the program `words[0]` from PATH on this console, and waits. `words` ends with NULL. */
oxr_os_program_outcome oxr_os_run_program(const char *const *words);

/* Replaces this process by the program `words[0]`: the one beside this executable, or else the one
 * on PATH. `words` ends with NULL. It returns only if there is neither. */
void oxr_os_become_program(const char **words);
