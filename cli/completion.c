/* The scripts take commands and flags from --help each time they complete. They thus follow the
 * option tables and the commands in Python, also after an upgrade. */
#include "command.h"

#include <string.h>

#define LIST_COMMANDS "onnxray --help | sed -n 's/^  \\([a-z][a-z]*\\)  .*/\\1/p'"
/* Follows "onnxray COMMAND". */
#define LIST_FLAGS                                                                                 \
  " --help 2>/dev/null | grep -E '^ +-' | sed -E 's/^ +//; s/  .*//' | "                           \
  "grep -oE -e '--[a-z][a-z0-9-]*'"

#define BASH                                                                                       \
  "_onnxray() {\n"                                                                                 \
  "  local word=${COMP_WORDS[COMP_CWORD]} words=\n"                                                \
  "  if [[ $COMP_CWORD == 1 ]]; then\n"                                                            \
  "    words=$(" LIST_COMMANDS ")\n"                                                               \
  "  elif [[ $word == -* ]]; then\n"                                                               \
  "    words=$(onnxray \"${COMP_WORDS[1]}\"" LIST_FLAGS ")\n"                                      \
  "  fi\n"                                                                                         \
  "  COMPREPLY=($(compgen -W \"$words\" -- \"$word\"))\n"                                          \
  "}\n"                                                                                            \
  "complete -o default -F _onnxray onnxray\n"

#define ZSH "autoload -U bashcompinit && bashcompinit\n" BASH

#define FISH                                                                                       \
  "function __onnxray_commands; " LIST_COMMANDS "; end\n"                                          \
  "function __onnxray_flags; onnxray (commandline -opc)[2]" LIST_FLAGS "; end\n"                   \
  "complete -c onnxray -n __fish_use_subcommand -f -a '(__onnxray_commands)'\n"                    \
  "complete -c onnxray -n 'not __fish_use_subcommand; "                                            \
  "and string match -q -- \"-*\" (commandline -ct)' -a '(__onnxray_flags)'\n"

static const struct {
  const char *shell, *script;
} SCRIPTS[] = {{"bash", BASH}, {"zsh", ZSH}, {"fish", FISH}};

int cli_completion(const oxr_command_line *line) {
  for (size_t i = 0; i < sizeof SCRIPTS / sizeof *SCRIPTS; i++)
    if (strcmp(line->operands[0], SCRIPTS[i].shell) == 0)
      return fputs(SCRIPTS[i].script, stdout) < 0 ? EXIT_TROUBLE : 0;
  return cli_fail("there are completions for bash, zsh and fish, not for '%s'", line->operands[0]);
}
