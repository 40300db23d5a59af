"""The commands and links in the manual."""

import functools
import re
import shlex

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.transformers import float16

import zoo
from command import INSTALLED, ROOT, call

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GUIDES = [page for page in PAGES if page.stem.startswith(("README", "guide-wrong", "guide-slow"))]


def lines_of(page):
    blocks = re.findall(
        r"^```(?:sh|console)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE
    )
    lines = re.findall(r"^(?:\$ )?onnxray (.*)", "".join(blocks), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


@functools.cache
def help_of(*command):
    return call(*command, "--help", program=INSTALLED).stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_flag_and_link_exists(page):
    for command, *words in lines_of(page):
        text = help_of(command, *["-e"] * (command == "sbs" and "-e" in words))
        assert text, command
        for word in words[: words.index("--")] if "--" in words else words:
            assert not word.startswith("-") or re.search(rf" {word}\b(?!-)", text), word
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_the_commands_of_a_guide_run(tmp_path, page):
    """Those that need the hub or a PyTorch program run in tests of their own."""
    model = zoo.resnet()
    for name in ("model", "reference"):
        onnx.save(model, tmp_path / f"{name}.onnx")
    half = float16.convert_float_to_float16(zoo.resnet(), keep_io_types=True)
    onnx.save(half, tmp_path / "model_fp16.onnx")
    quantization.quantize_dynamic(tmp_path / "model.onnx", tmp_path / "model_int8.onnx")
    model.graph.node[2].op_type = "Tanh"
    onnx.save(model, tmp_path / "candidate.onnx")
    images = np.random.default_rng(0).standard_normal((2, 3, 24, 24), np.float32)
    np.savez(tmp_path / "inputs.npz", x=images)
    lines = [line for line in lines_of(page) if "-m" not in line and "validate" not in line]
    assert lines
    for line in lines:
        result = call(*line, program=INSTALLED, cwd=tmp_path)
        assert result.returncode < 2, (line, result.stdout, result.stderr)
        assert "-o" not in line or (tmp_path / line[line.index("-o") + 1]).exists()
