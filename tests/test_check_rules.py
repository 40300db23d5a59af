"""`check`: faults that a comparison of one run misses, and results that only look wrong."""

import json
import re
import runpy

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

from builder import Graph, scopes
from command import faults_of, report

FLOAT, HALF, INT64 = TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.INT64
MICROSOFT = {"domain": "com.microsoft"}


def _normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def _run(model, inputs):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)


def _blamed(fields):
    return [(fault["reason"], fault["tensors"]) for fault in faults_of(fields)]


def _half_weight(g, *shape):
    return g.constant(np.float16(_normal(*shape)))


def _left_beside_a_product(g, x, mask):
    left = g.Cast(mask, to=FLOAT)
    return [left], g.Mul(g.MatMul(x, _half_weight(g, 4, 4)), left)


def _left_before_a_mask(g, x, mask):
    first, second = g.Cast(mask, to=FLOAT), g.Cast(g.Neg(mask), to=FLOAT)
    bias = g.Squeeze(g.Unsqueeze(g.Add(first, second), [0]), [0])
    return [first, second], g.Softmax(g.Add(x, bias))


def _left_in_a_branch(g, x, mask):
    taken, other = Graph(outer=g), Graph(outer=g)
    left = taken.Cast(mask, to=FLOAT)
    branches = {
        "then_branch": taken.graph((taken.Mul(x, left), HALF)),
        "else_branch": other.graph((other.Neg(x), HALF)),
    }
    return [left], g.If(np.True_, **branches)


@pytest.mark.parametrize("build", [_left_beside_a_product, _left_before_a_mask, _left_in_a_branch])
def test_a_cast_left_in_float32_is_one_fault_and_its_advice_cures(save, build):
    g = Graph()
    x = g.Cast(g.input("x", [3, 4]), to=HALF)
    left, result = build(g, x, g.input("mask", [3, 1], INT64))
    model = g.model((result, HALF))
    inputs = {"x": _normal(3, 4), "mask": np.ones((3, 1), np.int64)}
    with pytest.raises(Exception, match="Type"):
        _run(model, inputs)
    fields = report("check", save(model))
    assert _blamed(fields) == [("cast_left", left)]
    advised = int(re.search(r"'to' to (\d+)", fields["findings"][0]["message"])[1])
    for node in (node for scope in scopes(model) for node in scope.node):
        if node.output[0] in left:
            node.attribute[0].i = advised
    assert _run(model, inputs)[0].dtype == np.float16
    assert report("check", save(model))["verdict"] == "ok"


def test_a_cast_that_its_readers_need_is_not_blamed_for_a_wrong_declaration(save):
    g = Graph()
    wide = g.Cast(g.input("x", [4], HALF), to=FLOAT)
    model = g.model(g.Add(wide, g.weight(4)))
    model.graph.value_info.append(helper.make_tensor_value_info(wide, HALF, [4]))
    reasons = [reason for reason, _ in _blamed(report("check", save(model)))]
    assert "wrong_declaration" in reasons
    assert "cast_left" not in reasons


@pytest.mark.parametrize("operator", ["LSTM", "GRU"])
def test_the_transposes_for_a_batch_first_layer_give_the_same_results(save, operator):
    gates, states = {"LSTM": (4, 2), "GRU": (3, 1)}[operator]
    weights = _normal(1, 4 * gates, 3), _normal(1, 4 * gates, 4, seed=1)

    def build(layout, moves):
        g = Graph()

        def move(name, role):
            return g.Transpose(name, perm=json.loads(moves[role])) if moves else name

        x, start = move(g.input("x", [2, 5, 3]), "X"), move(g.input("h", [2, 1, 4]), "initial_h")
        settings = {"hidden_size": 4, "layout": layout, "outputs": 1 + states}
        results = getattr(g, operator)(x, *weights, "", "", start, **settings)
        return g.model(*map(move, results, ["Y", "Y_h", "Y_c"]))

    refused, inputs = build(1, None), {"x": _normal(2, 5, 3), "h": _normal(2, 1, 4, seed=2)}
    [fault] = faults_of(report("check", save(refused)))
    cured = build(0, dict(re.findall(r"(\w+): perm (\S+)", fault["message"])))
    expected = ReferenceEvaluator(refused).run(None, inputs)
    for got, right in zip(_run(cured, inputs), expected, strict=True):
        np.testing.assert_allclose(got, right, atol=1e-5)


def test_an_exact_tie_of_a_resize_is_decided_by_its_mode(save, older_runtime):
    g = Graph()
    resized = g.Resize(
        g.input("x", [1, 1, 2, 20]), "", "", [1, 1, 2, 6], nearest_mode="round_prefer_ceil"
    )
    model, ramp = g.model(resized), np.arange(40, dtype=np.float32).reshape(1, 1, 2, 20)
    assert _run(model, {"x": ramp})[0][0, 0, 0].tolist() == [1, 5, 8, 11, 15, 18]
    assert report("check", save(model))["verdict"] == "ok"
    fields = report("check", save(model), "--ort-lib", older_runtime)
    assert _blamed(fields) == [("wrong_kernel", [resized])]


TAILS = {
    "log": lambda g, p: g.Log(p),
    "ratio": lambda g, p: g.Div(p, g.ReduceSum(p, [1])),
    "guarded": lambda g, p: g.Log(g.Add(p, 1e-20)),
}


@pytest.mark.parametrize("reader", TAILS)
def test_a_lost_tail_is_the_kernels_fault_where_it_is_magnified(save, tmp_path, reader):
    g = Graph()
    small = g.Sigmoid(g.input("x", [1, 3]))
    inputs = save({"x": np.float32([[-17.5, -19, -23]])})
    model = save(g.model(TAILS[reader](g, small)))
    fields = report("check", model, "-i", inputs, "--repro", tmp_path / "faults")
    assert _blamed(fields) == [("wrong_kernel", [small])]
    with pytest.raises(AssertionError):
        runpy.run_path(f"{fields['findings'][0]['repro']}/repro.py")


def test_a_lost_tail_under_a_floor_is_no_fault(save):
    g = Graph()
    floored = g.Clip(g.Sigmoid(g.input("x", [3])), 1e-5)
    inputs = save({"x": np.float32([1, -19, -23])})
    assert report("check", save(g.model(g.Log(floored))), "-i", inputs)["verdict"] == "ok"


@pytest.mark.parametrize(
    ("points", "repeats", "threads", "severities"),
    [
        (4000, True, 2, ["fault"]),
        (4000, True, 1, ["note"]),
        (4000, False, 2, []),
        (9, True, 2, []),
    ],
)
def test_a_race_is_seen_in_the_indices(save, points, repeats, threads, severities):
    g = Graph()
    indices = np.arange(points)[:, None]
    indices[-1] = -points if repeats else points - 1
    grid = g.input("grid", [points, 64])
    model = g.model(g.ScatterND(grid, indices, g.Tanh(grid), reduction="add"))
    findings = report("check", save(model), "--threads", threads)["findings"]
    assert [
        each["severity"] for each in findings if each["reason"] == "racing_indices"
    ] == severities


@pytest.mark.parametrize(
    ("ratio", "mode", "is_fault"),
    [(0.3, np.True_, True), (0.3, np.False_, False), (0.0, np.True_, False), (0.3, None, False)],
    ids=["on", "off", "nothing", "an input"],
)
def test_dropout_must_be_off(save, ratio, mode, is_fault):
    g = Graph()
    x = g.input("x", [4, 16])
    dropped = g.Dropout(x, ratio, g.input("train", [], TensorProto.BOOL) if mode is None else mode)
    assert (
        _blamed(report("check", save(g.model(dropped)))) == [("dropout_on", [dropped])] * is_fault
    )


def _old_mask(g):
    dropped, mask = g.Dropout(g.input("x", [2, 8]), outputs=2)
    return g.model(dropped, mask, opset=9)


def _left_padded(g):
    keep = np.int32([[1] * 6, [0] * 3 + [1] * 3])
    operands = g.input("x", [2, 6, 16]), g.weight(16, 48), g.weight(48), keep
    return g.model(g.Attention(*operands, num_heads=2, unidirectional=1, **MICROSOFT))


def _all_padded(g):
    query = g.input("x", [2, 6, 16])
    operands = query, g.Tanh(query), g.Neg(query), "", np.int32([[1] * 6, [0] * 6])
    return g.model(g.MultiHeadAttention(*operands, num_heads=2, **MICROSOFT))


def _first_prompt(g):
    heads = [g.input(name, [2, 4, 32]) for name in "qkv"]
    lengths = np.int32([3, 3]), np.int32(4)
    rotation = g.weight(32, 8), g.weight(32, 8), [[3, 4, 5, 9], [7, 1, 2, 0]]
    settings = {"num_heads": 2, "kv_num_heads": 2, "do_rotary": 1, "outputs": 3}
    return g.model(
        *g.GroupQueryAttention(*heads, "", "", *lengths, *rotation, **settings, **MICROSOFT)
    )


def _spelled(g):
    x = g.Concat(g.input("x", [6]), [1e-5, 1e10], axis=0)
    wide = g.Sin(g.Cast(x, to=TensorProto.DOUBLE))
    texts = [g.Cast(each, to=TensorProto.STRING) for each in (x, wide)]
    return g.model(*[(text, TensorProto.STRING) for text in texts])


def _window_too_large(g):
    return g.model(g.AveragePool(g.input("x", [1, 2, 1, 1]), kernel_shape=[3, 2], strides=[3, 2]))


def _bounds(g):
    x, edges = g.input("x", [3, 1]), np.append(np.linspace(-2, 2, 15), np.inf)
    below = g.Cast(g.Less(x, g.Unsqueeze(edges, [0])), to=FLOAT)
    return g.model(below, g.Min(x, edges), g.Max(x, -edges))


def _widths(g):
    low, high = g.Split(g.input("boxes", [5, 4]), axis=1, num_outputs=2, outputs=2)
    return g.model(g.Log(g.Sub(high, low)))


def _spreads(g):
    return g.model(g.Sqrt(g.Sub(g.input("high", [7]), g.input("low", [7]))))


def _logarithm_in_a_branch(g):
    x, taken, other = g.input("x", [9]), Graph(outer=g), Graph(outer=g)
    branches = {"then_branch": taken.graph(taken.Log(x)), "else_branch": other.graph(other.Neg(x))}
    return g.model(g.If(np.True_, **branches))


@pytest.mark.parametrize(
    "build",
    [
        _old_mask,
        _left_padded,
        _all_padded,
        _first_prompt,
        _spelled,
        _window_too_large,
        _bounds,
        _widths,
        _spreads,
        _logarithm_in_a_branch,
    ],
)
def test_a_sound_model_is_ok(save, build):
    fields = report("check", save(build(Graph())))
    assert (fields["verdict"], _blamed(fields)) == ("ok", [])


def test_an_infinite_bound_that_reaches_a_result_is_a_fault(save):
    g = Graph()
    raised = g.Max(g.input("x", [16]), np.append(np.linspace(-2, 2, 15), np.inf))
    assert _blamed(report("check", save(g.model(raised)))) == [("weight_not_finite", [raised])]


@pytest.mark.parametrize(
    "spoil",
    [lambda g, x: g.Sqrt(g.Sub(x, g.ReduceMean(x))), lambda g, x: g.Div(x, g.Sub(x, x))],
    ids=["centred", "zero"],
)
def test_a_nan_that_no_input_avoids_is_a_fault(save, spoil):
    g = Graph()
    result = spoil(g, g.input("x", [8]))
    assert _blamed(report("check", save(g.model(result)))) == [("nan_origin", [result])]


def test_boxes_that_the_user_gave_are_taken_as_valid(save):
    fields = report("check", save(_widths(Graph())), "-i", save({"boxes": _normal(5, 4)}))
    assert [reason for reason, _ in _blamed(fields)] == ["nan_origin"]


@pytest.mark.parametrize("is_image", [False, True])
def test_the_name_n_is_a_batch_only_if_the_model_says_so(save, is_image):
    g = Graph()
    x = g.input("x", ["N", 3, 4, 4] if is_image else ["N", 3])
    x = g.Conv(x, g.weight(3, 3, 1, 1)) if is_image else x
    top = g.ReduceMax(x, [0])
    findings = report("check", save(g.model(g.Add(x, top))))["findings"]
    [mixing] = [each for each in findings if each["reason"] == "rows_mixed"]
    assert (mixing["severity"], mixing["tensors"]) == ("fault" if is_image else "note", [top])


def _floored_levels(*axes):
    g = Graph()
    x = g.input("x", ["batch", 64])
    level = g.Log(g.Add(g.Mul(x, x), 1e-10))
    top = g.ReduceMax(level, *axes)
    return g.model(g.Max(level, g.Sub(top, 18.4))), top


@pytest.mark.parametrize("rows", [0, 1, 2, 5])
def test_a_loud_row_moves_the_others(save, tmp_path, rows):
    model, top = _floored_levels()
    loudness = np.float32([1e5, 1, 2, 3, 4])[:rows, None]
    given = ["-i", save({"x": _normal(rows, 64) * loudness})] if rows else []
    fields = report("check", save(model), *given, "--repro", tmp_path / "faults")
    assert _blamed(fields) == [("rows_mixed", [top])]
    x = np.load(tmp_path / "faults/fault-1/model_inputs.npz")["x"]
    assert not np.allclose(_run(model, {"x": x})[0][1], _run(model, {"x": x[1:2]})[0][0], atol=0.1)


def test_a_floor_for_each_row_is_no_fault(save):
    model, _ = _floored_levels([1])
    assert report("check", save(model))["verdict"] == "ok"
