import copy
import subprocess
import sys

import pytest
import torch
import torch.utils._pytree as pytree
import transformers

import onnxray
from tiny_decoders import WINDOW, cache_argument, gemma2, pairs, tokens

DYNAMIC = torch.export.Dim.DYNAMIC
CACHES = {
    "dynamic": lambda: onnxray.make_dynamic_cache(pairs()),
    "empty": lambda: onnxray.make_dynamic_cache(pairs(length=0)),
    "static": lambda: onnxray.make_static_cache(pairs(), max_cache_len=7),
    "sliding": lambda: onnxray.make_sliding_window_cache(pairs()),
    "past the window": lambda: onnxray.make_sliding_window_cache(pairs(length=9), 4),
    "hybrid": lambda: onnxray.make_hybrid_cache(pairs(length=9), sliding_window=4),
    "mixed": lambda: onnxray.make_dynamic_cache(
        pairs(3),
        ["StaticLayer", "DynamicLayer", "StaticSlidingWindowLayer"],
        [{"max_cache_len": 6}, {}, {"max_cache_len": 9, "sliding_window": 5}],
    ),
    "encoder-decoder": lambda: onnxray.make_encoder_decoder_cache(
        onnxray.make_dynamic_cache(pairs()), onnxray.make_dynamic_cache(pairs(length=5))
    ),
}


def layers(cache):
    if isinstance(cache, transformers.EncoderDecoderCache):
        return cache.self_attention_cache.layers + cache.cross_attention_cache.layers
    return cache.layers


def assert_same(got, expected):
    assert type(got) is type(expected)
    assert getattr(got, "is_updated", None) == getattr(expected, "is_updated", None)
    for ours, theirs in zip(layers(got), layers(expected), strict=True):
        assert type(ours) is type(theirs)
        assert vars(ours).keys() == vars(theirs).keys()
        for name, value in vars(theirs).items():
            if any(torch.is_tensor(leaf) for leaf in pytree.tree_leaves(value)):
                found = pytree.tree_leaves(vars(ours)[name])
                for left, right in zip(found, pytree.tree_leaves(value), strict=True):
                    assert left is right or torch.equal(left, right), name
            else:
                assert vars(ours)[name] == value, name


class Append(torch.nn.Module):
    def forward(self, cache, token):
        for layer in layers(cache):
            layer.update(token, token * 2)
        return cache


@pytest.mark.parametrize("kind", CACHES)
def test_flattening_and_saving_keep_everything(kind, tmp_path):
    cache = CACHES[kind]()
    leaves, spec = pytree.tree_flatten(cache)
    spec = pytree.treespec_loads(pytree.treespec_dumps(spec))
    assert_same(pytree.tree_unflatten(leaves, spec), cache)
    torch.save(cache, tmp_path / "cache.pt")
    assert_same(torch.load(tmp_path / "cache.pt", weights_only=True), cache)


@pytest.mark.parametrize("kind", CACHES)
def test_a_saved_program_updates_a_cache_as_transformers_does(kind, tmp_path):
    cache, token = CACHES[kind](), torch.randn(2, 2, 1, 8)
    program = torch.export.export(Append(), (copy.deepcopy(cache), token))
    torch.export.save(program, tmp_path / "program.pt2")
    got = torch.export.load(tmp_path / "program.pt2").module()(copy.deepcopy(cache), token)
    assert_same(got, Append()(cache, token))


@pytest.mark.slow
def test_a_fresh_process_loads_programs_and_inputs(tmp_path):
    inputs = CACHES["hybrid"](), torch.randn(2, 2, 1, 8)
    torch.save(inputs, tmp_path / "inputs.pt")
    torch.export.save(torch.export.export(Append(), inputs), tmp_path / "program.pt2")
    script = (
        "import onnxray, torch; onnxray.register_flattening_functions();"
        "inputs = torch.load('inputs.pt', weights_only=True);"
        "print(torch.export.load('program.pt2').module()(*inputs).get_seq_length())"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.stdout.strip() == b"10", done.stderr.decode()


def test_an_exported_sliding_window_is_right_on_both_sides_of_the_window():
    onnxray.register_flattening_functions()
    model = gemma2()
    name = cache_argument(model)

    def step(past, length):
        mask = torch.ones(2, past + length, dtype=torch.long)
        mask[0, 0] = 0
        cache = model(tokens(2, past), mask[:, :past])[1]
        return {"input_ids": tokens(2, length), "attention_mask": mask, name: cache}

    shapes = {"input_ids": {1: DYNAMIC}, "attention_mask": {1: DYNAMIC}}
    shapes[name] = [{2: DYNAMIC}] * 4
    with torch.no_grad():
        program = torch.export.export(model, (), step(WINDOW + 1, 2), dynamic_shapes=shapes)
        for past in (2, WINDOW, 3 * WINDOW):
            got, expected = program.module()(**step(past, 3)), model(**step(past, 3))
            assert onnxray.max_diff(expected, got)["abs"] < 1e-4


def test_recurrent_layers_beside_attention():
    onnxray.register_flattening_functions()
    config = transformers.Lfm2Config(
        vocab_size=64,
        hidden_size=32,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=2,
        layer_types=["conv", "full_attention"],
    )
    with torch.no_grad():
        cache = transformers.Lfm2ForCausalLM(config).eval()(tokens(2, 5)).past_key_values
    assert_same(pytree.tree_map_only(torch.Tensor, torch.clone, cache), cache)


def test_mistakes_get_one_line():
    with pytest.raises(ValueError, match="layer 0 must be a key and a value"):
        onnxray.make_dynamic_cache([(torch.ones(2), torch.ones(2))])
    with pytest.raises(ValueError, match="3 tokens do not fit"):
        onnxray.make_static_cache(pairs(), max_cache_len=2)
    with pytest.raises(ValueError, match="'Nothing' is not one of"):
        onnxray.make_dynamic_cache(pairs(), "Nothing")


def test_the_kinds_of_layers_can_be_given():
    kinds = ["DynamicLayer", "DynamicSlidingWindowLayer"]
    hybrid = onnxray.make_hybrid_cache(pairs(2, length=9), sliding_window=4, cls_layers=kinds)
    assert [layer.keys.shape[2] for layer in hybrid.layers] == [9, 3]
    kinds = ["StaticSlidingWindowLayer", "StaticLayer"]
    static = onnxray.make_static_cache(pairs(2), max_cache_len=7, cls_layers=kinds)
    assert [type(layer).__name__ for layer in static.layers] == kinds
