/* Comparing two whole models: their interfaces, and the locator between them. */
#include "locate/models.h"

#include "engine/loading.h"
#include "locate/deployment.h"
#include "locate/rows.h"
#include "locate/verdict.h"
#include "model/describe.h"
#include "tensor/describe.h"

static oxr_status try_feeds(void *context, oxr_arena *arena, const oxr_feeds *feeds,
                            bool *suitable) {
  oxr_model_comparison *self = context;
  OXR_TRY(oxr_scope_new(arena, &self->locator, self->reference, self->candidate, &self->scope));
  self->scope->reference.feeds = *feeds;
  OXR_TRY(oxr_run_reference(self->scope));
  const oxr_execution *run = self->scope->reference.run;
  *suitable = true;
  OXR_EACH (failure, run->failures) *suitable &= failure->outcome == OXR_REFUSED;
  OXR_EACH (output, self->reference->outputs)
    *suitable &= !run->values[*output] || !oxr_all_nan(run->values[*output]);
  return OXR_OK;
}

static oxr_status feed_candidate_input(const oxr_model_comparison *self, int value, int partner) {
  oxr_scope *scope = self->scope;
  const oxr_value *input = oxr_value_at(self->candidate, value);
  const oxr_tensor *given = scope->reference.run->values[partner];
  const oxr_tensor_type *type = oxr_declared_tensor(input->declared);
  oxr_dtype dtype = type && type->dtype ? (oxr_dtype)type->dtype : given->dtype;
  if (!oxr_fits_shape(input->declared, given) ||
      (dtype != given->dtype && (!oxr_is_real(dtype) || !oxr_is_real(given->dtype)))) {
    oxr_text text = {.arena = scope->arena};
    oxr_text_declared_type(&text, input->declared);
    oxr_text_add(&text, ", but the reference gets ");
    oxr_text_type(&text, given);
    OXR_NEED(oxr_text_string(&text));
    return OXR_FAIL(self->locator.job->error, OXR_INVALID,
                    "%s: its input '%s' takes %s; give inputs that suit both models",
                    self->candidate->flat->model->label, input->name, text.data);
  }
  oxr_tensor *converted = oxr_tensor_convert(given, dtype);
  OXR_TRY(oxr_tensor_keep(scope->arena, converted));
  OXR_PUSH(scope->arena, scope->candidate.feeds, (oxr_feed){value, converted});
  scope->links[value].partner = partner;
  scope->links[value].pinned = true;
  return OXR_OK;
}

static oxr_status feed_candidate(const oxr_model_comparison *self) {
  oxr_ids inputs, partners;
  OXR_TRY(oxr_pair_inputs(self->scope->arena, self->reference, &self->scope->reference.feeds,
                          self->candidate, &inputs, &partners, self->locator.job->error));
  for (size_t i = 0; i < inputs.count; i++)
    OXR_TRY(feed_candidate_input(self, inputs.items[i], partners.items[i]));
  return OXR_OK;
}

static oxr_status add_model_fault(const oxr_model_comparison *self, oxr_reason reason,
                                  const char *message, const oxr_node *node) {
  oxr_arena *arena = &self->locator.report->arena;
  oxr_draft_finding finding = oxr_new_finding(reason, true, message);
  OXR_NEED(message);
  OXR_TRY(oxr_blame_node(arena, &finding, node));
  return oxr_merge_finding(arena, &self->scope->findings, &finding);
}

static oxr_status check_outputs_exist(const oxr_model_comparison *self) {
  oxr_report *report = self->locator.report;
  const oxr_ids *outputs = &self->scope->outputs;
  for (size_t i = 0; i < outputs->count; i++)
    if (outputs->items[i] < 0)
      OXR_TRY(add_model_fault(
          self, OXR_WHY_OUTPUT_MISSING,
          oxr_format(&report->arena, "it lacks the reference's output '%s'",
                     oxr_value_at(self->reference, self->reference->outputs.items[i])->name),
          NULL));
  OXR_EACH (output, self->candidate->outputs)
    if (oxr_ids_find(outputs, *output) < 0)
      OXR_TRY(
          oxr_add_remark(report, OXR_WHY_EXTRA_OUTPUT,
                         oxr_format(&report->arena,
                                    "the reference has no output like '%s', so that is not checked",
                                    oxr_value_at(self->candidate, *output)->name)));
  return OXR_OK;
}

/* Loads the candidate as a whole. Segments omit the types that the file declares, but a stale one,
 * as converters to float16 leave behind, makes the runtime refuse the file. */
static oxr_status check_loading(const oxr_model_comparison *self) {
  oxr_scope *scope = self->scope;
  oxr_report *report = self->locator.report;
  oxr_attempt ours, theirs;
  if (scope->candidate.run->failures.count) return OXR_OK;
  OXR_TRY(oxr_try_loading(scope->arena, self->locator.job, self->candidate, &scope->candidate.feeds,
                          &ours));
  if (!ours.outcome) return OXR_OK;
  OXR_TRY(oxr_try_loading(scope->arena, self->locator.reference_job, self->reference,
                          &scope->reference.feeds, &theirs));
  bool explained = false;
  OXR_EACH (finding, scope->findings) explained |= finding->is_fault;
  /* A missing kernel is no fault here: each node ran, so the engine found a substitute for it. */
  if (theirs.outcome || explained || ours.lack == OXR_LACKS_KERNEL)
    return oxr_add_remark(report, OXR_WHY_REFUSED_AS_A_WHOLE,
                          oxr_format(&report->arena, "the runtime refuses %s as a whole: %s",
                                     theirs.outcome ? "each file" : "the candidate",
                                     ours.cause.message));
  return add_model_fault(
      self, ours.outcome == OXR_CRASHED ? OXR_WHY_NODE_CRASHES : OXR_WHY_FILE_REFUSED,
      oxr_format(&report->arena,
                 "each node is right, but the runtime refuses the file as a whole: %s",
                 ours.cause.message),
      ours.node);
}

/* Checks whether the segments' failures also occur in the whole model. Some values, such as an
 * empty optional, cannot pass between segments. Such a failure is not the model's fault, but leaves
 * part of it unchecked. */
static oxr_status check_failures(const oxr_model_comparison *self) {
  oxr_scope *scope = self->scope;
  oxr_execution *whole;
  if (!scope->candidate.run->failures.count) return OXR_OK;
  OXR_TRY(oxr_execute(scope->arena, self->locator.job, self->candidate, &scope->candidate.feeds,
                      &whole));
  if (whole->failures.count || whole->plan.count < self->candidate->steps.count) return OXR_OK;
  size_t kept = 0;
  OXR_EACH (finding, scope->findings)
    if (!oxr_is_failure(finding->reason)) scope->findings.items[kept++] = *finding;
  scope->findings.count = kept;
  oxr_text text = {.arena = scope->arena};
  oxr_text_add(&text,
               "the candidate runs as a whole but not in parts, so nothing is checked from ");
  oxr_text_node(&text,
                self->candidate->steps.items[scope->candidate.run->failures.items[0].step].node);
  oxr_text_add(&text, " on");
  return oxr_add_remark(self->locator.report, OXR_WHY_RUNS_ONLY_WHOLE, oxr_text_string(&text));
}

static oxr_status blame_reference(const oxr_model_comparison *self) {
  OXR_EACH (finding, self->scope->findings) {
    const oxr_node_comparison *comparison =
        finding->values.count ? self->scope->links[finding->values.items[0]].comparison : NULL;
    if (!comparison || !comparison->reference.steps.count) continue;
    finding->nodes = (oxr_node_list){0};
    finding->holder = NULL;
    for (size_t i = comparison->reference.steps.count; i-- > 0;)
      OXR_PUSH(self->scope->arena, finding->nodes,
               self->reference->steps.items[comparison->reference.steps.items[i]].node);
  }
  return OXR_OK;
}

static oxr_status prepare_locator(oxr_model_comparison *self) {
  oxr_locator *locator = &self->locator;
  oxr_arena *arena = locator->arena;
  size_t nodes = (size_t)self->candidate->flat->node_count;
  locator->report->type = OXR_SBS_REPORT;
  OXR_NEW(arena, locator->compared, nodes);
  OXR_NEW(arena, locator->listed, nodes);
  OXR_NEW(arena, locator->bodies[0], 2 * (size_t)self->reference->flat->node_count);
  OXR_NEW(arena, locator->bodies[1], 2 * nodes);
  return OXR_OK;
}

/* Goes on from a run of the reference. */
static oxr_status find_faults(oxr_model_comparison *self) {
  oxr_arena *arena = self->locator.arena;
  OXR_TRY(feed_candidate(self));
  OXR_TRY(oxr_match_interface(arena, self->reference, &self->reference->outputs, self->candidate,
                              &self->candidate->outputs, &self->scope->outputs));
  OXR_TRY(oxr_locate(self->scope));
  OXR_TRY(check_failures(self));
  OXR_TRY(check_loading(self));
  OXR_TRY(check_outputs_exist(self));
  if (self->refusal) OXR_TRY(add_model_fault(self, OXR_WHY_FILE_REFUSED, self->refusal, NULL));
  return OXR_OK;
}

oxr_status oxr_start_comparison(oxr_model_comparison *self, const oxr_tensor_set *inputs) {
  oxr_locator *locator = &self->locator;
  oxr_arena *arena = locator->arena;
  OXR_TRY(prepare_locator(self));
  self->inputs = (oxr_input_search){.program = self->reference,
                                    .given = inputs,
                                    .other = self->candidate,
                                    .try_feeds = try_feeds,
                                    .context = self};
  OXR_TRY(oxr_choose_inputs(arena, locator->job, &self->inputs));
  OXR_TRY(oxr_report_inputs(&self->inputs, locator->report));
  locator->has_data = self->inputs.given;
  OXR_TRY(find_faults(self));
  return oxr_check_deployment(self->scope);
}

oxr_status oxr_repeat_comparison(oxr_arena *arena, const oxr_model_comparison *first,
                                 const oxr_input_search *inputs, oxr_model_comparison *self) {
  const oxr_locator *locator = &first->locator;
  bool suitable;
  *self = *first;
  self->locator = (oxr_locator){locator->job, locator->reference_job, arena, locator->report};
  self->locator.has_many = locator->has_many;
  self->locator.target = locator->target;
  self->inputs = *inputs;
  OXR_TRY(prepare_locator(self));
  OXR_TRY(try_feeds(self, arena, &inputs->feeds, &suitable));
  OXR_TRY(find_faults(self));
  return locator->target ? oxr_check_target(self->scope, false) : OXR_OK;
}

oxr_status oxr_end_comparison(const oxr_model_comparison *self) {
  if (self->blames_reference) OXR_TRY(blame_reference(self));
  return oxr_give_verdict(self->scope);
}

oxr_status oxr_compare_models(oxr_arena *arena, const oxr_job_context *reference_job,
                              const oxr_job_context *job, const oxr_model *reference,
                              const oxr_model *candidate, const oxr_tensor_set *inputs,
                              const oxr_scope **scope) {
  struct {
    oxr_model_comparison comparison;
    oxr_options options;
    oxr_job_context jobs[2];
  } * own;
  OXR_NEW(arena, own, 1);
  own->options = *job->options;
  own->options.dims.count = 0;
  own->options.repro = NULL;
  own->jobs[0] = (oxr_job_context){job->engine, &own->options, job->error};
  own->jobs[1] = (oxr_job_context){reference_job->engine, &own->options, job->error};
  own->comparison.locator = (oxr_locator){&own->jobs[0], &own->jobs[reference_job != job], arena};
  own->comparison.locator.skips_deployment = true;
  OXR_TRY(oxr_report_in(arena, &own->comparison.locator.report));
  OXR_TRY(oxr_program_of_model(arena, reference, &own->comparison.reference, job->error));
  OXR_TRY(oxr_program_of_model(arena, candidate, &own->comparison.candidate, job->error));
  OXR_TRY(oxr_start_comparison(&own->comparison, inputs));
  OXR_TRY(oxr_end_comparison(&own->comparison));
  *scope = own->comparison.scope;
  return OXR_OK;
}
