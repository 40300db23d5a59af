"""Writing a file so that it appears whole or not at all, and replaces nothing that is needed."""

import contextlib
import os
import pathlib
from collections.abc import Iterable, Iterator

from . import _native
from ._inspect import info
from ._model import FilePath, load
from ._native import Error, ResourceError
from ._os.files import replace


@contextlib.contextmanager
def scratch_folder(parent: FilePath | None = None) -> Iterator[pathlib.Path]:
    """A temporary folder that is removed however this process ends."""
    owner, path = _native.scratch(None if parent is None else os.fsencode(parent))
    try:
        yield pathlib.Path(os.fsdecode(path))
    finally:
        del owner


def _move_model(
    file: pathlib.Path, target: pathlib.Path, for_bug_report: bool, as_one_file: bool
) -> list[pathlib.Path]:
    """Returns the files that it was made of.

    The library names its data, so that no other model's weights are replaced.
    """
    model = load(file)
    data = [file.parent / each["location"] for each in info(model).to_dict()["external_files"]]
    _native.move_model(model._handle, os.fsencode(target), for_bug_report, as_one_file)
    return [file, *data]


@contextlib.contextmanager
def replacing(
    target: pathlib.Path, for_bug_report: bool = False, as_one_file: bool = False
) -> Iterator[pathlib.Path]:
    """A path of the same name in a scratch folder, whose files then move to the target's folder.

    With ``for_bug_report``, models among them lose their metadata and doc strings. With
    ``as_one_file``, each takes in its external data if that fits.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(target.parent) as folder:
        try:
            yield folder / target.name
        except OSError as error:
            if _native.tells_of_shortage(str(error.strerror).encode()):
                raise ResourceError(f"{target}: cannot write: {error.strerror}") from error
            raise
        others = set(folder.iterdir())
        for file in sorted(others):
            if file.suffix == ".onnx" or file.with_name(f"{file.name}.data").exists():
                moved = _move_model(file, target.with_name(file.name), for_bug_report, as_one_file)
                others.difference_update(moved)
                for each in moved:
                    # This only saves room, and Windows keeps a file that is still mapped.
                    with contextlib.suppress(OSError):
                        each.unlink()
        for file in sorted(others, key=lambda each: each.name == target.name):
            replace(file, target.with_name(file.name))


def write_text(target: pathlib.Path, text: str) -> None:
    try:
        with replacing(target) as path:
            path.write_text(text, encoding="utf-8", newline="")
    except OSError as error:
        raise Error(f"{target}: cannot write: {error.strerror}") from error


def spare(sources: Iterable[FilePath | None], outputs: Iterable[FilePath]) -> None:
    """Refuses an output that would replace one of the files that the job reads."""
    read = [each for each in sources if each and os.path.isfile(each)]
    for output in filter(os.path.exists, outputs):
        if any(os.path.samefile(each, output) for each in read):
            raise Error(f"{output}: this would overwrite an input; choose another name")
