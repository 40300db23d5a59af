"""Writes tiny Hugging Face models, exported by PyTorch, for accuracy.py to plant faults in."""

import sys
from pathlib import Path

import torch
import transformers

_TEXT = {"vocab_size": 64, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
_CONFIGS = {
    "llama": transformers.LlamaConfig(
        **_TEXT, intermediate_size=48, num_key_value_heads=2, use_cache=False
    ),
    "bert": transformers.BertConfig(**_TEXT, intermediate_size=48, max_position_embeddings=32),
    "vit": transformers.ViTConfig(**_TEXT, intermediate_size=48, image_size=16, patch_size=4),
    "convnext": transformers.ConvNextConfig(
        num_stages=2, hidden_sizes=[8, 16], depths=[1, 1], layer_scale_init_value=0.1
    ),
}


class _HiddenStates(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, inputs):
        return self.model(**inputs).last_hidden_state


def export(name, path):
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(_CONFIGS[name])
    if name in ("llama", "bert"):
        inputs = {"input_ids": torch.randint(64, (2, 8)), "attention_mask": torch.ones(2, 8).long()}
        free = {0: "batch", 1: "sequence"}
    else:
        inputs, free = {"pixel_values": torch.randn(2, 3, 16, 16)}, {0: "batch"}
    torch.onnx.export(
        _HiddenStates(model).eval(),
        (),
        path,
        kwargs={"inputs": inputs},
        input_names=list(inputs),
        dynamic_shapes={"inputs": dict.fromkeys(inputs, free)},
        external_data=False,
        verbose=False,
    )


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for each in _CONFIGS:
        export(each, Path(sys.argv[1], f"{each}.onnx"))
