"""``onnxray optimize``."""

import contextlib
import ctypes
import json
import os
import sys
from collections.abc import Iterator

from .._data import Data
from .._inspect import info
from .._native import Error
from .._optimize.job import ALGORITHMS, optimize, usual_output
from .._options import options_of
from . import comparison_flags
from .parser import Parser
from .work import working

_OWN_HELP = {"verbose": "from level 1, the same as --all, with the libraries' warnings"}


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
    for name in options_of("optimize"):
        parser.add_shared(name, help=_OWN_HELP.get(name))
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
    if str(output).lower().endswith(tuple(options_of("sbs")["output"].endings)):
        raise Error(f"{output}: optimize writes a model, not a report; name an .onnx file")
    before = info(given.model).to_dict()["nodes"]
    in_place = os.path.exists(output) and os.path.samefile(output, given.model)
    with working("optimizing and comparing", given.verbose), _printing_to_stderr():
        report = optimize(
            given.algorithm,
            given.model,
            output,
            inputs=Data(sources=list(map(os.fsencode, given.inputs or ()))),
            infer_shapes=given.infer_shapes is not False,
            remove_shape_info=given.remove_shape_info is not False,
            processor=given.processor,
            **comparison_flags.keywords_for("sbs", given),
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
