"""Command lines that fail as the native command's do: in one line, with status 2."""

import argparse
import difflib
import re
from typing import NoReturn

from .._native import Error


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str, example: str) -> None:
        super().__init__(
            prog=f"onnxray {command}",
            description=description,
            epilog=f"example:\n  {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def add_switch(self, *names: str, help: str) -> None:
        self.add_argument(*names, action=argparse.BooleanOptionalAction, help=help)

    def add_verbose(self, help: str) -> None:
        self.add_argument(
            "-v", "--verbose", type=int, nargs="?", const=1, default=0, metavar="LEVEL", help=help
        )

    def error(self, message: str) -> NoReturn:
        if unknown := re.match(r"unrecognized arguments:.*? (--[^\s=]+)", message):
            message = f"{self.prog.split()[1]} has no option {unknown[1]}"
            for meant in difflib.get_close_matches(unknown[1], self._option_string_actions, 1, 0.8):
                raise Error(f"{message}; did you mean {meant}?")
        raise Error(f"{message}; see `{self.prog} --help`")
