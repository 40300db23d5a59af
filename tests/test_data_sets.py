"""Folders, patterns, tables and iterables as the inputs of each job."""

import json
import os

import numpy as np
import onnx
import pandas as pd
import pytest
import soundfile
from onnx import TensorProto, numpy_helper
from onnxruntime import quantization
from PIL import Image

import onnxray
import oracle
from builder import Graph
from command import INSTALLED, call, faults_of, refusal, remark_of, report
from data_sets import centred, folder_of, named, network, noisy, results, rows


def test_one_bad_sample_in_a_thousand_is_named_and_located(save, tmp_path):
    samples = rows(1000)
    samples[617] *= 30
    folder = folder_of(tmp_path / "data", samples)
    models = save(network()), save(network(clip=20.0))
    fields = report("sbs", *models, "-i", folder, "--probes", 0, "--repro", tmp_path / "faults")
    assert fields["samples"]["count"] == 1000
    assert fields["samples"]["worst"] == "617.npz"
    assert fields["samples"]["p99"] < 1e-5 < fields["samples"]["max"]
    assert [each["op_type"] for each in faults_of(fields)] == ["Clip"]
    assert "617.npz" in fields["summary"]
    (folder / "617.npz").unlink()
    assert report("sbs", *models, "-i", folder, "--probes", 0)["verdict"] == "ok"


def test_the_spread_is_numpys(save, tmp_path):
    model, samples = network(), rows(101)
    candidate = noisy(model, 0.01)
    right, own = results(model, samples), results(candidate, samples)
    errors = np.linalg.norm(own - right, axis=1) / np.linalg.norm(right, axis=1)
    fields = report("sbs", save(model), save(candidate), "-i", folder_of(tmp_path / "d", samples))
    spread = [fields["samples"][name] for name in ("min", "median", "p95", "p99", "max")]
    np.testing.assert_allclose(spread, np.quantile(errors, [0, 0.5, 0.95, 0.99, 1]), 1e-3)
    worst = [each["sample"] for each in fields["worst_samples"]]
    assert worst == [f"{i:03}.npz" for i in np.argsort(-errors)[:10]]


def test_a_prediction_near_zero_is_measured_against_the_others(save, tmp_path):
    model, samples = centred(), rows(400)
    # Signed weights would saturate on a CPU without VNNI.
    quantization.quantize_dynamic(
        path := save(model), tmp_path / "int8.onnx", weight_type=quantization.QuantType.QUInt8
    )
    right, own = results(model, samples), results(onnx.load(tmp_path / "int8.onnx"), samples)
    assert np.abs((own - right) / right).max() > 0.2
    folder = folder_of(tmp_path / "d", samples)
    fields = report("sbs", path, tmp_path / "int8.onnx", "-i", folder, "--max-error", "10%")
    assert fields["verdict"] == "ok"
    size = np.maximum(np.abs(right), np.sqrt(np.mean(right**2)))
    assert fields["outputs"][0]["error"] == pytest.approx((np.abs(own - right) / size).max(), 1e-2)


@pytest.mark.parametrize("command", ["sbs", "check", "run", "profile", "precision"])
def test_a_file_that_cannot_be_read_is_named_and_leaves_the_verdict_open(save, tmp_path, command):
    folder = folder_of(tmp_path / "data", rows(8))
    (folder / "003.npz").write_bytes((folder / "003.npz").read_bytes()[:70])
    np.savez(folder / "005.npz", x=np.zeros((1, 15), np.float32))
    model = save(network())
    fields = report(command, *[model] * (1 + (command == "sbs")), "-i", folder)
    assert fields["unchecked_reasons"] == ["samples_unchecked"]
    assert fields["samples"]["unchecked"] == ["003.npz", "005.npz"]
    assert fields["samples"]["count"] == 6
    assert "003.npz, 005.npz" in fields["summary"]
    assert any("005.npz: 'x' is float32[1,15]" in each for each in fields["remarks"])


def test_other_files_in_a_folder_are_named_but_are_no_samples(save, tmp_path):
    folder = folder_of(tmp_path / "data" / "inner", rows(3)).parent
    (folder / "README.md").write_text("about")
    (folder / ".DS_Store").write_text("")
    os.mkfifo(folder / "pipe")
    fields = report("check", save(network()), "-i", folder, timeout=60)
    assert (fields["verdict"], fields["samples"]["count"]) == ("ok", 3)
    assert remark_of(fields, "files_left_out").endswith(".DS_Store, README.md, pipe")


def test_data_without_a_sample_is_refused(save, tmp_path):
    model = save(network())
    (empty := tmp_path / "empty").mkdir()
    assert "empty: the folder has no file" in refusal("run", model, "-i", empty)
    assert "no file matches" in refusal("run", model, "-i", empty / "*.npz")
    wrong = folder_of(tmp_path / "wrong", rows(3), name="z")
    assert "000.npz: 'z' is not an input" in refusal("run", model, "-i", wrong)
    assert "in quotes" in refusal("run", model, "-i", *sorted(wrong.iterdir()))


def test_every_way_to_give_the_samples_gives_their_results(save, tmp_path):
    model, samples = network(batch=1), rows(5)
    path, folder = save(model), folder_of(tmp_path / "a" / "b", samples)
    expected, files = results(model, samples), sorted(folder.iterdir())
    table = np.concatenate(samples)
    pd.DataFrame(table).add_prefix("f").to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "rows.json").write_text(json.dumps([{"x": each.tolist()} for each in samples]))
    for sources in (
        [folder],
        [folder / "*.npz"],
        [tmp_path / "a" / "**" / "0??.npz"],
        files,
        [save({"x": table})],
        [save({"x": np.stack(samples)})],
        [tmp_path / "rows.csv"],
        [tmp_path / "rows.json"],
    ):
        flags = [word for each in sources for word in ("-i", each)]
        assert call("run", path, *flags, "-o", tmp_path / "out.npz").returncode == 0, sources
        np.testing.assert_allclose(np.load(tmp_path / "out.npz")["y"], expected, 1e-5, 1e-6)
    for given in (
        folder,
        files,
        iter(files),
        samples,
        ({"x": each} for each in samples),
        [(each,) for each in samples],
        pd.DataFrame(table).add_prefix("f"),
    ):
        np.testing.assert_allclose(onnxray.run(path, given)["y"], expected, 1e-5, 1e-6)


def test_an_iterables_exception_reaches_the_caller():
    def samples():
        yield from rows(3)
        raise KeyError("no more")

    with pytest.raises(KeyError, match="no more"):
        onnxray.sbs(network(), network(), samples())


def _sum_of_two():
    g = Graph()
    both = g.Sub(g.input("a", ["n", 2]), g.input("b", ["m", 2]))
    return named(g.model(g.Mul(both, g.Cast(g.input("k", [], TensorProto.INT32), to=1))), "y")


def test_folders_for_different_inputs_are_paired_and_a_literal_goes_with_each(save, tmp_path):
    model, (a, b) = save(_sum_of_two()), (rows(4, (1, 2), seed) for seed in (1, 2))
    folders = folder_of(tmp_path / "a", a, "a"), folder_of(tmp_path / "b", b, "arr_0")
    flags = ["-i", folders[0], "-i", f"b={folders[1]}", "-i", "k=3"]
    assert call("run", model, *flags, "-o", tmp_path / "y.npy").returncode == 0
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), 3 * (np.vstack(a) - np.vstack(b)))
    (folders[1] / "003.npz").rename(folders[1] / "004.npz")
    assert "003.npz: it would be paired with" in refusal("run", model, *flags)
    (folders[1] / "004.npz").unlink()
    assert "ends after 3 samples" in refusal("run", model, *flags)


@pytest.mark.parametrize(
    ("dtype", "shape", "text", "expected"),
    [
        (TensorProto.INT64, [], "16000", 16000),
        (TensorProto.INT64, [1], "9007199254740993", [9007199254740993]),
        (TensorProto.FLOAT, [1, 1], "-.5", [[-0.5]]),
        (TensorProto.FLOAT, ["n"], "1,2.5,3", [1, 2.5, 3]),
        (TensorProto.INT32, ["b", "n"], "[1, 2]", [[1, 2]]),
        (TensorProto.DOUBLE, [2, 2], "[[1,2],[3,4]]", [[1, 2], [3, 4]]),
        (TensorProto.BOOL, [1], "True", [True]),
        (TensorProto.STRING, ["n", 1], "New York", [["New York"]]),
        (TensorProto.STRING, ["n"], '["a", "7"]', ["a", "7"]),
    ],
)
def test_a_literal_takes_its_inputs_type_and_rank(save, tmp_path, dtype, shape, text, expected):
    g = Graph()
    model = save(g.model((g.Identity(g.input("v", shape, dtype)), dtype)))
    assert call("run", model, "-i", f"v={text}", "-o", tmp_path / "y.npy").returncode == 0
    assert np.load(tmp_path / "y.npy").tolist() == expected


@pytest.mark.parametrize("text", ["1.5", "3000000000", "[[1],[2,3]]", "missing.npy"])
def test_a_literal_that_the_input_cannot_hold_is_refused(save, text):
    assert text in refusal("run", save(_sum_of_two()), "-i", f"k={text}")


def test_inputs_that_are_left_out_are_generated_to_suit_the_others(save):
    a = np.arange(10.0).reshape(5, 2)
    fields = report("run", save(_sum_of_two()), "-i", save({"a": a}), "-i", "k=2")
    assert fields["rows"][0]["shape"] == "[5,2]"
    assert fields["assumptions"] == ["b: float32[5,2], standard normal"]
    assert fields["preparation"] == ["a: converted from float64 to float32"]
    assert not onnxray.run(_sum_of_two(), {"k": 0}, dims={"n": 4})["y"].any()


def test_a_number_that_float32_cannot_hold_is_refused(save):
    assert "float64" in refusal("run", save(network()), "-i", save({"x": np.full((1, 16), 1e300)}))


@pytest.mark.parametrize("declared", [["b", 3, "h", "w"], None])
@pytest.mark.parametrize("text", ["2x3x5x7", "2,3,5,7", "[2, 3, 5, 7]"])
def test_dim_takes_a_whole_shape(save, declared, text):
    g = Graph()
    model = save(g.model(g.Relu(g.input("x", declared))))
    assert report("run", model, "--dim", f"x={text}")["rows"][0]["shape"] == "[2,3,5,7]"
    assert report("check", model, "--dim", f"x={text}")["verdict"] == "ok"
    [y] = onnxray.run(model, dims={"x": (1, 3, 4, 4)}).values()
    assert y.shape == (1, 3, 4, 4)
    if declared:
        assert "does not fit" in refusal("run", model, "--dim", "x=2x4x5x7")


def test_the_sets_of_an_onnx_test_folder_are_samples_with_recorded_outputs(tmp_path):
    model, samples = network(), rows(3)
    onnx.save(model, tmp_path / "model.onnx")
    for i, each in enumerate(samples):
        (folder := tmp_path / f"test_data_set_{i}").mkdir()
        y = results(model, [each]) + (i == 2)
        for name, array in {"input_0.pb": each, "output_0.pb": y}.items():
            (folder / name).write_bytes(numpy_helper.from_array(array).SerializeToString())
    fields = report("sbs", tmp_path / "model.onnx", "-i", tmp_path, "--expected", tmp_path)
    assert fields["differing_samples"] == ["test_data_set_2"]


def test_no_output_replaces_a_sample(save, tmp_path):
    folder = folder_of(tmp_path / "data", rows(3))
    before = (folder / "001.npz").read_bytes()
    assert "overwrite" in refusal("run", save(network()), "-i", folder, "-o", folder / "001.npz")
    with pytest.raises(onnxray.Error, match="overwrite"):
        onnxray.optimize("ir", save(network()), folder / "001.npz", inputs=folder)
    assert (folder / "001.npz").read_bytes() == before


def _root():
    g = Graph()
    return g.model(g.Mul(g.Sqrt(g.input("x", ["batch", 16])), 2.0))


def test_check_finds_the_one_sample_that_gives_nan(save, tmp_path):
    samples = [np.abs(each) for each in rows(300)]
    samples[123][0, 3] = -1
    fields = report("check", save(_root()), "-i", folder_of(tmp_path / "data", samples))
    assert [(each["op_type"], each["kind"]) for each in faults_of(fields)] == [("Sqrt", "nan")]
    assert fields["samples"]["worst"] == "123.npz"


def test_a_sample_on_which_a_node_fails_is_named(save, tmp_path):
    g = Graph()
    model = save(g.model(g.Gather(g.weight(10, 4), g.input("x", ["n"], TensorProto.INT64))))
    folder = folder_of(tmp_path / "data", [np.array([i]) for i in (1, 2, 99, 3)])
    for command in ("run", "check"):
        fields = report(command, model, "-i", folder)
        assert [each["op_type"] for each in faults_of(fields)] == ["Gather"]
        assert "002.npz" in fields["summary"]
    assert report("sbs", model, model, "-i", folder)["samples"]["unchecked"] == ["002.npz"]


def test_profile_times_each_sample_and_explains_the_largest(save, tmp_path):
    samples = [np.ones((count, 16), np.float32) for count in (1, 2, 4096, 3)]
    fields = report("profile", save(network()), "-i", folder_of(tmp_path / "data", samples))
    assert fields["samples"]["count"] == len(fields["slowest_samples"]) == 4
    assert "that is for 002.npz" in fields["summary"]
    assert onnxray.profile(network(), network(), inputs=iter(samples)).verdict == "ok"


def test_optimize_checks_its_result_on_every_sample(save, tmp_path):
    folder = folder_of(tmp_path / "data", rows(7))
    words = "optimize", "ir", save(network()), "-i", folder, "--bound", "top1=100%"
    fields = report(*words, program=INSTALLED)
    assert (fields["verdict"], fields["samples"]["count"]) == ("ok", 7)
    assert fields["outputs"][0]["top1"] == 1


def _normalization():
    g = Graph()
    x = g.linear(g.input("x", ["batch", 16]), 16, 32)
    size = g.Sqrt(g.ReduceMean(g.Mul(x, x), [-1]))
    return named(g.model(g.linear(g.Div(x, size), 32, 10)), "y")


@pytest.mark.parametrize("is_iterable", [False, True])
def test_precision_repairs_what_only_a_late_sample_shows(save, tmp_path, is_iterable):
    samples, mixed = rows(60), tmp_path / "mixed.onnx"
    assert onnxray.precision(_normalization(), inputs=samples, probes=0).verdict == "ok"
    samples[47] *= 500
    given = iter(samples) if is_iterable else folder_of(tmp_path / "data", samples)
    found = onnxray.precision(_normalization(), inputs=given, output=mixed, probes=0)
    assert "Mul" in [each.op_type for each in found.faults]
    assert "confirmed on the other 57" in str(found)
    right = results(_normalization(), samples)
    own = np.concatenate([onnxray.run(mixed, each, runtime="ref")["y"] for each in samples])
    assert (np.linalg.norm(own - right, axis=1) / np.linalg.norm(right, axis=1)).max() < 0.01


@pytest.mark.parametrize("limit", [["--max-error", "1.5%"], ["--bound", "top1=100%"]])
def test_precision_excludes_layers_until_all_samples_pass(save, tmp_path, limit):
    model, samples, mixed = _normalization(), rows(300), tmp_path / "mixed.onnx"
    quantization.quantize_dynamic(path := save(model), tmp_path / "int8.onnx")
    folder = folder_of(tmp_path / "data", samples)
    fields = report("precision", path, tmp_path / "int8.onnx", "-i", folder, *limit, "-o", mixed)
    assert fields["verdict"] == "fault"
    right, own = results(model, samples), results(onnx.load(mixed), samples)
    errors = np.linalg.norm(own - right, axis=1) / np.linalg.norm(right, axis=1)
    assert fields["repaired_error"] == pytest.approx(errors.max(), rel=1e-2, abs=1e-6)
    assert errors.max() <= 0.015 if "--max-error" in limit else fields["outputs"][0]["top1"] == 1


def test_precision_enters_a_branch_that_only_a_late_sample_takes(save, tmp_path):
    g = Graph()
    x = g.input("x", [1, 16])
    then, other = Graph(outer=g), Graph(outer=g)
    y = g.If(
        g.Greater(g.ReduceMax(x, keepdims=0), 9.0),
        then_branch=then.graph(then.linear(x, 16, 16)),
        else_branch=other.graph(other.linear(x, 16, 16)),
    )
    samples = rows(30)
    assert onnxray.precision(g.model(y), inputs=samples).verdict == "unchecked"
    samples[25][0, 0] = 10
    assert onnxray.precision(g.model(y), inputs=samples).verdict == "ok"


def test_pictures_take_the_models_layout_and_the_flags(save, tmp_path):
    g = Graph()
    model = save(named(g.model(g.Identity(g.input("image", [1, 3, 20, 24]))), "y"))
    pixels = np.random.default_rng(0).integers(0, 256, (2, 20, 24, 3), np.uint8)
    (folder := tmp_path / "photos").mkdir()
    for i, each in enumerate(pixels):
        Image.fromarray(each).save(folder / f"{i}.PNG")
    (folder / "labels.txt").write_text("cat\ndog\n")
    flags = "--channels", "bgr", "--scale", "1", "--mean", "10,20,30", "--std", "2"
    fields = report("run", model, "-i", folder, *flags, "-o", tmp_path / "y.npy")
    expected = ((pixels[..., ::-1] - np.array([10, 20, 30])) / 2).transpose(0, 3, 1, 2)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), expected, 1e-6)
    assert "BGR" in fields["preparation"][0]
    assert "labels.txt" in remark_of(fields, "files_left_out")
    one = onnxray.run(model, {"image": folder / "1.PNG"}, mean=[0, 0, 0])["y"]
    np.testing.assert_allclose(one, pixels[1:].transpose(0, 3, 1, 2) / 255, 1e-6)
    (folder / "1.PNG").write_bytes((folder / "1.PNG").read_bytes()[:200])
    assert report("run", model, "-i", folder)["samples"]["unchecked"] == ["1.PNG"]
    assert "1.PNG" in refusal("run", model, "-i", folder / "1.PNG")
    assert "/bin/false" in refusal("run", model, "-i", folder, "--python", "/bin/false")


def _running_sum(keep):
    g = Graph()
    level = g.ReduceMean(g.input("audio", [1, 400]), [1])
    state = g.Add(g.Mul(g.input("state", [1, 1]), keep), level)
    return named(g.model(g.Sigmoid(state), g.Identity(state)), "y", "state_out")


def test_each_model_carries_its_own_state_through_a_recording(save, tmp_path):
    (folder := tmp_path / "sound").mkdir()
    for name in "ab":
        soundfile.write(folder / f"{name}.wav", np.full(4000, 0.25), 16000, "FLOAT")
    model = save(_running_sum(1.0))
    expected = np.tile(np.arange(1, 11) / 4, 2)
    np.testing.assert_allclose(onnxray.run(model, folder)["state_out"][:, 0], expected)
    fields = report("sbs", model, save(_running_sum(0.5)), "-i", folder)
    assert fields["samples"]["worst"] == "a.wav@0.225s"
    assert fields["outputs"][0]["max_abs"] == pytest.approx(2, abs=0.01)


def test_a_table_is_matched_to_the_inputs_by_its_columns(save, tmp_path):
    g = Graph()
    model = named(g.model(g.Sub(g.input("age", ["n", 1]), g.input("Fare_paid", ["n", 1]))), "y")
    (tmp_path / "rows.csv").write_text("name;fare paid;AGE\nann;1,5;30\n\nbob;2;40\n")
    got = onnxray.run(model, tmp_path / "rows.csv")["y"]
    feeds = {"age": np.float32([[30], [40]]), "Fare_paid": np.float32([[1.5], [2]])}
    np.testing.assert_array_equal(got, oracle.outputs(model, feeds)[0])


def test_a_rate_given_as_an_input_is_the_sounds(save, tmp_path):
    g = Graph()
    sound, rate = g.input("input", [1, "samples"]), g.input("sr", [], onnx.TensorProto.INT64)
    model = named(g.model(g.Abs(sound), g.Identity(rate)), "y", "rate")
    soundfile.write(tmp_path / "a.wav", np.full(4000, 0.25), 16000)
    assert onnxray.run(model, {"input": tmp_path / "a.wav", "sr": 8000})["y"].shape == (1, 2000)
    with pytest.raises(onnxray.Error, match="no sample"):
        onnxray.run(model, [])


def test_a_small_picture_gets_sides_that_a_unet_takes(save, tmp_path):
    g = Graph()
    x = g.input("x", [1, 3, "height", "width"])
    half = g.Conv(x, g.weight(3, 3, 1, 1), strides=[2, 2])
    unet = g.model(g.Concat(g.Resize(half, "", [1.0, 1.0, 2.0, 2.0]), x, axis=1))
    plain = Graph()
    plain = plain.model(plain.Relu(plain.input("x", [1, 3, "height", "width"])))
    Image.new("RGB", (101, 61), "teal").save(tmp_path / "odd.png")
    for model, sides in ((unet, (64, 96)), (plain, (61, 101))):
        assert (
            call(
                "run", save(model), "-i", tmp_path / "odd.png", "-o", tmp_path / "y.npy"
            ).returncode
            == 0
        )
        assert np.load(tmp_path / "y.npy").shape[2:] == sides
