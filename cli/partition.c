#include "command.h"

#include <limits.h>
#include <string.h>

static oxr_status partition(const cli_call *call, cli_job *job) {
  const char *input = call->operands[0], *output = call->operands[1], *ending = strrchr(input, '.');
  if (!ending || strchr(ending, '/')) ending = strchr(input, '\0');
  char beside[2 * PATH_MAX];
  (void)snprintf(beside, sizeof beside, "%.*s%s%s", (int)(ending - input), input,
                 output + (*output == '+'), ending);
  return oxr_model_partition(job->models[0], *output == '+' ? beside : output, job->options,
                             &job->report, &job->error);
}

static int run(const cli_call *call) { return cli_do_task(call, 1, partition); }

static const cli_flag FLAGS[] = {
    {"regex", 'r', "REGEX", "a function for each value of metadata in which this occurs", true},
    {"meta-prefix", 'p', "A,B", "how the keys of that metadata start (default namespace,source[)",
     true},
    {"module", 0, "PATTERN", "a function for each PyTorch module that matches, instead", true},
    {0}};

const cli_command cli_partition = {
    .name = "partition",
    .operands = "MODEL OUTPUT",
    .summary = "move each layer's nodes into a local function",
    .details = "By default there is a function for each numbered module, such as model.layers.3.\n"
               "An OUTPUT of +.part puts .part before the model's own extension.",
    .example = "onnxray partition model.onnx +.part --module 'model.layers.*.mlp'",
    .fewest_operands = 2,
    .most_operands = 2,
    .flags = (const cli_flag *const[]){FLAGS, cli_report_flags, NULL},
    .run = run,
};
