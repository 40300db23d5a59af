#include "tolerance/loss.h"

/* Sound models stay well within these: a few roundings of 0.05% in float16, of 0.4% in bfloat16. */
static const double FLOAT16_BOUND = 0.01, COARSE_BOUND = 0.05;

double oxr_loss_bound(const oxr_options *options, bool only_float16) {
  return options->max_error > 0 ? options->max_error : only_float16 ? FLOAT16_BOUND : COARSE_BOUND;
}
