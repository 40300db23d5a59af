#include "command.h"

static oxr_status lighten(const cli_call *call, cli_job *job) {
  return oxr_model_lighten(job->models[0], cli_value(call, "output"), job->options, &job->report,
                           &job->error);
}

static int run(const cli_call *call) { return cli_do_edit(call, lighten); }

static const cli_flag FLAGS[] = {
    {"output", 'o', "FILE", "the light model; the statistics go to FILE.stats", .is_single = true},
    {"strip", 0, NULL, "drop metadata and doc strings (the default); --no-strip keeps them", true},
    {0}};

const cli_command cli_lighten = {
    .name = "lighten",
    .operands = "MODEL -o FILE",
    .summary = "drop a model's large weights, and keep their statistics",
    .details =
        "Drops weights of more than 4,096 elements, also in attributes, and the metadata that\n"
        "holds the author's paths. It lists the large things that have to stay, such as\n"
        "indices and masks. `onnxray unlighten` makes a model that runs from the result.",
    .example = "onnxray lighten model.onnx -o report.onnx",
    .most_operands = 1,
    .flags = (const cli_flag *const[]){cli_model_flags, FLAGS, cli_report_flags, NULL},
    .run = run,
};
