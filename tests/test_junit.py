"""Reports as JUnit XML, read with junitparser."""

import numpy as np
import onnx
import pytest
from junitparser import Error, Failure, JUnitXml

import onnxray
import other_engines
from builder import Graph
from command import INSTALLED, call, faults_of, refusal, report


def cases_in(path):
    """The cases by name. The counts that the file states must be those of its cases."""
    xml = JUnitXml.fromfile(str(path))
    [suite] = xml
    cases = {case.name: case for case in suite}
    kinds = [type(result) for case in suite for result in case.result]
    for each in (xml, suite):
        stated = each.tests, each.failures, each.errors
        assert stated == (len(cases), kinds.count(Failure), kinds.count(Error))
    return cases


def chain(*op_types, name="node"):
    g = Graph()
    x = g.input("x", [4, 8])
    model = g.model(*(getattr(g, op_type)(x) for op_type in op_types))
    for index, node in enumerate(model.graph.node):
        node.name = f"{name}{index}"
    return model


def invalid():
    model = chain("Relu")
    model.graph.node[0].input.append("x")
    return model


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(chain("Relu", "Tanh"), "model.onnx")


def test_one_test_passes_and_then_fails_with_all_its_faults():
    onnx.save(chain("Relu", "Tanh"), "new.onnx")
    report("sbs", "model.onnx", "new.onnx", "-o", "before.xml")
    [passing] = cases_in("before.xml").values()
    assert passing.is_passed

    wrong = chain("Relu", "Tanh")
    wrong.graph.node[0].op_type, wrong.graph.node[1].op_type = "Abs", "Sin"
    onnx.save(wrong, "new.onnx")
    fields = report("sbs", "model.onnx", "new.onnx", "-o", "after.xml", "--repro", "faults")
    [failing] = cases_in("after.xml").values()
    for case in (passing, failing):
        assert (case.classname, case.name) == ("onnxray.sbs", "model.onnx, new.onnx")
    [failure], [first, second] = failing.result, faults_of(fields)
    assert isinstance(failure, Failure)
    assert (failure.type, failure.message) == (first["reason"], fields["summary"])
    for fault in (first, second):
        assert f"fault ({fault['reason']}): {fault['message']}" in failure.text
        assert f"nodes: {fault['nodes'][0]}" in failure.text
        assert f"reproducer: {fault['repro']}" in failure.text


def test_what_is_unchecked_is_an_error():
    g = Graph()
    onnx.save(g.model(g.Inverse(g.input("x", [3, 3]), domain="com.microsoft")), "custom.onnx")
    fields = report("check", "custom.onnx", "-o", "out.xml")
    assert fields["verdict"] == "unchecked"
    case = cases_in("out.xml")["custom.onnx"]
    [error] = case.result
    assert isinstance(error, Error)
    assert error.type == fields["unchecked_reasons"][0]
    assert f"unchecked ({error.type})" in error.text
    [code], [remark] = fields["remark_reasons"], fields["remarks"]
    assert f"remark ({code}): {remark}" in case.system_out


def test_notes_are_the_output_of_a_passing_test():
    g = Graph()
    g.weight(3)
    onnx.save(g.model(g.Add(g.input("x", [2]), g.RandomNormal(shape=[2]))), "noted.onnx")
    fields = report("check", "noted.onnx", "-o", "out.xml")
    case = cases_in("out.xml")["noted.onnx"]
    assert case.is_passed
    assert fields["findings"]
    for note in fields["findings"]:
        assert f"note ({note['reason']}): {note['message']}" in case.system_out


def test_each_model_of_a_folder_is_a_test(tmp_path):
    (folder := tmp_path / "models").mkdir()
    onnx.save(chain("Relu"), folder / "sound.onnx")
    onnx.save(invalid(), folder / "invalid.onnx")
    (folder / "cut.onnx").write_bytes(chain("Relu").SerializeToString()[:20])
    [fault] = faults_of(report("check", "models", "-o", "out.xml"))
    cases = cases_in("out.xml")
    assert {name: list(map(type, case.result)) for name, case in cases.items()} == {
        "models/sound.onnx": [],
        "models/invalid.onnx": [Failure],
        "models/cut.onnx": [Error],
    }
    assert cases["models/invalid.onnx"].result[0].type == fault["reason"]
    assert "truncated" in cases["models/cut.onnx"].result[0].text

    call("check", "models/sound.onnx", "-o", "alone.xml")
    assert cases_in("alone.xml")["models/sound.onnx"].classname == "onnxray.check"
    assert {case.classname for case in cases.values()} == {"onnxray.check"}


def test_each_engine_is_a_test(tmp_path):
    onnx.save(other_engines.column_bias(), "column.onnx")
    (tmp_path / "broken.py").write_text("raise ImportError('not installed')")
    line = "check", "column.onnx", "--runtime", "onnxruntime,opencv,broken.py", "-o", "out.xml"
    call(*line, program=INSTALLED, env=other_engines.ENVIRONMENT)
    assert {name: list(map(type, case.result)) for name, case in cases_in("out.xml").items()} == {
        "column.onnx on onnxruntime": [],
        "column.onnx on opencv": [Failure],
        "column.onnx on broken.py": [Error],
    }


def test_text_from_a_model_stays_text():
    hostile = '</failure>]]>&lt;"\x01\x1b\r\ufffe\u00e9 ?'
    wrong = chain("Relu", "Tanh", name=hostile)
    wrong.graph.node[0].op_type = "Abs"
    with open("a&b.onnx", "wb") as file:
        file.write(wrong.SerializeToString().replace(b" ?", b" \xff"))
    call("sbs", "model.onnx", "a&b.onnx", "-o", "out.xml")
    [failure] = cases_in("out.xml")["model.onnx, a&b.onnx"].result
    shown = '</failure>]]>&lt;"\\x01\\x1b\\x0d\ufffd\u00e9 \\xff0'
    assert failure.message.endswith(shown)
    assert f"nodes: {shown}\n" in failure.text


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("fix model.onnx -o fixed.onnx", "model.onnx"),
        ("precision model.onnx --to float16 -o half.onnx", "model.onnx"),
        ("profile model.onnx --repeat 1", "model.onnx"),
        ("profile model.onnx model.onnx --repeat 1", "model.onnx, model.onnx"),
        ("compare model.onnx model.onnx", "model.onnx, model.onnx"),
        ("info model.onnx", "model.onnx"),
        ("find model.onnx", "model.onnx"),
        ("stats model.onnx", "model.onnx"),
    ],
)
def test_every_command_that_saves_a_report_saves_this_one(line, name):
    assert call(*line.split(), "-o", "out.XML").returncode == 0
    case = cases_in("out.XML")[name]
    assert case.is_passed
    assert case.classname == f"onnxray.{line.split()[0]}"


def test_python_saves_what_the_command_does(tmp_path):
    onnx.save(invalid(), "invalid.onnx")
    np.savez("inputs.npz", x=np.ones((4, 8), np.float32))
    call("check", "invalid.onnx", "-i", "inputs.npz", "-o", "command.xml")
    onnxray.check("invalid.onnx", "inputs.npz").save("python.xml")
    assert not cases_in("python.xml")["invalid.onnx"].is_passed
    assert (tmp_path / "python.xml").read_bytes() == (tmp_path / "command.xml").read_bytes()


def test_a_job_without_a_report_leaves_the_file_as_it_was(tmp_path):
    (tmp_path / "out.xml").write_text("earlier")
    refusal("check", "missing.onnx", "-o", "out.xml")
    assert (tmp_path / "out.xml").read_text() == "earlier"
