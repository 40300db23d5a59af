#include "command.h"

const cli_command cli_profile = {.name = "profile", .summary = ""};
