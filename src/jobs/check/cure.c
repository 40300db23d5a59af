/* Finds the passes to disable, and writes the advice on how. */
#include "jobs/check/optimizer_search.h"

/* Lists the passes to try, the likeliest first, in the reducer's arena. A model that fails to
 * compile may not reach every pass, so the full list comes from compiling an empty model. */
static oxr_status list_suspects(const oxr_optimizer_search *search, oxr_arena *scratch,
                                const oxr_part *part, oxr_names *suspects) {
  const oxr_job_context *job = search->checker->job;
  const oxr_engine_settings listing = {OXR_OPTIMIZED, OXR_NO_RUN, .list_passes = true};
  oxr_segment empty = {.program = part->segment.program};
  oxr_compiled faulty, trivial;
  if (!oxr_engine_has(job->engine, OXR_CAN_DISABLE_PASSES)) return OXR_OK;
  OXR_PUSH(scratch, empty.feeds, (oxr_feed){part->segment.wanted.items[0], part->plain[0]});
  OXR_TRY(oxr_compile(job, scratch, &part->segment, &listing, &faulty));
  OXR_TRY(oxr_compile(job, scratch, &empty, &listing, &trivial));
  oxr_names offered = {faulty.offered_passes.items, faulty.offered_passes.count};
  OXR_EACH (name, trivial.offered_passes) OXR_TRY(oxr_names_add_once(scratch, &offered, *name));
  return job->engine->optimizer->rank_passes(search->reducer.arena, &faulty, &offered, suspects);
}

typedef struct curing {
  const oxr_optimizer_search *search;
  const oxr_part *part;
  oxr_names suspects;
} curing;

static oxr_status name_passes(const curing *self, oxr_arena *arena, const oxr_ids *chosen,
                              oxr_names *passes) {
  OXR_EACH (position, *chosen) OXR_PUSH(arena, *passes, self->suspects.items[*position]);
  return OXR_OK;
}

static oxr_status is_cured(void *context, oxr_arena *scratch, const oxr_ids *chosen, bool *cured) {
  const curing *self = context;
  oxr_names passes = {0};
  bool shows;
  OXR_TRY(name_passes(self, scratch, chosen, &passes));
  OXR_TRY(oxr_part_shows(self->search, self->part, NULL, passes, &shows));
  *cured = !shows;
  return OXR_OK;
}

/* Tries disabling each suspect alone. Failing that, disables all and enables as many again as it
 * can. */
static oxr_status find_passes(curing *self, oxr_names *passes) {
  oxr_arena *arena = self->search->reducer.arena;
  oxr_ids all = {0};
  bool cured = false;
  for (int i = 0; i < (int)self->suspects.count; i++) {
    const oxr_ids one = {&i, 1};
    OXR_TRY(is_cured(self, arena, &one, &cured));
    if (cured) return name_passes(self, arena, &one, passes);
    OXR_PUSH(arena, all, i);
  }
  if (all.count) OXR_TRY(is_cured(self, arena, &all, &cured));
  if (!cured) return OXR_OK;
  OXR_TRY(oxr_shrink_list(&all, is_cured, self));
  return name_passes(self, arena, &all, passes);
}

oxr_status oxr_find_cure(const oxr_optimizer_search *search, const oxr_part *part, oxr_cure *cure) {
  oxr_arena scratch = {0};
  curing self = {search, part};
  oxr_status status = list_suspects(search, &scratch, part, &self.suspects);
  oxr_arena_free(&scratch);
  OXR_TRY(status);
  *cure = (oxr_cure){0};
  OXR_TRY(find_passes(&self, &cure->passes));
  const char *const *levels = search->checker->job->engine->optimizer->levels;
  for (bool shows = !cure->passes.count; shows && levels[1];) {
    cure->level = *++levels;
    OXR_TRY(oxr_part_shows(search, part, cure->level, (oxr_names){0}, &shows));
  }
  return OXR_OK;
}

oxr_status oxr_add_cure(oxr_checker *checker, oxr_draft_finding *finding, const oxr_cure *cure) {
  OXR_EACH (name, cure->passes) {
    OXR_TRY(oxr_names_add_once(checker->arena, &finding->optimizers, *name));
    OXR_TRY(oxr_names_add_once(checker->arena, &checker->disabled, *name));
  }
  if (cure->passes.count) return OXR_OK;
  checker->incurable = true;
  finding->optimizers.count = 0;
  oxr_text text = {.arena = checker->arena};
  oxr_text_add(
      &text, "\nno set of optimizers was found whose disabling cures it, but a lower level does:");
  checker->job->engine->optimizer->text_level(&text, cure->level);
  OXR_NEED(finding->advice = oxr_text_string(&text));
  return OXR_OK;
}

oxr_status oxr_join_cures(oxr_checker *checker) {
  size_t cured = 0;
  OXR_EACH (finding, checker->findings) {
    if (!finding->optimizers.count) continue;
    oxr_text text = {.arena = checker->arena};
    OXR_EACH (name, finding->optimizers)
      oxr_text_add(&text, "%s%s", text.size ? " and " : "\ndisabling ", *name);
    oxr_text_add(&text, " cures it:");
    checker->job->engine->optimizer->text_disabling(&text, &checker->disabled);
    OXR_NEED(finding->advice = oxr_text_string(&text));
    cured++;
  }
  if (cured < 2) return OXR_OK;
  return oxr_add_remark(checker->report, OXR_WHY_JOINED_CURES,
                        "the setting holds one list, so each line above has the cures of all the "
                        "faults; paste one of them");
}
