/* This process, and short programs that it runs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* It differs in the child of a fork. */
int oxr_os_process_id(void);

/* Sets an environment variable. Not safe while other threads run. */
void oxr_os_set_environment(const char *name, const char *value);

/* Runs a program that prints a short answer in one write, and waits for its end. `line` ends with
 * NULL, and a bare name in `line[0]` is looked up on PATH. Gives false if it printed nothing;
 * otherwise `answer` ends with a NUL. Its error output is discarded. */
bool oxr_os_ask_program(const char *const *line, char *answer, size_t size);
