"""What ``sbs -e`` and ``optimize`` do with the flags that they share with the native ``sbs``."""

import argparse
import os
import sys
from typing import Any

from .._options import keywords_of
from .._os.console import is_terminal
from .._report import Report
from .parser import attribute_of


def keywords_for(job: str, given: argparse.Namespace) -> dict[str, Any]:
    """The flags that were given and that the job's function takes, as its keywords."""
    values = {
        keyword: getattr(given, attribute_of(option), None)
        for keyword, option in keywords_of(job).items()
    }
    return {keyword: value for keyword, value in values.items() if value is not None}


def rendered(report: Report, given: argparse.Namespace) -> str:
    return report._render(
        as_json=bool(given.json),
        everything=bool(given.all or given.verbose),
        colour=is_terminal(sys.stdout) and not os.environ.get("NO_COLOR"),
    )


def status(report: Report) -> int:
    return ("ok", "fault", "unchecked").index(report.verdict)
