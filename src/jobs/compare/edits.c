/* Wording an edit and recording it, for the files that find edits. */
#include "jobs/compare/edits.h"

#include <inttypes.h>

void oxr_word(oxr_differ *self, const char *words) {
  self->task->report->lacks_memory |= !words;
  oxr_text_add(&self->message, "%s", words ? words : "");
  oxr_text_add(&self->gist, "%s", words ? words : "");
}

void oxr_word_name(oxr_differ *self, const char *name) {
  oxr_text_add(&self->message, " '");
  oxr_text_safe(&self->message, name);
  oxr_text_add(&self->message, "'");
}

oxr_status oxr_record_edit(oxr_differ *self, oxr_edit edit, oxr_cause cause, const oxr_node *node,
                           unsigned marks) {
  oxr_arena *arena = self->task->arena;
  const char *key = oxr_format(arena, "%s %" PRIxPTR " %" PRIxPTR, oxr_reason_code(edit.reason),
                               cause.reference, cause.candidate);
  OXR_NEED(key);
  if (edit.vertex >= 0) self->marks[edit.vertex] |= (uint8_t)(marks | OXR_EDITED);
  int position = oxr_map_get(&self->by_cause, key);
  if (position < 0) {
    const oxr_node *first = node ? node : edit.nodes.count ? edit.nodes.items[0] : NULL;
    if (first && first->origin->inside) oxr_text_surroundings(&self->message, first);
    oxr_text_add(&self->gist, " %s %s", oxr_reason_code(edit.reason), first ? first->op_type : "");
    OXR_NEED(oxr_text_string(&self->gist));
    OXR_NEED(edit.gist = oxr_format(arena, "%s", self->gist.data));
    edit.message = oxr_keep_text(self->task->report, &self->message);
    OXR_TRY(oxr_map_put(arena, &self->by_cause, key, position = (int)self->edits.count));
    edit.order = position;
    OXR_PUSH(arena, self->edits, edit);
  }
  self->message.size = self->gist.size = 0;
  if (node) OXR_PUSH(arena, self->edits.items[position].nodes, node);
  return OXR_OK;
}
