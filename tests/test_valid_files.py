"""What the commands write keeps the interface and is valid, and check agrees with onnx.checker."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import onnxray
import oracle
from builder import clone
from command import INSTALLED, faults_of, refusal, report
from onnxray._optimize.job import ALGORITHMS

X = np.float32([[1, -2], [3, 4]])


def parse(graph, ir=10, opsets='"": 18'):
    return onnx.parser.parse_model(f"<ir_version: {ir}, opset_import: [{opsets}]> {graph}")


def with_defaults():
    """Two inputs have defaults, one is unused, and one is an output too."""
    model = parse("""g (float[n,2] x, float[2] w, float[n] idle, int64[2] shape, float[n,2] kept)
        => (float[n,2] kept, float[a,b] y, int64[2] size)
        <float[2] w = {1, 1}, int64[2] shape = {-1, 2}, float one = {1}> {
          ["/layers.0/a"] doubled = Add(w, w)
          ["/layers.0/b"] scaled = Mul(x, w)
          ["/layers.0/c"] same = Mul(scaled, one)
          ["/layers.1/a"] moved = Add(same, doubled)
          ["/layers.1/b"] y = Reshape(moved, shape)
          size = Shape(y)
        }""")
    model.producer_name, model.domain, model.model_version = "maker", "org.example", 7
    model.doc_string, model.graph.doc_string = "the model", "the graph"
    helper.set_model_props(model, {"labels": "cat,dog"})
    return model


def at_ir_3():
    return parse(
        """g (float[2] w, float[n,2] x, float[2] v, bool c) => (float[n,2] y)
        <float[2] w = {1, 2}, float[2] v = {3, 4}> {
          ["/layers.0/a"] both = Add(w, v)
          ["/layers.0/b"] moved = Add(x, both)
          ["/layers.1/a"] y = If(c) <
            then_branch = t (float[2] k) => (float[n,2] p)
              <float[2] k = {5, 6}> {p = Mul(moved, k)},
            else_branch = e () => (float[n,2] q) {q = Neg(moved)}>
        }""",
        ir=3,
        opsets='"": 8',
    )


def with_sparse():
    model = parse("""g (float[n,2] x) => (float[n,2] y) {
          ["/layers.0/a"] moved = Add(x, w)
          ["/layers.1/a"] y = Relu(moved)
        }""")
    parts = numpy_helper.from_array(np.float32([5]), "w"), numpy_helper.from_array(np.int64([1]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2]))
    return model


def with_contrib():
    return parse(
        """g (float[n,2] x) => (float[n,2] y) <float[2] b = {1, 2}> {
          ["/layers.0/a"] r = Relu(x)
          ["/layers.0/b"] g = com.microsoft.BiasGelu(r, b)
          ["/layers.1/a"] t = Tanh(g)
          ["/layers.1/b"] s = Mul(t, x)
          y = Neg(s)
        }""",
        opsets='"": 18, "com.microsoft": 1',
    )


def with_function():
    return parse(
        """g (float[n,2] x) => (float[n,2] y) <float[n,2] f> {
          ["/layers.0/a"] f = local.F<slope = 0.5>(x)
          ["/layers.0/b"] t = Tanh(f)
          y = Neg(t)
        }
        <domain: "local", opset_import: ["": 18, "com.microsoft": 1]>
        F <slope> (a) => (c) {
          ["/layers.2/a"] b = com.microsoft.Gelu(a)
          c = LeakyRelu<alpha: float = @slope>(b)
        }""",
        opsets='"": 18, "local": 1, "com.microsoft": 1',
    )


MODELS = [with_defaults, at_ir_3, with_sparse, with_contrib, with_function]
FEEDS = {"x": X, "kept": X, "idle": X[0], "c": np.array(True)}
OVERRIDES = {"w": np.float32([3, -5]), "shape": np.int64([4, 1])}


def passes(model, full_check=False):
    try:
        onnx.checker.check_model(model, full_check)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def interface(model):
    session = oracle.session(model)
    parts = session.get_inputs(), session.get_overridable_initializers(), session.get_outputs()
    return [[(each.name, each.type) for each in part] for part in parts]


def assert_stands_in(source, path):
    result = onnx.load(path)
    onnx.checker.check_model(path, full_check=passes(source, full_check=True))
    assert interface(result) == interface(source)
    assert result.graph.output == source.graph.output
    assert source.ir_version < 4 or result.graph.input == source.graph.input
    for name in ("producer_name", "domain", "model_version", "doc_string", "metadata_props"):
        assert getattr(result, name) == getattr(source, name)
    required, overridable, _ = interface(source)
    feeds = {name: FEEDS[name] for name, _ in required}
    for given in (feeds, feeds | {name: OVERRIDES[name] for name, _ in overridable}):
        assert oracle.difference(*(oracle.outputs(each, given) for each in (source, result))) < 1e-6


@pytest.mark.slow("os_ort")
@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize("algorithm", ["ir", "slim", "os_ort"])
def test_optimize_keeps_the_interface(save, tmp_path, algorithm, make):
    found = onnxray.optimize(algorithm, save(make()), path := tmp_path / "out.onnx")
    assert found, str(found)
    assert_stands_in(make(), path)
    result = onnx.load(path)
    assert (result.ir_version == 3) == (make is at_ir_3)
    assert make not in (at_ir_3, with_defaults) or len(result.graph.node) < len(make().graph.node)


def test_optimize_keeps_a_default_that_is_external_data(save, tmp_path):
    model = with_defaults()
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.float32([2, 3]), "w"))
    source = save(clone(model), save_as_external_data=True, size_threshold=0)
    (path := tmp_path / "elsewhere" / "out.onnx").parent.mkdir()
    assert onnxray.optimize("slim", source, path)
    assert_stands_in(model, path)


def test_the_fusions_for_onnx_runtime_give_a_valid_file_that_it_fuses_again(save, tmp_path):
    model = parse("""g (float[n,2] x) => (float[n,2] y)
        <float two = {2}, float eps = {1e-6}, float[2] w = {1, 3}, int64[1] axes = {-1}> {
          p = Pow(x, two)
          m = ReduceMean<keepdims = 1, noop_with_empty_axes = 0>(p, axes)
          a = Add(m, eps)
          s = Sqrt(a)
          r = Reciprocal(s)
          n = Mul(x, r)
          y = Mul(n, w)
        }""")
    path = tmp_path / "out.onnx"
    assert onnxray.optimize("os_ort", save(model), path)
    assert_stands_in(model, path)
    oracle.session(path, oracle.onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED, path)
    assert [node.op_type for node in onnx.load(path).graph.node] == ["SimplifiedLayerNormalization"]


def _rename_output(model):
    model.graph.node[-1].output[0] = model.graph.output[0].name = "other"


def _unsort(model):
    model.graph.node.reverse()


@pytest.mark.parametrize(
    ("harm", "reason"), [(_rename_output, "interface_changed"), (_unsort, "invalid_file")]
)
def test_a_result_that_cannot_be_repaired_is_a_fault(monkeypatch, save, harm, reason):
    monkeypatch.setitem(ALGORITHMS, "ir", lambda model, processor: harm(model) or model)
    before = (path := save(with_contrib())).read_bytes()
    found = onnxray.optimize("ir", path, path)
    assert (found.verdict, found.findings[0].reason) == ("fault", reason)
    assert found.findings[0].message in str(found)
    assert path.read_bytes() == before


def test_the_checker_s_warnings_stay_out_of_the_json(save):
    model = parse("g (float[2] x) => (float[2] y) {y = Affine<alpha = 2.0, beta = 1.0>(x)}")
    assert report("optimize", "ir", save(model), program=INSTALLED)["nodes_after"] == 1


@pytest.mark.parametrize("make", MODELS)
def test_partition_keeps_the_interface(save, tmp_path, make):
    path = tmp_path / "out.onnx"
    assert report("partition", save(make()), path)["rows"]
    assert_stands_in(make(), path)


def test_partition_keeps_a_layer_whole_unless_an_operator_s_type_is_unknown(save, tmp_path):
    model, path = with_contrib(), tmp_path / "out.onnx"
    assert [row["nodes"] for row in report("partition", save(model), path)["rows"]] == [2, 2]
    model.graph.node[1].op_type = "Mystery"
    assert report("partition", save(model), path)["remark_reasons"] == ["custom_operators_outside"]
    onnx.checker.check_model(path, full_check=True)


def test_partition_refuses_to_write_an_invalid_file(save, tmp_path):
    model = parse("""g (float[2] x, bool c) => (float[2] y) {
          ["/layers.0/a"] a = Neg(x)
          b = If(c) <then_branch = p () => (float[2] t) {t = Abs(a)},
                     else_branch = q () => (float[2] u) {u = Relu(a)}>
          ["/layers.0/b"] t = Exp(a)
          y = Add(b, t)
        }""")
    assert passes(model, full_check=True)
    assert "would be invalid" in refusal("partition", save(model), tmp_path / "out.onnx")
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize("make", MODELS)
def test_extracting_everything_keeps_the_interface(save, tmp_path, make):
    model, path = make(), tmp_path / "out.onnx"
    outputs = ",".join(each.name for each in model.graph.output)
    report("extract", save(model), "--to", outputs, "-o", path)
    if make is with_defaults:
        del model.graph.input[2]
    assert_stands_in(model, path)


@pytest.mark.parametrize("make", [with_defaults, at_ir_3, with_contrib, with_function])
def test_a_cut_at_any_tensor_is_valid(save, tmp_path, make):
    source, path = save(model := make()), tmp_path / "out.onnx"
    for node in model.graph.node:
        for bounds in (["--to", node.output[0]], ["--from", node.input[0], "--to", node.output[0]]):
            report("extract", source, *bounds, "-o", path)
            onnx.checker.check_model(path, full_check=True)
            oracle.session(path)


def test_a_module_keeps_its_defaults_and_assumes_nothing_of_them(save, tmp_path):
    report("extract", save(with_defaults()), "--module", "layers.1", "-o", path := tmp_path / "p")
    assert interface(part := onnx.load(path))[1][-1] == ("shape", "tensor(int64)")
    feeds = {"same": X, "shape": np.int64([4, 1])}
    assert oracle.outputs(part, feeds)[0].shape == (4, 1)


def test_extract_runs_the_model_for_a_rank_that_it_cannot_infer(save, tmp_path):
    model, path = with_contrib(), tmp_path / "out.onnx"
    model.graph.node[1].op_type, model.graph.node[1].input[1] = "FusedMatMul", "m"
    model.graph.initializer.append(numpy_helper.from_array(X, "m"))
    fields = report("extract", save(model), "--from", "g", "--to", "t", "-o", path)
    assert fields["inputs"] == [{"name": "g", "type": "float32[?,?]"}]
    assert fields["remark_reasons"] == ["types_observed"]
    onnx.checker.check_model(path, full_check=True)


def test_reproducers_are_valid(save, tmp_path):
    failing = parse("g (float[2] x) => (float[2] y) <int64[2] i = {0, 7}> {y = Gather(x, i)}")
    report("check", save(failing), "--repro", tmp_path / "check")
    wrong = at_ir_3()
    wrong.graph.node[2].attribute[0].g.node[0].op_type = "Div"
    report("sbs", save(at_ir_3()), save(wrong), "--repro", tmp_path / "sbs")
    paths = list(tmp_path.glob("*/fault-1/*.onnx"))
    assert len(paths) == 3
    for path in paths:
        onnx.checker.check_model(path, full_check=True)


def test_extract_asks_for_a_rank_that_nothing_tells(save, tmp_path):
    model = with_contrib()
    model.graph.node[1].op_type = "Mystery"
    line = "extract", save(model), "--to", "t", "-o", tmp_path / "out.onnx"
    assert "--type 't=" in refusal(*line)
    report(*line, "--type", "g=float32[n,2]")
    onnx.checker.check_model(line[-1], full_check=True)


@pytest.mark.parametrize("ir", [3, 10])
def test_unlighten_gives_back_the_interface(save, tmp_path, ir):
    model = parse("g (float[n,2] x, float[2,5000] w) => (float[n,5000] y) {y = MatMul(x, w)}", ir)
    weight = np.random.default_rng(0).standard_normal((2, 5000), "f")
    model.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    report("lighten", save(model), "-o", light := tmp_path / "light.onnx")
    report("unlighten", light, "-o", path := tmp_path / "out.onnx")
    onnx.checker.check_model(path, full_check=True)
    assert interface(onnx.load(path)) == interface(model)


def sound():
    """A valid model with one of everything."""
    model = parse(
        """g (float[n,2] x, bool c) => (float[n,2] y) <float[2] w = {1, 2}> {
          [add] a = Add(x, w)
          [call] f = local.F<slope = 0.5>(a)
          [fixed] k = Constant<value = float[2] {3, 4}>()
          [choose] b = If(c) <
            then_branch = p () => (float[n,2] t) <float[2] v = {5, 6}> {[inner] t = Mul(f, v)},
            else_branch = q () => (float[n,2] u) {u = Mul(f, k)}>
          [last] y = Softmax<axis = 1>(b)
        }
        <domain: "local", opset_import: ["": 18]>
        F <slope> (i) => (o) {
          [first] h = Softmax(i)
          [second] o = LeakyRelu<alpha: float = @slope>(h)
        }""",
        opsets='"": 18, "local": 1',
    )
    model.graph.sparse_initializer.append(with_sparse().graph.sparse_initializer[0])
    model.graph.sparse_initializer[0].values.name = "sparse"
    return model


# Each is a statement on the parts of `sound()`, with the node that is to be named.
FAULTS = {
    "m.ir_version = 3": None,
    "m.ir_version = 0": None,
    "m.ir_version = 2": None,
    "g.name = ''": None,
    "body.name = ''": "choose",
    "m.metadata_props.add(key='k'); m.metadata_props.add(key='k')": None,
    "del m.opset_import[1]": "call",
    "del f.opset_import[:]": "first",
    "f.opset_import[0].version = 11": "first",
    "m.functions.append(f)": None,
    "f.output.append('o')": None,
    "f.attribute.append('slope')": None,
    "del f.attribute[:]": "second",
    "f.node.reverse()": "second",
    "g.node.insert(0, g.node.pop())": "last",
    "g.node.insert(3, g.node.pop(1)); g.node.insert(3, g.node.pop(1))": "inner",
    "g.node[4].input[0] = 'nothing'": "last",
    "g.node[2].output[0] = 'a'; g.node[3].attribute[1].g.node[0].input[1] = 'a'": "fixed",
    "body.node[0].output[0] = body.output[0].name = 'a'": "inner",
    "body.output[0].name = 'f'": "choose",
    "g.input.append(g.input[0])": None,
    "g.input[0].ClearField('type')": None,
    "g.initializer.append(g.initializer[0])": None,
    "g.initializer.add(data_type=1, float_data=[1])": None,
    "g.initializer[0].raw_data = bytes(8)": None,
    "g.initializer[0].float_data.pop()": None,
    "g.initializer.add(name='new', data_type=26, raw_data=b'0')": None,
    "body.initializer[0].float_data.pop()": "choose",
    "body.initializer[0].ClearField('data_type')": "choose",
    "g.node[2].attribute[0].t.int64_data.append(1)": "fixed",
    "g.node[4].attribute.append(g.node[4].attribute[0])": "last",
    "g.node[4].attribute[0].ClearField('type')": "last",
    "g.node[4].attribute[0].f = 1": "last",
    "g.node[1].attribute.add(type=2, i=1)": "call",
    "g.node[2].attribute[0].name = 'other'": "fixed",
    "g.node[2].attribute[0].name = 'value_float'": "fixed",
    "g.node[4].op_type = ''": "last",
    "g.node[4].op_type = 'Upsample'": "last",
    "g.node.add(name='void', op_type='Relu')": "void",
    "sparse.indices.data_type = 6; sparse.indices.raw_data = bytes(4)": None,
    "sparse.values.dims.append(1)": None,
    "sparse.values.dims[0] = sparse.indices.dims[0] = 2; sparse.values.raw_data *= 2; "
    "sparse.indices.raw_data *= 2": None,
}
NOTES = [
    "g.output[0].type.tensor_type.ClearField('shape')",
    "g.output[0].ClearField('type')",
    "g.input[0].type.tensor_type.ClearField('shape')",
    "g.node[0].op_type = 'SimplifiedLayerNormalization'",
    "g.node[0].domain = m.opset_import.add(domain='ai.onnx', version=18).domain",
]
HARMLESS = [
    "m.ir_version = 7; f.node.reverse()",
    "f.opset_import[0].version = 17",
    "m.opset_import[0].domain = 'ai.onnx'",
    "body.initializer[0].name = body.node[0].input[1] = 'w'",
    "body.node[0].output[0] = body.output[0].name = 'y'",
    "body.output[0].ClearField('type')",
    "g.output.append(g.output[0]); g.output.append(g.input[0])",
    "g.node[4].attribute[0].ClearField('i')",
    "g.value_info.add(name='a')",
]


def changed(statement):
    m = sound()
    parts = {"g": m.graph, "f": m.functions[0], "sparse": m.graph.sparse_initializer[0]}
    exec(statement, {"m": m, "body": m.graph.node[3].attribute[0].g} | parts)
    return m


def rejections(found):
    return [each for each in found.findings if each.reason == "invalid_file"]


@pytest.mark.parametrize("statement", FAULTS)
def test_check_faults_a_file_that_the_checker_rejects(statement):
    model = changed(statement)
    assert not passes(model)
    found = onnxray.check(model)
    first = found.findings[0]
    assert (first.severity, found.stages["file"]) == ("fault", "failed")
    assert first.reason in ("invalid_file", "unreadable_graph")
    assert FAULTS[statement] is None or first.nodes[:1] == [FAULTS[statement]]


@pytest.mark.parametrize("statement", NOTES)
def test_check_notes_what_the_runtime_is_made_to_take(statement):
    model = changed(statement)
    assert not passes(model)
    found = onnxray.check(model)
    assert found, str(found)
    assert [each.severity for each in rejections(found)] == ["note"]


@pytest.mark.parametrize("statement", ["pass", *HARMLESS])
def test_check_says_nothing_of_a_file_that_the_checker_accepts(statement):
    model = changed(statement)
    assert passes(model)
    assert not rejections(onnxray.check(model))


def test_the_other_stages_run_on_an_invalid_file(save):
    model = at_ir_3()
    del model.graph.input[0]
    fields = report("check", save(model))
    [fault] = faults_of(fields)
    assert fault["reason"] == "invalid_file"
    assert "'w'" in fault["message"]
    assert [stage["status"] for stage in fields["stages"]] == ["failed"] + ["passed"] * 4


def test_a_name_that_is_not_utf_8_is_a_fault():
    data = sound().SerializeToString().replace(b"last", b"l\xffst")
    assert not passes(data)
    assert [each.severity for each in rejections(onnxray.check(data))] == ["fault"]


def test_the_opsets_of_each_operator_are_onnx_s():
    """An operator may be in a function of an older opset only if it has not changed since."""
    names = {each.name for each in onnx.defs.get_all_schemas() if not each.domain}
    history = {
        (s.name, s.since_version) for s in onnx.defs.get_all_schemas_with_history() if not s.domain
    }
    for opset in range(2, 29):
        model = parse("g (float[2] x) => (float[2] x) {}", opsets=f'"": {opset}, "local": 1')
        nodes = [helper.make_node(name, [], [name]) for name in sorted(names)]
        older = [helper.make_opsetid("", opset - 1)]
        model.functions.append(helper.make_function("local", "F", [], [], nodes, older))
        expected = sorted(name for name, since in history if since == opset)
        found = [each for each in rejections(onnxray.check(model)) if "differs" in each.message]
        assert [node for each in found for node in each.nodes] == expected[:64]


def test_onnx_s_own_models_are_not_called_invalid():
    paths = sorted(Path(onnx.__file__).parent.glob("backend/test/data/simple/*/model.onnx"))
    # StringNormalizer needs a locale that a bare machine lacks.
    paths = [path for path in paths if b"StringNormalizer" not in path.read_bytes()]
    assert paths
    for path in paths:
        assert passes(path) == (not rejections(onnxray.check(path))), path
