"""onnx-diagnostic's names for handling values and running ONNX models.

The expected strings and counts are what onnx-diagnostic 0.9.3 gave for the same calls.
"""

import copy
import json
import subprocess
import sys

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
import torch

import onnxray
import tiny_decoders
from command import ROOT
from onnxray._compatibility import NAMES

EVALUATORS = ["ExtendedReferenceEvaluator", "OnnxruntimeEvaluator", "TorchOnnxEvaluator"]
HEADER = '<ir_version: 10, opset_import: ["": 18]>'
A = np.arange(1, 7, dtype=np.float32)
B = A + np.array([0, 0.00005, 0.05, 0.5, 2, 200], np.float32)
ONES = torch.ones(2, 3)


def parse(text):
    return onnx.parser.parse_model(f"{HEADER} {text}")


def one_minus():
    return parse(
        "g (float[2,3] x) => (float[2,3] y) <float[2,3] w = {1,1,1,1,1,1}>"
        "{ n = Neg(x) y = Add(n, w) }"
    )


def same(one, other):
    return onnxray.max_diff(one, other)["abs"] == 0


def test_the_manual_has_every_name():
    manual = (ROOT / "docs/migrating.md").read_text()
    assert [name for name in NAMES if f"`{name}`" not in manual] == []


def test_the_names_for_arrays_work_without_torch():
    script = """
import sys
sys.modules["torch"] = None
import onnxray
assert "numpy" not in sys.modules
import numpy as np
x = np.ones(2, "f")
assert onnxray.make_feeds(["a"], onnxray.torch_deepcopy(onnxray.flatten_object([[x]])))["a"].all()
assert onnxray.ReportResultComparison({"x": x}).report({"y": x})
assert onnxray.onnx_dtype_name(onnxray.from_array_extended(x).data_type) == "FLOAT"
assert onnxray.CacheKeyValue([x, x]).n_layers == 1
onnxray.onnx_generate_with_genai, onnxray.investigate_onnxruntime_issue
try:
    onnxray.use_dyn_not_str
except ImportError as error:
    print(error)
"""
    said = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert said.startswith("use_dyn_not_str needs torch")


def test_max_diff_counts_the_differences_beyond_thresholds():
    counts = onnxray.max_diff(A, torch.from_numpy(B), hist=True)["rep"]
    assert list(counts) == [f">{x}" for x in (0.0, 0.0001, 0.001, 0.01, 0.1, 1.0, 10.0, 100.0)]
    assert list(counts.values()) == [5, 4, 4, 4, 3, 2, 1, 1]
    assert onnxray.max_diff([A, A], [B, A + 1], hist=[0.1, 1])["rep"] == {">0.1": 9, ">1": 2}
    assert "rep" not in onnxray.max_diff(A, B) | onnxray.max_diff(A, A[:2], hist=True)


def test_max_diff_takes_a_range_of_tensors_and_skips_none():
    expected, got = [A, A, A], [B, A + 1, A]
    ranges = {}, {"begin": 1}, {"begin": 2}, {"begin": 1, "end": 2}
    found = [onnxray.max_diff(expected, got, **each) for each in ranges]
    assert [(each["abs"], each["n"]) for each in found] == [(200, 18), (1, 12), (0, 6), (1, 6)]
    assert onnxray.max_diff([A, A], [A, None])["abs"] == np.inf
    assert onnxray.max_diff([A, A], [A + 1, None], skip_none=True)["abs"] == 1


def test_string_diff():
    difference = {"abs": 1, "rel": 2, "sum": 6, "n": 4, "dnan": 0, "rep": {">0.0": 2, ">1": 0}}
    assert onnxray.string_diff(difference) == "abs=1, rel=2, n=4/#2>0.0"
    assert onnxray.string_diff(onnxray.max_diff(A, A)) == "abs=0.0, rel=0.0"
    assert onnxray.string_diff(onnxray.max_diff(A, A[:2])) == "abs=inf, rel=inf, n=inf, dnan=inf"
    assert "mean" not in json.loads(onnxray.string_diff(difference, js=True))
    fields = json.loads(onnxray.string_diff(difference, js=True, ratio=True, run="a"))
    assert [fields[key] for key in (">0.0", "%>0.0", "mean", "run")] == [2, 0.5, 1.5, "a"]


def test_element_types_are_those_of_onnx():
    for name, number in onnx.TensorProto.DataType.items()[1:]:
        assert onnxray.onnx_dtype_name(number) == name
        wanted = onnx.helper.tensor_dtype_to_np_dtype(number)
        assert np.dtype(onnxray.onnx_dtype_to_np_dtype(number)) == wanted
    assert onnxray.onnx_dtype_to_torch_dtype(onnx.TensorProto.BFLOAT16) == torch.bfloat16
    assert [onnxray.onnx_dtype_name(n, exc=False) for n in (0, 999)] == ["UNDEFINED", "UNEXPECTED"]
    with pytest.raises(ValueError, match="no element type 999"):
        onnxray.onnx_dtype_name(999)
    with pytest.raises(ValueError, match="like STRING"):
        onnxray.onnx_dtype_to_torch_dtype(onnx.TensorProto.STRING)


def test_a_tensor_of_bfloat16_becomes_a_proto_and_an_array():
    proto = onnxray.from_array_extended(torch.tensor([[1.5, -2]], dtype=torch.bfloat16), name="w")
    assert (proto.name, proto.data_type) == ("w", onnx.TensorProto.BFLOAT16)
    assert onnxray.to_array_extended(proto).astype("f").tolist() == [[1.5, -2]]


def test_flatten_object_gives_a_cache_layer_by_layer():
    first, second = pairs = tiny_decoders.pairs()
    nested = {"b": ONES, "a": [A, (None, 3)], "c": onnxray.make_dynamic_cache(pairs)}
    flat = onnxray.flatten_object(nested, drop_keys=True)
    assert same(flat, [ONES, A, None, 3, *first, *second])
    keys = [each for each in onnxray.flatten_object(nested) if isinstance(each, str)]
    assert keys == ["b", "a", "c"]
    assert onnxray.flatten_object((1, [2, (3,)])) == (1, 2, 3)
    assert onnxray.flatten_object(ONES) is ONES


def test_make_feeds_pairs_names_with_tensors_in_order(save):
    model = one_minus()
    session = onnxruntime.InferenceSession(save(model))
    for source in (model, save(model), ["x"], session, onnxray.OnnxruntimeEvaluator(model)):
        assert onnxray.make_feeds(source, {"a": [None, ONES], "flag": True})["x"] is ONES
    shared, own = (onnxray.make_feeds(model, (ONES,), True, copy)["x"] for copy in (False, True))
    assert [np.shares_memory(each, ONES.numpy()) for each in (shared, own)] == [True, False]
    numbers = onnxray.make_feeds(["a", "b", "c"], (3, True, 1.5)).values()
    assert [str(each.dtype) for each in numbers] == ["int64", "bool", "float32"]


def test_make_feeds_refuses_tensors_that_are_missing_or_left_over():
    inputs = {"input_ids": ONES, "position_ids": A, "attention_mask": B}
    for names in (["a", "b"], ["a", "b", "c", "d"]):
        with pytest.raises(ValueError, match="3 values for the"):
            onnxray.make_feeds(names, inputs)
    assert onnxray.make_feeds(["a", "b"], inputs, check_flatten=False)["b"] is A
    assert onnxray.make_feeds(["a", "b"], inputs, is_modelbuilder=True)["b"] is B


def test_torch_deepcopy_copies_a_result_with_its_cache():
    result = tiny_decoders.llama()(tiny_decoders.tokens(1, 3))
    with pytest.raises(RuntimeError, match="graph leaves"):
        copy.deepcopy(result)
    copied = onnxray.torch_deepcopy(result)
    assert (type(copied), same(copied, result)) == (type(result), True)
    copied[1].layers[0].keys.zero_()
    assert result[1].layers[0].keys.any()


def test_to_any_converts_floats_and_moves_everything():
    cache, layer = onnxray.make_dynamic_cache(tiny_decoders.pairs(1)), torch.nn.Linear(2, 2)
    nested = {"x": [ONES, ONES.long(), None, 3], "cache": cache}
    assert onnxray.string_type(onnxray.to_any(nested, torch.float16)) == (
        "dict(x:#4[T10r2,T7r2,None,int],"
        "cache:DynamicCache(key_cache=#1[T10r4], value_cache=#1[T10r4]))"
    )
    assert cache.layers[0].keys.dtype == torch.float32
    assert onnxray.to_any(nested, "meta")["x"][1].is_meta
    assert onnxray.get_weight_type(onnxray.to_any(layer, "bfloat16")) == torch.bfloat16


def test_cache_key_value_takes_a_cache_apart_and_makes_it_again():
    pairs = tiny_decoders.pairs()
    view = onnxray.CacheKeyValue(onnxray.make_hybrid_cache(pairs, sliding_window=9))
    assert (view.n_layers, same(view.key_cache, [key for key, _ in pairs])) == (2, True)
    view.value_cache[1] = torch.zeros_like(view.value_cache[1])
    sliding, full = view.make_dynamic_cache().layers
    assert (sliding.sliding_window, full.values.any()) == (9, False)
    listed = onnxray.CacheKeyValue(view.aslist(), cls_layers="DynamicSlidingWindowLayer")
    assert [layer.is_sliding for layer in listed.make_dynamic_cache().layers] == [True, True]
    with pytest.raises(TypeError, match="not Tensor"):
        onnxray.CacheKeyValue(ONES)


@pytest.mark.parametrize("name", EVALUATORS)
def test_a_run_is_matched_with_recorded_tensors(name):
    recorded = {"minus": -ONES, ("zero", 0, "O"): 0 * ONES, "longer": torch.ones(5)}
    comparison = onnxray.ReportResultComparison(recorded | {"integers": ONES.long()})
    [y] = getattr(onnxray, name)(one_minus()).run(None, {"x": ONES}, report_cmp=comparison)
    assert not y.any()
    columns = "run_index", "run_name", "ref_name", "abs"
    assert [tuple(map(row.get, columns)) for row in comparison.data] == [
        (0, "n", "minus", 0),
        (0, "n", ("zero", 0, "O"), 1),
        (1, "y", "minus", 1),
        (1, "y", ("zero", 0, "O"), 0),
    ]
    assert comparison.value[(1, "y"), "minus"]["sum"] == 6
    comparison.clear()
    assert comparison.data == []


@pytest.mark.parametrize("name", EVALUATORS)
def test_opsets_say_what_a_lone_node_means_and_verbose_shows_its_result(name, capsys):
    """Before opset 13, Softmax takes every axis from its own on as one."""
    node, x = onnx.helper.make_node("Softmax", ["x"], ["y"], axis=1), np.zeros((1, 2, 2), "f")
    for opset, share in ((11, 0.25), (13, 0.5)):
        [y] = getattr(onnxray, name)(node, opsets={"": opset}, verbose=1).run(None, {"x": x})
        assert (y == share).all()
        assert f"1s1x2x2[{share},{share}:" in capsys.readouterr().out


def test_functions_define_operators_for_the_reference_evaluator():
    text = '<domain: "own", opset_import: ["": 18]> Twice (x) => (y) { y = Add(x, x) }'
    node = onnx.helper.make_node("Twice", ["x"], ["y"], domain="own")
    evaluator = onnxray.ExtendedReferenceEvaluator(node, None, [onnx.parser.parse_function(text)])
    assert same(evaluator.run(None, {"x": A}), 2 * A)


def test_the_torch_evaluator_takes_report_cmp_by_position():
    comparison = onnxray.ReportResultComparison({"minus": -ONES})
    [y] = onnxray.TorchOnnxEvaluator(one_minus()).run(None, {"x": ONES}, comparison)
    assert (y.shape, len(comparison.data)) == (ONES.shape, 2)
    with pytest.raises(TypeError, match="'call' is tuple"):
        onnxray.ReportResultComparison({"call": (ONES,)})


@pytest.mark.parametrize(
    ("choice", "kinds"), [(None, [True, False]), (True, [True, True]), (False, [False, False])]
)
def test_torch_or_numpy_chooses_the_kind_of_the_results(choice, kinds):
    evaluator = onnxray.OnnxruntimeEvaluator(one_minus(), torch_or_numpy=choice)
    for feed, in_torch in zip((ONES, ONES.numpy()), kinds, strict=True):
        assert torch.is_tensor(evaluator.run(None, {"x": feed})[0]) == in_torch
        assert torch.is_tensor(evaluator.run(None, {"x": feed}, True)["n"]) == in_torch


def test_the_level_of_optimization_changes_the_results_and_the_saved_graph(tmp_path):
    """Fused into one product, the two factors overflow."""
    model = parse(
        "g (float[1,1] x) => (float[1,1] y) <float[1,1] w = {1}, float big = {1e30}>"
        "{ a = Mul(x, big) b = MatMul(a, w) y = Mul(b, big) }"
    )
    levels, found = onnxruntime.GraphOptimizationLevel, []
    for level in (levels.ORT_DISABLE_ALL, levels.ORT_ENABLE_ALL):
        evaluator = onnxray.OnnxruntimeEvaluator(
            model, graph_optimization_level=level, optimized_model_filepath=tmp_path / "m.onnx"
        )
        [y] = evaluator.run(None, {"x": np.full((1, 1), 1e-30, "f")})
        found.append((np.isfinite(y).item(), len(onnx.load(tmp_path / "m.onnx").graph.node)))
    assert found == [(True, 3), (False, 1)]
    with pytest.raises(ValueError, match="levels between"):
        onnxray.OnnxruntimeEvaluator(model, graph_optimization_level=levels.ORT_ENABLE_BASIC)


def test_the_node_at_which_the_runtime_fails_is_returned_or_raised(save, capsys):
    model = parse(
        "g (float[n] x) => (float[2,2] y) <int64[2] shape = {2, 2}>"
        "{ n = Neg(x) y = Reshape(n, shape) }"
    )
    investigate = onnxray.investigate_onnxruntime_issue
    assert investigate(model, feeds={"x": A[:4]}, providers="cpu") is None
    assert investigate(save(model), feeds={"x": A}, quiet=True, verbose=1) == model.graph.node[1]
    assert "Reshape" in capsys.readouterr().out
    with pytest.raises(onnxray.RunError):
        investigate(model, feeds={"x": A})


def test_a_dump_is_read_back_as_the_calls_were_nested(tmp_path):
    model, file = tiny_decoders.gemma2(), tmp_path / "calls.onnx"
    tokens, name = tiny_decoders.tokens(1, 6), tiny_decoders.cache_argument(model)
    watched = [("model", model), ("norm", model.model.norm)]
    with torch.no_grad(), onnxray.steal_forward(watched, dump_file=file, dump_drop=["labels"]):
        first = model(tokens, labels=None)
        second = model(tokens[:, :1], use_cache=True, **{name: copy.deepcopy(first[1])})
    calls = onnxray.create_input_tensors_from_onnx_model(file)
    assert list(calls)[:3] == [("model", 0, "I"), ("norm", 0, "I"), ("norm", 0, "O")]
    assert same(calls["model", 0, "I"], ((tokens,), {}))
    assert same(calls["model", 1, "O"]["logits"], second.logits)
    args, kwargs = calls["model", 1, "I"]
    assert kwargs["use_cache"] is True
    with torch.no_grad():
        assert same(model(*args, **kwargs), second)


def test_a_dump_of_one_module_has_no_name_and_lacks_what_was_too_large(tmp_path, capsys):
    model, file = torch.nn.Linear(300, 600, dtype=torch.bfloat16), tmp_path / "calls.onnx"
    options = {"storage_limit": 1000, "save_as_external_data": False, "verbose": 1}
    with onnxray.steal_forward(model, dump_file=file, **options):
        model(torch.ones(300, dtype=torch.bfloat16))
    assert "saved 1 tensors" in capsys.readouterr().out
    assert list(tmp_path.iterdir()) == [file]
    calls = onnxray.create_input_tensors_from_onnx_model(onnx.load(file), "meta", "onnxruntime")
    [x], _ = calls["", 0, "I"]
    assert (x.is_meta, x.dtype, calls["", 0, "O"]) == (True, torch.bfloat16, None)
    with pytest.raises(onnxray.Error, match="no dump of"):
        onnxray.create_input_tensors_from_onnx_model(one_minus())
