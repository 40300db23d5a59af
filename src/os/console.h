/* What the native command needs of the operating system: the terminal, Ctrl-C, a look at paths
 * before a long job, and other programs. The library itself uses none of this. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Whether the stream is a terminal that understands escape codes. */
bool oxr_os_is_terminal(FILE *stream);

/* Shows a line of status on standard error, with the seconds that have passed, if that is a
 * terminal. It is redrawn every second, so work that ends sooner shows nothing. */
void oxr_os_start_status_line(const char *text);
void oxr_os_update_status_line(const char *text);
/* Clears the line. It does nothing if none was started. */
void oxr_os_stop_status_line(void);

/* From now on Ctrl-C and other requests to end are only noted. A second one takes effect at once.
 */
void oxr_os_defer_interrupts(void);
bool oxr_os_is_interrupted(void);
/* Ends the process as the noted request would have. It returns if there was none. */
void oxr_os_obey_interrupt(void);
/* Makes a write past the limit on file size fail, instead of ending the process. */
void oxr_os_survive_file_limit(void);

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
