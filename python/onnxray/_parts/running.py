"""Runs a model's files together, one step of decoding at a time."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._inspect import info
from .._model import Model
from .._native import Error
from . import names

_TYPES = {"float": "float32", "double": "float64"}
# One dimension of a shape, whose name may be an expression such as Max(1, s0).
_DIMENSION = re.compile(r"(?:\([^()]*\)|[^,])+")


class Declared(NamedTuple):
    """An input or an output, as an InferenceSession describes it."""

    name: str
    type: str
    shape: list[int | str]


def declared(model: Model, side: str) -> list[Declared]:
    found = []
    for each in info(model).to_dict()[side]:
        dtype, _, shape = each["type"].removesuffix("]").partition("[")
        sizes = [int(x) if x.isdecimal() else x for x in _DIMENSION.findall(shape)]
        found.append(Declared(each["name"], dtype, sizes))
    return found


def inputs_of(model: Model) -> dict[str, Declared]:
    return {each.name: each for each in declared(model, "inputs")}


def dtype_of(tensor: Declared) -> Any:
    name = tensor.type.removeprefix("tensor(").removesuffix(")")
    return np.dtype(_TYPES.get(name, name))


def empty_cache(tensor: Declared, batch: int) -> Any:
    sizes = [size if isinstance(size, int) else None for size in tensor.shape]
    sizes[:1] = [batch] if sizes[:1] == [None] else sizes[:1]
    if sizes.count(None) > 1:
        raise Error(f"only the batch and length of {tensor.name} may be dynamic: {tensor.shape}")
    return np.zeros([size or 0 for size in sizes], dtype_of(tensor))


class Part(NamedTuple):
    inputs: Mapping[str, Declared]
    run: Callable[[dict[str, Any]], Mapping[str, Any]]

    def __call__(self, known: Mapping[str, Any]) -> dict[str, Any]:
        if missing := [name for name in self.inputs if name not in known]:
            raise Error(f"the model also needs the input {missing[0]!r}")
        return dict(self.run({name: known[name] for name in self.inputs}))


class EncoderDecoder:
    """The decoding of one source. The first step runs the encoder.

    ``feeds`` go by the whole model's names: ``decoder_input_ids``, with the encoder's inputs at the
    first step, and the decoder's own cache at later ones.
    """

    def __init__(self, parts: Mapping[str, Part]) -> None:
        self._encoder, self._decoder = parts[names.ENCODER], parts[names.MERGED_DECODER]
        # The encoder's result and the cross-attention cache, under the whole model's names.
        self._kept: dict[str, Any] = {}
        self._source: Mapping[str, Any] = {}

    def step(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        is_first, decoder = not self._kept, self._decoder
        if is_first:
            self._kept = {names.ENCODER_OUTPUT: self._encoder(feeds)[names.ENCODED]}
            self._source = feeds
        given = {**self._source, **feeds, names.ENCODED: self._kept[names.ENCODER_OUTPUT]}
        given |= {new: given[old] for old, new in names.IN_DECODER.items() if old in given}
        given |= {names.as_past(name): value for name, value in self._kept.items()}
        if is_first:
            past = [x for x in decoder.inputs.values() if x.name.startswith("past_key_values")]
            given |= {each.name: empty_cache(each, len(given["input_ids"])) for each in past}
        results = decoder(given | {names.BRANCH: np.array([not is_first])})
        if is_first:
            self._kept |= {name: x for name, x in results.items() if names.is_cross_cache(name)}
        return results | self._kept


def multimodal_step(parts: Mapping[str, Part], feeds: Mapping[str, Any]) -> dict[str, Any]:
    """Runs an encoder only if ``feeds`` has an input of it. Otherwise its features are zeros."""
    known, wanted = dict(feeds), {**parts[names.EMBEDDING].inputs, **parts[names.DECODER].inputs}
    for medium, file in names.MEDIA_ENCODERS.items():
        if file in parts and not feeds.keys().isdisjoint(parts[file].inputs):
            known |= parts[file](feeds)
            continue
        for tensor in wanted.values():
            if tensor.name.startswith(f"{medium}_features"):
                sizes = [size if isinstance(size, int) else 1 for size in tensor.shape]
                known[tensor.name] = np.zeros(sizes, dtype_of(tensor))
    return parts[names.DECODER](known | parts[names.EMBEDDING](known))
