"""A lock between processes, which ends with its holder however that ends."""

import contextlib
import os
import pathlib
import sys
from collections.abc import Iterator

if sys.platform == "win32":
    from . import win32

    _WRITE, _SHARE_NOTHING, _OPEN_ALWAYS, _DELETE_ON_CLOSE = 0x40000000, 0, 4, 0x4000000
    _SHARING_VIOLATION = 32

    @contextlib.contextmanager
    def holding(path: pathlib.Path) -> Iterator[None]:
        """Makes the file, and removes it after. Raises BlockingIOError if it has a holder."""
        opening = str(path), _WRITE, _SHARE_NOTHING, None, _OPEN_ALWAYS, _DELETE_ON_CLOSE, None
        try:
            file = win32.create_file(*opening)
        except OSError as error:
            if error.winerror == _SHARING_VIOLATION:
                raise BlockingIOError from error
            raise
        with win32.closing(file):
            yield

else:
    import fcntl

    @contextlib.contextmanager
    def holding(path: pathlib.Path) -> Iterator[None]:
        """Makes the file, and removes it after. Raises BlockingIOError if it has a holder."""
        while True:
            with path.open("ab") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # The last holder may have removed this file after it was opened here.
                try:
                    if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                        continue
                except FileNotFoundError:
                    continue
                try:
                    yield
                finally:
                    path.unlink(missing_ok=True)
                return
