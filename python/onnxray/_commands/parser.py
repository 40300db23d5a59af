"""Command lines that read and fail as the native command's do: in one line, with status 2."""

import argparse
import difflib
import functools
import os
import re
from collections.abc import Sequence
from typing import NoReturn

from .._native import Error

_HELP_COLUMN, _HELP_WIDTH = 26, 100
_USUAL_STATUS = "\nExit status: 0 done, 2 it could not be done."


class _Formatter(argparse.RawDescriptionHelpFormatter):
    """Writes ``-o, --output FILE``, and leaves out the ``--no-`` form that every switch has."""

    def _format_action_invocation(self, action: argparse.Action) -> str:
        if not action.option_strings:
            return super()._format_action_invocation(action)
        names = action.option_strings
        names = [name for name in names if name.replace("--no-", "--") not in set(names) - {name}]
        value = "" if action.nargs == 0 else f" {self._format_args(action, action.dest.upper())}"
        return "    " * names[0].startswith("--") + ", ".join(names) + value


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str, example: str, operands: str = "") -> None:
        super().__init__(
            prog=f"onnxray {command}",
            usage=f"%(prog)s {operands} [options]" if operands else None,
            description=description + _USUAL_STATUS * ("Exit status" not in description),
            epilog=f"example:\n  {example}",
            formatter_class=functools.partial(
                _Formatter, max_help_position=_HELP_COLUMN, width=_HELP_WIDTH
            ),
            allow_abbrev=False,
        )

    def add_switch(self, *names: str, help: str) -> None:
        self.add_argument(*names, action=argparse.BooleanOptionalAction, help=help)

    def add_verbose(self, help: str) -> None:
        self.add_argument(
            "-v", "--verbose", type=int, nargs="?", const=1, default=0, metavar="LEVEL", help=help
        )

    def error(self, message: str) -> NoReturn:
        if unknown := re.match(r"unrecognized arguments:.*? (-[^\s=]+)", message):
            message = f"{self.prog.split()[1]} has no option {unknown[1]}"
            for meant in difflib.get_close_matches(unknown[1], self._option_string_actions, 1, 0.8):
                raise Error(f"{message}; did you mean {meant}?")
        flag = r"^argument (?:\S+/)?(-\S+): "
        message = re.sub(flag + "expected one argument", r"\1 needs a value", message)
        message = re.sub(flag + "invalid int value:", r"\1 takes a whole number, not", message)
        message = re.sub(flag + "invalid float value:", r"\1 takes a number, not", message)
        raise Error(f"{message}; see `{self.prog} --help`")


def listed_names(text: str | None) -> list[str]:
    return [name.strip() for name in (text or "").split(",") if name.strip()]


def check_report(path: str, endings: Sequence[str], made: str | None = None) -> None:
    """Refuses before the work what would fail after it. The work makes the folder ``made``."""
    if not path.lower().endswith(tuple(endings)):
        raise Error(f"{path}: cannot write this kind of file; use one of {' '.join(endings)}")
    folder = os.path.dirname(os.path.abspath(path))
    if not os.access(folder, os.W_OK) and not (made and folder == os.path.abspath(made)):
        raise Error(f"{path}: cannot write: its folder is missing or read-only")
