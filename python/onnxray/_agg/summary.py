"""What the terminal shows, as text or as JSON."""

import dataclasses
import datetime
import shutil
from collections.abc import Sequence
from typing import Any

from .._text import counted, for_json, printable
from . import overview
from .database import Database
from .experiments import Dataset
from .regressions import Comparison
from .table import Table, format_time, labels

_SHOWN_REGRESSIONS, _SHOWN_SETUPS, _SHOWN_NOTES = 12, 8, 5
_FIGURES = {
    "n_models": ("models", "{:,.0f}"),
    "n_model_failing": ("failing", "{:,.0f}"),
    "n_model_acc001": ("error<=0.01", "{:,.0f}"),
    "speedup_geo": ("speedup", "{:.2f}"),
    "time_export_unbiased": ("export", "{:.1f} s"),
}
_LEFT_OUT = {"older": "older", "filtered": "filtered out", "repeated": "repeated"}


def _aligned(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> list[str]:
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.rjust(width) if place in right else cell.ljust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]


def _for_json(value: Any) -> Any:
    return value.isoformat() if isinstance(value, datetime.datetime) else for_json(value)


def _for_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e15 else f"{value:.6g}"
    if isinstance(value, datetime.datetime):
        return format_time(value)
    return "" if value is None else str(value)


def _more(hidden: int) -> list[str]:
    return [f"and {hidden:,} more, which -v lists"] if hidden else []


def row_counts(dataset: Dataset, logs: int) -> str:
    counts = dataset.counts
    parts = [f"{counts[each]:,} {words}" for each, words in _LEFT_OUT.items() if counts[each]]
    read = f"{counted(counts['read'], 'row')} from {counted(logs, 'log')}"
    return f"{read}: {counts['shown']:,} shown, {', '.join(parts)}" if parts else read


@dataclasses.dataclass
class Summary:
    database: Database
    dataset: Dataset
    comparison: Comparison
    answer: Table | None
    logs: int
    written: list[str]

    @property
    def status(self) -> int:
        return 1 if self.comparison.regressed else 0 if self.comparison.compared else 2

    def _answered(self, table: Table) -> list[tuple[Any, ...]]:
        cells = ", ".join(each.value for each in table.columns)
        return self.database.run(f"SELECT {cells} FROM ({table.query})")

    def to_dict(self) -> dict[str, Any]:
        records = {
            "regressions": self.comparison.found(self.database, None),
            "setups": overview.setups(self.database, self.dataset),
        }
        if self.answer:
            titles = [each.measure for each in self.answer.columns]
            rows = self._answered(self.answer)
            records["rows"] = [dict(zip(titles, row, strict=True)) for row in rows]
        return {
            "format": 1,
            "verdict": ("ok", "fault", "unchecked")[self.status],
            "summary": self.headline(),
            "compared": self.comparison.compared,
            "regressed": self.comparison.regressed,
            "counts": self.dataset.counts,
            **{
                title: [{key: _for_json(row[key]) for key in row} for row in rows]
                for title, rows in records.items()
            },
            "notes": self.database.notes,
        }

    def headline(self) -> str:
        found = self.comparison
        if not found.before:
            return f"no experiment of {format_time(found.after)} has an earlier run to compare"
        timed = found.before.date() == found.after.date()
        before, after = (
            format_time(x) if timed else str(x.date()) for x in (found.before, found.after)
        )
        share = f"{found.regressed or 'none'} of {counted(found.compared, 'experiment')}"
        kinds = [f"{n:,} {kind}" for kind, n in found.counts.items() if n]
        return f"{share} got worse from {before} to {after}" + (
            f" ({', '.join(kinds)})" if kinds else ""
        )

    def _regressions(self, everything: bool) -> list[str]:
        found = self.comparison.found(self.database, None if everything else _SHOWN_REGRESSIONS)
        model = [each for each in self.dataset.model if each == "model_name"] or self.dataset.model
        who, how = (
            labels(keys, ([row[each] for each in keys] for row in found))
            for keys in (model, self.dataset.setup)
        )
        rows = []
        for row, model_label, setup in zip(found, who, how, strict=True):
            setup_cell = [setup] if any(how) else []
            model_name = row.get("model_name") or model_label
            rows.append([row["regression"], model_name, *setup_cell, row["message"]])
        lines = _aligned(rows)
        room = max(shutil.get_terminal_size((160, 0)).columns, 100) - 2
        lines = [x if everything or len(x) <= room else f"{x[: room - 3]}..." for x in lines]
        hidden = sum(self.comparison.counts.values()) - len(found)
        return lines + _more(hidden)

    def _setups(self, everything: bool) -> list[str]:
        found = overview.setups(self.database, self.dataset)
        shown = found if everything else found[:_SHOWN_SETUPS]
        figures = [each for each in _FIGURES if any(row[each] is not None for row in found)]
        rows = [["last runs", *(_FIGURES[each][0] for each in figures)]]
        for row in shown:
            cells = ("" if row[x] is None else _FIGURES[x][1].format(row[x]) for x in figures)
            rows.append([str(row["setup"]), *cells])
        hidden = len(found) - len(shown)
        lines = _aligned(rows, range(1, len(figures) + 1))
        return lines + _more(hidden)

    def text(self, everything: bool) -> str:
        if self.answer:
            columns = self.answer.columns
            rows = [list(map(_for_text, row)) for row in self._answered(self.answer)]
            right = [place for place, each in enumerate(columns) if each.kind == "number"]
            return "\n".join(_aligned([[each.measure for each in columns], *rows], right))
        lines = [f"{('OK', 'REGRESSED', 'UNCHECKED')[self.status]}: {self.headline()}"]
        for block in filter(None, (self._regressions(everything), self._setups(everything))):
            lines += ["", *(f"  {line}" for line in block)]
        lines += ["", f"Read {row_counts(self.dataset, self.logs)}."]
        if self.written:
            lines.append(f"Wrote {' and '.join(self.written)}.")
        return "\n".join(lines)

    def notes(self, everything: bool) -> list[str]:
        found = self.database.notes
        shown = found if everything else found[:_SHOWN_NOTES]
        lines = [*map(printable, shown), *_more(len(found) - len(shown))]
        return [f"note: {line}" for line in lines]
