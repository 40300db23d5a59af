/* The parent's end of the pipe is overlapped, so that it can wait with a limit. The child's is not,
 * and the same calls then simply block. */
#include "os/channel.h"

#include "os/windows/system.h"

static bool move_part(HANDLE pipe, OVERLAPPED *state, char *data, DWORD size, bool sending,
                      DWORD *moved) {
  if (sending ? WriteFile(pipe, data, size, moved, state)
              : ReadFile(pipe, data, size, moved, state))
    return true;
  return GetLastError() == ERROR_IO_PENDING && GetOverlappedResult(pipe, state, moved, TRUE);
}

static bool transfer(oxr_os_handle channel, char *data, size_t size, bool sending) {
  for (DWORD moved; size; data += moved, size -= moved)
    if (!move_part(oxr_os_unwrap(channel), &(OVERLAPPED){0}, data, oxr_os_part_of(size), sending,
                   &moved))
      return false;
  return true;
}

bool oxr_os_send(oxr_os_handle channel, const void *data, size_t size) {
  return transfer(channel, (char *)data, size, true);
}

bool oxr_os_receive(oxr_os_handle channel, void *data, size_t size) {
  return transfer(channel, data, size, false);
}

/* A read of no bytes ends when there are some, and takes none. */
bool oxr_os_wait_to_receive(oxr_os_handle channel, int milliseconds) {
  HANDLE pipe = oxr_os_unwrap(channel);
  OVERLAPPED state = {0};
  char nothing;
  DWORD moved;
  if (ReadFile(pipe, &nothing, 0, &moved, &state) || GetLastError() != ERROR_IO_PENDING)
    return true;
  if (WaitForSingleObject(pipe, (DWORD)milliseconds) != WAIT_OBJECT_0) CancelIoEx(pipe, &state);
  return GetOverlappedResult(pipe, &state, &moved, TRUE) ||
         GetLastError() != ERROR_OPERATION_ABORTED;
}
