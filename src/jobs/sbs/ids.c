/* There are only so many ids, so a region that reads nothing else can be tried on them all. */
#include "data/uses.h"
#include "jobs/sbs/probing.h"

enum { MOST_REGIONS = 4, MOST_CHUNKS = 8, CHUNK_SHARE = 32 };

/* Returns the position of the one feed that both sides of the region read, if it holds ids; or -1.
 */
static int only_ids(const oxr_scope *scope, const oxr_prober *prober,
                    const oxr_node_comparison *region) {
  const oxr_program *reference = scope->reference.program;
  int input = -1;
  for (size_t side = 0; side < 2; side++)
    OXR_EACH (value, side ? region->candidate.boundary : region->reference.boundary) {
      int own = side ? scope->links[*value].partner : *value;
      if (own >= 0 && oxr_value_at(reference, own)->is_fixed) continue;
      if (own < 0 || (input >= 0 && own != input)) return -1;
      input = own;
    }
  const oxr_feeds *feeds = &prober->start->feeds;
  for (size_t i = 0; input >= 0 && i < feeds->count; i++)
    if (feeds->items[i].value == oxr_source_of(reference, input) &&
        prober->domains[i].kind == OXR_IDS)
      return (int)i;
  return -1;
}

/* Runs both sides on one row of `count` ids. `*id` gets the one that differs most, or -1. */
static oxr_status try_chunk(oxr_arena *arena, const oxr_scope *scope,
                            const oxr_node_comparison *region, size_t first, size_t count,
                            double *id) {
  oxr_execution *run;
  oxr_tensor **values;
  const oxr_program *reference = scope->reference.program;
  const oxr_tensor *expected, *got;
  OXR_TRY(oxr_fetch_boundary(arena, scope, region, &run));
  OXR_NEW(arena, values, reference->values.count);
  memcpy(values, run->values, reference->values.count * sizeof *values);
  OXR_EACH (value, region->candidate.boundary) {
    int input = scope->links[*value].partner;
    const oxr_tensor *old = values[input];
    if (oxr_value_at(reference, input)->is_fixed || !old || !old->rank) continue;
    int64_t dims[OXR_MAX_RANK];
    for (size_t axis = 0; axis < old->rank; axis++)
      dims[axis] = axis + 1 < old->rank ? 1 : (int64_t)count;
    OXR_TRY(oxr_tensor_keep(arena, values[input] =
                                       oxr_tensor_new(old->dtype, (oxr_shape){old->rank, dims})));
    for (size_t i = 0; i < count; i++)
      oxr_encode(old->dtype, values[input]->data, i, 1, &(double){(double)(first + i)});
  }
  const oxr_push none = {-1, 1};
  OXR_TRY(oxr_run_region(arena, scope, region, OXR_REFERENCE_SIDE, values, none, region->partner,
                         &expected));
  OXR_TRY(
      oxr_run_region(arena, scope, region, OXR_CANDIDATE_SIDE, values, none, region->value, &got));
  *id = -1;
  if (!expected || !got || !oxr_comparable(expected, got) || got->count < count) return OXR_OK;
  oxr_comparison sums = oxr_compare(expected, got, OXR_FOR_JUDGEMENT);
  size_t position = sums.worst / (got->count / count);
  if (oxr_is_float(got->dtype) ? oxr_peak_error(&sums) > OXR_BEYOND_ROUNDING
                               : sums.largest_difference > 0)
    *id = (double)(first + position);
  return OXR_OK;
}

static oxr_status try_region(const oxr_scope *scope, oxr_prober *prober,
                             const oxr_node_comparison *region, size_t feed) {
  size_t ids = (size_t)prober->domains[feed].largest + 1,
         bytes = scope->links[region->value].natural.size /
                 prober->start->feeds.items[feed].tensor->count,
         chunk = prober->job->options->memory / CHUNK_SHARE / OXR_MAX(bytes, sizeof(int64_t));
  double id = -1;
  for (size_t first = 0; first < OXR_MIN(ids, MOST_CHUNKS * chunk) && id < 0; first += chunk) {
    oxr_arena scratch = {0};
    oxr_status status = try_chunk(&scratch, scope, region, first, OXR_MIN(chunk, ids - first), &id);
    oxr_arena_free(&scratch);
    OXR_TRY(status);
  }
  return id < 0 ? OXR_OK : oxr_aim_ids_at(prober, id);
}

oxr_status oxr_try_every_id(const oxr_scope *scope, const oxr_proof *proof, oxr_prober *prober) {
  const oxr_program *program = scope->candidate.program;
  size_t regions = 0;
  OXR_EACH (step, program->steps) {
    int value = step->outputs.count ? step->outputs.items[0] : -1;
    const oxr_node_comparison *region = value < 0 ? NULL : scope->links[value].comparison;
    if (!region || !step->is_live || region->status != OXR_AGREES ||
        proof->steps[OXR_CANDIDATE_SIDE][step - program->steps.items])
      continue;
    int feed = only_ids(scope, prober, region);
    if (feed >= 0 &&
        scope->links[value].natural.count >= prober->start->feeds.items[feed].tensor->count &&
        regions++ < MOST_REGIONS)
      OXR_TRY(try_region(scope, prober, region, (size_t)feed));
  }
  return OXR_OK;
}
