/* oxr_sbs: sets up the two sides, compares them, and writes the reproducers. */
#include "engine/session.h"
#include "jobs/job.h"
#include "jobs/sbs/options.h"
#include "locate/models.h"
#include "locate/repro.h"
#include "reference/reference.h"

#include <onnxray/diagnose.h>

typedef struct arguments {
  const oxr_model *reference, *candidate;
  const oxr_tensor_set *inputs;
} arguments;

/* Reads the files back and compares them as a user would. */
static oxr_status verify_case(oxr_arena *arena, const oxr_locator *locator, const char *folder,
                              bool *shows) {
  const oxr_job_context *job = locator->job;
  const char *paths[OXR_CASE_FILES];
  oxr_model *models[2];
  oxr_tensor_set *inputs;
  OXR_TRY(oxr_case_paths(arena, folder, paths));
  for (int side = 0; side < 2; side++) {
    OXR_TRY(oxr_load_model_in(arena, paths[side], &models[side], job->error));
  }
  OXR_TRY(oxr_tensor_set_in(arena, &inputs));
  OXR_TRY(oxr_tensor_set_load(inputs, paths[2], NULL, job->error));
  const oxr_scope *scope;
  oxr_status status =
      oxr_compare_models(arena, locator->reference_job, job, models[0], models[1], inputs, &scope);
  *shows = !status && scope->locator->report->verdict == OXR_VERDICT_FAULT;
  return oxr_is_refusal(status) ? OXR_OK : status;
}

static oxr_status write_reproducer(const oxr_model_comparison *self, oxr_arena *arena,
                                   size_t index) {
  const oxr_job_context *job = self->locator.job;
  oxr_report *report = self->locator.report;
  oxr_finding *finding = &report->findings.items[index];
  const oxr_case *captured = self->scope->leads.items[index].repro;
  const char *folder = oxr_repro_folder(report, job->options->repro, index);
  OXR_NEED(folder);
  bool shows = false;
  if (captured) {
    OXR_TRY(oxr_write_case(arena, captured, finding, folder, &report->sources, job->error));
    OXR_TRY(verify_case(arena, &self->locator, folder, &shows));
    if (!shows) OXR_TRY(oxr_discard_case(arena, folder));
  }
  return oxr_set_repro(report, index, shows ? folder : NULL);
}

/* Replaces `*model` by the graph that the runtime makes of it. If it makes none, `*refusal` says
 * why. */
static oxr_status optimize(oxr_arena *arena, const oxr_job_context *job, const char *level,
                           const oxr_model **model, const char **refusal) {
  if (!level || oxr_equal(level, "none")) return OXR_OK;
  if (!job->engine->release || (*model)->compute)
    return OXR_FAIL(job->error, OXR_INVALID,
                    "%s: only a model that ONNX Runtime runs can be optimized", (*model)->label);
  oxr_session session;
  OXR_TRY(oxr_optimize_model(job, arena, *model,
                             oxr_equal(level, "all")     ? OXR_LEVEL_ALL
                             : oxr_equal(level, "basic") ? OXR_LEVEL_BASIC
                                                         : OXR_LEVEL_EXTENDED,
                             &session));
  if (session.graph) {
    OXR_NEED(session.graph->label = oxr_format(arena, "%s, optimized", (*model)->label));
    *model = session.graph;
    return OXR_OK;
  }
  OXR_NEED(*refusal = oxr_format(
               arena, "it does not load at the level '%s': %s\n`onnxray check` finds the cause",
               level, session.attempt.cause.message));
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
  return oxr_open_engine(arena, own, own->reference_runtime, NULL, &second->engine, job->error);
}

static const char *describe_side(oxr_arena *arena, const oxr_job_context *job, const char *level) {
  return level ? oxr_format(arena, "%s, optimizing %s", job->engine->description, level)
               : job->engine->description;
}

static oxr_status side_by_side(oxr_arena *arena, const oxr_job_context *job, const void *context,
                               oxr_report *report) {
  oxr_model_comparison self = {.locator = {.job = job,
                                           .arena = arena,
                                           .report = report,
                                           .wants_cases = job->options->repro != NULL}};
  oxr_job_context second = *job;
  const oxr_options *options = job->options;
  const arguments *given = context;
  arguments own = *given;
  const char *level = option(job, "optimize"), *reference_level = option(job, "reference-optimize");
  bool same = (oxr_equal(options->runtime, "ref") == oxr_equal(options->reference_runtime, "ref") &&
               !option(job, "reference-provider") && !option(job, "reference-ort-lib")) ||
              given->reference->compute;
  self.locator.reference_job = same ? job : &second;
  if (!same) OXR_TRY(open_reference_job(arena, job, &second));
  if (!same || level || reference_level) {
    const char *ours = describe_side(arena, job, level),
               *theirs = describe_side(arena, &second, reference_level);
    OXR_NEED(ours && theirs &&
             (report->runtime = oxr_format(&report->arena, "%s, against %s", ours, theirs)));
  }
  OXR_TRY(optimize(arena, &second, reference_level, &own.reference, &self.refusal));
  if (self.refusal)
    return OXR_FAIL(job->error, OXR_INVALID, "%s: as the reference, %.*s", given->reference->label,
                    (int)strcspn(self.refusal, "\n"), self.refusal);
  OXR_TRY(optimize(arena, job, level, &own.candidate, &self.refusal));
  if (self.refusal) OXR_NEED(self.refusal = oxr_keep(report, self.refusal));
  self.blames_reference = own.candidate != given->candidate && own.reference == given->candidate;
  oxr_status status = oxr_run_comparison(&self, own.reference, own.candidate, own.inputs);
  if (!status)
    OXR_EACH (remark, second.engine->remarks) OXR_TRY(oxr_add_remark(report, *remark));
  for (size_t i = 0; !status && self.locator.wants_cases && i < report->findings.count &&
                     report->findings.items[i].is_fault;
       i++) {
    oxr_arena scratch = {0};
    status = write_reproducer(&self, &scratch, i);
    oxr_arena_free(&scratch);
  }
  return status;
}

oxr_status oxr_sbs(const oxr_model *reference, const oxr_model *candidate,
                   const oxr_tensor_set *inputs, const oxr_options *options, oxr_report **report,
                   oxr_error *error) {
  oxr_options own = *oxr_options_or_default(options);
  if (!own.fallback && (oxr_equal(own.runtime, "ref") || oxr_equal(own.reference_runtime, "ref")))
    own.fallback = "onnxruntime";
  return oxr_do_job(side_by_side, &(arguments){reference, candidate, inputs},
                    (oxr_job_inputs){{reference, candidate}, &inputs, 1}, &own, report, error);
}
