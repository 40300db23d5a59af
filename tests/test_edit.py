"""lighten, unlighten, extract, partition and optimize."""

import json
import os
import resource
import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import manual
import onnxray
import oracle
import zoo
from builder import Graph, clone, scopes
from command import INSTALLED, PLATFORM, ROOT, call, refusal, remark_of, report
from onnxray._optimize.job import ALGORITHMS


def weights_of(model):
    found = {t.name: t for scope in scopes(model) for t in getattr(scope, "initializer", ())}
    for scope in scopes(model):
        found |= {n.output[0]: n.attribute[0].t for n in scope.node if n.op_type == "Constant"}
    return {name: numpy_helper.to_array(tensor) for name, tensor in found.items()}


@pytest.fixture
def restore(tmp_path, save):
    """Lightens and unlightens a model."""

    def both(model, *flags, **settings):
        light, restored = tmp_path / "light.onnx", tmp_path / "restored.onnx"
        report("lighten", "-i", save(clone(model), **settings), "-o", light, *flags)
        report("unlighten", "-i", light, "-o", restored)
        return onnx.load(restored)

    return both


def test_restored_weights_have_the_saved_mean_spread_and_range(restore):
    random, g = np.random.default_rng(0), Graph()
    normal = random.standard_normal(30_001)
    shapes = {
        "f": np.r_[normal * 0.02, 40],
        "e": random.random(30_001),
        "d": np.exp(normal),
        ml_dtypes.bfloat16: 1 + normal / 10,
        ml_dtypes.float8_e4m3fn: normal * 8,
        ml_dtypes.float6_e2m3fn: normal,
        "b": normal * 30,
        ml_dtypes.uint4: random.integers(16, size=30_001),
        "H": np.full(30_001, 7),
    }
    for number, (dtype, values) in enumerate(shapes.items()):
        g.initializers.append(numpy_helper.from_array(values.astype(dtype), f"w{number}"))
    model = g.model(g.Relu(g.input("x", [1])))
    restored = weights_of(restore(model))
    for name, original in weights_of(model).items():
        assert (restored[name].dtype, restored[name].shape) == (original.dtype, original.shape)
        before, after = original.astype("d"), restored[name].astype("d")
        assert (after.min(), after.max()) == (before.min(), before.max())
        assert after.mean() == pytest.approx(before.mean(), abs=0.03 * before.std())
        assert after.std() == pytest.approx(before.std(), rel=0.04)
        assert (after == before).all() == (name == "w8")


def test_a_seed_gives_the_same_weights_and_pieces_do_not_repeat(tmp_path, save):
    g = Graph()
    onnxray.lighten(g.model(g.Relu(g.weight(2, 3 << 19))), light := tmp_path / "light.onnx")
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        call("unlighten", light, "-o", tmp_path / name, "--seed", seed)
    a, b, c = ((tmp_path / name).read_bytes() for name in "abc")
    assert a == b != c
    [halves] = weights_of(onnx.load_from_string(a)).values()
    assert abs(np.corrcoef(halves)[0, 1]) < 0.01


@pytest.mark.parametrize("make", [zoo.looping, zoo.scanning])
def test_weights_in_subgraphs_and_functions_are_restored_to_a_model_that_runs(
    tmp_path, restore, make
):
    model = make(width=72)
    for function in model.functions:
        values = np.random.default_rng(0).standard_normal(5000, "f")
        function.node.insert(
            0, helper.make_node("Constant", [], ["big"], value=numpy_helper.from_array(values))
        )
    restored = restore(model, save_as_external_data=True, location="weights")
    assert (tmp_path / "light.onnx").stat().st_size < 10_000
    assert b"location" not in (tmp_path / "light.onnx").read_bytes()
    assert {each.reason for each in onnxray.compare(model, restored).findings} == {"weight_changed"}
    assert all(
        np.isfinite(each).all() for each in oracle.outputs(restored, oracle.inputs_for(model))
    )


def test_tensors_that_carry_meaning_are_kept(restore):
    random, g, size = np.random.default_rng(0), Graph(), 5000
    inner = Graph(outer=g)
    pick = inner.function("Pick", ["a", "i"], [inner.Gather("a", inner.Cast("i", to=7), axis=1)])
    kept = [
        g.constant(random.random(size) + 0.1),
        g.constant(random.integers(9, size=size).astype("b")),
        g.constant(random.permutation(size).astype("f")),
        g.constant(random.permutation(size)),
        g.constant(np.where(random.random(size) < 0.3, -1e9, 0)),
    ]
    weight = g.constant(random.integers(-99, 99, (2, size)).astype("b"))
    x = g.Pick(g.DequantizeLinear(weight, kept[0], kept[1]), g.Identity(kept[2]), domain="local")
    model = g.model(g.Add(g.Gather(x, kept[3], axis=1), kept[4]), functions=[pick])
    before, after = weights_of(model), weights_of(restore(model))
    assert [name for name in before if (before[name] != after[name]).any()] == [weight]


def test_strip_drops_every_doc_string_and_all_metadata(tmp_path, restore):
    model = zoo.scanning()
    graph, body = model.graph, scopes(model)[1]
    for part in (
        model,
        graph,
        graph.input[0],
        graph.initializer[0],
        body.node[0],
        *model.functions,
    ):
        part.doc_string = "/home/someone"
        part.metadata_props.add(key="trace", value="/home/someone")
    assert restore(model, "--no-strip") == model
    assert restore(model) == restore(model, "--strip") == zoo.scanning()


def test_each_tool_restores_the_other_s_files(tmp_path, save):
    folders = [ROOT / "build/peer", *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    if not any(os.path.isdir(f"{folder}/onnx_diagnostic") for folder in folders):
        pytest.skip("onnx-diagnostic is not in build/peer; `make bench` installs it")
    model = zoo.looping(width=72)
    peer = [sys.executable, "-m", "onnx_diagnostic"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    for first, second in ((peer, [INSTALLED]), ([INSTALLED], peer)):
        for tool, command, source, target in (
            (first, "lighten", save(model), "light.onnx"),
            (second, "unlighten", "light.onnx", "restored.onnx"),
        ):
            line = [*tool, command, "-i", source, "-o", target]
            subprocess.run(line, check=True, cwd=tmp_path, env=environment)
        found = onnxray.compare(model, tmp_path / "restored.onnx").findings
        assert {each.reason for each in found} == {"weight_changed"}


ENTRY = {"mean": 1.0, "std": 0.5, "shape": [50, 100], "itype": 1, "min": -1.0, "max": 3.0}


@pytest.fixture
def lightened(tmp_path, save):
    g = Graph()
    path = save(g.model(g.Relu("w")))

    def with_statistics(text, encoding="utf-8"):
        (tmp_path / f"{path.name}.stats").write_text(text, encoding)
        return "unlighten", path, "-o", tmp_path / "out.onnx"

    return with_statistics


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_statistics_as_python_and_editors_write_them(tmp_path, lightened, encoding):
    unknown = {"mean": np.nan, "std": np.nan, "min": -np.inf, "max": np.inf}
    report(*lightened(json.dumps({"w": ENTRY, "v": ENTRY | unknown}, indent=1), encoding))
    weights = weights_of(onnx.load(tmp_path / "out.onnx"))
    assert weights["w"].mean() == pytest.approx(1, abs=0.03)
    assert 0 < weights["v"].std() < 1


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_statistics_in_utf16_are_refused(lightened, encoding):
    line = refusal(*lightened(json.dumps({"w": ENTRY}), encoding))
    assert ".stats" in line
    assert "save it as UTF-8" in line


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([], "no JSON object"),
        ({}, "lacks 'w'"),
        ({"w": 3}, "itype"),
        ({"w": ENTRY | {"itype": 8}}, "itype"),
        ({"w": ENTRY | {"shape": [-1]}}, "shape"),
        ({"w": ENTRY | {"shape": [2**25, 2**25]}}, "no room"),
        ({"w": ENTRY | {"mean": "1,0"}}, "mean"),
        ({"w": ENTRY | {"min": 4}}, "min"),
        ({"w": ENTRY, "relu_0": ENTRY}, "has 'relu_0' already"),
    ],
)
def test_statistics_that_cannot_be_followed(tmp_path, lightened, content, cause):
    assert cause in refusal(*lightened(json.dumps(content)))
    assert not (tmp_path / "out.onnx").exists()


def with_modules(model, size):
    """Names the nodes as TorchScript does, with a module for each `size` of them."""
    for scope in scopes(model):
        for number, node in enumerate(scope.node):
            node.name = f"/layers.{number // size}/{node.name}"
    return model


def test_no_command_harms_its_input_or_leaves_a_part_of_its_output(tmp_path, save):
    path = save(
        with_modules(zoo.encoder(width=72), 40), save_as_external_data=True, location="w.data"
    )
    report("lighten", path, "-o", light := tmp_path / "light.onnx")
    (other := tmp_path / "other").mkdir()
    before = {each: each.read_bytes() for each in tmp_path.iterdir() if each.is_file()}
    lossy = ["lighten", path, "-o"], ["extract", path, "--module", "layers.1", "-o"]
    for command in lossy:
        assert "overwrite the model" in refusal(*command, path)
    for command in (*lossy, ["partition", path]):
        assert "overwrite the weights" in refusal(*command, tmp_path / "w.data")

    if PLATFORM == "windows":
        return

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    for command in (*lossy, ["partition", path]):
        assert "cannot write" in refusal(*command, other / "out.onnx", preexec_fn=small_disk)
    assert "cannot write" in refusal("unlighten", light, "-o", light, preexec_fn=small_disk)
    assert {each: each.read_bytes() for each in tmp_path.rglob("*") if each.is_file()} == before


def all_tensors(model, inputs):
    exposed = clone(model)
    names = [name for node in model.graph.node for name in node.output]
    del exposed.graph.output[:]
    exposed.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    return inputs | dict(zip(names, oracle.outputs(exposed, inputs), strict=True))


@pytest.mark.parametrize("name", zoo.MODELS)
def test_any_module_is_a_valid_model_that_computes_the_same(tmp_path, save, name):
    model = with_modules(zoo.MODELS[name](), size := len(zoo.MODELS[name]().graph.node) // 3)
    for scope in scopes(model)[1:]:
        for node in scope.node:
            node.name = ""
    path, known = save(model), all_tensors(model, oracle.inputs_for(model))
    for number in range(3):
        report("extract", path, "--module", f"layers.{number}", "-o", tmp_path / "part.onnx")
        part = onnx.load(tmp_path / "part.onnx")
        onnx.checker.check_model(part, full_check=True)
        assert model.functions or len(part.graph.node) <= size + 3
        got = oracle.outputs(part, {each.name: known[each.name] for each in part.graph.input})
        assert oracle.difference([known[each.name] for each in part.graph.output], got) == 0


def test_extract_from_inside_a_loop_an_if_and_a_function(tmp_path, save):
    def part(model, *flags):
        report("extract", save(model), *flags, "-o", tmp_path / "part.onnx")
        onnx.checker.check_model(cut := onnx.load(tmp_path / "part.onnx"), full_check=True)
        return cut

    model, x = zoo.looping(), np.random.default_rng(0).standard_normal((2, 8), "f")
    weights, branch, body = weights_of(model), scopes(model)[-1].node, scopes(model)[3].node
    cut = part(model, "--from", branch[0].input[0], "--to", branch[2].output[0])
    [got] = oracle.outputs(cut, {branch[0].input[0]: x})
    expected = np.tanh(x @ weights[branch[0].input[1]] + weights[branch[1].input[1]])
    np.testing.assert_allclose(got, expected, atol=1e-6)
    cut = part(model, "--to", body[5].output[0])
    assert [each.name for each in cut.graph.input] == ["x", "step", "state"]
    [got] = oracle.outputs(cut, {"x": x, "step": np.array(2), "state": x})
    np.testing.assert_allclose(got.sum(-1), 1, atol=1e-6)
    cut = part(zoo.scanning(), "--module", zoo.scanning().graph.node[0].name)
    assert [node.op_type for node in cut.graph.node][-3:] == ["LeakyRelu", "Tanh", "Add"]


@pytest.mark.parametrize(
    ("dims", "axes", "inputs"),
    [
        (["batch", 2], {}, ["relu_0"]),
        (["other", "batch", 2, "other"], {"start": -3, "end": 3}, ["relu_0"]),
        (["other", 2], {}, ["ids", "relu_0"]),
        ([None, 2], {}, ["ids", "relu_0"]),
    ],
)
def test_a_module_takes_a_shape_from_its_own_inputs_if_it_can(tmp_path, save, dims, axes, inputs):
    g = Graph()
    x = g.Relu(g.input("x", [6, "batch"]))
    shape = g.Concat(g.Shape(g.input("ids", dims), **axes), [3], axis=0)
    model = g.model(g.Reshape(x, shape), opset=15 if axes else 9)
    measure, join, reshape = model.graph.node[-3:]
    reshape.name = "/head/Reshape"
    join.output[0] = reshape.input[1] = f"{measure.output[0]}#length0"
    fields = report("extract", save(model), "--module", "head", "-o", tmp_path / "part.onnx")
    assert ("shape_only_input" in fields["remark_reasons"]) == ("ids" not in inputs)
    assert "ids" in inputs or "ids" in remark_of(fields, "shape_only_input")
    onnx.checker.check_model(part := onnx.load(tmp_path / "part.onnx"), full_check=True)
    assert [each.name for each in part.graph.input] == inputs
    feeds = {"relu_0": np.ones((6, 5), "f"), "ids": np.ones((5, 2), "f")}
    [got] = oracle.outputs(part, {name: feeds[name] for name in inputs})
    assert got.shape == (5, 2, 3)


def test_extract_says_what_it_lacks(tmp_path, save):
    g = Graph()
    model = g.model(g.Relu(g.Mystery(g.input("x", [2]), domain="custom")))
    command = "extract", save(model), "-o", tmp_path / "part.onnx"
    assert "--from" in refusal(*command)
    assert "name its output, 'relu_1'" in refusal(*command, "--to", "node_relu_1")
    assert "do not depend on" in refusal(*command, "--from", "relu_1", "--to", "mystery_0")
    assert "name no modules" in refusal(*command, "--module", "layers")
    assert "type of 'mystery_0' is unknown" in refusal(*command, "--from", "mystery_0")
    fields = report(*command, "--from", "mystery_0", "--type", "mystery_0=float32[n,2]")
    assert fields["inputs"] == [{"name": "mystery_0", "type": "float32[n,2]"}]


@pytest.mark.parametrize("name", zoo.MODELS)
def test_any_grouping_gives_a_model_that_computes_the_same(tmp_path, save, name):
    model, random = zoo.MODELS[name](), np.random.default_rng(0)
    for scope in scopes(model):
        for node in scope.node:
            value = random.choice(["m.layers.0.forward", "m.layers.1.forward", "m.norm.forward"])
            node.metadata_props.add(key="source[0]", value=value)
    rows = report("partition", path := save(model), "+.part")["rows"]
    result, inputs = onnx.load(path.with_suffix(".part.onnx")), oracle.inputs_for(model)
    assert len(result.functions) == len(model.functions) + len(rows) > len(model.functions)
    assert onnxray.compare(model, result)
    assert oracle.difference(oracle.outputs(model, inputs), oracle.outputs(result, inputs)) == 0


def test_a_layer_is_one_function_even_with_unnamed_nodes_and_without_weights(tmp_path, save):
    model = with_modules(zoo.resnet(), 7)
    model.graph.node[8].name = ""
    path = save(model, save_as_external_data=True, location="weights")
    (tmp_path / "weights").rename(tmp_path / "away")
    rows = report("partition", path, path)["rows"]
    assert [(row["function"], row["nodes"]) for row in rows[:2]] == [
        ("layers_0", 7),
        ("layers_1", 7),
    ]
    (tmp_path / "away").rename(tmp_path / "weights")
    assert onnxray.compare(zoo.resnet(), path)
    assert "no node's metadata matches" in refusal("partition", path, "+.part", "-r", "x")


def test_a_call_does_not_take_the_name_of_a_node(save):
    g = Graph()
    model = g.model(g.Neg(g.Relu(g.input("x", [2]))))
    model.graph.node[0].name, model.graph.node[1].name = "/layers.0/Relu", "layers_0"
    report("partition", path := save(model), path)
    [got] = oracle.outputs(onnx.load(path), {"x": np.float32([-1, 2])})
    assert got.tolist() == [0, -2]


def test_optimize_writes_a_smaller_model_and_checks_it(save):
    path = save(zoo.resnet())
    fields = report("optimize", "slim", path, "--dim", "batch=1", program=INSTALLED)
    assert fields["verdict"] == "ok"
    after = len(onnx.load(path.with_suffix(".opt-slim.onnx")).graph.node)
    assert fields["nodes_before"] > fields["nodes_after"] == after


def test_a_wrong_optimizer_is_caught_and_does_not_replace_the_model(monkeypatch, save):
    def wrong(model, processor):
        model.graph.node[2].op_type = "Tanh"
        return model

    monkeypatch.setitem(ALGORITHMS, "ir", wrong)
    before = (path := save(zoo.resnet())).read_bytes()
    [finding] = onnxray.optimize("ir", path, path).findings
    assert finding.nodes == [zoo.resnet().graph.node[2].name]
    assert path.read_bytes() == before


def test_the_commands_of_the_manual_run(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18]>
        g (float[batch,4] x, float[4] mask) => (float[batch,4] y) {
          ["/model/layers.2/mlp/Add"] add_12 = Add(x, x)
          ["/model/layers.3/attention/Mul"] masked = Mul(add_12, mask)
          ["/model/layers.3/mlp/Add"] add_40 = Add(masked, add_12)
          y = Tanh(add_40)
        }""")
    onnx.save(model, tmp_path / "model.onnx")
    for example in manual.examples_of("edit"):
        result = call(*example.words, program=INSTALLED, cwd=tmp_path)
        example.check(result.returncode, result.stdout + result.stderr, tmp_path)
    made = {path.stem: onnx.load(path) for path in tmp_path.glob("*.onnx")}
    assert [len(made[each].graph.node) for each in ("part", "mlp", "restored")] == [2, 1, 4]
    assert [[len(f.node) for f in made[each].functions] for each in ("model.part", "out")] == [
        [1, 2],
        [1, 1],
    ]
