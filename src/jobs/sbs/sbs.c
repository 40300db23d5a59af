/* oxr_sbs: sets up the two sides and the user's data, and has them compared. */
#include "engine/loading.h"
#include "engine/registry.h"
#include "jobs/job.h"
#include "jobs/sbs/options.h"
#include "jobs/sbs/sides.h"
#include "locate/black_box/deployed.h"
#include "score/bounds.h"

#include <onnxray/diagnose.h>

#include <float.h>

typedef struct arguments {
  const oxr_model *reference, *candidate;
  const oxr_tensor_set *inputs;
} arguments;

/* Replaces `*model` by the graph that the runtime makes of it. If it makes none, `*refusal` says
 * why. */
static oxr_status optimize(oxr_arena *arena, const oxr_job_context *job, const char *level,
                           const oxr_model **model, const char **refusal) {
  if (!level || oxr_equal(level, "none")) return OXR_OK;
  if (!oxr_engine_has(job->engine, OXR_CAN_SAVE_GRAPH) || (*model)->compute || (*model)->is_opaque)
    return OXR_FAIL(job->error, OXR_INVALID,
                    "%s: its runtime has no graph optimizations to compare", (*model)->label);
  oxr_compiled compiled;
  OXR_TRY(oxr_optimize_model(job, arena, *model, level, &compiled));
  if (compiled.graph) {
    OXR_NEED(compiled.graph->label = oxr_format(arena, "%s, optimized", (*model)->label));
    *model = compiled.graph;
    return OXR_OK;
  }
  OXR_NEED(*refusal = oxr_format(
               arena, "it does not load at the level '%s': %s\n`onnxray check` finds the cause",
               level, compiled.attempt.cause.message));
  return OXR_OK;
}

static const char *option(const oxr_job_context *job, const char *name) {
  return oxr_get_option(job->options, &oxr_sbs_command, name).text;
}

static oxr_status open_reference_job(oxr_arena *arena, const oxr_job_context *job,
                                     oxr_job_context *second) {
  oxr_options *own;
  OXR_NEW(arena, own, 1);
  *own = *job->options;
  const char *provider = option(job, "reference-provider");
  const char *library = option(job, "reference-ort-lib");
  if (provider) own->provider = provider;
  if (library) own->ort_library = library;
  second->options = own;
  return oxr_open_engine(arena, own, own->reference_runtime, &second->engine, job->error);
}

static const char *describe_side(oxr_arena *arena, const oxr_job_context *job, const char *level) {
  return level ? oxr_format(arena, "%s, optimizing %s", job->engine->description, level)
               : job->engine->description;
}

static oxr_status judge_answers(const oxr_sbs_job *self) {
  oxr_report *report = self->data.report;
  if (self->data.has_inputs) OXR_TRY(oxr_judge_collapse(&self->board, report));
  OXR_TRY(oxr_judge_bounds(&self->board, report, &(bool){false}));
  if (self->board.job->options->bounds.count && report->verdict == OXR_VERDICT_OK)
    OXR_NEED(report->summary =
                 oxr_format(&report->arena, "%s; every --bound holds", report->summary));
  return OXR_OK;
}

static oxr_status compare(const oxr_model_comparison *sides, oxr_mode mode,
                          const oxr_tensor_set *inputs) {
  const oxr_locator *locator = &sides->locator;
  oxr_arena *arena = locator->arena;
  oxr_sbs_job *self;
  OXR_NEW(arena, self, 1);
  *self = (oxr_sbs_job){*sides,
                        {arena, locator->reference_job, locator->report, sides->reference,
                         sides->candidate, "comparing samples", true},
                        {arena, locator->target ? locator->target : locator->job, sides->reference,
                         sides->candidate, sides->reference->outputs},
                        mode};
  oxr_scoreboard *board = &self->board;
  OXR_TRY(oxr_match_interface(arena, sides->reference, &board->values, sides->candidate,
                              &sides->candidate->outputs, &board->partners));
  OXR_TRY(oxr_check_bounds(board));
  OXR_TRY(oxr_open_data_set(&self->data, &inputs, 1));
  bool sees_nodes = !oxr_has_data(&locator->job->options->expected) &&
                    !sides->reference->flat->model->is_opaque &&
                    !sides->candidate->flat->model->is_opaque;
  oxr_status status = sees_nodes ? oxr_compare_nodes(self) : oxr_compare_outputs(self);
  if (!status) status = judge_answers(self);
  return oxr_close_data_set(&self->data, status);
}

static oxr_status compare_on(oxr_arena *arena, const oxr_job_context *job,
                             const oxr_job_context *target, const arguments *given,
                             oxr_report *report) {
  oxr_model_comparison self = {
      .locator = {.job = job, .arena = arena, .report = report, .target = target}};
  oxr_job_context second = *job;
  const oxr_options *options = job->options;
  arguments own = *given;
  const char *level = option(job, "optimize"), *reference_level = option(job, "reference-optimize");
  bool same =
      (oxr_equal(oxr_engine_name(options->runtime), oxr_engine_name(options->reference_runtime)) &&
       !option(job, "reference-provider") && !option(job, "reference-ort-lib")) ||
      given->reference->compute;
  self.locator.reference_job = same ? job : &second;
  self.locator.skips_deployment = level != NULL;
  if (!same) OXR_TRY(open_reference_job(arena, job, &second));
  if (!same || level || reference_level || (target && !oxr_has_data(&options->expected))) {
    const char *ours = describe_side(arena, target ? target : job, level),
               *theirs = describe_side(arena, &second, reference_level);
    OXR_NEED(ours && theirs &&
             (report->runtime = oxr_format(&report->arena, "%s, against %s", ours, theirs)));
  }
  OXR_TRY(optimize(arena, &second, reference_level, &own.reference, &self.refusal));
  if (self.refusal)
    return OXR_FAIL(job->error, OXR_INVALID, "%s: as the reference, %.*s", given->reference->label,
                    (int)strcspn(self.refusal, "\n"), self.refusal);
  OXR_TRY(optimize(arena, target ? target : job, level, &own.candidate, &self.refusal));
  if (self.refusal) OXR_NEED(self.refusal = oxr_keep(report, self.refusal));
  self.blames_reference = own.candidate != given->candidate && own.reference == given->candidate;
  OXR_TRY(oxr_program_of_model(arena, own.candidate, &self.candidate, job->error));
  bool has_recording = oxr_has_data(&options->expected);
  self.reference = self.candidate;
  if (!has_recording)
    OXR_TRY(oxr_program_of_model(arena, own.reference, &self.reference, job->error));
  OXR_TRY(compare(&self, level || reference_level ? OXR_UNOPTIMIZED : OXR_OPTIMIZED, own.inputs));
  return oxr_remarks_merge(&report->arena, &report->remarks, &second.engine->remarks,
                           OXR_NO_REASON);
}

static oxr_status side_by_side(oxr_arena *arena, const oxr_job_context *job, const void *context,
                               oxr_report *report) {
  const arguments *given = context;
  const oxr_job_context *stand_in;
  oxr_program *program = NULL;
  if (!oxr_engine_has(job->engine, OXR_IS_BLACK_BOX))
    return compare_on(arena, job, NULL, given, report);
  if (!given->candidate->is_opaque)
    OXR_TRY(oxr_program_of_model(arena, given->candidate, &program, job->error));
  OXR_TRY(oxr_open_stand_in(arena, job, program, &stand_in));
  return compare_on(arena, stand_in, job, given, report);
}

oxr_status oxr_sbs(const oxr_model *reference, const oxr_model *candidate,
                   const oxr_tensor_set *inputs, const oxr_options *options, oxr_report **report,
                   oxr_error *error) {
  oxr_options own = *oxr_options_or_default(options);
  if (!own.fallback && (oxr_equal(own.runtime, "ref") || oxr_equal(own.reference_runtime, "ref")))
    own.fallback = "onnxruntime";
  /* Bounds on the answers take the place of the default one on the error. */
  if (own.bounds.count && own.max_error == 0) own.max_error = DBL_MAX;
  bool has_recording = oxr_has_data(&own.expected);
  *report = NULL;
  if (!reference) reference = candidate;
  if (has_recording && reference != candidate)
    return OXR_FAIL(error, OXR_INVALID, "expected is the reference, so sbs takes one model");
  return oxr_do_job(side_by_side, &(arguments){reference, candidate, inputs},
                    (oxr_job_inputs){{reference, candidate}, &inputs, 1, true}, &own, report,
                    error);
}
