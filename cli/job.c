/* The steps around any command that runs models. */
#include "command.h"

#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

const cli_flag cli_input_flags[] = {
    {"inputs", 'i', "[NAME=]FILE", "npz, npy, safetensors, .pb or an ONNX test folder; repeatable"},
    {"dim", 0, "NAME=N", "a dimension's size in generated inputs; repeatable", true},
    {"seed", 0, "N", "for generated inputs (default 0)", true},
    {0}};

const cli_flag cli_runtime_flags[] = {
    {"provider", 0, "NAME", "ONNX Runtime's provider: cpu (default), cuda, ...", true},
    {"threads", 0, "N", "ONNX Runtime's threads (default: one for each core)", true},
    {"ort-lib", 0, "PATH", "libonnxruntime.so or its folder (default: ONNXRAY_ORT_LIB)", true},
    {"custom-ops", 0, "LIB", "a library of custom operators; repeatable", true},
    {0}};

const cli_flag cli_report_flags[] = {{"all", 0, NULL, "show everything instead of one screen"},
                                     {"json", 0, NULL, "print one JSON object"},
                                     {0}};

/* Quick jobs show no progress at all. */
enum { QUIET_SECONDS = 1 };

typedef struct meter {
  time_t started;
  bool wanted, visible;
} meter;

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

static bool is_terminal(FILE *stream) {
  const char *kind = getenv("TERM");
  return isatty(fileno(stream)) && !(kind && strcmp(kind, "dumb") == 0);
}

static bool show_progress(void *context, const char *stage, size_t done, size_t total) {
  meter *self = context;
  if (self->wanted && stage && time(NULL) - self->started >= QUIET_SECONDS) {
    (void)fprintf(stderr, "\r\033[K%s: %zu of %zu nodes", stage, done, total);
    self->visible = true;
  }
  return !caught_signal;
}

static oxr_status load_inputs(cli_job *job, const char *given) {
  if (!job->inputs && oxr_tensor_set_new(&job->inputs, &job->error)) return OXR_NO_MEMORY;
  const char *sign = access(given, F_OK) == 0 ? NULL : strchr(given, '=');
  char name[PATH_MAX];
  if (sign) (void)snprintf(name, sizeof name, "%.*s", (int)(sign - given), given);
  return oxr_tensor_set_load(job->inputs, sign ? sign + 1 : given, sign ? name : NULL, &job->error);
}

oxr_status cli_read_options(const cli_call *call, cli_job *job) {
  oxr_status status = oxr_options_new(&job->options, &job->error);
  for (const struct cli_setting *setting = call->settings;
       !status && setting < call->settings + call->setting_count; setting++) {
    const char *value = setting->flag->argument ? setting->value
                        : setting->value        ? "true"
                                                : "false";
    if (setting->flag->is_option)
      status = oxr_options_set(job->options, setting->flag->name, value, &job->error);
    else if (strcmp(setting->flag->name, "inputs") == 0)
      status = load_inputs(job, value);
  }
  return status;
}

static oxr_status prepare(const cli_call *call, cli_job *job) {
  oxr_status status = OXR_OK;
  bool loads = call->command->most_operands <= sizeof job->models / sizeof(oxr_model *);
  for (size_t i = 0; !status && loads && i < call->operand_count; i++)
    status = oxr_model_load(call->operands[i], &job->models[i], &job->error);
  return status ? status : cli_read_options(call, job);
}

/* Before the work, which may take minutes. */
int cli_check_output(const char *path, const char *endings) {
  char text[PATH_MAX];
  const char *dot = strrchr(path, '.'), *slash = strrchr(path, '/');
  (void)snprintf(text, sizeof text, "%s ", dot ? dot : "?");
  if (!strcasestr(endings, text))
    return cli_fail("%s: cannot write this kind of file; use one of %.*s", path,
                    (int)strlen(endings) - 1, endings);
  (void)snprintf(text, sizeof text, "%.*s.", slash ? (int)(slash - path + 1) : 0, path);
  return access(text, W_OK) ? cli_fail("%s: cannot write: its folder is missing or read-only", path)
                            : 0;
}

int cli_do_job(const cli_call *call, const char *endings,
               oxr_status (*work)(const cli_call *, cli_job *)) {
  const char *output = cli_value(call, "output");
  if (output && cli_check_output(output, endings)) return EXIT_TROUBLE;
  cli_job job = {0};
  meter progress = {.started = time(NULL), .wanted = is_terminal(stderr)};
  oxr_status status = prepare(call, &job);
  if (!status) {
    oxr_options_set_progress(job.options, show_progress, &progress);
    defer_signals();
    status = work(call, &job);
  }
  if (progress.visible) (void)fputs("\r\033[K", stderr);
  if (caught_signal) (void)raise(caught_signal);
  return cli_end_job(call, &job, status);
}

/* The library cannot always word a lack of memory. */
static int report_failure(const cli_call *call, oxr_status status, const char *message) {
  const char *file = call->operand_count ? call->operands[0] : cli_value(call, "input");
  return status == OXR_NO_MEMORY && file && !strchr(message, ':')
             ? cli_fail("%s: %s", file, message)
             : cli_fail("%s", message);
}

int cli_end_job(const cli_call *call, cli_job *job, oxr_status status) {
  const char *no_colour = getenv("NO_COLOR"), *level = cli_value(call, "verbose");
  unsigned flags =
      (cli_value(call, "json") ? OXR_RENDER_JSON : 0U) |
      (cli_value(call, "all") || (level && level[strspn(level, "0")]) ? OXR_RENDER_ALL : 0U) |
      (is_terminal(stdout) && !(no_colour && *no_colour) ? OXR_RENDER_COLOUR : 0U);
  if (!status && job->report)
    status = oxr_report_render(job->report, flags, cli_write, stdout, &job->error);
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
