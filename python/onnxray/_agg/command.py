"""The steps of ``agg``, in order."""

import contextlib
from collections.abc import Iterator

from .._validate.request import unknown
from . import (
    columns,
    database,
    experiments,
    outputs,
    overview,
    query,
    reading,
    regressions,
    sides,
    workbook,
)
from .request import Request
from .summary import Summary, account
from .table import Table
from .views import VIEWS, Views


def _titles(given: Request) -> tuple[list[str], list[str]]:
    """Of the tabs and of the CSV files."""
    extra = ["sbs", "sbs-agg"] * bool(given.sbs) + ["sql"] * bool(given.sql)
    known = ["main", "regressions", *VIEWS, "history", *extra]
    tabs, dumps = columns.items(given.views), columns.items(given.csv)
    for each in (*tabs, *dumps):
        if each not in known:
            raise unknown("view", each, known)
    tabs = [*tabs, *extra, *["raw"] * (given.raw is not False), "main"]
    return list(dict.fromkeys(tabs)), list(dict.fromkeys(dumps))


def _tables(base: database.Database, study: experiments.Study, titles: list[str]) -> list[Table]:
    def history(own: database.Database) -> list[Table]:
        most = len(workbook.SERIES_COLOURS)
        return [overview.history(own, study, most)] if "history" in titles else []

    def others(own: database.Database) -> list[Table]:
        views = Views(own, study)
        made = [make(views, title, of) for title, (make, of) in VIEWS.items() if title in titles]
        return [overview.describe(own, study), *made]

    return [table for some in base.at_once([history, others]) for table in some]


@contextlib.contextmanager
def summarized(given: Request) -> Iterator[Summary]:
    """Writes the outputs. The summary can be asked while the database is open."""
    tabs, dumps = _titles(given)
    with database.opened() as base:
        logs = reading.read(base, given)
        study = experiments.study(base, logs, given)
        comparison = regressions.compare(base, study, given.between, given.noise)
        answer = query.answer(base, given.sql) if given.sql else None
        written = []
        if given.output:
            made = [comparison.table, *filter(None, [answer])]
            made += sides.tables(base, logs, study, given.sbs) if given.sbs else []
            made += _tables(base, study, [*tabs, *dumps])
            tables = {each.title: each for each in made}
            written = outputs.save(
                base,
                given.output,
                [tables[each] for each in tabs],
                [tables[each] for each in dumps],
                overview.lengths(base),
                f"Read {account(study, len(logs.labels))}.",
                logs.labels,
            )
        yield Summary(base, study, comparison, answer, len(logs.labels), written)
