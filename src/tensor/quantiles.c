#include "tensor/quantiles.h"

const double oxr_thresholds[OXR_THRESHOLDS] = {0,    1e-10, 1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3,
                                               1e-2, 0.1,   0.5,  1,    1.96, 10,   100,  1e3,
                                               1e4,  1e5,   1e6,  1e7,  1e8,  1e10, 1e50};

void oxr_merge_moments(oxr_moments *total, oxr_moments part) {
  if (part.count == 0) return;
  double count = total->count + part.count, step = part.mean - total->mean;
  if (total->count != 0) part.squares += step * step * (total->count * part.count / count);
  *total = (oxr_moments){count, total->mean + step * (part.count / count),
                         total->squares + part.squares};
}

void oxr_choose_ranks(oxr_quantiles *quantiles) {
  size_t finite = quantiles->result->finite = (size_t)quantiles->moments.count;
  size_t last = finite ? finite - 1 : 0;
  quantiles->ranks[OXR_RANKS - 1] = last;
  for (size_t i = 0; i < OXR_DECILES; i++) {
    quantiles->ranks[1 + 2 * i] = last * (i + 1) / 10;
    quantiles->ranks[2 + 2 * i] = (last * (i + 1) + 9) / 10;
  }
}

void oxr_count_magnitude(oxr_statistics *result, double magnitude, size_t count) {
  for (size_t i = 0; i < OXR_THRESHOLDS && magnitude > oxr_thresholds[i]; i++)
    result->above[i] += count;
}
