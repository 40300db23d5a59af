#include "data/sample.h"

#include "tensor/rows.h"

#include <stdlib.h>

oxr_status oxr_new_sample(oxr_data_sample **sample) {
  OXR_NEED(*sample = calloc(1, sizeof **sample));
  return oxr_tensor_set_in(&(*sample)->arena, &(*sample)->tensors);
}

void oxr_free_sample(void *sample) {
  if (sample) oxr_arena_free(&((oxr_data_sample *)sample)->arena);
  free(sample);
}

oxr_status oxr_name_sample(oxr_data_sample *sample, const char *name, const char *path,
                           const char *place) {
  OXR_NEED(sample->name = oxr_format(&sample->arena, "%s%s", name, place));
  OXR_NEED(sample->path = oxr_format(&sample->arena, "%s%s", path, place));
  sample->is_part = *place;
  return OXR_OK;
}

size_t oxr_common_rows(const oxr_tensor_set *set) {
  size_t rows = 0;
  OXR_EACH (entry, set->entries) {
    if (!entry->tensor->rank) continue;
    size_t own = oxr_count_rows(entry->tensor);
    if (!own || (rows && own != rows)) return 0;
    rows = own;
  }
  return rows;
}

oxr_status oxr_start_rows(oxr_arena *arena, const oxr_tensor_set *set, oxr_row_cursor *cursor) {
  *cursor = (oxr_row_cursor){set, oxr_common_rows(set)};
  OXR_NEW(arena, cursor->offsets, set->entries.count);
  return OXR_OK;
}

oxr_status oxr_take_row(oxr_row_cursor *cursor, oxr_tensor_set *row, oxr_error *error) {
  size_t *offset = cursor->offsets;
  cursor->row++;
  row->is_prepared = cursor->set->is_prepared;
  OXR_EACH (entry, cursor->set->entries) {
    oxr_tensor *tensor = entry->tensor->rank ? oxr_next_row(entry->tensor, offset)
                                             : oxr_tensor_retain(entry->tensor);
    OXR_TRY(oxr_tensor_keep(&row->arena, tensor));
    OXR_TRY(oxr_tensor_set_add(row, entry->name, tensor, error));
    offset++;
  }
  return OXR_OK;
}
