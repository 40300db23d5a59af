/* Writing errors and results. */
#include "command.h"

#include <ctype.h>
#include <stdarg.h>

int cli_fail(const char *format, ...) {
  char line[2048];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  for (char *at = line; *at; at++)
    if (iscntrl((unsigned char)*at)) *at = '?';
  (void)fflush(stdout);
  (void)fprintf(stderr, "onnxray: %s\n", line);
  return EXIT_TROUBLE;
}

bool cli_write(void *file, const char *text, size_t size) {
  return fwrite(text, 1, size, file) == size;
}
