/* Memory that is freed all at once, and vectors that grow in it. */
#pragma once

#include "base/error.h"

/* Ready for use when zeroed. */
typedef struct oxr_arena {
  struct oxr_arena_block *blocks;
  struct oxr_arena_cleanup *cleanups;
  char *next;
  size_t left, total;
} oxr_arena;

typedef struct oxr_span {
  const uint8_t *data;
  size_t size;
} oxr_span;

/* Zeroed room for `count` items; not NULL for a count of 0. */
void *oxr_allocate(oxr_arena *arena, size_t count, size_t size);
char *oxr_copy_text(oxr_arena *arena, const void *text, size_t size);
char *oxr_format(oxr_arena *arena, const char *format, ...) OXR_PRINTF(2, 3);

/* Has oxr_arena_free call `cleanup(object)`, latest first. On failure it is called at once. */
OXR_RESULT oxr_defer(oxr_arena *arena, void (*cleanup)(void *), void *object);

/* Leaves the arena empty and usable. */
void oxr_arena_free(oxr_arena *arena);

/* Makes an arena that can be emptied by itself, and is freed with `outer` at the latest. */
OXR_RESULT oxr_arena_in(oxr_arena *outer, oxr_arena **inner);

#define OXR_NEW(arena, pointer, count)                                                             \
  OXR_NEED((pointer) = oxr_allocate(arena, count, sizeof(__typeof__(*(pointer)))))

#define OXR_VECTOR(type)                                                                           \
  struct {                                                                                         \
    type *items;                                                                                   \
    size_t count, capacity;                                                                        \
  }
typedef OXR_VECTOR(void) oxr_vector;
typedef struct oxr_names {
  const char **items;
  size_t count, capacity;
} oxr_names;
typedef OXR_VECTOR(int) oxr_ids;
typedef OXR_VECTOR(int64_t) oxr_integers;

/* Appends a zeroed item to any OXR_VECTOR and returns it. Earlier items may move. */
void *oxr_append(oxr_arena *arena, void *vector, size_t item_size);

#define OXR_APPEND(arena, vector) oxr_append(arena, &(vector), sizeof(__typeof__(*(vector).items)))
#define OXR_PUSH(arena, vector, ...)                                                               \
  do {                                                                                             \
    __typeof__(*(vector).items) pushed_ = (__VA_ARGS__);                                           \
    if ((vector).count < (vector).capacity)                                                        \
      (vector).count++;                                                                            \
    else                                                                                           \
      OXR_NEED(OXR_APPEND(arena, vector));                                                         \
    (vector).items[(vector).count - 1] = pushed_;                                                  \
  } while (0)

/* Declares `item` as a pointer to each element in turn. The vector must not grow meanwhile. */
#define OXR_EACH(item, vector)                                                                     \
  for (__typeof__(*(vector).items) *item = (vector).items;                                         \
       item && item < (vector).items + (vector).count; item++)

/* The position of `id`, or -1. */
int oxr_ids_find(const oxr_ids *ids, int id);
OXR_RESULT oxr_ids_add_once(oxr_arena *arena, oxr_ids *ids, int id);
OXR_RESULT oxr_names_add_once(oxr_arena *arena, oxr_names *names, const char *name);
