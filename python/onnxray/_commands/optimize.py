"""``onnxray optimize``."""

import contextlib
import ctypes
import json
import os
import sys
from collections.abc import Iterator

from .._inspect import info
from .._native import Error
from .._optimize.job import ALGORITHMS, optimize, usual_output
from . import comparison_flags
from .parser import Parser
from .work import working


def _dim(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name or not size.isdecimal():
        raise Error(f"--dim takes NAME=N, such as batch=2, not {text!r}")
    return name, int(size)


def _parser() -> Parser:
    parser = Parser(
        "optimize",
        "Runs an optimizer, then compares the result with the model as `onnxray sbs` does.\n"
        "The result must also keep the interface, and pass onnx.checker if the model does.\n"
        "ir and os_ort are onnxscript's, slim is onnxslim, the others experimental-experiment's.\n"
        "Exit status: 0 they agree, 1 the result is wrong, 2 it could not be made or checked.",
        "onnxray optimize slim model.onnx -o model.slim.onnx",
        "ALGORITHM MODEL",
    )
    parser.add_argument("algorithm", metavar="ALGORITHM", help=", ".join(ALGORITHMS))
    parser.add_argument("model", metavar="MODEL", help="an ONNX file")
    parser.add_argument("-o", "--output", metavar="FILE", help="default: MODEL.opt-ALGORITHM.onnx")
    parser.add_switch("--infer-shapes", help="infer shapes first (default)")
    parser.add_switch("--remove-shape-info", help="drop inner tensors' declared shapes (default)")
    parser.add_argument("--processor", metavar="NAMES", help="for the default ones: CPU, CUDA")
    parser.add_argument("-i", "--inputs", metavar="FILE", help="for the check; default: generated")
    parser.add_argument(
        "--dim",
        type=_dim,
        action="append",
        metavar="NAME=N",
        help="a dimension's size in generated inputs; repeatable",
    )
    parser.add_argument("--seed", metavar="N", help="for generated inputs (default 0)")
    comparison_flags.add(parser)
    return parser


@contextlib.contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """onnx.checker prints its warnings from C++, where they would spoil the report."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        ctypes.CDLL(None).fflush(None)
        os.dup2(saved, 1)
        os.close(saved)


def main(arguments: list[str]) -> int:
    given = _parser().parse_args(arguments)
    output = given.output or usual_output(given.algorithm, given.model)
    if str(output).lower().endswith((".html", ".csv", ".xlsx", ".json", ".txt")):
        raise Error(f"{output}: optimize writes a model, not a report; name an .onnx file")
    before = info(given.model).to_dict()["nodes"]
    in_place = os.path.exists(output) and os.path.samefile(output, given.model)
    with working("optimizing and comparing", given.verbose), _printing_to_stderr():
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
            **comparison_flags.for_sbs(given),
        )
    after = info(output).to_dict()["nodes"] if report or not in_place else None
    text = comparison_flags.rendered(report, given)
    if given.json:
        written = None if after is None else str(output)
        added = {"output": written, "nodes_before": before, "nodes_after": after}
        print(json.dumps(json.loads(text) | added, indent=2))
    elif after is None:
        print(f"{text}\n{output} was left as it was.")
    else:
        print(f"{text}\nWrote {output}, with {after} nodes where there were {before}.")
    return comparison_flags.status(report)
