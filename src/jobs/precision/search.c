#include "jobs/precision/search.h"

#include <math.h>
#include <string.h>

/* Each trial runs the whole model. Up to FEW parts are tried one by one; more are split into eight
 * runs, which are then halved. */
enum { MOST_TRIALS = 160, FEW = 32, FIRST_RUNS = 8 };

static oxr_status try_first(oxr_search *self, bool *trial, size_t count, bool *enough) {
  double error;
  for (size_t i = 0; i < self->count; i++) trial[i] = i < count;
  self->trials++;
  OXR_TRY(self->measure(self->context, trial, &error));
  *enough = error <= self->bound;
  if (!*enough && count < self->count) return OXR_OK;
  memcpy(self->kept, trial, self->count * sizeof *trial);
  self->error = error;
  return OXR_OK;
}

static oxr_status find_prefix(oxr_search *self, bool *trial) {
  size_t low = 0, high = OXR_MIN(OXR_MAX(self->first_guess, 1), self->count);
  bool enough;
  for (size_t more = 1;; more *= 4) {
    OXR_TRY(try_first(self, trial, high, &enough));
    if (enough || high == self->count) break;
    low = high;
    high = OXR_MIN(high + more, self->count);
  }
  if (!enough || !low) return OXR_OK;
  while (high - low > 1) {
    size_t middle = (low + high) / 2;
    OXR_TRY(try_first(self, trial, middle, &enough));
    *(enough ? &high : &low) = middle;
  }
  return OXR_OK;
}

/* Tries to drop each run of `length` kept parts. Single parts go from the least likely, and longer
 * runs in model order, since whole regions tend to matter or not. */
static oxr_status release_runs(oxr_search *self, bool *trial, size_t length, size_t *kept) {
  for (size_t end = self->count; end > 0;) {
    size_t released = 0, last = 0;
    memcpy(trial, self->kept, self->count * sizeof *trial);
    for (; end > 0 && released < length; end--) {
      size_t part = length > 1 && self->by_depth ? (size_t)self->by_depth[end - 1] : end - 1;
      if (!trial[part]) continue;
      trial[last = part] = false;
      released++;
    }
    if (!released || released == *kept) continue;
    self->exhausted = self->trials++ >= MOST_TRIALS;
    if (self->exhausted) break;
    double error;
    OXR_TRY(self->measure(self->context, trial, &error));
    if (released == 1) self->without[last] = error;
    if (error > self->bound) continue;
    memcpy(self->kept, trial, self->count * sizeof *trial);
    self->error = error;
    *kept -= released;
  }
  return OXR_OK;
}

oxr_status oxr_find_fewest(oxr_arena *arena, oxr_search *self) {
  bool *trial;
  OXR_NEW(arena, trial, self->count);
  OXR_NEW(arena, self->kept, self->count);
  OXR_NEW(arena, self->without, self->count);
  self->trials = 0;
  self->exhausted = false;
  OXR_TRY(find_prefix(self, trial));
  size_t kept = 0;
  for (size_t i = 0; i < self->count; i++) {
    kept += self->kept[i];
    self->without[i] = NAN;
  }
  if (self->error > self->bound) return OXR_OK;
  for (size_t length = kept > FEW ? kept / FIRST_RUNS : 1; length && !self->exhausted;) {
    size_t before = kept;
    OXR_TRY(release_runs(self, trial, length, &kept));
    /* If no run could be dropped, shorter ones seldom can, so skip to single parts, which must be
     * tried anyway. */
    length = length > 1 && (kept == before || kept <= FEW) && self->trials + kept <= MOST_TRIALS
                 ? 1
                 : length / 2;
  }
  return OXR_OK;
}
