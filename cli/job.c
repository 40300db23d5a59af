/* The steps around a command's work: loading, Ctrl-C, saving and printing the report. */
#include "command.h"

#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static volatile sig_atomic_t caught_signal;

static void catch_signal(int number) { caught_signal = number; }

/* The job then ends by itself and removes its temporary files. A second signal does not wait. */
static void defer_signals(void) {
  static const int SIGNALS[] = {SIGINT, SIGTERM, SIGHUP};
  struct sigaction before,
      deferred = {.sa_handler = catch_signal, .sa_flags = (int)SA_RESETHAND | SA_RESTART};
  for (size_t i = 0; i < sizeof SIGNALS / sizeof *SIGNALS; i++)
    if (!sigaction(SIGNALS[i], NULL, &before) && before.sa_handler != SIG_IGN)
      sigaction(SIGNALS[i], &deferred, NULL);
}

static bool hear_progress(void *unused, const char *stage, size_t done, size_t total) {
  (void)unused;
  if (stage) cli_update_meter(stage, done, total);
  return !caught_signal;
}

oxr_status cli_load_inputs(const char *given, oxr_tensor_set **inputs, oxr_error *error) {
  if (!*inputs && oxr_tensor_set_new(inputs, error)) return OXR_NO_MEMORY;
  const char *sign = access(given, F_OK) == 0 ? NULL : strchr(given, '=');
  char name[PATH_MAX];
  if (sign) (void)snprintf(name, sizeof name, "%.*s", (int)(sign - given), given);
  return oxr_tensor_set_load(*inputs, sign ? sign + 1 : given, sign ? name : NULL, error);
}

static oxr_status prepare(const cli_call *call, size_t model_count, cli_job *job) {
  const char *named = cli_value(call, "input");
  oxr_status status = oxr_options_new(&job->options, &job->error);
  CLI_EACH_SETTING (setting, call) {
    const char *value = setting->flag->argument ? setting->value
                        : setting->value        ? "true"
                                                : "false";
    if (!status && setting->flag->is_option)
      status = oxr_options_set(job->options, setting->flag->name, value, &job->error);
  }
  for (size_t i = 0; !status && i < model_count; i++)
    status = oxr_model_load(named ? named : call->operands[i], &job->models[i], &job->error);
  CLI_EACH_SETTING (setting, call)
    if (!status && setting->flag == cli_input_flags)
      status = cli_load_inputs(setting->value, &job->inputs, &job->error);
  return status;
}

static bool has_ending(const char *path, const char *endings) {
  char ending[PATH_MAX];
  const char *dot = strrchr(path, '.');
  (void)snprintf(ending, sizeof ending, "%s ", dot ? dot : "?");
  return strcasestr(endings, ending);
}

int cli_check_output(const char *path, const char *endings) {
  char text[PATH_MAX];
  const char *slash = strrchr(path, '/');
  if (!has_ending(path, endings))
    return cli_fail("%s: cannot write this kind of file; use one of %.*s", path,
                    (int)strlen(endings) - 1, endings);
  (void)snprintf(text, sizeof text, "%.*s.", slash ? (int)(slash - path + 1) : 0, path);
  return access(text, W_OK) ? cli_fail("%s: cannot write: its folder is missing or read-only", path)
                            : 0;
}

/* onnx-diagnostic's way of asking for no file is an empty name. */
static bool names_report(const struct cli_setting *setting) {
  return setting->flag == cli_saving_flags && *setting->value;
}

static oxr_status print_report(const cli_call *call, cli_job *job) {
  const char *no_colour = getenv("NO_COLOR"), *level = cli_value(call, "verbose");
  unsigned flags =
      (cli_value(call, "json") ? OXR_RENDER_JSON : 0U) |
      (cli_value(call, "all") || (level && level[strspn(level, "0")]) ? OXR_RENDER_ALL : 0U) |
      (cli_is_terminal(stdout) && !(no_colour && *no_colour) ? OXR_RENDER_COLOUR : 0U);
  return oxr_report_render(job->report, flags, cli_write, stdout, &job->error);
}

/* A message without a colon names no file: the library cannot always word a lack of memory. */
static int report_failure(const cli_call *call, oxr_status status, const char *message) {
  const char *file = call->operand_count ? call->operands[0] : cli_value(call, "input");
  return status == OXR_NO_MEMORY && file && !strchr(message, ':')
             ? cli_fail("%s: %s", file, message)
             : cli_fail("%s", message);
}

static int end_job(const cli_call *call, cli_job *job, oxr_status status) {
  if (!status && job->report) status = print_report(call, job);
  int exit_status = status == OXR_CANCELLED ? EXIT_TROUBLE
                    : status                ? report_failure(call, status, job->error.message)
                    : job->report           ? (int)oxr_report_verdict(job->report)
                                            : 0;
  oxr_report_free(job->report);
  oxr_tensor_set_free(job->inputs);
  oxr_options_free(job->options);
  oxr_model_free(job->models[0]);
  oxr_model_free(job->models[1]);
  return exit_status;
}

static int perform(const cli_call *call, size_t model_count, bool runs, cli_work work) {
  CLI_EACH_SETTING (setting, call)
    if (names_report(setting) && cli_check_output(setting->value, CLI_REPORT_ENDINGS))
      return EXIT_TROUBLE;
  cli_job job = {0};
  if (!call->command->streams) cli_start_meter();
  oxr_status status = prepare(call, model_count, &job);
  if (!status && runs) {
    oxr_options_set_progress(job.options, hear_progress, NULL);
    defer_signals();
  }
  if (!status) status = work(call, &job);
  CLI_EACH_SETTING (setting, call)
    if (!status && !caught_signal && names_report(setting))
      status = oxr_report_save(job.report, setting->value, &job.error);
  cli_stop_meter();
  if (caught_signal) (void)raise(caught_signal);
  return end_job(call, &job, status);
}

int cli_do_job(const cli_call *call, size_t model_count, cli_work work) {
  return perform(call, model_count, true, work);
}

int cli_do_task(const cli_call *call, size_t model_count, cli_work work) {
  if (call->command->fewest_operands == 0 && !cli_value(call, "input") == !call->operand_count)
    return cli_fail("%s takes one model; see `onnxray %s --help`", call->command->name,
                    call->command->name);
  return perform(call, model_count, false, work);
}

int cli_do_edit(const cli_call *call, cli_work work) {
  const char *output = cli_value(call, "output");
  if (output && has_ending(output, CLI_REPORT_ENDINGS))
    return cli_fail("%s: %s writes a model, not a report; name an .onnx file", output,
                    call->command->name);
  if (output) return cli_do_task(call, 1, work);
  return cli_fail("%s needs -o FILE; see `onnxray %s --help`", call->command->name,
                  call->command->name);
}
