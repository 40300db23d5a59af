"""The HTML page, in headless Chromium."""

import os
import re

import numpy as np
import pytest
from onnx import helper, numpy_helper

import browser as chromium
import onnxray
from builder import Graph, clone
from command import call, refusal
from onnxray._report_builder import ReportBuilder, fault

HOSTILE = (
    "</script><script>alert(1)</script></noscript>"
    "<!--<img src=x onerror=alert(2)>\"'&amp;\u202e\x1b"
)
SHOWN = HOSTILE.replace("\u202e", "\\u202e").replace("\x1b", "\\u001b")
TRACE = 'File "/home/someone/net.py", line 12, in forward\n    y = self.fc(x) < 1\n'


@pytest.fixture(scope="module")
def browser():
    if not chromium.PROGRAM and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    opened = chromium.Browser()
    yield opened
    opened.close()


def _pair(name):
    """Three products; in the candidate, columns 4 to 7 of the second are wrong."""
    g = Graph()
    x = g.input("x", [6, 16])
    for _ in range(3):
        x = g.Tanh(g.MatMul(x, g.weight(16, 16)))
    g.nodes[2].name = g.nodes[2].output[0] = g.nodes[3].input[0] = name
    g.nodes[1].name = "__proto__"
    scopes = {"stack_trace": TRACE, "name_scopes": "['', 'net.<b>fc', 'mm']"}
    helper.set_metadata_props(g.nodes[2], {f"pkg.torch.onnx.{k}": v for k, v in scopes.items()})
    reference = g.model(x)
    candidate = clone(reference)
    weight = numpy_helper.to_array(candidate.graph.initializer[1]).copy()
    weight[:, 4:8] *= 3
    candidate.graph.initializer[1].raw_data = weight.tobytes()
    return reference, candidate


def test_a_fault_is_drawn_and_hostile_names_stay_text(browser, save, tmp_path):
    path = tmp_path / "report.html"
    reference, candidate = map(save, _pair(HOSTILE))
    candidate = candidate.rename(tmp_path / "<img src=x>.onnx")
    assert call("sbs", reference.name, candidate.name, "-o", path, cwd=tmp_path).returncode == 1
    assert not re.search(r"https?:|someone", path.read_text())
    browser.open(path)
    assert browser.texts("main > :first-child .verdict") == ["FAULT"]
    assert browser.texts("header dt")[:2] == ["reference", "candidate"]
    assert browser.texts("header dd")[:2] == [reference.name, candidate.name]
    assert browser.texts(".finding b") == [f"{SHOWN} (MatMul)"]
    assert browser.texts(".account pre") == ["y = self.fc(x) < 1"]
    assert browser.texts(".node .operator") == ["MatMul", "Tanh", "Tanh", "MatMul", "MatMul"]
    assert len(browser.texts(".node.blamed")) == len(browser.texts(".depth circle")) == 1
    cells = "[...document.querySelectorAll('.heat:last-child rect')].map(e => e.x.baseVal.value)"
    assert sorted(browser.run(cells)) == sorted([4, 5, 6, 7] * 6)
    assert browser.run("document.querySelectorAll('img, script').length") == 2
    assert not browser.problems


@pytest.mark.parametrize(
    ("command", "models", "selector", "text"),
    [
        ("compare", 2, ".node.blamed .operator", "MatMul"),
        ("info", 1, "h2", "Operators"),
        ("find", 1, ".in-view .row *", "__proto__"),
        ("stats", 1, ".in-view .row *", "16x16"),
        ("check", 1, ".verdict", "OK"),
        ("profile", 1, ".tree .name", "net.<b>fc"),
    ],
)
def test_each_command_has_a_page(browser, save, tmp_path, command, models, selector, text):
    call(command, *map(save, _pair(HOSTILE)[:models]), "-o", tmp_path / "report.html")
    browser.open(tmp_path / "report.html")
    assert text in browser.texts(selector)
    assert not browser.problems


def test_precision_gives_its_list_and_both_themes_are_legible(browser, tmp_path):
    g = Graph()
    square = g.Pow(g.input("x", [4, 8]), 2.0)
    report = onnxray.precision(g.model(g.Sqrt(square)), inputs=[np.eye(4, 8, dtype="f") * 900])
    report.save(tmp_path / "report.html")

    def brightness():
        style = browser.run("(s => [s.color, s.backgroundColor])(getComputedStyle(document.body))")
        return [np.mean([*map(int, re.findall(r"\d+", each))]) > 128 for each in style]

    browser.open(tmp_path / "report.html", "dark")
    [script] = browser.texts(".paste")
    assert 'node_block_list = ["node_pow_1", "node_sqrt_2"]' in script
    assert script.strip() in str(report)
    assert len(browser.texts(".heat:last-child .lost")) == 4
    assert brightness() == [True, False]
    browser.click(".theme")
    assert brightness() == [False, True]
    assert not browser.problems


def test_a_long_table_is_searched_and_sorted_with_few_elements(browser, tmp_path):
    rows = [{"name": f"n{i}", "abs": None if i % 7 == 0 else i * 31 % 9973} for i in range(9973)]
    builder = ReportBuilder("validate")
    builder.add_rows(rows)
    builder.finish("").save(tmp_path / "report.html")
    browser.open(tmp_path / "report.html")
    assert browser.run("document.querySelectorAll('*').length") < 200
    browser.click(".head button", "abs")
    largest = sorted((row for row in rows if row["abs"]), key=lambda row: -row["abs"])
    assert browser.texts(".in-view .row :first-child")[:9] == [row["name"] for row in largest[:9]]
    browser.run(
        "new Promise(done => { const t = document.querySelector('.table');"
        "t.addEventListener('scroll', done); t.scrollTop = 1e7; })"
    )
    assert browser.texts(".in-view .row")[-1] == "n9968"
    browser.search("N997")
    assert sorted(browser.texts(".in-view .row :first-child")) == [
        "n997",
        "n9970",
        "n9971",
        "n9972",
    ]
    assert not browser.problems


def test_a_report_takes_the_drawings_of_the_one_that_located_its_fault(browser, tmp_path):
    located = onnxray.sbs(*_pair("fc"))
    builder = ReportBuilder("validate")
    # This one changes the position of the located finding.
    builder.add(fault("export_froze_dimension", "it has no node"))
    builder.add(located.findings[0])
    builder.add_members({"opset": 18}, "keys")
    builder.take_drawings(located)
    del located
    builder.finish(HOSTILE).save(tmp_path / "report.html")
    browser.open(tmp_path / "report.html")
    assert browser.texts("h1 span") == ["FAULT", SHOWN]
    assert len(browser.texts(".node.blamed, .tensor, .depth")) == 3
    assert "opset18" in browser.texts(".row")
    assert not browser.problems


def test_a_notebook_shows_the_page_in_a_frame_of_its_own(browser, tmp_path):
    report = onnxray.sbs(*_pair(HOSTILE))
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{report._repr_html_()}")
    browser.open(tmp_path / "notebook.html")
    assert browser.run("[...document.body.children].map(e => e.sandbox.value)") == ["allow-scripts"]
    inside = browser.call("DOMSnapshot.captureSnapshot", computedStyles=[])["strings"]
    assert {"FAULT", f"{SHOWN} (MatMul)"} <= set(inside)
    assert not browser.problems


def test_compare_refuses_another_ending(save):
    assert "use one of .html" in refusal("compare", *map(save, _pair("fc")), "-o", "report.png")


def test_the_worst_samples_are_shown_side_by_side(browser, save, tmp_path):
    def filtering(gain):
        g = Graph()
        return save(g.model(g.Mul(g.input("x", [1, 3, 20, 24]), gain)))

    (folder := tmp_path / "data").mkdir()
    for name in ("a", "<img src=x>", "c"):
        np.save(folder / f"{name}.npy", np.random.default_rng(len(name)).random((3, 20, 24)))
    path = tmp_path / "report.html"
    assert call("sbs", filtering(1.0), filtering(0.5), "-i", folder, "-o", path).returncode == 1
    browser.open(path)
    assert sorted(browser.texts(".sample b")) == ["<img src=x>.npy", "a.npy", "c.npy"]
    assert browser.texts(".sample figcaption")[:3] == ["input", "reference", "candidate"]
    assert len(browser.texts(".sample canvas")) == 9
    assert any(each.startswith("3 samples") for each in browser.texts("figure.panel figcaption"))


def test_variants_are_placed_by_latency_and_error(browser, tmp_path):
    tried = [
        {"variant": HOSTILE, "result": "beyond", "seconds": 0.001, "error": 0.4},
        {"variant": "int8", "result": "chosen", "seconds": 0.002, "error": 0.01},
        {"variant": "original", "result": "original", "seconds": 0.004, "error": 0.0},
        {"variant": "absent", "result": "missing", "seconds": None, "error": None},
    ]
    builder = ReportBuilder("optimize")
    builder.add_rows(tried)
    builder.add_members({"seconds_before": 0.004, "max_error": 0.05})
    builder.finish("int8 is twice as fast").save(path := tmp_path / "tried.html")
    browser.open(path)
    assert browser.texts(".variants .name") == ["original", "int8", SHOWN]
    places = "[...document.querySelectorAll('.variants circle')].map(e => e.getBBox())"
    xs, ys = zip(*browser.run(f"{places}.map(box => [box.x, box.y])"), strict=True)
    limit = browser.run("document.querySelector('.variants .limit').getBBox().x")
    assert xs[0] < xs[1] < limit < xs[2]
    assert ys[0] < ys[1] < ys[2]
    assert "absent" in browser.texts("[role=cell]")
    assert not browser.problems
