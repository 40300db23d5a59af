"""Reading and writing models, against the onnx package."""

import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import onnxray
import oracle
import zoo
from builder import Graph
from command import call, refusal

NUMERIC_TYPES = [
    name for name, _ in TensorProto.DataType.items() if name not in ("UNDEFINED", "STRING")
]


def round_trip(model, folder):
    onnxray.load(model).save(folder / "copy.onnx")
    return (folder / "copy.onnx").read_bytes()


def test_unknown_fields_survive_at_every_level(tmp_path):
    model = zoo.scanning()
    unknown = b"\xa0\x06\x07" + b"\xaa\x06\x03abc" + b"\xb5\x06\x01\x02\x03\x04"
    graph, body = (
        model.graph,
        next(n for n in model.graph.node if n.op_type == "Scan").attribute[0].g,
    )
    parts = (
        model,
        graph,
        graph.node[0],
        graph.initializer[0],
        graph.input[0].type,
        body.node[0],
        model.functions[0],
    )
    for part in parts:
        part.MergeFromString(unknown)
    written = round_trip(model, tmp_path)
    assert written == model.SerializeToString()
    assert written.count(unknown) == len(parts)


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("name", NUMERIC_TYPES)
def test_every_element_type_reads_as_onnx_reads_it(name, raw):
    dtype = TensorProto.DataType.Value(name)
    values = np.array([1, 0.5, 1, 2, 1, -1, 4])
    values = (np.abs(values) if name[0] == "U" or "E8M0" in name else values).astype(
        helper.tensor_dtype_to_np_dtype(dtype)
    )
    g = Graph()
    g.initializers.append(
        numpy_helper.from_array(values, "w") if raw else helper.make_tensor("w", dtype, [7], values)
    )
    [got] = onnxray.run(g.model(g.Relu(g.input("x", [1]))), tensors="w").values()
    assert got.dtype == values.dtype
    assert got.tolist() == numpy_helper.to_array(g.initializers[0]).tolist()


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers_are_dense_to_their_readers(indices):
    g = Graph()
    model = g.model(g.Add(g.input("x", [2, 3]), "w"))
    parts = (
        numpy_helper.from_array(np.float32([7, 9]), "w"),
        numpy_helper.from_array(np.array(indices)),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    [got] = onnxray.run(model, [np.zeros((2, 3), "f")]).values()
    assert got.tolist() == [[0, 7, 0], [0, 0, 9]]


def save_external(model, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(
        model,
        path,
        save_as_external_data=True,
        location="weights",
        size_threshold=0,
        convert_attribute=True,
    )
    return path


def test_external_data_follows_the_model_also_onto_itself(tmp_path):
    source, target = save_external(zoo.looping(), tmp_path / "a/model.onnx"), tmp_path / "copy.onnx"
    onnxray.load(source).save(target)
    onnxray.load(target).save(target)
    inputs = oracle.inputs_for(zoo.looping())
    expected = oracle.outputs(zoo.looping(), inputs)
    assert oracle.difference(expected, oracle.outputs(onnx.load(target), inputs)) == 0
    assert onnxray.max_diff(expected, onnxray.run(target, inputs))["abs"] == 0
    assert sorted(os.listdir(tmp_path)) == ["a", "copy.onnx", "copy.onnx.data"]


def test_saving_never_overwrites_the_weights_of_its_source(tmp_path):
    onnx.save(zoo.resnet(), tmp_path / "a.onnx", save_as_external_data=True, location="b.onnx.data")
    before = (tmp_path / "b.onnx.data").read_bytes()
    onnxray.load(tmp_path / "a.onnx").save(tmp_path / "b.onnx")
    assert onnx.load(tmp_path / "b.onnx") == onnx.load(tmp_path / "a.onnx")
    with pytest.raises(onnxray.Error, match="overwrite the weights"):
        onnxray.load(tmp_path / "a.onnx").save(tmp_path / "b.onnx.data")
    assert (tmp_path / "b.onnx.data").read_bytes() == before


def _field(number, size):
    encoded = bytearray([number << 3 | 2])
    while size >= 0x80:
        encoded.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes(encoded) + bytes([size])


@pytest.mark.slow
def test_a_model_past_two_gigabytes_is_read_and_written_with_external_data(tmp_path):
    count, g = 2**29 + 5, Graph()
    model = g.model(g.Gather("table", g.input("i", [2], TensorProto.INT64)))
    tensor = TensorProto(name="table", data_type=1, dims=[count]).SerializeToString() + _field(
        9, 4 * count
    )
    graph = _field(5, len(tensor) + 4 * count) + tensor
    with open(tmp_path / "huge.onnx", "wb") as file:
        # Protobuf merges a second graph field into the first; the hole in the file reads as zeros.
        file.write(model.SerializeToString() + _field(7, len(graph) + 4 * count) + graph)
        file.seek(4 * count - 4, os.SEEK_CUR)
        file.write(np.float32(42).tobytes())
    onnxray.load(tmp_path / "huge.onnx").save(tmp_path / "split.onnx")
    try:
        inputs = {"i": np.array([0, count - 1])}
        assert oracle.session(tmp_path / "split.onnx").run(None, inputs)[0].tolist() == [0, 42]
        assert next(iter(onnxray.run(tmp_path / "huge.onnx", inputs).values())).tolist() == [0, 42]
    finally:
        (tmp_path / "split.onnx.data").unlink()


@pytest.mark.not_on("windows", reason="Wine cannot read a link")
def test_links_of_the_hugging_face_cache_are_followed(tmp_path):
    save_external(zoo.resnet(), tmp_path / "blobs/model.onnx")
    snapshot = tmp_path / "snapshots/abc/onnx"
    snapshot.mkdir(parents=True)
    for name, blob in (("model.onnx", "1f"), ("weights", "2e")):
        (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / blob)
        (snapshot / name).symlink_to(f"../../../blobs/{blob}")
    assert call("sbs", snapshot / "model.onnx", snapshot / "model.onnx").returncode == 0


@pytest.mark.parametrize("location", ["../weights", "sub/../../weights", "absolute", "link"])
def test_external_data_outside_the_folder_is_refused(tmp_path, location):
    model = onnx.load(
        save_external(zoo.resnet(), tmp_path / "model.onnx"), load_external_data=False
    )
    (tmp_path / "inner/sub").mkdir(parents=True)
    (tmp_path / "inner/link").symlink_to(tmp_path / "weights")
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = location.replace("absolute", str(tmp_path / "weights"))
    (tmp_path / "inner/model.onnx").write_bytes(model.SerializeToString())
    assert "outside the model's folder" in refusal("run", tmp_path / "inner/model.onnx")


def test_missing_or_short_weights_are_named_and_print_does_without_them(tmp_path):
    path = save_external(zoo.resnet(), tmp_path / "model.onnx")
    os.truncate(tmp_path / "weights", 1000)
    assert "'weights' is too short" in refusal("run", path)
    (tmp_path / "weights").unlink()
    assert "'weights' is missing" in refusal("sbs", path, path)
    listing = call("print", path)
    assert listing.returncode == 0
    assert "float32[8,3,3,3]  # in weights" in listing.stdout
