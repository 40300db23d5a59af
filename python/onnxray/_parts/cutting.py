"""Cuts a part out of an exported graph, between given tensors."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import onnx_ir as ir
from onnx_ir.passes import common

_SHAPE_READERS = ("Shape", "Size")
_SIZE_OF = "onnxray.size_of"


class CutError(Exception):
    """The graph does not fall apart at the given tensors."""


def reads(node: Any) -> list[Any]:
    """The node's inputs, and the outer values that its subgraphs read."""
    found = [value for value in node.inputs if value is not None]
    for attribute in node.attributes.values():
        if attribute.type == ir.AttributeType.GRAPH:
            inner = attribute.value
            found += [v for each in inner for v in reads(each) if v.graph is not inner]
    return found


def values_of(graph: Any) -> dict[str, Any]:
    made = [value for node in graph for value in node.outputs]
    return {value.name: value for value in (*graph.inputs, *made)}


def downstream(graph: Any, sources: Iterable[Any], of_data: bool = False) -> set[Any]:
    """The sources and all that depends on them. With ``of_data``, a shape does not."""
    found = set(sources)
    for node in graph:
        if not (of_data and node.op_type in _SHAPE_READERS) and not found.isdisjoint(reads(node)):
            found.update(node.outputs)
    return found


def _upstream(graph: Any, results: Iterable[Any]) -> set[Any]:
    found = set(results)
    for node in reversed(graph):
        if not found.isdisjoint(node.outputs):
            found.update(reads(node))
    return found


def constant(values: Sequence[int]) -> Any:
    return ir.node("Constant", [], {"value": ir.tensor(list(values), ir.DataType.INT64)})


def _size_from(dim: Any, sources: Sequence[Any]) -> Any:
    """A node that gives this size from one of the sources, or None."""
    if isinstance(dim, int):
        return constant([dim])
    for source in sources if dim.value else ():
        for axis, own in enumerate(source.shape or ()):
            if own == dim:
                return ir.node("Shape", [source], {"start": axis, "end": axis + 1})
    return None


def mark_sizes(model: Any) -> None:
    """Marks each number that torch computes and that is the size of an output's axis.

    Call it before the dimensions are renamed, while they are still torch's expressions.
    """
    axes: dict[str, list[tuple[str, int]]] = {}
    for output in model.graph.outputs:
        for axis, dim in enumerate(output.shape or ()):
            axes.setdefault(str(dim), []).append((output.name, axis))
    for node in model.graph:
        if (source := node.meta.get("node")) and source.name == node.outputs[0].name:
            size = source.meta.get("val")
            node.meta[_SIZE_OF] = axes.get(str(size), ()) if hasattr(size, "node") else ()


def _shape_from(node: Any, sources: Sequence[Any]) -> list[Any]:
    """Nodes that give a Shape's result from the sources, if they have all its sizes."""
    span = slice(node.attributes.get_int("start"), node.attributes.get_int("end"))
    sizes = [_size_from(dim, sources) for dim in (node.inputs[0].shape or [])[span]]
    if None in sizes:
        return []
    if sizes[1:]:
        sizes.append(ir.node("Concat", [each.outputs[0] for each in sizes], {"axis": 0}))
    return sizes


def _number_from(node: Any, fed: Mapping[str, Any]) -> list[Any]:
    for name, axis in node.meta.get(_SIZE_OF, ()):
        if name in fed:
            size = ir.node("Shape", [fed[name]], {"start": axis, "end": axis + 1})
            return [size, ir.node("Squeeze", size.outputs)]
    return []


def _read_own_sizes(
    graph: Any, own: Sequence[Any], fed: Mapping[str, Any], foreign: set[Any]
) -> None:
    """Export reads a size from any tensor that has it, which may belong to another part."""
    for node in [each for each in graph if each.inputs and not foreign.isdisjoint(each.inputs)]:
        is_shape, old = node.op_type == "Shape", node.outputs[0]
        nodes = _shape_from(node, [*own, *fed.values()]) if is_shape else _number_from(node, fed)
        for index, each in enumerate(nodes):
            each.name = each.outputs[0].name = f"{old.name}_size{index}"
        if nodes:
            new = nodes[-1].outputs[0]
            new.type, new.shape = old.type, old.shape
            graph.insert_before(node, nodes)
            old.replace_all_uses_with(new)


def feed(graph: Any, value: Any, name: str) -> Any:
    """Makes a new input take the place of the value."""
    if value.type is None:
        raise CutError(f"the type of {value.name} is unknown")
    new = ir.Value(name=name, type=value.type, shape=value.shape and value.shape.copy())
    graph.inputs.append(new)
    value.replace_all_uses_with(new)
    return new


def name_length(model: Any, tensor: str, name: str) -> None:
    """Names the last axis but one of an input or output, for which export has an expression."""
    for value in (*model.graph.inputs, *model.graph.outputs):
        if value.name == tensor and len(dims := list(value.shape or ())) > 1:
            dims[-2] = dims[-2] if isinstance(dims[-2], int) else name
            value.shape = ir.Shape(dims)


def prune(model: Any) -> None:
    """Removes the nodes, weights and inputs that no output needs."""
    common.RemoveUnusedNodesPass()(model)
    graph = model.graph
    for value in [each for each in graph.inputs if not each.uses() and each not in graph.outputs]:
        graph.inputs.remove(value)


def part(
    whole: Any,
    inputs: Collection[str],
    cuts: Mapping[str, str],
    outputs: Mapping[str, str],
) -> Any:
    """Returns a model that computes ``outputs``, with the ``cuts`` as inputs.

    Both map a value's name to its new one. Sizes are read from the cuts and from the named
    ``inputs`` if they can be. Any other input that is still needed stays.
    """
    model = whole.clone()
    graph, values = model.graph, values_of(model.graph)
    others = [each for each in graph.inputs if each.name not in inputs]
    earlier = _upstream(graph, [values[name] for name in cuts])
    graph.outputs.clear()
    fed = {old: feed(graph, values[old], new) for old, new in cuts.items()}
    own = [values[name] for name in inputs]
    _read_own_sizes(graph, own, fed, (earlier | downstream(graph, others)) - set(own))
    graph.outputs.extend(values[name] for name in outputs)
    prune(model)
    for old, new in outputs.items():
        values[old].name = new
    return model
