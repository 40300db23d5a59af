"""A model or a part of one as text."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from ._model import load


def _listing(part: Any, kind: str) -> list[str]:
    """The lines that ``onnxray print`` has for the part, in a model that holds nothing else."""
    import onnx

    model = onnx.ModelProto()
    graph = model.graph
    graph.SetInParent()
    if kind == "GraphProto":
        graph.CopyFrom(part)
    elif kind == "AttributeProto":
        graph.node.add().attribute.append(part)
    else:
        lists = {
            "FunctionProto": model.functions,
            "NodeProto": graph.node,
            "SparseTensorProto": graph.sparse_initializer,
            "TensorProto": graph.initializer,
            "ValueInfoProto": graph.input,
        }
        if kind not in lists:
            raise TypeError(f"pretty_onnx takes a model or a part of one, not {kind}")
        lists[kind].append(part)
    return [line for line in load(model).render().splitlines()[1:] if line]


def _describe(part: Any, kind: str, with_attributes: bool) -> str:
    if kind == "NodeProto" and not with_attributes:
        bare = type(part)()
        bare.CopyFrom(part)
        bare.ClearField("attribute")
        part = bare
    text = "\n".join(_listing(part, kind))
    if kind == "AttributeProto":
        return text.removeprefix(" = (").removesuffix(")").removeprefix(")\n")
    return text if kind == "GraphProto" else re.sub(r"^(input  |weight )", "", text)


def pretty_onnx(
    onx: Any,
    with_attributes: bool = False,
    highlight: Collection[str] | None = None,
    shape_inference: bool = False,
) -> str:
    """The listing of ``onnxray print``, for a model or any of the ``onnx`` package's messages.

    A lone node shows its attributes only ``with_attributes``. Names in ``highlight`` get ``**``
    around them. ``shape_inference`` gives a model in the format ``shape``.
    """
    kind = getattr(getattr(onx, "DESCRIPTOR", None), "name", "ModelProto")
    if kind == "ModelProto":
        text = load(onx).render("shape" if shape_inference else "pretty").rstrip("\n")
    else:
        text = _describe(onx, kind, with_attributes)
    if not highlight:
        return text
    names = "|".join(map(re.escape, highlight))
    return re.sub(rf"(?<![^ (\n])({names})(?![^ ,:)\n])", r"**\1**", text)
