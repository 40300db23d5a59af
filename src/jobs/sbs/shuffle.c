#include "jobs/sbs/shuffle.h"

#include "base/sort.h"

/* Fewer distinct results may be swapped by chance, as those of a tree's leaves are. */
enum { FEWEST_DISTINCT = 3 };

static double fingerprint(const oxr_tensor *tensor, size_t position, double *squares) {
  double sum = 0;
  for (size_t i = 0; i < tensor->count; i++) {
    double number = oxr_tensor_at(tensor, i),
           weight = (double)(oxr_mix(position, i) % 1024) / 512 - 1;
    sum += weight * number;
    *squares += number * number;
  }
  return sum;
}

oxr_fingerprints oxr_take_fingerprints(const oxr_scoreboard *board,
                                       const oxr_tensor *const *expected,
                                       const oxr_tensor *const *got) {
  oxr_fingerprints prints = {0};
  for (size_t i = 0; i < board->values.count; i++) {
    if (!expected[i] || !got[i] || !oxr_is_float(expected[i]->dtype) ||
        !oxr_is_float(got[i]->dtype))
      continue;
    prints.expected += fingerprint(expected[i], i, &prints.size);
    prints.got += fingerprint(got[i], i, &prints.size);
  }
  prints.size = sqrt(prints.size);
  return prints;
}

oxr_status oxr_are_shuffled(oxr_arena *arena, const oxr_fingerprints *prints, size_t count,
                            double limit, bool *shuffled) {
  double *expected, *got, slack = INFINITY;
  size_t distinct = 1, moved = 0;
  *shuffled = false;
  if (count < FEWEST_DISTINCT) return OXR_OK;
  OXR_NEW(arena, expected, count);
  OXR_NEW(arena, got, count);
  for (size_t i = 0; i < count; i++) {
    if (!isfinite(prints[i].size)) return OXR_OK;
    expected[i] = prints[i].expected;
    got[i] = prints[i].got;
    slack = fmin(slack, limit * prints[i].size);
  }
  for (size_t i = 0; i < count; i++) moved += fabs(expected[i] - got[i]) > slack;
  oxr_sort_doubles(expected, count);
  oxr_sort_doubles(got, count);
  for (size_t i = 0; i < count; i++) {
    if (fabs(expected[i] - got[i]) > slack) return OXR_OK;
    distinct += i && expected[i] - expected[i - 1] > slack;
  }
  *shuffled = distinct >= FEWEST_DISTINCT && 2 * moved > count;
  return OXR_OK;
}
