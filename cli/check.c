#include "command.h"

const cli_command cli_check = {.name = "check", .summary = ""};
