/* The list of targets. */
#include "targets.h"

#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>

const fuzz_target *fuzz_find_target(const char *name) {
  static const fuzz_target TARGETS[] = {{"protobuf", true, fuzz_protobuf},
                                        {"json", false, fuzz_json},
                                        {"npy", false, fuzz_npy},
                                        {"zip", false, fuzz_zip},
                                        {"safetensors", false, fuzz_safetensors},
                                        {"ort", false, fuzz_ort},
                                        {"profile", false, fuzz_profile},
                                        {"graph", true, fuzz_graph},
                                        {"evaluator", true, fuzz_evaluator},
                                        {"locator", true, fuzz_locator},
                                        {"protocol", true, fuzz_protocol},
                                        {"text", false, fuzz_text}};
  for (size_t i = 0; i < OXR_COUNT(TARGETS); i++)
    if (oxr_equal(name, TARGETS[i].name)) return &TARGETS[i];
  (void)fprintf(stderr, "there is no fuzz target '%s'\n", name ? name : "");
  exit(2);
}
