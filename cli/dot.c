#include "command.h"

#include "os/console.h"
#include "os/file.h"
#include "os/process.h"

static oxr_status fail(cli_job *job, const char *path, const char *cause) {
  (void)snprintf(job->error.message, sizeof job->error.message, "%.500s: %s", path, cause);
  return OXR_IO;
}

static oxr_status run_graphviz(cli_job *job, const char *source, const char *format) {
  char picture[OXR_OS_PATH_SIZE + 8], partial[OXR_OS_PATH_SIZE + 32], input[OXR_OS_PATH_SIZE + 2];
  (void)snprintf(picture, sizeof picture, "%s.%s", source, format);
  (void)snprintf(partial, sizeof partial, "%s.%d.part", picture, oxr_os_process_id());
  (void)snprintf(input, sizeof input, "%s%s", *source == '-' ? "./" : "", source);
  oxr_os_program_outcome outcome =
      oxr_os_run_program((const char *const[]){"dot", "-T", format, "-o", partial, input, NULL});
  if (outcome == OXR_OS_PROGRAM_NOT_FOUND)
    return fail(job, picture, "Graphviz's `dot` was not found; install Graphviz");
  if (outcome == OXR_OS_PROGRAM_SUCCEEDED && !oxr_os_rename(partial, picture)) return OXR_OK;
  oxr_os_remove_file(partial);
  return fail(job, picture, "Graphviz could not draw or write it");
}

static oxr_status draw(const oxr_command_line *line, cli_job *job) {
  const char *output = oxr_flag_value(line, "output"), *format = oxr_flag_value(line, "run");
  const oxr_model *model = job->models[0];
  bool json = oxr_flag_is_on(line, "json");
  oxr_status status = OXR_OK;
  if (output && *output)
    status = oxr_model_render_file(model, "dot", job->options, output, &job->error);
  else if (!json)
    status = oxr_model_render(model, "dot", job->options, cli_write, stdout, &job->error);
  if (!status && format) status = run_graphviz(job, output, format);
  return status || !json ? status : oxr_model_find(model, job->options, &job->report, &job->error);
}

int cli_dot(const oxr_command_line *line) {
  const char *format = oxr_flag_value(line, "run"), *output = oxr_flag_value(line, "output");
  if (format && (!output || !*output)) return cli_fail("--run needs -o FILE.dot");
  return cli_do_listing(line, draw);
}
