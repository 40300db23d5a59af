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
from .summary import Summary, row_counts
from .table import Table
from .views import VIEWS, Views


def _titles(given: Request) -> tuple[list[str], list[str]]:
    """Returns the titles of the workbook's tabs, and of the views to save as CSV."""
    extra = ["sbs", "sbs-agg"] if given.sbs else []
    if given.sql:
        extra.append("sql")
    known = ["main", "regressions", *VIEWS, "history", *extra]
    tabs, csv_views = columns.items(given.views), columns.items(given.csv)
    for each in (*tabs, *csv_views):
        if each not in known:
            raise unknown("view", each, known)
    raw = [] if given.raw is False else ["raw"]
    tabs = [*tabs, *extra, *raw, "main"]
    return list(dict.fromkeys(tabs)), list(dict.fromkeys(csv_views))


def _tables(
    base: database.Database, dataset: experiments.Dataset, titles: list[str]
) -> list[Table]:
    def history(own: database.Database) -> list[Table]:
        most = len(workbook.SERIES_COLOURS)
        return [overview.history(own, dataset, most)] if "history" in titles else []

    def others(own: database.Database) -> list[Table]:
        views = Views(own, dataset)
        made = [make(views, title, of) for title, (make, of) in VIEWS.items() if title in titles]
        return [overview.describe(own, dataset), *made]

    return [table for some in base.in_parallel([history, others]) for table in some]


@contextlib.contextmanager
def summarized(given: Request) -> Iterator[Summary]:
    """Reads the logs and writes the outputs. The summary is valid inside the ``with``."""
    tabs, csv_views = _titles(given)
    with database.opened() as base:
        logs = reading.read(base, given)
        dataset = experiments.build(base, logs, given)
        comparison = regressions.compare(base, dataset, given.between, given.noise)
        answer = query.answer(base, given.sql) if given.sql else None
        written = []
        if given.output:
            made = [comparison.table, *filter(None, [answer])]
            made += sides.tables(base, logs, dataset, given.sbs) if given.sbs else []
            made += _tables(base, dataset, [*tabs, *csv_views])
            tables = {each.title: each for each in made}
            written = outputs.save(
                base,
                given.output,
                [tables[each] for each in tabs],
                [tables[each] for each in csv_views],
                overview.lengths(base),
                f"Read {row_counts(dataset, len(logs.labels))}.",
                logs.labels,
            )
        yield Summary(base, dataset, comparison, answer, len(logs.labels), written)
