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

static oxr_status add_file(struct cli_setting *setting, cli_job *job, oxr_tensor_set **sets,
                           size_t *count) {
  cli_job file = {0};
  oxr_status status = cli_read_options(&(cli_call){.settings = setting, .setting_count = 1}, &file);
  oxr_options_free(file.options);
  job->error = file.error;
  if (!status && (!*count || starts_set(job->models[0], sets[*count - 1], file.inputs))) {
    sets[(*count)++] = file.inputs;
    return OXR_OK;
  }
  for (size_t i = 0; !status && i < oxr_tensor_set_count(file.inputs); i++)
    status = oxr_tensor_set_add(sets[*count - 1], oxr_tensor_set_name(file.inputs, i),
                                oxr_tensor_set_tensor(file.inputs, i), &job->error);
  oxr_tensor_set_free(file.inputs);
  return status;
}

/* What `run` hid from cli_do_job follows the other settings. */
static oxr_status study(const cli_call *call, cli_job *job) {
  struct cli_setting *files = call->settings + call->setting_count;
  size_t file_count = 0, count = 0;
  while (files[file_count].flag) file_count++;
  oxr_tensor_set **sets = calloc(file_count + 1, sizeof *sets);
  oxr_status status = sets ? OXR_OK : OXR_NO_MEMORY;
  (void)snprintf(job->error.message, sizeof job->error.message, "out of memory");
  for (size_t i = 0; !status && i < file_count; i++)
    status = add_file(&files[i], job, sets, &count);
  const char *path = NULL;
  for (const struct cli_setting *each = call->settings; each < files; each++)
    if (is_flag(each, "output") && names_model(each->value)) path = each->value;
  if (!status)
    status = oxr_precision(job->models[0], job->models[1], (const oxr_tensor_set *const *)sets,
                           count, path, job->options, &job->report, &job->error);
  for (const struct cli_setting *each = call->settings; !status && each < files; each++)
    if (is_flag(each, "output") && !names_model(each->value))
      status = oxr_report_save(job->report, each->value, &job->error);
  while (count) oxr_tensor_set_free(sets[--count]);
  free(sets);
  return status;
}

/* cli_do_job would make one set of all --inputs, so they are moved out of its sight. */
static int run(const cli_call *call) {
  static const char ENDINGS[] = ".onnx .html .csv .json .txt ";
  cli_call rest = *call;
  rest.settings = calloc(call->setting_count + 1, sizeof *rest.settings);
  if (!rest.settings) return cli_fail("out of memory");
  int status = 0;
  size_t count = 0;
  for (int files = 0; files < 2; files++) {
    rest.setting_count = count;
    for (const struct cli_setting *each = call->settings;
         each < call->settings + call->setting_count; each++) {
      if (is_flag(each, "inputs") == files) rest.settings[count++] = *each;
      if (!status && files && is_flag(each, "output"))
        status = cli_check_output(each->value, ENDINGS);
    }
  }
  if (!status) status = cli_do_job(&rest, ENDINGS, study);
  free(rest.settings);
  return status;
}

static const cli_flag FLAGS[] = {
    {"to", 0, "TYPE", "float16 (default) or bfloat16", true},
    {"max-error", 0, "X", "of any output, as 0.02 or 2% (default: 1% in float16, else 5%)", true},
    {"top", 0, "N", "exclude the N worst quantized layers, whatever error is left", true},
    {"output", 'o', "FILE", "the mixed .onnx, or the report: .html, .csv, .json, .txt; repeatable"},
    {"memory", 0, "SIZE", "the budget for activations, and for rounded weights (default 1G)", true},
    {0}};

const cli_command cli_precision = {
    .name = "precision",
    .operands = "MODEL.onnx [QUANTIZED.onnx]",
    .summary = "find what low precision breaks, and what to keep in float32",
    .details = "With one model, rounds as a GPU would, names the nodes that overflow or lose the\n"
               "result, and finds the fewest to keep in float32. With a quantized copy, ranks its\n"
               "layers by their effect on the outputs and lists those to exclude.\n"
               "Repeat --inputs for several input sets; the worst one counts.\n"
               "Exit status: 0 within the error as it is, 1 it needs the repair, 2 it could not be "
               "checked.",
    .example = "onnxray precision model.onnx --to float16 -i a.npz -i b.npz -o mixed.onnx",
    .fewest_operands = 1,
    .most_operands = 2,
    .flags = (const cli_flag *const[]){cli_input_flags, FLAGS, cli_report_flags, cli_runtime_flags,
                                       NULL},
    .run = run,
};
