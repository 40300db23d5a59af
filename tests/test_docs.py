"""The commands and links in the manual."""

import functools
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.transformers import float16

import manual
import onnxray
import oracle
import other_engines
import zoo
from builder import clone
from command import INSTALLED, call
from data_sets import folder_of
from misoptimized import padded_pool
from precision_models import FIRST_STEP, NEXT_STEP, merged_decoder, overflow, overflowing
from precision_oracle import Reader

# These pages need files of their own, and run beside the tests of their commands.
RUN_ELSEWHERE = {
    "agg": "agg/test_views.py",
    "edit": "test_edit.py",
    "inspect": "test_inspect.py",
    "sweep": "test_sweep.py",
    "export": "validate/test_manual.py",
    "guide-data": "test_worked_examples.py",
    "guide-export": "validate/test_manual.py",
    "patches": "validate/test_manual.py",
    "pytorch": "validate/test_manual.py",
    "shipping": "validate/test_manual.py",
    "validate": "validate/test_manual.py",
}
RUN_HERE = [page for page in manual.PAGES if page not in RUN_ELSEWHERE]


def snippets_of(page):
    return [block for language, block in manual.blocks_of(page) if language == "python"]


def test_the_expected_verdicts_are_those_of_the_commands_in_the_manual():
    expected = {(page, line) for page, lines in manual.EXPECTED.items() for line in lines}
    written = {(page, line) for page in manual.PAGES for line in manual.lines_of(page)}
    for page, line in sorted(written):
        example = manual.example(page, line)
        assert (example.verdict in manual.STATUS) != bool(example.not_run), line
    assert not expected - written, "remove these from tests/support/manual.toml"


@functools.cache
def help_of(command):
    return call(command, "--help", program=INSTALLED).stdout


@pytest.mark.parametrize("stem", manual.PAGES)
def test_every_flag_and_link_exists(stem):
    page = manual.PAGES[stem]
    for command, *words in map(manual.words_of, manual.lines_of(stem)):
        text = help_of(command)
        assert text, command
        for word in words[: words.index("--")] if "--" in words else words:
            assert not word.startswith("-") or re.search(rf" {word}\b(?!-)", text), word
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def with_outlier(encoder):
    """A copy in which one large value ruins the int8 scale of the table of positions."""
    model = clone(encoder)
    table = max(model.graph.initializer, key=lambda each: each.ByteSize())
    values = onnx.numpy_helper.to_array(table).copy()
    values[-1, -1] = 1000
    table.CopyFrom(onnx.numpy_helper.from_array(values, table.name))
    return model


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Every file that the pages name, and those that manual.toml puts in their place."""
    folder, model = tmp_path_factory.mktemp("files"), zoo.encoder(layers=1)
    names = {model.graph.node[-1].output[0]: "logits"}
    names[model.graph.node[20].output[0]] = "/encoder/layer.0/out"
    for node in model.graph.node:
        for side in (node.input, node.output):
            side[:] = [names.get(name, name) for name in side]
    model.graph.output[0].name = "logits"
    (folder / "more_models").mkdir()
    for name in [
        "model",
        "reference",
        "REFERENCE",
        "encoder",
        "decoder",
        "before",
        "after",
        "more_models/a",
    ]:
        onnx.save(model, folder / f"{name}.onnx")
    onnx.save(large := overflowing(zoo.encoder, layers=1), folder / "overflowing.onnx")
    half = float16.convert_float_to_float16(large, keep_io_types=True)
    onnx.save(half, folder / "overflowing_fp16.onnx")
    onnx.save(with_outlier(model), folder / "outlier.onnx")
    for name in ("model", "outlier"):
        quantization.quantize_dynamic(folder / f"{name}.onnx", folder / f"{name}_int8.onnx")
    onnx.save(padded_pool("MaxPool")[0], folder / "padded_pool.onnx")
    documented = (text for kind, text in manual.blocks_of("runtime-faults") if kind == "onnx")
    skip_norm = next(text for text in documented if "LayerNormalization<axis = 1>" in text)
    onnx.save(onnx.parser.parse_model(skip_norm), folder / "skip_norm.onnx")
    onnx.save(other_engines.column_bias(), folder / "column.onnx")
    for seed, name in enumerate(["inputs", "a", "b"]):
        np.savez(folder / f"{name}.npz", **oracle.inputs_for(model, seed))
    folder_of(folder / "samples", [oracle.inputs_for(model, seed) for seed in range(5)])
    onnx.save(merged_decoder(overflow), folder / "merged.onnx")
    np.savez(folder / "first_step.npz", **FIRST_STEP)
    np.savez(folder / "next_step.npz", **NEXT_STEP)
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "recording")
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    session.run(None, oracle.inputs_for(model))
    Path(session.end_profiling()).rename(folder / "onnxruntime_profile.json")
    next(node for node in model.graph.node if node.op_type == "Erf").op_type = "Tanh"
    for name in ("candidate", "CANDIDATE"):
        onnx.save(model, folder / f"{name}.onnx")
    return folder


@pytest.fixture
def _among_the_files(tmp_path, monkeypatch, files):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "files"))


@pytest.mark.usefixtures("_among_the_files")
@pytest.mark.parametrize("page", [page for page in RUN_HERE if manual.lines_of(page)])
def test_each_command_gives_its_verdict(older_runtime, page):
    Path("old").symlink_to(older_runtime.parent)
    for example in manual.examples_of(page):
        runtime = {"ONNXRAY_ORT_LIB": str(older_runtime)} if example.older_runtime else {}
        result = call(*example.words, program=INSTALLED, env=other_engines.ENVIRONMENT | runtime)
        example.check(result.returncode, result.stdout + result.stderr)


@pytest.mark.usefixtures("_among_the_files")
def test_the_snippet_on_a_changed_file_fails_as_it_says():
    [snippet] = snippets_of("safety")
    with pytest.raises(onnxray.Error) as caught:
        exec(snippet, {"onnx": onnx, "onnxray": onnxray, "other": zoo.resnet()})
    assert f"# Error: {caught.value}".startswith(snippet[snippet.index("# Error: ") :].strip())


@pytest.mark.usefixtures("_among_the_files")
@pytest.mark.parametrize(
    "page", [page for page in RUN_HERE if snippets_of(page) and page != "safety"]
)
def test_the_snippets_find_a_sound_model_ok(page):
    feeds, more_feeds = (dict(np.load(name)) for name in ("a.npz", "b.npz"))
    names = {
        "numpy": np,
        "onnx": onnx,
        "onnxray": onnxray,
        "model": "model.onnx",
        "feeds": feeds,
        "more_feeds": more_feeds,
        "quantize_static": quantization.quantize_static,
        "reader": Reader(feeds),
        "node_block_list": [],
        "nodes_to_exclude": [],
    }
    for snippet in snippets_of(page):
        exec(snippet, names)
        for report in [each for each in names.values() if isinstance(each, onnxray.Report)]:
            assert report.verdict == "ok", str(report)
    for name in [name for name in names if name.startswith("test_")]:
        names[name]()
