"""The fusions on what the exporter really writes."""

import itertools
import os
import subprocess
import sys

import numpy as np
import onnx_ir as ir
import pytest
import torch
import transformers

import fusing
import onnxray
import tiny_decoders
from onnxray._fusion import FUSIONS

# Batch, past and new tokens. GroupQueryAttention would refuse the last.
STEPS = [(1, 0, 1), (1, 0, 9), (3, 0, 7), (1, 12, 1), (3, 12, 1), (1, 5, 4), (3, 5, 4)]
_RMS = {"residual norms": 2, "norms": 1, "rotary embeddings": 2}
COUNTS = {
    "llama": _RMS | {"grouped attention": 1, "projections": 1},
    "llama-float16": _RMS | {"attention": 1},
    "dynamic-rope": _RMS | {"attention": 1},
    "gemma2": {"residual norms": 4, "norms": 5, "rotary embeddings": 4}
    | {"grouped heads": 4, "projections": 2},
    "qwen3": _RMS | {"norms": 3, "grouped attention": 1},
    "phi": {"rotary embeddings": 2, "attention": 1},
    "cohere": {"norms": 2, "rotary embeddings": 2, "grouped attention": 1, "projections": 1},
    "gpt2": {"attention": 1},
}


def steps(model):
    return [fusing.text_inputs(model.config, *sizes) for sizes in STEPS]


@pytest.mark.slow("qwen3", "float16")
@pytest.mark.parametrize("name", COUNTS)
def test_a_fused_decoder_gives_the_same_logits_and_cache(name):
    model, unfused = fusing.decoder(name)
    fused = unfused.clone()
    assert fusing.fuse(fused) == COUNTS[name]
    assert not fusing.operators(fused).keys() & {"Neg", "IsNaN"}
    fusing.assert_same_results(fused, unfused, steps(model), 2e-2 if "16" in name else 1e-4)
    assert fusing.fuse(fused) == {}


@pytest.mark.parametrize("name", ["llama", "dynamic-rope"])
def test_any_subset_of_the_fusions_works(name):
    model, unfused = fusing.decoder(name)
    for size in range(1, len(COUNTS[name])):
        for subset in itertools.combinations([key for key in FUSIONS if key in COUNTS[name]], size):
            fused = unfused.clone()
            # Projections are packed only where the rotation after them is one node.
            assert set(subset) - {"projections"} <= set(fusing.fuse(fused, subset))
            fusing.assert_same_results(fused, unfused, steps(model)[-1:])


def test_fused_nodes_keep_their_source_lines():
    _, fused = fusing.decoder("dynamic-rope")
    fusing.fuse(fused)
    added = [node for node in fused.graph if node.domain]
    assert len(added) == 5
    assert all(
        "modeling_llama" in node.metadata_props["pkg.torch.onnx.stack_trace"] for node in added
    )


def test_onnx_runtime_makes_one_kernel_of_a_lone_norm(tmp_path):
    _, model = fusing.decoder("llama")
    assert fusing.fuse(model, ["norms"]) == {"norms": 3}
    fusing.session(model, tmp_path / "optimized.onnx")
    assert "ReduceMean" not in fusing.operators(ir.load(tmp_path / "optimized.onnx"))


_RUN = """
import sys, numpy, onnxruntime
assert onnxruntime.__version__.startswith("1.26")
session = onnxruntime.InferenceSession(sys.argv[1] + "/model.onnx")
numpy.save(sys.argv[1] + "/logits", session.run(None, dict(numpy.load(sys.argv[1] + "/in.npz")))[0])
"""


@pytest.mark.parametrize("name", ["cohere", "phi", "dynamic-rope"])
def test_an_older_runtime_agrees(name, older_runtime, tmp_path):
    model, graph = fusing.decoder(name)
    feeds = steps(model)[-1]
    expected = fusing.session(graph).run(None, feeds)[0]
    fusing.fuse(graph)
    ir.save(graph, tmp_path / "model.onnx")
    np.savez(tmp_path / "in.npz", **feeds)
    environment = os.environ | {"PYTHONPATH": str(older_runtime.parent)}
    subprocess.run([sys.executable, "-c", _RUN, tmp_path], env=environment, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "logits.npy"), expected, atol=1e-4)


def test_an_encoder_decoder_with_a_learned_bias_agrees_with_pytorch():
    torch.manual_seed(0)
    sizes = {"vocab_size": 64, "d_model": 32, "d_kv": 8, "d_ff": 48, "num_heads": 4}
    config = transformers.T5Config(num_layers=1, use_cache=False, **sizes)
    model = transformers.T5ForConditionalGeneration(config).eval()

    def call(batch, source, target):
        mask = torch.ones(batch, source, dtype=torch.int64)
        mask[0, -2:] = 0
        tokens = {"input_ids": tiny_decoders.tokens(batch, source), "attention_mask": mask}
        return tokens | {"decoder_input_ids": tiny_decoders.tokens(batch, target)}

    shapes = {key: {0: "batch", 1: "source"} for key in ("input_ids", "attention_mask")}
    shapes["decoder_input_ids"] = {0: "batch", 1: "target"}
    example = call(2, 7, 5) | {"decoder_attention_mask": None}
    graph = onnxray.to_onnx(model, kwargs=example, dynamic_shapes=shapes, check=False).model
    assert fusing.fuse(graph) == {"residual norms": 5, "norms": 2, "attention": 3}
    for inputs in call(3, 9, 1), call(1, 4, 11):
        feeds = {name: tensor.numpy() for name, tensor in inputs.items()}
        logits = fusing.session(graph).run(None, feeds)[0]
        np.testing.assert_allclose(logits, model(**inputs).logits.detach(), atol=1e-4)
