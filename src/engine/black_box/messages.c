#include "engine/black_box/messages.h"

#include "os/channel.h"

/* An adapter is other people's code, and may write anything to the channel. */
enum { LONGEST_MESSAGE = 1 << 26 };

oxr_status oxr_send_fields(oxr_arena *arena, oxr_os_handle channel, const oxr_names *fields) {
  oxr_text text = {.arena = arena};
  OXR_EACH (field, *fields) {
    OXR_NEED(*field);
    oxr_text_bytes(&text, *field, strlen(*field) + 1);
  }
  const uint64_t size = text.size;
  const char *bytes = oxr_text_string(&text);
  OXR_NEED(bytes);
  bool sent = oxr_os_send(channel, &size, sizeof size) && oxr_os_send(channel, bytes, size);
  return sent ? OXR_OK : OXR_IO;
}

oxr_status oxr_receive_fields(oxr_arena *arena, oxr_os_handle channel, oxr_names *fields) {
  uint64_t size;
  char *bytes;
  *fields = (oxr_names){0};
  if (!oxr_os_receive(channel, &size, sizeof size) || size > LONGEST_MESSAGE) return OXR_IO;
  OXR_NEW(arena, bytes, size + 1);
  if (!oxr_os_receive(channel, bytes, size)) return OXR_IO;
  for (size_t at = 0; at < size; at += strlen(bytes + at) + 1) OXR_PUSH(arena, *fields, bytes + at);
  return OXR_OK;
}
