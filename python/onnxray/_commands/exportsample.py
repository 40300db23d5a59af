"""``onnxray exportsample``."""

import json
import pathlib

from .._extras import import_with_extra
from .._files import write_text
from .._native import Error
from .._validate import sample, start
from .._validate.tasks import TASKS
from . import model_flags
from .parser import Parser
from .work import working


def main(arguments: list[str]) -> int:
    parser = Parser(
        "exportsample",
        "Prints a script that exports a Hugging Face model as `validate` does with the same\n"
        "flags, or with -o writes it to DIR/export.py.",
        "onnxray exportsample -m distilbert/distilgpt2 --trained > export.py",
        "-m ID",
    )
    model_flags.add_model_flags(parser, required=True)
    model_flags.add_export_flags(parser)
    given = parser.parse_args(arguments)
    for report in model_flags.reports(given):
        raise Error(f"{report}: exportsample writes no report; -o takes a folder")
    request = model_flags.read_request(given)
    with working("reading the config", given.verbose):
        library = start.open_model(request.recipe)
        import_with_extra("_validate.model_under_test", "exportsample").configured(library)
        library.model_class(task := request.recipe.task or library.infer_task())
    script = sample.script(request, any(layout.has_parts for layout in TASKS[task].layouts))
    if request.folder:
        write_text(path := pathlib.Path(request.folder, "export.py"), script)
    if given.json:
        print(json.dumps({"format": 1, "script": script}, indent=2))
    else:
        print(f"wrote {path}\n" if request.folder else script, end="")
    return 0
