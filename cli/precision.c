#include "command.h"

#include <stdlib.h>
#include <string.h>

static bool is_flag(const oxr_flag *flag, const char *name) {
  return strcmp(flag->option->name, name) == 0;
}

static bool names_model(const char *path) { return cli_has_ending(path, ".onnx"); }

/* A file starts another set if it repeats a name, or if the last set has every input. */
static bool starts_set(const oxr_model *model, const oxr_tensor_set *last,
                       const oxr_tensor_set *file) {
  const char *name, *known;
  for (size_t i = 0; (name = oxr_tensor_set_name(file, i)); i++) {
    if (!*name && !oxr_model_input(model, oxr_tensor_set_count(last))) return true;
    for (size_t k = 0; *name && (known = oxr_tensor_set_name(last, k)); k++)
      if (strcmp(name, known) == 0) return true;
  }
  return false;
}

static oxr_status add_file(const char *given, cli_job *job, oxr_tensor_set **sets, size_t *count) {
  oxr_tensor_set *file = NULL;
  oxr_status status = cli_load_inputs(given, &file, &job->error);
  if (!status && (!*count || starts_set(job->models[0], sets[*count - 1], file))) {
    sets[(*count)++] = file;
    return OXR_OK;
  }
  if (!status) status = oxr_tensor_set_merge(sets[*count - 1], file, &job->error);
  oxr_tensor_set_free(file);
  return status;
}

static oxr_status analyze(const oxr_command_line *line, cli_job *job) {
  size_t count = 0;
  const char *path = NULL;
  oxr_tensor_set **sets = calloc(line->flag_count + 1, sizeof *sets);
  oxr_status status = sets ? OXR_OK : OXR_NO_MEMORY;
  (void)snprintf(job->error.message, sizeof job->error.message, "out of memory");
  OXR_EACH_FLAG (each, line) {
    if (!status && is_flag(each, "inputs")) status = add_file(each->value, job, sets, &count);
    if (is_flag(each, "output") && names_model(each->value)) path = each->value;
  }
  if (!status)
    status = oxr_precision(job->models[0], job->models[1], (const oxr_tensor_set *const *)sets,
                           count, path, job->options, &job->report, &job->error);
  OXR_EACH_FLAG (each, line)
    if (!status && is_flag(each, "output") && !names_model(each->value))
      status = oxr_report_save(job->report, each->value, &job->error);
  while (count) oxr_tensor_set_free(sets[--count]);
  free(sets);
  return status;
}

int cli_precision(const oxr_command_line *line) {
  return cli_do_job(line, line->operand_count, analyze);
}
