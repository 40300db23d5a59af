"""The views of the shown rows: a row for each model, a row for each figure, or as they are."""

import dataclasses
import functools
from collections.abc import Callable

from . import columns
from .database import Database, name, names, same
from .experiments import Dataset
from .table import Column, Table, format_time, labels, plain

EXCEL_COLUMNS = 16_384
# A grid that is mostly holes is larger than the logs and no easier to read than a list.
_SPARSEST, _SMALL_GRID = 20, 100_000

_SUMS = "^n_.*"
_MEANS = (
    "speedup,time_latency,time_latency_eager,time_export_success,time_export_unbiased,"
    "onnx_n_nodes,onnx_n_nodes_no_cst,op_onnx__Constant,^peak_gpu_.*"
)
GEOMETRIC_MEAN = "if(min({0}) = 0, 0, exp(avg(ln(if({0} > 0, {0}, NULL)))))"
_OF_SPEEDUP = {
    "speedup_geo": GEOMETRIC_MEAN.format("speedup"),
    "speedup_weighted": (
        "sum(speedup * _weight) / nullif(sum(_weight) FILTER (speedup IS NOT NULL), 0)"
    ),
}


@dataclasses.dataclass
class Views:
    database: Database
    dataset: Dataset

    @functools.cached_property
    def filled(self) -> list[str]:
        """The values that some row has."""
        values = self.dataset.values
        found = f"SELECT count(COLUMNS(*)) FROM (SELECT {names(['_id', *values])} FROM shown)"
        return [x for x, count in zip(values, self.database.first(found)[1:], strict=True) if count]

    def _values(self, wanted: str, among: list[str]) -> list[str]:
        found = (columns.matching("", [each], sorted(among)) for each in columns.items(wanted))
        return list(dict.fromkeys(each for some in found for each in some))

    def _across(self, *keys: str) -> tuple[str, list[tuple[str, ...]]]:
        """A table that numbers each setup and date as ``_place``, and their headings."""
        table, across = name(f"across {keys}"), names([*keys, "_period"])
        rows = self.database.run(
            f"""CREATE TABLE IF NOT EXISTS {table} AS
                  SELECT row_number() OVER (ORDER BY {across}) AS _place, *
                  FROM (SELECT DISTINCT {across} FROM shown);
                SELECT {across} FROM {table} ORDER BY _place"""
        )
        dated = len({row[-1] for row in rows}) > 1
        words = zip(labels(keys, (row[:-1] for row in rows)), rows, strict=True)
        return table, [(setup, format_time(row[-1]) if dated else "") for setup, row in words]

    def listed(self, title: str, wanted: list[str], empty: str = "") -> Table:
        dataset = self.dataset
        keys = [*dataset.model, *dataset.setup]
        rest = [each for each in wanted if each not in (*keys, dataset.time)]
        date = Column("_period", "date", dataset.time, [(dataset.time,)])
        cells = [*plain(keys, dataset.kinds), date, *plain(rest, dataset.kinds)]
        query = "FROM shown ORDER BY _experiment, _period"
        if empty:
            query += " LIMIT 0"
        return Table(title, query, cells, min(len(dataset.model), 2), empty)

    def by_model(self, title: str, wanted: str) -> Table:
        dataset, values = self.dataset, self._values(wanted, self.filled)
        if not values:
            words = wanted.replace("^", "").replace(".*", "*").replace(",", " or ")
            return self.listed(title, [], f"no row has {words}")
        across, heads = self._across(*dataset.setup)
        [(models,)] = self.database.run(
            f"SELECT count(DISTINCT row({names(dataset.model)})) FROM shown"
        )
        too_wide = len(dataset.model) + len(values) * len(heads) > EXCEL_COLUMNS
        if too_wide or models * len(heads) > _SPARSEST * dataset.counts["shown"] + _SMALL_GRID:
            self.database.notes.append(
                f"{title} has a row for each run, as {len(heads):,} setups and dates do not fit "
                "side by side"
            )
            return self.listed(title, values)
        lists = ", ".join(f"list({name(x)} ORDER BY _place) AS {name(x)}" for x in values)
        model = names(dataset.model)
        joined = same("shown", "models", dataset.model) + same("shown", "places", dataset.setup)
        query = f"""SELECT {", ".join(f"models.{name(each)}" for each in dataset.model)}, {lists}
            FROM (SELECT DISTINCT {model} FROM shown) models CROSS JOIN {across} places
            LEFT JOIN shown ON shown._period = places._period {joined}
            GROUP BY ALL ORDER BY {", ".join(f"models.{name(each)}" for each in dataset.model)}"""
        cells = [
            Column(name(x), dataset.kinds[x], x, [(x, *head) for head in heads], spread=True)
            for x in values
        ]
        return Table(title, query, [*plain(dataset.model, "text"), *cells], len(dataset.model))

    def by_figure(self, title: str, within: str) -> Table:
        dataset = self.dataset
        numeric = [each for each in dataset.values if dataset.kinds[each] == "number"]
        figures = {each: f"coalesce(sum({name(each)}), 0)" for each in self._values(_SUMS, numeric)}
        figures |= {each: f"avg({name(each)})" for each in self._values(_MEANS, numeric)}
        figures |= _OF_SPEEDUP if "speedup" in figures else {}
        if not figures:
            return self.listed(title, [], "no row has a figure to sum up")
        down = [each for each in columns.items(within) if each in dataset.keys]
        setup = [each for each in (*dataset.model, *dataset.setup) if each not in columns.MODEL]
        across, heads = self._across(*setup)
        groups = [*down, *setup, "_period"]
        totals = f"""SELECT {names(groups)},
                {", ".join(f"({figures[each]})::DOUBLE AS {name(each)}" for each in figures)}
              FROM (SELECT *, {dataset.sql("{time_latency_eager}")} AS _weight FROM shown)
              GROUP BY ALL"""
        long = f"FROM ({totals}) UNPIVOT INCLUDE NULLS (_value FOR METRICS IN ({names(figures)}))"
        index = [*down, "METRICS"]
        if len(heads) + len(index) > EXCEL_COLUMNS:
            self.database.notes.append(f"{title} has a row for each of its {len(heads):,} setups")
            cells = [
                *plain([*index, *setup], "text"),
                Column("_period", "date", "", [(dataset.time,)]),
            ]
            cells.append(Column("_value", "number", "", [("value",)]))
            return Table(title, f"{long} ORDER BY {names([*index, *setup])}, _period", cells)
        order = ", ".join(f"lines.{name(each)}" for each in index)
        query = f"""WITH long AS MATERIALIZED ({long})
            SELECT {order}, list(_value ORDER BY _place) AS _values
            FROM (SELECT DISTINCT {names(index)} FROM long) lines CROSS JOIN {across} places
            LEFT JOIN long ON long._period = places._period
              {same("long", "lines", index)} {same("long", "places", setup)}
            GROUP BY ALL ORDER BY {order}"""
        heads = [head if any(head) else ("all",) for head in heads]
        cells = [*plain(index, "text"), Column("_values", "number", "", heads, spread=True)]
        return Table(title, query, cells, len(index))

    def short(self, title: str, _: str) -> Table:
        return self.listed(title, [*self.dataset.keys, *sorted(self.dataset.values)])

    def raw(self, title: str, _: str) -> Table:
        kinds = self.dataset.kinds
        return Table(title, "FROM shown ORDER BY _id", plain(kinds, kinds), 1)


VIEWS: dict[str, tuple[Callable[[Views, str, str], Table], str]] = {
    "agg-suite": (Views.by_figure, "suite"),
    "agg-all": (Views.by_figure, ""),
    "disc": (Views.by_model, "discrepancies_abs"),
    "speedup": (Views.by_model, "speedup"),
    "time": (Views.by_model, "time_latency,time_latency_eager"),
    "time_export": (Views.by_model, "time_export_unbiased"),
    "err": (Views.by_model, "verdict,finding,ERR1,^ERR_.*"),
    "cmd": (Views.by_model, "CMD"),
    "bucket-speedup": (Views.by_model, "bucket[speedup]"),
    "raw-short": (Views.short, ""),
    "counts": (Views.by_model, _SUMS),
    "peak-gpu": (Views.by_model, "^peak_gpu_.*"),
    "onnx": (Views.by_model, "^onnx_.*"),
    "raw": (Views.raw, ""),
}
