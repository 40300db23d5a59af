"""Unfused exports of tiny models, and what the tests of the fusions do with a graph."""

import collections
import functools

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import torch
import transformers

import onnxray
import tiny_decoders
from onnxray._fusion import FUSIONS

_ONE_LAYER = tiny_decoders.SIZES | {"num_hidden_layers": 1}
_UNGROUPED = _ONE_LAYER | {"num_key_value_heads": 4}
_DYNAMIC_ROPE = {"rope_type": "dynamic", "factor": 4.0, "rope_theta": 100.0}
_LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [7.0] * 4}
_EAGER = {"attn_implementation": "eager"}
# By name, the model type and its settings.
DECODERS = {
    "llama": ("llama", _ONE_LAYER),
    "llama-float16": ("llama", _UNGROUPED | {"dtype": "float16"}),
    "dynamic-rope": (
        "llama",
        _UNGROUPED | _EAGER | {"rope_parameters": _DYNAMIC_ROPE, "max_position_embeddings": 6},
    ),
    "gemma2": (
        "gemma2",
        _ONE_LAYER | _EAGER | {"num_hidden_layers": 2, "sliding_window": tiny_decoders.WINDOW},
    ),
    "long-rope": (
        "phi3",
        _ONE_LAYER | {"rope_parameters": _LONG_ROPE, "max_position_embeddings": 8192},
    ),
    "qwen3": ("qwen3", _ONE_LAYER),
    "phi": ("phi", _UNGROUPED),
    "cohere": ("cohere", _ONE_LAYER | {"bos_token_id": 1}),
    "gpt2": (
        "gpt2",
        {"vocab_size": 64, "n_embd": 32, "n_head": 4, "n_layer": 1, "initializer_range": 0.3}
        | {"bos_token_id": 1, "eos_token_id": None, "pad_token_id": 0},
    ),
}


def text_inputs(config, batch, past, new):
    """A step of a decoder. The first row has left padding, and the last has a hole in its mask."""
    random = np.random.default_rng(0)
    mask = np.ones((batch, past + new), np.int64)
    if past + new > 4:
        mask[0, :2] = mask[-1, -3] = 0
    feeds = {"input_ids": random.integers(3, 64, (batch, new)), "attention_mask": mask}
    feeds["position_ids"] = (mask.cumsum(1) - 1).clip(0)[:, past:]
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    for layer in range(config.num_hidden_layers):
        for part in ("key", "value"):
            cache = random.standard_normal((batch, heads, past, 8))
            feeds[f"past_key_values.{layer}.{part}"] = cache.astype(str(config.dtype)[6:])
    return feeds


@functools.cache
def _decoder(name):
    kind, settings = DECODERS[name]
    torch.manual_seed(0)
    # With tied embeddings, a random model repeats its last token whatever came before.
    common = {"dtype": "float32", "tie_word_embeddings": False}
    config = transformers.AutoConfig.for_model(kind, **common | settings)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.ndim == 1:
                parameter += torch.randn_like(parameter) / 4
    tensors = [torch.from_numpy(each) for each in text_inputs(config, 2, 3, 5).values()]
    call = dict(zip(("input_ids", "attention_mask", "position_ids"), tensors, strict=False))
    pairs = list(zip(tensors[3::2], tensors[4::2], strict=True))
    cache = tiny_decoders.cache_argument(model)
    call[cache] = transformers.DynamicCache(pairs)
    if kind == "gpt2":
        call["token_type_ids"] = None
    new, cached = {0: "batch", 1: "sequence"}, {0: "batch", 2: "past"}
    shapes = {"input_ids": new, "attention_mask": {0: "batch", 1: "total"}, "position_ids": new}
    shapes[cache] = [cached] * 2 * len(pairs)
    return model, onnxray.to_onnx(model, kwargs=call, dynamic_shapes=shapes, check=False).model


def decoder(name):
    """The PyTorch model, and a copy of its export."""
    model, exported = _decoder(name)
    return model, exported.clone()


def parse(signature, body, opset=20):
    """A model from ONNX's text format, with its shapes inferred."""
    text = f'<ir_version: 10, opset_import: ["": {opset}]> graph {signature} {{ {body} }}'
    return ir.from_proto(
        onnx.shape_inference.infer_shapes(onnx.parser.parse_model(text), True, True)
    )


def operators(model):
    return collections.Counter(node.op_type for node in model.graph)


def fuse(model, names=FUSIONS):
    """Applies fusions, checks what each promises, and returns the counts that are not 0."""
    counts, interface = {}, _interface(model)
    for name in names:
        before = ir.to_proto(model)
        if count := FUSIONS[name](model):
            counts[name] = count
            onnx.checker.check_model(ir.to_proto(model), full_check=True)
            _assert_tidy(model.graph)
        else:
            assert ir.to_proto(model) == before
        assert _interface(model) == interface
    return counts


def _interface(model):
    values = (*model.graph.inputs, *model.graph.outputs)
    return [(value.name, value.dtype, str(value.shape)) for value in values]


def _assert_tidy(graph):
    assert all(value.uses() for value in graph.initializers.values())
    for node in graph:
        named = [value for value in node.outputs if value.name]
        assert any(value.uses() or value.is_graph_output() for value in named), node
        if node.name and node.name.startswith("fused"):
            assert all(value.dtype and value.shape is not None for value in named), node


def session(model, optimized_file=None):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    if optimized_file:
        options.optimized_model_filepath = str(optimized_file)
    return onnxruntime.InferenceSession(ir.to_proto(model).SerializeToString(), options)


def assert_same_results(fused, unfused, cases, tolerance=1e-4):
    ours, theirs = session(fused), session(unfused)
    for feeds in cases:
        for got, expected in zip(ours.run(None, feeds), theirs.run(None, feeds), strict=True):
            assert got.shape == expected.shape
            if "position_ids" in feeds and got.ndim == 3:
                # Padding before a row's first token attends to nothing, and nothing reads it.
                is_text = feeds["attention_mask"].cumsum(1)[:, -got.shape[1] :] > 0
                got, expected = got[is_text], expected[is_text]
            np.testing.assert_allclose(got, expected, tolerance, tolerance, equal_nan=False)


def random_inputs(model, **sizes):
    random, feeds = np.random.default_rng(0), {}
    for value in model.graph.inputs:
        shape = [size if isinstance(size, int) else sizes[size.value] for size in value.shape]
        noise = random.standard_normal(shape)
        feeds[value.name] = noise > 0 if value.dtype.name == "BOOL" else noise.astype(np.float32)
    return feeds
