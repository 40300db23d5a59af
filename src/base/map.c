#include "base/map.h"

#include <string.h>

struct oxr_map_slot {
  const char *key;
  uint32_t hash;
  int value;
};

/* Each mix waits for the one before, so long data is hashed in lanes that overlap. */
enum { LANES = 8, LANE_BLOCK = 512 };

static uint64_t hash_block(uint64_t hash, const char *bytes) {
  uint64_t lanes[LANES] = {0}, word;
  for (size_t at = 0; at < LANE_BLOCK; at += sizeof lanes)
    for (size_t lane = 0; lane < LANES; lane++) {
      memcpy(&word, bytes + at + lane * sizeof word, sizeof word);
      lanes[lane] = oxr_mix(lanes[lane], word);
    }
  for (size_t lane = 0; lane < LANES; lane++) hash = oxr_mix(hash, lanes[lane]);
  return hash;
}

uint64_t oxr_hash_bytes(const void *data, size_t size) {
  const char *bytes = data;
  uint64_t hash = size, word = 0;
  for (; size >= LANE_BLOCK; bytes += LANE_BLOCK, size -= LANE_BLOCK)
    hash = hash_block(hash, bytes);
  for (; size >= 8; bytes += 8, size -= 8) {
    memcpy(&word, bytes, 8);
    hash = oxr_mix(hash, word);
  }
  word = 0;
  /* A copy of varying length would be a call, and then stall the load of the word. */
  while (size--) word = word << 8 | (uint8_t)bytes[size];
  return oxr_mix(hash, word);
}

uint64_t oxr_hash_text(const char *text) { return oxr_hash_bytes(text, text ? strlen(text) : 0); }

static struct oxr_map_slot *find_slot(const oxr_map *map, const char *key, uint32_t hash) {
  for (size_t at = hash;; at++) {
    struct oxr_map_slot *slot = &map->slots[at & (map->capacity - 1)];
    if (!slot->key || (slot->hash == hash && strcmp(slot->key, key) == 0)) return slot;
  }
}

int oxr_map_get(const oxr_map *map, const char *key) {
  if (!map->count) return -1;
  const struct oxr_map_slot *slot = find_slot(map, key, (uint32_t)oxr_hash_text(key));
  return slot->key ? slot->value : -1;
}

oxr_status oxr_map_reserve(oxr_arena *arena, oxr_map *map, size_t count) {
  if (count * 2 <= map->capacity) return OXR_OK;
  oxr_map grown = {.count = map->count, .capacity = 16};
  while (grown.capacity < count * 2) grown.capacity *= 2;
  OXR_NEW(arena, grown.slots, grown.capacity);
  for (size_t i = 0; i < map->capacity; i++) {
    const struct oxr_map_slot *old = &map->slots[i];
    if (old->key) *find_slot(&grown, old->key, old->hash) = *old;
  }
  *map = grown;
  return OXR_OK;
}

oxr_status oxr_map_put(oxr_arena *arena, oxr_map *map, const char *key, int value) {
  if (map->count * 2 >= map->capacity)
    OXR_TRY(oxr_map_reserve(arena, map, OXR_MAX(map->count * 4, 1)));
  uint32_t hash = (uint32_t)oxr_hash_text(key);
  struct oxr_map_slot *slot = find_slot(map, key, hash);
  map->count += !slot->key;
  *slot = (struct oxr_map_slot){key, hash, value};
  return OXR_OK;
}
