/* The steps around any command that only reads and writes files. */
#include "command.h"

#include <stdlib.h>
#include <string.h>

const cli_flag cli_model_flags[] = {
    {"input", 'i', "MODEL", "the model, instead of naming it first"}, {0}};

const cli_flag cli_verbose_flags[] = {
    {"verbose", 'v', "[LEVEL]", "from level 1, the same as --all", .is_level = true}, {0}};

int cli_do_task(const cli_call *call, size_t model_count,
                oxr_status (*work)(const cli_call *call, cli_job *job)) {
  const char *named = cli_value(call, "input");
  if (call->command->fewest_operands == 0 && !named == !call->operand_count)
    return cli_fail("%s takes one model; see `onnxray %s --help`", call->command->name,
                    call->command->name);
  cli_job job = {0};
  oxr_status status = cli_read_options(call, &job);
  for (size_t i = 0; !status && i < model_count; i++)
    status = oxr_model_load(named ? named : call->operands[i], &job.models[i], &job.error);
  return cli_end_job(call, &job, status ? status : work(call, &job));
}

int cli_do_edit(const cli_call *call, oxr_status (*work)(const cli_call *call, cli_job *job)) {
  if (cli_value(call, "output")) return cli_do_task(call, 1, work);
  return cli_fail("%s needs -o FILE; see `onnxray %s --help`", call->command->name,
                  call->command->name);
}
