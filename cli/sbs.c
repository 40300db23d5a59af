#include "command.h"

#include <string.h>

static oxr_status locate(const cli_call *call, cli_job *job) {
  return oxr_sbs(job->models[0], job->models[call->operand_count - 1], job->inputs, job->options,
                 &job->report, &job->error);
}

static int run(const cli_call *call) {
  bool two_ways = false;
  CLI_EACH_SETTING (setting, call) {
    const char *name = setting->flag->name;
    two_ways |= strstr(name, "reference-") || strstr(name, "runtime") || strstr(name, "optimize");
  }
  if (call->operand_count == 1 && !two_ways)
    return cli_fail(
        "sbs takes two models, or one and two ways to run it; see `onnxray sbs --help`");
  return cli_do_job(call, call->operand_count, locate);
}

static const cli_flag FLAGS[] = {
    {"repro", 0, "DIR", "write the smallest models and inputs that show each fault", true},
    {"memory", 0, "SIZE", "the budget for activations (default: up to 1G)", true},
    {"atol", 0, "X", "judge by a fixed absolute tolerance instead of by rounding", true},
    {"rtol", 0, "X", "the same, relative to each element", true},
    {"runtime", 0, "NAME", "the candidate's: onnxruntime (default), or ref, in float64", true},
    {"reference-runtime", 0, "NAME", "the reference's: onnxruntime (default) or ref", true},
    {"optimize", 0, "LEVEL", "the candidate's: none (default), basic, extended or all", true},
    {"reference-optimize", 0, "LEVEL", "the reference's", true},
    {"reference-provider", 0, "NAME", "the reference's (default: as --provider)", true},
    {"reference-ort-lib", 0, "PATH", "the reference's (default: as --ort-lib)", true},
    {"rounding", 0, "HOW", "ref rounds results to their declared types (default), or does none",
     true},
    {"fallback", 0, "NAME", "for an operator that ref lacks: onnxruntime (default) or none", true},
    {0}};

const cli_command cli_sbs = {
    .name = "sbs",
    .operands = "REFERENCE [CANDIDATE]",
    .summary = "name the nodes at which a model departs from a reference",
    .details =
        "Runs both models side by side and reports each fault once, at the node where it is\n"
        "born. Names and node order may differ. Loss from float16 or quantization is a note.\n"
        "One model is compared across two runtimes, providers or levels of optimization.\n"
        "For a PyTorch program as the reference, see `onnxray sbs -e --help`.\n"
        "Exit status: 0 no fault, 1 a fault, 2 it could not be checked.",
    .example = "onnxray sbs model.onnx model_int8.onnx --dim batch=1 --repro faults",
    .fewest_operands = 1,
    .most_operands = 2,
    .flags = (const cli_flag *const[]){cli_input_flags, cli_generation_flags, FLAGS,
                                       cli_saving_flags, cli_report_flags, cli_runtime_flags, NULL},
    .run = run,
};
