#include "jobs/profile/rows.h"
#include "base/sort.h"
#include "jobs/profile/options.h"

#include <math.h>

static const char *without_layer_numbers(oxr_arena *arena, const char *module) {
  oxr_text text = {.arena = arena};
  for (size_t length; *module; module += length + (module[length] == '.')) {
    length = strcspn(module, ".");
    bool number = length && strspn(module, "0123456789") == length;
    if (text.size) oxr_text_add(&text, ".");
    oxr_text_bytes(&text, number ? "*" : module, number ? 1 : length);
  }
  return oxr_text_string(&text);
}

oxr_status oxr_add_to_group(oxr_arena *arena, oxr_time_groups *groups, const char *name, int side,
                            const oxr_cell *row) {
  if (!name) return OXR_OK;
  OXR_NEED(name = without_layer_numbers(arena, name));
  int position = oxr_map_get(&groups->positions, name);
  if (position < 0) {
    OXR_TRY(oxr_map_put(arena, &groups->positions, name, position = (int)groups->list.count));
    OXR_PUSH(arena, groups->list, (oxr_time_group){name});
  }
  groups->list.items[position].seconds[side] += row[OXR_ROW_SECONDS].number;
  groups->list.items[position].kernels[side]++;
  return OXR_OK;
}

static int largest_change_first(const void *left, const void *right) {
  const oxr_time_group *a = left, *b = right;
  double x = fabs(a->seconds[1] - a->seconds[0]), y = fabs(b->seconds[1] - b->seconds[0]);
  return x != y ? (x < y ? 1 : -1) : strcmp(a->name, b->name);
}

void oxr_sort_groups(oxr_time_groups *groups) {
  oxr_sort(groups->list.items, groups->list.count, sizeof(oxr_time_group), largest_change_first);
}

size_t oxr_rows_shown(const oxr_options *options, size_t usual) {
  int64_t top = oxr_get_option(options, &oxr_profile_command, "top").integer;
  return top < 0 ? usual : (size_t)top;
}
