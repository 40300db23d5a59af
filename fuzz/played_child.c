/* The linker's --wrap puts these functions in the place of the library's own. */
#include "played_child.h"

#include "base/machine.h"
#include "engine/installation.h"
#include "os/channel.h"
#include "os/child.h"
#include "promises.h"

/* No input is near this size, so the library has believed a length if it makes room for more. */
enum { MOST_AWAITED = 1 << 20 };
enum { SHARED_BYTES = 1 << 16 };

static struct script {
  const fuzz_piece *pieces;
  size_t count, next;
  bool repeats, is_dead;
  uint64_t length;
  oxr_span header, body; /* what is left of the current piece */
} script;

void fuzz_play_child(const fuzz_piece *pieces, size_t count, bool repeats) {
  script = (struct script){pieces, count, .next = 1, .repeats = repeats};
}

static bool begin_piece(size_t index) {
  if (script.is_dead || index >= script.count) return false;
  const fuzz_piece *piece = &script.pieces[index];
  script.length = piece->bytes.size;
  script.header =
      (oxr_span){(const uint8_t *)&script.length, piece->is_message ? sizeof script.length : 0};
  script.body = piece->bytes;
  script.is_dead = !piece->is_message;
  return true;
}

static bool take_byte(uint8_t *byte) {
  while (!script.header.size && !script.body.size) {
    if (script.repeats && script.next == script.count) script.next = 1;
    if (!begin_piece(script.next)) return false;
    script.next++;
  }
  oxr_span *source = script.header.size ? &script.header : &script.body;
  *byte = *source->data++;
  source->size--;
  return true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */

/* With this, a change of the library's signature is an error here. */
#define REPLACES(name) __typeof__(name) __wrap_##name

REPLACES(oxr_os_start_child);
oxr_os_error __wrap_oxr_os_start_child(oxr_os_child *child, const char *const *line,
                                       oxr_os_handle memory) {
  (void)line, (void)memory;
  child->id = 1;
  script.header = script.body = (oxr_span){0};
  script.is_dead = false;
  begin_piece(0);
  return 0;
}

REPLACES(oxr_os_stop_child);
oxr_os_ending __wrap_oxr_os_stop_child(oxr_os_child *child, bool already_ending) {
  (void)already_ending;
  child->id = 0;
  return (oxr_os_ending){OXR_OS_CRASHED, 1, "the end of the input"};
}

REPLACES(oxr_os_send);
bool __wrap_oxr_os_send(oxr_os_handle channel, const void *data, size_t size) {
  (void)channel, (void)data, (void)size;
  return true;
}

REPLACES(oxr_os_receive);
bool __wrap_oxr_os_receive(oxr_os_handle channel, void *data, size_t size) {
  (void)channel;
  fuzz_insist(size <= MOST_AWAITED, "a length alone allocates little");
  for (size_t i = 0; i < size; i++)
    if (!take_byte((uint8_t *)data + i)) return false;
  return true;
}

REPLACES(oxr_os_wait_to_receive);
bool __wrap_oxr_os_wait_to_receive(oxr_os_handle channel, int milliseconds) {
  (void)channel, (void)milliseconds;
  return true;
}

REPLACES(oxr_shared_memory_limit);
oxr_limit __wrap_oxr_shared_memory_limit(void) { return (oxr_limit){SHARED_BYTES, "the fuzzer"}; }

REPLACES(oxr_find_ort);
oxr_status __wrap_oxr_find_ort(oxr_arena *arena, const oxr_options *options, const char **path,
                               oxr_error *error) {
  (void)arena, (void)options, (void)error;
  *path = "runtime";
  return OXR_OK;
}

REPLACES(oxr_find_worker);
oxr_status __wrap_oxr_find_worker(oxr_arena *arena, const char **path, oxr_error *error) {
  (void)arena, (void)error;
  *path = "worker";
  return OXR_OK;
}

REPLACES(oxr_find_package);
oxr_status __wrap_oxr_find_package(oxr_arena *arena, const oxr_options *options,
                                   const char *package, const char **folder) {
  (void)arena, (void)options, (void)package;
  *folder = NULL;
  return OXR_OK;
}
/* NOLINTEND(bugprone-reserved-identifier) */
