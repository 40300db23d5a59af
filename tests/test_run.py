"""The run command, against ONNX Runtime's own Python package."""

import ctypes.util
import re
import shutil
import venv
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors.numpy
from onnx import TensorProto, helper, numpy_helper

import onnxray
import oracle
import rewrites
import zoo
from builder import Graph
from command import COMMAND, ROOT, RUNTIME, call, faults_of, refusal, report


@pytest.mark.parametrize("name", zoo.MODELS)
def test_outputs_equal_the_runtimes_even_with_nodes_reversed(tmp_path, save, name):
    model = zoo.MODELS[name]()
    inputs = oracle.inputs_for(model)
    expected = oracle.outputs(model, inputs)
    model.graph.node.reverse()
    assert (
        call("run", save(model), "--inputs", save(inputs), "-o", tmp_path / "out.npz").returncode
        == 0
    )
    got = np.load(tmp_path / "out.npz")
    assert list(got) == [each.name for each in model.graph.output]
    assert oracle.difference(expected, got.values()) < 1e-6


def test_inner_tensors_by_name_and_pattern(tmp_path, save):
    model, output = zoo.resnet(), tmp_path / "out.safetensors"
    inputs = oracle.inputs_for(model)
    shown = call(
        "run", save(model), "-i", save(inputs), "-t", "relu_*", "-t", "conv_1", "-o", output
    ).stdout
    names = [n.output[0] for n in model.graph.node if n.op_type == "Relu"] + ["conv_1"]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    got = safetensors.numpy.load_file(output)
    assert got.keys() == set(names)
    assert (
        oracle.difference(oracle.outputs(model, inputs)[1:], [got[name] for name in names]) < 1e-6
    )
    assert f"conv_1: float32[2,8,24,24] from {got['conv_1'].min():.4g} to" in shown


def _write_folder(path, arrays):
    (path / "test_data_set_0").mkdir(parents=True)
    for index, array in enumerate(arrays.values()):
        onnx.save_tensor(numpy_helper.from_array(array), path / f"test_data_set_0/input_{index}.pb")
    return [path]


def _write_npy(path, arrays):
    for name, array in arrays.items():
        np.save(f"{path}{name}.npy", np.asfortranarray(array.astype(array.dtype.newbyteorder(">"))))
    return [f"{name}={path}{name}.npy" for name in reversed(arrays)]


WRITERS = {
    "npz": lambda path, arrays: np.savez(path, **arrays) or [f"{path}.npz"],
    "compressed": lambda path, arrays: np.savez_compressed(path, **arrays) or [f"{path}.npz"],
    "unnamed": lambda path, arrays: np.savez(path, *arrays.values()) or [f"{path}.npz"],
    "safetensors": lambda path, arrays: (
        safetensors.numpy.save_file(arrays, path, {"é": "\n"}) or [path]
    ),
    "big-endian Fortran npy": _write_npy,
    "test folder": _write_folder,
}


@pytest.mark.parametrize("form", WRITERS)
def test_every_input_format_gives_the_same_result(tmp_path, save, form):
    model = zoo.decoder(layers=1)
    inputs = {name: np.ascontiguousarray(array) for name, array in oracle.inputs_for(model).items()}
    flags = [f"--inputs={each}" for each in WRITERS[form](tmp_path / "inputs", inputs)]
    assert call("run", save(model), *flags, "-o", tmp_path / "out.npz").stderr == ""
    assert (
        oracle.difference(oracle.outputs(model, inputs), np.load(tmp_path / "out.npz").values())
        < 1e-6
    )


def test_strings_sequences_and_narrow_types_cross_to_the_runtime_and_back(tmp_path, save):
    g = Graph()
    words = g.StringConcat(g.input("s", [2], TensorProto.STRING), np.array(["é", "b"], object))
    parts = g.SplitToSequence(g.input("x", [2, 3000]), keepdims=0)
    half = g.Cast(g.Cast(g.input("h", [2], TensorProto.BFLOAT16), to=1), to=TensorProto.BFLOAT16)
    model = g.model((words, TensorProto.STRING), (half, TensorProto.BFLOAT16), opset=20)
    model.graph.output.append(helper.make_tensor_sequence_value_info(parts, 1, None))
    inputs = {
        "s": np.array(["a", "猫"]),
        "x": np.arange(6000, dtype="f").reshape(2, -1),
        "h": np.array([1.5, -3], ml_dtypes.bfloat16),
    }
    call("run", save(model), "-i", save(inputs), "-o", tmp_path / "out.npz")
    from_file, got = np.load(tmp_path / "out.npz"), onnxray.run(model, inputs)
    assert from_file[words].tolist() == got[words].tolist() == ["aé", "猫b"]
    assert from_file[half].tolist() == got[half].tolist() == [1.5, -3]
    assert from_file[f"{parts}.1"].tolist() == got[parts][1].tolist() == inputs["x"][1].tolist()


@pytest.mark.parametrize(
    "dtype", [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]
)
def test_packed_weights_reach_the_runtime(dtype):
    values, g = (np.arange(9001) % 4 + ml_dtypes.iinfo(dtype).min).astype(dtype), Graph()
    model = g.model(g.DequantizeLinear(values, g.input("scale", [])), opset=25)
    [got] = onnxray.run(model, [np.float32(0.5)]).values()
    assert got.tolist() == (values.astype("f") / 2).tolist()


def test_a_failing_node_is_named_with_its_inputs(tmp_path, save):
    g = Graph()
    model = g.model(g.Relu(g.Reshape(g.Relu(g.input("x", ["n"])), [3, 5])))
    [fault] = faults_of(
        report("run", save(model), "-i", save({"x": np.ones(20, "f")}), "-o", tmp_path / "out.npz")
    )
    assert (fault["reason"], fault["nodes"]) == ("node_fails", [model.graph.node[1].name])
    assert "float32[20] from 1 to 1" in fault["message"]
    assert "int64[2] = [3, 5]" in fault["message"]
    assert ".h:" not in fault["message"]
    assert not (tmp_path / "out.npz").exists()


def _with_custom(op_type):
    g = Graph()
    middle = getattr(g, op_type)(g.Tanh(g.Relu(g.input("x", [4]))), domain="test")
    return g.model(g.Neg(g.Exp(middle)))


def test_custom_operators_run_and_a_crash_names_its_node(save, custom_ops):
    x = np.float32([-1, 0, 1, 2])
    [got] = onnxray.run(_with_custom("Twice"), [x], custom_ops=custom_ops).values()
    np.testing.assert_allclose(got, -np.exp(2 * np.tanh(x.clip(0))), 1e-6)
    good, crashing = save(_with_custom("Twice")), save(_with_custom("Abort"))
    for command in (["run", crashing], ["sbs", good, crashing]):
        [fault] = faults_of(report(*command, "--custom-ops", custom_ops))
        assert (fault["reason"], fault["nodes"]) == ("node_crashes", ["node_abort_2"])
    assert report("sbs", good, good)["verdict"] == "unchecked"


def test_positions_in_the_runtimes_table_are_those_of_its_header(ort_headers, tmp_path):
    slots = re.findall(
        r"X\((\d+), [^,]+, (\w+)", (ROOT / "workers/onnxruntime/ort_api.h").read_text()
    )
    assert len(slots) > 40
    checks = [f"offsetof(OrtApi, {name}) == {slot} * sizeof(void *)" for slot, name in slots]
    checks += [
        "offsetof(OrtAllocator, Info) == 3 * sizeof(void *)",
        "ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2 == 24",
    ]
    lines = [
        "#include <stddef.h>",
        "#include <onnxruntime_c_api.h>",
        *(f'_Static_assert({each}, "{each}");' for each in checks),
    ]
    (tmp_path / "slots.c").write_text("\n".join(lines))
    assert call("-fsyntax-only", "-I", ort_headers, tmp_path / "slots.c", program="cc").stderr == ""


def test_a_library_that_the_user_names_is_never_passed_over(save):
    model = save(zoo.resnet())
    assert call("run", model, env={"ONNXRAY_ORT_LIB": "/nowhere"}).returncode == 2
    assert (
        call(
            "run", model, "--ort-lib", RUNTIME, "--threads", 1, env={"ONNXRAY_ORT_LIB": "/nowhere"}
        ).returncode
        == 0
    )
    assert call("print", model, env={"ONNXRAY_ORT_LIB": "/nowhere"}).returncode == 0


def generated(model, **options):
    return onnxray.run(
        model, tensors=onnxray.load(model).inputs + onnxray.load(model).outputs, **options
    )


@pytest.mark.parametrize(
    ("dims", "past", "new"),
    [({}, 3, 8), ({"past": 0}, 0, 8), ({"total": 20, "sequence": 1}, 19, 1)],
)
def test_generated_inputs_suit_a_decoder(dims, past, new):
    got = generated(zoo.decoder(), dims=dims)
    assert got["past_key_values.1.value"].shape == (2, 4, past, 8)
    assert got["attention_mask"].shape == (2, past + new)
    assert got["position_ids"].tolist() == [list(range(past, past + new))] * 2
    assert 0 <= got["input_ids"].min() < got["input_ids"].max() < 50


def test_dimensions_agree_by_meaning_arithmetic_and_weights():
    model = zoo.decoder(layers=1)
    for index, each in enumerate(model.graph.input):
        for axis, dim in enumerate(each.type.tensor_type.shape.dim):
            dim.dim_param and setattr(dim, "dim_param", f"s{index}{axis}")
    assert generated(model, dims={"s01": 5})["attention_mask"].shape == (2, 8)
    g = Graph()
    joined = g.Add(
        g.Concat(g.input("a", ["n"]), "a", g.input("b", ["m"]), axis=0), g.input("c", ["2*n + m"])
    )
    got = generated(
        g.model(joined, g.MatMul(g.input("d", [None, "k"]), g.weight(13, 2))), dims={"n": 3, "m": 4}
    )
    assert (got["c"].shape, got["d"].shape) == ((10,), (2, 13))


def test_generated_inputs_follow_the_seed_and_are_told(save):
    model = zoo.encoder(layers=1)
    first, again, other = (
        generated(each, seed=seed)["input_ids"].tolist()
        for each, seed in ((model, 1), (rewrites.scramble(model)[0], 1), (model, 2))
    )
    assert first == again != other
    assumptions = report("run", save(model), "--dim", "batch=3")["assumptions"]
    assert assumptions[:2] == [
        "batch=3, sequence=8",
        "input_ids: int64[3,8], ids below 50, the size of their table",
    ]


def test_a_model_that_needs_one_row_gets_it_and_says_so(save):
    g = Graph()
    fields = report("run", save(g.model(g.Reshape(g.input("x", ["batch", 4]), [4]))))
    assert fields["verdict"] == "ok"
    assert fields["assumptions"][0] == "batch=1"
    assert "second choice" in fields["assumptions"][-1]


def test_print_shows_types_and_bodies_and_no_weights(save):
    listing = call("print", save(onnx.shape_inference.infer_shapes(zoo.scanning(width=300)))).stdout
    assert "input  x: float32[sequence,3,300]" in listing
    assert "\n  body:\n    input  state: float32[3,300]" in listing
    assert "function local.Centre(v, @alpha)" in listing
    assert "alpha=@alpha" in listing
    assert len(listing) < 5000


@pytest.mark.not_on("windows", "arm64", reason="it lays out this machine's files")
def test_the_runtime_is_found_where_the_environment_reaches_it(tmp_path, save):
    venv.create(tmp_path / "venv", symlinks=True)
    command = shutil.copy(COMMAND, tmp_path / "venv/bin")
    beside = Path(COMMAND).with_name("onnxray-worker")
    worker = beside if beside.exists() else Path(onnxray._native.__file__).with_name(beside.name)
    shutil.copy(worker, tmp_path / "venv/bin")
    settings = {"program": command, "env": {"ONNXRAY_ORT_LIB": ""}, "cwd": RUNTIME.parent}
    model = save(zoo.resnet())
    if not ctypes.util.find_library("onnxruntime"):
        assert "ONNX Runtime was not found" in refusal("run", model, **settings)
    [packages] = tmp_path.glob("venv/lib/python3*/site-packages")
    (packages / "elsewhere.pth").write_text(str(RUNTIME.parent))
    assert report("run", model, **settings)["verdict"] == "ok"
