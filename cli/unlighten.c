#include "command.h"

static oxr_status unlighten(const cli_call *call, cli_job *job) {
  return oxr_model_unlighten(job->models[0], cli_value(call, "output"), job->options, &job->report,
                             &job->error);
}

static int run(const cli_call *call) { return cli_do_edit(call, unlighten); }

static const cli_flag FLAGS[] = {{"output", 'o', "FILE", "the restored model", .is_single = true},
                                 {"seed", 0, "N", "for the weights (default 0)", true},
                                 {0}};

const cli_command cli_unlighten = {
    .name = "unlighten",
    .operands = "MODEL -o FILE",
    .summary = "give a lightened model random weights",
    .details = "The weights have the mean, spread and range that MODEL.stats gives.",
    .example = "onnxray unlighten report.onnx -o model.onnx",
    .most_operands = 1,
    .flags = (const cli_flag *const[]){cli_model_flags, FLAGS, cli_report_flags, NULL},
    .run = run,
};
