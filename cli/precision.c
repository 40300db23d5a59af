#include "command.h"

const cli_command cli_precision = {.name = "precision", .summary = ""};
