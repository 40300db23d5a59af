#include "base/error.h"

#include "base/machine.h"
#include "base/text.h"
#include "os/locale.h"

#include <stdarg.h>
#include <string.h>

void oxr_error_set(oxr_error *error, const char *format, ...) {
  char raw[sizeof error->message];
  va_list arguments;
  va_start(arguments, format);
  (void)oxr_os_vsnprintf(raw, sizeof raw, format, arguments);
  va_end(arguments);

  size_t size = strlen(raw), written = 0;
  for (size_t at = 0; at < size;) {
    size_t length = oxr_printable_length(raw + at, size - at);
    if (length) {
      memcpy(error->message + written, raw + at, length);
    } else {
      error->message[written] = raw[at] == '\n' ? ' ' : '?';
      length = 1;
    }
    written += length;
    at += length;
  }
  error->message[written] = '\0';
}

oxr_status oxr_blame(oxr_status status, oxr_error *error, const char *subject) {
  if (oxr_is_refusal(status) || status == OXR_IO || status == OXR_CHANGED ||
      status == OXR_NO_RESOURCES)
    oxr_error_set(error, "%s: %s", subject, error->message);
  return status;
}

oxr_status oxr_finish(oxr_status status, oxr_error *error) {
  if (status == OXR_NO_MEMORY) {
    oxr_limit limit = oxr_memory_limit();
    oxr_error_set(error, "out of memory, under the limit of %s that %s sets",
                  oxr_spell_size(limit.bytes).text, limit.source);
  }
  if (status == OXR_CANCELLED) oxr_error_set(error, "cancelled");
  return status;
}

const char *oxr_version(void) { return OXR_VERSION; }
