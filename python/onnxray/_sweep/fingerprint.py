"""Tells whether the files that a row was computed from have changed.

A fingerprint is ``STAMPS-CONTENTS``, two digests. The first is of what ``stat`` says, and while it
is the same no file is read. The second lets a row outlast a copy or a ``touch`` of its files.
"""

import contextlib
import enum
import hashlib
import os
import stat
import subprocess
import time
from collections.abc import Callable

from .._os.files import change_time_ns
from . import sources
from .jobs import Job
from .process import StoppedError

COLUMN = "job_files"
# For a row that must not be reused.
UNKNOWN = "unknown"

_BLOCK = 1 << 20
# Without --trained, validate reads no weights, and hashing them could take longer than the job.
_LARGEST_BESIDE_WEIGHTS = 64 << 20
# Two writes within one tick of a file system's clock get the same time.
_TICK_SECONDS, _COARSE_TICK_SECONDS = 0.02, 2
_MOST_REMEMBERED = 10_000

_Stamp = tuple[int, ...]
# A cache, so that the jobs of one model hash it once.
_hashes: dict[tuple[str, _Stamp], str] = {}


class State(enum.Enum):
    """Whether a logged row can be reused."""

    CURRENT = enum.auto()
    CHANGED = enum.auto()
    UNRECORDED = enum.auto()
    MODEL_GONE = enum.auto()


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:24]


def _stamp(path: str) -> _Stamp:
    """Returns file metadata that any later write changes: the change time cannot be set back."""
    facts = os.stat(path)
    if not stat.S_ISREG(facts.st_mode):
        raise OSError(f"{path}: a pipe or a device cannot be read twice")
    changed, link_changed = change_time_ns(path), change_time_ns(path, follow_symlinks=False)
    tick = _TICK_SECONDS if changed % 10**9 else _COARSE_TICK_SECONDS
    if abs(time.time() - changed / 10**9) < tick:
        time.sleep(tick)
    return facts.st_size, facts.st_mtime_ns, changed, facts.st_ino, link_changed


def _hash(path: str, stamp: _Stamp, stopped: Callable[[], bool]) -> str:
    if known := _hashes.get((path, stamp)):
        return known
    content = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(_BLOCK):
            if stopped():
                raise StoppedError
            content.update(block)
    if len(_hashes) >= _MOST_REMEMBERED:
        _hashes.clear()
    _hashes[path, stamp] = content.hexdigest()
    return content.hexdigest()


class Snapshot:
    """A job's files at one moment. ``stamps`` is None if they cannot all be known."""

    def __init__(self, job: Job, folder: str, seconds: float) -> None:
        self._job, self._model = job, os.path.join(folder, job.model)
        self.stamps: dict[str, _Stamp] | None = None
        with contextlib.suppress(OSError, ValueError, subprocess.SubprocessError):
            # The model comes first, since it names its external data.
            first = {path: _stamp(path) for path in [self._model] if os.path.isfile(path)}
            self.stamps = {x: _stamp(x) for x in sources.files(job, folder, seconds)} | first

    def _name(self, path: str) -> str:
        """Returns a name for the file that stays the same if the model is copied elsewhere."""
        inside = path.removeprefix(os.path.join(self._model, ""))
        return inside if inside != path else os.path.basename(path)

    def _is_read(self, stamp: _Stamp) -> bool:
        uses_weights = self._job.arguments[0] == "check" or self._job.keys.get("model_trained")
        return bool(uses_weights) or stamp[0] <= _LARGEST_BESIDE_WEIGHTS

    def fingerprint(self, stopped: Callable[[], bool], earlier: str = "") -> str:
        """Computes the fingerprint. Returns ``earlier``, reading no file, if the stamps match."""
        if self.stamps is None:
            return UNKNOWN
        # A letter first, so that no spreadsheet takes it for a number.
        stamps = "f" + _digest([(self._name(path), x) for path, x in self.stamps.items()])
        if earlier.startswith(stamps):
            return earlier
        try:
            contents = [
                (self._name(path), _hash(path, stamp, stopped) if self._is_read(stamp) else stamp)
                for path, stamp in self.stamps.items()
            ]
        except OSError:
            return UNKNOWN
        return f"{stamps}-{_digest(contents)}"

    def first_change(self, later: "Snapshot") -> str | None:
        """The name of a file that was written, replaced, added or removed between the two."""
        if self.stamps is None:
            return None
        if later.stamps is None:
            return self._name(self._model)
        changed = (
            x for x in self.stamps | later.stamps if self.stamps.get(x) != later.stamps.get(x)
        )
        return next(map(self._name, changed), None)

    def compare(self, earlier: str, stopped: Callable[[], bool]) -> tuple[State, str]:
        """Returns the state of a row with the fingerprint ``earlier``, and the current one."""
        now = self.fingerprint(stopped, earlier) if earlier and earlier != UNKNOWN else UNKNOWN
        if now != UNKNOWN and now.partition("-")[2] == earlier.partition("-")[2]:
            return State.CURRENT, now
        if not os.path.exists(self._model) and earlier != UNKNOWN:
            return State.MODEL_GONE, now
        return State.CHANGED if earlier else State.UNRECORDED, now
