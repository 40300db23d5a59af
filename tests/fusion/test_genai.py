"""onnxruntime-genai, given our config and our file, generates PyTorch's tokens."""

import json

import numpy as np
import onnx_ir as ir
import pytest
import torch

import fusing
from onnxray._fusion.genai import genai_config

genai = pytest.importorskip("onnxruntime_genai")

NEW_TOKENS = 8
PROMPTS = [[5, 9, 33, 7, 21, 40], [12, 50, 8], [61]]


def without_padding(tokens):
    return [token for token in tokens.tolist() if token]


def generate(folder, model, graph, rows, **generation):
    ir.save(graph, folder / "decoder.onnx")
    generation = model.generation_config.to_dict() | generation
    config = genai_config(graph, model.config.to_dict(), generation, "decoder.onnx")
    (folder / "genai_config.json").write_text(json.dumps(config))
    served = genai.Model(str(folder))
    parameters = genai.GeneratorParams(served)
    parameters.set_search_options(batch_size=len(rows), max_length=len(rows[0]) + NEW_TOKENS)
    generator = genai.Generator(served, parameters)
    generator.append_tokens(np.array(rows, np.int32))
    while not generator.is_done():
        generator.generate_next_token()
    return [without_padding(generator.get_sequence(at)[len(row) :]) for at, row in enumerate(rows)]


def expected(model, prompt):
    prompt = torch.tensor([prompt])
    # Without an end token, generation stops at the padding token.
    settings = {"max_new_tokens": NEW_TOKENS, "eos_token_id": model.config.pad_token_id}
    tokens = model.generate(prompt, attention_mask=torch.ones_like(prompt), **settings)
    return without_padding(tokens[0, prompt.shape[1] :])


@pytest.mark.slow("qwen3", "long-rope")
@pytest.mark.parametrize("name", ["llama", "gemma2", "qwen3", "phi", "gpt2", "long-rope"])
@pytest.mark.parametrize("fused", [False, True], ids=["unfused", "fused"])
def test_genai_generates_pytorchs_tokens(name, fused, tmp_path):
    model, graph = fusing.decoder(name)
    if fused:
        fusing.fuse(graph)
    wanted = [expected(model, prompt) for prompt in PROMPTS]
    assert len(set(wanted[0])) > 2
    assert generate(tmp_path, model, graph, PROMPTS[:1]) == wanted[:1]
    # genai pads on the right, and a sliding window would count the gap that this leaves.
    if not getattr(model.config, "sliding_window", None):
        rows = [prompt + [0] * (len(PROMPTS[0]) - len(prompt)) for prompt in PROMPTS]
        assert generate(tmp_path, model, graph, rows) == wanted


@pytest.mark.slow
def test_the_cache_is_computed_again_where_long_rope_changes_its_frequencies(tmp_path):
    model, graph = fusing.decoder("long-rope")
    fusing.fuse(graph)
    length = model.config.original_max_position_embeddings - 2
    prompt = np.random.default_rng(0).integers(3, 64, length).tolist()
    assert generate(tmp_path, model, graph, [prompt]) == [expected(model, prompt)]


def test_generation_stops_at_the_generation_configs_end_token(tmp_path):
    model, graph = fusing.decoder("llama")
    wanted = expected(model, PROMPTS[0])
    [tokens] = generate(tmp_path, model, graph, PROMPTS[:1], eos_token_id=[1000, wanted[3]])
    assert tokens == wanted[: wanted.index(wanted[3])]


def _add_input(graph):
    graph.inputs.append(ir.val("pixel_values", ir.DataType.FLOAT, ["batch", 3]))


def _rename_cache(graph):
    graph.inputs[3].name = "past_key_values.0.conv_state"


def _reshape(at, shape):
    def change(graph):
        graph.inputs[at].shape = ir.Shape(shape)

    return change


@pytest.mark.parametrize(
    "change",
    [
        _add_input,
        _rename_cache,
        _reshape(2, [3, "batch", "sequence"]),
        _reshape(4, ["batch", 1, "past", 8]),
        _reshape(4, ["batch", 2, 16, 8]),
    ],
    ids=["other input", "state", "positions in a grid", "other heads", "static cache"],
)
def test_a_model_that_genai_cannot_serve_gets_no_config(change):
    model, graph = fusing.decoder("llama")
    assert genai_config(graph, model.config.to_dict(), {}, "model.onnx")
    change(graph.graph)
    assert genai_config(graph, model.config.to_dict(), {}, "model.onnx") is None
