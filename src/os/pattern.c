#include "os/pattern.h"

#include <limits.h>
#include <locale.h>
#include <regex.h>
#include <stdlib.h>

struct oxr_os_regex {
  regex_t compiled;
  locale_t locale; /* uselocale changes nothing if this is 0 */
};

oxr_os_error oxr_os_compile_regex(const char *source, bool any_case, oxr_os_locale *locale,
                                  oxr_os_regex **regex, oxr_os_regex_problem *problem) {
  oxr_os_regex *self = malloc(sizeof *self);
  if (!self) return OXR_OS_HEAP_IS_FULL;
  self->locale = (locale_t)locale;
  locale_t previous = uselocale(self->locale);
  int failure = regcomp(&self->compiled, source, REG_EXTENDED | (any_case ? REG_ICASE : 0));
  uselocale(previous);
  if (failure) {
    regerror(failure, &self->compiled, problem->text, sizeof problem->text);
    free(self);
    return EINVAL;
  }
  *regex = self;
  return 0;
}

void oxr_os_free_regex(void *regex) {
  regfree(&((oxr_os_regex *)regex)->compiled);
  free(regex);
}

bool oxr_os_regex_occurs(const oxr_os_regex *regex, const char *text) {
  locale_t previous = uselocale(regex->locale);
  bool found = regexec(&regex->compiled, text, 0, NULL, 0) == 0;
  uselocale(previous);
  return found;
}

bool oxr_os_regex_find(const oxr_os_regex *regex, const char *text, size_t size, size_t *start,
                       size_t *end) {
  if (size > INT_MAX) return false;
  regmatch_t match = {(regoff_t)*start, (regoff_t)size};
  locale_t previous = uselocale(regex->locale);
  bool found = regexec(&regex->compiled, text, 1, &match, REG_STARTEND) == 0;
  uselocale(previous);
  if (!found) return false;
  *start = (size_t)match.rm_so;
  *end = (size_t)match.rm_eo;
  return true;
}
