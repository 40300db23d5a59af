/* Windows does not let a mapped file shrink. */
#include "os/bus_errors.h"

void oxr_os_catch_bus_errors(void) {}
