"""A decoder with its cache as flat tensors, and the inputs that test its export."""

import dataclasses
from typing import Any

import torch
import transformers

_MASKED_POSITIONS = 2


@dataclasses.dataclass(frozen=True)
class InputSet:
    name: str
    batch: int
    past: int
    sequence: int
    padded: bool = False


# Export freezes a size of 0 or 1, and takes equal sizes to be one dimension.
EXAMPLE = InputSet("example", 2, 5, 3)
INPUT_SETS = (
    EXAMPLE,
    InputSet("first_step", 1, 0, 7),
    InputSet("next_token", 1, 7, 1),
    InputSet("left_padded", 3, 6, 4, padded=True),
    InputSet("long", 2, 21, 11),
)


class FlatDecoder(torch.nn.Module):  # type: ignore[misc]
    """Takes and returns each layer's keys and values in turn, as optimum's decoders do."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        # Under their own names, so that the file's metadata has the model's module paths.
        for name, child in model.named_children():
            self.add_module(name, child)
        self.call = model.forward
        self.config = model.config
        self.eval()

    def forward(
        self, input_ids: Any, attention_mask: Any, position_ids: Any, past: list[Any]
    ) -> tuple[Any, ...]:
        # Made without the config, it keeps every position even in sliding-window layers, whose
        # offsets an export would otherwise rebuild wrongly from a shortened cache.
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = self.call(
            input_ids=input_ids,
            attention_mask=attention_mask,
            position_ids=position_ids,
            past_key_values=cache,
            use_cache=True,
        )
        return result.logits, *(
            tensor for layer in cache.layers for tensor in (layer.keys, layer.values)
        )

    def make_inputs(self, shape: InputSet) -> tuple[Any, Any, Any, list[Any]]:
        """The cache is the model's own, from a first step over the past tokens."""
        total = shape.past + shape.sequence
        ids = torch.randint(self.config.vocab_size, (shape.batch, total))
        mask = torch.ones_like(ids)
        if shape.padded:
            mask[-1, :_MASKED_POSITIONS] = 0
        positions = (mask.cumsum(-1) - 1).clamp(min=0)
        filled = max(shape.past, 1)
        _, *cache = self(ids[:, :filled], mask[:, :filled], positions[:, :filled], [])
        past = [tensor[:, :, : shape.past].contiguous() for tensor in cache]
        return (
            ids[:, shape.past :].contiguous(),
            mask,
            positions[:, shape.past :].contiguous(),
            past,
        )


def interface(cache_size: int) -> dict[str, Any]:
    """The arguments of torch.onnx.export that name the inputs and outputs and free their sizes."""
    parts = [f"{index // 2}.{'value' if index % 2 else 'key'}" for index in range(cache_size)]
    tokens = {0: "batch", 1: "sequence"}
    return {
        "input_names": [
            "input_ids",
            "attention_mask",
            "position_ids",
            *(f"past_key_values.{part}" for part in parts),
        ],
        "output_names": ["logits", *(f"present.{part}" for part in parts)],
        "dynamic_shapes": (
            tokens,
            {0: "batch", 1: "total"},
            tokens,
            [{0: "batch", 2: "past"}] * cache_size,
        ),
    }
