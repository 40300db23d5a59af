/* A message to or from a child process is its length in eight bytes, and then that many bytes. */
#pragma once

#include "base/storage.h"
#include "os/file.h"

/* Both give OXR_IO, with no message, if the other side is gone. */
OXR_RESULT oxr_send_frame(oxr_os_handle channel, oxr_span bytes);
/* `arena` owns `*bytes`. Memory grows only as bytes arrive, since a child may send any length. A
 * length above `longest` gives OXR_INVALID, with no message. */
OXR_RESULT oxr_receive_frame(oxr_arena *arena, oxr_os_handle channel, uint64_t longest,
                             oxr_storage **bytes);

/* For `longest`, where a message may be as large as memory. */
static const uint64_t OXR_LONGEST_FRAME = UINT64_C(1) << 40;
