#include "jobs/job.h"

#include "engine/onnxruntime/setup.h"
#include "engine/registry.h"
#include "findings/page_data.h"

#include <stdlib.h>

oxr_status oxr_begin_reading(const oxr_job_inputs *inputs, oxr_report *report, oxr_error *error) {
  for (size_t i = 0; i < OXR_COUNT(inputs->models); i++) {
    if (!inputs->models[i]) continue;
    if (!inputs->takes_opaque) OXR_TRY(oxr_need_graph(inputs->models[i], error));
    OXR_TRY(oxr_add_model_sources(&report->arena, &report->sources, inputs->models[i]));
    const char *label = oxr_format(&report->arena, "%s", inputs->models[i]->label);
    OXR_NEED(label);
    OXR_PUSH(&report->arena, report->models, label);
  }
  for (size_t i = 0; i < inputs->set_count; i++)
    if (inputs->sets[i])
      OXR_TRY(oxr_add_sources(&report->arena, &report->sources, &inputs->sets[i]->files));
  return oxr_end_reading(inputs, OXR_OK, error);
}

oxr_status oxr_end_reading(const oxr_job_inputs *inputs, oxr_status status, oxr_error *error) {
  if (status == OXR_CANCELLED) return status;
  for (size_t i = 0; i < OXR_COUNT(inputs->models); i++)
    if (inputs->models[i]) OXR_TRY(oxr_verify_model(inputs->models[i], error));
  for (size_t i = 0; i < inputs->set_count; i++)
    if (inputs->sets[i]) OXR_TRY(oxr_verify_tensors(inputs->sets[i], error));
  return status;
}

/* Refuses settings that nothing would read. */
static oxr_status check_settings(oxr_arena *arena, oxr_job_context *job) {
  if (job->options->runtime_settings.count && oxr_equal(job->options->runtime, "ref"))
    return OXR_FAIL(job->error, OXR_INVALID, "--runtime ref takes no --runtime-option");
  if (!job->options->provider_settings.count) return OXR_OK;
  oxr_options *own;
  OXR_NEW(arena, own, 1);
  *own = *job->options;
  job->options = own;
  const char *second = NULL;
  OXR_EACH (given, own->of_jobs)
    if (oxr_equal(given->name, "reference-provider"))
      second = given->values.items[given->values.count - 1];
  return oxr_bind_provider_options(arena, own, second, job->error);
}

oxr_status oxr_adopt_remarks(const oxr_engine *engine, oxr_report *report) {
  OXR_TRY(oxr_remarks_merge(&report->arena, &report->remarks, &engine->remarks, OXR_NO_REASON));
  const char *remark = oxr_remarks_find(&report->remarks, oxr_reason_code(OXR_WHY_PROVIDER_UNUSED));
  if (!remark) return OXR_OK;
  if (report->verdict == OXR_VERDICT_OK)
    OXR_NEED(report->summary = oxr_format(&report->arena, "%.*s%s%s", (int)strcspn(remark, ";"),
                                          remark, report->summary ? "\nwithout it: " : "",
                                          report->summary ? report->summary : ""));
  return oxr_leave_unchecked(report, OXR_WHY_PROVIDER_UNUSED);
}

static oxr_status start_job(oxr_arena *arena, oxr_job_body body, const void *arguments,
                            oxr_job_context *job, oxr_report *report) {
  OXR_TRY(oxr_tensor_set_in(&report->arena, &report->tensors));
  OXR_TRY(check_settings(arena, job));
  OXR_TRY(oxr_open_engine(arena, job->options, job->options->runtime, &job->engine, job->error));
  OXR_NEED(report->runtime = oxr_format(&report->arena, "%s", job->engine->description));
  OXR_TRY(body(arena, job, arguments, report));
  report->tensors->sources = report->sources;
  return oxr_adopt_remarks(job->engine, report);
}

oxr_status oxr_do_job(oxr_job_body body, const void *arguments, oxr_job_inputs inputs,
                      const oxr_options *options, oxr_report **report, oxr_error *error) {
  oxr_arena arena = {0};
  oxr_job_context job = {.options = oxr_options_or_default(options), .error = error};
  *report = calloc(1, sizeof **report);
  oxr_status status = *report ? oxr_begin_reading(&inputs, *report, error) : OXR_NO_MEMORY;
  if (!status)
    status = oxr_end_reading(&inputs, start_job(&arena, body, arguments, &job, *report), error);
  oxr_arena_free(&arena);
  if (status) {
    oxr_report_free(*report);
    *report = NULL;
  }
  return oxr_finish(status, error);
}

oxr_status oxr_do_task(oxr_status (*body)(const oxr_task *), oxr_task task, oxr_report **report) {
  oxr_arena arena = {0};
  task.arena = &arena;
  task.options = oxr_options_or_default(task.options);
  task.report = calloc(1, sizeof *task.report);
  oxr_status status =
      task.report ? oxr_tensor_set_in(&task.report->arena, &task.report->tensors) : OXR_NO_MEMORY;
  const oxr_job_inputs inputs = {{task.model, task.other}};
  if (!status) status = oxr_begin_reading(&inputs, task.report, task.error);
  if (!status) status = body(&task);
  if (!status && task.other) status = oxr_add_neighbours(task.report, task.other);
  if (!status && task.report->lacks_memory) status = OXR_NO_MEMORY;
  status = oxr_end_reading(&inputs, status, task.error);
  oxr_arena_free(&arena);
  if (status) oxr_report_free(task.report);
  *report = status ? NULL : task.report;
  return oxr_finish(status, task.error);
}
