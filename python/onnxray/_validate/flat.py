"""A model with plain tensors in and out, for exporters that cannot look inside a cache."""

from typing import Any

import torch

from .._export import leaves
from .._export.eager import Call, Reference


class Flat(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, reference: Reference, example: Call) -> None:
        super().__init__()
        self.model, self._select, self._example = reference.model, reference.select, example
        self._paths = list(leaves.tensors(example))
        self.eval()

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        call = leaves.replaced(self._example, dict(zip(self._paths, tensors, strict=True)))
        return tuple(leaves.tensors(self._select(self.model(**call))).values())


class StrictDecoder(torch.nn.Module):  # type: ignore[misc]
    """A decoder in Python that strict export can follow. Its cache holds only keys and values."""

    def __init__(self, model: Any, example: Call) -> None:
        from transformers import DynamicCache, EncoderDecoderCache

        super().__init__()
        *self._names, self._cache_name = map(str, example)
        paired = isinstance(example[self._cache_name], EncoderDecoderCache)
        self.model, self._plain, self._paired = model, DynamicCache, paired and EncoderDecoderCache
        self.eval()

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        cache, past = self._plain(), tensors[len(self._names) :]
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        given = {name: tensors[at] for at, name in enumerate(self._names)}
        given[self._cache_name] = self._paired(cache, self._plain()) if self._paired else cache
        result, layers, encoded = self.model(**given), list(cache.layers), []
        if self._paired:
            layers += given[self._cache_name].cross_attention_cache.layers
            encoded = [result.encoder_last_hidden_state]
        return result.logits, *[half for x in layers for half in (x.keys, x.values)], *encoded
