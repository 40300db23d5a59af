"""Sorts rows into experiments, and accounts for each row that the views leave out.

An experiment is one combination of the keys. The tables made here are ``logs``, with every row
that passes the filters and its formulas; ``experiments``; ``runs``, with an experiment's one row
for each moment; and ``shown``, with the rows of the views.
"""

import dataclasses

from .._native import Error
from .._text import counted
from . import columns, dates, formulas
from .database import Database, literal, literals, name, names, same
from .reading import LOG_OF_ID, ROW_ID, Logs
from .request import Request

# Keys that a run learns only once the model has loaded.
_LEARNED = ("model_task", "model_attn_impl")
_SETUP_ORDER = ("model_attn_impl", "exporter", "opt_patterns")


@dataclasses.dataclass
class Dataset:
    """``model`` and ``setup`` are the keys that say what was run, and those that vary besides."""

    time: str
    keys: list[str]
    model: list[str]
    setup: list[str]
    values: list[str]
    kinds: dict[str, str]
    logged: list[str]
    counts: dict[str, int]

    def sql(self, template: str) -> str:
        return formulas.expand(template, self.logged)


def equals(logs: Logs, flag: str, column: str, value: str) -> str:
    """Returns SQL that tests a column for a value, never NULL. "" matches an empty cell."""
    column, value = logs.column(flag, column), value.strip()
    if not value:
        return f"{name(column)} IS NULL"
    if logs.kinds[column] == "date":
        wanted = f"{name(column)} >= {literal((span := dates.span(flag, value))[0])}"
        return f"({wanted} AND {name(column)} <= {literal(span[1])})"
    text = literal(value)
    if logs.kinds[column] == "number":
        return f"coalesce({name(column)} = try_cast({text} AS DOUBLE), false)"
    return f"coalesce({name(column)} IN ({text}, tidy_key({text})), false)"


def _clauses(database: Database, logs: Logs, flag: str, text: str) -> list[str]:
    clauses = []
    for clause in filter(str.strip, text.split("//")):
        column, colon, values = clause.partition(":")
        if not colon:
            raise Error(f"{flag} takes COLUMN:VALUE;VALUE//COLUMN:VALUE, not {clause!r}")
        tests = {value: equals(logs, flag, column, value) for value in values.split(";")}
        for value, test in tests.items():
            if not database.first(f"SELECT 1 FROM typed WHERE {test}"):
                database.notes.append(f"{flag}: no row has {value!r} in {column}")
        clauses.append(f"({' OR '.join(tests.values())})")
    return clauses


def _complete_keys(database: Database, logs: Logs) -> list[str]:
    """Fills in the keys that a run lacks because it failed early. Returns the keys to use."""
    keys = list(logs.keys)
    if {"model_id", "model_name"} <= set(keys):
        database.run("UPDATE cells SET model_name = model_id WHERE model_name IS NULL")
        if not database.first("SELECT 1 FROM typed WHERE model_id <> model_name"):
            keys.remove("model_id")
    given = [each for each in keys if each not in _LEARNED]
    failing = formulas.expand("{n_model_failing} = 1", logs.kinds)
    for key in (each for each in _LEARNED if each in keys and given):
        if database.first(f"SELECT 1 FROM typed WHERE {key} IS NULL"):
            # Older logs of onnx-diagnostic name no attention where it was eager.
            database.run(
                f"""UPDATE cells SET {key} = _value FROM (
                      SELECT {names(given)}, min({key}) AS _value,
                             count(DISTINCT {key}) AS _count
                      FROM typed GROUP BY ALL) known
                    WHERE cells.{key} IS NULL {same("cells", "known", given)}
                      AND (_value = 'eager' OR _count = 1
                          AND {ROW_ID} IN (SELECT _id FROM typed WHERE {failing}))"""
            )
    return keys


def _define_logs(database: Database, logs: Logs, request: Request) -> dict[str, str]:
    """Creates the view ``logs``, with the chosen formulas. Returns each formula's kind."""
    wanted = columns.items(formulas.USUAL if request.formula is None else request.formula)
    for each in wanted:
        if not columns.matching("--formula", [each], formulas.FORMULAS):
            raise Error(
                f"--formula: none is named {each!r}; they are {', '.join(formulas.FORMULAS)}"
            )
    chosen = columns.matching("--formula", wanted, formulas.FORMULAS)
    parts = [name(each) for each in logs.kinds if each not in chosen]
    parts += [f"{formulas.expand(f'{{{each}}}', logs.kinds)} AS {name(each)}" for each in chosen]
    parts.append(f"[{literals(logs.labels)}][_log + 1] AS {columns.SOURCE}")
    database.run(
        "CREATE MACRO with_formulas(_source) AS TABLE"
        f" SELECT _id, {', '.join(parts)} FROM query_table(_source)"
    )
    database.run("CREATE VIEW logs AS SELECT * EXCLUDE _id FROM with_formulas(typed)")
    return {each: "text" if each in formulas.TEXT else "number" for each in chosen}


def _number_runs(database: Database, logs: Logs, keys: list[str]) -> None:
    """Creates ``experiments`` and ``runs``. ``_age`` is 1 for an experiment's last run."""
    order = sorted(keys, key=lambda each: (*columns.MODEL, each).index(each))
    database.run(
        f"""CREATE TABLE experiments AS
              SELECT row_number() OVER (ORDER BY {names(order)}) AS _experiment, * FROM (
                SELECT {names(keys)}, list(struct_pack(_id, _moment := {name(logs.time)})) AS _rows
                FROM typed GROUP BY ALL);
            CREATE TABLE runs AS
              SELECT *, {LOG_OF_ID} AS _log,
                     row_number() OVER (PARTITION BY _experiment ORDER BY _moment DESC) AS _age
              FROM (SELECT _experiment, _moment, max(_id) AS _id, count(*) AS _copies
                    FROM (SELECT _experiment, unnest(_rows, recursive := true) FROM experiments)
                    GROUP BY ALL);
            ALTER TABLE experiments DROP _rows;
            CREATE TABLE days_with_reruns AS SELECT DISTINCT _day FROM (
              SELECT _moment::DATE AS _day FROM runs
              GROUP BY _experiment, _day HAVING count(*) > 1);
            CREATE MACRO period(moment) AS
              if(moment::DATE IN (FROM days_with_reruns), moment, moment::DATE::TIMESTAMP)"""
    )


def _note_repeats(database: Database, logs: Logs, keys: list[str], repeated: int) -> None:
    log, *example = database.first(
        f"SELECT _log, {names(keys)} FROM runs JOIN typed USING (_log, _id)"
        " WHERE _copies > 1 ORDER BY _id"
    )
    model = dict(zip(keys, example, strict=True)).get("model_name") or example[0]
    database.notes.append(
        f"left out {counted(repeated, 'row')} with the keys and {logs.time} of a later one, "
        f"such as {model} in {logs.labels[log]}; if a column tells them apart, add it to --keys"
    )


def _varying(database: Database, keys: list[str], within: list[str]) -> list[str]:
    tests = ", ".join(f"min(coalesce({x}, '')) < max(coalesce({x}, ''))" for x in map(name, keys))
    groups = f"SELECT {tests} FROM experiments GROUP BY ({names(within)})"
    most = database.first(f"SELECT max(COLUMNS(*)) FROM ({groups})")
    return [each for each, varies in zip(keys, most, strict=True) if varies]


def _roles(database: Database, keys: list[str]) -> tuple[list[str], list[str]]:
    varying = _varying(database, keys, [])
    varying.sort(key=lambda each: (_SETUP_ORDER.index(each) if each in _SETUP_ORDER else -1, each))
    model = [x for x in columns.MODEL if x in keys and (x in varying or x != "model_task")]
    if not model:
        return varying or keys, []
    per_model = _varying(database, keys, model)
    model += [x for x in varying if x.startswith("model_") and x not in (*model, *per_model)]
    return model, [each for each in varying if each not in model]


def build(database: Database, logs: Logs, request: Request) -> Dataset:
    keys = _complete_keys(database, logs)
    tests = _clauses(database, logs, "--filter-in", request.filter_in)
    tests += [f"NOT {x}" for x in _clauses(database, logs, "--filter-out", request.filter_out)]
    [(read,)] = database.run("SELECT count(*) FROM cells")
    unwanted = f"SELECT _id FROM typed WHERE NOT ({' AND '.join(tests) or 'true'})"
    [(filtered,)] = database.run(f"DELETE FROM cells WHERE {ROW_ID} IN ({unwanted})")
    if filtered == read:
        raise Error(f"the filters leave none of the {counted(read, 'row')}")
    computed = _define_logs(database, logs, request)
    _number_runs(database, logs, keys)
    latest_only = request.recent is not False or bool(request.keep_last_date)
    period = "_moment::DATE::TIMESTAMP" if latest_only else "period(_moment)"
    period = f"max({period}) OVER ()" if request.keep_last_date else period
    database.run(
        f"""CREATE TABLE chosen AS SELECT _log, _id, _experiment, {period} AS _period FROM runs
              WHERE _age = 1 OR NOT {latest_only};
            CREATE VIEW chosen_rows AS FROM typed SEMI JOIN chosen USING (_log, _id);
            CREATE TABLE shown AS FROM with_formulas(chosen_rows) JOIN chosen USING (_id)
              ORDER BY _experiment, _period"""
    )
    runs, shown = database.first("SELECT (SELECT count(*) FROM runs), count(*) FROM shown")
    counts = {"read": read, "shown": shown, "older": runs - shown, "filtered": filtered}
    counts["repeated"] = read - filtered - runs
    if counts["repeated"]:
        _note_repeats(database, logs, keys, counts["repeated"])
    rest = [x for x in logs.kinds if x != logs.time and x not in keys and x not in computed]
    ignored = columns.matching("--ignored", columns.items(request.ignored), rest)
    values = columns.matching("--values", columns.items(request.values), rest)
    values = [*(each for each in values if each not in ignored), *computed]
    kinds = logs.kinds | computed | {columns.SOURCE: "text"}
    return Dataset(
        logs.time, keys, *_roles(database, keys), values, kinds, list(logs.kinds), counts
    )
