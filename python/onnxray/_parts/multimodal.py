"""A decoder whose text holds images or recordings, as their encoders, an embedding and a decoder.

The cuts are found in the graph, so they need no knowledge of an architecture.
"""

import itertools
from collections.abc import Collection, Mapping
from typing import Any

from . import cutting, names
from .cutting import CutError

_TOKENS = "input_ids"


def _read_by(graph: Any, readers: Collection[Any], candidates: Collection[Any]) -> list[Any]:
    """The candidates from which a value among ``readers`` is computed, in the graph's order."""
    read = {v for node in graph if node.outputs[0] in readers for v in cutting.reads(node)}
    return [v for v in cutting.values_of(graph).values() if v in read and v in candidates]


def _embedded(graph: Any, media: Collection[str]) -> Any:
    """The first tensor with the media in it that meets the cache: the first layer's residual."""
    values = cutting.values_of(graph)
    past = [each for each in graph.inputs if each.name.startswith("past_key_values")]
    late = cutting.downstream(graph, past, of_data=True)
    mixed = cutting.downstream(graph, [values[name] for name in media], of_data=True)
    mixed &= cutting.downstream(graph, [values[_TOKENS]], of_data=True)
    for value in _read_by(graph, late, mixed - late):
        if value.shape is not None and len(value.shape) == 3 and value.dtype.is_floating_point():
            return value
    raise CutError("no tensor holds the text's embeddings with the images in them")


def _before_flattening(value: Any) -> Any:
    """Writing features into the text starts by making one row of them."""
    node = value.producer()
    is_flat = node and node.op_type == "Reshape" and len(value.shape or ()) == 1
    return node.inputs[0] if is_flat and node.inputs[1].const_value is not None else value


def _features(part: Any, own: Collection[str]) -> list[str]:
    """The last tensors of a part that come from one medium's inputs alone."""
    graph = part.graph
    theirs = cutting.downstream(graph, [each for each in graph.inputs if each.name in own])
    mixed = cutting.downstream(graph, [each for each in graph.inputs if each.name not in own])
    return [_before_flattening(each).name for each in _read_by(graph, mixed, theirs - mixed)]


def _feature_name(medium: str, index: int) -> str:
    """Some models add further features in their first layers."""
    return f"{medium}_features_{index}" if index else f"{medium}_features"


def split(whole: Any, media: Mapping[str, Collection[str]]) -> dict[str, Any]:
    """``media`` has the names of the inputs for "image" and for "audio"."""
    private = [name for own in media.values() for name in own]
    embedded = _embedded(whole.graph, private).name
    text = [x.name for x in whole.graph.inputs if x.name not in (*private, _TOKENS)]
    results = {each.name: each.name for each in whole.graph.outputs}

    def later_parts(cuts: Mapping[str, str]) -> dict[str, Any]:
        return {
            names.EMBEDDING: cutting.part(whole, [_TOKENS], cuts, {embedded: names.EMBEDDED}),
            names.DECODER: cutting.part(whole, text, {embedded: names.EMBEDDED, **cuts}, results),
        }

    uncut, parts, cuts = later_parts({}), dict[str, Any](), dict[str, str]()
    for medium, own in media.items():
        found = dict.fromkeys(name for part in uncut.values() for name in _features(part, own))
        features = {name: _feature_name(medium, at) for at, name in enumerate(found)}
        if not features or not features.keys().isdisjoint(own):
            raise CutError(f"the {medium} inputs are not encoded apart from the text")
        if not features.keys() <= cutting.values_of(whole.graph).keys():
            raise CutError(f"the sizes of the {medium} inputs are needed beside their features")
        parts[names.MEDIA_ENCODERS[medium]] = cutting.part(whole, own, {}, features)
        cuts |= features
    parts |= later_parts(cuts)
    for part, name in itertools.product(parts.values(), cuts.values()):
        cutting.name_length(part, name, f"{name.partition('_')[0]}_tokens")
    return parts
