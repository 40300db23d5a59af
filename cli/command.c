#include "command.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { HELP_COLUMN = 26, KEEP_GOING = -1 };

int cli_fail(const char *format, ...) {
  char line[2048];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  for (char *at = line; *at; at++)
    if (iscntrl((unsigned char)*at)) *at = '?';
  (void)fflush(stdout);
  (void)fprintf(stderr, "onnxray: %s\n", line);
  return EXIT_TROUBLE;
}

bool cli_write(void *file, const char *text, size_t size) {
  return fwrite(text, 1, size, file) == size;
}

const char *cli_value(const cli_call *call, const char *name) {
  for (size_t i = call->setting_count; i-- > 0;)
    if (strcmp(call->settings[i].flag->name, name) == 0) return call->settings[i].value;
  return NULL;
}

static int print_help(const cli_command *command) {
  printf("usage: onnxray %s %s%s\n\n%s\n", command->name, command->operands,
         *command->flags ? " [options]" : "", command->details);
  if (!strstr(command->details, "Exit status"))
    printf("Exit status: 0 done, 2 it could not be done.\n");
  for (const cli_flag *const *table = command->flags; *table; table++) {
    if (table == command->flags) printf("\n");
    for (const cli_flag *flag = *table; flag->name; flag++) {
      int width = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");
      width += printf("--%s %s", flag->name, flag->argument ? flag->argument : "");
      bool fits = width < HELP_COLUMN - 1;
      printf("%s%*s%s\n", fits ? "" : "\n", fits ? HELP_COLUMN - width : HELP_COLUMN, "",
             flag->help);
    }
  }
  printf("\nexample:\n  %s\n", command->example);
  return 0;
}

/* By its first `length` characters, or by its letter if `name` is NULL. */
static const cli_flag *find_flag(const cli_command *command, const char *name, size_t length,
                                 char letter) {
  for (const cli_flag *const *table = command->flags; *table; table++)
    for (const cli_flag *flag = *table; flag->name; flag++)
      if (name ? strlen(flag->name) == length && strncmp(flag->name, name, length) == 0
               : flag->letter == letter)
        return flag;
  return NULL;
}

static int refuse_flag(const cli_command *command, const char *word) {
  const char *name = word + strspn(word, "-");
  cli_suggestion meant = {name, strcspn(name, "=")};
  for (const cli_flag *const *table = command->flags; *table; table++)
    for (const cli_flag *flag = *table; flag->name; flag++) cli_consider(&meant, flag->name);
  return meant.best
             ? cli_fail("%s has no option %s; did you mean --%s?", command->name, word, meant.best)
             : cli_fail("%s has no option %s; see `onnxray %s --help`", command->name, word,
                        command->name);
}

/* Reads the flag at `*next` with its value, and moves past them. */
static int parse_flag(cli_call *call, char ***next) {
  const cli_command *command = call->command;
  const char *word = *(*next)++, *name = word[1] == '-' ? word + 2 : NULL;
  size_t length = name ? strcspn(name, "=") : 0;
  const char *attached = name      ? (name[length] ? name + length + 1 : NULL)
                         : word[2] ? word + 2
                                   : NULL;
  const cli_flag *flag = find_flag(command, name, length, word[1]);
  bool negated = !flag && name && strncmp(name, "no-", 3) == 0;
  if (negated) flag = find_flag(command, name + 3, length - 3, 0);
  if (!flag || (negated && flag->argument)) return refuse_flag(command, word);
  if (!flag->argument && attached) return cli_fail("--%s takes no value", flag->name);
  if (flag->is_level && !attached &&
      !(**next && ***next && !(**next)[strspn(**next, "0123456789")]))
    attached = "1";
  if (flag->argument && !attached && !**next)
    return cli_fail("--%s needs a value: %s", flag->name, flag->argument);
  if (flag->is_single && cli_value(call, flag->name))
    return cli_fail("%s takes --%s only once", command->name, flag->name);
  const char *value = !flag->argument ? (negated ? NULL : "") : attached ? attached : *(*next)++;
  call->settings[call->setting_count++] = (struct cli_setting){flag, value};
  return KEEP_GOING;
}

static int parse(cli_call *call, char **next) {
  const cli_command *command = call->command;
  for (bool flags_ended = false; *next;) {
    if (flags_ended || **next != '-' || !(*next)[1]) {
      call->operands[call->operand_count++] = *next++;
    } else if (strcmp(*next, "--") == 0) {
      flags_ended = true;
      next++;
    } else if (strcmp(*next, "--help") == 0 || strcmp(*next, "-h") == 0) {
      return print_help(command);
    } else if (parse_flag(call, &next) != KEEP_GOING) {
      return EXIT_TROUBLE;
    }
  }
  if (call->operand_count >= command->fewest_operands &&
      call->operand_count <= command->most_operands)
    return KEEP_GOING;
  return cli_fail("%s takes %s; see `onnxray %s --help`", command->name, command->operands,
                  command->name);
}

int cli_dispatch(const cli_command *command, int count, char **arguments) {
  cli_call call = {.command = command,
                   .operands = calloc((size_t)count + 1, sizeof *call.operands),
                   .settings = calloc((size_t)count + 1, sizeof *call.settings)};
  int status = call.operands && call.settings ? parse(&call, arguments) : cli_fail("out of memory");
  if (status == KEEP_GOING) status = command->run(&call);
  free(call.operands);
  free(call.settings);
  return status;
}
