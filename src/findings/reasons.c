#include "findings/reasons.h"

#include "base/text.h"

static const struct {
  const char *code, *kind;
} REASONS[OXR_REASONS] = {
    {"", NULL},
#define OXR_REASON(name, code, kind) {code, kind},
#include "findings/reason_table.h"
#undef OXR_REASON
};

const char *oxr_reason_code(oxr_reason reason) { return REASONS[reason].code; }

oxr_reason oxr_reason_named(const char *code) {
  for (int reason = 0; reason < OXR_REASONS; reason++)
    if (oxr_equal(REASONS[reason].code, code)) return (oxr_reason)reason;
  return OXR_NO_REASON;
}

const char *oxr_reason_kind(oxr_reason reason) { return REASONS[reason].kind; }

bool oxr_is_rounding(oxr_reason reason) { return oxr_equal(REASONS[reason].kind, "rounding"); }

bool oxr_is_quantization(oxr_reason reason) {
  return oxr_equal(REASONS[reason].kind, "quantization");
}

bool oxr_is_loss(oxr_reason reason) {
  return reason == OXR_WHY_CONSTANT_SLICE ||
         (REASONS[reason].kind &&
          oxr_among(REASONS[reason].kind,
                    "rounding quantization loss overflow underflow cancellation headroom"));
}

bool oxr_is_failure(oxr_reason reason) {
  return oxr_equal(REASONS[reason].kind, "failure") || oxr_equal(REASONS[reason].kind, "crash");
}
