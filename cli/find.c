#include "command.h"

static oxr_status search(const cli_call *call, cli_job *job) {
  (void)call;
  return oxr_model_find(job->models[0], job->options, &job->report, &job->error);
}

static int run(const cli_call *call) { return cli_do_task(call, 1, search); }

static const cli_flag FLAGS[] = {
    {"names", 'n', "A,B", "tensors or nodes; * and ? match; SHADOW is each redefined name", true},
    {"regex", 'r', "REGEX", "tensors or nodes in whose name this occurs", true},
    {"op", 0, "A,B", "only nodes of these operators", true},
    {"module", 0, "NAME", "only nodes in this PyTorch module; * and ? match", true},
    {"around", 0, "NAMES", "only nodes near these nodes or tensors", true},
    {"radius", 0, "N", "how many edges that reaches (default 2)", true},
    {"v2", 0, NULL, "has no effect"},
    {0}};

const cli_command cli_find = {
    .name = "find",
    .operands = "MODEL",
    .summary = "find tensors with their producers and consumers, or nodes",
    .details = "Searches the main graph, subgraphs and functions. It reads no weights.",
    .example = "onnxray find model.onnx --op Softmax --module 'model.layers.1'",
    .most_operands = 1,
    .flags =
        (const cli_flag *const[]){cli_model_flags, FLAGS, cli_saving_flags, cli_report_flags, NULL},
    .run = run,
};
