"""Running `agg` in this process."""

import contextlib
import csv
import io
import json

import pytest

import onnxray
from onnxray._commands import agg


def run(*arguments):
    """The status, standard output and standard error."""
    output, errors = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        status = agg.main(list(map(str, arguments)))
    return status, output.getvalue(), errors.getvalue()


def summary(*arguments):
    def refuse(word):
        raise ValueError(f"{word} is not JSON")

    return json.loads(run(*arguments, "--json")[1], parse_constant=refuse)


def select(query, *arguments):
    return [tuple(row.values()) for row in summary(*arguments, "--sql", query)["rows"]]


def refusal(*arguments):
    with pytest.raises(onnxray.Error) as caught:
        run(*arguments)
    [line] = str(caught.value).splitlines()
    return line


def csv_rows(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
