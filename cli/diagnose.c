/* run, sbs and check. */
#include "command.h"

#include "os/file.h"

static oxr_status compute(const oxr_command_line *line, cli_job *job) {
  const char *output = oxr_flag_value(line, "output");
  if (!output) oxr_options_discard_results(job->options);
  oxr_status status = oxr_run(job->models[0], NULL, job->options, &job->report, &job->error);
  if (status || !output || oxr_report_verdict(job->report) != OXR_VERDICT_OK) return status;
  return oxr_tensor_set_save(oxr_report_tensors(job->report), output, &job->error);
}

int cli_run(const oxr_command_line *line) { return cli_do_job(line, 1, compute); }

static oxr_status locate(const oxr_command_line *line, cli_job *job) {
  return oxr_sbs(job->models[0], job->models[line->operand_count - 1], NULL, job->options,
                 &job->report, &job->error);
}

int cli_sbs(const oxr_command_line *line) { return cli_do_job(line, line->operand_count, locate); }

static oxr_status check_one(const oxr_command_line *line, cli_job *job) {
  (void)line;
  return oxr_check_model(job->models[0], NULL, job->options, &job->report, &job->error);
}

static oxr_status check_several(const oxr_command_line *line, cli_job *job) {
  return oxr_check_files(line->operands, NULL, job->options, &job->report, &job->error);
}

int cli_check(const oxr_command_line *line) {
  bool several = line->operand_count > 1 || oxr_os_path_kind(line->operands[0]) == OXR_OS_FOLDER;
  return several ? cli_do_job(line, 0, check_several) : cli_do_job(line, 1, check_one);
}
