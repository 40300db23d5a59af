#include "command.h"

#include <sys/stat.h>

static oxr_status check(const cli_call *call, cli_job *job) {
  const char *output = cli_value(call, "output");
  struct stat facts;
  bool several =
      call->operand_count > 1 || (stat(call->operands[0], &facts) == 0 && S_ISDIR(facts.st_mode));
  oxr_status status = several ? oxr_check_files(call->operands, job->inputs, job->options,
                                                &job->report, &job->error)
                              : oxr_model_load(call->operands[0], &job->models[0], &job->error);
  if (!status && !several)
    status = oxr_check_model(job->models[0], job->inputs, job->options, &job->report, &job->error);
  return !status && output ? oxr_report_save(job->report, output, &job->error) : status;
}

static int run(const cli_call *call) { return cli_do_job(call, ".html .csv .json .txt ", check); }

static const cli_flag FLAGS[] = {
    {"output", 'o', "FILE", "write the full report: .html, .csv, .json or .txt"},
    {"repro", 0, "DIR", "write a small model, inputs and a script for each fault", true},
    {"memory", 0, "SIZE", "the budget for activations (default 1G)", true},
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
    .flags = (const cli_flag *const[]){cli_input_flags, FLAGS, cli_report_flags, cli_runtime_flags,
                                       NULL},
    .run = run,
};
