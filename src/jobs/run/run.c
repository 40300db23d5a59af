/* oxr_run: a model's outputs, or any of its tensors. */
#include "base/wildcards.h"
#include "engine/loading.h"
#include "jobs/job.h"
#include "jobs/run/options.h"
#include "jobs/run/samples.h"
#include "locate/black_box/deployed.h"
#include "tensor/describe.h"

#include <onnxray/diagnose.h>

#include <math.h>

typedef struct arguments {
  const oxr_model *model;
  const oxr_tensor_set *inputs;
} arguments;

typedef struct run {
  const oxr_job_context *job;
  const oxr_program *program;
  oxr_ids selected;
  oxr_execution *execution;
} run;

static oxr_status no_match(oxr_arena *arena, const run *self, const char *pattern) {
  oxr_names similar = {0};
  OXR_EACH (value, self->program->values)
    if (oxr_contains_any_case(value->name, pattern)) OXR_PUSH(arena, similar, value->name);
  oxr_text advice = {.arena = arena};
  oxr_text_add(
      &advice,
      similar.count
          ? "similar names: "
          : "`onnxray print` lists the names; those inside If, Loop and Scan cannot be fetched");
  oxr_text_list(&advice, &similar, 4);
  OXR_NEED(oxr_text_string(&advice));
  return OXR_FAIL(self->job->error, OXR_INVALID, "%s: no tensor matches '%s'; %s",
                  self->program->flat->model->label, pattern, advice.data);
}

static oxr_status select_values(oxr_arena *arena, run *self) {
  const oxr_program *program = self->program;
  const oxr_names patterns = oxr_get_option(self->job->options, &oxr_run_command, "tensor").list;
  bool *chosen;
  OXR_NEW(arena, chosen, program->values.count);
  if (!patterns.count)
    OXR_EACH (output, program->outputs) OXR_TRY(oxr_ids_add_once(arena, &self->selected, *output));
  OXR_EACH (pattern, patterns) {
    int exact = oxr_map_get(&program->by_name, *pattern);
    bool found = false;
    for (int id = 0; id < (int)program->values.count; id++) {
      const oxr_value *value = oxr_value_at(program, id);
      bool weight = value->constant && !value->holder;
      if (exact >= 0 ? id != exact : weight || !oxr_matches_wildcards(*pattern, value->name, false))
        continue;
      if (!chosen[id]) OXR_PUSH(arena, self->selected, id);
      found = chosen[id] = true;
    }
    if (!found) return no_match(arena, self, *pattern);
  }
  return OXR_OK;
}

static oxr_status try_feeds(void *context, oxr_arena *arena, const oxr_feeds *feeds,
                            bool *suitable) {
  run *self = context;
  OXR_TRY(oxr_execution_new(arena, self->job, self->program, &self->execution));
  oxr_execution *execution = self->execution;
  execution->stage = "running";
  execution->in_one_piece = true;
  OXR_EACH (feed, *feeds) oxr_execution_give(execution, feed->value, feed->tensor);
  OXR_EACH (value, self->selected) oxr_execution_hold(execution, *value);
  OXR_TRY(oxr_execution_start(execution));
  OXR_TRY(oxr_execution_finish(execution));
  *suitable = true;
  OXR_EACH (failure, execution->failures) *suitable &= failure->outcome == OXR_REFUSED;
  return OXR_OK;
}

static oxr_status add_failure(const run *self, oxr_report *report, const oxr_failure *failure,
                              bool is_fault) {
  const oxr_node *node = self->program->steps.items[failure->step].node;
  oxr_text message = {.arena = &report->arena};
  oxr_text_add(&message, "it ");
  oxr_text_failure(&message, failure);
  oxr_draft_finding finding =
      oxr_new_finding(oxr_failure_reason(failure->outcome), is_fault, oxr_text_string(&message));
  finding.nodes = (oxr_node_list){&node, 1};
  return oxr_add_finding(report, &finding);
}

/* A failure on generated inputs may be theirs, unless the node does not even load. */
static oxr_status add_failures(const run *self, oxr_report *report,
                               const oxr_input_search *search) {
  OXR_EACH (failure, self->execution->failures)
    OXR_TRY(add_failure(self, report, failure,
                        failure->outcome == OXR_REFUSED || oxr_inputs_are_valid(search)));
  size_t faults = oxr_count_faults(report);
  if (!faults) OXR_TRY(oxr_leave_unchecked(report, OXR_WHY_DOES_NOT_RUN));
  OXR_NEED(report->summary =
               faults ? oxr_format(&report->arena, "the model fails at %zu node%s", faults,
                                   oxr_plural(faults))
               : search->given
                   ? "the model fails on the inputs as they were prepared, which may not suit it"
                   : "the model fails on the generated inputs, which may not suit "
                     "it; pass --inputs or --dim");
  return OXR_OK;
}

/* Runs the model in one piece. Pieces would hide a fusion that the engine fails on. */
static oxr_status run_on_black_box(oxr_arena *arena, run *self, const oxr_tensor_set *inputs,
                                   oxr_report *report) {
  const oxr_job_context *job = self->job;
  const oxr_program *program = self->program;
  run reference = {NULL, program, program->outputs};
  oxr_input_search search = {program, inputs, .try_feeds = try_feeds, .context = &reference};
  OXR_TRY(oxr_open_stand_in(arena, job, program, &reference.job));
  OXR_TRY(oxr_choose_inputs(arena, reference.job, &search));
  OXR_TRY(oxr_report_inputs(&search, report));
  oxr_segment segment = {program, .feeds = search.feeds};
  oxr_attempt attempt;
  OXR_EACH (value, self->selected)
    if (oxr_producer(program, *value) || oxr_ids_find(&program->outputs, *value) >= 0)
      OXR_PUSH(arena, segment.wanted, *value);
  OXR_TRY(oxr_choose_steps(arena, &segment));
  OXR_TRY(oxr_run_segment(job, arena, &segment, 0, &attempt));
  for (size_t i = 0; !attempt.outcome && i < self->selected.count; i++) {
    int value = self->selected.items[i], place = oxr_ids_find(&segment.wanted, value);
    const oxr_tensor *tensor =
        place < 0 ? oxr_segment_input(&segment, value) : attempt.results[place];
    OXR_TRY(oxr_add_result(report, oxr_value_at(program, value)->name, tensor,
                           oxr_summarize(tensor), true, job->error));
  }
  if (!attempt.outcome) return OXR_OK;
  oxr_text text = {.arena = &report->arena};
  bool is_fault = !reference.execution->failures.count || oxr_inputs_are_valid(&search);
  oxr_text_add(&text, "it ");
  oxr_text_attempt(&text, &attempt);
  oxr_text_add(&text, "\n`onnxray check` with this --runtime names the nodes");
  const oxr_draft_finding finding =
      oxr_new_finding(oxr_failure_reason(attempt.outcome), is_fault, oxr_text_string(&text));
  OXR_TRY(oxr_add_finding(report, &finding));
  OXR_NEED(report->summary =
               oxr_format(&report->arena, "the model fails on %s", job->engine->description));
  return is_fault ? OXR_OK : oxr_leave_unchecked(report, OXR_WHY_DOES_NOT_RUN);
}

static oxr_status run_once(oxr_arena *arena, run *self, const oxr_tensor_set *inputs,
                           oxr_report *report) {
  const oxr_job_context *job = self->job;
  const oxr_program *program = self->program;
  if (oxr_engine_has(job->engine, OXR_IS_BLACK_BOX))
    return run_on_black_box(arena, self, inputs, report);
  oxr_input_search search = {program, inputs, .try_feeds = try_feeds, .context = self};
  OXR_TRY(oxr_choose_inputs(arena, job, &search));
  OXR_TRY(oxr_report_inputs(&search, report));
  OXR_EACH (value, self->selected) {
    const oxr_tensor *tensor = self->execution->values[*value];
    if (tensor)
      OXR_TRY(oxr_add_result(report, oxr_value_at(program, *value)->name, tensor,
                             oxr_summarize(tensor), true, job->error));
  }
  if (self->execution->failures.count) return add_failures(self, report, &search);
  oxr_attempt attempt;
  OXR_TRY(oxr_try_loading(arena, job, program, &search.feeds, &attempt));
  /* If only a kernel is missing, the engine has used a substitute and added its own remark. */
  if (!attempt.outcome || attempt.lack == OXR_LACKS_KERNEL) return OXR_OK;
  return oxr_add_remark(
      report, OXR_WHY_REFUSED_AS_A_WHOLE,
      oxr_format(&report->arena,
                 "these results need onnxray: the runtime refuses the file as a whole: %s",
                 attempt.cause.message));
}

static oxr_status run_all(run *self, oxr_data_set *data) {
  oxr_report *report = data->report;
  const oxr_data_sample *failed;
  OXR_TRY(oxr_run_samples(data, &self->selected, &failed));
  if (!failed) return OXR_OK;
  OXR_TRY(run_once(data->arena, self, failed->tensors, report));
  OXR_NEED(report->summary =
               oxr_format(&report->arena, "on %s, %s", failed->name,
                          report->summary ? report->summary : "the model failed once"));
  return report->verdict ? OXR_OK : oxr_leave_unchecked(report, OXR_WHY_DOES_NOT_RUN);
}

static oxr_status run_model(oxr_arena *arena, const oxr_job_context *given_job, const void *context,
                            oxr_report *report) {
  oxr_job_context *job;
  OXR_NEW(arena, job, 1);
  *job = *given_job;
  if (oxr_engine_has(job->engine, OXR_IS_BLACK_BOX)) job->mode = OXR_OPTIMIZED;
  const arguments *given = context;
  oxr_program *program;
  oxr_data_set *data;
  oxr_start_results(report);
  OXR_TRY(oxr_program_of_model(arena, given->model, &program, job->error));
  run self = {.job = job, .program = program};
  OXR_TRY(select_values(arena, &self));
  OXR_NEW(arena, data, 1);
  *data = (oxr_data_set){arena, job, report, program, .stage = "running samples"};
  OXR_TRY(oxr_open_data_set(data, &given->inputs, 1));
  return oxr_close_data_set(data, data->has_many
                                      ? run_all(&self, data)
                                      : run_once(arena, &self, oxr_single_inputs(data), report));
}

oxr_status oxr_run(const oxr_model *model, const oxr_tensor_set *inputs, const oxr_options *options,
                   oxr_report **report, oxr_error *error) {
  return oxr_do_job(run_model, &(arguments){model, inputs},
                    (oxr_job_inputs){{model}, &inputs, 1, true}, options, report, error);
}
