/* oxr_check_files: several models in one report. */
#include "base/paths.h"
#include "engine/registry.h"
#include "findings/parts.h"
#include "jobs/check/checker.h"
#include "os/file.h"

#include <onnxray/diagnose.h>

static const oxr_column COLUMNS[] = {{"verdict"}, {"model"}, {"summary"}, {"inputs"}};
static const char *const VERDICTS[] = {"ok", "fault", "unchecked"};

typedef struct arguments {
  const char *const *paths;
  const oxr_tensor_set *inputs;
} arguments;

typedef struct multi_file_check {
  const oxr_job_context *job;
  const oxr_tensor_set *inputs;
  oxr_report *report;
  size_t counts[OXR_COUNT(VERDICTS)];
} multi_file_check;

/* Lists the models in a folder, recursively. Links to folders are not followed, so there is no
 * cycle. */
static oxr_status list_folder(oxr_arena *arena, const char *folder, oxr_names *files,
                              oxr_error *error) {
  oxr_names paths;
  OXR_TRY(oxr_list_folder(arena, folder, &paths, error));
  OXR_EACH (path, paths) {
    if (*oxr_file_name(*path) == '.') continue;
    if (oxr_os_link_kind(*path) == OXR_OS_FOLDER)
      OXR_TRY(list_folder(arena, *path, files, error));
    else if (oxr_ends_with(*path, ".onnx"))
      OXR_PUSH(arena, *files, *path);
  }
  return OXR_OK;
}

static oxr_status keep_fault(oxr_report *report, oxr_arena *arena, const char *path,
                             oxr_finding finding) {
  finding.message = oxr_format(arena, "%s: %s", path, finding.message);
  return oxr_copy_finding(report, finding);
}

/* Checks one file. Its inputs are NAME.npz beside NAME.onnx, unless the caller gave inputs or
 * sizes. */
static oxr_status check_file(const multi_file_check *self, oxr_arena *arena, const char *path,
                             size_t number, const char **sidecar, const oxr_report **report) {
  oxr_options *options;
  OXR_NEW(arena, options, 1);
  *options = *self->job->options;
  oxr_job_context job = {NULL, options, self->job->error};
  const oxr_tensor_set *inputs = self->inputs;
  int stem = (int)(strlen(path) - (oxr_ends_with(path, ".onnx") ? strlen(".onnx") : 0));
  const char *beside = oxr_format(arena, "%.*s.npz", stem, path);
  OXR_NEED(beside);
  if (!inputs && !oxr_has_data(&options->inputs) && !options->dims.count && oxr_os_exists(beside)) {
    oxr_tensor_set *own;
    *sidecar = beside;
    OXR_TRY(oxr_tensor_set_in(arena, &own));
    OXR_TRY(oxr_tensor_set_load(own, beside, NULL, job.error));
    inputs = own;
  }
  if (options->repro)
    OXR_NEED(options->repro = oxr_format(arena, "%s/model-%zu", options->repro, number));
  /* An engine of its own, since its remarks count for this model alone. */
  OXR_TRY(oxr_open_engine(arena, options, options->runtime, &job.engine, job.error));
  return oxr_check_path(arena, &job, path, inputs, &self->report->sources, report);
}

/* Adds the files that one model's check read. Its list starts with those of the whole job, which
 * are skipped. */
static oxr_status add_new_sources(oxr_report *report, const oxr_report *own) {
  size_t known = report->sources.count;
  const oxr_sources added = {own->sources.items + known, own->sources.count - known};
  return oxr_add_sources(&report->arena, &report->sources, &added);
}

static oxr_status add_file(multi_file_check *self, oxr_arena *arena, const char *path,
                           size_t number) {
  oxr_report *report = self->report;
  const oxr_report *own;
  const char *sidecar = NULL;
  oxr_status status = check_file(self, arena, path, number, &sidecar, &own);
  if (status == OXR_NO_MEMORY || status == OXR_CANCELLED) return status;
  oxr_verdict verdict = status ? OXR_VERDICT_UNCHECKED : own->verdict;
  self->counts[verdict]++;
  const oxr_cell cells[] = {{VERDICTS[verdict]},
                            {oxr_keep(report, path)},
                            {oxr_keep(report, status ? self->job->error->message : own->summary)},
                            {oxr_keep(report, sidecar ? oxr_file_name(sidecar) : NULL)}};
  OXR_TRY(oxr_add_row(report, &report->rows, cells));
  if (status) return oxr_add_failed_part(report, path, self->job->error->message);
  OXR_TRY(oxr_add_part(report, path, own));
  OXR_TRY(add_new_sources(report, own));
  report->compared += own->compared;
  report->total += own->total;
  OXR_EACH (finding, own->findings)
    if (finding->is_fault) OXR_TRY(keep_fault(report, arena, path, *finding));
  return OXR_OK;
}

static oxr_status check_files(oxr_arena *arena, const oxr_job_context *job, const void *context,
                              oxr_report *report) {
  const arguments *given = context;
  oxr_names files = {0};
  for (const char *const *path = given->paths; *path; path++) {
    size_t before = files.count;
    if (oxr_os_path_kind(*path) == OXR_OS_FOLDER)
      OXR_TRY(list_folder(arena, *path, &files, job->error));
    else
      OXR_PUSH(arena, files, *path);
    if (files.count == before)
      return OXR_FAIL(job->error, OXR_INVALID, "%s: there is no .onnx file in this folder", *path);
  }
  OXR_EACH (file, files)
    OXR_TRY(oxr_add_source(&report->arena, &report->sources, *file, "one of the models"));
  multi_file_check self = {job, given->inputs, report};
  report->type = OXR_CHECK_FILES_REPORT;
  report->rows = OXR_TABLE(COLUMNS);
  for (size_t i = 0; i < files.count; i++) {
    oxr_arena scratch = {0};
    oxr_status status = add_file(&self, &scratch, files.items[i], i + 1);
    oxr_arena_free(&scratch);
    OXR_TRY(status);
  }
  oxr_table *table;
  OXR_TRY(
      oxr_add_section(report, (oxr_section){"models", "Models:", report->rows, SIZE_MAX}, &table));
  const size_t *counts = self.counts;
  if (counts[OXR_VERDICT_UNCHECKED] || !files.count)
    OXR_TRY(oxr_leave_unchecked(report, OXR_WHY_MODEL_UNCHECKED));
  OXR_NEED(report->summary = oxr_format(
               &report->arena, "of %zu model%s, %zu with faults, %zu ok and %zu unchecked",
               files.count, oxr_plural(files.count), counts[OXR_VERDICT_FAULT],
               counts[OXR_VERDICT_OK], counts[OXR_VERDICT_UNCHECKED]));
  return report->lacks_memory ? OXR_NO_MEMORY : OXR_OK;
}

oxr_status oxr_check_files(const char *const *paths, const oxr_tensor_set *inputs,
                           const oxr_options *options, oxr_report **report, oxr_error *error) {
  return oxr_do_check(check_files, &(arguments){paths, inputs},
                      (oxr_job_inputs){{NULL}, &inputs, 1}, options, report, error);
}
