#include "findings/remarks.h"

#include "base/text.h"

oxr_status oxr_remarks_add(oxr_arena *arena, oxr_remarks *remarks, oxr_reason reason,
                           const char *text) {
  OXR_NEED(text);
  OXR_TRY(oxr_names_add_once(arena, &remarks->texts, text));
  if (remarks->codes.count < remarks->texts.count)
    OXR_PUSH(arena, remarks->codes, oxr_reason_code(reason));
  return OXR_OK;
}

oxr_status oxr_remarks_merge(oxr_arena *arena, oxr_remarks *remarks, const oxr_remarks *others,
                             oxr_reason unwanted) {
  for (size_t i = 0; i < others->codes.count; i++) {
    oxr_reason reason = oxr_reason_named(others->codes.items[i]);
    if (reason != unwanted)
      OXR_TRY(oxr_remarks_add(arena, remarks, reason, others->texts.items[i]));
  }
  return OXR_OK;
}

const char *oxr_remarks_find(const oxr_remarks *remarks, const char *code) {
  for (size_t i = 0; i < remarks->codes.count; i++)
    if (oxr_equal(remarks->codes.items[i], code)) return remarks->texts.items[i];
  return NULL;
}

void oxr_remarks_remove(oxr_remarks *remarks, oxr_reason reason) {
  size_t kept = 0;
  for (size_t i = 0; i < remarks->codes.count; i++) {
    if (oxr_equal(remarks->codes.items[i], oxr_reason_code(reason))) continue;
    remarks->codes.items[kept] = remarks->codes.items[i];
    remarks->texts.items[kept++] = remarks->texts.items[i];
  }
  remarks->codes.count = remarks->texts.count = kept;
}
