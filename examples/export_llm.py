"""Exports a tiny language model from the calls that generate() makes, and decodes with it."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM

import onnxray

torch.manual_seed(0)
config = LlamaConfig(
    vocab_size=100,
    hidden_size=32,
    intermediate_size=64,
    num_hidden_layers=2,
    num_attention_heads=4,
    initializer_range=0.3,
    pad_token_id=0,
)
model = LlamaForCausalLM(config).eval()
prompts = torch.tensor([[0, 0, 15, 27, 9], [31, 4, 15, 92, 65]])
mask = (prompts != 0).long()

observer = onnxray.InputObserver()
with observer(model):
    expected = model.generate(prompts, attention_mask=mask, max_new_tokens=8, do_sample=False)

onnxray.to_onnx(
    model,
    kwargs=observer.infer_arguments(),
    dynamic_shapes=observer.infer_dynamic_shapes(set_batch_dimension_for=True),
    filename="llm.onnx",
)
for row in observer.check_discrepancies("llm.onnx"):
    print(f"call {row['index']}: {row['verdict']}")

tokens = onnxray.onnx_generate("llm.onnx", prompts, mask, max_new_tokens=8, pad_token_id=0)
print("same tokens as PyTorch:", torch.equal(tokens, expected))
