/* Where in a tensor the error lies: along each axis, and over the two that tell most. */
#include "findings/page_data.h"
#include "tensor/describe.h"
#include "tensor/difference.h"

#include <math.h>

/* An axis is drawn in at most BANDS parts, each as a letter from 'a', for no error, to 'z', for the
 * largest, or as '!' for a NaN or an infinity on one side only. Each map costs two passes. */
enum { BANDS = 48, MOST_AXES = 8, MOST_MAPS = 128 };

static const oxr_column COLUMNS[] = {{"tensor"},     {"shape"},        {"worst"},
                                     {"expected"},   {"got"},          {"axes", .is_list = true},
                                     {"down", true}, {"across", true}, {"grid", .is_list = true}};

typedef struct mapping {
  const oxr_tensor *expected, *got;
  size_t rank, lengths[MOST_AXES], bands[MOST_AXES];
  size_t down, across, worst;
  double axes[MOST_AXES][BANDS], grid[BANDS][BANDS], largest;
} mapping;

static double distance(double expected, double got) {
  if (expected == got || (isnan(expected) && isnan(got)) || oxr_both_masked(expected, got))
    return 0;
  return isfinite(expected) && isfinite(got) ? fabs(got - expected) : INFINITY;
}

static void raise_to(double *peak, double error) { *peak = OXR_MAX(*peak, error); }

static void scan(mapping *self, bool for_grid) {
  size_t at[MOST_AXES] = {0}, band[MOST_AXES] = {0};
  for (size_t first = 0; first < self->got->count; first += OXR_BLOCK) {
    double expected[OXR_BLOCK], got[OXR_BLOCK];
    size_t count = OXR_MIN(self->got->count - first, OXR_BLOCK);
    oxr_decode(self->expected->dtype, self->expected->data, first, count, expected);
    oxr_decode(self->got->dtype, self->got->data, first, count, got);
    for (size_t i = 0; i < count; i++) {
      double error = distance(expected[i], got[i]);
      if (error > self->largest) self->worst = first + i;
      raise_to(&self->largest, error);
      if (for_grid) raise_to(&self->grid[band[self->down]][band[self->across]], error);
      for (size_t axis = 0; !for_grid && axis < self->rank; axis++)
        raise_to(&self->axes[axis][band[axis]], error);
      for (size_t axis = self->rank; axis-- > 0;) {
        if (++at[axis] == self->lengths[axis]) at[axis] = 0;
        band[axis] = at[axis] * self->bands[axis] / self->lengths[axis];
        if (at[axis]) break;
      }
    }
  }
}

/* Scores an axis for the map: higher if the error is uneven along it, and then if it is longer. */
static double interest(const mapping *self, size_t axis) {
  double quiet = 0;
  for (size_t i = 0; i < self->bands[axis]; i++) quiet += self->axes[axis][i] < self->largest / 4;
  return (quiet + 1e-3 * (double)self->bands[axis] * (double)self->bands[axis]) /
         (double)self->bands[axis];
}

static void choose_axes(mapping *self) {
  size_t best = self->rank - 1, second = self->rank - 2;
  for (size_t axis = self->rank - 1; axis-- > 0;) {
    if (interest(self, axis) > interest(self, best)) {
      second = best;
      best = axis;
    } else if (interest(self, axis) > interest(self, second)) {
      second = axis;
    }
  }
  self->down = OXR_MIN(best, second);
  self->across = OXR_MAX(best, second);
}

static oxr_status add_line(oxr_arena *arena, oxr_names *lines, const double *errors, size_t count,
                           double scale) {
  char *line;
  OXR_NEW(arena, line, count + 1);
  for (size_t i = 0; i < count; i++)
    line[i] = (char)(isinf(errors[i]) ? '!'
                     : errors[i] > 0  ? 'a' + (int)ceil(('z' - 'a') * fmin(errors[i] / scale, 1))
                                      : 'a');
  OXR_PUSH(arena, *lines, line);
  return OXR_OK;
}

static oxr_status draw(oxr_report *report, mapping *self, oxr_cell *cells) {
  oxr_names *lines;
  double scale = 0;
  OXR_NEW(&report->arena, lines, 2);
  scan(self, false);
  if (self->rank > 1) {
    choose_axes(self);
    scan(self, true);
  }
  for (size_t i = 0; i < BANDS; i++)
    for (size_t k = 0; k < BANDS; k++) {
      double error = self->rank > 1 ? self->grid[i][k] : self->axes[0][k];
      if (isfinite(error)) raise_to(&scale, error);
    }
  for (size_t axis = 0; axis < self->rank; axis++)
    OXR_TRY(add_line(&report->arena, &lines[0], self->axes[axis], self->bands[axis], scale));
  for (size_t i = 0; self->rank > 1 && i < self->bands[self->down]; i++)
    OXR_TRY(add_line(&report->arena, &lines[1], self->grid[i], self->bands[self->across], scale));

  oxr_text text = {.arena = &report->arena};
  oxr_text_shape(&text, oxr_shape_of(self->got));
  cells[1].text = oxr_keep_text(report, &text);
  oxr_text_position(&text, self->got, self->worst);
  cells[2].text = oxr_keep_text(report, &text);
  oxr_text_element(&text, self->expected, self->worst);
  cells[3].text = oxr_keep_text(report, &text);
  oxr_text_element(&text, self->got, self->worst);
  cells[4].text = oxr_keep_text(report, &text);
  cells[5].names = &lines[0];
  cells[6].number = (double)self->down;
  cells[7].number = (double)self->across;
  cells[8].names = &lines[1];
  return report->lacks_memory ? OXR_NO_MEMORY : OXR_OK;
}

oxr_status oxr_add_error_map(oxr_report *report, const char *tensor, const oxr_tensor *expected,
                             const oxr_tensor *got) {
  if (!expected || !got || !oxr_is_real(expected->dtype) || !oxr_is_real(got->dtype) ||
      expected->count != got->count || got->count < 2 || got->rank > MOST_AXES)
    return OXR_OK;
  oxr_table *maps = &report->error_maps;
  if (!maps->width) *maps = OXR_TABLE(COLUMNS);
  /* A tensor that is judged again gets a new map. */
  size_t at = 0;
  while (at < maps->cells.count && !oxr_equal(maps->cells.items[at].text, tensor))
    at += maps->width;
  if (at == MOST_MAPS * maps->width) return OXR_OK;
  if (at == maps->cells.count)
    OXR_TRY(oxr_add_row(report, maps, (oxr_cell[OXR_COUNT(COLUMNS)]){{oxr_keep(report, tensor)}}));
  mapping self = {expected, got, got->rank};
  for (size_t axis = 0; axis < self.rank; axis++) {
    self.lengths[axis] = (size_t)got->dims[axis];
    self.bands[axis] = OXR_MIN(self.lengths[axis], BANDS);
  }
  return draw(report, &self, maps->cells.items + at);
}
