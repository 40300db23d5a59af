/* The two-way stream of bytes between a process and its child. */
#pragma once

#include "os/file.h"

/* Both move exactly `size` bytes, and give false if the other side is gone. */
bool oxr_os_send(oxr_os_handle channel, const void *data, size_t size);
bool oxr_os_receive(oxr_os_handle channel, void *data, size_t size);

/* Waits until there are bytes to receive, or the other side is gone. Gives false if the time runs
 * out first, or a signal arrives. */
bool oxr_os_wait_to_receive(oxr_os_handle channel, int milliseconds);
