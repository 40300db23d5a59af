#include "command.h"

static oxr_status print(const cli_call *call, cli_job *job) {
  if (cli_value(call, "json"))
    return oxr_model_find(job->models[0], job->options, &job->report, &job->error);
  return oxr_model_render(job->models[0], call->operands[1] ? call->operands[1] : "pretty",
                          job->options, cli_write, stdout, &job->error);
}

/* A task wants its model first. */
static int run(const cli_call *call) {
  const char *operands[] = {call->operands[call->operand_count - 1],
                            call->operand_count == 2 ? call->operands[0] : NULL};
  cli_call swapped = *call;
  swapped.operands = operands;
  return cli_do_task(&swapped, 1, print);
}

static const cli_flag FLAGS[] = {
    {"json", 0, NULL, "print one JSON object, with a row for each node"},
    {"verbose", 'v', "[LEVEL]", "has no effect", .is_level = true},
    {0}};

const cli_command cli_print = {
    .name = "print",
    .operands = "[FORMAT] MODEL",
    .summary = "list a model's nodes, in one of six formats",
    .details = "Works when the weights' file is missing. The formats:\n"
               "  pretty   inputs, weights, nodes, subgraphs and functions (default)\n"
               "  shape    each node with the types and shapes of its inputs and outputs\n"
               "  text     each node, with the edges drawn beside them\n"
               "  printer  ONNX's textual syntax, which onnx.parser reads back\n"
               "  raw      protobuf's text format\n"
               "  dot      a graph for Graphviz; see also `onnxray dot`",
    .example = "onnxray print shape model.onnx | less",
    .fewest_operands = 1,
    .most_operands = 2,
    .flags = (const cli_flag *const[]){FLAGS, NULL},
    .run = run,
    .streams = true,
};
