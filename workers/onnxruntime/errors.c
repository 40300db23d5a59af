/* The loaded runtime, its statuses as ours, and our paths as its. */
#include "base/text.h"
#include "os/path.h"
#include "worker.h"

#include <ctype.h>
#include <stdlib.h>

oxr_ort oxr_runtime;

/* Skips "/src/file.cc:40 void ns::function(arguments) " where it starts at `text`. */
static const char *skip_source_place(const char *text) {
  size_t word = strcspn(text, " ");
  const char *colon = NULL;
  for (size_t i = 0; i < word; i++)
    if (text[i] == ':') colon = text + i;
  if (!colon || !isdigit((unsigned char)colon[1]) ||
      !(oxr_bytes_contain(text, word, ".cc:") || oxr_bytes_contain(text, word, ".h:") ||
        oxr_bytes_contain(text, word, ".cpp:")))
    return text;
  const char *rest = text + word + (text[word] == ' '), *open = strchr(rest, '(');
  if (*text != '/' || !open) return rest + strcspn(rest, " ");
  int depth = 0;
  for (rest = open; *rest && (depth += (*rest == '(') - (*rest == ')')) > 0;) rest++;
  rest += *rest == ')';
  if (strncmp(rest, " const", 6) == 0) rest += 6;
  const char *close = strncmp(rest, " [with ", 7) == 0 ? strstr(rest, "] ") : NULL;
  return close ? close + 1 : rest;
}

void oxr_ort_explain(const char *text, oxr_error *error) {
  for (const char *inner; (inner = strstr(text, "Status Message: "));)
    text = inner + strlen("Status Message: ");
  char plain[sizeof error->message / 2];
  size_t size = 0;
  while (*text && size + 1 < sizeof plain) {
    bool word_start = !size || plain[size - 1] == ' ';
    if (word_start) text = skip_source_place(text);
    if (!*text) break;
    bool space = isspace((unsigned char)*text);
    if (!space || !word_start) plain[size++] = (char)(space ? ' ' : *text);
    text++;
  }
  while (size && strchr(" .", plain[size - 1])) size--;
  plain[size] = '\0';
  oxr_error_set(error, "%s", plain);
}

oxr_status oxr_ort_check(ort_status *status, oxr_error *error) {
  if (!status) return OXR_OK;
  oxr_ort_explain(oxr_runtime.api.GetErrorMessage(status), error);
  oxr_runtime.api.ReleaseStatus(status);
  return OXR_UNAVAILABLE;
}

oxr_status oxr_ort_path(oxr_arena *arena, const char *path, const ort_path **spelled) {
  void *native = oxr_os_native_path(path);
  OXR_NEED(*spelled = native);
  return oxr_defer(arena, free, native);
}

const char *oxr_machine_lacks(const char *message) {
  /* StringNormalizer needs one, by default en_US.UTF-8. */
  return strstr(message, "Failed to construct locale") ? "a locale" : NULL;
}
