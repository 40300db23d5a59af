#include "command.h"

static oxr_status extract(const cli_call *call, cli_job *job) {
  return oxr_model_extract(job->models[0], cli_value(call, "output"), job->options, &job->report,
                           &job->error);
}

static int run(const cli_call *call) { return cli_do_edit(call, extract); }

static const cli_flag FLAGS[] = {
    {"output", 'o', "FILE", "the part, as a model", .is_single = true},
    {"from", 0, "A,B", "the tensors that become inputs (default: the model's)", true},
    {"to", 0, "A,B", "the tensors that become outputs (default: their graph's)", true},
    {"module", 0, "NAME", "a PyTorch module or a function call, instead of the two", true},
    {"type", 0, "NAME=TYPE", "declare an input or output, as in x=float32[n,3]; repeatable", true},
    {0}};

const cli_command cli_extract = {
    .name = "extract",
    .operands = "MODEL -o FILE",
    .summary = "cut out the part between tensors, or a module",
    .details =
        "The part may lie inside an If, a Loop or a function. Whatever else it needs from the\n"
        "model's inputs, or from a Loop's, becomes an input too.",
    .example = "onnxray extract model.onnx --module model.layers.3.mlp -o mlp.onnx",
    .most_operands = 1,
    .flags = (const cli_flag *const[]){cli_model_flags, FLAGS, cli_report_flags, NULL},
    .run = run,
};
