"""Linear attention token by token. transformers computes the same in a Python loop over chunks."""

import inspect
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


def _mlstm_step(
    memory: Any, norm: Any, scale: Any, query: Any, key: Any, value: Any, gates: Any, least: Any
) -> Any:
    """The memory and its normalizer are kept over ``exp(scale)``."""
    score, faded = gates[..., :1], scale + gates[..., 1:]
    highest = torch.maximum(faded, score)
    kept, key = (faded - highest).exp(), key * (score - highest).exp()
    memory, norm = (
        kept[..., None] * memory + key[..., None] * value[..., None, :],
        kept * norm + key,
    )
    weight = torch.maximum((query * norm).sum(-1, keepdim=True).abs(), (-highest).exp()) + least
    return memory, norm, highest, (query[..., None, :] @ memory).squeeze(-2) / weight


def mlstm(original: Any, backend: Any, *args: Any, **kwargs: Any) -> Any:
    """xLSTM's matrix memory. Its tensors are (batch, heads, tokens, ...)."""
    given = inspect.signature(original).bind(backend, *args, **kwargs).arguments
    if (given.get("mode") or backend.config.mode) != "inference":
        return original(backend, *args, **kwargs)
    query, key, value = (given[name].transpose(1, 2) for name in ("query", "key", "value"))
    (batch, _, heads, width), zeros = key.shape, key.new_zeros
    empty = {
        "c_initial": zeros(batch, heads, width, value.shape[-1]),
        "n_initial": zeros(batch, heads, width),
        "m_initial": zeros(batch, heads, 1),
    }
    start = [empty[name] if given.get(name) is None else given[name] for name in empty]
    forgotten = torch.nn.functional.logsigmoid(given["fgate"])
    gates = torch.stack([given["igate"], forgotten], -1).transpose(1, 2)
    tokens, least = [query * width**-0.5, key, value, gates], zeros(1).float() + backend.config.eps
    *last, read = over_tokens(_mlstm_step, start, tokens, [least])
    return read.transpose(1, 2).to(value.dtype), tuple(last)
