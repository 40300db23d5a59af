"""Chooses the files to keep: an export's parts, with every fusion that leaves them right."""

import dataclasses
import shutil
from collections.abc import Callable, Sequence

from .._machine import raise_if_short
from .._text import first_line
from .comparison import Comparer, Row
from .files import Builder, Files
from .proving import DisagreementError, Prover


@dataclasses.dataclass
class Choice:
    """``left_out`` says why, for each fusion that applies and is not in the files."""

    files: Files
    comparer: Comparer
    rows: list[Row]
    left_out: dict[str, str] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Chooser:
    builder: Builder
    prover: Prover
    comparer_of: Callable[[Files], Comparer]
    build: Callable[[Sequence[str]], Files]

    def _discard(self, files: Files) -> None:
        if files.fused or self.builder.is_split:
            # This only saves room, and Windows keeps a file that is still mapped.
            shutil.rmtree(files.folder, ignore_errors=True)

    def _built(self, fusions: Sequence[str]) -> Files:
        try:
            return self.build(fusions)
        except OSError:
            raise
        except Exception as error:
            raise_if_short(error)
            # A rewrite may raise any exception on a graph that it was not written for.
            raise DisagreementError(f"the rewrite fails: {first_line(error)}") from error

    def _proven(self, files: Files, baseline: list[Row] | None) -> Choice:
        comparer = self.comparer_of(files)
        try:
            return Choice(files, comparer, self.prover.all_right(comparer, baseline))
        except DisagreementError:
            self._discard(files)
            raise

    def _at_once(self, fusions: Sequence[str], baseline: list[Row] | None = None) -> Choice | None:
        """Most exports are right with every fusion, and then nothing else needs to run."""
        try:
            files = self._built(fusions)
            return self._proven(files, baseline) if files.fused or self.builder.is_split else None
        except DisagreementError:
            return None

    def _in_parts(self, whole: Choice) -> Choice:
        try:
            return self._proven(self._built(()), whole.rows)
        except DisagreementError as error:
            self.builder.keep_whole(f"in parts it is wrong: {error}")
            return whole

    def _one_by_one(self, best: Choice, fusions: Sequence[str], baseline: list[Row]) -> Choice:
        left_out = {}
        for name in fusions:
            try:
                files = self._built([*best.files.fused, name])
                if name in files.fused:
                    best, earlier = self._proven(files, baseline), best
                    files = earlier.files
                self._discard(files)
            except DisagreementError as error:
                left_out[name] = str(error)
        return dataclasses.replace(best, left_out=left_out)

    def choose(self, fusions: Sequence[str]) -> Choice:
        """A fault is located in the exporter's own file, whose nodes the parts keep."""
        if self.prover.outcome.verdict != "fault" and (choice := self._at_once(fusions)):
            return choice
        files = self.builder.whole()
        comparer = self.comparer_of(files)
        whole = Choice(files, comparer, self.prover.with_causes(comparer))
        is_wrong = self.prover.outcome.verdict == "fault"
        if is_wrong or not any(row.verdict == "ok" for row in whole.rows):
            return dataclasses.replace(whole, files=self.builder.build())
        # The first try may have stopped at a set on which the unfused file differs as much.
        if choice := self._at_once(fusions, whole.rows):
            return choice
        best = self._in_parts(whole) if self.builder.is_split else whole
        return self._one_by_one(best, fusions, whole.rows)
