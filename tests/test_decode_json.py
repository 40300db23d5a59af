"""JSON files through the decoder."""

import base64
import io

import numpy as np
import pytest

from decoding import decode, tensor, written

INPUTS = [tensor("x", "float32", [None, 2]), tensor("n", "int64", [])]


@pytest.fixture
def read(tmp_path):
    def run(content, tensors=INPUTS, ending="json", **settings):
        return decode(tensors, written(tmp_path / f"a.{ending}", content), **settings)

    return run


def saved_by_polygraphy(array):
    np.save(file := io.BytesIO(), array)
    return {"array": base64.b64encode(file.getvalue()).decode(), "polygraphy_class": "ndarray"}


def test_an_object_is_one_sample(read):
    result = read({"x": [[1, None]], "n": 2**53 + 1, "other": ["a"]})
    np.testing.assert_array_equal(result.only["x"], np.float32([[1, np.nan]]), strict=True)
    assert (result.rows("n"), result.rows("other")) == ([2**53 + 1], [["a"]])
    assert result.details == [{}]


def test_a_list_of_objects_is_several(read):
    records = [{"x": [[1, 2]]}, {"x": [[3, 4]]}]
    for content in records, {"instances": records}:
        result = read(content)
        assert (result.rows("x"), result.places) == ([[[1, 2]], [[3, 4]]], [":1", ":2"])


def test_a_bare_list_is_one_tensor(read):
    assert read([[1, 2], [3, 4]]).rows("") == [[[1, 2], [3, 4]]]
    assert read([[1, 2]], name="x").only["x"].dtype == np.float32


def test_flat_records_are_rows(read):
    tensors = [tensor("the_age", "float32", [None, 1]), tensor("land", "string", [None, 1])]
    result = read([{"The Age": 3, "land": "NA", "y": 0}, {"land": None, "The Age": 4.5}], tensors)
    assert result.rows("the_age") == [[[3]], [[4.5]]]
    assert result.rows("land") == [[["NA"]], [[""]]]
    assert read({"a": 1, "b": 2}, INPUTS[:1]).rows("x") == [[[1, 2]]]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('{"x": [1,', "not valid JSON"),
        ('{"x": [[1, 2], [3]]}', "x: its lists differ in length"),
        ('{"x": [1, "a"]}', "x: 'a' is not a number"),
        ('{"x": ["1,234"]}', "x: '1,234' is not a number"),
        ('{"x": [1], "n": 1.5}', "int64 cannot hold '1.5'"),
        ('{"x": [1], "x": [2]}', "twice"),
        ('{"x": {"0": 1}}', "an object is no tensor"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_line_is_a_problem(read, line, words):
    result = read(f'{{"x": [[1, 2]]}}\n\n{line}\n{{"x": [[3, 4]]}}\n', ending="jsonl")
    assert result.places == [":1", ":4"]
    [(place, problem)] = result.problems
    assert place == ":3"
    assert words in problem


def test_recorded_outputs_keep_their_digits(read):
    tensors = [tensor("label", "string", [None]), tensor("p", "float32", [None, None])]
    result = read('{"label": ["a"], "p": [{"10": 0.900, "2": 0.1}]}', tensors, role="outputs")
    assert (result.rows("p"), result.details) == ([[[0.1, 0.9]]], [{"decimals": 3}])


def test_polygraphys_inputs(read):
    arrays = [np.float16([[1, 2]]), np.float16([[3, 4]])]
    result = read([{"x": saved_by_polygraphy(array)} for array in arrays])
    for each, array in zip(result.samples, arrays, strict=True):
        np.testing.assert_array_equal(each["x"], array, strict=True)


def test_polygraphys_results_are_those_of_the_first_runner(read):
    def runner(name, value):
        lazy = {"values": saved_by_polygraphy(np.float32([value])), "polygraphy_class": "LazyArray"}
        iteration = {"outputs": {"x": lazy}, "runtime": 0.5, "polygraphy_class": "IterationResult"}
        return [name, [iteration]]

    content = {"lst": [runner("a", 1), runner("b", 2)], "polygraphy_class": "RunResults"}
    result = read(content, role="outputs")
    assert (result.rows("x"), result.details) == ([[1]], [{"place": ":1"}])


def test_a_pickle_is_not_loaded(read):
    [(_, problem)] = read([{"x": saved_by_polygraphy(np.array([{}]))}]).problems
    assert "allow_pickle=False" in problem
