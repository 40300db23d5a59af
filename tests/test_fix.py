"""fix on ONNX Runtime's own faults, and on mistakes in files. The runtime alone judges each."""

import re

import numpy as np
import onnx
import onnxruntime
import pytest
import scipy.special
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.transformers import float16

import fusable
import onnxray
import oracle
import zoo
from builder import Graph
from classical_cases import numbered_stump, stump
from command import ROOT, call, faults_of, refusal, remark_of, report
from data_sets import folder_of
from precision_models import X, chain, overflow

DOCUMENTED = re.findall(r"```onnx\n(.*?)```", (ROOT / "docs/runtime-faults.md").read_text(), re.S)
RANDOM = np.random.default_rng(0)


def deployed(path, inputs):
    return onnxruntime.InferenceSession(path).run(None, inputs)[0]


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


@pytest.fixture
def fixed(save, tmp_path):
    """Runs the command, and returns the written file with the codes of its edits."""

    def fix(model, inputs=None, *flags):
        if inputs:
            np.savez(tmp_path / "inputs.npz", **inputs)
            flags += ("-i", tmp_path / "inputs.npz")
        path = tmp_path / "fixed.onnx"
        fields = report("fix", save(model), "-o", path, *flags)
        assert fields["verdict"] == "ok", fields["summary"]
        assert fields["written"] == str(path)
        return path, [each["edit"] for each in fields["edits"]]

    return fix


@pytest.mark.parametrize("text", DOCUMENTED[:-1], ids=lambda text: text.split("\n")[1].split()[0])
def test_a_faulty_optimizer_no_longer_applies(text, fixed):
    model = onnx.parser.parse_model(text)
    inputs = fusable.inputs(model)
    assert fusable.error(model) > 1e-2
    path, edits = fixed(model)
    assert len(edits) == 1
    onnx.checker.check_model(path, full_check=True)
    assert oracle.difference(oracle.outputs(model, inputs)[0], deployed(path, inputs)) < 1e-5


def skip_norms(layers):
    g = Graph()
    x = g.input("x", [1, 3, 4])
    for _ in range(layers):
        x = g.LayerNormalization(g.Add(g.Tanh(x), x), g.weight(4, mean=1), axis=1)
    return g.model(x)


def test_every_place_of_a_fault_is_cured_and_its_cost_is_told(save, tmp_path):
    model, inputs = skip_norms(3), {"x": normal(1, 3, 4)}
    assert "onnxray fix" in remark_of(report("check", save(model)), "fix_may_help")
    result = onnxray.fix(model, tmp_path / "fixed.onnx")
    assert result, str(result)
    fields = result.to_dict()
    assert sum(len(each["nodes"]) for each in fields["edits"]) == 3
    assert not any(each["changes_results"] for each in fields["edits"])
    assert fields["seconds_after"] == fields["edits"][-1]["seconds"] > 0
    got = deployed(tmp_path / "fixed.onnx", inputs)
    assert oracle.difference(oracle.outputs(model, inputs)[0], got) < 1e-5


def one_node(x, write, dtype=TensorProto.FLOAT):
    g = Graph()
    y = write(g, g.input("x", x.shape, dtype))
    return g.model((y, dtype)), {"x": x}


KERNELS = {
    "long sum": lambda: one_node(np.full((500_000, 2), 0.1, "f"), lambda g, x: g.ReduceSum(x, [0])),
    "large norm": lambda: one_node(np.full((2, 4), 1e25, "f"), lambda g, x: g.ReduceL2(x, [1])),
    "power": lambda: one_node(np.array([3, 2]), lambda g, x: g.Pow(x, [39]), TensorProto.INT64),
    "powers": lambda: one_node(np.array([39, 0, 5]), lambda g, x: g.Pow([3], x), TensorProto.INT64),
    "pool": lambda: one_node(
        normal(1, 1, 6, 6),
        lambda g, x: g.MaxPool(x, kernel_shape=[2, 2], dilations=[2, 2], auto_pad="SAME_UPPER"),
    ),
}
RIGHT = {
    "long sum": lambda x: x.sum(0, np.float64, keepdims=True),
    "large norm": lambda x: np.linalg.norm(np.float64(x), axis=1, keepdims=True),
    "power": lambda x: x**39,
    "powers": lambda x: 3**x,
    "pool": lambda x: np.max(
        [
            np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=-np.inf)[
                ..., i : i + 6, k : k + 6
            ]
            for i in (0, 2)
            for k in (0, 2)
        ],
        0,
    ),
}


@pytest.mark.parametrize("name", KERNELS)
def test_a_wrong_kernel_is_written_another_way(name, fixed):
    model, inputs = KERNELS[name]()
    path, edits = fixed(model, inputs, "--probes", 0)
    assert edits
    got, right = deployed(path, inputs), RIGHT[name](inputs["x"])
    np.testing.assert_allclose(got, right, rtol=1e-6 * (got.dtype.kind == "f"))
    assert got.dtype.kind == "f" or got.tolist() == right.tolist()


ROWS = [[0.0], [0.25], [1.0]]


def modes(*numbers):
    return numpy_helper.from_array(np.uint8(numbers))


@pytest.mark.parametrize(
    ("case", "right"),
    [
        (numbered_stump(ROWS, post_transform=2), scipy.special.expit([-3, -3, 4])),
        (stump(ROWS, post_transform="LOGISTIC"), scipy.special.expit([-3, -3, 4])),
        (
            numbered_stump(ROWS, post_transform=1, n_targets=2, leaf_targetids=[0, 1]),
            scipy.special.softmax([[-3, 0], [-3, 0], [0, 4]], 1),
        ),
        (stump([[np.nan], [0.25], [1]], nodes_modes=["BRANCH_NEQ", "LEAF", "LEAF"]), [4, 4, -3]),
        (numbered_stump([[np.nan], [0.25], [1]], nodes_modes=modes(5)), [4, 4, -3]),
        (
            numbered_stump(
                [[1.5], [1], [40]],
                nodes_modes=modes(6),
                membership_values=numpy_helper.from_array(np.float32([1, 40, np.nan])),
            ),
            [4, -3, -3],
        ),
    ],
    ids=["logistic", "older logistic", "softmax", "older nan", "nan", "fraction"],
)
def test_trees_get_what_the_specification_says(case, right, fixed):
    model, x = case.model(), case.inputs[0]
    name = model.graph.initializer.pop(0).name
    model.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, x.shape))
    model.graph.output[0].type.CopyFrom(helper.make_tensor_type_proto(TensorProto.FLOAT, [3, None]))
    path, edits = fixed(model, {name: x})
    assert edits
    np.testing.assert_allclose(deployed(path, {name: x}).ravel(), np.ravel(right), 1e-5)


def test_a_layout_that_the_runtime_refuses(fixed):
    g = Graph()
    x, state = g.input("x", ["batch", "length", 3]), g.input("h", ["batch", 1, 4])
    weights = g.weight(1, 4, 3), g.weight(1, 4, 4)
    model = g.model(*g.RNN(x, *weights, "", "", state, hidden_size=4, layout=1, outputs=2))
    path, edits = fixed(model)
    assert edits == ["other_layout"]
    inputs = {"x": normal(2, 5, 3), "h": normal(2, 1, 4)}
    w, r = (numpy_helper.to_array(each)[0] for each in model.graph.initializer)
    last = inputs["h"][:, 0]
    steps = [last := np.tanh(inputs["x"][:, t] @ w.T + last @ r.T) for t in range(5)]
    all_steps, final = onnxruntime.InferenceSession(path).run(None, inputs)
    np.testing.assert_allclose(all_steps[:, :, 0], np.stack(steps, 1), atol=1e-5)
    np.testing.assert_allclose(final[:, 0], last, atol=1e-5)


@pytest.mark.not_on("windows", "arm64", reason="it needs the oldest runtime")
def test_an_opset_and_an_ir_version_that_the_runtime_lacks(fixed, oldest_runtime):
    g = Graph()
    model = g.model(g.ReduceMean(g.Tanh(g.input("x", [2, 4])), [1]), opset=24)
    model.ir_version = 12
    path, edits = fixed(model, None, "--ort-lib", oldest_runtime)
    assert "other_opset" in edits
    x = normal(2, 4)
    got = onnxray.run(path, {"x": x}, ort_lib=oldest_runtime)
    np.testing.assert_allclose(*got.values(), np.tanh(x).mean(1, keepdims=True), 1e-5)


def attention(batch, length, wildcard=False):
    """With numbers for sizes, it is what tracing leaves."""
    g = Graph()
    x = g.input("x", ["batch", "sequence", 12])
    sizes = g.Shape(x, end=2) if batch is None else [batch, length]

    def shape(*rest):
        return g.Concat(sizes, list(rest), axis=0) if batch is None else [*sizes, *rest]

    w = g.constant(np.random.default_rng(1).standard_normal((12, 12)))
    split = [batch, -1, 3, 4] if wildcard else shape(3, 4)
    heads = g.Transpose(g.Reshape(g.MatMul(x, w), split), perm=[0, 2, 1, 3])
    scores = g.Softmax(g.MatMul(heads, g.Transpose(heads, perm=[0, 1, 3, 2])))
    mixed = g.Reshape(g.Transpose(g.MatMul(scores, heads), perm=[0, 2, 1, 3]), shape(12))
    rows = g.Tanh(g.Reshape(mixed, [-1, 12] if batch is None else [batch * length, 12]))
    token = g.Expand(g.constant(np.ones((1, 1, 12))), shape(12))
    return g.model(g.Concat(g.Reshape(rows, shape(12)), token, axis=2))


@pytest.mark.parametrize(
    ("sizes", "wildcard", "given"),
    [
        ((2, 5), False, (2, 5)),
        ((1, 7), False, None),
        ((1, 7), True, (3, 2)),
        ((2, 3), True, (2, 3)),
    ],
)
def test_frozen_sizes_follow_the_input_again(sizes, wildcard, given, fixed):
    path, edits = fixed(attention(*sizes, wildcard), given and {"x": normal(*given, 12)})
    assert set(edits) == {"free_size"}
    for shape in (sizes, (3, 4), (1, 1), (4, 9)):
        inputs = {"x": normal(*shape, 12)}
        right = oracle.outputs(attention(None, None), inputs)[0]
        np.testing.assert_allclose(deployed(path, inputs), right, atol=1e-5)


def test_a_map_gets_its_sides_back_after_a_stride(fixed):
    def model(shape):
        g = Graph()
        x = g.Conv(g.input("x", ["batch", 2, "h", "w"]), g.weight(4, 2, 2, 2), strides=[2, 2])
        return g.model(g.Reshape(g.Softmax(g.Reshape(x, [0, 0, -1])), shape or g.Shape(x)))

    path, _ = fixed(model([2, 4, 6, 10]), {"x": normal(2, 2, 12, 20)})
    inputs = {"x": normal(3, 2, 16, 6)}
    np.testing.assert_allclose(deployed(path, inputs), oracle.outputs(model(None), inputs)[0], 1e-4)


@pytest.mark.parametrize(
    "use",
    [
        lambda g, x: g.Div(g.ReduceSum(x, [1]), 7.0),
        lambda g, x: g.Gather(x, np.int64(6), axis=1),
        lambda g, x: g.Slice(x, [1], [7], [1]),
        lambda g, x: g.Mul(x, np.log(7)),
        lambda g, x: g.AveragePool(g.Transpose(x, perm=[0, 2, 1]), kernel_shape=[7]),
    ],
    ids=["mean", "last", "slice", "logarithm", "pool"],
)
def test_a_size_that_stays_in_another_node_is_named_and_nothing_is_written(use, save, tmp_path):
    g = Graph()
    x = g.Reshape(g.Tanh(g.Reshape(g.input("x", ["batch", "seq", 6]), [2, 7, 2, 3])), [2, 7, 6])
    model = g.model(y := use(g, x))
    fields = report(
        "fix", save(model), "-o", tmp_path / "fixed.onnx", "--dim=batch=2", "--dim=seq=7"
    )
    assert fields["verdict"] == "unchecked"
    assert [x["tensors"] for x in fields["findings"] if x["reason"] == "size_left"] == [[y]]
    assert not (tmp_path / "fixed.onnx").exists()


def test_a_batch_that_came_out_as_one_row(save, tmp_path):
    g = Graph()
    model = g.model(g.Reshape(g.Tanh(g.input("x", ["batch", 2, 3])), [1, -1]))
    fields = report("fix", save(model), "-o", tmp_path / "fixed.onnx")
    assert [each["changes_results"] for each in fields["edits"]] == [True]
    assert "batch=1" in remark_of(fields, "results_changed")
    assert deployed(tmp_path / "fixed.onnx", {"x": normal(3, 2, 3)}).shape == (3, 6)


def test_a_squeeze_keeps_a_batch_of_one(fixed):
    g = Graph()
    path, edits = fixed(g.model(g.Softmax(g.Squeeze(g.input("x", ["batch", 1, 4])), axis=1)))
    assert edits == ["squeeze_axes"]
    assert deployed(path, {"x": normal(1, 1, 4)}).shape == (1, 4)


def test_dropout_is_switched_off(fixed):
    model = onnx.parser.parse_model(DOCUMENTED[-1])
    path, edits = fixed(model)
    assert edits == ["dropout_off"]
    inputs = fusable.inputs(model)
    np.testing.assert_allclose(
        oracle.outputs(onnx.load(path), inputs)[0], np.tanh(np.exp(inputs["x"])), 1e-5
    )


def test_wrong_declarations_and_a_stale_cast(fixed):
    g = Graph()
    x = g.Cast(g.input("x", ["batch", 4]), to=TensorProto.FLOAT16)
    keep = g.Cast(g.input("mask", ["batch", 1], TensorProto.INT64), to=TensorProto.FLOAT)
    model = g.model(g.Cast(inner := g.Mul(x, keep), to=TensorProto.FLOAT))
    for name, shape in ((inner, [2, 4]), (keep, ["batch", 1])):
        model.graph.value_info.append(
            helper.make_tensor_value_info(name, TensorProto.FLOAT16, shape)
        )
    model.graph.output[0].type.CopyFrom(helper.make_tensor_type_proto(TensorProto.FLOAT, [2, 4]))
    path, edits = fixed(model)
    assert set(edits) == {"cast_type", "declaration"}
    inputs = {"x": normal(5, 4), "mask": np.ones((5, 1), np.int64)}
    np.testing.assert_allclose(deployed(path, inputs), inputs["x"], 1e-3)
    assert onnxruntime.InferenceSession(path).get_outputs()[0].shape[1:] == [4]
    assert onnxruntime.InferenceSession(path).get_outputs()[0].shape[0] != 2


@pytest.mark.filterwarnings("ignore")
def test_an_overflow_gets_a_few_nodes_in_float32(fixed):
    wide = chain(overflow)[0]
    model = float16.convert_float_to_float16(chain(overflow)[0], keep_io_types=True)
    path, edits = fixed(model, X)
    assert "float32" in edits
    result = onnx.load(path)
    assert (
        oracle.difference(oracle.outputs(wide, X)[0], ReferenceEvaluator(result).run(None, X)[0])
        < 0.02
    )
    matrices = [each for each in result.graph.initializer if len(each.dims) == 2]
    assert {each.data_type for each in matrices} == {TensorProto.FLOAT16}


def test_the_one_bad_sample_of_a_data_set_is_cured(fixed, tmp_path):
    g = Graph()
    model = g.model(g.ReduceL2(g.input("x", [2, 4]), [1]))
    samples = [normal(2, 4) * np.float32(1e25 if i == 7 else 1) for i in range(12)]
    path, edits = fixed(model, None, "-i", folder_of(tmp_path / "data", samples), "--probes", 0)
    assert edits == ["wider_type"]
    assert np.isfinite(deployed(path, {"x": samples[7]})).all()


def test_a_fault_in_a_branch_is_cured_there(fixed):
    g = Graph()
    x, flag = g.input("x", [1, 1, 6, 6]), g.input("flag", [], TensorProto.BOOL)
    wrong, right = Graph(outer=g), Graph(outer=g)
    pool = wrong.MaxPool(x, kernel_shape=[2, 2], dilations=[2, 2], auto_pad="SAME_UPPER")
    y = g.If(flag, then_branch=wrong.graph(pool), else_branch=right.graph(right.Neg(x)))
    inputs = {"x": normal(1, 1, 6, 6), "flag": np.array(True)}
    path, _ = fixed(g.model(y), inputs)
    np.testing.assert_array_equal(deployed(path, inputs), RIGHT["pool"](inputs["x"]))


def test_external_weights_and_metadata_survive(tmp_path):
    model = skip_norms(1)
    model.graph.node.append(helper.make_node("MatMul", [model.graph.output[0].name, "w"], ["y"]))
    model.graph.output[0].name = "y"
    model.graph.initializer.append(numpy_helper.from_array(normal(4, 500), "w"))
    helper.set_model_props(model, {"names": "cat dog"})
    inputs, folder = {"x": normal(1, 3, 4)}, tmp_path / "out"
    right = oracle.outputs(model, inputs)[0]
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    folder.mkdir()
    assert call("fix", tmp_path / "model.onnx", "-o", folder / "fixed.onnx").returncode == 0
    assert sorted(each.name for each in folder.iterdir()) == ["fixed.onnx", "fixed.onnx.data"]
    assert oracle.difference(right, deployed(folder / "fixed.onnx", inputs)) < 1e-5
    assert onnx.load(folder / "fixed.onnx").metadata_props == model.metadata_props
    assert onnx.load(tmp_path / "model.onnx").graph.initializer[-1].raw_data


def test_a_sound_model_is_written_as_it_is(fixed):
    path, edits = fixed(zoo.encoder(), None, "--probes", 2)
    assert edits == []
    assert onnx.load(path) == zoo.encoder()


def test_nothing_is_written_while_a_fault_is_left(save, tmp_path):
    model = skip_norms(1)
    model.graph.node.append(helper.make_node("Add", [model.graph.output[0].name, "nan"], ["y"]))
    model.graph.output[0].name = "y"
    model.graph.initializer.append(numpy_helper.from_array(np.float32([0, 0, 0, np.nan]), "nan"))
    (kept := tmp_path / "fixed.onnx").write_text("mine")
    fields = report("fix", save(model), "-o", kept)
    assert "weight_not_finite" in [each["reason"] for each in faults_of(fields)]
    assert fields["written"] is None
    assert kept.read_text() == "mine"


def test_what_it_refuses(save, tmp_path):
    path, output = save(skip_norms(1)), tmp_path / "fixed.onnx"
    before = path.read_bytes()
    assert "-o OUT.onnx" in refusal("fix", path)
    assert str(path) in refusal("fix", path, "-o", path)
    assert "one model" in refusal("fix", path, "-o", output, "-o", tmp_path / "other.onnx")
    assert "one runtime" in refusal("fix", path, "-o", output, "--runtime", "opencv,tract")
    assert path.read_bytes() == before
    assert not output.exists()
