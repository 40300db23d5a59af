/* The commands and their option tables, for the native command and the Python binding. Parsing,
 * --help, the completions and Python's keywords all come from these tables. This header is not
 * installed, and may change in any release. */
#pragma once

#include <onnxray/options.h>

/* What values an option accepts. */
typedef enum oxr_option_kind {
  OXR_TAKES_TEXT,
  OXR_TAKES_PATH,
  OXR_TAKES_REGEX,     /* text that may be empty, which matches everything */
  OXR_TAKES_PAIR,      /* NAME=TEXT, which the job reads; a dictionary in Python */
  OXR_TAKES_DIMENSION, /* NAME=N or NAME=2x3; a dictionary in Python */
  OXR_TAKES_CHOICE,    /* one of `choices` */
  OXR_TAKES_SWITCH,    /* "true" or "false"; on a command line, --NAME or --no-NAME */
  OXR_TAKES_COUNT,     /* a whole number from 0, up to `most` if that is set */
  OXR_TAKES_LIMIT,     /* a count, or -1 for no limit */
  OXR_TAKES_LEVEL,     /* a count that a command line may leave out, and that is then 1 */
  OXR_TAKES_NUMBER,    /* a finite number from 0 */
  OXR_TAKES_NUMBERS, /* text of numbers, which another part reads; also a number or a list in Python
                      */
  OXR_TAKES_SHARE,   /* a number above 0, or a percentage */
  OXR_TAKES_SECONDS, /* a number, perhaps with s, m or h */
  OXR_TAKES_SIZE,    /* bytes, perhaps with K, M, G or T */
} oxr_option_kind;

/* What happens when an option is given again. */
typedef enum oxr_option_repeat {
  OXR_LAST_COUNTS,
  OXR_REPEATABLE, /* the values form a list */
  OXR_ONLY_ONCE,  /* a command line is refused, since the first value would be lost */
} oxr_option_repeat;

/* Who reads an option. */
typedef enum oxr_option_reader {
  OXR_READ_BY_JOB,     /* it is also a name for oxr_options_set, and a keyword in Python */
  OXR_READ_BY_COMMAND, /* it exists only on the command line, as --json does */
  OXR_READ_BY_PYTHON,  /* the same, and a command line that has it is handed over to Python */
} oxr_option_reader;

/* One row of an option table. A table ends with a row that has no name. */
typedef struct oxr_option {
  const char *name;
  char letter; /* 0 if it has no short form */
  oxr_option_kind kind;
  const char *placeholder; /* stands for the value in --help; NULL for a switch */
  const char *help;        /* oxr_describe_option adds the choices and the default */
  /* The rest is optional. */
  const char *choices;       /* separated by spaces */
  const char *endings;       /* for a file to write: the endings that it may have, likewise */
  const char *default_value; /* read as if it were given */
  const char *default_note;  /* for --help alone, where the job works out the default */
  int64_t most;
  oxr_option_repeat repeat;
  oxr_option_reader reader;
  const char *keyword; /* in Python, if that is not the name with underscores */
  const char *heading; /* starts a new part of --help */
  size_t field;        /* for an option that is a field of oxr_options: its offset */
} oxr_option;

typedef struct oxr_command_line oxr_command_line;

typedef struct oxr_command {
  const char *name, *summary;
  const char *operands, *details, *example; /* for --help */
  size_t fewest_operands, most_operands;
  const oxr_option *const *tables; /* ends with NULL */
  /* Refuses flags and operands that do not go together. It may be NULL. */
  oxr_status (*check_line)(const oxr_command_line *line, oxr_error *error);
  /* Python parses its line and prints its help. `tables` has only the flags that it shares. */
  bool in_python;
} oxr_command;

/* Every command, in the order of --help. It ends with NULL. */
extern const oxr_command *const oxr_commands[];
/* The command of that name, or NULL. */
const oxr_command *oxr_command_named(const char *name);
/* The rows of all of a command's tables, in order; NULL past the last. */
const oxr_option *oxr_command_option(const oxr_command *command, size_t index);
/* The command's row of that name, or NULL. */
const oxr_option *oxr_find_option(const oxr_command *command, const char *name);

/* Refuses a value that the row does not accept. */
OXR_CHECKED oxr_status oxr_check_option(const oxr_option *option, const char *text,
                                        oxr_error *error);

/* An option's help, with its choices, its default and whether it can be repeated. */
typedef struct oxr_option_help {
  char text[240];
} oxr_option_help;
oxr_option_help oxr_describe_option(const oxr_option *option);

/* A shared table of one row, which the native command handles alike for every job: the files in
 * which to save the report. */
extern const oxr_option oxr_saving_options[];

/* Has oxr_run only summarize the results of a data set, and not keep them. */
void oxr_options_discard_results(oxr_options *options);

typedef struct oxr_flag {
  const oxr_option *option;
  const char *value; /* "true" or "false" for a switch */
} oxr_flag;

struct oxr_command_line {
  const oxr_command *command;
  const char **operands; /* ends with NULL */
  size_t operand_count;
  oxr_flag *flags; /* in the order given */
  size_t flag_count;
  bool wants_help;   /* the line was read only as far as --help */
  bool needs_python; /* nothing else is filled in if the whole command is in Python */
};

#define OXR_EACH_FLAG(flag, line)                                                                  \
  for (const oxr_flag *flag = (line)->flags; flag < (line)->flags + (line)->flag_count; flag++)

/* Parses and validates a command's name and its arguments. `words` ends with NULL, has at least the
 * name, and must outlive `line`. Free the line also after a failure. */
OXR_CHECKED oxr_status oxr_read_command_line(const char *const *words, oxr_command_line *line,
                                             oxr_error *error);
void oxr_command_line_free(oxr_command_line *line);

/* The last value that the line gives a flag, or NULL. */
const char *oxr_flag_value(const oxr_command_line *line, const char *name);
/* Whether the line turns a switch on. */
bool oxr_flag_is_on(const oxr_command_line *line, const char *name);
