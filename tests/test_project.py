"""The layers of the source, and the library as C programs get it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import zoo
from command import ROOT, call

LAYERS = [
    "os",
    "os/posix",
    "os/linux",
    "os/macos",
    "os/windows",
    "base",
    "tensor",
    "format",
    "model",
    "graph",
    "findings",
    "engine",
    "engine/onnxruntime",
    "engine/black_box",
    "reference",
    "data",
    "tolerance",
    "score",
    "probe",
    "reduce",
    "locate/black_box",
    "locate",
    "rewrite",
    "jobs",
    "jobs/run",
    "jobs/inspect",
    "jobs/check",
    "jobs/sbs",
    "jobs/compare",
    "jobs/edit",
    "jobs/optimize",
    "jobs/profile",
    "jobs/precision",
    "jobs/fix",
    "commands",
    "report",
]

ISO_C_HEADERS = {
    f"{name}.h"
    for name in re.findall(
        r"\w+",
        """assert complex ctype errno fenv float inttypes iso646 limits locale math setjmp signal
        stdalign stdarg stdatomic stdbool stddef stdint stdio stdlib stdnoreturn string time wchar
        wctype""",
    )
}
OTHER_PORTABLE_HEADERS = {"arm_neon.h", "cpuid.h", "immintrin.h", "zlib.h", "Python.h"}


def _included_folders(folder):
    return {
        name
        for path in folder.glob("*.[ch]")
        for name in re.findall(r'#include "([\w/]+)/', path.read_text())
    }


def test_a_folder_includes_only_those_before_it():
    source = ROOT / "src"
    assert {str(path.parent.relative_to(source)) for path in source.rglob("*.c")} == set(LAYERS)
    for index, layer in enumerate(LAYERS):
        assert _included_folders(source / layer) <= set(LAYERS[: index + 1]), layer
    assert _included_folders(ROOT / "cli") | _included_folders(ROOT / "python/native") <= {"os"}


def _portable_files(pattern):
    """The product's C files, except those of the operating system layer."""
    return [
        path
        for folder in ("src", "workers", "cli", "python/native")
        for path in sorted((ROOT / folder).rglob(pattern))
        if not path.is_relative_to(ROOT / "src/os")
    ]


def _system_headers(path):
    names = re.findall(r"^\s*#\s*include\s*<(.+?)>", path.read_text(), re.MULTILINE)
    own = {name for name in names if (ROOT / "include" / name).exists()}
    return set(names) - own - ISO_C_HEADERS - OTHER_PORTABLE_HEADERS


def test_only_the_sources_of_the_os_layer_include_system_headers():
    paths = [*_portable_files("*.[ch]"), *(ROOT / "src/os").glob("*.h")]
    found = {str(path.relative_to(ROOT)): _system_headers(path) for path in paths}
    assert not {name: headers for name, headers in found.items() if headers}


def test_the_installed_library_serves_cmake_and_pkg_config(tmp_path, save):
    def run(*line, **settings):
        return subprocess.run(line, check=True, capture_output=True, text=True, **settings).stdout

    prefix = tmp_path / "prefix"
    for name in ("CMakeLists.txt", "cli", "cmake", "examples", "include", "src", "workers"):
        (tmp_path / name).symlink_to(ROOT / name)
    manual = (ROOT / "docs/api.md").read_text().partition("## C\n")[2]
    script = "".join(re.findall(r"^```sh\n(.*?)^```", manual, re.DOTALL | re.MULTILINE))
    settings = {
        "PREFIX": str(prefix),
        "CMAKE_BUILD_TYPE": "None",
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    run("sh", "-ec", script, cwd=tmp_path, env=os.environ | settings)

    wrong = zoo.resnet()
    wrong.graph.node[2].op_type = "Tanh"
    models = save(zoo.resnet()), save(wrong)
    for program in (tmp_path / "build/example/first_fault", tmp_path / "first_fault"):
        assert call(*models, program=program).stdout.startswith(f"{wrong.graph.node[2].name}: ")
    assert call("sbs", *models, program=prefix / "bin/onnxray").returncode == 1

    exported = set(re.findall(r" T (\w+)", run("nm", "-D", prefix / "lib/libonnxray.so")))
    headers = "".join(path.read_text() for path in (prefix / "include/onnxray").iterdir())
    assert exported == set(re.findall(r"^OXR_API[^(]*?(oxr_\w+)\(", headers, re.MULTILINE))
