/* What the fuzz targets and their two drivers share. */
#pragma once

#include "base/arena.h"

/* What a target saw, so that a run with a failed allocation can be held to a clean one. */
typedef struct fuzz_trace {
  uint64_t digest;
  bool cut_short; /* for lack of memory or time */
} fuzz_trace;

typedef struct fuzz_target {
  const char *name;
  bool is_protobuf;
  /* Aborts if the library breaks a promise. */
  void (*run)(oxr_span input, fuzz_trace *trace);
} fuzz_target;

/* Exits if there is none of that name. */
const fuzz_target *fuzz_find_target(const char *name);

uint64_t fuzz_random(uint64_t *state);

/* Both change `data` in place, within `room` bytes, and give its new size. */
size_t fuzz_mutate_bytes(uint8_t *data, size_t size, size_t room, uint64_t *state);
/* Changes one field at any depth, and mends the lengths around it. */
size_t fuzz_mutate_message(uint8_t *data, size_t size, size_t room, uint64_t *state);
