/* The commands whose -o names a model to write, or a report. */
#include "command.h"

#include <string.h>

static bool is_output(const oxr_flag *flag, bool of_model) {
  return strcmp(flag->option->name, "output") == 0 &&
         cli_has_ending(flag->value, ".onnx") == of_model;
}

static const char *model_path(const oxr_command_line *line) {
  const char *path = NULL;
  OXR_EACH_FLAG (each, line)
    if (is_output(each, true)) path = each->value;
  return path;
}

static oxr_status save_reports(const oxr_command_line *line, cli_job *job, oxr_status status) {
  OXR_EACH_FLAG (each, line)
    if (!status && is_output(each, false))
      status = oxr_report_save(job->report, each->value, &job->error);
  return status;
}

static oxr_status analyze(const oxr_command_line *line, cli_job *job) {
  return save_reports(line, job,
                      oxr_precision(job->models[0], job->models[1], NULL, 0, model_path(line),
                                    job->options, &job->report, &job->error));
}

static oxr_status fix(const oxr_command_line *line, cli_job *job) {
  return save_reports(
      line, job,
      oxr_fix(job->models[0], NULL, model_path(line), job->options, &job->report, &job->error));
}

static int do_job(const oxr_command_line *line, cli_work work) {
  size_t models = 0;
  OXR_EACH_FLAG (each, line) models += is_output(each, true);
  return models > 1 ? cli_fail("%s writes one model; give -o one .onnx file", line->command->name)
                    : cli_do_job(line, line->operand_count, work);
}

int cli_precision(const oxr_command_line *line) { return do_job(line, analyze); }

int cli_fix(const oxr_command_line *line) { return do_job(line, fix); }
