"""The layers of the source, and the library as C programs get it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import zoo
from command import ROOT, call

LAYERS = [
    "base",
    "tensor",
    "format",
    "model",
    "graph",
    "runtime",
    "reference",
    "worker",
    "inputs",
    "diagnose",
    "locate",
    "inspect",
    "check",
    "compare",
    "edit",
    "profile",
    "precision",
    "report",
]


def _includes(folder):
    return {
        name
        for path in folder.glob("*.[ch]")
        for name in re.findall(r'#include "(\w+)/', path.read_text())
    }


def test_a_folder_includes_only_those_before_it():
    assert sorted(path.name for path in (ROOT / "src").iterdir()) == sorted(LAYERS)
    for index, layer in enumerate(LAYERS):
        assert _includes(ROOT / "src" / layer) <= set(LAYERS[: index + 1]), layer
    assert not _includes(ROOT / "cli") | _includes(ROOT / "python/native")


def test_the_installed_library_serves_cmake_and_pkg_config(tmp_path, save):
    def run(*line, **settings):
        return subprocess.run(line, check=True, capture_output=True, text=True, **settings).stdout

    cmake, prefix = Path(sys.executable).with_name("cmake"), tmp_path / "prefix"
    run(
        cmake,
        "-S",
        ROOT,
        "-B",
        tmp_path / "library",
        "-DCMAKE_BUILD_TYPE=None",
        "-DCMAKE_INSTALL_LIBDIR=lib",
    )
    run(cmake, "--build", tmp_path / "library", "--parallel", str(os.cpu_count()))
    run(cmake, "--install", tmp_path / "library", "--prefix", prefix)
    run(
        cmake,
        "-S",
        ROOT / "examples/c",
        "-B",
        tmp_path / "example",
        f"-DCMAKE_PREFIX_PATH={prefix}",
    )
    run(cmake, "--build", tmp_path / "example")
    flags = run(
        "pkg-config",
        "--cflags",
        "--libs",
        "onnxray",
        env=os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")},
    )
    run(
        "cc",
        ROOT / "examples/c/first_fault.c",
        *flags.split(),
        f"-Wl,-rpath,{prefix}/lib",
        "-o",
        tmp_path / "plain",
    )

    wrong = zoo.resnet()
    wrong.graph.node[2].op_type = "Tanh"
    models = save(zoo.resnet()), save(wrong)
    for program in (tmp_path / "example/first_fault", tmp_path / "plain"):
        assert call(*models, program=program).stdout.startswith(f"{wrong.graph.node[2].name}: ")
    assert call("sbs", *models, program=prefix / "bin/onnxray").returncode == 1

    exported = set(re.findall(r" T (\w+)", run("nm", "-D", prefix / "lib/libonnxray.so")))
    headers = "".join(path.read_text() for path in (prefix / "include/onnxray").iterdir())
    assert exported == set(re.findall(r"^OXR_API[^(]*?(oxr_\w+)\(", headers, re.MULTILINE))
