/* The stages in their order, on one input. */
#include "findings/page_data.h"
#include "jobs/check/checker.h"
#include "locate/black_box/deployed.h"
#include "reference/reference.h"
#include "rewrite/edit.h"

/* Builds the model's program. An invalid graph or missing weights are a finding, not an error. */
static oxr_status open_program(oxr_checker *self, const oxr_model *model) {
  oxr_program *program;
  oxr_error *error = self->job->error;
  oxr_status status = oxr_program_of_model(self->arena, model, &program, error);
  if (!status) self->program = program;
  if (status != OXR_INVALID && status != OXR_IO) return status;
  size_t label = strlen(model->label);
  oxr_text text = {.arena = self->arena};
  oxr_text_add(&text, "%s",
               error->message + (strncmp(error->message, model->label, label) ? 0 : label + 2));
  oxr_draft_finding *finding;
  OXR_TRY(oxr_add_to_stage(self, OXR_FILE, true, OXR_WHY_UNREADABLE_GRAPH, NULL, &text, &finding));
  OXR_TRY(oxr_blame_miswired(self, model, finding));
  return oxr_end_stage(self, OXR_FILE, OXR_DONE, "the graph or its weights cannot be read");
}

static oxr_status run_stages(oxr_checker *self) {
  if (!self->program->outputs.count) {
    oxr_text text = {.arena = self->arena};
    oxr_text_add(&text, "the graph has no outputs");
    OXR_TRY(oxr_add_to_stage(self, OXR_FILE, true, OXR_WHY_NO_OUTPUTS, NULL, &text, NULL));
    return oxr_end_stage(self, OXR_FILE, OXR_DONE, "it computes nothing");
  }
  OXR_TRY(oxr_check_file(self));
  OXR_TRY(oxr_check_that_it_runs(self));
  if (!self->plain) return OXR_OK;
  OXR_TRY(oxr_survey_model(self));
  if (self->plain->failures.count) return OXR_OK;
  if (!self->target.engine) OXR_TRY(oxr_check_optimizers(self));
  OXR_TRY(oxr_check_shapes(self));
  if (self->target.engine) OXR_TRY(oxr_check_black_box(self, true));
  OXR_TRY(oxr_probe_model(self));
  return oxr_join_cures(self);
}

static bool has_run(const oxr_checker *self) { return self->plain && !self->plain->failures.count; }

/* Where the reference cannot run the model, that says nothing of the target, and the evaluator
 * takes its place. The model itself is to blame only if that fails too. */
static oxr_status run_stages_on_target(oxr_checker *self, const oxr_job_context *target) {
  self->target = *target;
  OXR_TRY(oxr_open_stand_in(self->arena, target, self->program, &self->job));
  const oxr_checker fresh = *self;
  const oxr_report before = *self->report;
  OXR_TRY(run_stages(self));
  if (has_run(self) || !self->program->outputs.count) return OXR_OK;
  const oxr_checker first = *self;
  const oxr_report aside = oxr_set_report_aside(self->report);
  self->report->assumptions = before.assumptions;
  *self = fresh;
  self->job = &self->evaluator;
  oxr_status status = run_stages(self);
  if (!status && has_run(self)) return OXR_OK;
  if (!oxr_is_refusal(status)) OXR_TRY(status);
  *self = first;
  oxr_put_report_back(self->report, &aside);
  OXR_EACH (finding, self->findings) finding->is_fault &= status != OXR_UNAVAILABLE;
  return oxr_add_remark(self->report, OXR_WHY_REFERENCE_FAILS,
                        oxr_format(self->arena,
                                   "that is in %s; with no reference, %s was not tried",
                                   self->job->engine->description, target->engine->description));
}

oxr_status oxr_run_stages(oxr_arena *arena, const oxr_job_context *job, const oxr_model *model,
                          const oxr_tensor_set *inputs, bool is_reproducer, oxr_report *report,
                          oxr_checker *self) {
  *self = (oxr_checker){.arena = arena,
                        .job = job,
                        .evaluator = *job,
                        .report = report,
                        .is_reproducer = is_reproducer,
                        .inputs.given = inputs};
  report->type = OXR_CHECK_REPORT;
  if (!report->runtime) report->runtime = job->engine->description;
  OXR_TRY(oxr_open_reference(arena, job->options, (oxr_reference_settings){0},
                             &self->evaluator.engine));
  OXR_TRY(open_program(self, model));
  if (self->program)
    OXR_TRY(oxr_engine_has(job->engine, OXR_IS_BLACK_BOX) ? run_stages_on_target(self, job)
                                                          : run_stages(self));
  OXR_EACH (finding, self->findings)
    if (self->plain && (!self->inputs.given || self->inputs.is_prepared))
      OXR_TRY(oxr_keep_witness(job, arena, self->program, &self->inputs.feeds, finding));
  /* Skip the remarks on random nodes, which the kernels stage counts itself. */
  OXR_TRY(oxr_remarks_merge(&report->arena, &report->remarks, &self->evaluator.engine->remarks,
                            OXR_WHY_RANDOM));
  return oxr_conclude(self);
}

static oxr_status offer_fix(const oxr_checker *self) {
  size_t faults = oxr_count_faults(self->report), curable = 0;
  OXR_EACH (finding, self->findings) curable += finding->is_fault && oxr_has_rewrite_for(finding);
  if (!curable) return OXR_OK;
  const char *which = curable < faults ? oxr_format(self->arena, "%zu of these faults", curable)
                      : faults > 1     ? "these faults"
                                       : "this fault";
  OXR_NEED(which);
  return oxr_add_remark(
      self->report, OXR_WHY_FIX_MAY_HELP,
      oxr_format(self->arena, "`onnxray fix` has rewrites to try for %s, and proves its result",
                 which));
}

oxr_status oxr_check_into(oxr_arena *arena, const oxr_job_context *job, const oxr_model *model,
                          const oxr_tensor_set *inputs, bool is_reproducer, oxr_report *report) {
  oxr_checker self;
  OXR_TRY(oxr_run_stages(arena, job, model, inputs, is_reproducer, report, &self));
  OXR_TRY(offer_fix(&self));
  if (self.program) OXR_TRY(oxr_add_neighbours(report, model));
  return oxr_write_reproducers(job, report, &self.findings, oxr_check_reproducer, job);
}

oxr_status oxr_check_reproducer(const void *context, oxr_arena *arena, const oxr_model *reference,
                                const oxr_model *model, const oxr_tensor_set *inputs, bool *shows) {
  (void)reference;
  oxr_job_context job = *(const oxr_job_context *)context;
  oxr_options options = *job.options;
  oxr_report *report;
  options.repro = NULL;
  options.dims.count = 0;
  options.probes = 0;
  job.options = &options;
  OXR_TRY(oxr_report_in(arena, &report));
  OXR_TRY(oxr_check_into(arena, &job, model, inputs, true, report));
  *shows = report->verdict == OXR_VERDICT_FAULT;
  return OXR_OK;
}
