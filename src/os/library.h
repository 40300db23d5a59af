/* Shared libraries that are loaded while the program runs. They stay loaded. */
#pragma once

typedef struct oxr_os_library oxr_os_library;

/* Loads a library by its path, or by a bare name that the system's loader looks up. Its symbols are
 * not visible to other libraries. After NULL, oxr_os_library_error tells why. */
oxr_os_library *oxr_os_load_library(const char *path);
/* The same, but while it loads, the library sees a machine with one core. */
oxr_os_library *oxr_os_load_library_on_one_core(const char *path);
/* Gives the library only if the process has loaded it already. */
oxr_os_library *oxr_os_loaded_library(const char *path);
/* Why this thread's last load failed. */
const char *oxr_os_library_error(void);

/* NULL if the library has no such symbol. */
void *oxr_os_find_symbol(oxr_os_library *library, const char *name);

/* The absolute folder of the program or shared library that holds this code; NULL if unknown. */
const char *oxr_os_own_folder(void);
