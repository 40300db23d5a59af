"""CSV files through the decoder."""

import numpy as np
import pandas as pd
import pytest

from decoding import decode, tensor

X = [tensor("X", "float64", [None, 3])]
ROWS = [[[1.5, 2, 1234.5]], [[-0.25, 5, 6]]]
OUTPUTS = [
    tensor("output_label", "int64", [None]),
    tensor("output_probability", "float32", [None, None]),
]


@pytest.fixture
def read(tmp_path):
    def run(content, tensors=X, **settings):
        path = tmp_path / "a.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return decode(tensors, path, **settings)

    return run


@pytest.mark.parametrize(
    "content",
    [
        "1.5,2,1234.5\n-0.25,5,6",
        "\ufeffa, b, c\r\n1.5, 2, 1234.5\r\n\r\n,,\r\n-.25, 5e0, +6\r\n",
        "a\tb\tc\n1.5\t2\t1234.5\n-0.25\t5\t6\n".encode("utf-16"),
        "a;b;c\n1,5;2;1.234,5\n-0,25;5;6\n",
        "1,5;2,0;1234,5\n-0,25;5,0;6,0\n",
        'a,b,c\n1.5,2,"1,234.5"\n\u22120.25,5,6\n',
        "sep=|\na|b|c\n1.5|2|1234.5\n-0.25|5|6\n",
        "Results, spring\nRows:,2\n\na,b,c\n1.5,2,1234.5\n-0.25,5,6\n",
        "Results,,,,\n,a,b,c,\n,1.5,2,1234.5,\n,-0.25,5,6,\n",
        "# a b c\n1.5 2 1234.5\n-0.25 5 6\n",
        ",a,b,c,target\n0,1.5,2,1234.5,1\n1,-0.25,5,6,0\n",
        "user_id,x,y,z,kind\n7,1.5,2,1234.5,cat\n8,-0.25,5,6,dog\n",
        "0,1,2\n1.5,2,1234.5\n-0.25,5,6\n",
        ",0,1,2\n0,1.5,2,1234.5\n1,-0.25,5,6\n",
        "x[2],other,X_0,x.1\n1234.5,9,1.5,2\n6,9,-0.25,5\n",
        "x,x.1,x.2,other\n1.5,2,1234.5,9\n-0.25,5,6,9\n",
    ],
)
def test_a_table_reads_the_same_however_it_is_saved(read, content):
    result = read(content)
    assert (result.rows("X"), result.problems) == (ROWS, [])


def test_many_rows_are_those_of_pandas(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(5000, 20))).add_prefix("f")
    frame.iloc[4000, 3] = np.nan
    frame.to_csv(tmp_path / "a.csv")
    result = decode([tensor("X", "float32", ["n", 20])], tmp_path / "a.csv")
    rows = np.concatenate([arrays["X"] for arrays in result.samples])
    np.testing.assert_array_equal(rows, frame.to_numpy(np.float32), strict=True)
    assert result.places[-1] == ":5001"


def test_columns_go_to_inputs_by_name(read):
    tensors = [
        tensor("sepal_length__cm_", "float32", [None, 1]),
        tensor("zip", "string", [None, 1]),
        tensor("Count", "int64", [None]),
        tensor("alone", "bool", [None, 1]),
        tensor("label", "float32", [None, 1], given=True),
    ]
    result = read(
        "label,alone,count,ZIP,sepal length (cm)\n"
        '1,TRUE,9007199254740993,007,1.5\n0,false,2.0,NA,\n0,0,3,"a\nb",null\n0,1,4,x,2\n',
        tensors,
    )
    assert result.rows("zip") == [[["007"]], [[""]], [["a\nb"]], [["x"]]]
    assert result.rows("Count") == [[9007199254740993], [2], [3], [4]]
    assert result.rows("alone") == [[[True]], [[False]], [[False]], [[True]]]
    lengths = np.ravel(result.rows("sepal_length__cm_"))
    np.testing.assert_array_equal(lengths, [1.5, np.nan, np.nan, 2])
    assert result.places == [":2", ":3", ":4", ":6"]
    assert result.says("left out of the table: label")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("1,x,3", "b: 'x' is not a number"),
        ("1,2024_01,3", "not a number"),
        ("1,2.5,3", "uint8 cannot hold '2.5'"),
        ("1,256,3", "uint8 cannot hold '256'"),
        ("1,,3", "uint8 has no NaN"),
        ('1,"1,234",3', "may be 1234 or 1.234"),
        ("1,2", "has 2 cells, but the header has 3"),
        ("1,2,3,4", "has 4 cells"),
        ('1,"2"x,3', "quote"),
        ("a,b,c", "repeats the header"),
        ("Total,2,3", "totals"),
    ],
)
def test_a_bad_row_is_a_problem_with_its_line(read, line, words):
    result = read(f"a,b,c\n1,2,3\n{line}\n4,5,6\n", [tensor("X", "uint8", [None, 3])])
    assert result.rows("X") == [[[1, 2, 3]], [[4, 5, 6]]]
    [(place, problem)] = result.problems
    assert place == ":3"
    assert words in problem


def test_between_semicolons_a_point_must_prove_itself(read):
    assert "may be 1.234 or 1234" in read("1.234;2;3\n").problems[0][1]
    assert read("1.234;2;3.5\n").rows("X") == [[[1.234, 2, 3.5]]]
    assert read("1.234;2;3,5\n").rows("X") == [[[1234, 2, 3.5]]]


def test_a_bad_first_row_is_no_header(read):
    result = read("1,x,3\n1.5,2,1234.5\n-0.25,5,6\n")
    assert (result.rows("X"), [place for place, _ in result.problems]) == (ROWS, [":1"])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("a,b,c,d\n1,2,3,4\n", "takes 3 values in a row, but the table has 4 columns"),
        (",a,b\n0,1,2\n", "has 2 columns"),
        ("a,b,c,label\n1,?,3,0\n", "has 2 columns for it (a, c)"),
        ("x_0,x_1,X.1\n1,2,3\n", "several columns could be X[1]"),
    ],
)
def test_columns_that_do_not_fit_are_refused(read, content, words):
    assert words in read(content).refusal


@pytest.mark.parametrize(
    ("dims", "name", "shapes"),
    [
        ([2, 3], None, [(2, 3)]),
        (["n", 2, 3], None, [(1, 2, 3)]),
        (["n", 3], "X", [(2, 3)]),
        (["n", 3], None, [(1, 3)] * 2),
        ([1, 3], "X", [(1, 3)] * 2),
        ([3], None, [(3,)] * 2),
        (["n", 3, 1], None, [(1, 3, 1)] * 2),
    ],
)
def test_when_a_table_is_one_sample(read, dims, name, shapes):
    result = read("1,2,3\n4,5,6\n", [tensor("X", "float32", dims)], name=name)
    assert [arrays["X"].shape for arrays in result.samples] == shapes
    assert np.ravel(result.rows("X")).tolist() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    "content",
    [
        "label,probability_0,probability_1\n1,0.1,0.9\n0,0.875,0.125\n",
        "cat;dog;label\n0,1;0,9;1\n0,875;0,125;0\n",
        "1,0.1,0.9\n0,0.875,0.125\n",
        "1.0,0.1,0.9\n0.0,0.875,0.125\n",
    ],
)
def test_recorded_outputs(read, content):
    result = read(content, OUTPUTS, role="outputs")
    assert result.rows("output_label") == [[1], [0]]
    assert result.rows("output_probability") == [[[0.1, 0.9]], [[0.875, 0.125]]]
    assert [each["decimals"] for each in result.details] == [3, 3]


def test_scores_alone_are_not_taken_for_labels(read):
    result = read("p,q,r\n1.0,0.0,0.0\n", OUTPUTS, role="outputs")
    assert list(result.only) == ["output_probability"]
    assert result.rows("output_probability") == [[[1, 0, 0]]]


def test_a_scalar_input_takes_a_column(read):
    assert read("other,x\n1,2\n3,4\n", [tensor("x", "int32", [])]).rows("x") == [2, 4]


def test_exponents_leave_the_decimals_unknown(read):
    assert read("1,0.1,9e-1\n", OUTPUTS, role="outputs").details == [{"place": ":1"}]


@pytest.mark.parametrize("content", ["", "a,b,c\n"])
def test_a_table_without_rows_is_a_problem(read, content):
    result = read(content)
    assert (result.samples, len(result.problems)) == ([], 1)
