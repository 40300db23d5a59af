"""What ``agg`` is asked to do. The fields are named as the flags are."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Request:
    output: str | None
    inputs: list[str]
    filter: str | None
    time: str
    keys: str
    drop_keys: str
    values: str
    ignored: str
    formula: str | None
    date_order: str | None
    decimal: str | None
    filter_in: str
    filter_out: str
    recent: bool | None
    keep_last_date: bool | None
    between: list[str] | None
    noise: float
    views: str
    csv: str
    raw: bool | None
    sbs: list[str] | None
    sql: str | None
