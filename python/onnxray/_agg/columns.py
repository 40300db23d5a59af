"""What each column is for, and its one spelling."""

import re
from collections.abc import Iterable

from .._native import Error

# The format version that sweep writes in the column log_format.
LOG_FORMAT = 1
KEYS = (
    "^version_.*,^model_.*,device,opt_patterns,suite,memory_peak,machine,exporter,dynamic,rtopt,"
    "dtype,architecture"
)
VALUES = "^time_.*,^disc.*,^ERR_.*,CMD,^ITER.*,^onnx_.*,^op_onnx_.*,^peak_.*,verdict,finding"
IGNORED = "^version_.*"
SOURCE = "RAWFILENAME"
# Facts that a run discovers about its model. A crashed run lacks them, so as keys they would
# separate it from its earlier runs. They are keys only if --keys names them exactly.
DISCOVERED = (
    *("model_class", "model_config", "model_config_class", "model_expected", "model_inputs"),
    *("model_module", "model_nweights", "model_shapes", "model_size"),
)
MODEL = ("suite", "model_name", "model_task")
_CAPITALS = ("DATE", "CMD", "ERR1", "ITER", SOURCE)
_TEXT = re.compile(r"ERR|CMD$|version_|verdict$|finding$|job(_files)?$|bucket\[")
# The characters that make a name a regular expression.
_PATTERN = re.compile(r"[\^$*+?|\\(]")


def normalized(text: str) -> str:
    return "_".join(text.lower().split())


def canonical(header: str) -> str:
    """Returns a column's canonical name: lower case, except for operators and `_CAPITALS`.

    A leading `_` is removed, since such names are for internal columns.
    """
    text = "_".join(header.split()).lstrip("_")
    if text.upper() in _CAPITALS:
        return text.upper()
    if text.lower().startswith("op_onnx_"):
        return f"op_onnx_{text[8:]}"
    # DuckDB has a rowid of its own.
    return re.sub("^err_", "ERR_", text.lower()) if text.lower() != "rowid" else "row_id"


def is_text(column: str) -> bool:
    return bool(_TEXT.match(column))


def is_pattern(item: str) -> bool:
    return bool(_PATTERN.search(item))


def items(text: str) -> list[str]:
    return [each.strip() for each in text.split(",") if each.strip()]


def matching(flag: str, wanted: Iterable[str], columns: Iterable[str]) -> list[str]:
    """The columns that are named, or whose start matches an expression, in any letter case."""
    try:
        tests = [
            re.compile(
                each if is_pattern(each) else re.escape(canonical(each)) + "$", re.IGNORECASE
            )
            for each in wanted
        ]
    except re.error as error:
        raise Error(f"{flag}: {error.pattern!r} is no regular expression: {error.msg}") from error
    return [column for column in columns if any(test.match(column) for test in tests)]
