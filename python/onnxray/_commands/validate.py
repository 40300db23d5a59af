"""``onnxray validate``."""

import contextlib
import json
import sys

from .._extras import import_with_extra
from .parser import Parser


def _parser() -> Parser:
    parser = Parser(
        "validate",
        "Exports a Hugging Face text-generation model with its cache and dynamic shapes, runs it\n"
        "on inputs of several shapes, and compares the results with PyTorch's.\n"
        "Exit status: 0 they agree, 1 they differ or a step fails, 2 it could not be checked.",
        "onnxray validate -m distilbert/distilgpt2 --trained --export onnx-dynamo --run -o out",
    )
    parser.add_argument(
        "-m", "--mid", required=True, metavar="ID", help="a hub id or a local folder"
    )
    parser.add_argument("-t", "--task", choices=["text-generation"], help="the model's task")
    parser.add_switch("--trained", help="use the real weights instead of a small random copy")
    parser.add_argument(
        "-e", "--export", choices=["onnx-dynamo"], default="onnx-dynamo", help="the exporter"
    )
    parser.add_switch("-r", "--run", help="compare with PyTorch (default)")
    parser.add_argument("-o", "--dump-folder", metavar="DIR", help="keep DIR/model.onnx")
    parser.add_argument("--opset", type=int, metavar="N", help="default: the exporter's")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="for weights and inputs")
    parser.add_switch("--json", help="print one JSON object")
    parser.add_verbose("show the libraries' warnings and tracebacks")
    return parser


def main(arguments: list[str]) -> int:
    given = _parser().parse_args(arguments)
    steps = import_with_extra("_validate.steps", "validate")
    request = steps.Request(
        model_id=given.mid,
        trained=bool(given.trained),
        run=given.run is not False,
        folder=given.dump_folder,
        opset=given.opset,
        seed=given.seed,
        verbose=given.verbose,
    )
    # The exporter prints, and standard output is for results.
    with contextlib.redirect_stdout(sys.stderr):
        outcome = steps.validate(request)
    print(json.dumps(outcome.to_dict(), indent=2, allow_nan=False) if given.json else outcome)
    return ("ok", "fault", "unchecked").index(outcome.verdict)
