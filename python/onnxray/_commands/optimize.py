"""``onnxray optimize``."""

import argparse
import contextlib
import json
import os
import sys
from collections.abc import Iterator

from .._data import Data, files_of
from .._files import spare
from .._inspect import info
from .._native import Error
from .._optimize.job import ALGORITHMS, AUTO, optimize, usual_output
from .._options import options_of
from .._os.console import flush_c_streams
from . import comparison_flags
from .parser import Parser, check_report
from .work import working

_OWN_HELP = {"verbose": "from level 1, the same as --all, with the libraries' warnings"}


def _parser() -> Parser:
    parser = Parser(
        "optimize",
        "Runs an optimizer, then compares the result with the model as `onnxray sbs` does.\n"
        "The result must also keep the interface, and pass onnx.checker if the model does.\n"
        "ir and os_ort are onnxscript's, slim is onnxslim, the others experimental-experiment's.\n"
        "auto tries optimizers and ONNX Runtime's quantizers on --inputs, and writes the fastest\n"
        "result within --max-error and --bound. It fixes the sizes of --dim, if that helps.\n"
        "Exit status: 0 they agree, 1 the result is wrong, 2 it could not be made or checked.",
        "onnxray optimize slim model.onnx -o model.slim.onnx\n"
        "  onnxray optimize auto model.onnx -i samples -o fast.onnx -o tried.html",
        "ALGORITHM MODEL",
    )
    parser.add_argument("algorithm", metavar="ALGORITHM", help=", ".join([AUTO, *ALGORITHMS]))
    parser.add_argument("model", metavar="MODEL", help="an ONNX file")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        action="append",
        help="default: MODEL.opt-ALGORITHM.onnx; with auto also a report, such as FILE.html",
    )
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
        flush_c_streams()
        os.dup2(saved, 1)
        os.close(saved)


def _is_report(path: str) -> bool:
    return path.lower().endswith(tuple(options_of("sbs")["output"].endings))


def _search(given: argparse.Namespace, inputs: Data) -> int:
    reports = [path for path in given.output or () if _is_report(path)]
    models = [path for path in given.output or () if not _is_report(path)]
    if len(models) > 1:
        raise Error(f"{models[1]}: optimize writes one model, and that is {models[0]}")
    if given.processor or (given.infer_shapes, given.remove_shape_info) != (None, None):
        raise Error("optimize auto chooses the optimizers' own flags; leave them out")
    output = models[0] if models else usual_output(AUTO, given.model)
    for path in reports:
        check_report(path, options_of("sbs")["output"].endings, made=os.path.dirname(output))
    spare([given.model, *files_of(inputs)], reports)
    options = comparison_flags.keywords_for("sbs", given)
    with working("reading the samples", given.verbose) as meter:
        report = optimize(AUTO, given.model, output, inputs=inputs, progress=meter.step, **options)
    for path in reports:
        report.save(path)
    print(comparison_flags.rendered(report, given), end="")
    return comparison_flags.status(report)


def main(arguments: list[str]) -> int:
    given = _parser().parse_args(arguments)
    inputs = Data(sources=list(map(os.fsencode, given.inputs or ())))
    if given.algorithm == AUTO:
        return _search(given, inputs)
    for path in filter(_is_report, given.output or ()):
        raise Error(f"{path}: optimize writes a model, not a report; name an .onnx file")
    output = given.output[-1] if given.output else usual_output(given.algorithm, given.model)
    before = info(given.model).to_dict()["nodes"]
    in_place = os.path.exists(output) and os.path.samefile(output, given.model)
    with working("optimizing and comparing", given.verbose), _printing_to_stderr():
        report = optimize(
            given.algorithm,
            given.model,
            output,
            inputs=inputs,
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
