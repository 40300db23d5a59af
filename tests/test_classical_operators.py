"""Single nodes of ai.onnx.ml: their definitions, their maps, and how check judges their kernels."""

import numpy as np
import onnx
import onnx.reference
import pytest
import scipy.special
from onnx import helper, numpy_helper

import classical_cases
import onnxray
import oracle
from classical_cases import ml, numbered_stump, stump
from command import faults_of, refusal, report
from operator_cases import Draw

EVALUATORS = [onnxray.ExtendedReferenceEvaluator, onnxray.OnnxruntimeEvaluator]


def evaluate(case):
    return onnxray.ExtendedReferenceEvaluator(case.model()).run(None, {})


def parse(text, version=3):
    header = f'<ir_version: 10, opset_import: ["": 18, "ai.onnx.ml": {version}]>'
    return onnx.parser.parse_model(header + text)


def with_inputs(case):
    """The case as a model that takes its first input, and that input."""
    model, x = case.model(), case.inputs[0]
    name = model.graph.initializer.pop(0).name
    dtype = helper.np_dtype_to_tensor_dtype(x.dtype)
    model.graph.input.append(helper.make_tensor_value_info(name, dtype, x.shape))
    for output, y in zip(model.graph.output, evaluate(case), strict=True):
        dtype = helper.np_dtype_to_tensor_dtype(y.dtype)
        output.type.CopyFrom(helper.make_tensor_type_proto(dtype, [None] * y.ndim))
    return model, {name: x}


def is_beyond_onnx_reference(case):
    """It lacks some operators, and departs from the specification or from LIBSVM in others."""
    given = {name for name, value in case.attributes.items() if value is not None}
    return (
        case.ml_opset == 1
        or case.op_type == "CategoryMapper"
        or (case.op_type == "OneHotEncoder" and case.inputs[0].dtype.kind == "f")
        or (case.op_type == "LinearRegressor" and case.attributes["post_transform"] != "NONE")
        or case.attributes.get("aggregate_function") in (2, 3)
        or given & {"prob_a", "membership_values", "nodes_values_as_tensor", "keys_tensor"}
        or (case.op_type == "SVMClassifier" and "classlabels_strings" in given)
    )


@pytest.mark.parametrize("family", classical_cases.FAMILIES[:-2], ids=lambda f: f.__name__)
def test_random_nodes_agree_with_onnx_reference(family):
    cases = [family(Draw(seed)) for seed in range(120)]
    cases = [case for case in cases if not is_beyond_onnx_reference(case)]
    assert len(cases) >= 5
    for case in cases:
        results = onnx.reference.ReferenceEvaluator(case.model()).run(None, {})
        for got, expected in zip(evaluate(case), results, strict=True):
            if got.dtype.kind == "f":
                np.testing.assert_allclose(got, expected, 1e-4, 1e-4, err_msg=repr(case))
            else:
                np.testing.assert_array_equal(got, expected, err_msg=repr(case))


@pytest.mark.parametrize("family", classical_cases.FAMILIES, ids=lambda f: f.__name__)
def test_check_passes_random_nodes(family):
    for seed in range(8):
        result = onnxray.check(*with_inputs(family(Draw(seed))))
        assert result.verdict == "ok", f"{seed}: {result}"


def test_transforms_follow_their_formulas():
    x = np.float32([[0.1, 0.0, 0.7], [0.5, 1e-6, 0.999]])
    shares = np.where(x == 0, 0, np.exp(x))
    for transform, expected in {
        "SOFTMAX": scipy.special.softmax(x, 1),
        "LOGISTIC": scipy.special.expit(x),
        "SOFTMAX_ZERO": shares / shares.sum(1, keepdims=True),
        "PROBIT": scipy.special.ndtri(np.float64(x)),
    }.items():
        weights = np.eye(3).ravel().tolist()
        case = ml("LinearRegressor", x, targets=3, coefficients=weights, post_transform=transform)
        np.testing.assert_allclose(evaluate(case)[0], expected, 1e-6)
        # ONNX Runtime approximates the probit. Of 0 it is infinite, which check reports.
        case.inputs = [x[1:]]
        result = onnxray.check(*with_inputs(case), probes=0)
        assert result.verdict == "ok", str(result)


ROWS = [[0.0], [0.25], [1.0]]


@pytest.mark.parametrize(
    ("case", "right"),
    [
        (numbered_stump(ROWS, post_transform=2), scipy.special.expit([-3, -3, 4])),
        (stump(ROWS, post_transform="LOGISTIC"), scipy.special.expit([-3, -3, 4])),
        (stump([[np.nan], [0.25]], nodes_modes=["BRANCH_NEQ", "LEAF", "LEAF"]), [4, 4]),
        (
            numbered_stump(ROWS, post_transform=1, n_targets=2, leaf_targetids=[0, 1]),
            scipy.special.softmax([[-3, 0], [-3, 0], [0, 4]], 1),
        ),
        (
            numbered_stump(
                [[1.5], [1.0], [2.0]],
                nodes_modes=numpy_helper.from_array(np.uint8([6])),
                membership_values=numpy_helper.from_array(np.float32([1, 40, np.nan])),
            ),
            [4, -3, 4],
        ),
    ],
    ids=["logistic", "older logistic", "nan", "softmax", "fraction"],
)
def test_a_kernel_is_at_fault_exactly_if_it_departs_from_the_specification(case, right):
    model, feeds = with_inputs(case)
    np.testing.assert_allclose(evaluate(case)[0].ravel(), np.ravel(right), 1e-6)
    is_wrong = not np.allclose(oracle.outputs(model, feeds)[0].ravel(), np.ravel(right))
    kinds = [each.kind for each in onnxray.check(model, feeds).findings]
    assert kinds == ["kernel"] * is_wrong


def test_a_label_that_rounding_decides_is_no_fault():
    # In float32, 1e8 + 1 is 1e8, and the first class wins the tie.
    x = np.float32([[1e8, 1]])
    for labels in ({"classlabels_ints": [4, 7]}, {"classlabels_strings": ["a", "b"]}):
        weights = {"coefficients": [1.0, 0.0, 1.0, 1.0], "intercepts": [0.0, 0.0]}
        case = ml("LinearClassifier", x, outputs=2, **weights, **labels)
        model, feeds = with_inputs(case)
        assert oracle.outputs(model, feeds)[0] != evaluate(case)[0]
        assert onnxray.check(model, feeds).verdict == "ok"


def test_a_sum_of_leaves_that_cancel_is_no_fault():
    ids, weights = [0, 1, 2], [1e6, 0.01, -1e6]
    nodes = {"nodes_treeids": ids, "nodes_nodeids": [0] * 3, "nodes_modes": ["LEAF"] * 3}
    votes = {"target_treeids": ids, "target_nodeids": [0] * 3, "target_ids": [0] * 3}
    case = stump([[0.0]], target_weights=weights, **nodes, **votes)
    model, feeds = with_inputs(case)
    assert (oracle.outputs(model, feeds)[0], evaluate(case)[0]) == (0, np.float32(0.01))
    result = onnxray.check(model, feeds)
    assert (result.verdict, [each.reason for each in result.findings]) == (
        "ok",
        ["ill_conditioned"],
    )


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (stump(ROWS, nodes_values=[0.25]), "nodes_values has 1 item where 3 are needed"),
        (stump(ROWS, nodes_truenodeids=[0, 0, 0]), "has a cycle"),
        (stump(ROWS, nodes_truenodeids=[9, 0, 0]), "tree 0 has no node 9"),
        (stump(ROWS, nodes_nodeids=[0, 1, 1]), "tree 0 has two nodes 1"),
        (stump(ROWS, nodes_featureids=[1, 0, 0]), "test feature 1, but the input has only 1"),
        (stump(ROWS, nodes_featureids=[-1, 0, 0]), "nodes_featureids has -1"),
        (stump(ROWS, nodes_modes=["BRANCH", "LEAF", "LEAF"]), "unknown mode"),
        (stump(ROWS, target_ids=[0, 1]), "votes for target 1"),
        (stump(ROWS, base_values=[1.0, 2.0]), "2 base values for 1 scores"),
        (numbered_stump(ROWS, nodes_trueleafs=[0]), "has a cycle"),
        (numbered_stump(ROWS, nodes_falsenodeids=[2]), "nodes_falsenodeids has 2"),
        (numbered_stump(ROWS, tree_roots=[1]), "tree_roots has 1"),
        (ml("LinearRegressor", np.float32(ROWS), coefficients=[1.0, 2.0]), "has 2 numbers where 1"),
        (ml("OneHotEncoder", np.int64([1]), cats_int64s=[2], zeros=0), "none of its categories"),
        (ml("ZipMap", np.float32(ROWS), classlabels_int64s=[1, 2]), "shape"),
        (ml("DictVectorizer", np.float32(ROWS), int64_vocabulary=[1]), "where a map is needed"),
    ],
    ids=lambda each: each if isinstance(each, str) else each.op_type,
)
def test_a_malformed_node_is_named_with_the_cause(save, case, cause):
    [fault] = faults_of(report("run", save(case.model()), "--runtime", "ref"))
    assert cause in fault["message"]


ZIP = """g (float[n,3] x) => (seq(map(string, float)) y) {
  y = ai.onnx.ml.ZipMap<classlabels_strings = ["b", "é", "a"]>(x) }"""
VECTORIZE = """g (map(string, float) m) => (float[1,3] y) {
  y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["c", "a", "b"]>(m) }"""


@pytest.mark.parametrize("evaluator", EVALUATORS)
@pytest.mark.parametrize("rows", [0, 2, 1000])
def test_a_sequence_of_maps_is_a_list_of_dictionaries(evaluator, rows):
    feeds = {"x": Draw(0).floats(rows, 3)}
    assert evaluator(parse(ZIP)).run(None, feeds) == oracle.outputs(parse(ZIP), feeds)


@pytest.mark.parametrize("evaluator", EVALUATORS)
def test_a_dictionary_is_a_map(evaluator):
    ready = evaluator(parse(VECTORIZE))
    assert ready.run(None, {"m": {"b": 2, "c": 0.5, "other": 9}})[0].tolist() == [[0.5, 0, 2]]
    assert ready.run(None, {"m": {}})[0].tolist() == [[0, 0, 0]]
    with pytest.raises(onnxray.Error, match=r"takes map\(string"):
        ready.run(None, {"m": {1: 2.0}})


@pytest.mark.parametrize("form", ["DENSE", "SPARSE"])
@pytest.mark.parametrize("target", ["float", "int64", "string"])
@pytest.mark.parametrize(("source", "values"), [("float", [2.5, -1.0]), ("string", ["7", "-2"])])
def test_cast_map_agrees_with_onnx_runtime(source, values, target, form):
    model = parse(f"""g (map(int64, {source}) m) => ({target}[1,?] y) {{
      y = ai.onnx.ml.CastMap<cast_to = "TO_{target.upper()}", map_form = "{form}", max_map = 4>(m)
    }}""")
    feeds = {"m": dict(zip((3, 1), values, strict=True))}
    got, expected = (each(model).run(None, feeds)[0].tolist()[0] for each in EVALUATORS)
    if target == "string":
        # ONNX specifies neither the digits, nor what fills a gap.
        given = slice(1, None, 2) if form == "SPARSE" else slice(None)
        got, expected = (list(map(float, row[given])) for row in (got, expected))
    assert got == expected
    assert onnxray.check(model, feeds).verdict == "ok"


@pytest.mark.parametrize("runtime", ["onnxruntime", "ref"])
def test_files_hold_a_map_as_its_values_and_its_keys(tmp_path, save, runtime):
    out = ["--runtime", runtime, "-o", tmp_path / "out.npz"]
    report("run", save(parse(ZIP)), "-i", save({"x": np.float32([[1, 2, 3]])}), *out)
    saved = {name: each.tolist() for name, each in np.load(out[-1]).items()}
    assert saved == {"y": [[3, 1, 2]], "y.keys": ["a", "b", "é"]}
    path, values = save(parse(VECTORIZE)), {"m": np.float32([1, 2])}
    report("run", path, "-i", save(values | {"m.keys": np.array(["c", "b"])}), *out)
    assert np.load(out[-1])["y"].tolist() == [[1, 0, 2]]
    assert "give its keys as 'm.keys'" in refusal("run", path, "-i", save(values))
    assert "each of its 1 keys" in refusal("run", path, "-i", save(values | {"m.keys": ["c"]}))


def test_maps_with_other_keys_differ(save):
    other = parse(ZIP.replace('"é"', '"c"'))
    [fault] = faults_of(report("sbs", save(parse(ZIP)), save(other)))
    assert fault["tensors"] == ["y"]


def test_sbs_compares_the_two_forms_of_an_ensemble_at_their_split():
    older, _ = with_inputs(stump(ROWS))
    for mode, verdict in ((0, "ok"), (1, "fault")):
        modes = numpy_helper.from_array(np.uint8([mode]))
        newer, _ = with_inputs(numbered_stump(ROWS, nodes_modes=modes))
        assert onnxray.sbs(older, newer).verdict == verdict


def test_an_edit_that_no_input_reaches_is_a_note():
    def model(threshold):
        # What passes the first test passes the second too.
        nodes = {
            "nodes_treeids": [0] * 5,
            "nodes_nodeids": [0, 1, 2, 3, 4],
            "nodes_featureids": [0] * 5,
            "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF", "BRANCH_LEQ", "LEAF"],
            "nodes_values": [0.25, 0.0, 0.0, threshold, 0.0],
            "nodes_truenodeids": [3, 0, 0, 1, 0],
            "nodes_falsenodeids": [2, 0, 0, 4, 0],
        }
        return with_inputs(stump(ROWS, **nodes))[0]

    # A larger change is a fault of the attribute alone.
    result = onnxray.sbs(model(1.0), model(1.0000001))
    assert result.verdict == "ok"
    assert [each.reason for each in result.findings] == ["unreached_difference"]
