/* A short pass that is the same every time, and needs no libFuzzer:
 *
 *   fuzz_replay TARGET MUTATIONS FAILURES FILE...
 *
 * Each file is run as it is, in MUTATIONS mutated forms, and FAILURES times with one allocation
 * failing. Such a run must say that memory ran out, or else give what the clean run gave. */
#include "fuzz.h"

#include "base/storage.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CHANGES = 3, GROWTH = 1024 };

static atomic_size_t allocations;
static size_t failing; /* counts from 1 */
static bool shows_place;

/* The linker's --wrap gives these their names. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
__attribute__((weak)) void __sanitizer_print_stack_trace(void);

static bool fails(void) {
  if (++allocations != failing) return false;
  if (shows_place && __sanitizer_print_stack_trace) __sanitizer_print_stack_trace();
  return true;
}

void *__wrap_malloc(size_t size) { return fails() ? NULL : __real_malloc(size); }

void *__wrap_calloc(size_t count, size_t size) {
  return fails() ? NULL : __real_calloc(count, size);
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* From a block of just that size, so that the sanitizer sees a read past its end. */
static fuzz_trace run(const fuzz_target *target, oxr_span input, size_t fail_at) {
  uint8_t *copy = malloc(input.size + !input.size);
  if (!copy) abort();
  memcpy(copy, input.data, input.size);
  fuzz_trace trace = {0};
  allocations = 0;
  failing = fail_at;
  target->run((oxr_span){copy, input.size}, &trace);
  failing = 0;
  free(copy);
  return trace;
}

static void mutate(const fuzz_target *target, oxr_span seed, size_t count) {
  uint8_t *data = malloc(seed.size + GROWTH);
  if (!data) abort();
  for (uint64_t i = 0, state = 0; i < count; i++) {
    size_t size = seed.size;
    memcpy(data, seed.data, size);
    for (uint64_t change = 0; change <= i % MOST_CHANGES; change++)
      size = (target->is_protobuf && i % 4 ? fuzz_mutate_message : fuzz_mutate_bytes)(
          data, size, seed.size + GROWTH, &state);
    run(target, (oxr_span){data, size}, 0);
  }
  free(data);
}

static bool survives_failures(const fuzz_target *target, oxr_span seed, size_t count) {
  fuzz_trace clean = run(target, seed, 0);
  uint64_t total = allocations, state = seed.size;
  for (size_t i = 0; i < OXR_MIN(count, total) && !clean.cut_short; i++) {
    size_t at = 1 + (count < total ? fuzz_random(&state) % total : i);
    fuzz_trace trace = run(target, seed, at);
    if (trace.cut_short || trace.digest == clean.digest) continue;
    (void)fprintf(stderr, "the failure of allocation %zu changed the result in silence\n", at);
    shows_place = true;
    run(target, seed, at);
    shows_place = false;
    return false;
  }
  return true;
}

int main(int count, char **arguments) {
  if (count < 5) return 2;
  const fuzz_target *target = fuzz_find_target(arguments[1]);
  bool passed = true;
  for (int i = 4; i < count; i++) {
    oxr_storage *file;
    oxr_error error;
    (void)fprintf(stderr, "%s\n", arguments[i]);
    if (oxr_storage_map(arguments[i], &file, &error)) return 2;
    passed &= survives_failures(target, oxr_storage_span(file), strtoul(arguments[3], NULL, 10));
    mutate(target, oxr_storage_span(file), strtoul(arguments[2], NULL, 10));
    oxr_storage_release(file);
  }
  return !passed;
}
