/* The list of commands, and oxr_options_set, which knows the options of them all. */
#include "base/text.h"
#include "jobs/check/options.h"
#include "jobs/compare/options.h"
#include "jobs/edit/options.h"
#include "jobs/fix/options.h"
#include "jobs/inspect/options.h"
#include "jobs/precision/options.h"
#include "jobs/profile/options.h"
#include "jobs/run/options.h"
#include "jobs/sbs/options.h"

/* A command in python/onnxray/_commands/, with the tables that it shares with the native ones. */
#define IN_PYTHON(name, summary, ...)                                                              \
  (&(const oxr_command){name, summary, .tables = OXR_TABLES(__VA_ARGS__), .in_python = true})

static const oxr_command COMPLETION = {
    .name = "completion",
    .operands = "SHELL",
    .summary = "print the completions for bash, zsh or fish",
    .details = "Prints a script that completes commands and flags in bash, zsh or fish.",
    .example = "onnxray completion bash >> ~/.bashrc",
    .fewest_operands = 1,
    .most_operands = 1,
};

const oxr_command *const oxr_commands[] = {
    &oxr_check_command,
    &oxr_sbs_command,
    &oxr_fix_command,
    &oxr_profile_command,
    &oxr_precision_command,
    &oxr_run_command,
    &oxr_info_command,
    &oxr_print_command,
    &oxr_dot_command,
    &oxr_find_command,
    &oxr_stats_command,
    &oxr_compare_command,
    &oxr_lighten_command,
    &oxr_unlighten_command,
    &oxr_extract_command,
    &oxr_partition_command,
    IN_PYTHON("optimize", "run an optimizer and check it, or find the fastest", oxr_input_options,
              oxr_generation_options, oxr_probing_options, oxr_repro_options, oxr_memory_options,
              oxr_loss_options, oxr_answer_options, oxr_tolerance_options, oxr_engine_options,
              oxr_evaluator_options, oxr_report_options, oxr_runtime_options, oxr_media_options),
    IN_PYTHON("validate", "export a Hugging Face model and compare it with PyTorch",
              oxr_report_options),
    IN_PYTHON("config", "show a Hugging Face model's configuration", oxr_listing_options),
    IN_PYTHON("exportsample", "print a script that exports a Hugging Face model",
              oxr_listing_options),
    IN_PYTHON("sweep", "validate or check many models, a process and a row for each",
              oxr_report_options),
    IN_PYTHON("agg", "gather logs into a workbook, and show what regressed", oxr_report_options),
    &COMPLETION,
    NULL,
};

const oxr_command *oxr_command_named(const char *name) {
  const oxr_command *const *command = oxr_commands;
  while (*command && !oxr_equal((*command)->name, name)) command++;
  return *command;
}

/* The caller has not said which job the options are for, so any row of that name may accept it. */
static oxr_status set(oxr_options *options, const char *name, const char *value, oxr_error *error) {
  oxr_status status = OXR_FAIL(error, OXR_INVALID, "there is no option '%s'", name);
  for (const oxr_command *const *command = oxr_commands; *command; command++) {
    const oxr_option *option = oxr_find_option(*command, name);
    if (!option || option->reader != OXR_READ_BY_JOB) continue;
    status = oxr_store_option(options, option, value, error);
    if (status != OXR_INVALID) break;
  }
  return status;
}

oxr_status oxr_options_set(oxr_options *options, const char *name, const char *value,
                           oxr_error *error) {
  oxr_error cause;
  oxr_status status = oxr_finish(set(options, name, value, &cause), &cause);
  if (status) *error = cause;
  return status;
}
