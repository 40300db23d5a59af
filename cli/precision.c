#include "command.h"

#include <string.h>

static bool is_flag(const oxr_flag *flag, const char *name) {
  return strcmp(flag->option->name, name) == 0;
}

static bool names_model(const char *path) { return cli_has_ending(path, ".onnx"); }

static oxr_status analyze(const oxr_command_line *line, cli_job *job) {
  const char *path = NULL;
  OXR_EACH_FLAG (each, line)
    if (is_flag(each, "output") && names_model(each->value)) path = each->value;
  oxr_status status = oxr_precision(job->models[0], job->models[1], NULL, 0, path, job->options,
                                    &job->report, &job->error);
  OXR_EACH_FLAG (each, line)
    if (!status && is_flag(each, "output") && !names_model(each->value))
      status = oxr_report_save(job->report, each->value, &job->error);
  return status;
}

int cli_precision(const oxr_command_line *line) {
  return cli_do_job(line, line->operand_count, analyze);
}
