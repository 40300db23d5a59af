#include "command.h"

static oxr_status measure(const cli_call *call, cli_job *job) {
  (void)call;
  return oxr_model_stats(job->models[0], job->options, &job->report, &job->error);
}

static int run(const cli_call *call) { return cli_do_task(call, 1, measure); }

static const cli_flag FLAGS[] = {
    {"regex", 'r', "REGEX", "only weights in whose name this occurs", true},
    {"begin", 'b', "N", "pass over the first N weights", true},
    {"end", 'e', "N", "stop after the first N weights", true},
    {0}};

const cli_command cli_stats = {
    .name = "stats",
    .operands = "MODEL",
    .summary = "measure a model's weights, and point out odd ones",
    .details =
        "Gives exact moments, extremes, counts and deciles of each initializer and Constant.\n"
        "It notes weights that are all zero, duplicated or outside float16's range.\n"
        "Exit status: 0 no fault, 1 a weight is not finite, 2 it could not be read.",
    .example = "onnxray stats model.onnx -r 'layers\\.0\\.' -o weights.xlsx",
    .most_operands = 1,
    .flags =
        (const cli_flag *const[]){cli_model_flags, FLAGS, cli_saving_flags, cli_report_flags, NULL},
    .run = run,
};
