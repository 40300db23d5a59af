"""stats, against NumPy in float64."""

import csv

import numpy as np
import openpyxl.utils.escape
import pytest
from onnx import TensorProto, helper, numpy_helper

import onnxray
import zoo
from builder import Graph, scopes
from command import call, refusal, report

TYPES = [name for name, _ in TensorProto.DataType.items() if name not in ("UNDEFINED", "STRING")]


def holding(**weights):
    g = Graph()
    g.initializers += [numpy_helper.from_array(array, name) for name, array in weights.items()]
    return g.model(g.Relu(g.input("x", [1])))


def check(row, array):
    values = (np.abs(array.astype("D")) if array.dtype.kind == "c" else array).astype("d").ravel()
    finite = values[np.isfinite(values)]
    assert (row["nnan"], row["ninf"]) == (np.isnan(values).sum(), np.isinf(values).sum())
    assert (row["numel"], row["shape"]) == (array.size, "x".join(map(str, array.shape)))
    for column in (name for name in row if name[0] == ">"):
        assert row[column] == (np.abs(values) > float(column[1:])).sum(), column
    if not finite.size:
        assert row["mean"] is row["max"] is row["q0.5"] is None
        return
    expected = {
        "mean": finite.mean(),
        "std": finite.std(),
        "min": finite.min(),
        "max": finite.max(),
    }
    deciles = np.quantile(finite, np.arange(1, 10) / 10)
    expected |= {f"q0.{i}": decile for i, decile in enumerate(deciles, 1)}
    for column, value in expected.items():
        slack = 1e-12 * np.abs(finite).max() if column in ("mean", "std") else 0
        assert row[column] == pytest.approx(value, rel=1e-9, abs=slack + 1e-10 * finite.std()), (
            column
        )


@pytest.mark.parametrize("name", TYPES)
def test_every_type_matches_numpy_at_each_size_that_has_its_own_method(save, name):
    dtype = helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(name))
    random, weights = np.random.default_rng(0), {}
    for size in (0, 1, 7, 3001, 1_100_001 if "INT" in name and name[-1] in "248" else 300_001):
        values = random.standard_normal(size) * (40 if "INT" in name else 2) + 1
        values = np.abs(values) if name[0] == "U" or "E8M0" in name else values
        values = values.astype(int) if "INT" in name else values
        values = values + 1j * values[::-1] if "COMPLEX" in name else values
        weights[f"w{size}"] = (values > 0 if name == "BOOL" else values).astype(dtype)
    rows = report("stats", save(holding(**weights)))["rows"]
    assert [(row["name"], row["stype"]) for row in rows] == [(each, name) for each in weights]
    for row in rows:
        check(row, weights[row["name"]])


@pytest.mark.parametrize("dtype", ["e", "f", "d"])
def test_awkward_distributions(save, dtype):
    random, count = np.random.default_rng(1), 100_000
    normal = random.standard_normal(count)
    bits = random.integers(256, size=count * np.dtype(dtype).itemsize, dtype="B").view(dtype)
    weights = {
        "constant": np.full(count, 0.1),
        "sparse": normal * (random.random(count) < 0.2),
        "offset": 1000 + normal * 1e-3,
        "sorted": np.sort(normal),
        "thresholds": random.choice([0, -0.0, 1e-8, 0.1, -0.5, 1, 1.96, -100, 1e4], count),
        "holes": np.where(random.random(count) < 0.01, [np.nan, -np.inf] * (count // 2), normal),
        "nothing finite": np.full(5000, np.nan),
        "few finite": np.r_[np.full(5000, np.inf), 3, -1, 2],
        "any bits": np.where(np.isnan(bits), 0, bits) if dtype != "d" else normal**21,
    }
    weights = {name: array.astype(dtype) for name, array in weights.items()}
    for row in report("stats", save(holding(**weights)))["rows"]:
        check(row, weights[row["name"]])


@pytest.mark.parametrize("dtype", ["e", "f"])
def test_a_tensor_that_the_cores_share(save, dtype):
    count = (2**25 + 12) // np.dtype(dtype).itemsize
    array = np.resize(np.random.default_rng(2).standard_normal(1_000_003).astype(dtype), count)
    [row] = onnxray.stats(save(holding(w=array))).rows
    values = np.sort(array.astype("f")).astype("d")
    assert (row["min"], row["max"]) == (values[0], values[-1])
    assert row[">0.5"] == (np.abs(values) > 0.5).sum()
    assert row["std"] == pytest.approx(values.std(), rel=1e-12)
    assert values[(count - 1) * 3 // 10] <= row["q0.3"] <= values[(count - 1) * 3 // 10 + 1]


def test_odd_weights_are_pointed_out(save):
    weight = np.random.default_rng(0).standard_normal(64, "f")
    model = holding(
        sound=weight,
        reversed=weight[::-1],
        copy=weight,
        zero=weight * 0,
        broken=np.where(weight > 1, np.nan, weight),
        mask=np.where(weight > 0, -np.inf, 0).astype("f"),
        huge=weight * 1e6,
        tiny=weight * 1e-10,
    )
    findings = report("stats", save(model))["findings"]
    assert {(each["tensors"][0], each["reason"], each["severity"]) for each in findings} == {
        ("broken", "non_finite_elements", "fault"),
        ("mask", "non_finite_elements", "note"),
        ("copy", "duplicate_weight", "note"),
        ("zero", "all_zero", "note"),
        ("huge", "outside_float16", "note"),
        ("tiny", "outside_float16", "note"),
    }


@pytest.mark.parametrize("make", [zoo.looping, zoo.scanning])
def test_subgraphs_functions_and_constants_are_covered(save, make):
    model = make()
    model.graph.node.append(helper.make_node("Constant", [], ["listed"], value_floats=[1.0, 3.0]))
    names = [each.name for scope in scopes(model) for each in getattr(scope, "initializer", ())]
    names += [n.output[0] for scope in scopes(model) for n in scope.node if n.op_type == "Constant"]
    rows = {row["name"]: row for row in report("stats", "-i", save(model))["rows"]}
    assert sorted(rows) == sorted(names)
    assert rows["listed"]["mean"] == 2


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        (["-b", "1", "-e", "3"], ["a.10", "b-2"]),
        (["-e", "-1", "-r", r"\.\d+$", "-v", "0"], ["a.1", "a.10"]),
        (["-r", r"(?i)^(?:B|c)[\-\]\d]+?"], ["b-2", "c]"]),
    ],
)
def test_weights_are_chosen_by_position_and_by_pattern(save, flags, names):
    model = holding(**dict.fromkeys(["a.1", "a.10", "b-2", "c]"], np.ones(1)))
    assert [row["name"] for row in report("stats", save(model), *flags)["rows"]] == names


def test_files_have_the_columns_of_json_and_names_stay_text(tmp_path, save):
    names = ['=1+1,"x"', "<b>&\x1b[31m\n", "é_x0041_"]
    path = save(holding(**dict.fromkeys(names, np.float32([[1, 2, 6]]))))
    [row, *_] = rows = report("stats", path)["rows"]
    assert [each["name"] for each in rows] == names
    for ending in ("csv", "xlsx"):
        assert "\x1b" not in call("stats", path, "-o", tmp_path / f"out.{ending}").stdout
    with open(tmp_path / "out.csv", newline="") as file:
        table = list(csv.reader(file))
    assert table[0] == list(row)
    assert [each[0] for each in table[1:]] == ["'" + names[0], "<b>&\\x1b[31m\\x0a", names[2]]
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx")["rows"]
    assert [cell.value for cell in sheet[1]] == list(row)
    assert [cell.value for cell in sheet[2]][:-1] == list(row.values())[:-1]
    assert sheet["A2"].data_type == "s"
    assert sheet["A3"].value == "<b>&\\x1b[31m\n"
    assert openpyxl.utils.escape.unescape(sheet["A4"].value) == names[2]


def test_what_cannot_be_measured_is_refused(tmp_path, save):
    path = save(zoo.resnet(), save_as_external_data=True, location="weights")
    assert "no regular expression" in refusal("stats", path, "-r", "(")
    assert ".xlsx" in refusal("stats", path, "-o", "out.xls")
    (tmp_path / "weights").unlink()
    assert "'weights' is missing" in refusal("stats", path)
