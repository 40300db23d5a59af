"""Rotary embeddings whose frequencies depend on the highest position."""

from typing import Any

import torch


def _varies(kind: Any) -> bool:
    return isinstance(kind, str) and ("dynamic" in kind or kind == "longrope")


def varying_kinds(module: Any) -> dict[str | None, str]:
    """By layer type, or under None where all layers share one."""
    kinds = vars(module).get("rope_type")
    kinds = kinds if isinstance(kinds, dict) else {None: kinds}
    return {layer_type: kind for layer_type, kind in kinds.items() if _varies(kind)}


def _frequencies(module: Any, kind: str, layer_type: str | None, positions: Any) -> Any:
    from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

    def compute(length: Any) -> Any:
        return ROPE_INIT_FUNCTIONS[kind](
            module.config, device=positions.device, seq_len=length, layer_type=layer_type
        )[0]

    length = positions.max() + 1
    parameters = module.config.rope_parameters
    parameters = parameters if layer_type is None else parameters[layer_type]
    short = getattr(
        module, f"{layer_type}_original_inv_freq" if layer_type else "original_inv_freq"
    )
    if kind == "longrope":
        limit = parameters["original_max_position_embeddings"]
        return torch.where(length > limit, compute(limit + 1), short.float())
    return torch.where(length > module.original_max_seq_len, compute(length), short.float())


def call_rotary(original: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
    """Computes the frequencies in the graph, and has the module take them as fixed ones."""
    kinds = varying_kinds(module)
    if not kinds:
        return original(module, *args, **kwargs)
    layer_type = kwargs.get("layer_type", args[2] if len(args) > 2 else None)
    positions = kwargs.get("position_ids", args[1] if len(args) > 1 else None)
    name = f"{layer_type}_inv_freq" if layer_type else "inv_freq"
    if layer_type not in kinds or positions is None or name not in module._buffers:
        return original(module, *args, **kwargs)
    saved = module.rope_type, module._buffers[name]
    # Plain assignment would be exported as a change to the buffer.
    module._buffers[name] = _frequencies(module, kinds[layer_type], layer_type, positions)
    module.rope_type = "default" if layer_type is None else {**saved[0], layer_type: "default"}
    try:
        return original(module, *args, **kwargs)
    finally:
        module.rope_type, module._buffers[name] = saved
