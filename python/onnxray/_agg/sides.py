"""``--sbs``: named setups side by side, for each model and summed up."""

import itertools

from .._native import Error
from .database import Database, literal, name, names
from .experiments import Dataset, equals
from .reading import Logs
from .table import Column, Table, plain

_BOTH = "FILTER (a IS NOT NULL AND b IS NOT NULL)"
_STATISTICS = {
    "mean_first": "avg(a)",
    "mean_second": "avg(b)",
    "both": f"count(*) {_BOTH}",
    "only_first": "count(a) FILTER (b IS NULL)",
    "only_second": "count(b) FILTER (a IS NULL)",
    "first_less": "count(*) FILTER (a < b)",
    "equal": "count(*) FILTER (a = b)",
    "first_greater": "count(*) FILTER (a > b)",
    "sum_first": f"sum(a) {_BOTH}",
    "sum_second": f"sum(b) {_BOTH}",
}


def _sides(database: Database, logs: Logs, given: list[str]) -> tuple[dict[str, str], set[str]]:
    """Each side's test, and the columns that tell the sides apart."""
    tests, used = {}, set()
    for text in given:
        side, _, settings = text.partition(":")
        pairs = [each.partition("=") for each in settings.split(",")]
        if not side or not all(sign for _, sign, _ in pairs):
            raise Error(f"--sbs takes NAME:COLUMN=VALUE,COLUMN=VALUE, not {text!r}")
        tests[side] = " AND ".join(equals(logs, "--sbs", key, value) for key, _, value in pairs)
        used |= {logs.column("--sbs", key) for key, _, _ in pairs}
        if not database.first(f"SELECT 1 FROM shown WHERE {tests[side]}"):
            raise Error(f"--sbs: no row has {settings}")
    if len(tests) < max(2, len(given)):
        raise Error("--sbs is needed at least twice, under different names")
    return tests, used


def tables(database: Database, logs: Logs, dataset: Dataset, given: list[str]) -> list[Table]:
    tests, used = _sides(database, logs, given)
    if not (values := [each for each in dataset.values if dataset.kinds[each] == "number"]):
        raise Error("--sbs: no value is a number")
    keys = [each for each in (*dataset.model, *dataset.setup) if each not in used]
    index, places = names([*keys, "_period"]), range(len(tests))
    flags = ", ".join(f"{test} AS _is{place}" for place, test in enumerate(tests.values()))
    most = database.first(
        f"""CREATE VIEW sided AS SELECT *, {flags} FROM shown;
            SELECT {", ".join(f"max(_n{place})" for place in places)} FROM (
              SELECT {", ".join(f"sum(_is{n}::INT) AS _n{n}" for n in places)}
              FROM sided GROUP BY {index})"""
    )
    for side, count in zip(tests, most, strict=True):
        if count > 1:
            others = ", ".join(sorted(used))
            raise Error(f"--sbs: {side} has {count} rows for one model; give it each of {others}")
    cells = ", ".join(f"max(_value) FILTER (_is{place}) AS _{place}" for place in places)
    database.run(
        f"""CREATE TABLE sides AS SELECT METRICS, {index}, {cells}
            FROM (SELECT {index}, {names(values)}, COLUMNS('^_is\\d+$') FROM sided)
              UNPIVOT (_value FOR METRICS IN ({names(values)}))
            WHERE {" OR ".join(f"_is{place}" for place in places)} GROUP BY ALL"""
    )
    if not database.first("SELECT 1 FROM sides WHERE _0 IS NOT NULL AND _1 IS NOT NULL"):
        apart = ", ".join([*(each for each in dataset.setup if each not in used), dataset.time])
        database.notes.append(f"--sbs: no model is on both sides, which must agree in {apart}")
    statistics = ", ".join(f"{sql} AS {name(each)}" for each, sql in _STATISTICS.items())
    summed = " UNION ALL ".join(
        f"""SELECT {literal(first)} AS first, {literal(second)} AS second, _period, METRICS,
                   {statistics}
            FROM (SELECT _period, METRICS, _{one} AS a, _{other} AS b FROM sides) GROUP BY ALL"""
        for (one, first), (other, second) in itertools.combinations(enumerate(tests), 2)
    )
    date = Column("_period", "date", dataset.time, [(dataset.time,)])
    each_model = [*plain(["METRICS", *keys], "text"), date]
    each_model += [Column(f"_{place}", "number", "", [(side,)]) for place, side in enumerate(tests)]
    in_all = [*plain(["first", "second"], "text"), date, *plain(["METRICS"], "text")]
    return [
        Table("sbs", f"FROM sides ORDER BY METRICS, {index}", each_model, 1),
        Table("sbs-agg", f"FROM ({summed}) ORDER BY ALL", in_all + plain(_STATISTICS, "number"), 4),
    ]
