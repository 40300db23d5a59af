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

typedef struct cli_command {
  const char *name, *operands, *summary, *details, *example;
  size_t fewest_operands, most_operands;
  const cli_flag *const *flags;     /* tables that each end with an empty flag; ends with NULL */
  int (*run)(const cli_call *call); /* gives the exit status; NULL if Python does the job */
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

/* What the commands that run models share. */
extern const cli_flag cli_input_flags[], cli_runtime_flags[], cli_report_flags[];

typedef struct cli_job {
  oxr_model *models[2];
  oxr_tensor_set *inputs;
  oxr_options *options;
  oxr_report *report;
  oxr_error error;
} cli_job;

/* Loads the operands as models, unless the command takes more than two, with the inputs and the
 * options, has `work` make and save the report, and prints it. `endings` are those that --output
 * may have, each followed by a space. */
int cli_do_job(const cli_call *call, const char *endings,
               oxr_status (*work)(const cli_call *call, cli_job *job));

/* Its parts. */
int cli_check_output(const char *path, const char *endings);
oxr_status cli_read_options(const cli_call *call, cli_job *job);
/* Prints the failure, or the report if there is one, frees the job, and gives the exit status. */
int cli_end_job(const cli_call *call, cli_job *job, oxr_status status);

/* What the commands that only read and write files share. */
extern const cli_flag cli_model_flags[], cli_verbose_flags[];

/* Loads --input or else the first operands as models, and has `work` do the rest. */
int cli_do_task(const cli_call *call, size_t model_count,
                oxr_status (*work)(const cli_call *call, cli_job *job));
/* The same for one model, and it needs --output. */
int cli_do_edit(const cli_call *call, oxr_status (*work)(const cli_call *call, cli_job *job));

/* Replaces this process by `python -m onnxray` of its own environment. */
int cli_hand_over(char **arguments);
