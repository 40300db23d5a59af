"""`lighten` finds large data wherever a file can hold it, and `unlighten` puts stand-ins back."""

import json
import struct
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper

import onnxray
from builder import Graph, clone
from command import call, refusal, report

SIZE = 5000
X = {"x": np.random.default_rng(0).standard_normal((2, SIZE), np.float32)}


class Secrets:
    """Draws weights, and remembers them to search files for."""

    def __init__(self):
        self.random, self.drawn = np.random.default_rng(1), []

    def array(self, count=SIZE):
        self.drawn.append(self.random.standard_normal(count, np.float32))
        return self.drawn[-1]

    def floats(self, count=SIZE):
        return self.array(count).tolist()

    def tensor(self, name=""):
        return numpy_helper.from_array(self.array(), name)

    def sparse(self, name="values"):
        indices = numpy_helper.from_array(np.arange(SIZE) * 2)
        return helper.make_sparse_tensor(self.tensor(name), indices, [2, SIZE])

    def found_in(self, path):
        """Whether each has two numbers in a row in the file, packed or as fields of a list."""
        data = Path(path).read_bytes()
        pairs = [[struct.pack("<f", number) for number in each[100:102]] for each in self.drawn]
        return [any(joint.join(pair) in data for joint in (b"", b"\x3d")) for pair in pairs]


def _model(node, *more, functions=(), ml=3):
    domains = {"": 18, "ai.onnx.ml": ml, "local": 1}
    graph = helper.make_graph(
        [node, *more],
        "graph",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [2, SIZE])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [2, None])],
    )
    opsets = [helper.make_opsetid(*each) for each in domains.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10, functions=functions)


def _ml(op_type, outputs=("y",), ml=3, **attributes):
    node = helper.make_node(op_type, ["x"], outputs, "node", domain="ai.onnx.ml", **attributes)
    return _model(node, ml=ml)


def _linear(s):
    return _ml("LinearRegressor", coefficients=s.floats(), intercepts=[0.5])


def _svm(s):
    return _ml(
        "SVMRegressor",
        support_vectors=s.floats(),
        coefficients=[1.0],
        rho=[0.0],
        n_supports=1,
        kernel_params=[0.1, 0.0, 3.0],
    )


def _scaler(s):
    return _ml("Scaler", offset=s.floats(), scale=s.floats())


def _old_trees(s):
    trees = np.arange(SIZE)
    return _ml(
        "TreeEnsembleRegressor",
        n_targets=1,
        nodes_treeids=trees.repeat(3),
        nodes_nodeids=[0, 1, 2] * SIZE,
        nodes_featureids=trees.repeat(3),
        nodes_modes=["BRANCH_LEQ", "LEAF", "LEAF"] * SIZE,
        nodes_values=s.floats(3 * SIZE),
        nodes_truenodeids=[1, 0, 0] * SIZE,
        nodes_falsenodeids=[2, 0, 0] * SIZE,
        target_treeids=trees.repeat(2),
        target_nodeids=[1, 2] * SIZE,
        target_ids=[0, 0] * SIZE,
        target_weights=s.floats(2 * SIZE),
    )


def _new_trees(s):
    trees = np.arange(SIZE)
    return _ml(
        "TreeEnsemble",
        ml=5,
        n_targets=1,
        tree_roots=trees,
        nodes_featureids=trees,
        nodes_modes=numpy_helper.from_array((trees % 4).astype("B")),
        nodes_splits=s.tensor(),
        nodes_truenodeids=trees,
        nodes_falsenodeids=trees[::-1],
        nodes_trueleafs=[1] * SIZE,
        nodes_falseleafs=[1] * SIZE,
        leaf_targetids=[0] * SIZE,
        leaf_weights=s.tensor(),
    )


def _adding(**constant):
    return _model(
        helper.make_node("Constant", [], ["w"], **constant),
        helper.make_node("Add", ["x", "w"], ["y"]),
    )


def _sparse_initializer(s):
    model = _model(helper.make_node("Add", ["x", "w"], ["y"]))
    model.graph.sparse_initializer.append(s.sparse("w"))
    return model


def _referring(node, name, kind):
    node.attribute.add(name=name, ref_attr_name="p", type=kind)
    return node


def _function(name, nodes, default=None):
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
    defaults = [] if default is None else [helper.make_attribute("p", default)]
    parameters = [] if defaults else ["p"]
    return helper.make_function("local", name, ["x"], ["y"], nodes, opsets, parameters, defaults)


def _calling(nodes, default=None, **passed):
    node = helper.make_node("F", ["x"], ["y"], "call", domain="local", **passed)
    return _model(node, functions=[_function("F", nodes, default)])


def _add_parameter(name="value", kind=AttributeProto.TENSOR):
    constant = _referring(helper.make_node("Constant", [], ["w"]), name, kind)
    return [constant, helper.make_node("Add", ["x", "w"], ["y"])]


def _body(s, output):
    nodes = [
        helper.make_node("Constant", [], [f"{output}_c"], value=s.tensor()),
        helper.make_node("Add", [f"{output}_c", f"{output}_w"], [output]),
    ]
    declared = helper.make_tensor_value_info(output, TensorProto.FLOAT, [SIZE])
    return helper.make_graph(nodes, output, [], [declared], [s.tensor(f"{output}_w")])


def _default_graph(s):
    choice = helper.make_node("If", ["flag"], ["w"], else_branch=_body(s, "other"))
    nodes = [
        helper.make_node("Constant", [], ["flag"], value=numpy_helper.from_array(np.array(True))),
        _referring(choice, "then_branch", AttributeProto.GRAPH),
        helper.make_node("Add", ["x", "w"], ["y"]),
    ]
    return _calling(nodes, _body(s, "chosen"))


def _training(s):
    model = _model(helper.make_node("Add", ["x", "w"], ["y"]))
    model.graph.initializer.append(s.tensor("w"))
    start, step = _body(s, "start"), _body(s, "step")
    model.training_info.append(
        helper.make_training_info(step, [("w", "step")], start, [("w", "start")])
    )
    return model


PLACES = {
    "linear": _linear,
    "svm": _svm,
    "scaler": _scaler,
    "old trees": _old_trees,
    "new trees": _new_trees,
    "value_floats": lambda s: _adding(value_floats=s.floats()),
    "sparse_value": lambda s: _adding(sparse_value=s.sparse()),
    "sparse initializer": _sparse_initializer,
    "passed tensor": lambda s: _calling(_add_parameter(), p=s.tensor()),
    "default tensor": lambda s: _calling(_add_parameter(), s.tensor()),
    "default floats": lambda s: _calling(
        _add_parameter("value_floats", AttributeProto.FLOATS), s.floats()
    ),
    "tensors": lambda s: _calling(
        [helper.make_node("Neg", ["x"], ["y"])], [s.sparse()], p=[s.tensor(), s.tensor()]
    ),
    "default graph": _default_graph,
    "training_info": _training,
}


def _lighten(path):
    light = path.with_name("light.onnx")
    return light, report("lighten", path, "-o", light)["rows"]


def _unlighten(light):
    report("unlighten", light, "-o", restored := light.with_name("restored.onnx"))
    return onnx.load(restored)


def _run(model):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, X)[0]


@pytest.mark.parametrize("place", PLACES)
def test_weights_are_dropped_wherever_they_are_and_stand_ins_run(save, place):
    secrets = Secrets()
    model = PLACES[place](secrets)
    light, rows = _lighten(path := save(model))
    assert all(secrets.found_in(path))
    assert not any(secrets.found_in(light))
    assert sum(row["action"] == "removed" for row in rows) == len(secrets.drawn)
    assert all(bool(row["reason"]) == (row["action"] == "kept") for row in rows)
    # onnx-diagnostic passes an entry's fields on as keywords.
    for entry in json.loads(Path(f"{light}.stats").read_text()).values():
        assert entry.keys() == {"mean", "std", "min", "max", "shape", "itype"}
    restored = _unlighten(light)
    onnx.checker.check_model(restored)
    if place != "value_floats":  # which comes back as a tensor
        assert restored.ByteSize() == pytest.approx(model.ByteSize(), rel=0.002)
    got = _run(restored)
    assert got.shape == _run(model).shape
    assert np.isfinite(got).all()


def test_a_restored_list_has_the_saved_statistics(save):
    secrets = Secrets()
    [node] = _unlighten(_lighten(save(_linear(secrets)))[0]).graph.node
    before, after = secrets.drawn[0], np.float32(helper.get_node_attr_value(node, "coefficients"))
    assert (after.min(), after.max()) == (before.min(), before.max())
    assert (after.mean(), after.std()) == pytest.approx((before.mean(), before.std()), abs=0.05)


def test_external_data_of_training_info_is_dropped_or_brought_inside(tmp_path, save):
    secrets = Secrets()
    model = _training(secrets)
    weights = model.training_info[0].algorithm.initializer
    weights.append(small := numpy_helper.from_array(np.arange(400), "small"))
    for number, tensor in enumerate(weights):
        (tmp_path / f"{number}.bin").write_bytes(tensor.raw_data)
        onnx.external_data_helper.set_external_data(tensor, f"{number}.bin")
        tensor.ClearField("raw_data")
    light, _ = _lighten(save(model))
    assert not any(secrets.found_in(light))
    assert not Path(f"{light}.data").exists()
    assert _unlighten(light).training_info[0].algorithm.initializer[1] == small


def test_what_stays_is_named_with_its_reason_on_the_first_screen(tmp_path, save):
    g, random = Graph(), np.random.default_rng(0)
    x = g.input("x", [2, SIZE])
    outputs = [
        g.EPContext(x, domain="com.microsoft", ep_cache_context=random.bytes(20_000)),
        g.LabelEncoder(x, domain="ai.onnx.ml", keys_floats=random.random(SIZE).tolist()),
        g.CategoryMapper(x, domain="ai.onnx.ml", cats_strings=list(map(str, range(SIZE)))),
        g.Add(x, g.Cast(g.Constant(value_ints=range(SIZE)), to=1)),
        g.Add(x, np.where(random.random(SIZE) < 0.5, -1e9, 0)),
        g.Identity(np.array(["word " * SIZE], object)),
    ]
    model = g.model(*outputs)
    model.graph.sparse_initializer.append(Secrets().sparse("sparse"))
    model.metadata_props.add(key="vocabulary", value="word " * SIZE)
    line = "lighten", save(model), "-o", tmp_path / "light.onnx", "--no-strip"
    kept = {row["name"]: row["reason"] for row in report(*line)["rows"] if row["reason"]}
    expected = {
        "node_epcontext_0.ep_cache_context": "weights",
        "node_labelencoder_1.keys_floats": "keys",
        "node_categorymapper_2.cats_strings": "text",
        "constant_3": "indices",
        "constant_6": "mask",
        "constant_8": "text",
        "sparse": "positions",
        "vocabulary": "metadata",
    }
    assert kept.keys() == expected.keys()
    lines = call(*line).stdout.splitlines()
    for name, word in expected.items():
        assert word in kept[name]
        assert any(name in each and kept[name] in each for each in lines)


def test_an_attribute_that_a_nested_function_reads_as_indices_stays(save):
    inner = [
        _referring(helper.make_node("Constant", [], ["w"]), "value", AttributeProto.TENSOR),
        helper.make_node("Cast", ["w"], ["i"], to=TensorProto.INT64),
        helper.make_node("Gather", ["x", "i"], ["y"], axis=1),
    ]
    passing = helper.make_node("G", ["x"], ["y"], domain="local")
    order = numpy_helper.from_array(np.random.default_rng(0).permutation(SIZE).astype("f"))
    model = _calling([_referring(passing, "p", AttributeProto.TENSOR)], p=order)
    model.functions.append(_function("G", inner))
    light, [row] = _lighten(save(model))
    assert (row["name"], row["action"]) == ("call.p", "kept")
    assert _unlighten(light) == model


def test_python_strips_metadata_unless_told_not_to(tmp_path):
    model, light = _linear(Secrets()), tmp_path / "light.onnx"
    model.graph.node[0].metadata_props.add(key="stack_trace", value="/home/someone/model.py")
    onnxray.lighten(model, light)
    assert b"someone" not in light.read_bytes()
    onnxray.lighten(model, light, strip=False)
    assert b"someone" in light.read_bytes()


def test_places_that_cannot_be_followed_are_refused(tmp_path, save):
    light, _ = _lighten(save(_new_trees(Secrets())))
    assert "lightened already" in refusal("lighten", light, "-o", tmp_path / "again.onnx")
    model, stats = onnx.load(light), Path(f"{light}.stats")
    places, entries = json.loads(model.metadata_props[0].value), json.loads(stats.read_text())
    key, other = places
    # The release that knows only format 1 refuses by this number.
    assert places[key]["format"] == 2

    def refused(place=None, statistics=entries):
        changed = clone(model)
        changed.metadata_props[0].value = json.dumps(places | {key: places[key] | (place or {})})
        onnx.save(changed, light)
        stats.write_text(json.dumps(statistics))
        return refusal("unlighten", light, "-o", tmp_path / "out.onnx")

    assert "later release" in refused({"format": 3})
    assert '"slot"' in refused({"slot": 999})
    assert "does not fit" in refused(places[other])
    assert "does not fit" in refused(statistics=entries | {key: entries[key] | {"shape": [7]}})
    assert "lacks" in refused(statistics={other: entries[other]})
    assert not (tmp_path / "out.onnx").exists()
