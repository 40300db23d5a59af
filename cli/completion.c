/* The scripts take commands and flags from --help, so they never fall behind it. */
#include "command.h"

#include <string.h>

#define COMMANDS "onnxray --help | sed -n 's/^  \\([a-z][a-z]*\\)  .*/\\1/p'"
#define FLAGS_OF(command)                                                                          \
  "onnxray " command " --help 2>/dev/null | grep -E '^ +-' | sed -E 's/^ +//; s/  .*//' | "        \
  "grep -oE -e '--[a-z][a-z0-9-]*'"

#define BASH                                                                                       \
  "_onnxray() {\n"                                                                                 \
  "  local word=${COMP_WORDS[COMP_CWORD]} words=\n"                                                \
  "  if [[ $COMP_CWORD == 1 ]]; then\n"                                                            \
  "    words=$(" COMMANDS ")\n"                                                                    \
  "  elif [[ $word == -* ]]; then\n"                                                               \
  "    words=$(" FLAGS_OF(                                                                         \
      "\"${COMP_WORDS[1]}\"") ")\n"                                                                \
                              "  fi\n"                                                             \
                              "  COMPREPLY=($(compgen -W \"$words\" -- \"$word\"))\n"              \
                              "}\n"                                                                \
                              "complete -o default -F _onnxray onnxray\n"

static const struct {
  const char *shell, *script;
} SCRIPTS[] = {{"bash", BASH},
               {"zsh", "autoload -U bashcompinit && bashcompinit\n" BASH},
               {"fish",
                "function __onnxray_commands; " COMMANDS "; end\n"
                "function __onnxray_flags; " FLAGS_OF(
                    "(commandline -opc)[2]") "; end\n"
                                             "complete -c onnxray -n __fish_use_subcommand -f -a "
                                             "'(__onnxray_commands)'\n"
                                             "complete -c onnxray -n 'not __fish_use_subcommand; "
                                             "and string match -q -- \"-*\" "
                                             "(commandline -ct)' -a '(__onnxray_flags)'\n"}};

static int run(const cli_call *call) {
  for (size_t i = 0; i < sizeof SCRIPTS / sizeof *SCRIPTS; i++)
    if (strcmp(call->operands[0], SCRIPTS[i].shell) == 0)
      return fputs(SCRIPTS[i].script, stdout) < 0 ? EXIT_TROUBLE : 0;
  return cli_fail("there are completions for bash, zsh and fish, not for '%s'", call->operands[0]);
}

const cli_command cli_completion = {
    .name = "completion",
    .operands = "SHELL",
    .summary = "print the completions for bash, zsh or fish",
    .details = "Prints a script that completes commands and flags in bash, zsh or fish.",
    .example = "onnxray completion bash >> ~/.bashrc",
    .fewest_operands = 1,
    .most_operands = 1,
    .flags = (const cli_flag *const[]){NULL},
    .run = run,
};
