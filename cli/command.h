/* A command is one file with one table, which drives both parsing and --help. */
#pragma once

#include <onnxray/onnxray.h>

#include <stdio.h>

enum { EXIT_TROUBLE = 2 };

typedef struct cli_flag {
  const char *name;
  char letter;
  const char *argument; /* NULL for a switch, which also has a --no- form */
  const char *help;
  bool is_option; /* goes to oxr_options_set under its name */
  bool is_level;  /* its argument is a number that may be left out, and is then 1 */
  bool is_single; /* a second one is refused, since it would silently replace the first */
} cli_flag;

/* What the command line said. */
typedef struct cli_call {
  const struct cli_command *command;
  const char **operands;
  size_t operand_count;
  struct cli_setting {
    const cli_flag *flag;
    const char *value; /* "" for a switch that is on, NULL for one that is off */
  } * settings;
  size_t setting_count;
} cli_call;

#define CLI_EACH_SETTING(setting, call)                                                            \
  for (const struct cli_setting *setting = (call)->settings;                                       \
       setting < (call)->settings + (call)->setting_count; setting++)

typedef struct cli_command {
  const char *name, *operands, *summary, *details, *example;
  size_t fewest_operands, most_operands;
  const cli_flag *const *flags;     /* tables that each end with an empty flag; ends with NULL */
  int (*run)(const cli_call *call); /* gives the exit status; NULL if Python does the job */
  bool streams;                     /* it prints as it works, so it shows no progress */
} cli_command;

extern const cli_command cli_check, cli_sbs, cli_profile, cli_precision, cli_run, cli_info,
    cli_print, cli_dot, cli_find, cli_stats, cli_compare, cli_lighten, cli_unlighten, cli_extract,
    cli_partition, cli_completion;

/* Parses the arguments after the command's name, and runs it. */
int cli_dispatch(const cli_command *command, int count, char **arguments);
/* The last value of a flag, or NULL. */
const char *cli_value(const cli_call *call, const char *name);

/* Start one with the first two members. `best` stays NULL unless a known word is close enough. */
typedef struct cli_suggestion {
  const char *typed;
  size_t length;
  const char *best;
  size_t steps;
} cli_suggestion;
void cli_consider(cli_suggestion *suggestion, const char *known);

/* Prints one line on standard error, and returns EXIT_TROUBLE. */
int cli_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* An oxr_writer for a FILE. */
bool cli_write(void *file, const char *text, size_t size);

/* flags.c. The steps of job.c load the files of `cli_input_flags`, and write those of
 * `cli_saving_flags`. */
extern const cli_flag cli_model_flags[], cli_input_flags[], cli_generation_flags[],
    cli_runtime_flags[], cli_saving_flags[], cli_report_flags[];

typedef struct cli_job {
  oxr_model *models[2];
  oxr_tensor_set *inputs;
  oxr_options *options;
  oxr_report *report;
  oxr_error error;
} cli_job;

typedef oxr_status (*cli_work)(const cli_call *call, cli_job *job);

/* Loads the first operands as models, with the inputs and the options, has `work` make the report,
 * saves and prints that, and gives the exit status. Ctrl-C lets the job clean up first. */
int cli_do_job(const cli_call *call, size_t model_count, cli_work work);
/* The same for work that only reads and writes files. --input may name its model. */
int cli_do_task(const cli_call *call, size_t model_count, cli_work work);
/* The same for one model, and it needs --output. */
int cli_do_edit(const cli_call *call, cli_work work);

/* Adds the tensors of "FILE" or "NAME=FILE" to `*inputs`, which is made if it is NULL. */
oxr_status cli_load_inputs(const char *given, oxr_tensor_set **inputs, oxr_error *error);

#define CLI_REPORT_ENDINGS ".html .csv .xlsx .json .txt "
/* Refuses a path before the work, which may take minutes. A space follows each of `endings`. */
int cli_check_output(const char *path, const char *endings);

bool cli_is_terminal(FILE *stream);
/* The line of progress on standard error, if that is a terminal. */
void cli_start_meter(void);
void cli_update_meter(const char *stage, size_t done, size_t total);
void cli_stop_meter(void);

/* Replaces this process by `python -m onnxray` of its own environment. */
int cli_hand_over(char **arguments);
