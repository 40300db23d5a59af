"""Starts a command whose processes and temporary files all go, however this process ends."""

import contextlib
import dataclasses
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from typing import Any

if sys.platform == "win32":
    from .windows_group import Group, new_group
else:
    from .posix_group import Group, new_group

_TEMPORARY_FOLDER_VARIABLES = ("TMPDIR", "TEMP", "TMP")


@dataclasses.dataclass(frozen=True)
class Running:
    process: subprocess.Popen[bytes]
    _group: Group

    def memory(self) -> int:
        """Returns the bytes that the command and its children use, with shared memory counted once.

        Mapped files do not count, since the system can drop them.
        """
        sizes = list(self._group.sizes())
        return sum(private for private, _ in sizes) + max((x for _, x in sizes), default=0)


@contextlib.contextmanager
def started(
    line: list[str],
    scratch_parent: os.PathLike[str] | None = None,
    variables: Mapping[str, str] | None = None,
    **options: Any,
) -> Iterator[Running]:
    """Runs the command until the block ends. Then it is killed, and has its ``returncode``.

    It gets a temporary folder of its own in ``scratch_parent``, and no Ctrl-C from the terminal.
    ``variables`` are added to its environment, and ``options`` are those of ``Popen``.
    """
    process = None
    try:
        with new_group(scratch_parent) as group:
            temporary = dict.fromkeys(_TEMPORARY_FOLDER_VARIABLES, str(group.scratch))
            environment = {**os.environ, **(variables or {}), **temporary}
            process = group.start(line, env=environment, **options)
            yield Running(process, group)
    finally:
        if process:
            process.wait()
