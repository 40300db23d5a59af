#include "command.h"

#include "os/console.h"

#include <errno.h>
#include <string.h>

static const struct {
  const char *name;
  cli_action *action;
} ACTIONS[] = {
    {"check", cli_check},
    {"sbs", cli_sbs},
    {"profile", cli_profile},
    {"precision", cli_precision},
    {"run", cli_run},
    {"info", cli_info},
    {"print", cli_print},
    {"dot", cli_dot},
    {"find", cli_find},
    {"stats", cli_stats},
    {"compare", cli_compare},
    {"lighten", cli_lighten},
    {"unlighten", cli_unlighten},
    {"extract", cli_extract},
    {"partition", cli_partition},
    {"fix", cli_fix},
    {"completion", cli_completion},
};

static int follow(const oxr_command_line *line, const char *const *words) {
  if (line->needs_python) return cli_hand_over(words);
  if (line->wants_help) {
    cli_print_help(line->command);
    return 0;
  }
  for (size_t i = 0; i < sizeof ACTIONS / sizeof *ACTIONS; i++)
    if (strcmp(ACTIONS[i].name, line->command->name) == 0) return ACTIONS[i].action(line);
  return cli_fail("%s is missing from the native command's actions", line->command->name);
}

/* `words` follow the program's name. */
static int dispatch(const char *const *words) {
  const char *first = words[0];
  if (!first) {
    cli_print_commands(stderr);
    return EXIT_TROUBLE;
  }
  if (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0 || strcmp(first, "help") == 0) {
    cli_print_commands(stdout);
    return 0;
  }
  if (strcmp(first, "--version") == 0) {
    printf("onnxray %s\n", oxr_version());
    return 0;
  }
  oxr_command_line line;
  oxr_error error;
  int status = oxr_read_command_line(words, &line, &error) ? cli_fail("%s", error.message)
                                                           : follow(&line, words);
  oxr_command_line_free(&line);
  return status;
}

int main(int count, char **arguments) {
  const char *const *words = oxr_os_start_command(count, arguments);
  int status = words ? dispatch(words) : cli_fail("out of memory");
  if (fflush(stdout) || ferror(stdout))
    return oxr_os_reader_has_left() ? EXIT_TROUBLE
                                    : cli_fail("cannot write the results: %s", strerror(errno));
  return status;
}
