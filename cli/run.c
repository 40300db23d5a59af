#include "command.h"

static oxr_status compute(const cli_call *call, cli_job *job) {
  const char *output = cli_value(call, "output");
  oxr_status status = oxr_run(job->models[0], job->inputs, job->options, &job->report, &job->error);
  if (status || !output || oxr_report_verdict(job->report) != OXR_VERDICT_OK) return status;
  return oxr_tensor_set_save(oxr_report_tensors(job->report), output, &job->error);
}

static int run(const cli_call *call) {
  const char *output = cli_value(call, "output");
  if (output && cli_check_output(output, ".npz .npy .safetensors ")) return EXIT_TROUBLE;
  return cli_do_job(call, 1, compute);
}

static const cli_flag FLAGS[] = {
    {"tensor", 't', "NAME", "this tensor instead of the outputs; * and ? match; repeatable", true},
    {"output", 'o', "FILE", "write the tensors: .npz, .npy or .safetensors", .is_single = true},
    {"runtime", 0, "NAME", "onnxruntime (default), or ref, the float64 evaluator", true},
    {"rounding", 0, "HOW", "ref rounds results to their declared types (default), or does none",
     true},
    {"fallback", 0, "NAME", "for an operator that ref lacks: none (default) or onnxruntime", true},
    {0}};

const cli_command cli_run = {
    .name = "run",
    .operands = "MODEL",
    .summary = "compute a model's outputs, or any tensor in it",
    .details = "Runs the model in ONNX Runtime, with graph optimizations off, or in the "
               "float64\nevaluator, which needs no ONNX Runtime.\n"
               "Exit status: 0 it ran, 1 a node failed, 2 it could not be run.",
    .example = "onnxray run model.onnx --tensor '*Softmax*' -o attention.npz",
    .fewest_operands = 1,
    .most_operands = 1,
    .flags = (const cli_flag *const[]){cli_input_flags, cli_generation_flags, FLAGS,
                                       cli_report_flags, cli_runtime_flags, NULL},
    .run = run,
};
