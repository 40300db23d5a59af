/* Reading options by their tables, and the tables that several jobs share.
 *
 * To give a job a new option, add a row to the table in its options.c, and read the value with
 * oxr_get_option. An option that a layer below the jobs needs is a field of oxr_options instead,
 * and its row names that field with OXR_FIELD. */
#pragma once

#include "base/options.h"
#include "engine/registry.h"

#include <onnxray_commands.h>

/* The field's type must suit the row's kind: int64_t for a count, double for a number or seconds,
 * size_t for a size, bool for a switch, and for text a string or, if it is repeatable, oxr_names.
 */
#define OXR_FIELD(name) .field = offsetof(oxr_options, name)

/* The `tables` of a command. */
#define OXR_TABLES(...) ((const oxr_option *const[]){__VA_ARGS__, NULL})

#define OXR_REPORT_ENDINGS ".html .csv .xlsx .json .xml .txt"

extern const oxr_option oxr_model_options[], /* --input */
    oxr_input_options[],                     /* --inputs */
    oxr_media_options[],      /* --tokenizer, --scale and the like, under a heading */
    oxr_answer_options[],     /* --bound, --read-as, --threshold */
    oxr_generation_options[], /* --dim, --seed */
    oxr_probing_options[],    /* --probes */
    oxr_engine_options[],     /* --runtime */
    oxr_evaluator_options[],  /* --rounding, --fallback */
    oxr_runtime_options[],    /* settings, providers, limits and libraries */
    oxr_memory_options[],     /* --memory */
    oxr_repro_options[],      /* --repro */
    oxr_tolerance_options[],  /* --atol, --rtol */
    oxr_loss_options[],       /* --max-error */
    oxr_report_options[],     /* --all, --verbose, --json */
    oxr_listing_options[];    /* --verbose, --json, where all is always shown */

/* An option's value: the last one given, or else the row's `default_value`. */
typedef struct oxr_option_value {
  const char *text; /* NULL if it was not given and has no default */
  oxr_names list;   /* every value that was given */
  int64_t integer;  /* of a count or a limit; -1 if there is no value */
  double number;    /* of a number, a share, seconds or a size */
  bool on;          /* of a switch */
} oxr_option_value;

/* Reads one of a job's own options. `command` must have a row of that name, without a field. */
oxr_option_value oxr_get_option(const oxr_options *options, const oxr_command *command,
                                const char *name);

/* Refuses options that the command's rows do not accept. oxr_options_set takes what any job does,
 * so a job must call this if another has a looser row of the same name. */
OXR_RESULT oxr_check_options(const oxr_options *options, const oxr_command *command,
                             oxr_error *error);

/* Validates a value and stores a copy of it. */
OXR_RESULT oxr_store_option(oxr_options *options, const oxr_option *option, const char *text,
                            oxr_error *error);

/* Returns the first flag of the line that is a row of `table`, or NULL. */
const oxr_option *oxr_flag_from(const oxr_command_line *line, const oxr_option *table);
