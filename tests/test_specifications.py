"""Corners of the formats and interfaces that others define."""

import json
import re
import struct

import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors
from onnx import TensorProto, helper, numpy_helper

import onnxray
from builder import Graph
from command import ROOT, call, refusal
from onnxray._validate.hub import explain


def passing(dtype=TensorProto.FLOAT, shape=(2,)):
    g = Graph()
    return g.model((g.Identity(g.input("x", shape, dtype)), dtype))


@pytest.mark.parametrize("versions", [(11, 18), (18, 11)])
def test_the_highest_opset_of_a_domain_counts(versions):
    g = Graph()
    model = g.model(g.Mish(g.input("x", [1])), opset=versions[0])
    model.opset_import.append(helper.make_opsetid("ai.onnx", versions[1]))
    [got] = onnxray.run(model, [np.zeros(1, "f")]).values()
    assert got.tolist() == [0]


def test_the_last_location_of_external_data_counts(tmp_path):
    g = Graph()
    weight = TensorProto(name="w", data_type=1, dims=[1], data_location=TensorProto.EXTERNAL)
    for value, name in enumerate(["first", "last"]):
        (tmp_path / name).write_bytes(np.float32(value).tobytes())
        weight.external_data.add(key="location", value=name)
    g.initializers.append(weight)
    (path := tmp_path / "model.onnx").write_bytes(g.model(g.Relu("w")).SerializeToString())
    [got] = onnxray.run(path).values()
    assert got.tolist() == numpy_helper.to_array(onnx.load(path).graph.initializer[0]).tolist()


def test_a_sparse_tensor_of_strings_is_empty_elsewhere():
    g = Graph()
    model = g.model((g.Identity("w"), TensorProto.STRING))
    values = helper.make_tensor("w", TensorProto.STRING, [2], [b"a", b"bc"])
    indices = numpy_helper.from_array(np.int64([0, 2]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [4]))
    [got] = onnxray.run(model).values()
    assert got.tolist() == ["a", "", "bc", ""]


def test_a_string_reaches_the_runtime_past_a_nul():
    strings = np.array(["a\0b", ""], object)
    [got] = onnxray.run(passing(TensorProto.STRING), [strings]).values()
    assert got.tolist() == strings.tolist()


def holding(values, name="w"):
    g = Graph()
    g.initializers.append(numpy_helper.from_array(values, name))
    return g.model(g.Relu(g.input("x", [1])))


def test_safetensors_holds_four_bit_floats(tmp_path, save):
    values, path = np.array([0.5, -6], ml_dtypes.float4_e2m1fn), tmp_path / "out.safetensors"
    assert call("run", save(holding(values)), "--tensor", "w", "-o", path).returncode == 0
    [(_, written)] = safetensors.deserialize(path.read_bytes())
    assert (written["dtype"], written["shape"], written["data"]) == ("F4", [2], b"\xf1")
    assert "half a byte" in refusal("run", save(holding(values[:1])), "--tensor", "w", "-o", path)

    header = json.dumps({"x": {"dtype": "F4", "shape": [2], "data_offsets": [0, 1]}}).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + b"\xf1")
    model = save(passing(TensorProto.FLOAT4E2M1))
    assert "[0.5, -6" in call("run", model, "--inputs", path, "--tensor", "x").stdout


def test_safetensors_reserves_a_name(tmp_path, save):
    model, path = save(holding(np.ones(1, "f"), "__metadata__")), tmp_path / "out.safetensors"
    assert "reserves" in refusal("run", model, "--tensor", "__metadata__", "-o", path)


def test_only_the_known_versions_of_npy_are_read(tmp_path, save):
    model, path = save(passing()), tmp_path / "x.npy"
    for major in (1, 2, 3):
        with open(path, "wb") as file:
            np.lib.format.write_array(file, np.float32([7, 9]), (major, 0))
        assert "[7" in call("run", model, "--inputs", path).stdout
    path.write_bytes(path.read_bytes().replace(b"NUMPY\3", b"NUMPY\4"))
    assert "version, 4.0" in refusal("run", model, "--inputs", path)


class Foreign:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_an_array_that_has_only_dlpack():
    [got] = onnxray.run(passing(), {"x": Foreign(np.float32([1, 2, 3])[::2])}).values()
    assert got.tolist() == [1, 3]
    with pytest.raises(TypeError, match="cannot view this Foreign"):
        onnxray.run(passing(), {"x": Foreign(np.array(["a", "b"]))})


@pytest.mark.parametrize(
    ("kind", "cause"), [("DisabledRepoError", "disabled"), ("EgressLimitError", "downloads")]
)
def test_the_hubs_rarer_refusals_are_explained(kind, cause):
    # The hub's errors are told by name, and older releases of its client lack some.
    assert cause in str(explain("some/model", type(kind, (OSError,), {})("Client Error.")))


def test_operators_that_count_as_settled_have_only_gained_types():
    source = (ROOT / "src/locate/region.c").read_text()
    first, last = map(int, re.findall(r"_OPSET = (\d+)", source))
    names = re.findall(r"[A-Z]\w+", re.search(r"SETTLED\[\] =(.*?);", source, re.DOTALL)[1])
    assert len(names) > 20

    def meaning(name, opset):
        schema = onnx.defs.get_schema(name, opset)
        defaults = {key: str(each.default_value) for key, each in schema.attributes.items()}
        return [each.name for each in (*schema.inputs, *schema.outputs)], defaults

    for name in names:
        assert all(meaning(name, n) == meaning(name, first) for n in range(first, last + 1)), name
