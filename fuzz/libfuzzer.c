/* libFuzzer's entry points, for the target that FUZZ_TARGET names. */
#include "fuzz.h"

#include <stdlib.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

static const fuzz_target *target(void) { return fuzz_find_target(getenv("FUZZ_TARGET")); }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  target()->run((oxr_span){data, size}, &(fuzz_trace){0});
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
  uint64_t state = (uint64_t)seed << 32;
  return target()->is_protobuf && seed % 4 ? fuzz_mutate_message(data, size, room, &state)
                                           : LLVMFuzzerMutate(data, size, room);
}
