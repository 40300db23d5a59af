"""Making a report with the library's builder, which decides the verdict and renders it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from . import _native
from ._report import Finding, Report


def _finding(
    severity: Literal["fault", "note"], reason: str, message: str, fields: Mapping[str, Any]
) -> Finding:
    """The builder fills in ``kind``, which follows from the reason."""
    blank: dict[str, Any] = {"kind": "", "tensors": [], "nodes": [], "optimizers": []}
    blank |= dict.fromkeys(("op_type", "torch_op", "module", "source", "error", "effect", "repro"))
    return Finding(severity=severity, reason=reason, message=message, **blank | dict(fields))


def fault(reason: str, message: str, **fields: Any) -> Finding:
    """``reason`` is a code of src/findings/reason_table.h, and ``fields`` are those of Finding."""
    return _finding("fault", reason, message, fields)


def note(reason: str, message: str, **fields: Any) -> Finding:
    return _finding("note", reason, message, fields)


def _encode(text: object) -> bytes:
    """Escapes what a C string in UTF-8 cannot hold."""
    return str(text).replace("\0", "\\x00").encode(errors="backslashreplace")


def _encode_or_none(text: object) -> bytes | None:
    return None if text is None else _encode(text)


class ReportBuilder:
    """Starts from a type of report in src/report/styles.c, or adds to a finished report."""

    def __init__(self, start: str | Report) -> None:
        self._handle = _native.new_report(start) if isinstance(start, str) else start._handle

    def add(self, finding: Finding) -> None:
        _native.add_finding(
            self._handle,
            finding.severity == "fault",
            finding.reason,
            _encode(finding.message),
            list(map(_encode, finding.tensors)),
            list(map(_encode, finding.nodes)),
            list(map(_encode, finding.optimizers)),
            _encode_or_none(finding.op_type),
            _encode_or_none(finding.torch_op),
            _encode_or_none(finding.module),
            _encode_or_none(finding.source),
            math.nan if finding.error is None else finding.error,
            math.nan if finding.effect is None else finding.effect,
        )

    def leave_unchecked(self, reason: str) -> None:
        """Makes the verdict unchecked, unless there is a fault."""
        _native.leave_unchecked(self._handle, reason)

    def add_remark(self, reason: str, remark: str) -> None:
        _native.add_remark(self._handle, reason, _encode(remark))

    def add_model(self, name: str) -> None:
        _native.add_model(self._handle, _encode(name))

    def set_coverage(self, compared: int, total: int) -> None:
        _native.set_coverage(self._handle, compared, total)

    def add_rows(self, rows: Sequence[Mapping[str, Any]]) -> None:
        """Sets the main table, which JSON has as ``rows``."""
        self._add_table(rows, key="rows")

    def add_members(self, members: Mapping[str, Any], key: str = "") -> None:
        """Adds members to the JSON: in an object under ``key``, or else at its top level."""
        self._add_table([members], key=key, is_record=True)

    def add_text_table(self, title: str, rows: Sequence[Mapping[str, Any]], shown: int) -> None:
        """Adds a table to the text. One screen has ``shown`` of its rows."""
        self._add_table(rows, title=title, shown=shown)

    def _add_table(
        self,
        rows: Sequence[Mapping[str, Any]],
        key: str | None = None,
        title: str | None = None,
        shown: int = 0,
        is_record: bool = False,
    ) -> None:
        names = list(rows[0]) if rows else []

        def holds(name: str, kind: Any) -> bool:
            return all(isinstance(row[name], kind) for row in rows if row[name] is not None)

        numeric = {name: holds(name, int | float) for name in names}
        columns = [(_encode(name), numeric[name], holds(name, bool)) for name in names]
        cells = [
            row[name] if numeric[name] else _encode_or_none(row[name])
            for row in rows
            for name in names
        ]
        _native.add_table(self._handle, key, title, shown, is_record, columns, cells)

    def take_drawings(self, located: Report) -> None:
        """Gives the page the drawings of a report of sbs. Add the findings first."""
        _native.take_drawings(self._handle, located._handle)

    @property
    def report(self) -> Report:
        """The report so far, with the summary that it has."""
        return Report(self._handle)

    @property
    def verdict(self) -> str:
        """The verdict so far."""
        return Report(self._handle).verdict

    def finish(self, summary: str | None = None) -> Report:
        """Without a ``summary``, a report with faults gets one that counts them."""
        _native.set_summary(self._handle, _encode_or_none(summary))
        return Report(self._handle)
