/* How the operating system layer fails.
 *
 * This folder is the lowest layer. It knows nothing of arenas or oxr_error, and it words no
 * messages. A function that returns oxr_os_error gives 0 for success, and otherwise a value of
 * errno, which strerror describes. */
#pragma once

#include <errno.h>
#include <stdbool.h>

typedef int oxr_os_error;

/* Not a value of errno: malloc failed. Only functions that say so return it. */
enum { OXR_OS_HEAP_IS_FULL = -1 };

/* Whether the error means too little memory or disk, or too many open files. */
bool oxr_os_is_shortage(oxr_os_error error);
