#include "command.h"

static oxr_status describe(const cli_call *call, cli_job *job) {
  (void)call;
  return oxr_model_info(job->models[0], job->options, &job->report, &job->error);
}

static int run(const cli_call *call) { return cli_do_task(call, 1, describe); }

const cli_command cli_info = {
    .name = "info",
    .operands = "MODEL",
    .summary = "show a model on one screen",
    .details =
        "Shows the producer, opsets, inputs and outputs, operators, parameters and external\n"
        "files. It reads no weights.",
    .example = "onnxray info model.onnx",
    .most_operands = 1,
    .flags = (const cli_flag *const[]){cli_model_flags, cli_saving_flags, cli_report_flags, NULL},
    .run = run,
};
