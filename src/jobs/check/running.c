/* Finds inputs on which the model runs, or reports why it does not. */
#include "data/windows.h"
#include "engine/loading.h"
#include "jobs/check/sizes.h"
#include "tensor/describe.h"

static oxr_status try_feeds(void *context, oxr_arena *arena, const oxr_feeds *feeds,
                            bool *suitable) {
  oxr_checker *self = context;
  oxr_execution *run;
  OXR_TRY(oxr_execute(arena, self->job, self->program, feeds, &run));
  self->plain = run;
  *suitable = true;
  OXR_EACH (failure, run->failures) *suitable &= failure->outcome == OXR_REFUSED;
  bool finite = true;
  OXR_EACH (output, self->program->outputs)
    finite &= !run->values[*output] || oxr_is_finite(run->values[*output]);
  *suitable &= finite || !self->may_leave_a_domain;
  return OXR_OK;
}

/* Makes a segment of the failing step with its inputs, and gets the evaluator's results if it
 * can. */
static oxr_status isolate(oxr_checker *self, oxr_arena *arena, const oxr_step *step,
                          oxr_reproducer *reproducer, bool *complete) {
  oxr_execution *run;
  OXR_TRY(oxr_fetch(arena, self->job, self->program, &self->inputs.feeds, &step->inputs, &run));
  OXR_TRY(
      oxr_step_segment(arena, self->program, step, run->values, &reproducer->segment, complete));
  oxr_attempt attempt;
  const char *lack = "";
  if (*complete)
    OXR_TRY(oxr_evaluate_segment(&self->evaluator, arena, &reproducer->segment, &attempt, &lack));
  if (!lack) reproducer->expected = (const oxr_tensor *const *)attempt.results;
  return OXR_OK;
}

static oxr_status report_failure(oxr_checker *self, oxr_arena *arena, const oxr_failure *failure) {
  const oxr_step *step = &self->program->steps.items[failure->step];
  oxr_reproducer reproducer = {OXR_DOES_NOT_RUN};
  bool complete, lacks = failure->lack;
  OXR_TRY(isolate(self, arena, step, &reproducer, &complete));
  bool valid = oxr_inputs_are_valid(&self->inputs), fit;
  OXR_TRY(oxr_windows_fit(self->program, &self->inputs.feeds, &fit));
  /* The node's own inputs are valid if the evaluator takes them. */
  bool of_kernel = !lacks && failure->outcome != OXR_REFUSED &&
                   ((reproducer.expected && fit) || (failure->outcome == OXR_CRASHED && valid)),
       is_fault = failure->outcome == OXR_REFUSED || of_kernel || valid;
  oxr_text text = {.arena = arena};
  oxr_text_add(&text, lacks ? "this runtime lacks what it needs, so it " : "it ");
  oxr_text_failure(&text, failure);
  if (of_kernel && reproducer.expected)
    oxr_text_add(&text, "\nthe float64 evaluator runs it on the same inputs");
  if (failure->outcome == OXR_REFUSED) oxr_text_way_around(&text, step->node);
  if (!is_fault)
    oxr_text_add(&text, self->inputs.given
                            ? "\nthe inputs, as they were prepared, may not suit it"
                            : "\nthe generated inputs may not suit it; pass --inputs");
  if (lacks && !oxr_among(step->node->domain, "com.microsoft ai.onnx.ml") && *step->node->domain)
    oxr_text_add(&text, "\nif it is a custom operator, pass its library with --custom-ops");
  oxr_draft_finding *finding;
  OXR_TRY(oxr_add_to_stage(self, of_kernel ? OXR_KERNELS : OXR_FILE, is_fault,
                           lacks ? OXR_WHY_UNSUPPORTED : oxr_failure_reason(failure->outcome),
                           step->node, &text, &finding));
  return complete ? oxr_attach_reproducer(self, finding, reproducer) : OXR_OK;
}

static oxr_status report_refusal(oxr_checker *self, const oxr_attempt *attempt) {
  const char *cause = attempt->cause.message;
  bool lacks = attempt->lack;
  oxr_text text = {.arena = self->arena};
  oxr_text_add(&text, "the runtime %s the file: %s",
               attempt->outcome == OXR_CRASHED ? "crashes on" : "refuses", cause);
  /* An invalid file has been reported already, and is most likely why it does not load. */
  bool is_fault = lacks || !self->is_invalid || attempt->outcome == OXR_CRASHED;
  OXR_TRY(oxr_add_to_stage(self, OXR_FILE, is_fault,
                           lacks ? OXR_WHY_UNSUPPORTED : OXR_WHY_DOES_NOT_LOAD, attempt->node,
                           &text, NULL));
  return oxr_end_stage(self, OXR_FILE, OXR_DONE, "the runtime does not load it");
}

static oxr_status choose_inputs(oxr_checker *self) {
  self->inputs.program = self->program;
  self->inputs.try_feeds = try_feeds;
  self->inputs.context = self;
  OXR_TRY(oxr_choose_inputs(self->arena, self->job, &self->inputs));
  OXR_TRY(oxr_enter_domains(self));
  return oxr_report_inputs(&self->inputs, self->report);
}

/* Turns unsupported nodes into notes if the optimized model runs. The optimizers may fold or fuse
 * away a node that has no kernel. */
static oxr_status downgrade_unsupported(oxr_checker *self) {
  oxr_segment whole;
  oxr_compiled compiled;
  OXR_TRY(oxr_run_whole(self, self->arena, &self->inputs.feeds,
                        (oxr_engine_settings){OXR_OPTIMIZED}, &whole, &compiled));
  if (compiled.attempt.outcome) return OXR_OK;
  self->stages[OXR_FILE].failed = false;
  OXR_EACH (finding, self->findings) {
    finding->is_fault &= finding->reason != OXR_WHY_UNSUPPORTED;
    self->stages[OXR_FILE].failed |= finding->is_fault && finding->stage == OXR_FILE;
  }
  return oxr_add_remark(self->report, OXR_WHY_RUNS_ONLY_OPTIMIZED,
                        "the model runs only with the runtime's optimizations, so "
                        "there is nothing to compare it with");
}

oxr_status oxr_check_that_it_runs(oxr_checker *checker) {
  oxr_attempt loading;
  OXR_TRY(oxr_load_as_written(checker->job, checker->arena, checker->program, &loading));
  OXR_TRY(oxr_cure_stale_casts(checker, &loading));
  OXR_TRY(oxr_mark_raw_values(checker));
  oxr_status status = choose_inputs(checker);
  /* The model cannot run at all, as when its opset is too new or an input has no type. */
  if (loading.outcome &&
      (status == OXR_UNAVAILABLE ||
       (oxr_is_refusal(status) && !checker->inputs.given && !checker->job->options->dims.count))) {
    checker->plain = NULL;
    return report_refusal(checker, &loading);
  }
  OXR_TRY(status);
  bool explained = false;
  OXR_EACH (failure, checker->plain->failures) {
    oxr_arena scratch = {0};
    status = report_failure(checker, &scratch, failure);
    oxr_arena_free(&scratch);
    OXR_TRY(status);
    explained |= failure->outcome != OXR_FAILED;
  }
  if (loading.outcome && !explained) return report_refusal(checker, &loading);
  if (explained) OXR_TRY(downgrade_unsupported(checker));
  size_t nodes = checker->program->steps.count;
  if (checker->plain->failures.count)
    return oxr_end_stage(checker, OXR_FILE, OXR_NOT_DONE, "the model does not run");
  return oxr_end_stage(checker, OXR_FILE, OXR_DONE,
                       oxr_format(checker->arena, "%zu node%s; it loads and runs%s", nodes,
                                  oxr_plural(nodes),
                                  checker->target.engine ? " in the reference" : ""));
}
