"""Command lines that read and fail as the native command's do: in one line, with status 2."""

import argparse
import difflib
import functools
import os
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from .._native import Error, check_option, read_command_line
from .._options import Option, options_of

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
        indent = "    " if names[0].startswith("--") else ""
        return indent + ", ".join(names) + value


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str, example: str, operands: str = "") -> None:
        super().__init__(
            prog=f"onnxray {command}",
            usage=f"%(prog)s {operands} [options]" if operands else None,
            description=description + ("" if "Exit status" in description else _USUAL_STATUS),
            epilog=f"example:\n  {example}",
            formatter_class=functools.partial(
                _Formatter, max_help_position=_HELP_COLUMN, width=_HELP_WIDTH
            ),
            allow_abbrev=False,
        )
        self.command = command

    def add_switch(self, *names: str, help: str) -> None:
        self.add_argument(*names, action=argparse.BooleanOptionalAction, help=help)

    def add_shared(self, name: str, help: str | None = None) -> None:
        """Adds a flag from the tables that the library lists for this command."""
        option = options_of(self.command)[name]
        spellings = [f"-{option.letter}", f"--{name}"] if option.letter else [f"--{name}"]
        help = help or option.help.replace("%", "%%")
        if option.kind == "switch":
            self.add_switch(*spellings, help=help)
            return
        add = functools.partial(
            self.add_argument, *spellings, metavar=option.placeholder, help=help
        )
        if option.kind == "level":
            add(type=int, nargs="?", const=1, default=0)
        else:
            action = "append" if option.repeatable else "store"
            add(action=action, type=functools.partial(self._checked, name))

    def _checked(self, name: str, text: str) -> str:
        """The value stays text, which the library reads, or refuses in its own words."""
        check_option(self.command, name, os.fsencode(text))
        return text

    def error(self, message: str) -> NoReturn:
        if unknown := re.match(r"unrecognized arguments:.*? (-[^\s=]+)", message):
            message = f"{self.command} has no option {unknown[1]}"
            for meant in difflib.get_close_matches(unknown[1], self._option_string_actions, 1, 0.8):
                raise Error(f"{message}; did you mean {meant}?")
        flag = r"^argument (?:\S+/)?(-\S+): "
        message = re.sub(flag + "expected one argument", r"\1 needs a value", message)
        message = re.sub(flag + "invalid int value:", r"\1 takes a whole number, not", message)
        message = re.sub(flag + "invalid float value:", r"\1 takes a number, not", message)
        raise Error(f"{message}; see `{self.prog} --help`")


def attribute_of(option: Option) -> str:
    """Where a parsed line has the flag's value."""
    return option.name.replace("-", "_")


def _parsed_value(option: Option, texts: list[str]) -> Any:
    if option.repeatable:
        return texts
    text = texts[-1] if texts else option.default
    if option.kind == "switch":
        return None if text is None else text == "true"
    if option.kind == "level":
        return int(text or 0)
    return text


def parse_natively(command: str, arguments: list[str]) -> argparse.Namespace:
    """Has the library parse a line of a native command. Values are as ``Parser`` gives them."""
    _, flags = read_command_line(tuple(map(os.fsencode, [command, *arguments])))
    given = argparse.Namespace()
    for option in options_of(command).values():
        texts = [os.fsdecode(value) for name, value in flags if name == option.name]
        setattr(given, attribute_of(option), _parsed_value(option, texts))
    return given


def listed_names(text: str | None) -> list[str]:
    return [name.strip() for name in (text or "").split(",") if name.strip()]


def check_report(path: str, endings: Sequence[str], made: str | None = None) -> None:
    """Refuses before the work what would fail after it. The work makes the folder ``made``."""
    if not path.lower().endswith(tuple(endings)):
        raise Error(f"{path}: cannot write this kind of file; use one of {' '.join(endings)}")
    folder = os.path.dirname(os.path.abspath(path))
    if not os.access(folder, os.W_OK) and not (made and folder == os.path.abspath(made)):
        raise Error(f"{path}: cannot write: its folder is missing or read-only")
