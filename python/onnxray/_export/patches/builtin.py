"""The patches that come with onnxray."""

import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .. import translations
from . import (
    attention,
    audio_chunks,
    audio_tokens,
    cache_state,
    exact_constants,
    experts,
    image_crops,
    image_grids,
    image_sizes,
    image_tokens,
    linear_attention,
    rope,
    shapes_by_name,
    size_builtins,
    small_sizes,
    sparse_attention,
    state_spaces,
    whole_pooling,
)
from .model_code import Swap, code_patch, functions, mentioned, methods, names_in
from .registry import Patch, while_exporting


def _any_module(test: Callable[[Any], Any]) -> Callable[[Any], bool]:
    def needed(model: Any) -> bool:
        owner = getattr(model, "__self__", model)
        # A plain function has no modules to inspect, so assume that it needs the patch.
        return not isinstance(owner, torch.nn.Module) or any(map(test, owner.modules()))

    return needed


def _setting(module: Any, name: str) -> Any:
    return getattr(getattr(module, "config", None), name, None)


def _any_config(*names: str) -> Callable[[Any], bool]:
    return _any_module(lambda module: any(_setting(module, name) for name in names))


def _has_position_bias(module: Any) -> bool:
    names = [*module._modules, *module._parameters]
    return any(re.search(r"rel(ative)?_|(position|attention|attn)_bias", name) for name in names)


def _checks_tensors(module: Any) -> bool:
    """Whether a module may check tensor values. A transformers model imports a function for it."""
    files = [kind.__module__ for kind in type(module).__mro__[:-1]]
    return any(
        hasattr(sys.modules[name], "torch_compilable_check")
        if name.startswith("transformers.models.")
        else not name.startswith(("torch.", "transformers.", "kernels.", "abc", "typing"))
        for name in files
    )


def _repeats(module: Any) -> bool:
    return any("repeat_interleave" in names_in(each) for each in vars(type(module)).values())


def _skip_check(original: Any, *args: Any, **kwargs: Any) -> None:
    pass


def _unchecked_distributions(model: Any) -> Iterator[Swap]:
    if mentioned(model) & {"distributions", "distribution", *torch.distributions.__all__}:
        yield torch.distributions.Distribution, "_validate_args", False


def _repeat_by_expanding(original: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    given = dict(zip(("repeats", "dim"), args, strict=False)) | kwargs
    if not isinstance(given.get("repeats"), torch.SymInt) or given.get("dim") is None:
        return original(tensor, *args, **kwargs)
    axis = given["dim"] % tensor.ndim
    sizes = [*tensor.shape[: axis + 1], given["repeats"], *tensor.shape[axis + 1 :]]
    return tensor.unsqueeze(axis + 1).expand(sizes).clone().flatten(axis, axis + 1)


_MODEL_CALL = "transformers.modeling_utils:PreTrainedModel.__call__"
_PHI4_EMBEDDING = (
    "transformers.models.phi4_multimodal.modeling_phi4_multimodal:"
    "Phi4MultimodalFeatureEmbedding.forward"
)
_has_window = _any_config("sliding_window", "attention_chunk_size")


BUILTIN = (
    Patch(
        "size_one_examples",
        "torch.export freezes a dynamic dimension whose example has size 0 or 1",
        "torch.export._trace:_export",
        small_sizes.when_needed,
    ),
    Patch(
        "shapes_by_name",
        "torch.export takes no string as a dimension, and no shape for what goes to **kwargs",
        "torch.export._trace:_export",
        shapes_by_name.accepted,
    ),
    Patch(
        "translations",
        "the exporter lacks some operators, and gets others wrong on some values or sizes",
        "torch.onnx._internal.exporter._registration:ONNXRegistry.from_torchlib",
        translations.added,
    ),
    Patch(
        "exact_constants",
        "onnxscript's optimizer drops the 1e-10 of log(x + 1e-10), so the file gives NaN at 0",
        "onnxscript.rewriter._matcher:SimplePatternMatcher._match_constant",
        exact_constants.matched_exactly,
    ),
    code_patch(
        "symbolic_sizes",
        "len(), int(), float() and math.sqrt() make a plain number of a dynamic size",
        size_builtins.swaps,
    ),
    code_patch(
        "whole_pooling",
        "pooling with the input's size as its kernel freezes that size",
        whole_pooling.swaps,
    ),
    Patch(
        "tensor_checks",
        "checks on a tensor's values, such as LLaVA's count of image tokens, have no ONNX form",
        "torch:_check_tensor_all_with",
        while_exporting(_skip_check),
        _any_module(_checks_tensors),
    ),
    code_patch(
        "distribution_checks",
        "torch.distributions branches on whether its arguments are valid",
        _unchecked_distributions,
    ),
    Patch(
        "attention_bias",
        "attention with a learned bias, as in T5, is traced with strides that it then loses",
        "torch.nn.functional:scaled_dot_product_attention",
        while_exporting(attention.contiguous_result),
        _any_module(_has_position_bias),
    ),
    Patch(
        "dynamic_repeats",
        "repeat_interleave by a dynamic size, as in SAM, is translated to a wrong Expand",
        "torch:Tensor.repeat_interleave",
        while_exporting(_repeat_by_expanding),
        _any_module(_repeats),
    ),
    Patch(
        "one_token_attention",
        "SDPA asks whether the query is longer than 1, which fails on an example of length 1",
        "transformers.modeling_utils:AttentionInterface._global_mapping",
        attention.for_any_length,
        _any_module(lambda module: _setting(module, "_attn_implementation") == "sdpa"),
    ),
    code_patch(
        "sparse_attention",
        "an indexer branches on its number of keys, and a query that selects none is mistranslated",
        sparse_attention.swaps,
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
        while_exporting(experts.batched),
        _any_module(lambda module: hasattr(module, "_apply_gate")),
    ),
    code_patch(
        "expert_loop",
        "a Python loop goes over the experts that tokens chose, as in DBRX and Switch",
        methods(experts.visit_all, "forward", ["greater", "nonzero", "index_add_"]),
    ),
    code_patch(
        "selective_scan",
        "Mamba and Mamba-2 layers loop or branch in Python on the number of tokens",
        functions(mamba_scan_forward=state_spaces.mamba, mamba2_scan_forward=state_spaces.mamba2),
        methods(state_spaces.mixer_calling_kernel, "forward", ["mamba_selective_scan"]),
    ),
    code_patch(
        "linear_attention",
        "the gated delta rule, RWKV and their kin loop in Python over chunks or tokens",
        functions(
            torch_chunk_gated_delta_rule=linear_attention.delta_rule,
            chunk_kimi_delta_attention=linear_attention.delta_rule,
            rwkv_linear_attention=linear_attention.rwkv,
        ),
        methods(linear_attention.lightning, "forward", ["get_linear_cache", "slope_rate"]),
        methods(linear_attention.mlstm, "forward", ["_inference_fn"]),
    ),
    code_patch(
        "image_padding",
        "a Python branch on the image's size decides whether to pad it, as in Swin and MobileNet",
        methods(image_sizes.maybe_pad, "maybe_pad"),
        methods(image_sizes.pad_for_kernel, "forward", ["compute_padding"]),
        functions(apply_tf_padding=image_sizes.pad_for_convolution),
    ),
    code_patch(
        "window_shift",
        "a Python branch on the image's size decides whether Swin shifts its windows",
        methods(image_sizes.shift_if_larger, "forward", ["set_shift_and_window_size"]),
    ),
    code_patch(
        "position_grids",
        "at the trained size of image, a Python branch skips the interpolation of positions",
        methods(image_sizes.as_when_tracing, using=["is_tracing", "interpolate"]),
    ),
    Patch(
        "image_tokens",
        "LLaVA merges image tokens through a Python list, which freezes the number of images",
        "transformers.models.llava.modeling_llava:LlavaModel.forward",
        while_exporting(image_tokens.as_one_image),
        _any_module(lambda module: any(k.__name__ == "LlavaModel" for k in type(module).__mro__)),
    ),
    code_patch(
        "image_pieces",
        "image features are split into a Python list, which freezes the number of images",
        methods(image_tokens.in_one_piece, "forward", ["get_image_features", "cat"]),
        methods(image_tokens.add_at_tokens, "_deepstack_process"),
    ),
    code_patch(
        "image_grids",
        "a vision tower like Qwen2-VL's loops in Python over its images and windows",
        methods(image_grids.call_tower, "forward", ["get_vision_position_ids"]),
    ),
    Patch(
        "image_crops",
        "Phi-4 multimodal lays out each image's crops in a Python loop",
        _PHI4_EMBEDDING,
        while_exporting(image_crops.embed),
        _any_module(lambda module: hasattr(module, "sub_img_feature_extensor")),
    ),
    Patch(
        "audio_chunks",
        "Phi-4 multimodal branches in Python on whether it has audio, and on its length",
        _PHI4_EMBEDDING,
        while_exporting(audio_chunks.embed),
        _any_module(lambda module: hasattr(module, "up_proj_for_vision_speech")),
    ),
    code_patch(
        "audio_tokens",
        "an assertion on the number of audio tokens refuses a recording that has none",
        methods(audio_tokens.with_spare_features, using=["audio_token_id", audio_tokens.CHECK]),
    ),
    Patch(
        "window_position",
        "a sliding-window cache forgets how many tokens went by, so positions and padding shift",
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
        "short_prompt",
        "a Python branch pads a first prompt that is shorter than a layer's convolution",
        "transformers.cache_utils:LinearAttentionLayer.update_conv_state",
        while_exporting(cache_state.start_from_zeros),
        _any_module(lambda module: "causal_conv1d_forward" in names_in(type(module).forward)),
    ),
    Patch(
        "compressed_cache",
        "a Python branch on two lengths decides whether a cache of groups of tokens grows",
        "transformers.cache_utils:DynamicCompressedLayer.update_compressed_states",
        while_exporting(cache_state.with_room_for_groups),
        _any_module(lambda module: "update_compressed_states" in names_in(type(module).forward)),
    ),
    Patch(
        "cross_attention",
        "a decoder traced with a filled cross-attention cache never reads its encoder",
        _MODEL_CALL,
        while_exporting(cache_state.call_without_cross_cache),
        _any_config("is_encoder_decoder", "add_cross_attention"),
    ),
)
TORCH_PATCHES = (
    "clip_bounds",
    "size_tensors",
    "size_one_examples",
    "shapes_by_name",
    "translations",
    "exact_constants",
    "symbolic_sizes",
    "whole_pooling",
    "tensor_checks",
    "distribution_checks",
    "attention_bias",
    "dynamic_repeats",
)
