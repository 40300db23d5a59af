/* Taking a float32 model to a 16-bit type: measure, search, verify and write. */
#include "jobs/precision/narrowing.h"

#include "jobs/precision/confirming.h"
#include "jobs/precision/tracing.h"
#include "jobs/precision/wording.h"
#include "reference/reference.h"

#include <math.h>

/* The search aims this far below the bound, as other kernels round a little differently. It aims
 * lower again if the evaluator disagrees. */
static const double MARGIN = 0.9;
enum { MOST_SEARCHES = 3, MOST_PROBES_ADDED = 2 };

/* A node that loses more than so many roundings is worth a note, even if no output suffers. */
static const double NOTABLE_ROUNDINGS = 32;

static oxr_status measure_plan(oxr_narrowing *self, double *error) {
  oxr_arena arena = {0};
  oxr_model_builder builder;
  oxr_status status = oxr_mix_model(self, OXR_EMULATED, &arena, &builder);
  if (!status) status = oxr_measure_built(self->baseline, &builder, error);
  oxr_arena_free(&arena);
  return status;
}

static void keep_parts(oxr_narrowing *self, const bool *kept) {
  for (size_t i = 0; i < self->program->steps.count; i++)
    self->kept[i] = self->parts[i] >= 0 && kept[self->parts[i]];
}

static oxr_status measure_parts(void *context, const bool *kept, double *error) {
  keep_parts(context, kept);
  return measure_plan(context, error);
}

static oxr_status trace(oxr_narrowing *self, oxr_arena *arena, oxr_mixture mixture,
                        double *errors) {
  oxr_model *model;
  oxr_map partners = {0};
  OXR_TRY(oxr_build_mixed_model(self, mixture, arena, &model));
  for (int id = 0; id < (int)self->program->values.count; id++) {
    const oxr_value *value = oxr_value_at(self->program, id);
    if (value->is_live && value->producer >= 0)
      OXR_TRY(oxr_map_put(arena, &partners, value->name, id));
  }
  return oxr_trace_variant(self->baseline, model, &partners, mixture == OXR_ISOLATED, errors);
}

/* Measures the plain conversion on the samples, and ranks the parts for a search. */
static oxr_status survey(oxr_narrowing *self) {
  oxr_arena arena = {0};
  oxr_status status = trace(self, &arena, OXR_ISOLATED, self->local);
  if (!status) status = trace(self, &arena, OXR_EMULATED, self->accumulated);
  oxr_arena_free(&arena);
  OXR_TRY(status);
  OXR_TRY(oxr_rank_parts(self));
  OXR_TRY(measure_plan(self, &self->plain_error));
  self->error = self->plain_error;
  return OXR_OK;
}

/* Also keeps the parts that have a tensor with this `fit`, if the error is then at most `limit`. */
static oxr_status add_precautions(oxr_narrowing *self, bool *kept, oxr_fit fit, double limit) {
  size_t count = self->search.count;
  bool *trial, more = false;
  OXR_NEW(self->baseline->arena, trial, count);
  memcpy(trial, kept, count * sizeof *kept);
  for (int id = 0; id < (int)self->program->values.count; id++) {
    int producer = oxr_value_at(self->program, id)->producer,
        part = producer < 0 ? -1 : self->parts[producer];
    if (part >= 0 && !trial[part] && oxr_fit_of(self, id) == fit) more = trial[part] = true;
  }
  double error = INFINITY;
  if (more) OXR_TRY(measure_parts(self, trial, &error));
  if (error <= limit) {
    memcpy(kept, trial, count * sizeof *kept);
    self->error = error;
  }
  keep_parts(self, kept);
  return OXR_OK;
}

static oxr_status repair(oxr_narrowing *self, double aim) {
  oxr_search *search = &self->search;
  search->bound = aim;
  search->measure = measure_parts;
  search->context = self;
  self->narrow_kept_weights = false;
  OXR_TRY(oxr_find_fewest(self->baseline->arena, search));
  /* Also keep tensors that nearly overflow, and overflows that add some error, since other inputs
   * may make them ruin the result. */
  bool *kept;
  OXR_NEW(self->baseline->arena, kept, search->count);
  memcpy(kept, search->kept, search->count * sizeof *kept);
  self->error = search->error;
  OXR_TRY(add_precautions(self, kept, OXR_OVERFLOWS, self->error / 2));
  OXR_TRY(add_precautions(self, kept, OXR_NEARLY_OVERFLOWS, aim));
  double shares[2], error = INFINITY;
  OXR_TRY(oxr_narrow_weight_share(self, &shares[0]));
  self->narrow_kept_weights = true;
  OXR_TRY(oxr_narrow_weight_share(self, &shares[1]));
  if (shares[1] > shares[0]) OXR_TRY(measure_plan(self, &error));
  self->narrow_kept_weights = error <= aim;
  if (self->narrow_kept_weights) self->error = error;
  return OXR_OK;
}

/* Verifies the real mixed model with the evaluator, which shares no code with the emulation, and
 * writes it. */
static oxr_status verify_and_write(oxr_narrowing *self, oxr_arena *arena, double *error) {
  oxr_baseline *baseline = self->baseline;
  oxr_job_context evaluator = *baseline->job;
  oxr_model *model;
  oxr_attempt loading;
  OXR_TRY(oxr_build_mixed_model(self, OXR_REAL, arena, &model));
  OXR_TRY(oxr_open_reference(arena, evaluator.options, (oxr_reference_settings){.falls_back = true},
                             &evaluator.engine));
  OXR_TRY(oxr_measure_model(baseline, &evaluator, model, error));
  if (*error > baseline->bound) return OXR_OK;
  OXR_TRY(oxr_remarks_merge(&baseline->report->arena, &baseline->report->remarks,
                            &evaluator.engine->remarks, OXR_NO_REASON));
  OXR_TRY(oxr_load_variant(baseline, arena, model, &loading));
  if (loading.outcome && (self->to != OXR_BFLOAT16 || loading.lack != OXR_LACKS_KERNEL))
    return OXR_FAIL(baseline->job->error, OXR_INVALID,
                    "%s: not written, as the runtime refuses the mixed model: %s", baseline->path,
                    loading.cause.message);
  if (loading.outcome)
    OXR_TRY(oxr_add_remark(baseline->report, OXR_WHY_NEEDS_BFLOAT16,
                           "the written model needs a provider with bfloat16 kernels; this one "
                           "has none"));
  if (self->program->flat->model->proto.functions.count)
    OXR_TRY(oxr_add_remark(baseline->report, OXR_WHY_FUNCTIONS_INLINED,
                           "the written model has its functions inlined"));
  return oxr_write_variant(baseline, model);
}

/* Checks that the model gives the same outputs twice. No choice of nodes repairs one that does not,
 * as with a random custom operator. */
static oxr_status check_deterministic(const oxr_narrowing *self) {
  oxr_baseline *baseline = self->baseline;
  oxr_narrowing unchanged = *self;
  double error;
  OXR_NEW(baseline->arena, unchanged.kept, self->program->steps.count);
  memset(unchanged.kept, true, self->program->steps.count);
  OXR_TRY(measure_plan(&unchanged, &error));
  if (error <= MARGIN * baseline->bound) return OXR_OK;
  oxr_text text = {.arena = &baseline->report->arena};
  oxr_text_add(&text, "the float model does not repeat itself: on a second run ");
  oxr_text_output_error(&text, error);
  oxr_text_add(&text, "; export it without its random nodes");
  OXR_TRY(oxr_leave_unchecked(baseline->report, OXR_WHY_RANDOM_MODEL));
  OXR_NEED(baseline->report->summary = oxr_text_string(&text));
  return OXR_OK;
}

/* Tries the plan on all of the user's data, and with `probes` on further inputs. */
static oxr_status try_plan(oxr_narrowing *self, oxr_arena *arena, int *probes, bool *added) {
  oxr_model *model;
  double error;
  OXR_TRY(oxr_build_mixed_model(self, OXR_EMULATED, arena, &model));
  OXR_TRY(oxr_confirm_variant(self->baseline, model, &error, added));
  if (*added) return OXR_OK;
  if (self->plain_error == self->error) self->plain_error = fmax(self->plain_error, error);
  self->error = fmax(self->error, error);
  if (*probes == MOST_PROBES_ADDED) return OXR_OK;
  ++*probes;
  return oxr_probe_variant(self->baseline, model, (int64_t)2 << oxr_dtype_of(self->to)->mantissa,
                           added);
}

/* Chooses the nodes to keep, and does so again with each sample or probe that the choice fails on.
 */
static oxr_status choose(oxr_narrowing *self) {
  oxr_baseline *baseline = self->baseline;
  for (int probes = 0;;) {
    if (self->plain_error > baseline->bound) OXR_TRY(repair(self, MARGIN * oxr_aim_of(baseline)));
    oxr_arena arena = {0};
    bool added = false;
    oxr_status status = try_plan(self, &arena, &probes, &added);
    oxr_arena_free(&arena);
    if (status || !added) return status;
    memset(self->kept, false, self->program->steps.count);
    self->search = (oxr_search){0};
    /* The new sample may have reached another body. */
    OXR_TRY(oxr_assign_roles(self));
    OXR_TRY(survey(self));
  }
}

static oxr_status solve(oxr_narrowing *self) {
  oxr_baseline *baseline = self->baseline;
  OXR_TRY(choose(self));
  double aim = MARGIN * oxr_aim_of(baseline), confirmed = oxr_confirmed_error(baseline);
  if (confirmed > baseline->bound) baseline->path = NULL;
  for (int searches = 1; baseline->path; searches++) {
    oxr_arena arena = {0};
    double emulated = self->error;
    oxr_status status = verify_and_write(self, &arena, &self->error);
    oxr_arena_free(&arena);
    OXR_TRY(status);
    self->error = fmax(self->error, confirmed);
    if (self->plain_error <= baseline->bound) self->plain_error = self->error;
    if (self->error <= baseline->bound) break;
    if (searches == MOST_SEARCHES || !isfinite(self->error))
      return OXR_FAIL(
          baseline->job->error, OXR_INVALID,
          "%s: not written, as the evaluator measures an error of %.2g where the search "
          "measured %.2g%s%s",
          baseline->path, self->error, emulated, *baseline->cause.message ? "; it fails " : "",
          baseline->cause.message);
    aim = MARGIN * fmin(aim, emulated * baseline->bound / self->error);
    OXR_TRY(repair(self, aim));
    bool added = false;
    status = try_plan(self, &arena, &(int){MOST_PROBES_ADDED}, &added);
    oxr_arena_free(&arena);
    OXR_TRY(status);
    confirmed = oxr_confirmed_error(baseline);
  }
  return OXR_OK;
}

oxr_status oxr_analyze_narrowing(oxr_baseline *baseline, oxr_dtype to) {
  const oxr_program *program = &baseline->nest->whole;
  oxr_narrowing *self;
  OXR_NEW(baseline->arena, self, 1);
  *self = (oxr_narrowing){baseline, program, to};
  /* Before this, not even Cast takes bfloat16. */
  if (to == OXR_BFLOAT16 && oxr_opset_version(&program->flat->opsets, "") < 13)
    return OXR_FAIL(baseline->job->error, OXR_INVALID,
                    "%s: bfloat16 needs opset 13 or later; export it at a higher opset",
                    program->flat->model->label);
  OXR_NEW(baseline->arena, self->ranges, program->values.count);
  OXR_NEW(baseline->arena, self->local, program->values.count);
  OXR_NEW(baseline->arena, self->accumulated, program->values.count);
  OXR_NEW(baseline->arena, self->roles, program->steps.count);
  OXR_NEW(baseline->arena, self->kept, program->steps.count);
  OXR_NEW(baseline->arena, self->parts, program->steps.count);
  baseline->notable = NOTABLE_ROUNDINGS * oxr_roundoff(to);
  baseline->observe = oxr_note_range;
  baseline->restart = oxr_reset_ranges;
  baseline->context = self;
  OXR_TRY(oxr_run_baseline(baseline));
  if (!baseline->samples.count) return OXR_OK;
  OXR_TRY(oxr_reach_other_bodies(baseline));
  OXR_TRY(oxr_take_other_branches(baseline));

  OXR_TRY(oxr_assign_roles(self));
  bool convertible = false;
  for (size_t i = 0; i < program->steps.count; i++) convertible |= self->roles[i] == OXR_MAY_NARROW;
  if (!convertible) return oxr_tell_nothing_examined(self);
  OXR_TRY(survey(self));
  if (self->plain_error > baseline->bound) OXR_TRY(check_deterministic(self));
  if (oxr_is_unchecked_for(baseline->report, OXR_WHY_RANDOM_MODEL)) return OXR_OK;
  OXR_TRY(solve(self));
  return oxr_tell_outcome(self);
}
