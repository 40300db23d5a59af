#include "engine/black_box/messages.h"

#include "engine/frames.h"

/* An adapter is other people's code, and may write anything to the channel. */
enum { LONGEST_MESSAGE = 1 << 26 };

oxr_status oxr_send_fields(oxr_arena *arena, oxr_os_handle channel, const oxr_names *fields) {
  oxr_text text = {.arena = arena};
  OXR_EACH (field, *fields) {
    OXR_NEED(*field);
    oxr_text_bytes(&text, *field, strlen(*field) + 1);
  }
  const char *bytes = oxr_text_string(&text);
  OXR_NEED(bytes);
  return oxr_send_frame(channel, (oxr_span){(const uint8_t *)bytes, text.size});
}

oxr_status oxr_receive_fields(oxr_arena *arena, oxr_os_handle channel, oxr_names *fields) {
  oxr_storage *message;
  *fields = (oxr_names){0};
  OXR_TRY(oxr_receive_frame(arena, channel, LONGEST_MESSAGE, &message));
  const char *bytes = oxr_copy_text(arena, message->data, message->size);
  OXR_NEED(bytes);
  for (size_t at = 0; at < message->size; at += strlen(bytes + at) + 1)
    OXR_PUSH(arena, *fields, bytes + at);
  return OXR_OK;
}
