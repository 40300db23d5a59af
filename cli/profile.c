#include "command.h"

static bool is_recording(const char *path) { return cli_has_ending(path, ".json"); }

/* The recordings follow the models, which alone are counted as operands. */
static oxr_status profile(const oxr_command_line *line, cli_job *job) {
  const char *const *recordings = line->operands + line->operand_count;
  bool two = job->models[1] || (recordings[0] && recordings[1]);
  oxr_report *reports[2] = {0};
  oxr_status status = OXR_OK;
  for (int i = 0; !status && i <= two; i++)
    status = oxr_profile(job->models[i], recordings[0] ? recordings[i] : NULL, NULL, job->options,
                         two ? &reports[i] : &job->report, &job->error);
  if (!status && two)
    status = oxr_profile_compare(reports[0], reports[1], job->options, &job->report, &job->error);
  oxr_report_free(reports[0]);
  oxr_report_free(reports[1]);
  return status;
}

int cli_profile(const oxr_command_line *line) {
  const char *operands[3] = {0}, *trace = oxr_flag_value(line, "trace");
  oxr_command_line models = *line;
  size_t count = 0;
  for (int recordings = 0; recordings < 2; recordings++) {
    models.operand_count = count;
    for (size_t i = 0; i < line->operand_count; i++)
      if (is_recording(line->operands[i]) == recordings) operands[count++] = line->operands[i];
  }
  models.operands = operands;
  if (trace && count == 2 && models.operand_count != 1)
    return cli_fail("--trace shows one profile; leave it out when comparing two");
  return cli_do_job(&models, models.operand_count, profile);
}
