"""An encoder-decoder as two models, in the form that optimum runs."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from . import cutting, names
from .cutting import CutError

# The runtime infers shapes only from constants that a branch holds itself.
_LARGEST_OWN_CONSTANT = 64


def split(whole: Any, encoder_inputs: Collection[str]) -> dict[str, Any]:
    """The decoder still computes the cross-attention cache at each step: see `with_branches`."""
    given, results = ([x.name for x in side] for side in (whole.graph.inputs, whole.graph.outputs))
    if names.ENCODER_OUTPUT not in results:
        raise CutError("the model does not return its encoder's result")
    encoder = cutting.part(whole, encoder_inputs, {}, {names.ENCODER_OUTPUT: names.ENCODED})
    own = [name for name in given if name in names.IN_DECODER or name not in encoder_inputs]
    decoder = cutting.part(
        whole,
        own,
        {names.ENCODER_OUTPUT: names.IN_DECODER[names.ENCODED]},
        {name: name for name in results if name != names.ENCODER_OUTPUT},
    )
    for model, allowed in ((encoder, encoder_inputs), (decoder, own)):
        for value in model.graph.inputs:
            if value.name in given and value.name not in allowed:
                raise CutError(f"the encoder and the decoder both need {value.name}")
    for value in decoder.graph.inputs:
        value.name = names.IN_DECODER.get(value.name, value.name)
    for model, name in ((encoder, names.ENCODED), (decoder, names.IN_DECODER[names.ENCODED])):
        cutting.name_length(model, name, "encoder_sequence_length")
    return {names.ENCODER: encoder, names.MERGED_DECODER: decoder}


def _in_optimum_order(name: str) -> tuple[int, bool, str]:
    """optimum pairs the cache's tensors by position: each layer's own, then the encoder's."""
    if not name.endswith((".key", ".value")):
        return -1, False, ""
    return int(name.split(".")[1]), names.is_cross_cache(name), name


def _first_step(decoder: Any) -> Any:
    """Ignores the cache that it is given, as optimum's does."""
    model = decoder.clone()
    graph = model.graph
    zero, axis = cutting.constant([0]), cutting.constant([2])
    nodes = [zero, axis]
    for past in [each for each in graph.inputs if each.name.endswith((".key", ".value"))]:
        empty = ir.node("Slice", [None, zero.outputs[0], zero.outputs[0], axis.outputs[0]])
        past.replace_all_uses_with(empty.outputs[0])
        empty.replace_input_with(0, past)
        nodes.append(empty)
    for index, node in enumerate(nodes):
        node.name = node.outputs[0].name = f"no_past{index}"
    graph.insert_before(graph[0], nodes)
    return model


def _later_step(decoder: Any, cross: Collection[str]) -> Any:
    """Returns empty tensors for the cross-attention cache, since a copy would cost time."""
    results = {each.name: each for each in decoder.graph.outputs}
    model = cutting.part(
        decoder,
        [each.name for each in decoder.graph.inputs],
        {name: names.as_past(name) for name in cross},
        {name: name for name in results if name not in cross},
    )
    for name in cross:
        sizes = [dim if isinstance(dim, int) else 0 for dim in results[name].shape]
        empty = np.zeros([0, sizes[1], 0, *sizes[3:]], results[name].dtype.numpy())
        node = ir.node("Constant", [], {"value": ir.tensor(empty)}, name=f"empty_{name}")
        node.outputs[0].name, node.outputs[0].type = name, results[name].type
        model.graph.append(node)
        model.graph.outputs.append(node.outputs[0])
    return model


def _as_branch(model: Any, name: str, outer: Mapping[str, Any]) -> Any:
    graph = model.graph
    for value in [*graph.inputs, *graph.initializers.values()]:
        if value.name in outer:
            value.replace_all_uses_with(outer[value.name])
            graph.initializers.pop(value.name, None)
    graph.inputs.clear()
    results = sorted(graph.outputs, key=lambda each: _in_optimum_order(each.name))
    graph.outputs.clear()
    graph.outputs.extend(results)
    for value in results:
        value.name = f"{value.name}_{name}"
    graph.name = name
    return graph


def _declared(value: Any, name: str) -> Any:
    shape = value.shape and value.shape.copy()
    if names.is_cross_cache(name):
        # It is empty where it comes in at the first step, and where it goes out at later ones.
        side = name.partition(".")[0].removesuffix("_key_values")
        shape[2] = f"{side}_encoder_sequence_length"
        shape[0] = "present_batch_size" if side == "present" else shape[0]
    return ir.Value(name=name, type=value.type, shape=shape)


def with_branches(decoder: Any) -> Any:
    """A decoder that computes the cross-attention cache at the first step, and then reads it.

    Each branch has the whole graph, since an If that only chose the cache would copy it.
    """
    graph = decoder.graph
    cross = {each.name: each for each in graph.outputs if names.is_cross_cache(each.name)}
    inputs = [_declared(each, each.name) for each in graph.inputs]
    inputs += [_declared(each, names.as_past(name)) for name, each in cross.items()]
    inputs.sort(key=lambda each: _in_optimum_order(each.name))
    choice = ir.val(names.BRANCH, ir.DataType.BOOL, [1])
    weights = [
        ir.Value(name=name, type=each.type, shape=each.shape, const_value=each.const_value)
        for name, each in graph.initializers.items()
        if each.const_value.size > _LARGEST_OWN_CONSTANT
    ]
    outer = {each.name: each for each in (*inputs, *weights)}
    branches = {
        "then_branch": _as_branch(_later_step(decoder, cross), "later_step", outer),
        "else_branch": _as_branch(_first_step(decoder), "first_step", outer),
    }
    outputs = [_declared(each, each.name) for each in graph.outputs]
    outputs.sort(key=lambda each: _in_optimum_order(each.name))
    node = ir.node("If", [choice], branches, outputs=outputs, name="step")
    merged = decoder.clone()
    merged.graph = ir.Graph(
        [*inputs, choice],
        outputs,
        nodes=[node],
        initializers=weights,
        opset_imports=dict(graph.opset_imports),
        name=graph.name,
    )
    return merged
