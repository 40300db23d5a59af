"""The recurrence of Mamba layers, which transformers runs in a Python loop over the tokens."""

from typing import Any

import torch
from torch._higher_order_ops.scan import scan


def _step(state: Any, token: tuple[Any, Any, Any]) -> tuple[Any, Any]:
    decay, added, readout = token
    state = decay * state + added
    return state, (state * readout).sum(-1)


def _detached_copy(tensor: Any) -> Any:
    """Returns a detached copy. With dynamic sizes, scan cannot trace gradients or views."""
    return tensor.detach().clone(memory_format=torch.contiguous_format)


def scan_forward(
    mixer: Any, hidden: Any, time_step: Any, into: Any, out_of: Any, gate: Any, cache: Any, **_: Any
) -> Any:
    """``hidden`` is (batch, width, tokens); ``into`` and ``out_of`` are (batch, tokens, state)."""
    rates, bias = -mixer.A_log.float().exp(), mixer.dt_proj.bias
    steps = time_step.float() if bias is None else time_step.float() + bias.float()[:, None]
    steps = torch.nn.functional.softplus(steps).permute(2, 0, 1)[..., None]
    into, out_of = (each.float().transpose(0, 1)[:, :, None] for each in (into, out_of))
    added = steps * into * hidden.float().permute(2, 0, 1)[..., None]
    state = added.new_zeros(added.shape[1:])
    if cache is not None and (past := cache.get_recurrent_state(mixer.layer_idx)) is not None:
        # transformers goes on from the cache for a single token only.
        state = torch.where(torch.full((), hidden.shape[-1]).to(past.device) == 1, past, state)
    tokens = tuple(map(_detached_copy, ((rates * steps).exp(), added, out_of)))
    state, read = scan(_step, _detached_copy(state), tokens)
    if cache is not None:
        cache.update_recurrent_state(state, mixer.layer_idx)
    result = read.permute(1, 2, 0) + hidden * mixer.D.float()[:, None]
    return result * torch.nn.functional.silu(gate)
