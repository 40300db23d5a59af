/* Rulings in words. */
#include "tensor/describe.h"
#include "tolerance/node.h"

#include <math.h>

static const char *const CLAUSES[OXR_REASONS] = {
    [OXR_WHY_BEYOND_TOLERANCE] = "beyond the tolerance",
    [OXR_WHY_OVERFLOW] = "the result leaves the range of its type",
    [OXR_WHY_HIDDEN_ERROR] = "larger values beside it hide the difference, but the outputs suffer",
    [OXR_WHY_BEYOND_QUANTIZATION] = "that is more than its quantizers explain",
    [OXR_WHY_ILL_CONDITIONED] = "the result is this sensitive to the last bit of its inputs",
    [OXR_WHY_NEAR_TIES] = "near-ties fall the other way",
    [OXR_WHY_TIED_PIXELS] = ("some positions lie right between two pixels, where rounding picks "
                             "one; other runtimes may pick the other"),
    [OXR_WHY_TYPE_TOO_NARROW] =
        "the node is the reference's, but its type is too narrow for this result",
    [OXR_WHY_LOOP_ROUNDING] = "each node inside agrees, and their rounding adds up",
    [OXR_WHY_QUANTIZATION_STEP] = "by about one step",
    [OXR_WHY_QUANTIZATION_RANGE] = "its step is so large that the values fall within a few steps",
    [OXR_WHY_SATURATION] = "values lie outside the range that was calibrated, and saturate",
    [OXR_WHY_INTEGER_KERNEL] =
        ("the runtime's kernel is not exact, as when 16-bit sums saturate on "
         "a CPU without VNNI; quantize with reduce_range, or to uint8 weights"),
    [OXR_WHY_QUANTIZATION_EXCESS] =
        "its scales do not tell whether quantization explains that much"};

static void text_wrong_weight(oxr_text *text, const oxr_ruling *ruling, const char *before) {
  oxr_text_add(text, "%sthe quantized weight '", before);
  oxr_text_safe(text, ruling->weight);
  if (ruling->reason == OXR_WHY_WRONG_SCALE)
    oxr_text_add(text, "' is %.3g times the reference's, which points to a wrong scale",
                 ruling->gain);
  else if (ruling->reason == OXR_WHY_WRONG_ZERO_POINT)
    oxr_text_add(text, "' is %.2g steps %s the reference's, which points to a wrong zero point",
                 fabs(ruling->gain), ruling->gain > 0 ? "above" : "below");
  else if (isnan(ruling->gain))
    oxr_text_add(text, "' does not have the range of the reference's");
  else
    oxr_text_add(text, "' is %.3g steps from the reference's, and rounding explains half a step",
                 ruling->gain);
}

void oxr_text_ruling(oxr_text *text, const oxr_ruling *ruling, const char *before) {
  if (ruling->weight)
    text_wrong_weight(text, ruling, before);
  else if (ruling->reason == OXR_WHY_WRONG_SCALE)
    oxr_text_add(text, "%sthe result is %.3g times the reference's, which points to a wrong scale",
                 before, ruling->gain);
  else if (ruling->reason == OXR_WHY_NEAR_ZERO)
    oxr_text_add(text, "%sits results are so near 0 that an error of %.1g is %.3g%% of them",
                 before, ruling->sums.largest_difference, 100 * ruling->error);
  else if (CLAUSES[ruling->reason])
    oxr_text_add(text, "%s%s", before, CLAUSES[ruling->reason]);
}

void oxr_text_difference(oxr_text *text, const oxr_ruling *ruling, const oxr_tensor *expected,
                         const oxr_tensor *got, const char *where) {
  const oxr_comparison *sums = &ruling->sums;
  if (!sums->count || !oxr_is_real(got->dtype)) {
    oxr_text_add(text, "the result is ");
    oxr_text_tensor(text, got);
    oxr_text_add(text, ", %s ", where);
    oxr_text_tensor(text, expected);
    return;
  }
  size_t specials = sums->nan_mismatches + sums->infinity_mismatches;
  double limit = oxr_is_float(got->dtype) && ruling->good_error > 0
                     ? fmin(oxr_rounding_limit(ruling->good_error), ruling->error / 2)
                     : 0;
  size_t differing = specials ? specials : oxr_count_beyond(expected, got, 0, limit).count;
  oxr_text_add(text, "%zu of %zu value%s off", OXR_MAX(differing, 1), got->count,
               got->count == 1 ? " is"
               : differing > 1 ? "s are"
                               : "s is");
  if (!specials) oxr_text_add(text, ", by up to %.2g", sums->largest_difference);
  oxr_text_add(text, ": ");
  oxr_text_element(text, got, ruling->at);
  if (got->rank) {
    oxr_text_add(text, " at ");
    oxr_text_position(text, got, ruling->at);
  }
  oxr_text_add(text, ", %s ", where);
  oxr_text_element(text, expected, ruling->at);
}
