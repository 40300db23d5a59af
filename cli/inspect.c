/* info, find, stats, compare and print. */
#include "command.h"

static oxr_status describe(const oxr_command_line *line, cli_job *job) {
  (void)line;
  return oxr_model_info(job->models[0], job->options, &job->report, &job->error);
}

int cli_info(const oxr_command_line *line) { return cli_do_task(line, 1, describe); }

static oxr_status search(const oxr_command_line *line, cli_job *job) {
  (void)line;
  return oxr_model_find(job->models[0], job->options, &job->report, &job->error);
}

int cli_find(const oxr_command_line *line) { return cli_do_task(line, 1, search); }

static oxr_status measure(const oxr_command_line *line, cli_job *job) {
  (void)line;
  return oxr_model_stats(job->models[0], job->options, &job->report, &job->error);
}

int cli_stats(const oxr_command_line *line) { return cli_do_task(line, 1, measure); }

static oxr_status compare(const oxr_command_line *line, cli_job *job) {
  (void)line;
  return oxr_model_compare(job->models[0], job->models[1], job->options, &job->report, &job->error);
}

int cli_compare(const oxr_command_line *line) { return cli_do_task(line, 2, compare); }

static oxr_status print(const oxr_command_line *line, cli_job *job) {
  if (oxr_flag_is_on(line, "json")) return search(line, job);
  return oxr_model_render(job->models[0], line->operands[1] ? line->operands[1] : "pretty",
                          job->options, cli_write, stdout, &job->error);
}

/* The format comes first on the line, but models are loaded from the first operands. */
int cli_print(const oxr_command_line *line) {
  const char *operands[] = {line->operands[line->operand_count - 1],
                            line->operand_count == 2 ? line->operands[0] : NULL, NULL};
  oxr_command_line swapped = *line;
  swapped.operands = operands;
  return cli_do_listing(&swapped, print);
}
