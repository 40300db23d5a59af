"""The established optimizers and quantizers, each as a function from one model to another."""

from __future__ import annotations

import dataclasses
import importlib
import inspect
import math
import pickle
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import onnx

from ..._extras import require
from ..._files import scratch_folder
from ..._model import load
from ..._native import Error
from ..interface import graphs
from ..job import ALGORITHMS, rewritten, verify

# The first opsets with a scale for each channel, and with LayerNormalization.
_PER_CHANNEL_OPSET, _LAYER_NORM_OPSET = 13, 17
# A product with fewer weights costs next to nothing, like the one that decodes a detector's boxes.
_FEWEST_WEIGHTS = 256
_RUNTIME_DOMAIN = "com.microsoft"
_BLOCK = 32
_INT8_PRODUCTS = 4


@dataclasses.dataclass(frozen=True)
class Order:
    """``samples`` is a pickled list of feeds, for calibration."""

    tool: str
    source: Path
    target: Path
    settings: Mapping[str, Any]
    samples: Path


def _runtime(module: str) -> ModuleType:
    require("this tool", "onnxruntime")
    return importlib.import_module(f"onnxruntime.{module}")


def _opset(model: Any) -> int:
    return max((each.version for each in model.opset_import if not each.domain), default=0)


def _through_files(model: Any, tool: Callable[[Path, Path], object]) -> Any:
    with scratch_folder() as folder:
        onnx.save(model, folder / "in.onnx", save_as_external_data=True, location="in.data")
        tool(folder / "in.onnx", folder / "out.onnx")
        return onnx.load(folder / "out.onnx")


def _algorithm(model: Any, order: Order) -> Any:
    return ALGORITHMS[order.settings["name"]](model, None)


def _onnxsim(model: Any, order: Order) -> Any:
    require("this tool", "onnxsim")
    return importlib.import_module("onnxsim").simplify(model)[0]


def _prepare(model: Any, order: Order) -> Any:
    """What the quantizers want: constants folded, a recent opset, and a name for each node."""
    if 0 < _opset(model) < _PER_CHANNEL_OPSET:
        model = onnx.version_converter.convert_version(model, _PER_CHANNEL_OPSET)
    with scratch_folder() as folder:
        onnx.save(model, folder / "in.onnx")
        _runtime("quantization").quant_pre_process(
            folder / "in.onnx", folder / "out.onnx", skip_symbolic_shape=True
        )
        model = onnx.load(folder / "out.onnx")
    return _with_named_nodes(model)


def _with_named_nodes(model: Any) -> Any:
    nodes = [node for graph in graphs(model.graph) for node in graph.node]
    taken = {node.name for node in nodes}
    for number, node in enumerate(nodes):
        name = f"{node.op_type}_{number}"
        while not node.name:
            node.name, name = "" if name in taken else name, f"{name}_"
    return model


def _fuse(model: Any, order: Order) -> Any:
    optimizer = _runtime("transformers.optimizer")

    def fused(source: Any) -> Any:
        result = optimizer.optimize_model(source, opt_level=0)
        result.topological_sort()
        return _with_named_nodes(result.model)

    if _opset(model) >= _LAYER_NORM_OPSET:
        return fused(model)
    # It writes LayerNormalization at any opset, which onnx.checker rejects.
    result = fused(onnx.ModelProto.FromString(model.SerializeToString()))
    if all(node.op_type != "LayerNormalization" for node in result.graph.node):
        return result
    return fused(onnx.version_converter.convert_version(model, _LAYER_NORM_OPSET))


def head_of(graph: Any) -> list[str]:
    """The nodes after the last large products. They cost little, and rounding them costs most."""
    sizes = {each.name: math.prod(each.dims) for each in graph.initializer}
    feeds_a_product: set[str] = set()
    head = []
    for node in reversed(graph.node):
        is_large = node.op_type in ("Conv", "ConvTranspose", "Gemm", "MatMul") and (
            sizes.get(node.input[1], math.inf) >= _FEWEST_WEIGHTS
        )
        if is_large or feeds_a_product.intersection(node.output):
            feeds_a_product.update(node.input)
        else:
            head.append(node.name)
    return head


class _Calibration:
    def __init__(self, order: Order) -> None:
        # The optimizers see an input with a default as a plain input.
        graph = onnx.load(order.source, load_external_data=False).graph
        inputs = {each.name for each in graph.input}
        self._defaults = {
            each.name: onnx.numpy_helper.to_array(each, str(order.source.parent))
            for each in graph.initializer
            if each.name in inputs
        }
        self._samples = iter(pickle.loads(order.samples.read_bytes()))

    def get_next(self) -> dict[str, Any] | None:
        sample = next(self._samples, None)
        return None if sample is None else self._defaults | sample


def _shared_settings(order: Order, also_excluded: Iterable[str] = ()) -> dict[str, Any]:
    given = order.settings
    return {
        "op_types_to_quantize": list(given.get("only", ())),
        "per_channel": given.get("per_channel", False),
        "reduce_range": given.get("reduce_range", False),
        "nodes_to_exclude": [*given.get("excluded", ()), *also_excluded],
        "use_external_data_format": True,
    }


def _static(model: Any, order: Order) -> Any:
    quantization, given = _runtime("quantization"), order.settings
    settings = _shared_settings(order, head_of(model.graph) if given.get("head_in_float") else ())
    if given.get("unsigned"):
        settings["activation_type"] = quantization.QuantType.QUInt8
    if given.get("symmetric"):
        settings["extra_options"] = {"ActivationSymmetric": True}
    # The ranges for all operators serve every later variant of the same model.
    ranges = order.samples.with_name(f"ranges-{zlib.crc32(bytes(order.source))}.json")
    can_keep = (
        "calibration_cache_path" in inspect.signature(quantization.quantize_static).parameters
    )
    if can_keep and not given.get("symmetric") and (ranges.exists() or "only" not in given):
        settings["calibration_cache_path"] = ranges
    reader = _Calibration(order)
    return _through_files(
        model,
        lambda source, target: quantization.quantize_static(source, target, reader, **settings),
    )


def _dynamic(model: Any, order: Order) -> Any:
    quantize, settings = _runtime("quantization").quantize_dynamic, _shared_settings(order)
    # ONNX cannot infer the type of a fused operator's result.
    extra = {"EnableSubgraph": True, "DefaultTensorType": onnx.TensorProto.FLOAT}
    return _through_files(
        model, lambda source, target: quantize(source, target, extra_options=extra, **settings)
    )


def _blocks(model: Any, order: Order) -> Any:
    quantizer = _runtime("quantization.matmul_nbits_quantizer").MatMulNBitsQuantizer(
        model, bits=order.settings["bits"], block_size=_BLOCK, accuracy_level=_INT8_PRODUCTS
    )
    quantizer.process()
    quantizer.model.topological_sort()
    return quantizer.model.model


def _float16(model: Any, order: Order) -> Any:
    converted = _runtime("transformers.onnx_model").OnnxModel(model)
    converted.convert_float_to_float16(use_symbolic_shape_infer=False)
    converted.topological_sort()
    return converted.model


_TOOLS: dict[str, Callable[[Any, Order], Any]] = {
    "algorithm": _algorithm,
    "onnxsim": _onnxsim,
    "prepare": _prepare,
    "fuse": _fuse,
    "static": _static,
    "dynamic": _dynamic,
    "blocks": _blocks,
    "float16": _float16,
}


def _with_used_opsets(model: Any) -> Any:
    """ONNX Runtime's tools import every domain that they know, or forget their own."""
    holders = (model.graph, *model.functions)
    used = {node.domain for each in holders for graph in graphs(each) for node in graph.node}
    for index in reversed(range(len(model.opset_import))):
        if model.opset_import[index].domain not in used | {"", "ai.onnx"}:
            del model.opset_import[index]
    if _RUNTIME_DOMAIN in used - {each.domain for each in model.opset_import}:
        model.opset_import.add(domain=_RUNTIME_DOMAIN, version=1)
    return model


def _fix_sizes(order: Order) -> None:
    """``sizes`` has a list for each name of a dimension or of an input, as --dim gives them."""
    sizes: Mapping[str, Sequence[int]] = order.settings["sizes"]
    load(order.source).save(order.target)
    model = onnx.load(order.target, load_external_data=False)
    fixed = 0
    for value in model.graph.input:
        dims = value.type.tensor_type.shape.dim
        whole = sizes.get(value.name, ())
        for axis, dim in enumerate(dims):
            wanted = whole[axis : axis + 1] if len(whole) == len(dims) else sizes.get(dim.dim_param)
            if wanted and dim.dim_value <= 0:
                dim.dim_value = wanted[0]
                fixed += 1
    if not fixed:
        raise Error("--dim names no free dimension of the inputs")
    onnx.save(model, order.target)


def carry_out(order: Order) -> None:
    """Writes the result. Raises if it has another interface than the order's source."""
    if order.tool == "fix_sizes":
        _fix_sizes(order)
        return
    result = rewritten(
        lambda model: _with_used_opsets(_TOOLS[order.tool](model, order)),
        order.source,
        order.target,
        remove_shape_info=True,
    )
    for _, message in verify(order.source, result):
        raise Error(message)
    result.model.save(order.target)
