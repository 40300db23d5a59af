#include "findings/remarks.h"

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
