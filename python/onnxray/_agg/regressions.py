"""What got worse between two runs of an experiment."""

import dataclasses
import datetime
from typing import Any

from .._native import Error
from . import dates
from .database import Database, literal, names
from .experiments import Dataset
from .table import Table, plain

# Other random inputs, or another order of a sum, move an error by a factor of two or three.
_ERROR_GROWTH = 4
# The rounding of float32 stays below this.
_ERROR_FLOOR = 1e-5
# Enough runs for a steady median, and few enough to follow a change of machine.
_HISTORY, _LEAST_HISTORY = 20, 3
# The median step between runs is 0.67 standard deviations of a step, so this is four of those.
_MEDIAN_STEPS = 6
_DEVIATIONS = 3
# The assumed error of one timing, when neither its deviation nor its history is known.
_UNKNOWN_JITTER_SECONDS = 0.001

_FACTS = """
    CASE WHEN {ERR1} IS NOT NULL OR lower({verdict}) = 'fault' THEN 2
         ELSE {n_model_failing} END AS state,
    coalesce({ERR1}, {finding}, 'the verdict is ' || {verdict}) AS reason,
    {discrepancies_abs} AS error, {time_latency} AS latency, {time_latency_t_std} AS spread"""
_LOST = "new.state = 0 AND old.state = 0 AND old.{0} IS NOT NULL AND new.{0} IS NULL"
# Each rule has a kind, a test, a figure and a message. Within a kind the first match wins.
_RULES = (
    ("failing", "new.state > old.state", "NULL", "new.reason"),
    ("failing", _LOST.format("latency"), "latency", "'time_latency is gone, with no error'"),
    ("failing", _LOST.format("error"), "error", "'discrepancies_abs is gone or NaN'"),
    (
        "less accurate",
        f"""new.error > {_ERROR_GROWTH} * old.error AND new.error > {_ERROR_FLOOR}
            OR old.error <= 0.01 AND new.error > 0.01 OR old.error <= 0.1 AND new.error > 0.1""",
        "error",
        "printf('the error went from %.2g to %.2g', old.error, new.error)",
    ),
    (
        "slower",
        "old.latency > 0 AND new.latency > old.latency * (1 + noise)",
        "latency",
        """printf('%.4g ms became %.4g ms: +%.0f%%, where noise explains %.0f%%', old.latency * 1e3,
                  new.latency * 1e3, 100 * (new.latency / old.latency - 1), 100 * noise)""",
    ),
    ("missing", "new IS NULL", "NULL", "'it did not run again'"),
)
KINDS = tuple(dict.fromkeys(rule[0] for rule in _RULES))


@dataclasses.dataclass
class Comparison:
    """The result of comparing runs. ``found`` also lists missing experiments."""

    compared: int
    before: datetime.datetime | None
    after: datetime.datetime
    regressed: int
    counts: dict[str, int]
    table: Table

    def found(self, database: Database, limit: int | None) -> list[dict[str, Any]]:
        return database.records(f"FROM regressions LIMIT {limit}" if limit else "FROM regressions")


def _within(database: Database, text: str) -> str:
    first, last = map(literal, dates.span("--between", text))
    if not database.first(f"SELECT 1 FROM runs WHERE _moment BETWEEN {first} AND {last}"):
        [(earliest, latest)] = database.run("SELECT min(_moment), max(_moment) FROM runs")
        raise Error(f"--between: no row is of {text}; they go from {earliest} to {latest}")
    return f"_moment BETWEEN {first} AND {last}"


def _pair(database: Database, between: list[str] | None) -> None:
    """``pairs`` has the ``_age`` of each experiment's old run, and of its new one if any."""
    if between:
        old, new = (_within(database, each) for each in between)
        if dates.span("", between[0])[1] >= dates.span("", between[1])[0]:
            raise Error("--between takes the earlier date first, and two that do not overlap")
    else:
        # One night's runs may lie on both sides of midnight.
        [(start,)] = database.run(
            "SELECT least(max(_moment)::DATE, max(_moment) - INTERVAL 12 HOUR)::VARCHAR FROM runs"
        )
        new = f"_moment >= '{start}'"
        # An experiment that was retired long ago is not missing every night.
        day_before = f"(SELECT max(_moment)::DATE FROM runs WHERE NOT {new})"
        old = f"_age = 2 AND _last >= '{start}' OR _age = 1 AND _moment::DATE = {day_before}"
        old += f" AND NOT {new}"
    database.run(
        f"""CREATE TABLE pairs AS
            SELECT _experiment, min(_age) FILTER ({old}) AS _old, min(_age) FILTER ({new}) AS _new
            FROM runs JOIN (SELECT _experiment, _moment AS _last FROM runs WHERE _age = 1)
              USING (_experiment)
            GROUP BY ALL HAVING _old IS NOT NULL"""
    )


def _measure(database: Database, dataset: Dataset, percent: float) -> None:
    database.run(
        f"""CREATE TABLE facts AS
              SELECT _experiment, _age, _moment, _old, _new, {dataset.sql(_FACTS)}
              FROM pairs JOIN runs USING (_experiment) JOIN typed USING (_log, _id)
              WHERE _age = _new OR _age BETWEEN _old AND _old + {_HISTORY};
            CREATE TABLE changes AS
              WITH steps AS (
                SELECT _experiment, abs(ln(
                  latency / lag(latency) OVER (PARTITION BY _experiment ORDER BY _age))) AS step
                FROM facts WHERE _age >= _old AND latency > 0 AND isfinite(latency)),
              usual AS (
                SELECT _experiment, exp(least({_MEDIAN_STEPS} * median(step), 50)) - 1 AS of_history
                FROM steps GROUP BY ALL HAVING count(step) >= {_LEAST_HISTORY})
              SELECT _experiment, old, new, greatest({percent / 100}, coalesce(
                       greatest(of_history, {_DEVIATIONS} * nullif(sqrt(
                         coalesce(old.spread, new.spread) ** 2
                         + coalesce(new.spread, old.spread) ** 2
                       ), 'nan') / nullif(old.latency, 0)),
                       {_UNKNOWN_JITTER_SECONDS} / nullif(old.latency, 0))) AS noise
              FROM (SELECT _experiment, facts AS old FROM facts WHERE _age = _old)
              LEFT JOIN (SELECT _experiment, facts AS new FROM facts WHERE _age = _new)
                USING (_experiment)
              LEFT JOIN usual USING (_experiment)"""
    )


def compare(
    database: Database, dataset: Dataset, between: list[str] | None, percent: float
) -> Comparison:
    _pair(database, between)
    _measure(database, dataset, percent)
    hits = " UNION ALL ".join(
        f"""SELECT _experiment, {place} AS _rule, '{kind}' AS regression, {message} AS message,
              old._moment AS date_before, new._moment AS date_after,
              {f"old.{figure}" if figure != "NULL" else "NULL"}::DOUBLE AS before,
              {f"new.{figure}" if figure != "NULL" else "NULL"}::DOUBLE AS after
            FROM changes WHERE {test}"""
        for place, (kind, test, figure, message) in enumerate(_RULES)
    )
    keys = [*dataset.model, *dataset.setup]
    kinds = dict.fromkeys(("regression", *keys, "message"), "text")
    kinds |= {"before": "number", "after": "number", "date_before": "date", "date_after": "date"}
    database.run(
        f"""CREATE TABLE hits AS FROM ({hits})
              QUALIFY _rule = min(_rule) OVER (PARTITION BY _experiment, regression);
            CREATE VIEW regressions AS
              SELECT {names(kinds)} FROM hits JOIN experiments USING (_experiment)
              ORDER BY _rule, after / before DESC, _experiment"""
    )
    counts = dict(database.run("SELECT regression, count(*) FROM hits GROUP BY ALL"))
    compared, before, after, regressed = database.first(
        """SELECT count(new), max(old._moment) FILTER (new IS NOT NULL),
                  coalesce(max(new._moment), (SELECT max(_moment) FROM runs)),
                  (SELECT count(DISTINCT _experiment) FROM hits WHERE regression <> 'missing')
           FROM changes"""
    )
    empty = "nothing got worse" if compared else "no experiment ran twice"
    table = Table("regressions", "FROM regressions", plain(kinds, kinds), 1, empty)
    counts = {kind: counts.get(kind, 0) for kind in KINDS}
    return Comparison(compared, before, after, regressed, counts, table)
