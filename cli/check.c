#include "command.h"

#include <sys/stat.h>

static oxr_status check_one(const cli_call *call, cli_job *job) {
  (void)call;
  return oxr_check_model(job->models[0], job->inputs, job->options, &job->report, &job->error);
}

static oxr_status check_several(const cli_call *call, cli_job *job) {
  return oxr_check_files(call->operands, job->inputs, job->options, &job->report, &job->error);
}

static int run(const cli_call *call) {
  struct stat facts;
  bool several =
      call->operand_count > 1 || (stat(call->operands[0], &facts) == 0 && S_ISDIR(facts.st_mode));
  return several ? cli_do_job(call, 0, check_several) : cli_do_job(call, 1, check_one);
}

static const cli_flag FLAGS[] = {
    {"repro", 0, "DIR", "write a small model, inputs and a script for each fault", true},
    {"memory", 0, "SIZE", "the budget for activations (default: up to 1G)", true},
    {0}};

const cli_command cli_check = {
    .name = "check",
    .operands = "MODEL|FOLDER...",
    .summary = "look for faults in one model, with nothing to compare it with",
    .details =
        "Checks the file, ONNX Runtime's optimizers and kernels, NaN and overflow, and other\n"
        "sizes of each free dimension. Of several models, NAME.onnx takes its inputs from\n"
        "NAME.npz if that is there.\n"
        "Exit status: 0 no fault, 1 a fault, 2 not all could be checked.",
    .example = "onnxray check model.onnx --inputs inputs.npz --repro faults",
    .fewest_operands = 1,
    .most_operands = SIZE_MAX,
    .flags = (const cli_flag *const[]){cli_input_flags, cli_generation_flags, FLAGS,
                                       cli_saving_flags, cli_report_flags, cli_runtime_flags, NULL},
    .run = run,
};
