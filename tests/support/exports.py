"""Tiny Hugging Face models exported by PyTorch. As a script, writes them for bench/accuracy.py."""

import sys
import warnings
from pathlib import Path

import torch
import transformers

_SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
_SIZES |= {"intermediate_size": 48, "vocab_size": 64, "initializer_range": 0.2}
CONFIGS = {
    "llama": transformers.LlamaConfig(**_SIZES, num_key_value_heads=2, use_cache=False),
    "bert": transformers.BertConfig(**_SIZES, max_position_embeddings=32),
    "vit": transformers.ViTConfig(**_SIZES, image_size=16, patch_size=4),
    "t5": transformers.T5Config(
        vocab_size=64, d_model=32, d_kv=8, d_ff=48, num_layers=1, num_heads=4, use_cache=False
    ),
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


def export(name, dtype=torch.float32):
    """The program before decomposition, the ONNX program, and their inputs by name."""
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(
        CONFIGS[name], attn_implementation="eager" if name == "t5" else None
    )
    inputs = {"input_ids": torch.randint(50, (2, 8)), "attention_mask": torch.ones(2, 8).long()}
    inputs["attention_mask"][1, -2:] = 0
    if name == "t5":
        inputs["decoder_input_ids"] = torch.randint(50, (2, 8))
    if name in ("vit", "convnext"):
        inputs = {"pixel_values": torch.randn(2, 3, 16, 16, dtype=dtype)}
    shapes = {"inputs": {key: {0: torch.export.Dim.DYNAMIC} for key in inputs}}
    with warnings.catch_warnings(action="ignore"):
        program = torch.export.export(
            _HiddenStates(model).to(dtype).eval(), (), {"inputs": inputs}, dynamic_shapes=shapes
        )
        converted = torch.onnx.export(program, input_names=list(inputs), verbose=False)
    converted.rename_axes({converted.model.graph.inputs[0].shape[0]: "batch"})
    return program, converted, inputs


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for each in CONFIGS:
        export(each)[1].save(Path(sys.argv[1], f"{each}.onnx"))
