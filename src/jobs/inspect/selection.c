#include "jobs/inspect/selection.h"

#include "base/pattern.h"
#include "jobs/inspect/options.h"

enum { SIMILAR_SHOWN = 3 };

oxr_status oxr_split_names(oxr_arena *arena, const oxr_index *index, const oxr_names *lists,
                           oxr_names *names) {
  OXR_EACH (list, *lists) {
    bool whole = oxr_find_symbol(index, *list) >= 0;
    OXR_EACH (site, index->sites) whole = whole || oxr_equal(site->node->name, *list);
    if (whole)
      OXR_PUSH(arena, *names, *list);
    else
      OXR_TRY(oxr_split_list(arena, *list, names));
  }
  return OXR_OK;
}

bool oxr_mark_named(const oxr_index *index, const char *name, bool *symbols, bool *sites) {
  bool found = false;
  for (int as_pattern = 0; as_pattern < 2 && !found; as_pattern++) {
    bool (*matches)(const char *, const char *) = as_pattern ? oxr_name_matches : oxr_equal;
    for (size_t i = 0; i < index->symbols.count; i++)
      if (matches(name, index->symbols.items[i].name)) found = symbols[i] = true;
    for (size_t i = 0; i < index->sites.count; i++)
      if (matches(name, index->sites.items[i].node->name)) found = sites[i] = true;
  }
  return found;
}

void oxr_text_unknown_name(oxr_text *text, const oxr_index *index, const char *name) {
  oxr_text_add(text, "nothing is called '%s'", name);
  size_t shown = 0;
  OXR_EACH (symbol, index->symbols)
    if (shown < SIMILAR_SHOWN && oxr_contains_any_case(symbol->name, name))
      oxr_text_add(text, "%s%s", shown++ ? ", " : "; similar names: ", symbol->name);
}

typedef struct ripple {
  oxr_arena *arena;
  const oxr_index *index;
  bool *sites;
  oxr_ids queue;
} ripple;

static oxr_status reach(ripple *self, int site) {
  if (site < 0 || self->sites[site]) return OXR_OK;
  self->sites[site] = true;
  OXR_PUSH(self->arena, self->queue, site);
  return OXR_OK;
}

static oxr_status reach_consumers(ripple *self, int symbol) {
  if (symbol < 0) return OXR_OK;
  const oxr_symbol *own = &self->index->symbols.items[symbol];
  OXR_EACH (consumer, own->consumers) OXR_TRY(reach(self, *consumer));
  return own->is_output ? reach(self, self->index->scopes.items[own->scope].holder) : OXR_OK;
}

static oxr_status reach_producers(ripple *self, const oxr_ids *symbols) {
  OXR_EACH (symbol, *symbols)
    if (*symbol >= 0) OXR_TRY(reach(self, self->index->symbols.items[*symbol].producer));
  return OXR_OK;
}

static oxr_status reach_neighbours(ripple *self, const oxr_site *site) {
  OXR_TRY(reach_producers(self, &site->inputs));
  for (int body = 0; body < site->body_count; body++)
    OXR_TRY(reach_producers(self, &self->index->scopes.items[site->first_body + body].outputs));
  /* Do not follow a constant to its readers, which are unrelated although they share it. */
  for (size_t i = 0; i < site->node->outputs.count && !oxr_holds_weight(self->index, site); i++)
    OXR_TRY(reach_consumers(self, site->outputs[i]));
  return OXR_OK;
}

static oxr_status find_centres(ripple *self, const oxr_names *lists, oxr_error *error) {
  const oxr_index *index = self->index;
  oxr_names names = {0};
  bool *symbols, *sites;
  OXR_NEW(self->arena, symbols, index->symbols.count);
  OXR_NEW(self->arena, sites, index->sites.count);
  OXR_TRY(oxr_split_names(self->arena, index, lists, &names));
  OXR_EACH (name, names) {
    if (oxr_mark_named(index, *name, symbols, sites)) continue;
    oxr_text text = {.arena = self->arena};
    oxr_text_unknown_name(&text, index, *name);
    OXR_NEED(oxr_text_string(&text));
    return OXR_FAIL(error, OXR_INVALID, "%s: %s", index->model->label, text.data);
  }
  for (int i = 0; i < (int)index->sites.count; i++)
    if (sites[i]) OXR_TRY(reach(self, i));
  for (int i = 0; i < (int)index->symbols.count; i++) {
    const oxr_symbol *symbol = &index->symbols.items[i];
    if (!symbols[i]) continue;
    OXR_TRY(reach(self, symbol->producer));
    if (symbol->producer < 0 || symbol->literal) OXR_TRY(reach_consumers(self, i));
  }
  return OXR_OK;
}

oxr_status oxr_neighbourhood(oxr_arena *arena, const oxr_index *index, const oxr_options *options,
                             bool **sites, oxr_error *error) {
  /* dot and find define these two options alike, so find's rows serve both. */
  const oxr_names around = oxr_get_option(options, &oxr_find_command, "around").list;
  int64_t radius = oxr_get_option(options, &oxr_find_command, "radius").integer;
  OXR_NEW(arena, *sites, index->sites.count);
  ripple self = {arena, index, *sites};
  for (size_t i = 0; !around.count && i < index->sites.count; i++) self.sites[i] = true;
  OXR_TRY(find_centres(&self, &around, error));
  size_t next = 0;
  for (int64_t step = 0; step < radius && next < self.queue.count; step++)
    for (size_t end = self.queue.count; next < end; next++)
      OXR_TRY(reach_neighbours(&self, &index->sites.items[self.queue.items[next]]));
  return OXR_OK;
}
