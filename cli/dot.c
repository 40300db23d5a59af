#include "command.h"

#include <limits.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static oxr_status fail(cli_job *job, const char *path, const char *cause) {
  (void)snprintf(job->error.message, sizeof job->error.message, "%.500s: %s", path, cause);
  return OXR_IO;
}

static oxr_status run_graphviz(cli_job *job, const char *source, const char *format) {
  char picture[PATH_MAX + 8], partial[PATH_MAX + 32], input[PATH_MAX + 2];
  (void)snprintf(picture, sizeof picture, "%s.%s", source, format);
  (void)snprintf(partial, sizeof partial, "%s.%d.part", picture, (int)getpid());
  (void)snprintf(input, sizeof input, "%s%s", *source == '-' ? "./" : "", source);
  char *const line[] = {"dot", "-T", (char *)format, "-o", partial, input, NULL};
  pid_t child;
  int status;
  if (posix_spawnp(&child, line[0], NULL, NULL, line, environ))
    return fail(job, picture, "Graphviz's `dot` was not found; install Graphviz");
  if (waitpid(child, &status, 0) == child && !status && !rename(partial, picture)) return OXR_OK;
  unlink(partial);
  return fail(job, picture, "Graphviz could not draw or write it");
}

static oxr_status draw(const cli_call *call, cli_job *job) {
  const char *output = cli_value(call, "output"), *format = cli_value(call, "run");
  const oxr_model *model = job->models[0];
  bool json = cli_value(call, "json");
  oxr_status status = OXR_OK;
  if (output && *output)
    status = oxr_model_render_file(model, "dot", job->options, output, &job->error);
  else if (!json)
    status = oxr_model_render(model, "dot", job->options, cli_write, stdout, &job->error);
  if (!status && format) status = run_graphviz(job, output, format);
  return status || !json ? status : oxr_model_find(model, job->options, &job->report, &job->error);
}

static int run(const cli_call *call) {
  const char *format = cli_value(call, "run"), *output = cli_value(call, "output");
  if (format && strcmp(format, "svg") != 0 && strcmp(format, "png") != 0 &&
      strcmp(format, "pdf") != 0)
    return cli_fail("--run takes svg, png or pdf, not '%s'", format);
  if (format && (!output || !*output)) return cli_fail("--run needs -o FILE.dot");
  return cli_do_task(call, 1, draw);
}

static const cli_flag FLAGS[] = {
    {"output", 'o', "FILE", "write the graph there instead of printing it", .is_single = true},
    {"run", 'r', "FORMAT", "have Graphviz draw FILE.svg, FILE.png or FILE.pdf"},
    {"around", 0, "NAMES", "only the neighbourhood of these nodes or tensors", true},
    {"radius", 0, "N", "how many edges it reaches (default 2)", true},
    {"json", 0, NULL, "print one JSON object, with a row for each node"},
    {"verbose", 'v', "[LEVEL]", "has no effect", .is_level = true},
    {0}};

const cli_command cli_dot = {
    .name = "dot",
    .operands = "MODEL",
    .summary = "draw a model, or one node's neighbourhood, with Graphviz",
    .details = "Subgraphs and functions are frames. Weights are written into the nodes that read\n"
               "them, after the number of the input.",
    .example = "onnxray dot model.onnx --around node_softmax -o softmax.dot -r svg",
    .fewest_operands = 1,
    .most_operands = 1,
    .flags = (const cli_flag *const[]){FLAGS, NULL},
    .run = run,
    .streams = true,
};
