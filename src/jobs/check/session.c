/* Making the optimized session takes longer than many runs of it, and grows faster than the nodes
 * do. So the other sizes and the probes share the first one, where the budget has room for it. */
#include "data/trial.h"
#include "jobs/check/optimizer_search.h"

/* A session that is kept has its own copy of the weights, and holds on to the memory of its largest
 * run. That is several tensors at once, each a few times as large as on the first inputs. */
enum { WEIGHT_SHARE = 4, TENSOR_SHARE = 64 };

static bool has_room(const oxr_checker *checker) {
  size_t weights = 0, largest = 0, budget = checker->job->options->memory;
  for (size_t i = 0; i < checker->program->values.count; i++) {
    const oxr_value *value = &checker->program->values.items[i];
    if (value->is_fixed)
      weights += value->constant ? value->constant->size : checker->sizes[i];
    else
      largest = OXR_MAX(largest, checker->sizes[i]);
  }
  return weights <= budget / WEIGHT_SHARE && largest <= budget / TENSOR_SHARE;
}

static oxr_status keep_session(oxr_checker *checker, oxr_engine_settings settings) {
  oxr_trial trial;
  oxr_compiled *session;
  OXR_TRY(oxr_open_trial(checker->arena, checker->job, checker->program, settings, &trial));
  if (!trial.may_hold) return OXR_OK;
  trial.segment.feeds = checker->inputs.feeds;
  settings.reuse = OXR_MANY_RUNS;
  OXR_NEW(checker->arena, session, 1);
  OXR_TRY(oxr_compile(checker->job, checker->arena, &trial.segment, &settings, session));
  if (!session->attempt.outcome) checker->session = session;
  return OXR_OK;
}

oxr_status oxr_run_optimized(oxr_checker *checker, oxr_arena *arena, const oxr_feeds *feeds,
                             oxr_segment *whole, oxr_compiled *compiled) {
  const oxr_engine_settings settings = {OXR_OPTIMIZED, .list_passes = true};
  if (!checker->makes_no_session && !checker->lean && has_room(checker))
    OXR_TRY(keep_session(checker, settings));
  checker->makes_no_session = true;
  oxr_compiled *session = checker->session;
  if (!session || checker->disabled.count)
    return oxr_run_whole(checker, arena, feeds, settings, whole, compiled);
  session->segment.feeds = *feeds;
  oxr_status status = oxr_run_compiled(session, arena, feeds, checker->job->error);
  *whole = session->segment;
  *compiled = *session;
  return status;
}
