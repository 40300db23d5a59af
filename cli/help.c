/* The help pages. Completion scripts that users have installed read them, and rely on the layout of
 * the lines for commands and flags. */
#include "command.h"

#include <string.h>

enum { HELP_COLUMN = 26, HELP_WIDTH = 100 };

void cli_print_commands(FILE *stream) {
  (void)fputs("usage: onnxray COMMAND [arguments]\n\n"
              "Tells whether an ONNX model is right, wrong or slow, and where.\n\n",
              stream);
  for (const oxr_command *const *command = oxr_commands; *command; command++)
    (void)fprintf(stream, "  %-13s %s\n", (*command)->name, (*command)->summary);
  (void)fputs(
      "\n`onnxray COMMAND --help` has each command's options; --version gives the version.\n"
      "Exit status: 0 nothing wrong, 1 a fault found, 2 the job could not be done.\n",
      stream);
}

/* Prints the words from HELP_COLUMN on. The cursor is at `column`, and at least two spaces lead. */
static void print_wrapped(const char *text, int column) {
  bool starts_line = true;
  while (*text) {
    int length = (int)strcspn(text, " ");
    if (starts_line ? column + 2 > HELP_COLUMN : column + 1 + length > HELP_WIDTH) {
      putchar('\n');
      column = 0;
      starts_line = true;
    }
    column += printf("%*s%.*s", starts_line ? HELP_COLUMN - column : 1, "", length, text);
    starts_line = false;
    text += length;
    text += strspn(text, " ");
  }
  putchar('\n');
}

static void print_option(const oxr_option *option) {
  if (option->heading) printf("\n%s\n", option->heading);
  int column = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
  column += printf("--%s", option->name);
  if (option->kind == OXR_TAKES_LEVEL)
    column += printf(" [%s]", option->placeholder);
  else if (option->kind != OXR_TAKES_SWITCH)
    column += printf(" %s", option->placeholder);
  const oxr_option_help help = oxr_describe_option(option);
  print_wrapped(help.text, column);
}

void cli_print_help(const oxr_command *command) {
  printf("usage: onnxray %s %s%s\n\n%s\n", command->name, command->operands,
         command->tables ? " [options]" : "", command->details);
  if (!strstr(command->details, "Exit status"))
    printf("Exit status: 0 done, 2 it could not be done.\n");
  if (command->tables) putchar('\n');
  const oxr_option *option;
  for (size_t i = 0; (option = oxr_command_option(command, i)); i++) print_option(option);
  printf("\nexample:\n  %s\n", command->example);
}
