/* Numbers and letters, independent of the locale that the host program has set. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

/* vsnprintf, with '.' in numbers. */
int oxr_os_vsnprintf(char *room, size_t size, const char *format, va_list arguments);
/* Reads a number with '.', as strtod does, and gives what follows it; NULL if there is none. */
const char *oxr_os_read_number(const char *text, double *number);

typedef struct oxr_os_locale oxr_os_locale;

/* A locale for UTF-8, with no language's own rules; NULL if the system has none. */
oxr_os_locale *oxr_os_new_utf8_locale(void);
/* Takes `void *` so that it can be deferred. */
void oxr_os_free_locale(void *locale);

/* Both change the case of a Unicode code point. */
uint32_t oxr_os_to_lower(oxr_os_locale *locale, uint32_t point);
uint32_t oxr_os_to_upper(oxr_os_locale *locale, uint32_t point);
