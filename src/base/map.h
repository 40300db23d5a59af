/* Hashing, and a map from names to numbers. */
#pragma once

#include "base/arena.h"

/* Ready for use when zeroed. It keeps the callers' key pointers. */
typedef struct oxr_map {
  struct oxr_map_slot *slots;
  size_t count, capacity;
} oxr_map;

/* The value of `key`, or -1. */
int oxr_map_get(const oxr_map *map, const char *key);
OXR_RESULT oxr_map_put(oxr_arena *arena, oxr_map *map, const char *key, int value);
/* Makes room for `count` keys in all, which spares the growing. */
OXR_RESULT oxr_map_reserve(oxr_arena *arena, oxr_map *map, size_t count);

uint64_t oxr_hash_bytes(const void *data, size_t size);
/* NULL hashes as "". */
uint64_t oxr_hash_text(const char *text);

/* Combines two words; the order matters. With a counter as `b` it is a seeded random stream. */
static inline uint64_t oxr_mix(uint64_t a, uint64_t b) {
  uint64_t x = a * 0xff51afd7ed558ccdU + (b + 1) * 0x9e3779b97f4a7c15U;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31);
}

/* A number in (0, 1) from a random word. */
static inline double oxr_uniform(uint64_t word) { return ((double)(word >> 12) + 0.5) * 0x1p-52; }
