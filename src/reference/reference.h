/* The float64 evaluator as an engine. docs/evaluator.md tells what it computes. */
#pragma once

#include "engine/engine.h"

typedef struct oxr_reference_settings {
  /* Floats are not rounded to their types, and come back as float64. Run on one step, this gives
   * the exact answer to a kernel's inputs. */
  bool precise;
  /* ONNX Runtime, started when it is first needed, runs the nodes that the evaluator cannot, and
   * those that draw random numbers. Without this, such a run fails with OXR_UNAVAILABLE,
   * and its attempt has the `lack` and the `cause`. */
  bool falls_back;
  /* The elements that differ between 1 and -1 have no one right value. It moves each position of a
   * nearest Resize that way, by what float32 could get wrong, and makes attention give NaN for a
   * query whose keys are all masked by finite numbers. It moves the scores of classical models by
   * what rounding explains, and breaks their near-ties for the first class or the last. */
  int tilt;
} oxr_reference_settings;

/* Opens the evaluator. It lives until `arena` is freed, and keeps nothing from one segment to the
 * next. */
OXR_RESULT oxr_open_reference(oxr_arena *arena, const oxr_options *options,
                              oxr_reference_settings settings, oxr_engine **engine);
