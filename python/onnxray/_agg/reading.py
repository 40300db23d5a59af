"""From the inputs to the view ``typed``: dates, numbers and tidy text."""

import dataclasses

from .._native import Error
from . import columns, dates, formulas, loading, numbers, sources
from .columns import LOG_FORMAT
from .database import Database, literals, name, names
from .request import Request

# The id of a row of ``cells``. Ids follow the order of the inputs.
ROW_ID = "((_log::BIGINT << 40) + cells.rowid)"
# The log of a row id. Joining on it too lets DuckDB skip the logs with no matching row.
LOG_OF_ID = "(_id >> 40)::INTEGER"
# Macros that undo what spreadsheets and pandas write: 1.0 for 1, TRUE, a quote before `=`.
_TIDY = f"""
CREATE MACRO tidy_word(x, blanks) AS CASE
  WHEN lower(x) IN blanks THEN NULL
  WHEN lower(x) = 'true' THEN 'True'
  WHEN lower(x) = 'false' THEN 'False'
  WHEN regexp_matches(x, '^''\\s*[-=+@]') THEN substr(x, 2)
  ELSE x END;
CREATE MACRO trimmed(x) AS trim(nfc_normalize(x), ' \t\n\u00a0');
CREATE MACRO tidy(x) AS tidy_word(trimmed(x), [{literals(numbers.NOTHING)}]);
CREATE MACRO tidy_key(x) AS
  regexp_replace(tidy_word(trimmed(x), ['', 'n/a', '#n/a']), '^(\\d+)[.,]0+$', '\\1')"""


@dataclasses.dataclass
class Logs:
    """``kinds`` has each column's type: "date", "number" or "text"."""

    labels: list[str]
    time: str
    keys: list[str]
    kinds: dict[str, str]

    def column(self, flag: str, wanted: str) -> str:
        for each in self.kinds:
            if columns.normalized(each) == columns.normalized(wanted):
                return each
        raise Error(f"{flag}: no log has a column {wanted!r}")


def _is_measure(column: str) -> bool:
    return column.lower() in formulas.NUMBERS or column.startswith("op_onnx_")


def _keys(database: Database, request: Request, found: list[str]) -> list[str]:
    wanted = columns.items(request.keys)
    named = columns.matching("--keys", (x for x in wanted if not columns.is_pattern(x)), found)
    dropped = columns.matching("--drop-keys", columns.items(request.drop_keys), found)
    dropped += columns.matching("--ignored", columns.items(request.ignored), found)
    discovered = list(columns.DISCOVERED)
    # onnx-diagnostic's benchmarks choose the attention. In our rows, which have a verdict, the
    # model does.
    chosen = "SELECT 1 FROM cells WHERE model_attn_impl <> '' AND verdict IS NULL"
    if {"verdict", "model_attn_impl"} <= set(found) and not database.first(chosen):
        discovered.append("model_attn_impl")
    dropped += [each for each in discovered if each not in named]
    keys = [each for each in columns.matching("--keys", wanted, found) if each not in dropped]
    if not keys:
        raise Error("no column of the logs is a key, such as model_name; name some with --keys")
    for each in filter(_is_measure, keys):
        raise Error(f"--keys: {each} is measured, so it cannot be a key")
    return keys


def _check_rows(database: Database, labels: list[str], time: str, found: list[str]) -> None:
    if "log_format" in found and (
        newer := database.first(
            f"SELECT _log, log_format FROM cells WHERE try_cast(log_format AS INT) > {LOG_FORMAT}"
        )
    ):
        raise Error(f"{labels[newer[0]]}: its log_format is {newer[1]}; upgrade onnxray to read it")
    undated = f"coalesce(trim({name(time)}), '') = ''"
    if database.first(f"SELECT 1 FROM cells WHERE {undated}"):
        if undated_row := database.first(
            f"SELECT _log, trim(concat_ws(' ', {names(found)})) AS _row FROM cells"
            f" WHERE {undated} AND _row <> ''"
        ):
            raise Error(f"{labels[undated_row[0]]}: the row {undated_row[1][:60]!r} has no {time}")
        database.run(f"DELETE FROM cells WHERE {undated}")


def _untidy(database: Database, found: list[str], keys: list[str]) -> dict[str, str]:
    """Returns SQL to tidy each column that needs it, found from its distinct values for speed."""
    database.run(_TIDY)
    untidy = database.run(
        f"""CREATE TABLE words AS
              SELECT DISTINCT _column, _text FROM (SELECT DISTINCT {names(found)} FROM cells)
              UNPIVOT (_text FOR _column IN ({names(found)}));
            SELECT DISTINCT _column FROM words
            WHERE tidy_key(_text) IS DISTINCT FROM _text OR tidy(_text) IS NULL"""
    )
    return {each: f"{'tidy_key' if each in keys else 'tidy'}({name(each)})" for (each,) in untidy}


def read(database: Database, request: Request) -> Logs:
    time = columns.canonical(request.time)
    contents = sources.read(request.inputs, request.filter, database.notes)
    labels, found, done = loading.load(database, contents, time, _is_measure)
    _check_rows(database, labels, time, found)
    if not database.first("SELECT 1 FROM cells"):
        others = " and the other logs" if len(labels) > 1 else ""
        raise Error(f"{labels[0]}{others}: no rows")
    # An empty column without a name is a delimiter at the end of each line.
    nameless = (each for each in found if each.startswith("column_"))
    empty = [
        x for x in nameless if not database.first(f"SELECT 1 FROM cells WHERE {name(x)} <> ''")
    ]
    found = [each for each in found if each not in (time, columns.SOURCE, *empty)]
    keys = _keys(database, request, found)
    dates.tabulate(database, labels, time, request.date_order)
    free = [x for x in found if not (x in keys or x in formulas.TEXT or columns.is_text(x))]
    free = [each for each in free if each not in done]
    reads = numbers.expressions(database, labels, free, done, formulas.NUMBERS, request.decimal)
    numeric = {*reads, *done}
    reads |= numbers.without_nan(database, done)
    tidied = _untidy(database, [each for each in found if each not in numeric], keys)
    for each, sql in (reads | tidied).items():
        kind = "DOUBLE" if each in numeric else "VARCHAR"
        database.run(f"ALTER TABLE cells ALTER {name(each)} TYPE {kind} USING {sql}")
    database.run(
        f"""CREATE VIEW typed AS
            SELECT {ROW_ID} AS _id, _moment AS {name(time)}, {names(found)}, _log
            FROM cells JOIN dates USING (_log) WHERE _text = {name(time)}"""
    )
    kinds = {each: "number" if each in numeric else "text" for each in found}
    return Logs(labels, time, keys, {time: "date"} | kinds)
