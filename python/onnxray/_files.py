"""Writing a file so that it appears whole or not at all."""

import contextlib
import pathlib
import tempfile
from collections.abc import Iterator

from ._native import Error


@contextlib.contextmanager
def replacing(target: pathlib.Path) -> Iterator[pathlib.Path]:
    """A path of the same name elsewhere, since a file records the name of its external data."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".onnxray") as folder:
        yield pathlib.Path(folder, target.name)
        for file in sorted(pathlib.Path(folder).iterdir(), key=lambda f: f.name == target.name):
            file.replace(target.with_name(file.name))


def write_text(target: pathlib.Path, text: str) -> None:
    try:
        with replacing(target) as path:
            path.write_text(text, encoding="utf-8", newline="")
    except OSError as error:
        raise Error(f"{target}: cannot write: {error.strerror}") from error
