/* Tests an edit: on the few nodes of its fault, and on the whole model. */
#include "jobs/fix/fixer.h"

#include <onnxray/diagnose.h>

static int counterpart(const oxr_program *edited, const oxr_segment *part, int value) {
  return oxr_map_get(&edited->by_name, oxr_value_at(part->program, value)->name);
}

static bool reads(const oxr_segment *segment, int value) {
  OXR_EACH (step, segment->steps)
    if (oxr_ids_find(&segment->program->steps.items[*step].inputs, value) >= 0) return true;
  return false;
}

/* Makes the segments with the same ends in both models. A result that is gone is left out. */
static oxr_status match_ends(oxr_arena *arena, const oxr_program *edited, const oxr_segment *part,
                             oxr_segment *before, oxr_segment *after) {
  *before = *part;
  before->wanted = (oxr_ids){0};
  *after = (oxr_segment){edited};
  OXR_EACH (value, part->wanted) {
    int own = counterpart(edited, part, *value);
    if (!oxr_producer(edited, own)) continue;
    OXR_PUSH(arena, before->wanted, *value);
    OXR_PUSH(arena, after->wanted, own);
  }
  OXR_EACH (feed, part->feeds) {
    int own = counterpart(edited, part, feed->value);
    if (own >= 0) OXR_PUSH(arena, after->feeds, (oxr_feed){own, feed->tensor, feed->is_constant});
  }
  OXR_TRY(oxr_choose_steps(arena, after));
  size_t kept = 0;
  OXR_EACH (feed, after->feeds)
    if (reads(after, feed->value)) after->feeds.items[kept++] = *feed;
  after->feeds.count = kept;
  return OXR_OK;
}

static bool is_right(const oxr_segment_ruling *judged) {
  return judged->ruling.grade <= OXR_EXPECTED_LOSS;
}

static oxr_status is_unchanged(const oxr_fixer *self, oxr_arena *arena, const oxr_segment *before,
                               const oxr_segment *after, bool *is_same) {
  oxr_attempt attempt;
  oxr_segment_ruling judged;
  const char *obstacle;
  *is_same = false;
  OXR_TRY(oxr_evaluate_segment(&self->evaluator, arena, after, &attempt, &obstacle));
  if (obstacle) return OXR_OK;
  OXR_TRY(oxr_ask_evaluator(&self->evaluator, arena, before, attempt.results, &judged));
  *is_same = is_right(&judged);
  return OXR_OK;
}

static oxr_status is_right_in(const oxr_fixer *self, oxr_arena *arena, const oxr_segment *segment,
                              oxr_mode mode, bool *works) {
  oxr_job_context engine = *self->job;
  oxr_attempt attempt;
  oxr_segment_ruling judged;
  engine.mode = mode;
  OXR_TRY(oxr_run_segment(&engine, arena, segment, 0, &attempt));
  *works = !attempt.outcome;
  /* A default of lower precision need only run. */
  if (!*works || (mode == OXR_OPTIMIZED && !oxr_blank(engine.engine->exact_setting))) return OXR_OK;
  OXR_TRY(oxr_ask_evaluator(&self->evaluator, arena, segment, attempt.results, &judged));
  OXR_TRY(oxr_excuse_inner_rounding(&self->evaluator, &engine, arena, segment, attempt.results,
                                    &judged));
  *works = is_right(&judged);
  return OXR_OK;
}

oxr_status oxr_try_on_reproducer(const oxr_fixer *self, oxr_arena *arena, const oxr_model *edited,
                                 const oxr_segment *part, bool *works) {
  const oxr_engine *engine = self->job->engine;
  oxr_program *program;
  oxr_segment before, after;
  OXR_TRY(oxr_program_of_model(arena, edited, &program, self->job->error));
  OXR_TRY(match_ends(arena, program, part, &before, &after));
  *works = true;
  if (!after.wanted.count) return OXR_OK;
  OXR_TRY(is_unchanged(self, arena, &before, &after, works));
  after.sized = oxr_engine_has(engine, OXR_IS_BLACK_BOX);
  if (*works && !oxr_blank(engine->exact_setting))
    OXR_TRY(is_right_in(self, arena, &after, OXR_UNOPTIMIZED, works));
  return *works ? is_right_in(self, arena, &after, OXR_OPTIMIZED, works) : OXR_OK;
}

static void free_report(void *report) { oxr_report_free(report); }

oxr_status oxr_compare_exactly(const oxr_fixer *self, oxr_arena *arena, const oxr_model *before,
                               const oxr_model *after, const oxr_tensor_set *inputs, bool probes,
                               const oxr_report **report) {
  oxr_options options = *self->evaluator.options;
  oxr_report *made;
  options.runtime = options.reference_runtime = "ref";
  if (!probes) options.probes = 0;
  if (inputs) options.dims.count = 0;
  OXR_TRY(oxr_sbs(before, after, inputs, &options, &made, self->job->error));
  *report = made;
  return oxr_defer(arena, free_report, made);
}
