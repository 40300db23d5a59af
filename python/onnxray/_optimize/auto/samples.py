"""Dividing the user's data: some samples calibrate and choose, and the others only confirm."""

from __future__ import annotations

import copy
import dataclasses
import math
import random
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ... import _native
from ..._data import Data
from ..._jobs import run_settings
from ..._model import Model
from ..._native import Error, ResourceError
from ..._report import Report, do_job
from ..._tensors import from_native, to_native

Feeds = dict[str, Any]

FEWEST_TO_QUANTIZE = 3
_MOST_SEEN, _MOST_SEEN_BYTES = 64, 512 << 20
_UNSEEN_SHARE = 1 / 3


def _size(feeds: Feeds) -> int:
    return sum(getattr(each, "nbytes", 0) for each in feeds.values())


class _Reservoir:
    """Keeps an even, seeded draw, since a folder is often sorted by class."""

    def __init__(self) -> None:
        self.count, self._room = 0, _MOST_SEEN
        self.kept: list[tuple[int, Feeds]] = []
        self.random = random.Random(0)

    def __call__(self, number: int, tensors: list[tuple[str, _native.Result]]) -> None:
        feeds = {name: from_native(each) for name, each in tensors}
        for name in (name for name, value in feeds.items() if isinstance(value, list)):
            raise Error(f"optimize auto takes no model with a sequence as an input, like {name!r}")
        if not self.count:
            self._room = min(max(_MOST_SEEN_BYTES // max(_size(feeds), 1), 2), _MOST_SEEN)
        self.count += 1
        if len(self.kept) < self._room:
            self.kept.append((number, copy.deepcopy(feeds)))
        elif (place := self.random.randrange(self.count)) < self._room:
            self.kept[place] = number, copy.deepcopy(feeds)


@dataclasses.dataclass(frozen=True)
class Samples:
    """``numbers`` are the places of the ``seen`` samples in ``data``. ``report`` tells of it."""

    data: Data
    settings: _native.Settings
    report: Report
    count: int
    seen: list[Feeds]
    numbers: list[int]
    are_generated: bool

    @property
    def unseen(self) -> int:
        return self.count - len(self.seen)

    @property
    def for_calibration(self) -> list[Feeds]:
        """The later half, so that the first samples show the loss outside the calibration."""
        return self.seen[len(self.seen) // 2 :]

    @property
    def for_timing(self) -> list[Feeds]:
        """A small, a typical and a large sample, if their sizes differ."""
        ordered = sorted(self.seen, key=_size)
        picks = (ordered[round((len(ordered) - 1) * share)] for share in (0.15, 0.5, 0.85))
        return list({_size(each): each for each in picks}.values())


def draw_samples(model: Model, data: Data, options: Mapping[str, Any]) -> Samples:
    """--dim sizes pictures and generated inputs. For arrays it only names the sizes to fix."""
    try:
        return _draw(model, data, run_settings("sbs", options))
    except ResourceError:
        raise
    except Error:
        if not options.get("dims") or data == Data():
            raise
    return _draw(model, data, run_settings("sbs", {**options, "dims": None}))


def _draw(model: Model, data: Data, settings: _native.Settings) -> Samples:
    reservoir = _Reservoir()
    report = do_job("samples", settings, model, data=data, taker=reservoir)
    if not report:
        raise Error(report.summary.partition("\n")[0])
    reservoir.random.shuffle(reservoir.kept)
    seen = reservoir.kept[: max(reservoir.count - math.ceil(reservoir.count * _UNSEEN_SHARE), 1)]
    return Samples(
        data,
        settings,
        report,
        reservoir.count,
        [feeds for _, feeds in seen],
        [number for number, _ in seen],
        report.to_dict()["generated"],
    )


def native_feeds(feeds: Feeds) -> list[tuple[str, Any]]:
    return [(name, to_native(value)) for name, value in feeds.items()]


def as_data(samples: Iterable[Feeds]) -> Data:
    """A data set whose samples are named by their position, from 0."""
    listed: Sequence[Feeds] = list(samples)
    return Data(reader=lambda index: native_feeds(listed[index]) if index < len(listed) else None)


def position_of(name: str) -> int:
    """Of a sample of :func:`as_data`, from its name in a report."""
    return int(name.rpartition(" ")[2])
