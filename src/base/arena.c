#include "base/arena.h"

#include "base/text.h"
#include "os/locale.h"
#include "os/memory.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

struct oxr_arena_block {
  struct oxr_arena_block *previous;
  alignas(max_align_t) char bytes[];
};

struct oxr_arena_cleanup {
  struct oxr_arena_cleanup *previous;
  void (*run)(void *);
  void *object;
};

#ifdef __SANITIZE_ADDRESS__
/* A block for each allocation lets the sanitizer see overruns. */
enum { SMALLEST_BLOCK = 1, LARGEST_BLOCK = 1 };
#else
/* Blocks double between these sizes, so that a short-lived arena stays cheap. */
enum { SMALLEST_BLOCK = 2048, LARGEST_BLOCK = 1 << 20 };
#endif

/* Maps the pages of a block in one call, since page faults take half the time of loading a graph.
 * A very large block is left alone, because most of it may never be touched. */
static void prefault(void *block, size_t size) {
  enum { SMALLEST = 64 << 10, LARGEST = 4 << 20 };
  if (size >= SMALLEST && size <= LARGEST) oxr_os_prefault(block, size);
}

void *oxr_allocate(oxr_arena *arena, size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2) return NULL;
  bytes = (OXR_MAX(bytes, 1) + 7) & ~(size_t)7;
  if (bytes > arena->left) {
    size_t usual = OXR_MIN(arena->total, LARGEST_BLOCK) + SMALLEST_BLOCK;
    bool alone = bytes > usual / 4;
    size_t room = alone ? bytes : usual;
    struct oxr_arena_block *block = calloc(1, sizeof *block + room);
    if (!block) return NULL;
    prefault(block, room);
    block->previous = arena->blocks;
    arena->blocks = block;
    arena->total += room;
    if (alone) return block->bytes;
    arena->next = block->bytes;
    arena->left = room;
  }
  void *result = arena->next;
  arena->next += bytes;
  arena->left -= bytes;
  return result;
}

char *oxr_copy_text(oxr_arena *arena, const void *text, size_t size) {
  char *copy = oxr_allocate(arena, size + 1, 1);
  if (copy && size) memcpy(copy, text, size);
  return copy;
}

char *oxr_format(oxr_arena *arena, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int size = oxr_os_vsnprintf(NULL, 0, format, arguments);
  va_end(arguments);
  char *text = size < 0 ? NULL : oxr_allocate(arena, (size_t)size + 1, 1);
  if (!text) return NULL;
  va_start(arguments, format);
  (void)oxr_os_vsnprintf(text, (size_t)size + 1, format, arguments);
  va_end(arguments);
  return text;
}

oxr_status oxr_defer(oxr_arena *arena, void (*cleanup)(void *), void *object) {
  struct oxr_arena_cleanup *entry = oxr_allocate(arena, 1, sizeof *entry);
  if (!entry) {
    cleanup(object);
    return OXR_NO_MEMORY;
  }
  *entry = (struct oxr_arena_cleanup){arena->cleanups, cleanup, object};
  arena->cleanups = entry;
  return OXR_OK;
}

void oxr_arena_free(oxr_arena *arena) {
  for (struct oxr_arena_cleanup *entry = arena->cleanups; entry; entry = entry->previous)
    entry->run(entry->object);
  while (arena->blocks) {
    struct oxr_arena_block *previous = arena->blocks->previous;
    free(arena->blocks);
    arena->blocks = previous;
  }
  *arena = (oxr_arena){0};
}

void *oxr_append(oxr_arena *arena, void *vector, size_t item_size) {
  /* Copy each member alone. One wide load would stall on the caller's recent narrow stores. */
  char *members = vector, *items;
  size_t count, capacity;
  memcpy(&items, members, sizeof items);
  memcpy(&count, members + offsetof(oxr_vector, count), sizeof count);
  memcpy(&capacity, members + offsetof(oxr_vector, capacity), sizeof capacity);
  if (count < capacity) {
    memset(items + count * item_size, 0, item_size);
  } else {
    capacity = count ? count * 2 : item_size > 16 ? 1 : 2;
    char *grown = oxr_allocate(arena, capacity, item_size);
    if (!grown) return NULL;
    if (count) memcpy(grown, items, count * item_size);
    items = grown;
    memcpy(members, &items, sizeof items);
    memcpy(members + offsetof(oxr_vector, capacity), &capacity, sizeof capacity);
  }
  memcpy(members + offsetof(oxr_vector, count), &(size_t){count + 1}, sizeof count);
  return items + count * item_size;
}

int oxr_ids_find(const oxr_ids *ids, int id) {
  for (size_t i = 0; i < ids->count; i++)
    if (ids->items[i] == id) return (int)i;
  return -1;
}

oxr_status oxr_ids_add_once(oxr_arena *arena, oxr_ids *ids, int id) {
  if (oxr_ids_find(ids, id) < 0) OXR_PUSH(arena, *ids, id);
  return OXR_OK;
}

oxr_status oxr_names_add_once(oxr_arena *arena, oxr_names *names, const char *name) {
  OXR_EACH (known, *names)
    if (oxr_equal(*known, name)) return OXR_OK;
  const char *copy = oxr_copy_text(arena, name, strlen(name));
  OXR_NEED(copy);
  OXR_PUSH(arena, *names, copy);
  return OXR_OK;
}

static void free_inner(void *arena) { oxr_arena_free(arena); }

oxr_status oxr_arena_in(oxr_arena *outer, oxr_arena **inner) {
  OXR_NEW(outer, *inner, 1);
  return oxr_defer(outer, free_inner, *inner);
}
