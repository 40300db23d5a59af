/* Finds elements of a quantized weight that no scale would give. */
#include "tensor/describe.h"
#include "tolerance/weights.h"

#include <math.h>

/* Rounding is off by half a step, and methods that correct its error by one or two. */
static const double STEPS_TOO_FAR = 4;
/* A layout of scales that leaves more elements than this unexplained is the wrong layout. */
static const double MOST_STRAYS = 0.002;
enum { FEWEST_PER_SCALE = 16 };

/* The least-squares line from real values to integers, for the elements that share one scale. */
typedef struct fit {
  double n, x, y, xx, xy, slope, intercept;
} fit;

typedef struct layout {
  const oxr_tensor *real, *whole;
  size_t run, groups; /* element i has the scale i / run % groups */
  fit *fits;
} layout;

/* Adds the elements within `reach` steps of the fitted lines to the sums, and counts the others. */
static oxr_excess visit(const layout *self, double reach) {
  oxr_excess strays = {0};
  double worst = 0, lowest = oxr_lowest(self->whole->dtype),
         largest = oxr_largest(self->whole->dtype);
  for (size_t first = 0; first < self->real->count; first += OXR_BLOCK) {
    double x[OXR_BLOCK], y[OXR_BLOCK];
    size_t count = OXR_MIN(self->real->count - first, OXR_BLOCK);
    oxr_decode(self->real->dtype, self->real->data, first, count, x);
    oxr_decode(self->whole->dtype, self->whole->data, first, count, y);
    for (size_t i = 0; i < count; i++) {
      fit *line = &self->fits[self->groups > 1 ? (first + i) / self->run % self->groups : 0];
      double predicted = line->slope * x[i] + line->intercept, miss = fabs(predicted - y[i]);
      bool clipped =
          (y[i] >= largest && predicted > largest) || (y[i] <= lowest + 1 && predicted < lowest);
      if (miss <= reach) {
        *line = (fit){line->n + 1,
                      line->x + x[i],
                      line->y + y[i],
                      line->xx + x[i] * x[i],
                      line->xy + x[i] * y[i],
                      line->slope,
                      line->intercept};
      } else if (!clipped) {
        strays.count++;
        if (miss > worst) strays.worst = first + i;
        worst = fmax(worst, miss);
      }
    }
  }
  for (fit *line = self->fits; line < self->fits + self->groups; line++) {
    double spread = line->n * line->xx - line->x * line->x;
    double slope = spread > 0 ? (line->n * line->xy - line->x * line->y) / spread : 0;
    *line = (fit){.slope = slope, .intercept = (line->y - slope * line->x) / fmax(line->n, 1)};
  }
  return strays;
}

oxr_status oxr_find_misquantized(oxr_arena *arena, const oxr_tensor *real, const oxr_tensor *whole,
                                 oxr_excess *excess, double *zero) {
  *excess = (oxr_excess){0};
  *zero = NAN;
  size_t count = real->count, rows = (size_t)real->dims[0],
         columns = (size_t)real->dims[real->rank - 1];
  layout layouts[] = {
      {real, whole, 1, 1}, {real, whole, 1, columns}, {real, whole, count / rows, rows}};
  for (layout *each = layouts; each < layouts + OXR_COUNT(layouts); each++) {
    if (count / each->groups < FEWEST_PER_SCALE) continue;
    OXR_NEW(arena, each->fits, each->groups);
    visit(each, INFINITY);
    oxr_excess strays = visit(each, STEPS_TOO_FAR);
    /* Outliers skew the first fit, so count again with a fit that leaves them out. */
    if (strays.count) strays = visit(each, STEPS_TOO_FAR);
    if (!strays.count) {
      *excess = strays;
      if (each->groups == 1 && each->fits->slope > 0) *zero = each->fits->intercept;
      break;
    }
    if ((double)strays.count <= fmax(1, MOST_STRAYS * (double)count) &&
        (!excess->count || strays.count < excess->count))
      *excess = strays;
  }
  return OXR_OK;
}
