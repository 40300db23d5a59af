/* Makes rows that follow a path through a tree. */
#include "probe/splits.h"

#include <float.h>
#include <math.h>

enum { DEEPEST_PATH = 1024, MOST_CATEGORIES_TRIED = 1024 };
/* Where values are left out, one in so many is. */
enum { OMITTED_ONE_IN = 8 };
/* This share of its size is well beyond what rounding does to a scaled value. */
static const double CLEARANCE = 1e-5;

typedef enum place { AT, OVER, UNDER, PLACES } place;

/* What a row must do at one node. */
typedef struct condition {
  const oxr_tree_node *node;
  const oxr_derivation *column;
  bool passes;
} condition;

/* One feed, as data. */
typedef struct table {
  oxr_data data;
  size_t width; /* 0 if it is left as it is */
  oxr_dtype dtype;
} table;

typedef struct row_maker {
  const oxr_split_search *search;
  table *tables;
  /* The row at hand: */
  size_t row;
  uint64_t stream;
  oxr_tree_target target;
  condition *path;
  size_t depth;
} row_maker;

/* Returns the table that has a feature of the target's model, or NULL. */
static const table *table_of(const row_maker *self, const oxr_feature *feature) {
  const oxr_split_model *model = self->target.model;
  int feed = model->feed_of[feature->input];
  const table *own = feed < 0 ? NULL : &self->tables[feed];
  return own && own->width == model->features.of_value[feature->input].count &&
                 (self->row + 1) * own->width <= own->data.count
             ? own
             : NULL;
}

static oxr_datum *cell_of(const row_maker *self, const oxr_feature *feature) {
  const table *own = table_of(self, feature);
  return &own->data.items[self->row * own->width + feature->column];
}

/* Sets the feature to a value if the row then meets all the path's conditions on that feature. */
static bool try_value(const row_maker *self, const oxr_feature *feature, oxr_datum datum) {
  oxr_dtype dtype = table_of(self, feature)->dtype;
  if (dtype != OXR_STRING) {
    uint64_t bits = 0;
    if (isnan(datum.number) && !oxr_is_float(dtype)) return false;
    oxr_encode(dtype, &bits, 0, 1, &datum.number);
    oxr_decode(dtype, &bits, 0, 1, &datum.number);
  }
  for (const condition *each = self->path; each < self->path + self->depth; each++)
    if (each->column->feature == feature &&
        oxr_passes_test(&self->target.ensemble->trees, each->node,
                        oxr_derive(each->column, datum)) != each->passes)
      return false;
  *cell_of(self, feature) = datum;
  return true;
}

/* Tries a value at or beside one of the numbers that a node tests. */
static bool try_near(const row_maker *self, const condition *at, place where) {
  const oxr_derivation *column = at->column;
  oxr_numbers tested = oxr_tested_numbers(&self->target.ensemble->trees, at->node);
  if (!tested.count || column->keys || column->feature->is_closed) return false;
  oxr_dtype dtype = table_of(self, column->feature)->dtype;
  double number = oxr_in_input_units(column, tested.items[self->stream % tested.count]),
         step = 2 * fmax(oxr_roundoff(dtype), oxr_roundoff(OXR_FLOAT32)) * fabs(number);
  if (!(fabs(number) < FLT_MAX / 2)) return false;
  if (self->search->keeps_clear && at->node->test < OXR_EQUAL_TO) {
    step = fmax(step, CLEARANCE * (fabs(number) + fabs(oxr_in_input_units(column, 0))));
    if (where == AT) where = UNDER;
  }
  step = fmax(step, FLT_MIN);
  if (where != AT && oxr_is_float(dtype) && !column->feature->is_whole)
    number += where == OVER ? step : -step;
  else if (where != AT)
    number = where == OVER ? floor(number) + 1 : ceil(number) - 1;
  return try_value(self, column->feature, (oxr_datum){number});
}

/* Looks for a value that meets the conditions on a feature, unless the row's own does. */
static void satisfy(const row_maker *self, const oxr_feature *feature, bool omits) {
  if (try_value(self, feature, *cell_of(self, feature))) return;
  for (const condition *each = self->path; each < self->path + self->depth; each++) {
    if (each->column->feature != feature) continue;
    if (each->column->key_count == 1 && try_value(self, feature, *each->column->keys)) return;
    for (place where = AT; where < PLACES; where++)
      if (try_near(self, each, where)) return;
  }
  const oxr_data *categories = &feature->categories;
  for (size_t i = 0; i < OXR_MIN(categories->count, MOST_CATEGORIES_TRIED); i++)
    if (try_value(self, feature, categories->items[(self->stream + i) % categories->count])) return;
  if (omits && feature->may_be_missing) try_value(self, feature, (oxr_datum){feature->missing});
}

/* Returns a condition, whose column is NULL if the row cannot set what the node tests. */
static condition condition_at(const row_maker *self, const oxr_tree_node *node, bool passes) {
  const oxr_derivation *column = oxr_tested_column(self->target.ensemble, node);
  return (condition){node, column && table_of(self, column->feature) ? column : NULL, passes};
}

static void aim_row(row_maker *self, place where, bool omits) {
  const oxr_tree_node *nodes = self->target.ensemble->trees.nodes.items;
  const condition last = condition_at(self, &nodes[self->target.node], where == AT);
  self->depth = 0;
  if (last.column && last.column->keys) self->path[self->depth++] = last;
  for (int node = self->target.node; nodes[node].parent >= 0 && self->depth < DEEPEST_PATH;
       node = nodes[node].parent) {
    const oxr_tree_node *parent = &nodes[nodes[node].parent];
    self->path[self->depth] = condition_at(self, parent, parent->next[true] == node);
    self->depth += self->path[self->depth].column != NULL;
  }
  for (size_t i = 0; i < self->depth; i++) {
    size_t first = 0;
    while (self->path[first].column->feature != self->path[i].column->feature) first++;
    if (first == i) satisfy(self, self->path[i].column->feature, omits);
  }
  if (!last.column) return;
  const oxr_feature *feature = last.column->feature;
  /* A path may need a missing value higher up, so such rows must come to the threshold too. */
  if (!(omits && feature->may_be_missing && oxr_mix(self->stream, 1) % 2 &&
        try_value(self, feature, (oxr_datum){feature->missing})))
    try_near(self, &last, where);
}

/* Draws the columns of one feed that a model tells about, and leaves some values out. */
static oxr_status vary(oxr_arena *arena, const oxr_derivations *columns, uint64_t stream,
                       size_t turn, bool redraws, bool omits, table *own) {
  for (size_t i = 0; i < own->data.count; i++) {
    const oxr_feature *feature = columns->items[i % own->width].feature;
    oxr_datum *datum = &own->data.items[i];
    if (redraws)
      OXR_TRY(oxr_draw_feature(arena, feature, oxr_mix(stream, feature->column),
                               turn + i / own->width, datum));
    if (omits && feature->may_be_missing && oxr_mix(~stream, i) % OMITTED_ONE_IN == 0)
      datum->number = feature->missing;
  }
  return OXR_OK;
}

/* The reference comes last, so that its categories count where both models have some. */
static oxr_status read_tables(oxr_arena *arena, const oxr_split_search *search, uint64_t stream,
                              bool redraws, bool omits, const oxr_feeds *feeds, table *tables) {
  for (size_t side = search->model_count; side-- > 0;) {
    const oxr_split_model *model = &search->models[side];
    for (size_t i = 0; model->features.of_value && i < feeds->count; i++) {
      const oxr_tensor *tensor = feeds->items[i].tensor;
      oxr_derivations columns =
          oxr_columns_of_input(&model->features, model->inputs.items[i], tensor);
      if (!columns.count) continue;
      if (!tables[i].width) OXR_TRY(oxr_read_data(arena, tensor, &tables[i].data));
      tables[i].width = columns.count;
      tables[i].dtype = tensor->dtype;
      OXR_TRY(vary(arena, &columns, oxr_mix(stream, i), search->turn, redraws, omits, &tables[i]));
    }
  }
  return OXR_OK;
}

/* Three rows in four go to the nodes in which the models differ, each at every place in turn. */
static oxr_tree_target choose_target(const oxr_split_search *search, uint64_t stream,
                                     place *where) {
  size_t turn = search->turn % (PLACES + 1), round = search->turn / (PLACES + 1);
  *where = (place)(turn < PLACES ? turn : round % PLACES);
  return search->differing.count && turn < PLACES
             ? search->differing.items[round % search->differing.count]
             : search->all.items[stream % search->all.count];
}

oxr_status oxr_aim_rows(oxr_arena *arena, oxr_split_search *search, uint64_t stream, bool redraws,
                        bool omits, oxr_feeds *feeds) {
  row_maker self = {search};
  size_t rows = 0;
  OXR_NEW(arena, self.tables, feeds->count);
  OXR_NEW(arena, self.path, DEEPEST_PATH);
  OXR_TRY(read_tables(arena, search, stream, redraws, omits, feeds, self.tables));
  for (size_t i = 0; i < feeds->count; i++)
    if (self.tables[i].width)
      rows = OXR_MAX(rows, self.tables[i].data.count / self.tables[i].width);
  for (; self.row < rows; self.row++, search->turn++) {
    place where;
    if (!search->all.count) continue;
    self.stream = oxr_mix(stream, ~self.row);
    self.target = choose_target(search, oxr_mix(self.stream, 0), &where);
    aim_row(&self, where, omits);
  }
  for (size_t i = 0; i < feeds->count; i++)
    if (self.tables[i].width)
      OXR_TRY(oxr_write_data(arena, &self.tables[i].data, &feeds->items[i].tensor));
  return OXR_OK;
}
