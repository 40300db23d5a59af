/* The parser of command lines, for the native command and for Python's `sbs -e`. */
#include "base/text.h"
#include "commands/suggestion.h"
#include "jobs/options.h"

#include <stdlib.h>

/* One word that starts with a dash, taken apart. */
typedef struct spelled_flag {
  const oxr_option *option; /* NULL if the command has none such */
  const char *attached;     /* the value in --name=VALUE or -nVALUE, or NULL */
  bool negated;
} spelled_flag;

static const oxr_option *option_by_name(const oxr_command *command, const char *name,
                                        size_t length) {
  const oxr_option *option;
  for (size_t i = 0; (option = oxr_command_option(command, i)); i++)
    if (strlen(option->name) == length && strncmp(option->name, name, length) == 0) return option;
  return NULL;
}

static spelled_flag read_long_flag(const oxr_command *command, const char *name) {
  size_t length = strcspn(name, "=");
  spelled_flag flag = {option_by_name(command, name, length)};
  if (name[length]) flag.attached = name + length + 1;
  if (!flag.option && strncmp(name, "no-", 3) == 0) {
    const oxr_option *option = option_by_name(command, name + 3, length - 3);
    flag.negated = option && option->kind == OXR_TAKES_SWITCH;
    if (flag.negated) flag.option = option;
  }
  return flag;
}

static spelled_flag read_short_flag(const oxr_command *command, const char *letter) {
  const oxr_option *option;
  for (size_t i = 0; (option = oxr_command_option(command, i)); i++)
    if (option->letter == *letter) break;
  return (spelled_flag){option, letter[1] ? letter + 1 : NULL};
}

static oxr_status refuse_flag(const oxr_command *command, const char *word, oxr_error *error) {
  const char *name = word + strspn(word, "-");
  oxr_suggestion meant = {name, strcspn(name, "=")};
  const oxr_option *option;
  for (size_t i = 0; (option = oxr_command_option(command, i)); i++)
    oxr_consider_word(&meant, option->name);
  if (meant.best)
    return OXR_FAIL(error, OXR_INVALID, "%s has no option %s; did you mean --%s?", command->name,
                    word, meant.best);
  return OXR_FAIL(error, OXR_INVALID, "%s has no option %s; see `onnxray %s --help`", command->name,
                  word, command->name);
}

static oxr_status refuse_command(const char *word, oxr_error *error) {
  oxr_suggestion meant = {word, strlen(word)};
  for (const oxr_command *const *command = oxr_commands; *command; command++)
    oxr_consider_word(&meant, (*command)->name);
  if (meant.best)
    return OXR_FAIL(error, OXR_INVALID, "there is no command '%s'; did you mean %s?", word,
                    meant.best);
  return OXR_FAIL(error, OXR_INVALID, "there is no command '%s'; see `onnxray --help`", word);
}

static bool asks_for_help(const char *word) {
  return oxr_equal(word, "--help") || oxr_equal(word, "-h");
}

static bool is_digits(const char *word) {
  return !oxr_blank(word) && !word[strspn(word, "0123456789")];
}

/* Reads the flag at `*next` with its value, and moves past them. */
static oxr_status read_flag(oxr_command_line *line, const char *const **next, oxr_error *error) {
  const oxr_command *command = line->command;
  const char *word = *(*next)++;
  spelled_flag flag =
      word[1] == '-' ? read_long_flag(command, word + 2) : read_short_flag(command, word + 1);
  const oxr_option *option = flag.option;
  if (!option) return refuse_flag(command, word, error);

  const char *value;
  if (option->kind == OXR_TAKES_SWITCH) {
    if (flag.attached) return OXR_FAIL(error, OXR_INVALID, "--%s takes no value", option->name);
    value = flag.negated ? "false" : "true";
  } else if (flag.attached) {
    value = flag.attached;
  } else if (option->kind == OXR_TAKES_LEVEL && !is_digits(**next)) {
    value = "1";
  } else if (option->reader == OXR_READ_BY_PYTHON && asks_for_help(**next)) {
    /* `sbs -e --help` asks about -e, and names no file. */
    return OXR_OK;
  } else if (**next) {
    value = *(*next)++;
  } else {
    return OXR_FAIL(error, OXR_INVALID, "--%s needs a value: %s", option->name,
                    option->placeholder);
  }
  if (option->repeat == OXR_ONLY_ONCE && oxr_flag_value(line, option->name))
    return OXR_FAIL(error, OXR_INVALID, "%s takes --%s only once", command->name, option->name);
  line->flags[line->flag_count++] = (oxr_flag){option, value};
  return OXR_OK;
}

static oxr_status read_words(oxr_command_line *line, const char *const *next, oxr_error *error) {
  bool flags_ended = false;
  while (*next && !line->wants_help) {
    const char *word = *next;
    if (flags_ended || *word != '-' || !word[1]) {
      line->operands[line->operand_count++] = *next++;
    } else if (oxr_equal(word, "--")) {
      flags_ended = true;
      next++;
    } else if (asks_for_help(word)) {
      line->wants_help = true;
    } else {
      OXR_TRY(read_flag(line, &next, error));
    }
  }
  return OXR_OK;
}

static oxr_status validate(oxr_command_line *line, oxr_error *error) {
  const oxr_command *command = line->command;
  const char *inputs = oxr_flag_value(line, "inputs"),
             *ending = inputs ? strrchr(inputs, '.') : NULL;
  if (ending && line->operand_count > 1 &&
      oxr_ends_with(line->operands[line->operand_count - 1], ending))
    return OXR_FAIL(error, OXR_INVALID,
                    "%s: --inputs takes one word; put a pattern in quotes, as -i '*%s'",
                    line->operands[line->operand_count - 1], ending);
  if (line->operand_count < command->fewest_operands ||
      line->operand_count > command->most_operands)
    return OXR_FAIL(error, OXR_INVALID, "%s takes %s; see `onnxray %s --help`", command->name,
                    command->operands, command->name);
  OXR_EACH_FLAG (flag, line) {
    OXR_TRY(oxr_check_option(flag->option, flag->value, error));
    if (flag->option->reader == OXR_READ_BY_PYTHON) line->needs_python = true;
  }
  return command->check_line ? command->check_line(line, error) : OXR_OK;
}

static oxr_status read_line(const char *const *words, oxr_command_line *line, oxr_error *error) {
  if (!line->command) return refuse_command(words[0], error);
  if (line->command->in_python) {
    line->needs_python = true;
    return OXR_OK;
  }
  size_t count = 1;
  while (words[count]) count++;
  OXR_NEED(line->operands = calloc(count, sizeof *line->operands));
  OXR_NEED(line->flags = calloc(count, sizeof *line->flags));
  OXR_TRY(read_words(line, words + 1, error));
  return line->wants_help ? OXR_OK : validate(line, error);
}

oxr_status oxr_read_command_line(const char *const *words, oxr_command_line *line,
                                 oxr_error *error) {
  *line = (oxr_command_line){oxr_command_named(words[0])};
  return oxr_finish(read_line(words, line, error), error);
}

void oxr_command_line_free(oxr_command_line *line) {
  free(line->operands);
  free(line->flags);
}
