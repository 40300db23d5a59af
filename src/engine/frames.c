#include "engine/frames.h"

#include "os/channel.h"

#include <stdlib.h>

enum { FIRST_PIECE = 1 << 20 };

oxr_status oxr_send_frame(oxr_os_handle channel, oxr_span bytes) {
  const uint64_t size = bytes.size;
  bool sent =
      oxr_os_send(channel, &size, sizeof size) && oxr_os_send(channel, bytes.data, bytes.size);
  return sent ? OXR_OK : OXR_IO;
}

/* The caller frees `*data`, also after a failure. */
static oxr_status receive_in_pieces(oxr_os_handle channel, uint64_t size, uint8_t **data) {
  size_t received = 0;
  do {
    size_t piece = (size_t)OXR_MIN(size - received, OXR_MAX(received, FIRST_PIECE));
    uint8_t *grown = realloc(*data, OXR_MAX(received + piece, 1));
    OXR_NEED(grown);
    *data = grown;
    if (!oxr_os_receive(channel, grown + received, piece)) return OXR_IO;
    received += piece;
  } while (received < size);
  return OXR_OK;
}

oxr_status oxr_receive_frame(oxr_arena *arena, oxr_os_handle channel, uint64_t longest,
                             oxr_storage **bytes) {
  uint64_t size;
  uint8_t *data = NULL;
  if (!oxr_os_receive(channel, &size, sizeof size)) return OXR_IO;
  if (size > longest) return OXR_INVALID;
  oxr_status status = receive_in_pieces(channel, size, &data);
  if (status) {
    free(data);
    return status;
  }
  OXR_NEED(*bytes = oxr_storage_wrap(data, (size_t)size, free, data));
  return oxr_defer(arena, oxr_storage_release, *bytes);
}
