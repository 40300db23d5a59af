#include "os/channel.h"

#include "os/posix/system.h"

#include <limits.h>
#include <poll.h>
#include <sys/socket.h>

static bool transfer(int socket, void *data, size_t size, bool sending) {
  for (char *at = data; size;) {
    size_t part = size < INT_MAX ? size : INT_MAX; /* macOS refuses more */
    ssize_t moved = sending ? oxr_os_send_quietly(socket, at, part) : recv(socket, at, part, 0);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    at += moved;
    size -= (size_t)moved;
  }
  return true;
}

bool oxr_os_send(oxr_os_handle channel, const void *data, size_t size) {
  return transfer(channel, (void *)data, size, true);
}

bool oxr_os_receive(oxr_os_handle channel, void *data, size_t size) {
  return transfer(channel, data, size, false);
}

bool oxr_os_wait_to_receive(oxr_os_handle channel, int milliseconds) {
  return poll(&(struct pollfd){.fd = channel, .events = POLLIN}, 1, milliseconds) > 0;
}
