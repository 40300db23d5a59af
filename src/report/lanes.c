/* A graph drawn as version control draws history: a node a line, and a lane for each node whose
 * results are still to be read. Weights get no lane. */
#include "model/describe.h"
#include "report/formats.h"

/* Lanes past these would push the names off the screen, and are left undrawn. */
enum { MOST_LANES = 24 };

typedef struct lane {
  int source; /* a site, or a symbol counted on from the last site; -1 if the lane is free */
  int last;   /* the last site that reads it */
} lane;

typedef struct drawing {
  oxr_text *text;
  oxr_index index;
  int *last_reader; /* by source */
  bool *introduced; /* by symbol, for inputs */
  lane lanes[MOST_LANES];
  int width;
} drawing;

static int source_of(const drawing *self, const oxr_graph_scope *scope, int position) {
  const oxr_symbol *symbol = position < 0 ? NULL : &self->index.symbols.items[position];
  if (!symbol || oxr_is_weight(symbol) || &self->index.scopes.items[symbol->scope] != scope)
    return -1;
  return symbol->producer >= 0 ? symbol->producer : (int)self->index.sites.count + position;
}

static int lane_of(const drawing *self, int source) {
  for (int i = 0; i < MOST_LANES; i++)
    if (self->lanes[i].source == source) return i;
  return -1;
}

/* Draws the mark of `source` at site `now`, joined to the lanes that it reads. */
static void draw_row(drawing *self, int source, int now, const bool read[MOST_LANES],
                     bool visible) {
  int own = -1, low = MOST_LANES, high = -1;
  bool taken[MOST_LANES];
  for (int i = 0; i < MOST_LANES; i++) {
    taken[i] = self->lanes[i].source >= 0;
    if (!read[i]) continue;
    low = OXR_MIN(low, i);
    high = i;
    if (self->lanes[i].last > now) continue;
    self->lanes[i].source = -1;
    if (own < 0) own = i;
  }
  if (own < 0) own = lane_of(self, -1);
  if (own >= 0 && self->last_reader[source] > now)
    self->lanes[own] = (lane){source, self->last_reader[source]};
  if (own < 0) own = MOST_LANES;
  low = OXR_MIN(low, own);
  high = OXR_MAX(high, own);
  self->width = OXR_MAX(self->width, high + 1);
  for (int i = 0; visible && i < self->width; i++) {
    const char *mark = i > low && i < high ? "─" : " ";
    if (i == own)
      mark = "●";
    else if (i < MOST_LANES && read[i] && self->lanes[i].source >= 0)
      mark = i == low ? "├" : i == high ? "┤" : "┼";
    else if (i < MOST_LANES && read[i])
      mark = i == low ? "╰" : i == high ? "╯" : "┴";
    else if (i < MOST_LANES && taken[i])
      mark = "│";
    oxr_text_add(self->text, "%s%s", mark, i >= low && i < high ? "─" : " ");
  }
}

static void draw_declared(drawing *self, const char *keyword, int position, bool visible) {
  if (!visible) return;
  const oxr_symbol *symbol = &self->index.symbols.items[position];
  oxr_text_add(self->text, " %s ", keyword);
  oxr_text_safe(self->text, symbol->name);
  if (symbol->type) oxr_text_add(self->text, ": ");
  if (symbol->type) oxr_text_declared_type(self->text, symbol->type);
  oxr_text_add(self->text, "\n");
}

/* An input enters just before its first reader, so that a cache does not take a lane a layer. */
static void draw_reader(drawing *self, const oxr_graph_scope *scope, int source, int now,
                        const oxr_ids *symbols, bool visible) {
  bool read[MOST_LANES] = {0};
  OXR_EACH (symbol, *symbols) {
    int from = source_of(self, scope, *symbol);
    if (from < (int)self->index.sites.count || self->introduced[*symbol] == visible) continue;
    self->introduced[*symbol] = visible;
    draw_row(self, from, now - 1, read, visible);
    draw_declared(self, "input", *symbol, visible);
  }
  OXR_EACH (symbol, *symbols) {
    int from = source_of(self, scope, *symbol);
    if (from >= 0 && lane_of(self, from) >= 0) read[lane_of(self, from)] = true;
  }
  draw_row(self, source, now, read, visible);
}

/* An invisible pass first finds the width. */
static void draw_scope(drawing *self, const oxr_graph_scope *scope, bool visible) {
  int end = scope->first_site + (int)scope->graph->nodes.count,
      nobody = (int)(self->index.sites.count + self->index.symbols.count);
  for (int i = 0; i < MOST_LANES; i++) self->lanes[i].source = -1;
  OXR_EACH (input, scope->inputs) self->introduced[*input] = !visible;
  for (int now = scope->first_site; now < end && !self->text->status; now++) {
    const oxr_site *site = &self->index.sites.items[now];
    if (oxr_holds_weight(&self->index, site)) continue;
    draw_reader(self, scope, now, now, &site->inputs, visible);
    if (!visible) continue;
    oxr_text_add(self->text, " ");
    oxr_text_names(self->text, &site->node->outputs);
    oxr_text_add(self->text, " = ");
    oxr_text_call(self->text, self->index.model, site->node);
    oxr_text_add(self->text, "\n");
  }
  OXR_EACH (output, scope->outputs) {
    if (*output < 0) continue;
    draw_reader(self, scope, nobody, end + (int)(output - scope->outputs.items),
                &(oxr_ids){output, 1}, visible);
    draw_declared(self, "output", *output, visible);
  }
}

static void note_readers(drawing *self, const oxr_graph_scope *scope) {
  int now = scope->first_site;
  for (; now < scope->first_site + (int)scope->graph->nodes.count; now++)
    OXR_EACH (input, self->index.sites.items[now].inputs)
      if (source_of(self, scope, *input) >= 0)
        self->last_reader[source_of(self, scope, *input)] = now;
  OXR_EACH (output, scope->outputs) {
    if (source_of(self, scope, *output) >= 0)
      self->last_reader[source_of(self, scope, *output)] = now;
    now++;
  }
}

oxr_status oxr_print_lanes(const oxr_printing *printing) {
  oxr_arena *arena = printing->text->arena;
  drawing self = {printing->text};
  OXR_TRY(oxr_index_proto(arena, printing->model, &printing->model->proto, &self.index));
  OXR_NEW(arena, self.last_reader, self.index.sites.count + self.index.symbols.count + 1);
  OXR_NEW(arena, self.introduced, self.index.symbols.count);
  OXR_EACH (scope, self.index.scopes) {
    if (*scope->path) oxr_text_add(self.text, "\n");
    oxr_text_safe(self.text, scope->path);
    if (*scope->path) oxr_text_add(self.text, ":\n");
    note_readers(&self, scope);
    self.width = 0;
    draw_scope(&self, scope, false);
    draw_scope(&self, scope, true);
  }
  return OXR_OK;
}
