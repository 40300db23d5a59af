/* Handing a command over to Python, as git does with its subcommands. */
#include "command.h"

#include "os/console.h"
#include "os/path.h"

#include <stdlib.h>
#include <string.h>

/* Unlike `python -m`, this does not look for the package in the current folder. */
static const char BOOTSTRAP[] =
    "import sys\n"
    "if not sys.path[0]: del sys.path[0]\n"
    "try:\n"
    "    from onnxray.__main__ import main\n"
    "except ModuleNotFoundError as missing:\n"
    "    print(f'onnxray: {sys.argv[1]} needs the Python package, and {sys.executable} '\n"
    "          f'lacks {missing.name}; run pip install \".[torch]\" in its source folder',\n"
    "          file=sys.stderr)\n"
    "    sys.exit(2)\n"
    "sys.exit(main())\n";

int cli_hand_over(const char *const *words) {
  size_t count = 0;
  while (words[count]) count++;
  const char **line = calloc(count + 4, sizeof *line);
  if (!line) return cli_fail("out of memory");
  line[0] = OXR_OS_PYTHON;
  line[1] = "-c";
  line[2] = BOOTSTRAP;
  memcpy(line + 3, words, count * sizeof *line);
  oxr_os_become_program(line);
  free(line);
  return cli_fail("%s needs Python, and " OXR_OS_PYTHON " was not found; install it", words[0]);
}
