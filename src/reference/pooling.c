/* Pools, and the reverse of a maximum's. */
#include "reference/families.h"
#include "reference/statistics.h"
#include "reference/window.h"

typedef struct pool {
  oxr_window window;
  oxr_pooling kind;
  double power, emptiness;
  const double *images, *divisors;
  double *results;
  int64_t *indices; /* NULL if not wanted */
} pool;

static void pool_maxima(const pool *self, const double *image, const int64_t *sources,
                        double *results, int64_t *indices) {
  OXR_FOR (i, self->window.places) {
    if (sources[i] < 0) continue;
    double number = image[sources[i]];
    if (indices && (indices[i] < 0 || (!(number <= results[i]) && !isnan(results[i]))))
      indices[i] = sources[i];
    results[i] = oxr_larger(number, results[i]);
  }
}

static void pool_channels(void *context, int64_t first, int64_t last) {
  const pool *self = context;
  int64_t places = self->window.places;
  for (int64_t channel = first; channel < last; channel++) {
    const double *image = self->images + channel * self->window.area;
    double *results = self->results + channel * places;
    int64_t *indices = self->indices ? self->indices + channel * places : NULL;
    OXR_FOR (i, places) results[i] = self->emptiness;
    OXR_FOR (i, indices ? places : 0) indices[i] = -1;
    OXR_FOR (tap, self->window.taps) {
      const int64_t *sources = self->window.sources + tap * places;
      if (self->kind == OXR_POOL_MAX) pool_maxima(self, image, sources, results, indices);
      OXR_FOR (i, self->kind == OXR_POOL_MAX ? 0 : places) {
        double number = sources[i] < 0 ? 0 : image[sources[i]];
        results[i] += self->kind == OXR_POOL_NORM ? pow(fabs(number), self->power) : number;
      }
    }
    OXR_FOR (i, self->kind == OXR_POOL_MAX ? 0 : places)
      results[i] = self->kind == OXR_POOL_NORM ? pow(results[i], 1 / self->power)
                                               : results[i] / self->divisors[i];
  }
}

/* Counts the elements of each window. Padding may count, but what ceil_mode adds beyond it never
 * does. */
static const double *window_sizes(oxr_call *call, oxr_window window) {
  OXR_FOR (i, oxr_int(call, "count_include_pad", 0) ? window.rank : 0) {
    window.axes[i].size += window.axes[i].before + window.axes[i].after;
    window.axes[i].before = 0;
  }
  oxr_window_trace(call, &window);
  double *sizes = OXR_ROOM(call, double, window.places);
  OXR_FOR (tap, window.taps)
    OXR_FOR (i, window.places) sizes[i] += window.sources[tap * window.places + i] >= 0;
  return sizes;
}

static int64_t column_major(const oxr_window *window, int64_t offset) {
  int64_t result = 0;
  for (int64_t axis = window->rank - 1; axis >= 0; offset /= window->axes[axis--].size)
    result = result * window->axes[axis].size + offset % window->axes[axis].size;
  return result;
}

oxr_array *oxr_pooled(oxr_call *call, const oxr_array *x, oxr_pooling kind) {
  OXR_REQUIRE(call, x->rank >= 3, "%s has no spatial axis", oxr_spelled(call, x));
  pool self = {.kind = kind, .power = oxr_float(call, "p", 2), .images = oxr_reals(call, x)};
  if (kind == OXR_POOL_MAX)
    self.emptiness = oxr_is_float(x->dtype) ? -INFINITY : oxr_lowest(x->dtype);
  oxr_window *window = &self.window;
  oxr_window_read(call, window, x->rank - 2, NULL);
  oxr_window_slide(call, window, x->dims + 2);
  oxr_dims dims = oxr_window_dims(call, window, x->dims[0], x->dims[1], false);
  oxr_array *y = oxr_blank_array(call, x->dtype, OXR_FLOAT64, dims.rank, dims.at),
            *indices = kind == OXR_POOL_MAX && oxr_wants(call, 1)
                           ? oxr_new_integers(call, OXR_INT64, dims.rank, dims.at)
                           : NULL;
  oxr_window_trace(call, window);
  self.results = y->reals;
  self.indices = indices ? indices->integers : NULL;
  if (kind == OXR_POOL_AVERAGE && y->count) self.divisors = window_sizes(call, *window);
  oxr_share(call, y->count ? x->dims[0] * x->dims[1] : 0, window->taps * window->places,
            pool_channels, &self);
  if (!indices) return y;
  bool by_columns = oxr_int(call, "storage_order", 0);
  OXR_FOR (i, indices->count)
    if (self.indices[i] >= 0)
      self.indices[i] = i / window->places * window->area +
                        (by_columns ? column_major(window, self.indices[i]) : self.indices[i]);
  oxr_give(call, 1, indices);
  return y;
}

static void pooling(oxr_call *call) {
  oxr_give(call, 0, oxr_pooled(call, call->inputs[0], (oxr_pooling)call->op->variant));
}

static void max_unpool(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 3, OXR_MAX_RANK);
  const int64_t *indices =
                    oxr_whole_numbers(call, oxr_shaped(call, call->inputs[1], x->rank, x->dims)),
                *wanted = oxr_index_vector(call, 2, x->rank);
  oxr_window window;
  oxr_window_read(call, &window, x->rank - 2, NULL);
  oxr_window_spread(call, &window, x->dims + 2, (oxr_list){0});
  oxr_dims dims = oxr_window_dims(call, &window, x->dims[0], x->dims[1], true);
  oxr_array *y = oxr_new_reals(call, x->dtype, x->rank, wanted ? wanted : dims.at);
  const double *numbers = oxr_reals(call, x);
  OXR_FOR (i, x->count) y->reals[oxr_index(call, indices[i], y->count)] = numbers[i];
  oxr_give(call, 0, y);
}

const oxr_operator oxr_pooling_rows[] = {{"AveragePool", pooling, 1, OXR_POOL_AVERAGE},
                                         {"LpPool", pooling, 1, OXR_POOL_NORM},
                                         {"MaxPool", pooling, 1, OXR_POOL_MAX},
                                         {"MaxUnpool", max_unpool, 2},
                                         {0}};
