#include "command.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#define IN_PYTHON(name_, summary_)                                                                 \
  &(const cli_command) { .name = name_, .summary = summary_ }

static const cli_command *const COMMANDS[] = {
    &cli_check,
    &cli_sbs,
    &cli_profile,
    &cli_precision,
    &cli_run,
    &cli_info,
    &cli_print,
    &cli_dot,
    &cli_find,
    &cli_stats,
    &cli_compare,
    &cli_lighten,
    &cli_unlighten,
    &cli_extract,
    &cli_partition,
    IN_PYTHON("optimize", "run an optimizer, and check that the result agrees"),
    IN_PYTHON("validate", "export a Hugging Face model and compare it with PyTorch"),
    IN_PYTHON("config", "show a Hugging Face model's configuration"),
    IN_PYTHON("exportsample", "print a script that exports a Hugging Face model"),
    IN_PYTHON("sweep", "validate or check many models, a process and a row for each"),
    IN_PYTHON("agg", "gather logs into a workbook, and show what regressed"),
    &cli_completion,
    NULL};

static void print_help(FILE *stream) {
  (void)fputs("usage: onnxray COMMAND [arguments]\n\n"
              "Tells whether an ONNX model is right, wrong or slow, and where.\n\n",
              stream);
  for (const cli_command *const *command = COMMANDS; *command; command++)
    (void)fprintf(stream, "  %-13s %s\n", (*command)->name, (*command)->summary);
  (void)fputs(
      "\n`onnxray COMMAND --help` has each command's options; --version gives the version.\n"
      "Exit status: 0 nothing wrong, 1 a fault found, 2 the job could not be done.\n",
      stream);
}

/* sbs takes a PyTorch program as its reference with -e. */
static bool needs_python(const cli_command *command, char **arguments) {
  for (; command == &cli_sbs && *arguments; arguments++)
    if (strncmp(*arguments, "-e", 2) == 0 || strncmp(*arguments, "--ep", 4) == 0) return true;
  return !command->run;
}

static int dispatch(int count, char **arguments) {
  if (count < 2) {
    print_help(stderr);
    return EXIT_TROUBLE;
  }
  const char *word = arguments[1];
  if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
    print_help(stdout);
    return 0;
  }
  if (strcmp(word, "--version") == 0) {
    printf("onnxray %s\n", oxr_version());
    return 0;
  }
  for (const cli_command *const *command = COMMANDS; *command; command++)
    if (strcmp(word, (*command)->name) == 0)
      return !needs_python(*command, arguments + 2)
                 ? cli_dispatch(*command, count - 2, arguments + 2)
                 : cli_hand_over(arguments + 1);
  cli_suggestion meant = {word, strlen(word)};
  for (const cli_command *const *command = COMMANDS; *command; command++)
    cli_consider(&meant, (*command)->name);
  return meant.best ? cli_fail("there is no command '%s'; did you mean %s?", word, meant.best)
                    : cli_fail("there is no command '%s'; see `onnxray --help`", word);
}

int main(int count, char **arguments) {
  /* A limit on file size then fails a write, which is reported and cleaned up after. */
  (void)signal(SIGXFSZ, SIG_IGN);
  int status = dispatch(count, arguments);
  if (fflush(stdout) || ferror(stdout))
    return errno == EPIPE ? EXIT_TROUBLE
                          : cli_fail("cannot write the results: %s", strerror(errno));
  return status;
}
