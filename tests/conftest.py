import gc
import itertools
import os
import signal
import subprocess
from pathlib import Path

import hypothesis
import numpy as np
import onnx
import pytest

from command import FOREIGN, PLATFORM, ROOT

# At its default, the collector takes a third of the time of an export.
gc.set_threshold(500_000, 50)

# A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """``slow("a", "b")`` marks only the cases with one of these words in their id."""
    for item in items:
        item.own_markers = [
            mark
            for mark in item.own_markers
            if mark.name != "slow" or not mark.args or any(w in item.callspec.id for w in mark.args)
        ]


def pytest_runtest_setup(item):
    for mark in item.iter_markers("not_on"):
        if PLATFORM in mark.args:
            pytest.skip(mark.kwargs["reason"])


@pytest.fixture
def save(tmp_path):
    """Writes a model, or a dictionary of arrays, to a new file."""
    numbers = itertools.count()

    def write(content, **settings):
        path = tmp_path / f"{next(numbers)}.{'npz' if isinstance(content, dict) else 'onnx'}"
        if isinstance(content, dict):
            np.savez(path, **content)
        else:
            onnx.save(content, path, **settings)
        return path

    return write


@pytest.fixture(scope="session")
def hub_file():
    import huggingface_hub

    def fetch(repository, name):
        try:
            return Path(huggingface_hub.hf_hub_download(repository, name))
        except huggingface_hub.errors.LocalEntryNotFoundError as error:
            pytest.skip(f"the hub is out of reach: {error}")

    return fetch


@pytest.fixture(scope="session")
def ort_headers():
    headers = list((ROOT / "build/ort").glob("include/**/onnxruntime_c_api.h"))
    if not headers and not os.environ.get("CI"):
        pytest.skip(
            "ONNX Runtime's header is not in build/ort; `make test` gets it with micromamba"
        )
    return headers[0].parent


@pytest.fixture(scope="session")
def custom_ops(ort_headers, tmp_path_factory):
    def build(name, *compiler):
        library = tmp_path_factory.mktemp("свои") / name
        source = ROOT / "tests/support/custom_ops.c"
        flags = ["-O1", "-w", "-shared", "-fPIC", "-I", ort_headers]
        subprocess.run([*compiler, *flags, source, "-o", library], check=True)
        return library

    library = build("custom_ops.so", "cc")
    if PLATFORM == "windows":
        zig = ROOT / "build/zig/ziglang/zig", "cc", "-target", "x86_64-windows-gnu"
        FOREIGN[str(library)] = build("custom_ops.dll", *zig)
    elif PLATFORM == "arm64":
        FOREIGN[str(library)] = build("custom_ops.so", "aarch64-linux-gnu-gcc")
    return library


@pytest.fixture(scope="session")
def older_runtime():
    folder = ROOT / "build/older/onnxruntime"
    if not folder.exists() and not os.environ.get("CI"):
        pytest.skip("onnxruntime 1.26 is not in build/older; `make test` installs it")
    return folder


@pytest.fixture(scope="session")
def oldest_runtime():
    folder = ROOT / "build/oldest/onnxruntime"
    if not folder.exists() and not os.environ.get("CI"):
        pytest.skip("the oldest onnxruntime is not in build/oldest; `make test` installs it")
    return folder
