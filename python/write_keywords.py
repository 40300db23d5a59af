"""Writes onnxray/_keywords.py from the option tables of the installed build.

A type checker cannot ask the library for its tables, so it reads that file. Run this after changing
a table; a test fails until then.
"""

from pathlib import Path

from onnxray import _native
from onnxray._options import keywords_of

TARGET = Path(__file__).with_name("onnxray") / "_keywords.py"

# These have a parameter of their own, so that they can be given by position.
_POSITIONAL = {("find", "names")}
# It passes its keywords on to sbs, and so has that command's type.
_WITHOUT_TYPE = {"optimize"}

_HEAD = '''\
"""Each job's keywords, for type checkers. python/write_keywords.py writes this: do not edit it."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Literal, TypedDict
'''


def source() -> str:
    classes = []
    for command in _native.commands():
        fields = [
            f"    {keyword}: {option.annotation}\n"
            for keyword, option in keywords_of(command).items()
            if (command, keyword) not in _POSITIONAL
        ]
        if fields and command not in _WITHOUT_TYPE:
            heading = f"class {command.capitalize()}Options(TypedDict, total=False):\n"
            classes.append(heading + "".join(fields))
    return "\n\n".join([_HEAD, *classes])


if __name__ == "__main__":
    TARGET.write_text(source())
