#include "command.h"

#include <string.h>
#include <strings.h>

static bool is_recording(const char *path) {
  const char *dot = strrchr(path, '.');
  return dot && strcasecmp(dot, ".json") == 0;
}

/* The recordings follow the models, which alone are counted as operands. */
static oxr_status profile(const cli_call *call, cli_job *job) {
  const char *const *recordings = call->operands + call->operand_count;
  bool two = job->models[1] || (recordings[0] && recordings[1]);
  oxr_report *reports[2] = {0};
  oxr_status status = OXR_OK;
  for (int i = 0; !status && i <= two; i++)
    status = oxr_profile(job->models[i], recordings[0] ? recordings[i] : NULL, job->inputs,
                         job->options, two ? &reports[i] : &job->report, &job->error);
  if (!status && two)
    status = oxr_profile_compare(reports[0], reports[1], job->options, &job->report, &job->error);
  oxr_report_free(reports[0]);
  oxr_report_free(reports[1]);
  return status;
}

static int run(const cli_call *call) {
  const char *operands[3] = {0}, *trace = cli_value(call, "trace");
  cli_call models = *call;
  size_t count = 0;
  for (int recordings = 0; recordings < 2; recordings++) {
    models.operand_count = count;
    for (size_t i = 0; i < call->operand_count; i++)
      if (is_recording(call->operands[i]) == recordings) operands[count++] = call->operands[i];
  }
  models.operands = operands;
  if (trace && count == 2 && models.operand_count != 1)
    return cli_fail("--trace shows one profile; leave it out when comparing two");
  if (trace && cli_check_output(trace, ".json ")) return EXIT_TROUBLE;
  return cli_do_job(&models, models.operand_count, profile);
}

static const cli_flag FLAGS[] = {
    {"warmup", 0, "N", "runs before the timing (default 2; of a recording, 1)", true},
    {"repeat", 0, "N", "timed runs (default: about a second's worth, from 5 to 100)", true},
    {"top", 0, "N", "rows in each table", true},
    {"trace", 0, "FILE.json", "write a typical run as a timeline that Perfetto opens", true},
    {0}};

const cli_command cli_profile = {
    .name = "profile",
    .operands = "MODEL [OTHER]",
    .summary = "show where a model's time goes, and what could save some",
    .details =
        "Times the model under ONNX Runtime's optimizations, by node of the file, operator and\n"
        "module. With two models, tells where the time moved. A .json that ONNX Runtime's\n"
        "profiler wrote is read instead of running: alone, with its model, or with another.\n"
        "Exit status: 0 it was timed, 2 it could not be.",
    .example = "onnxray profile model.onnx --dim batch=1 --dim sequence=128 -o profile.html",
    .fewest_operands = 1,
    .most_operands = 2,
    .flags = (const cli_flag *const[]){cli_input_flags, cli_generation_flags, FLAGS,
                                       cli_saving_flags, cli_report_flags, cli_runtime_flags, NULL},
    .run = run,
};
