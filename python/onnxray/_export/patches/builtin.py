"""The patches that come with onnxray."""

from collections.abc import Callable
from typing import Any

import torch

from . import cache_state, rope
from .registry import Patch, while_exporting


def _any_module(test: Callable[[Any], Any]) -> Callable[[Any], bool]:
    def needed(model: Any) -> bool:
        owner = getattr(model, "__self__", model)
        # Nothing tells what a plain function calls.
        return not isinstance(owner, torch.nn.Module) or any(map(test, owner.modules()))

    return needed


def _any_config(*names: str) -> Callable[[Any], bool]:
    return _any_module(
        lambda m: any(vars(getattr(m, "config", None) or _any_config).get(n) for n in names)
    )


def _from_transformers(module: Any) -> bool:
    return any(kind.__module__.startswith("transformers.") for kind in type(module).__mro__)


def _batched_experts(original: Any, interface: Any, *args: Any, **kwargs: Any) -> Any:
    return interface["batched_mm"]


def _skip_check(original: Any, *args: Any, **kwargs: Any) -> None:
    pass


_MODEL_CALL = "transformers.modeling_utils:PreTrainedModel.__call__"
_has_window = _any_config("sliding_window", "attention_chunk_size")

BUILTIN = (
    Patch(
        "size_one_examples",
        "torch.export freezes a dynamic dimension whose example has size 0 or 1",
        "torch.fx.experimental._config:backed_size_oblivious",
        lambda original: True,
    ),
    Patch(
        "tensor_checks",
        "checks on a tensor's values, such as LLaVA's count of image tokens, have no ONNX form",
        "torch:_check_tensor_all_with",
        while_exporting(_skip_check),
    ),
    Patch(
        "varying_rope",
        "dynamic and long RoPE choose their frequencies in Python, by the highest position",
        "torch.nn:Module._call_impl",
        while_exporting(rope.call_rotary),
        _any_module(rope.varying_kinds),
    ),
    Patch(
        "experts",
        "the grouped kernel and the Python loop of a mixture of experts have no ONNX form",
        "transformers.integrations.moe:ExpertsInterface.get_interface",
        while_exporting(_batched_experts),
        _any_module(lambda module: hasattr(module, "_apply_gate")),
    ),
    Patch(
        "window_position",
        "a sliding-window cache forgets how many tokens went by, which shifts positions and padding",
        _MODEL_CALL,
        while_exporting(cache_state.call_with_true_length),
        _has_window,
    ),
    Patch(
        "window_mask",
        "a sliding window's mask is sized by a Python branch on whether the window is full",
        "transformers.cache_utils:DynamicSlidingWindowLayer.get_mask_sizes",
        while_exporting(cache_state.window_mask_sizes),
        _has_window,
    ),
    Patch(
        "cross_attention",
        "a decoder traced with a filled cross-attention cache never reads its encoder",
        _MODEL_CALL,
        while_exporting(cache_state.call_without_cross_cache),
        _any_config("is_encoder_decoder", "add_cross_attention"),
    ),
)
TORCH_PATCHES = ("size_one_examples", "tensor_checks")
