"""Faults that the first inputs do not show: what is proved, what is probed, and the witnesses."""

import numpy as np
import pytest
from onnx import TensorProto
from onnxruntime import quantization
from onnxruntime.transformers.onnx_model import OnnxModel

import hidden_faults
import oracle
import rewrites
import zoo
from builder import Graph
from command import call, faults_of, report
from pairs import built, gap_at, witness_of

INT64, BOOL = TensorProto.INT64, TensorProto.BOOL


def _tokens(g):
    return g.linear(g.input("x", ["batch", "sequence", 8]), 8, 8)


def _positions(g, x, axis=1):
    return g.Range(0, g.Gather(g.Shape(x), axis), 1)


def _window(g, wrong):
    x = _tokens(g)
    at = _positions(g, x)
    near = g.Less(g.Abs(g.Sub(g.Unsqueeze(at, [1]), at)), 100 if wrong else 400)
    scores = g.Where(near, g.MatMul(x, g.Transpose(x, perm=[0, 2, 1])), -1e4)
    return g.MatMul(g.Softmax(g.Mul(scores, 0.1)), x)


def _slice_end(g, wrong):
    return g.Slice(_tokens(g), [0], [300 if wrong else 2**62], [1])


def _relu6(g, wrong):
    x = _tokens(g)
    return g.Clip(x, 0.0, 6.0) if wrong else g.Relu(x)


def _table(g, wrong):
    table = g.random.standard_normal((5000, 4))
    return g.Gather(table[: 4990 if wrong else None], g.input("ids", ["batch", "sequence"], INT64))


def _divisor(g, wrong):
    x = _tokens(g)
    return g.Div(g.ReduceSum(x, [1]), 8.0) if wrong else g.ReduceMean(x, [1])


def _saturated(g, wrong):
    """The scores are 0 on any input of the usual size."""
    return g.Sigmoid(g.Sub(_divisor(g, wrong), 25.0))


def _timestamps(g, wrong):
    time = g.input("time", ["batch", 4], INT64)
    time = g.Cast(g.Cast(time, to=TensorProto.INT32), to=INT64) if wrong else time
    return g.Cast(g.Mod(time, 1000), to=TensorProto.FLOAT)


def _lengths(g, wrong):
    x, lengths = g.input("audio", ["batch", "samples"]), g.input("audio_lens", ["batch"], INT64)
    lengths = g.Expand(g.ReduceMax(lengths), g.Shape(lengths)) if wrong else lengths
    return g.Where(g.Less(_positions(g, x), g.Unsqueeze(lengths, [1])), x, 0.0)


def _odd_sides(g, wrong):
    x = g.input("image", ["batch", 3, "height", "width"])
    for level in range(4):
        x = g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=wrong and level == 3)
    return x


def _silence(g, wrong):
    x = g.input("x", [4, 8])
    return g.Div(x, g.Add(g.ReduceL2(x, [1]), 0.0)) if wrong else g.LpNormalization(x, axis=1)


def _branch(g, wrong):
    x, yes, no = _tokens(g), Graph(outer=g), Graph(outer=g)
    other = no.Neg(no.Abs(x)) if wrong else no.Neg(x)
    bodies = {"then_branch": yes.graph(yes.Tanh(x)), "else_branch": no.graph(other)}
    return g.If(g.input("flag", [], BOOL), **bodies)


HIDDEN = [
    _window,
    _slice_end,
    _relu6,
    _table,
    _divisor,
    _timestamps,
    _lengths,
    _odd_sides,
    _silence,
    _branch,
]


@pytest.mark.parametrize("build", HIDDEN)
def test_a_hidden_fault_is_found_with_a_witness(save, tmp_path, build):
    pair = built(build, False, True)
    paths = [save(each) for each in pair]
    [fault] = faults_of(report("sbs", *paths, "--repro", tmp_path))
    assert gap_at(fault, *pair) > 1e-3
    assert faults_of(report("sbs", *paths, "-i", save(witness_of(fault)), "--probes", 0))


@pytest.mark.parametrize("build", [_window, _slice_end, _relu6, _divisor, _timestamps, _lengths])
def test_without_probes_only_the_first_inputs_run(save, build):
    fields = report("sbs", *map(save, built(build, False, True)), "--probes", 0)
    assert (fields["verdict"], fields["inputs_tried"]) == ("ok", 1)


def test_a_difference_behind_a_saturated_output_is_found(save):
    pair = built(_saturated, False, True)
    [fault] = faults_of(report("sbs", *map(save, pair)))
    assert fault["op_type"] == "Div"


@pytest.mark.parametrize("build", HIDDEN[:-1])
def test_a_renamed_copy_is_proved_and_needs_no_probe(save, build):
    [model] = built(build, False)
    fields = report("sbs", save(model), save(rewrites.scramble(model)[0]))
    assert (fields["verdict"], fields["findings"], fields["inputs_tried"]) == ("ok", [], 1)
    assert fields["proved"] == len(model.graph.node)


def test_a_rewrite_with_thresholds_of_its_own_is_no_finding(save):
    def hard_sigmoid(g, spelled):
        x = _tokens(g)
        return (
            g.Clip(g.Add(g.Mul(x, 0.01), 0.5), 0.0, 1.0)
            if spelled
            else g.HardSigmoid(x, alpha=0.01)
        )

    fields = report("sbs", *map(save, built(hard_sigmoid, False, True)))
    assert (fields["verdict"], fields["findings"]) == ("ok", [])
    assert fields["inputs_tried"] > 10


def test_a_difference_that_no_input_reaches_is_a_note_with_its_condition(save):
    def capped(g, wrong):
        x = g.Mul(g.Tanh(g.Mul(_tokens(g), 0.1)), 3.0)
        return g.Clip(x, 0.0, 6.0) if wrong else g.Relu(x)

    fields = report("sbs", *map(save, built(capped, False, True)))
    [note] = fields["findings"]
    assert (fields["verdict"], note["reason"]) == ("ok", "unreached_difference")
    assert "above 6; the largest value reached is 3" in note["message"]


def test_a_difference_far_outside_the_users_data_is_a_note(save):
    feeds = {"x": np.random.default_rng(0).normal(0, 0.05, (2, 8, 8)).astype(np.float32)}
    fields = report("sbs", *map(save, built(_relu6, False, True)), "-i", save(feeds))
    assert [each["reason"] for each in fields["findings"]] == ["unreached_difference"]
    assert fields["verdict"] == "ok"


def test_probes_follow_the_seed(save):
    paths = [save(each) for each in built(_relu6, False, True)]
    texts = [call("sbs", *paths, "--seed", seed).stdout for seed in (1, 1, 2)]
    assert texts[0] == texts[1] != texts[2]


def test_a_narrowed_interface_is_a_fault_unless_the_size_is_asked_for(save, tmp_path):
    pair = built(lambda g, length: g.Tanh(g.input("x", ["batch", length])), "sequence", 12)
    paths = [save(each) for each in pair]
    [fault] = faults_of(report("sbs", *paths, "--repro", tmp_path))
    assert fault["reason"] == "input_narrowed"
    assert gap_at(fault, *pair) == np.inf
    fields = report("sbs", *paths, "--dim", "sequence=12")
    assert (fields["verdict"], fields["findings"][0]["reason"]) == ("ok", "input_narrowed")


@pytest.mark.parametrize("kind", ["shape_frozen", "length_cut", "tail_zeroed", "mask_as_length"])
def test_a_fault_planted_in_a_transformer_is_found(save, tmp_path, kind):
    model = zoo.encoder(layers=1)
    tame = [oracle.inputs_for(model, seed) for seed in range(2)]
    wild = [oracle.inputs_for(model, sequence=16, batch=6), oracle.inputs_for(model, 3)]
    wild[1]["attention_mask"][:, :3] = 0
    subject = hidden_faults.Subject(model, tame, wild)
    candidate, _, _ = hidden_faults.plant(subject, hidden_faults.PLANTERS[kind], 0, tries=20)
    [fault] = faults_of(report("sbs", save(model), save(candidate), "--repro", tmp_path))
    assert gap_at(fault, model, candidate) > 1e-4


# check and precision


def test_check_takes_the_other_branch(save, tmp_path):
    g = Graph()
    x, yes, no = _tokens(g), Graph(outer=g), Graph(outer=g)
    zero = no.Sub(x, x)
    bodies = {"then_branch": yes.graph(yes.Tanh(x)), "else_branch": no.graph(no.Div(zero, zero))}
    model = g.model(g.If(g.input("flag", [], BOOL), **bodies))
    [fault] = faults_of(report("check", save(model), "--repro", tmp_path))
    assert fault["op_type"] == "Div"
    assert np.isnan(oracle.outputs(model, witness_of(fault))[0]).all()
    assert report("check", save(model), "--probes", 0)["verdict"] == "ok"


def test_check_tries_a_kernel_with_fewer_queries_than_keys(save, older_runtime):
    g = Graph()
    query = g.input("query", [1, 2, "q", 8])
    key, value = (g.input(name, [1, 2, "kv", 8]) for name in ("key", "value"))
    path = save(g.model(g.Attention(query, key, value, is_causal=1), opset=23))
    [fault] = faults_of(report("check", path, "--ort-lib", older_runtime))
    assert (fault["op_type"], fault["kind"]) == ("Attention", "kernel")
    assert report("check", path)["verdict"] == "ok"


def _rotation(g, source):
    x = g.input("x", [1, "sequence", 4])
    at = g.input("position_ids", [1, "sequence"], INT64) if source == "input" else _positions(g, x)
    angles = g.Mul(g.Unsqueeze(g.Cast(at, to=TensorProto.FLOAT), [-1]), [1.0, 0.3, 0.1, 0.03])
    return g.Mul(x, g.Cos(angles))


@pytest.mark.parametrize("source", ["input", "range"])
@pytest.mark.parametrize("command", ["check", "sbs"])
def test_positions_in_float16_are_blamed_on_their_cast(save, tmp_path, source, command):
    [model] = built(_rotation, source)
    half = OnnxModel(rewrites.half(model))
    half.topological_sort()
    paths = [save(model)] * (command == "sbs") + [save(half.model)]
    [fault] = faults_of(report(command, *paths, "--repro", tmp_path))
    assert (fault["reason"], fault["op_type"]) == ("cast_rounds", "Cast")
    witness = witness_of(fault)
    assert (witness["position_ids"].max() if source == "input" else witness["x"].shape[1]) > 2048


@pytest.mark.parametrize("source", ["input", "range"])
def test_precision_repairs_a_model_for_its_last_positions(save, tmp_path, source):
    [model] = built(_rotation, source)
    assert report("precision", save(model), "--probes", 0)["verdict"] == "ok"
    assert report("precision", save(model), "-o", tmp_path / "mixed.onnx")["verdict"] == "fault"
    feeds = {"x": np.ones((1, 5000, 4), np.float32)}
    feeds |= {"position_ids": np.arange(5000)[None]} if source == "input" else {}
    outputs = (oracle.outputs(each, feeds) for each in (model, tmp_path / "mixed.onnx"))
    assert oracle.difference(*outputs) < 0.01


def test_precision_runs_both_branches(save):
    path = save(built(_branch, False)[0])
    assert report("precision", path)["verdict"] == "ok"
    assert "branch_not_taken" in report("precision", path, "--probes", 0)["remark_reasons"]


@pytest.mark.parametrize("kept", [None, 40])
def test_check_steps_the_cache_past_a_window(save, kept):
    """The sum of all keys so far. A cache that keeps only the last ones gives another."""
    g = Graph()
    x, past = g.input("x", [1, "sequence", 4]), g.input("past_key", [1, "past", 4])
    keys = g.Concat(past, x, axis=1)
    mine = g.Slice(g.CumSum(keys, 1), g.Shape(past, start=1, end=2), [2**62], [1])
    g.Slice(keys, [-(kept or 2**62)], [2**62], [1])
    g.nodes[-1].output[0] = "present_key"
    path = save(g.model(mine, "present_key"))
    assert report("check", path, "--probes", 0)["verdict"] == "ok"
    reasons = [each["reason"] for each in faults_of(report("check", path))]
    assert reasons == ["cache_differs"] * bool(kept)


def test_one_replaced_id_is_found_below_a_quantized_models_loss(save, tmp_path):
    def pooled(g, replaces):
        table, ids = g.weight(5000, 16), g.input("ids", ["batch", "sequence"], INT64)
        if replaces:
            ids = g.Where(g.Equal(ids, np.int64(3456)), np.int64(7), ids)
        mean = g.ReduceMean(g.Gather(table, ids), np.array([1]), keepdims=0)
        return g.MatMul(g.Add(g.Mul(mean, np.float32(0.01)), g.weight(16)), g.weight(16, 16))

    reference, candidate = map(save, built(pooled, False, True))
    for source, verdict in ((candidate, "fault"), (reference, "ok")):
        # Signed weights would saturate on a CPU without VNNI.
        quantization.quantize_dynamic(
            source, tmp_path / "int8.onnx", weight_type=quantization.QuantType.QUInt8
        )
        assert report("sbs", reference, tmp_path / "int8.onnx")["verdict"] == verdict


@pytest.mark.parametrize("wrong_ids", [[], [3456]])
def test_a_region_that_reads_only_ids_is_tried_on_all(save, tmp_path, wrong_ids):
    def embedded(g, renumbers):
        table, ids = g.weight(5000, 4), g.input("ids", ["batch", "sequence"], INT64)
        numbers = np.arange(5000)
        numbers[wrong_ids] = 7
        return g.Gather(table, g.Gather(numbers, ids) if renumbers else ids)

    pair = built(embedded, False, True)
    fields = report("sbs", *map(save, pair), "--repro", tmp_path)
    assert len(fields["findings"]) == len(wrong_ids)
    assert all(gap_at(fault, *pair) > 0.01 for fault in fields["findings"])


@pytest.mark.parametrize(("fill", "verdict"), [(-1e4, "ok"), (-np.inf, "fault")])
def test_a_row_that_is_masked_throughout_need_only_be_finite(save, fill, verdict):
    def attention(g, other_fill):
        x, mask = g.input("x", [2, 8]), g.input("attention_mask", [2, 8], INT64)
        hidden = g.Equal(mask, 0)
        masked = (
            g.Add(x, g.Where(hidden, other_fill, 0.0)) if other_fill else g.Where(hidden, -1e9, x)
        )
        return g.Softmax(masked)

    assert report("sbs", *map(save, built(attention, None, fill)))["verdict"] == verdict


def test_a_power_that_passes_its_integers_is_not_the_kernels_fault(save):
    g = Graph()
    power = g.Pow(g.input("x", [4], INT64), g.input("y", [4], INT64))
    assert report("check", save(g.model((power, INT64))))["verdict"] == "ok"


def test_rounding_in_tiny_scores_does_not_hide_a_nan(save):
    def scores(g, wrong):
        x = g.input("x", [4, 500])
        peak = g.ReduceMax(g.Abs(x))
        x = g.Mul(g.Div(x, peak), peak) if wrong else x
        return g.Concat(g.Sigmoid(g.Sub(g.Mul(x, 3.0), 12.0)), g.Mul(x, 1e-4), axis=1)

    [fault] = faults_of(report("sbs", *map(save, built(scores, False, True))))
    assert fault["reason"] == "one_sided_nan"
