"""The commands and links in the manual."""

import functools
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.transformers import float16

import onnxray
import oracle
import zoo
from builder import clone
from command import INSTALLED, ROOT, call
from test_precision import FIRST_STEP, NEXT_STEP, _harmless, _merged

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The other pages need models of their own, and run beside the tests of their commands.
RUN_HERE = "README guide-wrong guide-slow check evaluator precision profile report run sbs"
RUN_HERE += " runtime-faults"


def lines_of(page):
    blocks = re.findall(
        r"^```(?:sh|console)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE
    )
    lines = re.findall(r"^(?:\$ )?onnxray (.*)", "".join(blocks), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


@functools.cache
def help_of(command):
    return call(command, "--help", program=INSTALLED).stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_flag_and_link_exists(page):
    for command, *words in lines_of(page):
        text = help_of(command)
        assert text, command
        for word in words[: words.index("--")] if "--" in words else words:
            assert not word.startswith("-") or re.search(rf" {word}\b(?!-)", text), word
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Every file that the pages name."""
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
    quantization.quantize_dynamic(folder / "model.onnx", folder / "model_int8.onnx")
    half = float16.convert_float_to_float16(clone(model), keep_io_types=True)
    onnx.save(half, folder / "model_fp16.onnx")
    for seed, name in enumerate(["inputs", "a", "b"]):
        np.savez(folder / f"{name}.npz", **oracle.inputs_for(model, seed))
    onnx.save(_merged(_harmless), folder / "decoder_model_merged.onnx")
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


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, *feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.stem in RUN_HERE.split()], ids=lambda page: page.stem
)
def test_the_commands_and_snippets_of_a_page_run(tmp_path, monkeypatch, files, older_runtime, page):
    """Those that need the hub or a PyTorch program run in tests of their own; none has a GPU."""
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "files"))
    Path("old").symlink_to(older_runtime.parent)
    lines = [line for line in lines_of(page) if not {"-m", "validate", "cuda"} & set(line)]
    assert lines
    for line in lines:
        result = call(*line, program=INSTALLED)
        assert result.returncode < 2, (line, result.stdout, result.stderr)
        assert "-o" not in line or Path(line[line.index("-o") + 1]).exists()
    feeds, more_feeds = (dict(np.load(name)) for name in ("a.npz", "b.npz"))
    names = {
        "numpy": np,
        "onnx": onnx,
        "onnxray": onnxray,
        "model": "model.onnx",
        "feeds": feeds,
        "more_feeds": more_feeds,
        "quantize_static": quantization.quantize_static,
        "reader": Calibration(feeds),
        "node_block_list": [],
        "nodes_to_exclude": [],
    }
    for snippet in re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
        exec(snippet, names)
    for name in [name for name in names if name.startswith("test_")]:
        names[name]()
