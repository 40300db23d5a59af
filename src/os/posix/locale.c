/* An oxr_os_locale pointer is a locale_t. */
#include "os/locale.h"

#include "os/posix/system.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <wctype.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

int oxr_os_vsnprintf(char *room, size_t size, const char *format, va_list arguments) {
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0), previous = uselocale(plain);
  int length = vsnprintf(room, size, format, arguments);
  uselocale(previous);
  if (plain) freelocale(plain);
  return length;
}

const char *oxr_os_read_number(const char *text, double *number) {
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (!plain) return NULL;
  char *end;
  *number = strtod_l(text, &end, plain);
  freelocale(plain);
  return end == text ? NULL : end;
}

oxr_os_locale *oxr_os_new_utf8_locale(void) {
  return (oxr_os_locale *)newlocale(LC_CTYPE_MASK, oxr_os_utf8_locale_name, (locale_t)0);
}

void oxr_os_free_locale(void *locale) { freelocale(locale); }

uint32_t oxr_os_to_lower(oxr_os_locale *locale, uint32_t point) {
  return towlower_l(point, (locale_t)locale);
}

uint32_t oxr_os_to_upper(oxr_os_locale *locale, uint32_t point) {
  return towupper_l(point, (locale_t)locale);
}
