#include "os/locale.h"

#include "os/windows/system.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* MinGW's formatter spells NaN and rounds halves as those of Linux and macOS do. */
int oxr_os_vsnprintf(char *room, size_t size, const char *format, va_list arguments) {
  if (strcmp(localeconv()->decimal_point, ".") == 0)
    return __mingw_vsnprintf(room, size, format, arguments);
  int sharing = _configthreadlocale(_ENABLE_PER_THREAD_LOCALE);
  wchar_t previous[256] = L"";
  wcsncat(previous, _wsetlocale(LC_NUMERIC, NULL), sizeof previous / sizeof *previous - 1);
  (void)_wsetlocale(LC_NUMERIC, L"C");
  int length = __mingw_vsnprintf(room, size, format, arguments);
  (void)_wsetlocale(LC_NUMERIC, previous);
  _configthreadlocale(sharing);
  return length;
}

const char *oxr_os_read_number(const char *text, double *number) {
  _locale_t plain = _create_locale(LC_NUMERIC, "C");
  if (!plain) return NULL;
  char *end;
  *number = _strtod_l(text, &end, plain);
  _free_locale(plain);
  return end == text ? NULL : end;
}

/* An oxr_os_locale pointer is a locale's name. */
oxr_os_locale *oxr_os_new_utf8_locale(void) { return (oxr_os_locale *)LOCALE_NAME_INVARIANT; }

void oxr_os_free_locale(void *locale) { (void)locale; }

static uint32_t change_case(oxr_os_locale *locale, uint32_t point, DWORD wanted) {
  enum { FIRST_PAIR = 0x10000, HIGH = 0xD800, LOW = 0xDC00, BITS = 10, MASK = (1 << BITS) - 1 };
  wchar_t given[2] = {(wchar_t)point}, changed[2];
  int count = point < FIRST_PAIR ? 1 : 2;
  if (count == 2) {
    given[0] = (wchar_t)(HIGH + ((point - FIRST_PAIR) >> BITS));
    given[1] = (wchar_t)(LOW + (point & MASK));
  }
  if (LCMapStringEx((const wchar_t *)locale, wanted, given, count, changed, 2, NULL, NULL, 0) !=
      count)
    return point;
  return count == 1 ? changed[0] : FIRST_PAIR + ((changed[0] & MASK) << BITS) + (changed[1] & MASK);
}

uint32_t oxr_os_to_lower(oxr_os_locale *locale, uint32_t point) {
  return change_case(locale, point, LCMAP_LOWERCASE);
}

uint32_t oxr_os_to_upper(oxr_os_locale *locale, uint32_t point) {
  return change_case(locale, point, LCMAP_UPPERCASE);
}
