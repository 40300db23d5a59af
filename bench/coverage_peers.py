"""The other exporters of the coverage table, on the model and the input sets of `validate`."""

import copy

import torch
from torch.utils import _pytree

from onnxray import Error
from onnxray._export import leaves, naming
from onnxray._export.cache_trees import subclasses
from onnxray._export.failures import diagnose
from onnxray._parts.names import ENCODER_OUTPUT
from onnxray._validate import runtimes, sets
from onnxray._validate.comparison import Comparer
from onnxray._validate.exporters import Exported
from onnxray._validate.flat import Flat


def _verdict(rows):
    wrong = [row for row in rows if row.verdict == "fault"]
    if not wrong:
        unchecked = [row.reason for row in rows if row.verdict != "ok" and not row.inputs.refusal]
        return ("fails", unchecked[0]) if unchecked else ("right", "")
    numeric = [row for row in wrong if row.measures]
    row = (numeric or wrong)[0]
    return "wrong" if numeric else "fails", f"{row.inputs.name}: {row.reason}"


def _failure(error):
    return "fails", diagnose(error).cause


def plain(under_test, input_sets, request, folder):
    """torch.onnx.export with no patch. It cannot look inside a cache, so it gets flat tensors."""
    caller, example = under_test.caller, input_sets[0]
    axes = sets.dynamic_axes(caller, input_sets)
    inputs = naming.name_inputs(caller.reference, example.calls.fed)
    outputs = naming.name_outputs(example.expected, None, inputs)
    shapes = [dict.fromkeys(axes.get(path, ()), torch.export.Dim.AUTO) for path in inputs.values()]
    try:
        with torch.no_grad():
            torch.onnx.export(
                Flat(caller.reference, example.calls.fed),
                tuple(each.clone() for each in leaves.tensors(example.calls.fed).values()),
                input_names=list(inputs),
                output_names=list(outputs),
                dynamic_shapes=(tuple(shapes),),
                verbose=False,
            ).save(folder / "plain.onnx")
    except Exception as error:
        return _failure(error)
    runner = runtimes.of_file(folder / "plain.onnx", request)
    comparer = Comparer(caller, Exported(inputs, outputs), runner)
    rows = [comparer.check(each) for each in input_sets]
    if caller.layout.cached:
        rows.append(comparer.generate(example.sizes))
    return _verdict(rows)


def _attempt(function, call):
    try:
        return function(**copy.deepcopy(call))
    except Exception as error:
        return error


def own_exporter(under_test, input_sets, request, folder):
    """transformers' OnnxExporter and its own runner. The cache that it returns is not judged."""
    if under_test.library.name != "transformers":
        return "fails", "not a transformers model"
    from transformers import Cache
    from transformers.exporters import OnnxConfig, OnnxExporter

    usable = [each for each in input_sets if not each.refusal]
    # It registers caches with torch in its own way.
    for kind in filter(_pytree.SUPPORTED_NODES.__contains__, subclasses(Cache)):
        _pytree._deregister_pytree_node(kind)
    try:
        example = copy.deepcopy(usable[0].calls.fed)
        exported = OnnxExporter().export(
            copy.deepcopy(under_test.model), example, OnnxConfig(dynamic=True)
        )
    except Exception as error:
        return _failure(error)
    results = [_attempt(exported, each.calls.fed) for each in usable]
    outputs = {
        name: (name,) for name in usable[0].expected if name not in ("present", ENCODER_OUTPUT)
    }

    def replay(feeds):
        if isinstance(result := results.pop(0), Exception):
            raise Error(" ".join(str(result).split()))
        return {name: result[name] for name in outputs}

    comparer = Comparer(under_test.caller, Exported({}, outputs), replay)
    return _verdict([comparer.check(each) for each in usable])
