/* Passing failures up. A function without an oxr_error parameter can only run out of memory;
 * oxr_finish words that at the library's boundary. */
#pragma once

#include <onnxray/status.h>

#define OXR_RESULT OXR_CHECKED oxr_status
#define OXR_PRINTF(string, first) __attribute__((format(printf, string, first)))
#define OXR_COUNT(array) (sizeof(array) / sizeof(*(array)))
#define OXR_MIN(a, b) ((a) < (b) ? (a) : (b))
#define OXR_MAX(a, b) ((a) > (b) ? (a) : (b))

#define OXR_TRY(call)                                                                              \
  do {                                                                                             \
    oxr_status tried_ = (call);                                                                    \
    if (tried_) return tried_;                                                                     \
  } while (0)
/* Returns OXR_NO_MEMORY if an allocation gave NULL. */
#define OXR_NEED(pointer)                                                                          \
  do {                                                                                             \
    if (!(pointer)) return OXR_NO_MEMORY;                                                          \
  } while (0)
#define OXR_FAIL(error, status, ...) (oxr_error_set(error, __VA_ARGS__), (oxr_status)(status))

/* The arguments may point into the message that is being replaced. */
void oxr_error_set(oxr_error *error, const char *format, ...) OXR_PRINTF(2, 3);

/* Whether the input itself was turned down, as opposed to the job failing. */
static inline bool oxr_is_refusal(oxr_status status) {
  return status == OXR_INVALID || status == OXR_LIMIT;
}

/* Whether the failure must end the job, even where the step that failed was optional. */
static inline bool oxr_ends_job(oxr_status status) {
  return status == OXR_NO_MEMORY || status == OXR_NO_RESOURCES || status == OXR_CHANGED ||
         status == OXR_CANCELLED;
}

/* Puts "subject: " before the message of a failure. */
OXR_RESULT oxr_blame(oxr_status status, oxr_error *error, const char *subject);

OXR_RESULT oxr_finish(oxr_status status, oxr_error *error);
