/* Zip archives, as far as .npz needs them: stored and deflated members, with ZIP64. */
#pragma once

#include "base/output.h"
#include "base/storage.h"

typedef struct oxr_zip_member {
  char *name;
  uint64_t method, crc, size, offset;
  oxr_span packed;
} oxr_zip_member;

typedef OXR_VECTOR(oxr_zip_member) oxr_zip_members;

OXR_RESULT oxr_zip_list(oxr_arena *arena, oxr_span archive, oxr_zip_members *members,
                        oxr_error *error);
/* Extracts a member. A stored one is a view of the archive. For a deflated one, `*storage` is
 * replaced by storage that `arena` owns. */
OXR_RESULT oxr_zip_extract(oxr_arena *arena, const oxr_zip_member *member, oxr_storage **storage,
                           oxr_span *bytes, oxr_error *error);

/* Stores the concatenation of `parts`, and notes it in `members` for oxr_zip_finish. */
OXR_RESULT oxr_zip_add(oxr_arena *arena, oxr_output *output, oxr_zip_members *members, char *name,
                       const oxr_span *parts, size_t part_count, oxr_error *error);
void oxr_zip_finish(oxr_output *output, const oxr_zip_members *members);
