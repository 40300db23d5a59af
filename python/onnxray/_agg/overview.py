"""The tab ``main``, which describes each column, and the figures of each setup over time."""

from .database import Database, literal, literals, name, names
from .experiments import Dataset
from .table import Column, Table, labels, plain
from .views import GEOMETRIC_MEAN

_DESCRIPTION = {"name": "text", "kind": "text", "count": "number", "missing": "number"}
_DESCRIPTION |= dict.fromkeys(("n_values", "min", "max", "mean", "sum"), "number")
_DESCRIPTION |= {"values": "text"}
_LISTED_VALUES = 8
# Each figure's title and SQL.
TRENDS = {
    "n_models": ("Models", "count(*)"),
    "n_model_failing": ("Models that fail", "sum({n_model_failing})"),
    "n_model_acc001": ("Models with an error of at most 0.01", "sum({n_model_acc001})"),
    "speedup_geo": ("Speedup, geometric mean", GEOMETRIC_MEAN.format("{speedup}")),
    "time_export_unbiased": ("Seconds to export, mean", "avg({time_export_unbiased})"),
}


def describe(database: Database, dataset: Dataset) -> Table:
    def cells(kind: str, cast: str) -> str:
        chosen = [x for x in dataset.kinds if (dataset.kinds[x] == "number") == (kind == "number")]
        if not chosen:
            return f"(SELECT NULL::VARCHAR AS name, NULL::{cast} AS x WHERE false)"
        source = f"(SELECT COLUMNS(*)::{cast} FROM (SELECT {names(chosen)} FROM shown))"
        return f"{source} UNPIVOT INCLUDE NULLS (x FOR name IN ({names(chosen)}))"

    common = (
        "name, count(x) AS count, count(*) - count(x) AS missing, count(DISTINCT x) AS n_values"
    )
    database.run(
        f"""CREATE TABLE description AS
            SELECT {common}, min(x) AS min, max(x) AS max, avg(x) AS mean, sum(x) AS sum
              FROM {cells("number", "DOUBLE")} GROUP BY name
            UNION ALL BY NAME
            SELECT {common}, max(length(x)) AS longest,
                   array_to_string(min(DISTINCT x, {_LISTED_VALUES}), ', ')
                     || if(n_values > {_LISTED_VALUES}, ', ...', '') AS "values"
              FROM {cells("text", "VARCHAR")} GROUP BY name"""
    )
    roles = {"time": [dataset.time], "keys": dataset.keys, "values": dataset.values}
    kind = " ".join(f"WHEN name IN ({literals(['', *roles[x]])}) THEN {literal(x)}" for x in roles)
    query = f"SELECT *, CASE {kind} ELSE 'unused' END AS kind FROM description ORDER BY name"
    return Table("main", query, plain(_DESCRIPTION, _DESCRIPTION), 1)


def lengths(database: Database) -> dict[str, int]:
    """Returns the length of each column's longest text. `describe` must have run."""
    return dict(database.run("SELECT name, longest FROM description WHERE longest > 0"))


def _figures(dataset: Dataset) -> str:
    return ", ".join(
        f"{dataset.sql(sql)}::{'BIGINT' if each.startswith('n_') else 'DOUBLE'} AS {each}"
        for each, (_, sql) in TRENDS.items()
    )


def setups(database: Database, dataset: Dataset) -> list[dict[str, object]]:
    """Each setup's figures, over the last run of each of its experiments."""
    keys = "".join(f"{name(each)}, " for each in dataset.setup)
    rows = database.run(
        f"""SELECT {keys} {_figures(dataset)}
            FROM typed SEMI JOIN (FROM runs WHERE _age = 1) USING (_log, _id)
            GROUP BY ALL ORDER BY ALL"""
    )
    size = len(dataset.setup)
    words = labels(dataset.setup, (row[:size] for row in rows))
    return [
        {"setup": setup or "all", **dict(zip(TRENDS, row[size:], strict=True))}
        for setup, row in zip(words, rows, strict=True)
    ]


def history(database: Database, dataset: Dataset, most: int) -> Table:
    """A row for each date, whatever ``--recent`` says, for the setups with the most runs."""
    key = f"[{names(dataset.setup)}]::VARCHAR[]"
    found = database.run(
        f"""CREATE TABLE trends AS
              SELECT {key} AS _setup, period(_moment) AS _period, {_figures(dataset)}
              FROM typed JOIN runs USING (_id) GROUP BY ALL;
            CREATE TABLE series AS SELECT _setup FROM trends GROUP BY ALL
              ORDER BY sum(n_models) DESC, _setup LIMIT {most};
            SELECT _setup, (SELECT count(DISTINCT _setup) FROM trends)
              FROM series ORDER BY _setup"""
    )
    if found[0][1] > most:
        database.notes.append(f"the charts have the {most} largest of {found[0][1]:,} setups")
    words = labels(dataset.setup, (row[0] for row in found))
    counts = database.first(f"SELECT {', '.join(f'count({each})' for each in TRENDS)} FROM trends")
    shown = [each for each, count in zip(TRENDS, counts, strict=True) if count]
    query = f"""SELECT _period, {", ".join(f"list({x} ORDER BY _setup) AS {x}" for x in shown)}
        FROM (SELECT DISTINCT _period FROM trends) CROSS JOIN series
        LEFT JOIN trends USING (_period, _setup) GROUP BY ALL ORDER BY _period"""
    cells = [Column(x, "number", x, [(x, each) for each in words], spread=True) for x in shown]
    return Table(
        "history", query, [Column("_period", "date", dataset.time, [(dataset.time,)]), *cells], 1
    )
