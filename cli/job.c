/* The steps around a command's work: loading, Ctrl-C, saving and printing the report. */
#include "command.h"

#include "os/console.h"
#include "os/file.h"
#include "os/status_line.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { BAR_WIDTH = 20 };

typedef enum work_kind { RUNS_MODELS, HANDLES_FILES, PRINTS_AS_IT_GOES } work_kind;

static bool hear_progress(void *unused, const char *stage, size_t done, size_t total) {
  (void)unused;
  if (stage) {
    char news[128], bar[BAR_WIDTH + 1] = "";
    for (size_t i = 0; i < BAR_WIDTH; i++) bar[i] = i * total < done * BAR_WIDTH ? '#' : '-';
    (void)snprintf(news, sizeof news, "%s: %zu", stage, done);
    if (total) (void)snprintf(news, sizeof news, "%s: [%s] %zu of %zu", stage, bar, done, total);
    oxr_os_update_status_line(news);
  }
  return !oxr_os_is_interrupted();
}

static oxr_status prepare(const oxr_command_line *line, size_t model_count, work_kind kind,
                          cli_job *job) {
  const char *named = oxr_flag_value(line, "input");
  oxr_status status = oxr_options_new(&job->options, &job->error);
  OXR_EACH_FLAG (flag, line)
    if (!status && flag->option->reader == OXR_READ_BY_JOB)
      status = oxr_options_set(job->options, flag->option->name, flag->value, &job->error);
  for (size_t i = 0; !status && i < model_count; i++)
    status = (kind == RUNS_MODELS ? oxr_model_load_runnable : oxr_model_load)(
        named ? named : line->operands[i], &job->models[i], &job->error);
  return status;
}

bool cli_has_ending(const char *path, const char *endings) {
  const char *dot = strrchr(path, '.');
  while (dot && *endings) {
    size_t length = strcspn(endings, " "), same = 0;
    while (same < length && tolower((unsigned char)dot[same]) == endings[same]) same++;
    if (same == length && !dot[same]) return true;
    endings += length;
    endings += strspn(endings, " ");
  }
  return false;
}

/* onnx-diagnostic's way of asking for no report is an empty name. */
static bool declines_report(const oxr_flag *flag) {
  return flag->option == oxr_saving_options && !*flag->value;
}

/* Refuses the files to write before the work, which may take minutes. */
static int check_outputs(const oxr_command_line *line) {
  OXR_EACH_FLAG (flag, line) {
    const char *path = flag->value, *endings = flag->option->endings;
    if (!endings || declines_report(flag)) continue;
    if (!cli_has_ending(path, endings))
      return cli_fail("%s: cannot write this kind of file; use one of %s", path, endings);
    if (!oxr_os_can_create(path))
      return cli_fail("%s: cannot write: its folder is missing or read-only", path);
  }
  return 0;
}

static oxr_status save_report(const oxr_command_line *line, cli_job *job) {
  oxr_status status = OXR_OK;
  OXR_EACH_FLAG (flag, line) {
    if (status || oxr_os_is_interrupted()) break;
    if (flag->option == oxr_saving_options && !declines_report(flag))
      status = oxr_report_save(job->report, flag->value, &job->error);
  }
  return status;
}

static oxr_status print_report(const oxr_command_line *line, cli_job *job) {
  const char *no_colour = getenv("NO_COLOR"), *level = oxr_flag_value(line, "verbose");
  unsigned flags = 0;
  if (oxr_flag_is_on(line, "json")) flags |= OXR_RENDER_JSON;
  if (oxr_flag_is_on(line, "all") || (level && strtoll(level, NULL, 10))) flags |= OXR_RENDER_ALL;
  if (oxr_os_is_terminal(stdout) && !(no_colour && *no_colour)) flags |= OXR_RENDER_COLOUR;
  return oxr_report_render(job->report, flags, cli_write, stdout, &job->error);
}

/* Out of memory, the library may not know which file it was working on. */
static int report_failure(const oxr_command_line *line, oxr_status status, const char *message) {
  const char *file = line->operand_count ? line->operands[0] : oxr_flag_value(line, "input");
  return status == OXR_NO_MEMORY && file && !strstr(message, file)
             ? cli_fail("%s: %s", file, message)
             : cli_fail("%s", message);
}

static int end_job(const oxr_command_line *line, cli_job *job, oxr_status status) {
  if (!status && job->report) status = print_report(line, job);
  int exit_status = status == OXR_CANCELLED ? EXIT_TROUBLE
                    : status                ? report_failure(line, status, job->error.message)
                    : job->report           ? (int)oxr_report_verdict(job->report)
                                            : 0;
  oxr_report_free(job->report);
  oxr_options_free(job->options);
  oxr_model_free(job->models[0]);
  oxr_model_free(job->models[1]);
  return exit_status;
}

static int perform(const oxr_command_line *line, size_t model_count, work_kind kind,
                   cli_work work) {
  if (check_outputs(line)) return EXIT_TROUBLE;
  cli_job job = {0};
  if (kind != PRINTS_AS_IT_GOES) oxr_os_start_status_line("working");
  oxr_status status = prepare(line, model_count, kind, &job);
  if (!status && kind == RUNS_MODELS) {
    /* After Ctrl-C, the job then ends by itself and removes its temporary files. */
    oxr_options_set_progress(job.options, hear_progress, NULL);
    oxr_os_defer_interrupts();
  }
  if (!status) status = work(line, &job);
  if (!status) status = save_report(line, &job);
  oxr_os_stop_status_line();
  oxr_os_obey_interrupt();
  return end_job(line, &job, status);
}

int cli_do_job(const oxr_command_line *line, size_t model_count, cli_work work) {
  return perform(line, model_count, RUNS_MODELS, work);
}

int cli_do_task(const oxr_command_line *line, size_t model_count, cli_work work) {
  const char *name = line->command->name;
  size_t named = oxr_flag_value(line, "input") ? 1 : 0;
  if (line->command->fewest_operands == 0 && line->operand_count + named != 1)
    return cli_fail("%s takes one model; see `onnxray %s --help`", name, name);
  return perform(line, model_count, HANDLES_FILES, work);
}

int cli_do_listing(const oxr_command_line *line, cli_work work) {
  return perform(line, 1, PRINTS_AS_IT_GOES, work);
}
