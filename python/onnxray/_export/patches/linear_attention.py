"""Linear attention token by token. transformers computes the same in a Python loop over chunks."""

from typing import Any

import torch

from .token_scan import over_tokens


def _delta_step(memory: Any, query: Any, key: Any, value: Any, kept: Any, rate: Any) -> Any:
    """Fades the memory, then moves what it holds under ``key`` toward ``value``."""
    memory = memory * kept
    memory = memory + key.mT * (rate * (value - key @ memory))
    return memory, (query @ memory).squeeze(-2)


def _unit(vectors: Any) -> Any:
    return vectors * (vectors.square().sum(-1, keepdim=True) + 1e-6).rsqrt()


def delta_rule(query: Any, key: Any, value: Any, g: Any, beta: Any, **options: Any) -> Any:
    """Tensors are (batch, tokens, heads, ...). ``g`` is the log decay of a head or of a channel."""
    dtype, query, key = query.dtype, query.float(), key.float()
    if options.get("use_qk_l2norm_in_kernel"):
        query, key = _unit(query), _unit(key)
    batch, _, heads, width = value.shape
    if (shared := heads // key.shape[2]) > 1:
        query, key = (each.repeat_interleave(shared, 2) for each in (query, key))
    if (memory := options.get("initial_state")) is None:
        memory = key.new_zeros(batch, heads, key.shape[-1], width)
    rows = [each.unsqueeze(-2) for each in (query * key.shape[-1] ** -0.5, key, value)]
    kept = (g if g.ndim == 4 else g[..., None]).float().exp()[..., None]
    memory, read = over_tokens(_delta_step, [memory], [*rows, kept, beta[..., None, None]])
    return read.to(dtype).contiguous(), memory if options.get("output_final_state") else None


def _fading_step(memory: Any, query: Any, key: Any, value: Any, kept: Any) -> Any:
    memory = memory * kept + key.mT * value
    return memory, (query @ memory).squeeze(-2)


def lightning(
    original: Any,
    layer: Any,
    hidden_states: Any,
    position_embeddings: Any,
    attention_mask: Any,
    cache: Any = None,
    **_: Any,
) -> Any:
    """The whole layer, whose heads each fade their memory at a fixed rate."""
    heads, width = layer.num_attention_heads, layer.head_dim
    mixed = layer.act_fn(layer.qkv_proj(hidden_states))
    if attention_mask is not None:
        mixed = mixed * attention_mask[..., None].to(mixed.dtype)
    if cache is None or (memory := cache.get_linear_cache(layer.layer_idx)) is None:
        memory = mixed.new_zeros(mixed.shape[0], heads, width, width)
    tokens = mixed.unflatten(-1, (heads, 1, 3 * width)).chunk(3, -1)
    results = over_tokens(_fading_step, [memory], tokens, [(-layer.slope_rate).exp()])
    memory, read = (each.to(mixed.dtype) for each in results)
    if cache is not None:
        cache.set_linear_cache(layer.layer_idx, memory)
    gate = layer.output_gate(hidden_states).sigmoid()
    return layer.out_proj(gate * layer.norm(read.flatten(2))), memory


def _with_term(total: Any, weight: Any, scale: Any, score: Any, value: Any) -> tuple[Any, Any, Any]:
    """Adds ``exp(score) value`` to a weighted mean whose sums are kept over ``exp(scale)``."""
    highest = torch.maximum(scale, score)
    old, new = (scale - highest).exp(), (score - highest).exp()
    return old * total + new * value, old * weight + new, highest


def _rwkv_step(
    total: Any, weight: Any, scale: Any, key: Any, value: Any, fading: Any, bonus: Any
) -> Any:
    above, below, _ = _with_term(total, weight, scale, key + bonus, value)
    return *_with_term(total, weight, scale - fading, key, value), above / below


def rwkv(
    decay: Any, bonus: Any, key: Any, value: Any, state: Any = None, return_state: bool = False
) -> Any:
    """The mean of the values so far, weighted by their keys and faded by their age."""
    zeros = key.new_zeros(key.shape[0], key.shape[2], dtype=torch.float32)
    start = state or (zeros, zeros, zeros - 1e38)
    *last, read = over_tokens(_rwkv_step, start, [key, value], [decay.exp(), bonus])
    return read.to(key.dtype), last if return_state or state else None
