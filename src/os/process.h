/* This process, and short programs that it runs. */
#pragma once

#include "os/file.h"

/* It differs in the child of a fork. */
int oxr_os_process_id(void);

/* Reads an environment variable that holds a path. False if it is missing, empty or too long. */
bool oxr_os_path_in_environment(const char *name, char path[OXR_OS_PATH_SIZE]);
/* Sets an environment variable. Not safe while other threads run. */
void oxr_os_set_environment(const char *name, const char *value);

/* Runs a program that prints a short answer in one write, and waits for its end. `line` ends with
 * NULL, and a bare name in `line[0]` is looked up on PATH. Gives false if it printed nothing;
 * otherwise `answer` ends with a NUL. Its error output is discarded. */
bool oxr_os_ask_program(const char *const *line, char *answer, size_t size);
