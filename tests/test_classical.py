"""Conversions from scikit-learn, LightGBM and XGBoost, under the evaluator, check, sbs and info."""

import copy
import random
import sys

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import estimators
import onnxray
import oracle
from command import call, faults_of, report


def get(node, name):
    return helper.get_attribute_value(next(a for a in node.attribute if a.name == name))


def attribute(node, name):
    return next(each for each in node.attribute if each.name == name)


def node_of(model, word="TreeEnsemble"):
    return next(node for node in model.graph.node if word in node.op_type)


def table_of(result):
    return np.array([list(row.values()) for row in result]) if isinstance(result, list) else result


@pytest.mark.parametrize("name", estimators.RECIPES)
def test_the_evaluator_predicts_what_the_estimator_does(name):
    conversion = estimators.convert(name)
    estimator, data = conversion.estimator, conversion.data
    first, *scores = onnxray.ExtendedReferenceEvaluator(conversion.model).run(
        None, conversion.feeds
    )
    expected = estimator.predict(data)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(first.reshape(expected.shape), expected, 1e-4, 1e-4)
    else:
        np.testing.assert_array_equal(first.ravel(), expected)
    if not scores:
        return
    got = table_of(scores[0])
    if hasattr(estimator, "predict_proba") and name != "boosting_raw":
        expected = estimator.predict_proba(data)
    else:
        expected = estimator.decision_function(data).reshape(len(got), -1)
        # The converter of a two-class SVC puts the margin of the second class first.
        got = got[:, :1] if name == "svc" else got[:, -expected.shape[1] :]
    np.testing.assert_allclose(got, expected, 1e-4, 1e-5)


@pytest.mark.parametrize("name", estimators.RECIPES)
def test_check_judges_every_node_of_a_right_conversion(save, name):
    fields = report("check", save(estimators.convert(name).model))
    assert fields["verdict"] == "ok", fields["findings"]
    stages = {each["stage"]: each["status"] for each in fields["stages"]}
    assert stages["kernels"] == stages["optimizers"] == "passed"


@pytest.mark.parametrize("name", ["forest_of_two_words", "one_hot", "tf_idf", "dictionary"])
def test_check_takes_the_training_data(name):
    conversion = estimators.convert(name)
    assert onnxray.check(conversion.model, conversion.feeds).verdict == "ok"


@pytest.mark.parametrize("name", estimators.MISDECLARED)
def test_a_converters_wrong_declaration_is_only_a_note(save, name):
    conversion = estimators.as_converted(name)
    declared = conversion.model.graph.output[0].type.tensor_type.shape.dim[-1].dim_value
    is_wrong = declared not in (0, oracle.outputs(conversion.model, conversion.feeds)[0].shape[-1])
    fields = report("check", save(conversion.model))
    assert fields["verdict"] == "ok"
    assert ("wrong_declaration" in [each["reason"] for each in fields["findings"]]) == is_wrong


@pytest.mark.parametrize("name", ["forest", "forest_of_two_words"])
def test_negative_probabilities_are_a_fault_of_the_kernel(tmp_path, save, older_runtime, name):
    path = save(estimators.convert(name).model)
    [fault] = faults_of(report("check", path, "--ort-lib", older_runtime, "--repro", tmp_path))
    assert (fault["kind"], fault["nodes"]) == ("kernel", ["TreeEnsembleClassifier"])
    script = tmp_path / "fault-1/repro.py"
    older = {"PYTHONPATH": str(older_runtime.parent)}
    assert "AssertionError" in call(script, program=sys.executable, env=older).stderr
    assert call(script, program=sys.executable).returncode == 0


def test_a_conversion_that_loses_the_rule_for_nan_is_ok_alone_and_wrong_beside_the_right_one():
    conversion = estimators.convert("lightgbm_regressor")
    lossy = copy.deepcopy(conversion.model)
    rules = attribute(node_of(lossy), "nodes_missing_value_tracks_true").ints
    rules[:] = [0] * len(rules)
    assert onnxray.check(lossy, conversion.feeds).verdict == "ok"
    [fault] = onnxray.sbs(conversion.model, lossy).findings
    assert "some values missing" in fault.message


def reached_nodes(node, leaves):
    """The splits, or the leaves' votes, that an edit can be planted in."""
    if leaves:
        return range(len(get(node, "class_ids" if "Class" in node.op_type else "target_ids")))
    return [i for i, mode in enumerate(get(node, "nodes_modes")) if mode != b"LEAF"]


def plant(model, kind, seed):
    node = node_of(model)
    at = random.Random(seed).choice(reached_nodes(node, kind == "leaf"))
    if kind == "leaf":
        weights = "class_weights" if "Class" in node.op_type else "target_weights"
        attribute(node, weights).floats[at] += 0.01
    elif kind == "threshold":
        attribute(node, "nodes_values").floats[at] *= 1.0001
    elif kind == "last bit":
        values = attribute(node, "nodes_values").floats
        values[at] = np.nextafter(np.float32(values[at]), np.float32(np.inf))
    else:
        modes = attribute(node, "nodes_modes").strings
        modes[at] = b"BRANCH_LT" if modes[at] == b"BRANCH_LEQ" else b"BRANCH_LEQ"
    return node.name


def one_row(model):
    for declared in (*model.graph.input, *model.graph.output):
        declared.type.tensor_type.shape.dim[0].dim_value = 1
    return model


@pytest.mark.parametrize("kind", ["leaf", "threshold", "last bit", "comparison"])
@pytest.mark.parametrize("name", ["boosting_regressor", "lightgbm", "xgboost_of_three", "one row"])
def test_sbs_finds_one_edit_in_a_tree_with_an_input_that_shows_it(tmp_path, save, name, kind):
    model = estimators.convert("boosting_regressor" if name == "one row" else name).model
    reference = one_row(model) if name == "one row" else model
    for seed in range(3):
        candidate = copy.deepcopy(reference)
        edited = plant(candidate, kind, seed)
        [fault] = faults_of(report("sbs", save(reference), save(candidate), "--repro", tmp_path))
        assert fault["nodes"] == [edited]
        witness = dict(np.load(tmp_path / "fault-1/model_inputs.npz"))
        before, after = (table_of(oracle.outputs(m, witness)[-1]) for m in (reference, candidate))
        assert np.abs(before - after).max() > 1e-4


@pytest.mark.parametrize("name", ["ordinal", "dictionary"])
def test_sbs_reaches_a_leaf_behind_encoders_and_scalers(name):
    reference = estimators.convert(name).model
    for seed in range(4):
        candidate = copy.deepcopy(reference)
        edited = plant(candidate, "leaf", seed)
        assert [each.nodes for each in onnxray.sbs(reference, candidate).findings] == [[edited]]


def test_sbs_finds_swapped_categories_and_swapped_keys():
    reference = estimators.convert("one_hot").model
    for word, name in (("OneHotEncoder", "cats_strings"), ("ZipMap", "classlabels_int64s")):
        candidate = copy.deepcopy(reference)
        node = node_of(candidate, word)
        items = attribute(node, name).strings or attribute(node, name).ints
        items[-1], items[-2] = items[-2], items[-1]
        assert [each.nodes for each in onnxray.sbs(reference, candidate).findings] == [[node.name]]


@pytest.mark.parametrize("name", ["forest_of_two_words", "boosting", "ordinal"])
def test_the_order_of_the_trees_is_no_fault(name):
    reference = estimators.convert(name).model
    candidate = copy.deepcopy(reference)
    node = node_of(candidate)
    for prefix in ("nodes_", "class_" if "Class" in node.op_type else "target_"):
        trees = np.array(get(node, f"{prefix}treeids"))
        attribute(node, f"{prefix}treeids").ints[:] = trees.max() - trees
        for each in node.attribute:
            items = each.ints or each.floats or each.strings
            if each.name.startswith(prefix):
                items[:] = [items[i] for i in np.argsort(-trees, kind="stable")]
    result = onnxray.sbs(reference, candidate)
    assert result.verdict == "ok"
    assert "unreached_difference" not in [each.reason for each in result.findings]


def test_thresholds_rounded_to_float32_are_no_fault():
    narrow = estimators.convert("boosting_regressor").model
    wide = copy.deepcopy(narrow)
    wide.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.DOUBLE
    next(each for each in wide.opset_import if each.domain == "ai.onnx.ml").version = 3
    for each in node_of(wide).attribute:
        if each.floats:
            values = numpy_helper.from_array(np.float64(each.floats) * (1 - 1e-8))
            each.CopyFrom(helper.make_attribute(f"{each.name}_as_tensor", values))
    assert onnxray.sbs(wide, narrow).verdict == "ok"


def test_generated_inputs_are_the_models_own(save):
    conversion = estimators.convert("one_hot")
    model = conversion.model
    for each in model.graph.input:
        each.type.tensor_type.shape.dim[0].dim_param = "rows"
        model.graph.output.append(each)
    drawn = onnxray.run(model, dims={"rows": 200})
    for name in ("city", "plan"):
        assert set(drawn[name].ravel()) == set(conversion.data[name])
    for name in ("age", "income"):
        column = conversion.data[name]
        assert abs(drawn[name].mean() - column.mean()) < column.std() / 3
        assert 0.7 < drawn[name].std() / column.std() < 1.3


@pytest.mark.parametrize(("name", "fewest"), [("boosting_regressor", 30), ("tf_idf", 30)])
def test_generated_inputs_vary_the_prediction(name, fewest):
    model = estimators.convert(name).model
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    *_, scores = onnxray.run(model, dims={"rows": 200}).values()
    assert len(np.unique(table_of(scores)[:, -1])) > fewest


def test_an_open_number_of_features_is_taken_from_the_attributes(save):
    for name in ("logistic", "linear_svc", "forest"):
        model = estimators.convert(name).model
        model.graph.input[0].type.tensor_type.shape.dim[1].Clear()
        assert report("check", save(model))["verdict"] == "ok"


def test_info_counts_the_parameters_in_attributes(save):
    conversion = estimators.convert("ridge")
    scaler, ridge = conversion.estimator
    learned = (scaler.mean_, scaler.scale_, ridge.coef_, ridge.intercept_)
    assert report("info", save(conversion.model))["parameters"] == sum(x.size for x in learned)
    conversion = estimators.convert("boosting_regressor")
    trees = [each.tree_ for each in conversion.estimator.estimators_.ravel()]
    count = sum(each.node_count + each.n_leaves for each in trees) + 1
    fields = report("info", save(conversion.model))
    assert (fields["parameters"], fields["bytes"]) == (count, 4 * count)
