#include "command.h"

static oxr_status compare(const cli_call *call, cli_job *job) {
  (void)call;
  return oxr_model_compare(job->models[0], job->models[1], job->options, &job->report, &job->error);
}

static int run(const cli_call *call) { return cli_do_task(call, 2, compare); }

static const cli_flag FLAGS[] = {
    {"columns", 0, NULL, "also show the two graphs side by side, around each edit", true},
    {"weights", 0, NULL, "compare the values of weights (default); --no-weights reads none", true},
    {0}};

const cli_command cli_compare = {
    .name = "compare",
    .operands = "REFERENCE CANDIDATE",
    .summary = "list the edits between two models, without running them",
    .details =
        "Reports each edit once: operators, attributes, wiring, weights, types, the interface\n"
        "and opsets. Names and node order may differ.\n"
        "Exit status: 0 the same, 1 different, 2 they could not be compared in full.",
    .example = "onnxray compare before.onnx after.onnx --columns",
    .fewest_operands = 2,
    .most_operands = 2,
    .flags = (const cli_flag *const[]){FLAGS, cli_saving_flags, cli_report_flags, NULL},
    .run = run,
};
