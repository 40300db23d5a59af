/* lighten, unlighten, extract and partition. */
#include "command.h"

#include "os/file.h"
#include "os/path.h"

#include <string.h>

/* A task on one model that writes another to --output. */
static int do_edit(const oxr_command_line *line, cli_work work) {
  const char *name = line->command->name, *output = oxr_flag_value(line, "output");
  if (!output) return cli_fail("%s needs -o FILE; see `onnxray %s --help`", name, name);
  if (cli_has_ending(output, oxr_saving_options->endings))
    return cli_fail("%s: %s writes a model, not a report; name an .onnx file", output, name);
  return cli_do_task(line, 1, work);
}

static oxr_status lighten(const oxr_command_line *line, cli_job *job) {
  return oxr_model_lighten(job->models[0], oxr_flag_value(line, "output"), job->options,
                           &job->report, &job->error);
}

int cli_lighten(const oxr_command_line *line) { return do_edit(line, lighten); }

static oxr_status unlighten(const oxr_command_line *line, cli_job *job) {
  return oxr_model_unlighten(job->models[0], oxr_flag_value(line, "output"), job->options,
                             &job->report, &job->error);
}

int cli_unlighten(const oxr_command_line *line) { return do_edit(line, unlighten); }

static oxr_status extract(const oxr_command_line *line, cli_job *job) {
  return oxr_model_extract(job->models[0], oxr_flag_value(line, "output"), job->options,
                           &job->report, &job->error);
}

int cli_extract(const oxr_command_line *line) { return do_edit(line, extract); }

static oxr_status partition(const oxr_command_line *line, cli_job *job) {
  const char *input = line->operands[0], *output = line->operands[1];
  char beside[2 * OXR_OS_PATH_SIZE];
  if (*output == '+') {
    const char *ending = strrchr(input + oxr_os_folder_length(input), '.');
    if (!ending) ending = strchr(input, '\0');
    (void)snprintf(beside, sizeof beside, "%.*s%s%s", (int)(ending - input), input, output + 1,
                   ending);
    output = beside;
  }
  return oxr_model_partition(job->models[0], output, job->options, &job->report, &job->error);
}

int cli_partition(const oxr_command_line *line) { return cli_do_task(line, 1, partition); }
