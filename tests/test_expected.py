"""sbs against recorded outputs, and against an .ort file."""

import random

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from onnx import TensorProto, helper
from onnxruntime import quantization
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier

import onnxray
import oracle
from builder import Graph, clone
from command import call, faults_of, refusal, remark_of, report
from data_sets import centred, folder_of, named, network, noisy, results, rows


@pytest.mark.not_on("windows", reason="tables need Python")
def test_every_way_to_give_the_recording_agrees(save, tmp_path):
    model, samples = network(3), rows(6)
    path, y = save(model), results(model, samples)
    folder, batch = folder_of(tmp_path / "x", samples), save({"x": np.concatenate(samples)})
    for wrong in (0, 0.01):
        y[4, 1] += wrong
        np.save(tmp_path / "y.npy", y.astype(np.float64))
        pd.DataFrame(y).add_prefix("y_").to_csv(tmp_path / "y.csv", float_format="%.4f")
        recordings = save({"y": y}), tmp_path / "y.npy", tmp_path / "y.csv"
        for expected in (*recordings, folder_of(tmp_path / "y", y, "y")):
            for inputs in (folder, batch):
                fields = report("sbs", path, "-i", inputs, "--expected", expected)
                assert fields["samples"]["count"] == 6
                assert fields["verdict"] == ("fault" if wrong else "ok"), (inputs, expected)
                assert ["4" in name for name in fields["differing_samples"]] == [True] * bool(wrong)
        assert bool(onnxray.sbs(model, inputs=iter(samples), expected=iter(y))) == (not wrong)
        assert bool(onnxray.sbs(model, inputs=batch, expected={"y": y})) == (not wrong)


def test_yesterdays_run_is_a_recording_even_of_unequal_shapes(save, tmp_path):
    folder = folder_of(tmp_path / "x", [rows(1, (count, 16))[0] for count in (2, 5, 3)])
    assert call("run", save(network()), "-i", folder, "-o", tmp_path / "y.npz").returncode == 0
    flags = "-i", folder, "--expected", tmp_path / "y.npz"
    assert report("sbs", save(network()), *flags)["verdict"] == "ok"
    assert report("sbs", save(noisy(network(), 1e-3)), *flags)["differing"] == 3
    assert report("sbs", save(noisy(network(), 1e-3)), *flags, "--atol", "0.1")["verdict"] == "ok"


def test_a_recording_that_cannot_be_compared_is_refused(save, tmp_path):
    model, samples = save(network()), rows(4)
    y, folder = results(network(), samples), folder_of(tmp_path / "x", samples)
    words = "sbs", model, "-i", folder, "--expected"
    assert "'z' is not an output" in refusal(*words, save({"z": y}))
    assert "ends after 3 samples" in refusal(*words, save({"y": y[:3]}))
    assert "ends after 1 sample" in refusal(*words, save({"y": y[:1]}))
    assert "needs the --inputs" in refusal("sbs", model, "--expected", save({"y": y}))
    assert "one model" in refusal("sbs", model, model, "--expected", save({"y": y}))
    assert "which has the shape [1,10]" in refusal(*words, save({"y": y[:, :9].reshape(4, 3, 3)}))
    assert report(*words, save({"y": y[:, :9]}))["verdict"] == "fault"
    assert report(*words, save({"y": y * np.nan}))["verdict"] != "ok"


def test_numbered_files_go_by_their_numbers_and_another_order_is_no_fault(save, tmp_path):
    model, samples = save(network()), rows(12)
    y, folder = results(network(), samples), folder_of(tmp_path / "x", samples)
    (tmp_path / "y").mkdir()
    for index, row in enumerate(y):
        np.save(tmp_path / f"y/out_{index}.npy", row)
    words = "sbs", model, "-i", folder, "--expected"
    assert report(*words, tmp_path / "y")["verdict"] == "ok"
    shuffled = report(*words, save({"y": np.roll(y, 1, 0)}))
    assert shuffled["verdict"] == "unchecked"
    assert "another order" in shuffled["summary"]
    assert report(*words, save({"y": np.roll(y, 1, 1)}))["verdict"] == "fault"


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.not_on("windows", reason="tables need Python")
def test_a_classifiers_scores_are_read_as_people_save_them(save, tmp_path, zipmap):
    x = np.concatenate(rows(40, (1, 3)))
    forest = RandomForestClassifier(9, random_state=0).fit(x, np.where(x[:, 0] > 0, "yes", "no"))
    model, scores = save(to_onnx(forest, x, options={"zipmap": zipmap})), forest.predict_proba(x)

    def verdict(**columns):
        pd.DataFrame(columns).to_csv(tmp_path / "y.csv", index=False)
        return report("sbs", model, "-i", save({"X": x}), "--expected", tmp_path / "y.csv")[
            "verdict"
        ]

    assert verdict(yes=scores[:, 1], no=scores[:, 0]) == "ok"
    assert verdict(yes=scores[:, 0], no=scores[:, 1]) == "fault"
    assert verdict(score=scores[:, 1]) == "ok"
    assert verdict(score=scores[:, 0]) == "fault"
    assert onnxray.sbs(model, inputs=x, expected=scores).verdict == "ok"
    assert onnxray.sbs(model, inputs=x, expected=pd.Series(forest.predict(x))).verdict == "ok"
    pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "target": 1}).to_csv(tmp_path / "x.csv", index=False)
    assert "takes 3 values" in refusal("run", model, "-i", tmp_path / "x.csv")


def test_a_prediction_near_zero_raises_no_alarm():
    model, x = centred(), np.concatenate(rows(3000))
    a, b, c, d = (
        onnx.numpy_helper.to_array(each).astype(float) for each in model.graph.initializer
    )
    y = np.tanh(x @ a + b) @ c + d
    assert np.abs(results(model, [x]) / y - 1).max() > 2e-4
    assert onnxray.sbs(model, inputs=x, expected=y[:, 0]).verdict == "ok"


def _stump(mode, threshold=0.5):
    """1 on one side of the split in column 1, and 2 on the other."""
    node = helper.make_node(
        "TreeEnsembleRegressor",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=[0, 0, 0],
        nodes_nodeids=[0, 1, 2],
        nodes_featureids=[1, 0, 0],
        nodes_modes=[mode, "LEAF", "LEAF"],
        nodes_values=[threshold, 0, 0],
        nodes_truenodeids=[1, 0, 0],
        nodes_falsenodeids=[2, 0, 0],
        target_treeids=[0, 0],
        target_nodeids=[1, 2],
        target_ids=[0, 0],
        target_weights=[1.0, 2.0],
    )
    g = Graph()
    g.input("x", ["n", 3])
    g.nodes.append(node)
    return g.model("y")


@pytest.mark.parametrize(
    ("odd", "trait"), [(np.nan, "a missing value"), (0.5, "a value at a split")]
)
def test_the_rows_that_differ_are_told_with_what_they_share(odd, trait):
    x = np.concatenate(rows(80, (1, 3)))
    x[[3, 20, 41, 77], 1] = x[[5, 6], 2] = odd
    y = np.where(x[:, 1] > 0.5, 2, 1)
    found = onnxray.sbs(_stump("BRANCH_LT"), inputs=x, expected=y)
    assert found.to_dict()["differing_samples"] == ["row 3", "row 20", "row 41", "row 77"]
    assert f"all 4 of them have {trait}" in found.faults[0].message
    assert "column 1 of 'x'; of the 76 that agree, none does" in found.faults[0].message
    assert "the runtime is right" in found.faults[0].message


def test_rows_that_share_nothing_are_given_no_trait():
    x = np.concatenate(rows(80, (1, 3)))
    x[::2, 0] = np.nan
    y = np.where(x[:, 1] > 0.5, 2, 1) + (np.arange(80) < 6)
    assert (
        "of them have"
        not in onnxray.sbs(_stump("BRANCH_LT"), inputs=x, expected=y).faults[0].message
    )


def test_a_forests_ties_and_maps_agree_with_scikit_learn():
    generator = np.random.default_rng(0)
    x = generator.standard_normal((600, 4), np.float32)
    labels = generator.choice(["ant", "bee", "cat"], 200)
    forest = RandomForestClassifier(10, random_state=0).fit(x[:200], labels)
    model = to_onnx(forest, x[:1])
    recorded = [forest.predict(x).astype(object), forest.predict_proba(x)]
    assert onnxray.sbs(model, inputs=x, expected=recorded).verdict == "ok"
    recorded[0][recorded[1].max(1).argmax()] = "dog"
    assert onnxray.sbs(model, inputs=x, expected=recorded).to_dict()["differing"] == 1


@pytest.mark.parametrize("channels_last", [False, True])
def test_inner_tensors_narrow_the_fault_to_nodes(save, channels_last):
    g = Graph()
    tensors = [g.input("x", [1, 3, 8, 8])]
    for _ in range(3):
        tensors.append(g.Tanh(g.Conv(tensors[-1], g.weight(3, 3, 1, 1))))
    model, feeds = g.model(tensors[-1]), {"x": rows(1, (1, 3, 8, 8))[0]}
    recorded = dict(zip(tensors[1:], oracle.outputs(g.model(*tensors[1:]), feeds), strict=True))
    if channels_last:
        recorded = {name: each.transpose(0, 2, 3, 1) for name, each in recorded.items()}
    flags = "-i", save(feeds), "--expected", save(recorded | {"other": np.ones(2)})
    fields = report("sbs", save(model), *flags)
    assert fields["verdict"] == "ok"
    assert remark_of(fields, "not_recorded").endswith("no such tensors: other")
    wrong = clone(model)
    wrong.graph.node[3].op_type = "Softsign"
    [fault] = faults_of(report("sbs", save(wrong), *flags))
    assert fault["nodes"] == [wrong.graph.node[3].name, wrong.graph.node[2].name]


def test_a_quantized_model_is_held_to_the_bound_on_its_loss(save, tmp_path):
    samples = rows(30)
    quantization.quantize_dynamic(save(network()), tmp_path / "int8.onnx")
    given = {"inputs": samples, "expected": results(network(), samples)}
    assert onnxray.sbs(tmp_path / "int8.onnx", **given).verdict == "ok"
    [fault] = onnxray.sbs(tmp_path / "int8.onnx", **given, max_error=1e-3).faults
    assert fault.reason == "loss_over_bound"


def test_a_difference_beside_generated_inputs_is_no_fault():
    g = Graph()
    model = named(g.model(g.Add(g.input("a", ["n", 4]), g.input("b", ["n", 4]))), "y")
    ones = np.ones((2, 4), np.float32)
    assert onnxray.sbs(model, inputs={"a": ones}, expected=ones).verdict == "unchecked"


def _ort_file(model, path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(path)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.add_session_config_entry("session.save_model_format", "ORT")
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return path


def test_an_ort_file_is_compared_by_its_outputs(save, tmp_path):
    model, samples = network(), rows(9)
    samples[6] *= 30
    path, folder = save(model), folder_of(tmp_path / "x", samples)
    right = _ort_file(model, tmp_path / "right.ort")
    wrong = _ort_file(network(clip=20.0), tmp_path / "wrong.ort")
    for pair in ([path, right], [right, path], [right, right]):
        assert report("sbs", *pair)["verdict"] == "ok"
    assert report("sbs", path, wrong, "-i", folder)["differing_samples"] == ["006.npz"]
    assert onnxray.sbs(right, inputs=folder, expected=results(model, samples)).verdict == "ok"
    np.testing.assert_allclose(onnxray.run(right, folder)["y"], results(model, samples), 1e-4, 1e-5)
    for command in ("check", "profile", "precision", "info"):
        assert "only run and sbs" in refusal(command, right)


def test_a_quantized_ort_file_is_held_to_the_bound_on_loss(save, tmp_path):
    path = save(network())
    quantization.quantize_dynamic(path, tmp_path / "int8.onnx")
    candidate = _ort_file(onnx.load(tmp_path / "int8.onnx"), tmp_path / "int8.ort")
    words = "sbs", path, candidate, "-i", folder_of(tmp_path / "x", rows(5))
    assert report(*words)["verdict"] == "ok"
    assert report(*words, "--max-error", "1e-4")["verdict"] == "fault"


def test_an_ort_files_interface_is_read(tmp_path):
    g = Graph()
    ids = g.Cast(g.input("ids", ["batch", 7], TensorProto.INT32), to=TensorProto.FLOAT)
    path = _ort_file(g.model(g.Mul(ids, g.weight(7))), tmp_path / "model.ort")
    fields = report("run", path, "--dim", "batch=3")
    assert any(each.startswith("ids: int32[3,7]") for each in fields["assumptions"])


def test_a_damaged_ort_file_crashes_nothing(tmp_path):
    whole, chance = _ort_file(network(), tmp_path / "a.ort").read_bytes(), random.Random(0)
    for trial in range(30):
        damaged = bytearray(whole[: chance.randrange(9, len(whole))] if trial < 8 else whole)
        for _ in range(20):
            damaged[chance.randrange(8, len(damaged))] = chance.randrange(256)
        (tmp_path / "b.ort").write_bytes(damaged)
        result = call("run", tmp_path / "b.ort")
        assert result.stdout or "b.ort" in result.stderr
