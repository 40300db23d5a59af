/* Refuses a small file that would expand to a huge size, before anything is allocated. */
#pragma once

#include "base/error.h"

/* Fails if `size` bytes pass the fixed limit, the memory of the machine, the container or the
 * process. The message reads "SUBJECT would take SIZE, past the limit of SIZE; ADVICE". */
OXR_RESULT oxr_check_expansion(double size, const char *subject, const char *advice,
                               oxr_error *error);
OXR_RESULT oxr_check_rank(size_t rank, oxr_error *error);
