"""info, print, dot and find."""

import collections
import csv
import json
import re
import shutil
import subprocess
import warnings
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import openpyxl
import pytest
from google.protobuf import text_format
from onnx import TensorProto, helper, numpy_helper

import manual
import onnxray
import zoo
from builder import Graph, scopes
from command import call, refusal, remark_of, report

FORMATS = ("pretty", "raw", "text", "printer", "shape", "dot")
AWKWARD = ['a"b\\', "=cmd|x", "<b>&amp;\\N", "float", "é.0/x:1"]


def chain(names):
    g = Graph()
    g.input("x", ["batch size", 2])
    for source, name in zip(["x", *names], names, strict=False):
        g.nodes.append(helper.make_node("Relu", [source], [name], name))
    return g.model(names[-1])


def test_info_counts_through_subgraphs_and_functions_without_the_weights(tmp_path, save):
    model = zoo.scanning(width=32)
    operators = collections.Counter(
        f"{node.domain}.{node.op_type}".lstrip(".")
        for scope in scopes(model)
        for node in scope.node
    )
    tensors = [each for scope in scopes(model) for each in getattr(scope, "initializer", ())]
    tensors += [n.attribute[0].t for s in scopes(model) for n in s.node if n.op_type == "Constant"]
    arrays = list(map(numpy_helper.to_array, tensors))
    path = save(model, save_as_external_data=True, location="weights")
    assert report("info", path)["external_files"][0]["problem"] is None
    (tmp_path / "weights").unlink()
    fields = report("info", path)
    assert {row["operator"]: row["count"] for row in fields["operators"]} == operators
    assert fields["parameters"] == sum(array.size for array in arrays)
    assert {row["type"]: row["bytes"] for row in fields["weights"]} == {
        name: sum(array.nbytes for array in arrays if array.dtype == name)
        for name in ("float32", "int64")
    }
    assert fields["inputs"] == [{"name": "x", "type": "float32[sequence,3,32]"}]
    assert "missing" in fields["external_files"][0]["problem"]
    assert len(call("info", path).stdout.splitlines()) < 40
    for command in (*(["print", each] for each in FORMATS), ["find", "-n", "x"], ["dot"]):
        assert call(*command, path).returncode == 0


def canonical(model):
    """With tensors as raw bytes, and without what the textual syntax cannot say."""
    for scope in scopes(model):
        attributes = [each for node in scope.node for each in node.attribute]
        for tensor in [
            *getattr(scope, "initializer", ()),
            *(a.t for a in attributes if a.t.data_type),
        ]:
            name = tensor.name if tensor in getattr(scope, "initializer", ()) else ""
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), name))
        for node in scope.node:
            node.name, node.domain, node.doc_string = node.name, node.domain, ""
        for attribute in attributes:
            attribute.doc_string = ""
            if attribute.HasField("g"):
                attribute.g.name = ""
        for each in () if isinstance(scope, onnx.FunctionProto) else (*scope.input, *scope.output):
            each.doc_string = ""
        scope.doc_string = ""
    for opset in model.opset_import:
        opset.domain = opset.domain
    return model


def package_models():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        models = [case.model for case in collect_testcases()]
    return [
        *models,
        *map(onnx.load, Path(onnx.__file__).parent.glob("backend/test/data/**/*.onnx")),
    ]


def test_every_model_of_the_onnx_package_is_printed_inferred_and_written_back(tmp_path):
    ranks = outputs = 0
    for model in package_models():
        loaded = onnxray.load(model)
        loaded.save(tmp_path / "copy.onnx")
        assert (tmp_path / "copy.onnx").read_bytes() == model.SerializeToString()
        assert f"output {model.graph.output[0].name}" in str(loaded)
        if model.ByteSize() < 20_000:
            assert text_format.Parse(loaded.render("raw"), onnx.ModelProto()) == model
        parsed = onnx.parser.parse_model(loaded.render("printer"))
        copy = onnx.ModelProto.FromString(model.SerializeToString())
        assert canonical(parsed).SerializeToString() == canonical(copy).SerializeToString()
        assert loaded.render("text").count("●") >= len(model.graph.output)
        assert loaded.render("dot").endswith("}\n")
        assert onnxray.compare(model, parsed)

        truths = [each.type.tensor_type for each in model.graph.output]
        names = {each.name for each in model.graph.input}
        for each in copy.graph.output:
            if each.name not in names:
                each.ClearField("type")
        lines = onnxray.load(copy).render("shape").splitlines()[-len(truths) :]
        for line, truth in zip(lines, truths, strict=True):
            dtype, _, dims = line.rpartition(": ")[2].rstrip("]").partition("[")
            outputs += 1
            if dtype == "?" or not truth.elem_type:
                continue
            name = TensorProto.DataType.Name(truth.elem_type).lower()
            assert dtype == {"float": "float32", "double": "float64"}.get(name, name), (
                model.graph.name
            )
            if line.endswith("]") and truth.HasField("shape"):
                ranks += 1
                sizes = list(filter(None, dims.split(",")))
                assert len(sizes) == len(truth.shape.dim), model.graph.name
                for got, dim in zip(sizes, truth.shape.dim, strict=True):
                    known = got.isdigit() and dim.HasField("dim_value")
                    assert not known or int(got) == dim.dim_value, model.graph.name
    assert ranks > 2 * outputs / 3 > 1000


@pytest.mark.parametrize("name", ["looping", "scanning", "awkward"])
def test_the_command_prints_what_the_parser_reads(save, name):
    model = chain(AWKWARD) if name == "awkward" else zoo.MODELS[name]()
    path = save(model)
    assert canonical(onnx.parser.parse_model(call("print", "printer", path).stdout)) == canonical(
        onnx.load(path)
    )
    assert call("print", "raw", path).stdout == str(model)
    assert (
        call("print", path).stdout
        == call("print", "pretty", path).stdout
        == str(onnxray.load(model))
    )


def test_every_element_type_is_printed_for_the_parser():
    model = chain(["y"])
    for name, dtype in TensorProto.DataType.items()[1:]:
        values = (
            ["a\n", 'b"', ""]
            if name == "STRING"
            else [1, 0, 1 if "U" in name or "M0" in name else -1]
        )
        array = np.array(values).astype(helper.tensor_dtype_to_np_dtype(dtype))
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    assert canonical(onnx.parser.parse_model(onnxray.load(model).render("printer"))) == canonical(
        model
    )


def test_shapes_are_worked_out_through_reshapes_and_loops(save):
    listing = call("print", "shape", save(zoo.encoder())).stdout
    assert re.search(
        r"^Softmax\(\w+: float32\[batch,4,sequence,sequence\]\)", listing, re.MULTILINE
    )
    assert call("print", "shape", save(zoo.looping())).stdout.endswith(": float32[batch,?]\n")


def test_text_draws_each_edge(save):
    g = Graph()
    x = g.input("x", [1])
    assert call("print", "text", save(g.model(g.Add(g.Neg(x), x)))).stdout.splitlines() == [
        "●    input x: float32[1]",
        "├─●  neg_0 = Neg(x)",
        "●─╯  add_1 = Add(neg_0, x)",
        "●    output add_1: float32",
    ]


def test_no_command_lets_a_control_character_through(save):
    path, other = save(chain(["\x1b]0;x\x07", "b\r\u202e"])), save(chain(["y"]))
    commands = [["print", each] for each in FORMATS] + [["info"], ["find"], ["find", "-n", "*"]]
    for command in (*commands, ["compare", "--columns", other]):
        assert not set(call(*command, path).stdout) & set("\x1b\x07\r\u202e"), command


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_draws_names_as_they_are(tmp_path, save):
    assert call("dot", save(chain(AWKWARD)), "-o", tmp_path / "m.dot", "-r", "svg").returncode == 0
    texts = {each.text for each in ElementTree.parse(tmp_path / "m.dot.svg").iterfind(".//{*}text")}
    assert texts >= set(AWKWARD)
    call("dot", save(chain(["y"])), "-o", tmp_path / "m.dot", "-r", "png")
    assert (tmp_path / "m.dot.png").read_bytes().startswith(b"\x89PNG")
    for make in (zoo.looping, zoo.scanning):
        source = call("dot", save(make())).stdout
        subprocess.run(["dot", "-Tplain"], input=source, text=True, check=True, capture_output=True)


@pytest.mark.not_on("windows", reason="it replaces PATH")
def test_dot_draws_a_neighbourhood_and_spares_the_model(save):
    path = save(chain(list("abcdefg")))
    drawn = call("dot", path, "--around", "d", "--radius", "1").stdout
    assert re.findall(r'label="Relu\\n(\w)"', drawn) == ["c", "d", "e"]
    assert "nothing is called 'z'" in refusal("dot", path, "--around", "z")
    assert "overwrite the model" in refusal("dot", path, "-o", path)
    assert "install Graphviz" in refusal(
        "dot", path, "-o", f"{path}.dot", "-r", "png", env={"PATH": ""}
    )
    assert "no format 'json'" in refusal("print", "json", path)


def test_find_gives_producers_and_consumers_in_every_scope(save):
    model = zoo.looping()
    name = next(node.output[0] for node in model.graph.node if node.op_type == "Relu")
    readers = {node.name for scope in scopes(model) for node in scope.node if name in node.input}
    rows = report("find", "-i", save(model), "-n", f"x,{name}", "--v2", "-v")["rows"]
    found = collections.defaultdict(set)
    for row in rows:
        found[row["tensor"], row["role"]].add(row["node"])
    assert found[name, "consumer"] == readers
    assert len(readers) == 3
    assert found[name, "producer"] == {f"node_{name}"}
    assert ("x", "input") in found


def test_find_lists_what_subgraphs_read_from_outside(save):
    def reads(node):
        bodies = [each.g for each in node.attribute if each.HasField("g")]
        own = {x.name for g in bodies for x in (*g.input, *g.initializer)}
        own |= {name for g in bodies for x in g.node for name in x.output}
        return {name for g in bodies for x in g.node for name in (*x.input, *reads(x))} - own

    model = zoo.looping()
    found = {row["node"]: sorted(row["captures"]) for row in report("find", save(model))["rows"]}
    assert found == {x.name: sorted(reads(x)) for scope in scopes(model) for x in scope.node}
    assert sum(map(bool, found.values())) == 3


def test_find_by_pattern_operator_and_module(save):
    model = zoo.scanning()
    for number, node in enumerate(model.graph.node):
        node.name = f"/block.{number}1/inner/{node.op_type}"
    path = save(model)

    def operators(*flags):
        return sorted(row["op_type"] for row in report("find", path, *flags)["rows"])

    assert operators("--op", "Tanh,local.Centre") == ["Centre", "Tanh", "Tanh"]
    assert operators("--module", "block.11", "--op", "Tanh") == ["Tanh"]
    assert operators("--module", "block.1") == []
    assert operators("-n", "/block.*/Exp") == operators("-r", r"\d/inner/E") == ["Exp"]
    assert "tanh_" in remark_of(report("find", path, "-n", "tanh"), "unknown_name")


def test_find_lists_shadowed_names(save):
    model = zoo.looping()
    assert report("find", save(model), "-n", "SHADOW")["rows"] == []
    scopes(model)[1].initializer.append(numpy_helper.from_array(np.float32(1), "x"))
    rows = report("find", save(model), "-n", "SHADOW")["rows"]
    assert [(row["tensor"], row["role"], bool(row["scope"])) for row in rows] == [
        ("x", "initializer", True),
        ("x", "shadowed", False),
    ]


def test_pretty_onnx_takes_a_model_or_any_part():
    g = Graph()
    model = g.model(g.LeakyRelu(g.Add(g.input("x", ["n", 2]), [1.0, 2.0]), alpha=0.5))
    graph, pretty = model.graph, onnxray.pretty_onnx
    assert pretty(model) == str(onnxray.load(model)).rstrip()
    assert pretty(graph.node[1], True, {"add_1"}).startswith(
        "leakyrelu_2 = LeakyRelu(**add_1**, alpha=0.5)"
    )
    assert "alpha" not in pretty(graph.node[1])
    assert pretty(graph.node[1].attribute[0]) == "alpha=0.5"
    assert pretty(graph.input[0]) == "x: float32[n,2]"
    assert pretty(graph.initializer[0]) == "constant_0: float32[2] = [1, 2]"
    assert pretty(graph).startswith("input  x")
    assert pretty(zoo.scanning().functions[0]).startswith("function local.Centre(v, @alpha)")
    assert "add_1: float32[n,2]" in pretty(model, shape_inference=True)


@pytest.mark.parametrize(
    ("line", "sheets", "column", "cells"),
    [
        (
            "info a",
            "summary opsets inputs outputs operators weights external_files",
            "nodes",
            ["2"],
        ),
        ("find a --op Relu", "rows summary", "node", ["b", "c"]),
        ("find a -n absent", "rows summary", "node", []),
        ("stats a", "rows findings summary", "name", []),
        ("compare a a", "findings summary", "kind", []),
        ("compare a b", "findings summary", "kind", ["operator"]),
        ("compare a b --columns", "rows findings summary", "edit", ["", "|", "", ""]),
    ],
)
def test_a_report_is_saved_in_each_format(tmp_path, line, sheets, column, cells):
    onnx.save(model := chain(["b", "c"]), tmp_path / "a")
    model.graph.node[0].op_type = "Tanh"
    onnx.save(model, tmp_path / "b")
    files = [f"--output=out.{each}" for each in ("csv", "xlsx", "json", "txt")]
    text = call(*line.split(), "--all", *files, cwd=tmp_path).stdout
    fields = report(*line.split(), "--all", cwd=tmp_path)
    assert (tmp_path / "out.txt").read_text() == text
    assert json.loads((tmp_path / "out.json").read_text()) == fields
    table = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert column in table.fieldnames
    assert [row[column] for row in table] == cells
    book = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert book.sheetnames == sheets.split()
    assert [cell.value for cell in book.worksheets[0][1]] == table.fieldnames
    summary = "; ".join(fields["summary"].splitlines())
    assert [cell.value for cell in book["summary"][2][:2]] == [fields["verdict"], summary]
    for name in set(book.sheetnames) - {"summary"}:
        assert len(list(book[name].values)) == len(fields[name]) + 1


def test_the_commands_of_the_manual_run(tmp_path):
    model = chain(["input_ids", "node_softmax"])
    for name in ("model", "before"):
        onnx.save(model, tmp_path / f"{name}.onnx")
    model.graph.node[1].op_type = "Tanh"
    onnx.save(model, tmp_path / "after.onnx")
    for example in manual.examples_of("inspect"):
        # Only drawing needs Graphviz.
        if example.words[0] != "dot" or shutil.which("dot"):
            result = call(*example.words, cwd=tmp_path)
            example.check(result.returncode, result.stdout + result.stderr, tmp_path)
