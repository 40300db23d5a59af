/* What the native command needs of the operating system: the terminal, Ctrl-C, a look at paths
 * before a long job, and other programs. The library itself uses none of this. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Whether the stream is a terminal that understands escape codes. */
bool oxr_console_is_terminal(FILE *stream);

/* Shows a line of status on standard error, with the seconds that have passed, if that is a
 * terminal. It is redrawn every second, so work that ends sooner shows nothing. */
void oxr_console_start_status(const char *text);
void oxr_console_update_status(const char *text);
/* Clears the line. It does nothing if none was started. */
void oxr_console_stop_status(void);

/* From now on Ctrl-C and other requests to end are only noted. A second one takes effect at once.
 */
void oxr_console_defer_interrupts(void);
bool oxr_console_is_interrupted(void);
/* Ends the process as the noted request would have. It returns if there was none. */
void oxr_console_obey_interrupt(void);
/* Makes a write past the limit on file size fail, instead of ending the process. */
void oxr_console_survive_file_limit(void);

bool oxr_console_path_exists(const char *path);
bool oxr_console_is_folder(const char *path);
/* Whether the folder of `path` exists, and files can be made in it. */
bool oxr_console_can_create(const char *path);

long oxr_console_process_id(void);

typedef enum oxr_program_outcome {
  OXR_PROGRAM_SUCCEEDED,
  OXR_PROGRAM_FAILED,
  OXR_PROGRAM_NOT_FOUND,
} oxr_program_outcome;

/* Runs the program `words[0]` from PATH on this console, and waits. `words` ends with NULL. */
oxr_program_outcome oxr_console_run(const char *const *words);

/* Replaces this process by the program `words[0]`: the one beside this executable, or else the one
 * on PATH. `words` ends with NULL. It returns only if there is neither. */
void oxr_console_become(const char **words);
