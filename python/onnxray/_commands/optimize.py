"""``onnxray optimize``."""

import contextlib
import json
import logging
import os
import sys
import warnings

from .._inspect import info
from .._optimize import ALGORITHMS, optimize, usual_output
from .parser import Parser


def _dim(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    return name, int(size)


def _parser() -> Parser:
    parser = Parser(
        "optimize",
        "Runs an optimizer, then compares the result with the model as `onnxray sbs` does.\n"
        "ir and os_ort are onnxscript's, slim is onnxslim, the others experimental-experiment's.\n"
        "Exit status: 0 they agree, 1 the result is wrong, 2 it could not be made or checked.",
        "onnxray optimize slim model.onnx -o model.slim.onnx",
    )
    parser.add_argument("algorithm", choices=ALGORITHMS, help="the optimizer")
    parser.add_argument("model")
    parser.add_argument("-o", "--output", metavar="FILE", help="default: MODEL.opt-ALGORITHM.onnx")
    parser.add_switch("--infer-shapes", help="infer shapes first (default)")
    parser.add_switch("--remove-shape-info", help="drop inner tensors' declared shapes (default)")
    parser.add_argument("--processor", help="for the default optimizers: CPU, CUDA or CPU,CUDA")
    parser.add_argument("-i", "--inputs", metavar="FILE", help="for the check; default: generated")
    parser.add_argument(
        "--dim", type=_dim, action="append", metavar="NAME=N", help="a size in generated inputs"
    )
    parser.add_argument("--seed", type=int, metavar="N", help="for generated inputs")
    parser.add_argument("--provider", metavar="NAME", help="ONNX Runtime's, for the check")
    parser.add_switch("--all", help="show everything instead of one screen")
    parser.add_switch("--json", help="print one JSON object")
    parser.add_verbose("show the optimizer's warnings")
    return parser


def main(arguments: list[str]) -> int:
    given = _parser().parse_args(arguments)
    output = given.output or usual_output(given.algorithm, given.model)
    if not given.verbose:
        warnings.simplefilter("ignore")
        logging.disable(logging.WARNING)
    before = info(given.model).to_dict()["nodes"]
    in_place = os.path.exists(output) and os.path.samefile(output, given.model)
    # Optimizers print, and standard output is for results.
    with contextlib.redirect_stdout(sys.stderr):
        report = optimize(
            given.algorithm,
            given.model,
            output,
            inputs=given.inputs,
            infer_shapes=given.infer_shapes is not False,
            remove_shape_info=given.remove_shape_info is not False,
            processor=given.processor,
            dims=dict(given.dim or ()),
            seed=given.seed,
            provider=given.provider,
        )
    after = info(output).to_dict()["nodes"] if report or not in_place else None
    text = report._render(as_json=bool(given.json), everything=bool(given.all))
    if given.json:
        written = None if after is None else str(output)
        added = {"output": written, "nodes_before": before, "nodes_after": after}
        print(json.dumps(json.loads(text) | added, indent=2))
    elif after is None:
        print(f"{text}\n{output} was left as it was.")
    else:
        print(f"{text}\nWrote {output}, with {after} nodes where there were {before}.")
    return ("ok", "fault", "unchecked").index(report.verdict)
