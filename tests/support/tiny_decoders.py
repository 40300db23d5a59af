"""Tiny random models for the tests of shapes, caches and to_onnx."""

import inspect

import torch
import transformers

SIZES = {
    "vocab_size": 64,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "initializer_range": 0.3,
    "pad_token_id": 0,
    "eos_token_id": None,
}
WINDOW = 4


def llama():
    torch.manual_seed(0)
    config = transformers.LlamaConfig(num_hidden_layers=1, **SIZES)
    return transformers.LlamaForCausalLM(config).eval()


def gemma2():
    """One sliding layer and one full layer."""
    torch.manual_seed(0)
    config = transformers.Gemma2Config(num_hidden_layers=2, sliding_window=WINDOW, **SIZES)
    return transformers.Gemma2ForCausalLM(config).eval()


def bart():
    torch.manual_seed(0)
    halves = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    sizes = {f"{side}_{k}": v for side in ("encoder", "decoder") for k, v in halves.items()}
    config = transformers.BartConfig(vocab_size=64, d_model=16, init_std=0.3, **sizes)
    return transformers.BartForConditionalGeneration(config).eval()


def tokens(batch, length):
    return torch.randint(3, 64, (batch, length), generator=torch.Generator().manual_seed(length))


def pairs(layers=2, batch=2, length=3):
    return [tuple(torch.randn(batch, 2, length, 8) for _ in "kv") for _ in range(layers)]


def cache_argument(model):
    """transformers renamed it."""
    return "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
