#include "format/expansion.h"

#include "base/machine.h"
#include "tensor/tensor.h"

/* The real files that expand most hold a decoder's empty cache, a few GB of zeros. */
static const double LARGEST_EXPANSION = 32e9;

/* Below this size, the system's limits are not worth looking up. */
static const double SMALL_EXPANSION = 1e6;

oxr_status oxr_check_expansion(double size, const char *subject, const char *advice,
                               oxr_error *error) {
  if (size <= SMALL_EXPANSION) return OXR_OK;
  oxr_limit limit = oxr_memory_limit();
  if (size <= OXR_MIN(limit.bytes, LARGEST_EXPANSION)) return OXR_OK;
  if (limit.bytes >= LARGEST_EXPANSION)
    return OXR_FAIL(error, OXR_LIMIT, "%s would take %.4g GB, past the limit of %.3g GB; %s",
                    subject, size / 1e9, LARGEST_EXPANSION / 1e9, advice);
  return OXR_FAIL(error, OXR_LIMIT,
                  "%s would take %.4g GB, past the limit of %.3g GB that %s sets; %s", subject,
                  size / 1e9, limit.bytes / 1e9, limit.source, advice);
}

oxr_status oxr_check_rank(size_t rank, oxr_error *error) {
  if (rank <= OXR_MAX_RANK) return OXR_OK;
  return OXR_FAIL(error, OXR_LIMIT, "its rank passes the limit of %d; give it fewer axes",
                  OXR_MAX_RANK);
}
