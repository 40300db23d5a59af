"""Phi-4's audio embedding, which decides in Python whether to cut its recordings into chunks.

Here every recording is cut. One that is short enough is a single chunk of its own length.
"""

from typing import Any

import torch

# The encoder attends within chunks of this many positions. No config has the number.
CHUNK = 500
_NAMES = ("audio_input_features", "audio_embed_sizes", "audio_attention_mask")


def _streaming_mask(config: Any, positions: Any) -> Any:
    """A streaming encoder sees a position's own block, and ``left_chunk`` blocks before it."""
    block = positions // config.chunk_size if config.chunk_size > 0 else positions * 0
    behind = block[:, None] - block[None, :]
    return (behind >= 0) & (behind <= config.left_chunk)


def _encode(encoder: Any, features: Any, mask: Any, counts: Any) -> Any:
    """The encoder's first ``counts`` results for each recording, end to end."""
    hidden, heard = encoder.embed(encoder.encoder_embedding(features), mask)
    recordings, length, device = hidden.shape[0], hidden.shape[1], hidden.device
    chunks = (length + CHUNK - 1) // CHUNK
    # Indexing makes no decision on the number of chunks, as a reshape would.
    rows = torch.arange(recordings * chunks, device=device)[:, None]
    within = torch.arange(torch.sym_min(length, CHUNK), device=device)
    owner = rows // chunks
    positions = (rows - owner * chunks) * CHUNK + within
    inside = positions < length
    positions = positions * inside
    hidden = hidden[owner, positions].masked_fill(~inside[..., None], 0)
    visible = _streaming_mask(encoder.config, within)[None]
    if mask is not None:
        # The feature extractor gives a single recording no mask, and the encoder then sees the
        # zeros that fill its last chunk. A file always has the input, so all ones stand for that.
        unmasked = (rows.max() < chunks) & ((~mask.bool()).long().sum() == 0)
        visible = visible & ((heard[:, 0][owner, positions] & inside) | unmasked)[:, None]
    # The model adds its mask to the scores as ones and zeros, so padding is not quite hidden.
    bias = encoder.relative_attention_bias_layer(hidden)
    bias = bias + visible[:, None].to(bias.dtype)
    for layer in encoder.encoders:
        hidden = layer(hidden, bias)
    kept = (torch.arange(length, device=device) < counts[:, None]).nonzero()
    return hidden[kept[:, 0] * chunks + kept[:, 1] // CHUNK, kept[:, 1] % CHUNK]


def embed(original: Any, module: Any, input_ids: Any, inputs_embeds: Any, **given: Any) -> Any:
    """The model has a projection for calls with an image, and another for calls without."""
    features, counts, mask = (given.pop(name, None) for name in _NAMES)
    embeds, audio = original(module, input_ids, inputs_embeds, **given), module.audio_embed
    if features is None:
        return embeds
    hidden = _encode(audio.encoder, features.to(audio.up_proj_for_speech.bias), mask, counts)
    gelu = torch.nn.functional.gelu
    tokens = torch.where(
        (input_ids == module.image_token_id).long().sum() > 0,
        audio.down_proj_for_vision_speech(gelu(audio.up_proj_for_vision_speech(hidden))),
        audio.down_proj_for_speech(gelu(audio.up_proj_for_speech(hidden))),
    )
    is_audio = (input_ids == module.audio_token_id)[..., None]
    return embeds.masked_scatter(is_audio, tokens.to(embeds.dtype))
