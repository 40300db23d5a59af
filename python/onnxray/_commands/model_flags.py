"""The flags that ``validate``, ``exportsample`` and ``config`` share."""

import argparse
import ast
from collections.abc import Iterable
from typing import Any

from .._native import Error
from .._validate import request
from .._validate.request import Recipe, Request
from .parser import Parser, listed_names

REPORTS = (".html", ".csv", ".json", ".xml", ".txt")
_WORDS = {"true": True, "false": False, "null": None}


def _value(text: str, flag: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        if text.startswith(("{", "[", "(")):
            raise Error(f"{flag}: {text!r} is not a Python literal") from None
        return _WORDS.get(text, text)


def settings(pairs: list[str] | None, flag: str) -> dict[str, Any]:
    found = {}
    for pair in pairs or ():
        key, sign, text = pair.partition("=")
        if not key or not sign or not text:
            raise Error(f"{flag} takes KEY=VALUE, not {pair!r}")
        found[key.strip()] = _value(text.strip(), flag)
    return found


def _patches(given: list[str] | None) -> dict[str, Any]:
    switches = {"true": "True", "1": "True", "false": "False", "0": "False"}
    pairs = [
        f"patch={switches[each.lower()]}" if each.lower() in switches else each
        for each in given or ()
    ]
    return settings(pairs, "--patch")


def _add_pairs(parser: Parser, flag: str, help: str) -> None:
    parser.add_argument(flag, nargs="*", action="extend", metavar="KEY=VALUE", help=help)


def _choices(names: Iterable[str]) -> str:
    first, *others = names
    return ", ".join([f"{first} (default)", *others])


def add_model_flags(parser: Parser, required: bool) -> None:
    add = parser.add_argument
    add("-m", "--mid", required=required, metavar="ID", help="a hub id or a local folder")
    add(
        "--subfolder",
        metavar="NAME",
        help="where in it the model is (default: a pipeline's denoiser)",
    )
    _add_pairs(parser, "--mop", "change the config: sliding_window=8, vision_config.patch_size=4")
    parser.add_switch("--trust-remote-code", help="run the model's own code")
    parser.add_shared("json")
    parser.add_shared(
        "verbose", help="1 shows all, with the libraries' warnings; 2 their progress and tracebacks"
    )


def add_export_flags(parser: Parser) -> None:
    add, switch = parser.add_argument, parser.add_switch
    add("-t", "--task", metavar="NAME", help="default: inferred from the config")
    switch("--trained", help="use the real weights instead of a small random copy")
    switch("--same-as-trained", help="random weights, at the real size")
    add("--dtype", default="float32", help=_choices(request.DTYPES))
    add("--device", default="cpu", help="cpu (default) or cuda")
    add("--seed", type=int, default=0, metavar="N", help="for weights and inputs")
    _add_pairs(parser, "--iop", f"the example's {', '.join(request.SIZE_OPTIONS)}, or cls_cache")
    add(
        "-i",
        "--inputs",
        action="append",
        default=[],
        metavar="FILE",
        help="your own inputs by argument name, as .pt or .npz; repeat it for other sizes",
    )
    add("--drop", metavar="NAMES", help="inputs to leave out, such as position_ids")
    add(
        "--inputs2",
        type=int,
        default=1,
        metavar="N",
        help="inputs2 is N longer; 0: only the example",
    )
    add(
        "-e",
        "--export",
        default=request.EXPORTERS[0],
        metavar="NAME",
        help=_choices(request.EXPORTERS),
    )
    _add_pairs(parser, "--expop", "arguments for the exporter")
    add("--opt", metavar="NAME", help=", ".join(request.OPTIMIZATIONS))
    add("--opset", type=int, metavar="N", help="default: the exporter's")
    _add_pairs(parser, "--patch", "on by default; patch_torch=False or skip=NAME narrow it")
    add("--no-patch", dest="patch", action="append_const", const="False", help="apply no patch")
    switch("--rewrite", help="turn Python control flow into If and Loop (default: if export fails)")
    add("--stop-if-static", type=int, default=0, metavar="N", help="1: stop at a frozen dimension")
    add("--outnames", metavar="NAMES", help="other names for the first outputs")
    add(
        "--ortfusiontype",
        metavar="KINDS",
        help="also check ONNX Runtime's fusions: 'bert|gpt2', ALL",
    )
    switch("--standard-ops", help="keep to ONNX's own operators, for other engines: fuse nothing")
    add("--quantize", metavar="TYPE", help=f"write weights as {' or '.join(request.QUANTIZATIONS)}")
    add(
        "--data",
        action="append",
        default=[],
        metavar="FILE",
        help="a text, recording or picture on which to measure --quantize; repeatable",
    )
    add("--save-ep", metavar="FILE", help="keep the exported program and its inputs, for sbs")
    add(
        "-o",
        "--dump-folder",
        "--output",
        action="append",
        default=[],
        metavar="PATH",
        help=f"a folder for the files, or for validate a report: {', '.join(REPORTS)}; repeatable",
    )
    switch("-r", "--run", help="compare with PyTorch (default)")
    add(
        "--runtime",
        default=request.RUNTIMES[0],
        metavar="NAME",
        help=f"{_choices(request.RUNTIMES)}, or an engine or adapter that check takes",
    )
    add(
        "--runtime-option",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting of that engine; repeatable",
    )
    switch("--ort-logs", help="show ONNX Runtime's log")
    add("--repeat", type=int, default=1, metavar="N", help="timed runs of each side (default 1)")
    add("--warmup", type=int, default=0, metavar="N", help="untimed runs before those")
    add("--quiet-input-sets", metavar="NAMES", help="input sets that may be wrong")
    switch("-q", "--quiet", help="make a failing step an ERR_ key of the summary")


def reports(given: argparse.Namespace) -> list[str]:
    """The paths after ``-o`` that name no folder, a workbook too so that it can be refused."""
    return [path for path in given.dump_folder if path.lower().endswith((*REPORTS, ".xlsx"))]


def _folder(given: argparse.Namespace) -> str | None:
    folders = [path for path in given.dump_folder if path and path not in reports(given)]
    if folders[1:]:
        raise Error(f"-o takes one folder, not {folders[0]} and {folders[1]}")
    if folders and folders[0].lower().endswith(".onnx"):
        raise Error(f"{folders[0]}: -o takes a folder, in which the file is model.onnx")
    return next(iter(folders), None)


def read_request(given: argparse.Namespace) -> Request:
    recipe = Recipe(
        model_id=given.mid,
        task=given.task,
        subfolder=given.subfolder,
        trained=bool(given.trained),
        full_size=bool(given.same_as_trained),
        trust_remote_code=bool(given.trust_remote_code),
        model_options=settings(given.mop, "--mop"),
        input_options=settings(given.iop, "--iop"),
        inputs=given.inputs,
        drop=listed_names(given.drop),
        increment=given.inputs2,
        dtype=given.dtype,
        device=given.device,
        seed=given.seed,
    )
    return Request(
        recipe=recipe,
        exporter=given.export,
        exporter_options=settings(given.expop, "--expop"),
        optimization=given.opt or None,
        opset=given.opset,
        patches=_patches(given.patch),
        rewrite=given.rewrite,
        stop_if_static=given.stop_if_static,
        output_names=listed_names(given.outnames),
        fusions=given.ortfusiontype,
        standard_ops=bool(given.standard_ops),
        quantization=given.quantize and given.quantize.lower(),
        data=given.data,
        run=given.run is not False,
        runtime=given.runtime,
        runtime_options=dict(each.partition("=")[::2] for each in given.runtime_option),
        runtime_logs=bool(given.ort_logs),
        repeat=given.repeat,
        warmup=given.warmup,
        tolerated_sets=listed_names(given.quiet_input_sets),
        folder=_folder(given),
        program_file=given.save_ep,
        quiet=bool(given.quiet),
        verbose=given.verbose,
    )
