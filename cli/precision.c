#include "command.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool is_flag(const struct cli_setting *setting, const char *name) {
  return strcmp(setting->flag->name, name) == 0;
}

static bool names_model(const char *path) {
  const char *dot = strrchr(path, '.');
  return dot && strcasecmp(dot, ".onnx") == 0;
}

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

static oxr_status study(const cli_call *call, cli_job *job) {
  size_t count = 0;
  const char *path = NULL;
  oxr_tensor_set **sets = calloc(call->setting_count + 1, sizeof *sets);
  oxr_status status = sets ? OXR_OK : OXR_NO_MEMORY;
  (void)snprintf(job->error.message, sizeof job->error.message, "out of memory");
  CLI_EACH_SETTING (each, call) {
    if (!status && is_flag(each, "inputs")) status = add_file(each->value, job, sets, &count);
    if (is_flag(each, "output") && names_model(each->value)) path = each->value;
  }
  if (!status)
    status = oxr_precision(job->models[0], job->models[1], (const oxr_tensor_set *const *)sets,
                           count, path, job->options, &job->report, &job->error);
  CLI_EACH_SETTING (each, call)
    if (!status && is_flag(each, "output") && !names_model(each->value))
      status = oxr_report_save(job->report, each->value, &job->error);
  while (count) oxr_tensor_set_free(sets[--count]);
  free(sets);
  return status;
}

static int run(const cli_call *call) {
  CLI_EACH_SETTING (each, call)
    if (is_flag(each, "output") && cli_check_output(each->value, ".onnx " CLI_REPORT_ENDINGS))
      return EXIT_TROUBLE;
  return cli_do_job(call, call->operand_count, study);
}

static const cli_flag SETS[] = {
    {"inputs", 'i', "[NAME=]FILE", "repeat it for several input sets; the worst one counts"}, {0}};

static const cli_flag FLAGS[] = {
    {"to", 0, "TYPE", "float16 (default) or bfloat16", true},
    {"max-error", 0, "X", "of any output, as 0.02 or 2% (default: 1% in float16, else 5%)", true},
    {"top", 0, "N", "exclude the N worst quantized layers, whatever error is left", true},
    {"output", 'o', "FILE", "the mixed .onnx, or a report such as .html or .json; repeatable"},
    {"memory", 0, "SIZE", "the budget for activations and rounded weights (default: up to 1G)",
     true},
    {0}};

const cli_command cli_precision = {
    .name = "precision",
    .operands = "MODEL [QUANTIZED]",
    .summary = "find what low precision breaks, and what to keep in float32",
    .details = "With one model, rounds as a GPU would, names the nodes that overflow or lose the\n"
               "result, and finds a few to keep in float32. With a quantized copy, ranks its\n"
               "layers by their effect on the outputs and lists those to exclude.\n"
               "Exit status: 0 within the error as it is, 1 it needs the repair, 2 it could not be "
               "checked.",
    .example = "onnxray precision model.onnx --to float16 -i a.npz -i b.npz -o mixed.onnx",
    .fewest_operands = 1,
    .most_operands = 2,
    .flags = (const cli_flag *const[]){SETS, cli_generation_flags, FLAGS, cli_report_flags,
                                       cli_runtime_flags, NULL},
    .run = run,
};
