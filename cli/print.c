#include "command.h"

#include <string.h>

static int run(const cli_call *call) {
  if (call->operand_count == 2 && strcmp(call->operands[0], "pretty") != 0)
    return cli_fail("print has no format '%s'; use `onnxray print MODEL`", call->operands[0]);
  oxr_model *model;
  oxr_error error;
  oxr_status status = oxr_model_load(call->operands[call->operand_count - 1], &model, &error);
  if (!status) status = oxr_model_print(model, cli_write, stdout, &error);
  oxr_model_free(model);
  return status == OXR_CANCELLED ? EXIT_TROUBLE : status ? cli_fail("%s", error.message) : 0;
}

const cli_command cli_print = {
    .name = "print",
    .operands = "[pretty] MODEL",
    .summary = "list a model's nodes, with types and shapes",
    .details =
        "Lists the inputs, weights, nodes, subgraphs and functions. It shows the values of tiny\n"
        "constants only, and works when the weights' file is missing.",
    .example = "onnxray print model.onnx | less",
    .fewest_operands = 1,
    .most_operands = 2,
    .flags = (const cli_flag *const[]){NULL},
    .run = run,
};
