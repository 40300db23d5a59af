/* The native command. The library parses the command line by the job's option table; the files here
 * load what it names, call the job and print the report. */
#pragma once

#include <onnxray/onnxray.h>
#include <onnxray_commands.h>

#include <stdio.h>

enum { EXIT_TROUBLE = 2 };

/* Each does the command of its name, and returns the exit status. */
typedef int cli_action(const oxr_command_line *line);
cli_action cli_check, cli_sbs, cli_run, cli_profile, cli_precision, cli_fix, cli_info, cli_print,
    cli_dot, cli_find, cli_stats, cli_compare, cli_lighten, cli_unlighten, cli_extract,
    cli_partition, cli_completion;

void cli_print_commands(FILE *stream);
void cli_print_help(const oxr_command *command);

/* Replaces this process by `python -m onnxray` of its own environment. `words` ends with NULL. */
int cli_hand_over(const char *const *words);

/* Prints one line on standard error, and returns EXIT_TROUBLE. */
int cli_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* An oxr_writer for a FILE. */
bool cli_write(void *file, const char *text, size_t size);
/* Whether `path` has one of the space-separated `endings`, in any letter case. */
bool cli_has_ending(const char *path, const char *endings);

typedef struct cli_job {
  oxr_model *models[2];
  oxr_options *options;
  oxr_report *report;
  oxr_error error;
} cli_job;

typedef oxr_status (*cli_work)(const oxr_command_line *line, cli_job *job);

/* Loads the first operands as models, with the options, has `work` make the report,
 * saves and prints that, and gives the exit status. Ctrl-C lets the job clean up first. */
int cli_do_job(const oxr_command_line *line, size_t model_count, cli_work work);
/* The same for work that only reads and writes files. --input may name its model. */
int cli_do_task(const oxr_command_line *line, size_t model_count, cli_work work);
/* The same for work on one model that prints as it goes, and so shows no progress. */
int cli_do_listing(const oxr_command_line *line, cli_work work);
