"""The recurrences of Mamba and Mamba-2: ``state = exp(dt A) state + dt B x``, read out by ``C``.

transformers has a kernel for a single token that follows a cache, and another for the rest. Where
the two differ, the file tells by the number of tokens.
"""

import inspect
import sys
from typing import Any

import torch
from torch.nn import functional

from .registry import swapped
from .token_scan import is_one, over_tokens


def _step(state: Any, dt: Any, x: Any, into: Any, out_of: Any, rates: Any) -> tuple[Any, Any]:
    state = (dt * rates).exp() * state + (dt * x) * into
    return state, (state @ out_of).squeeze(-1)


def _selective_scan(
    past: Any, x: Any, dt: Any, rates: Any, into: Any, out_of: Any, skip: Any, gate: Any, bias: Any
) -> tuple[Any, Any]:
    """``x`` is (batch, width, tokens); ``into`` and ``out_of`` are (batch, tokens, state)."""
    dt = functional.softplus(dt.float() if bias is None else dt.float() + bias.float()[:, None])
    state = dt.new_zeros(x.shape[0], *rates.shape)
    if past is not None:
        # For several tokens, transformers drops the cached state.
        state = torch.where(is_one(x.shape[-1], past), past, state)
    tokens = [each.transpose(1, 2)[..., None] for each in (dt, x)]
    tokens += [into[:, :, None], out_of[..., None]]
    state, read = over_tokens(_step, [state], tokens, [rates])
    return (read.transpose(1, 2) + x * skip.float()[:, None]) * functional.silu(gate), state


def _past(mixer: Any, cache: Any) -> Any:
    return None if cache is None else cache.get_recurrent_state(mixer.layer_idx)


def mamba(
    mixer: Any, x: Any, dt: Any, into: Any, out_of: Any, gate: Any, cache: Any, **_: Any
) -> Any:
    rates, past = -mixer.A_log.float().exp(), _past(mixer, cache)
    result, state = _selective_scan(
        past, x, dt, rates, into, out_of, mixer.D, gate, mixer.dt_proj.bias
    )
    if cache is not None:
        cache.update_recurrent_state(state, mixer.layer_idx)
    return result


def mixer_calling_kernel(original: Any, mixer: Any, *args: Any, **kwargs: Any) -> Any:
    """For a mixer that calls the kernel itself: once, or once for each head of its state."""
    given = inspect.signature(original).bind(mixer, *args, **kwargs).arguments
    past = _past(mixer, given.get("cache", kwargs.get("cache_params")))
    pasts = list(past.unbind(1)) if past is not None and past.ndim == 4 else [past]

    def kernel(x: Any, dt: Any, rates: Any, into: Any, out_of: Any, **options: Any) -> Any:
        pasts.append(pasts.pop(0))
        rest = into.mT, out_of.mT, options["D"], options["z"], options["delta_bias"]
        result, state = _selective_scan(pasts[-1], x, dt, rates, *rest)
        return (result, state) if options["return_last_state"] else result

    with swapped(sys.modules[original.__module__], "mamba_selective_scan", kernel):
        return original(mixer, *args, **kwargs)


def mamba2(mixer: Any, x: Any, into: Any, out_of: Any, dt: Any, cache: Any, **_: Any) -> Any:
    """Each tensor is (batch, tokens, width). Heads share ``into`` and ``out_of`` in groups."""
    heads, groups, size = mixer.num_heads, mixer.n_groups, mixer.ssm_state_size
    free = functional.softplus(dt + mixer.dt_bias.to(dt.dtype))
    dt, state = free.clamp(*mixer.time_step_limit), _past(mixer, cache)
    if state is None:
        state = x.new_zeros(x.shape[0], heads, mixer.head_dim, size)
    else:
        # The single token's kernel does not limit its step. The convolution has counted the token.
        follows = cache.layers[mixer.layer_idx].cumulative_length_linear > 1
        dt = torch.where(is_one(x.shape[1], dt) & follows, free, dt)
    x, grouped = x.unflatten(-1, (heads, -1)).float(), (groups, heads // groups)
    tokens = [
        dt.unflatten(2, (*grouped, 1, 1)),
        x.unflatten(2, grouped)[..., None],
        into.unflatten(2, (groups, 1, 1, size)),
        out_of.unflatten(2, (groups, 1, size, 1)),
    ]
    rates = -mixer.A_log.float().exp().view(*grouped, 1, 1)
    state, read = over_tokens(_step, [state.unflatten(1, grouped)], tokens, [rates])
    if cache is not None:
        cache.update_recurrent_state(state.flatten(1, 2), mixer.layer_idx)
    return (read.flatten(2, 3) + x * mixer.D[:, None]).flatten(2)
