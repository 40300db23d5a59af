"""The command on Windows and on arm64, against the one of this machine with the same runtime.

`make test-windows` and `make test-arm64` run these. Under `make test`, they hold the build with
sanitizers to the installed one.
"""

import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest

import faults
import oracle
import zoo
from builder import clone
from command import (
    COMMAND,
    COMMAND_RUNTIME,
    INSTALLED,
    PLATFORM,
    ROOT,
    RUNTIME,
    call,
    faults_of,
    refusal,
    report,
    wait_for,
)
from precision_models import X, chain, overflow

SAME_RELEASE = ROOT / "build/older/onnxruntime" if PLATFORM == "arm64" else RUNTIME
DOCUMENTED = re.findall(r"```onnx\n(.*?)```", (ROOT / "docs/runtime-faults.md").read_text(), re.S)
# Debian's Wine reads TMPDIR itself. To a Windows program, the small letters mean the same.
TMPDIR = "tmpdir" if PLATFORM == "windows" else "TMPDIR"
only_windows = pytest.mark.skipif(PLATFORM != "windows", reason="only Windows has this")


def here(*arguments):
    return call(*arguments, program=INSTALLED, env={"ONNXRAY_ORT_LIB": str(SAME_RELEASE)})


def same_verdict(*arguments):
    """The report on the other platform, whose verdict and faults must be this machine's."""

    def essence(fields):
        return fields["verdict"], [(x["reason"], x["tensors"]) for x in faults_of(fields)]

    expected = report(*arguments, program=INSTALLED, env={"ONNXRAY_ORT_LIB": str(SAME_RELEASE)})
    fields = report(*arguments)
    assert essence(fields) == essence(expected)
    return fields


@pytest.mark.parametrize("name", zoo.MODELS)
def test_right_models_pass_and_a_planted_fault_is_found(name, save):
    model = zoo.MODELS[name]()
    inputs = oracle.inputs_for(model)
    faulty, [blamed] = faults.plant(model, ["weight_scaled"], inputs, seed=0)
    assert same_verdict("check", save(model))["verdict"] == "ok"
    [fault] = faults_of(same_verdict("sbs", save(model), save(faulty), "-i", save(inputs)))
    assert set(fault["tensors"]) & set(blamed)


@pytest.mark.parametrize("text", DOCUMENTED[:6], ids=lambda text: text.split("\n")[1].split()[0])
def test_faults_of_the_runtime_are_found_and_fixed(text, save, tmp_path):
    path, fixed = save(onnx.parser.parse_model(text)), tmp_path / "fixed.onnx"
    assert same_verdict("check", path, "--repro", tmp_path / "repro")["verdict"] == "fault"
    assert same_verdict("fix", path, "-o", fixed)["verdict"] == "ok"
    assert here("check", fixed).returncode == 0


def test_an_overflow_is_found_and_cured(save, tmp_path):
    path, inputs = save(chain(overflow)[0]), save(X)
    assert faults_of(same_verdict("precision", path, "--to", "float16", "-i", inputs))
    same_verdict("precision", path, "--to", "float16", "-i", inputs, "-o", tmp_path / "mixed.onnx")
    assert here("sbs", path, tmp_path / "mixed.onnx", "-i", inputs, "--probes", 0).returncode == 0


def test_a_profile_names_the_same_operators(save):
    fields = same_verdict("profile", save(zoo.encoder()), "--repeat", 2)
    assert "MatMul" in str(fields["operators"])


@pytest.mark.parametrize(
    "line", ["info", "print", "stats", "dot", "find --op Mat* --regex _[0-9]+?$", "compare {}"]
)
def test_the_file_commands_print_the_same(line, save):
    path = save(zoo.decoder())
    name, *flags = line.format(save(zoo.decoder(layers=1, seed=1))).split()
    printed = call(name, path, *flags).stdout
    assert printed
    assert printed == here(name, path, *flags).stdout


def test_the_file_commands_write_the_same(save, tmp_path):
    path, written = save(zoo.encoder(width=128)), {}
    for run in (here, call):
        light, full = tmp_path / "light.onnx", tmp_path / "full.onnx"
        assert run("lighten", path, "-o", light).returncode == 0
        assert run("unlighten", light, "-o", full).returncode == 0
        written[run] = light.read_bytes(), full.read_bytes()
    assert written[call] == written[here]


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "check {model}",
        "check {int8}",
        "sbs {model} {int8} --probes 0",
        "precision {model} --to float16",
        "profile {model} --repeat 2",
        "fix {model} -o {folder}/fixed.onnx",
        "info {model}",
        "stats {model}",
        "compare {model} {int8}",
        "lighten {model} -o {folder}/light.onnx",
    ],
)
def test_minilm(line, hub_file, tmp_path):
    model, int8 = (
        hub_file("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx")
        for name in ("model", "model_quantized")
    )
    same_verdict(*line.format(model=model, int8=int8, folder=tmp_path).split())


def _with_external_data(path):
    path.parent.mkdir(parents=True)
    onnx.save(zoo.encoder(width=128), path, save_as_external_data=True, location="веса 重み.data")
    return path


@pytest.mark.parametrize(
    "name",
    ["a b & (c) %PATH% 模型 модель 🙂", "/".join(["deep" * 20] * 4)],
    ids=["scripts", "long"],
)
def test_any_path_serves(name, tmp_path):
    folder = tmp_path / name
    path = _with_external_data(folder / "模型 1.onnx")
    (folder / "temp").mkdir()
    settings = {"env": {TMPDIR: str(folder / "temp")}}
    fields = report("check", path, "-o", folder / "отчёт.html", **settings)
    assert fields["verdict"] == "ok"
    assert (folder / "отчёт.html").stat().st_size
    assert report("profile", path, "--repeat", 1, **settings)["verdict"] == "ok"
    wait_for(lambda: not list((folder / "temp").iterdir()))
    assert "нет.onnx: no such file" in refusal("info", folder / "нет.onnx")


def test_a_model_is_replaced_while_it_is_mapped(tmp_path):
    path = _with_external_data(tmp_path / "folder/model.onnx")
    model = onnx.load(path)
    for node in model.graph.node[:9]:
        node.metadata_props.add(key="namespace", value="layer")
    (path.parent / "веса 重み.data").unlink()
    onnx.save(clone(model), path, save_as_external_data=True, location="model.onnx.data")
    inputs = oracle.inputs_for(model)
    assert call("partition", path, path, "--regex", "layer").returncode == 0
    assert (
        oracle.difference(oracle.outputs(model, inputs), oracle.outputs(onnx.load(path), inputs))
        == 0
    )
    assert onnx.load(path).functions
    assert sorted(each.name for each in path.parent.iterdir()) == ["model.onnx", "model.onnx.data"]


@pytest.fixture
def drive(tmp_path_factory):
    """Makes a drive of Wine, and gives its letter and its folder."""
    links = []

    def make():
        folder = tmp_path_factory.mktemp("drive")
        for letter in "efghijklmnopqrstuvwxy":
            with suppress(FileExistsError):
                link = Path(os.environ["WINEPREFIX"], "dosdevices", f"{letter}:")
                link.symlink_to(folder)
                links.append(link)
                return f"{letter.upper()}:", folder
        pytest.fail("no letter is free")

    yield make
    for link in links:
        link.unlink()


@only_windows
def test_weights_and_temporary_files_lie_on_different_drives(drive):
    (models, on_models), (temporary, on_temporary) = drive(), drive()
    model = onnx.load(_with_external_data(on_models / "my models/a.onnx"))
    (on_temporary / "samples").mkdir()
    for seed in range(3):
        np.savez(on_temporary / f"samples/{seed}.npz", **oracle.inputs_for(model, seed))
    path, settings = rf"{models}\my models\a.onnx", {"env": {TMPDIR: f"{temporary}\\"}}
    assert report("check", path, **settings)["verdict"] == "ok"
    assert report("profile", path, "--repeat", 1, **settings)["verdict"] == "ok"
    for samples in (rf"{temporary}\samples", rf"{temporary}\s*\*.npz"):
        counted = report("sbs", path, path, "-i", samples, **settings)["samples"]
        assert counted["count"] == 3
        assert re.fullmatch(r"\d\.npz", counted["worst"])
    assert call("lighten", path, "-o", rf"{temporary}\light.onnx").returncode == 0
    assert "its folder is missing" in refusal("check", path, "-o", rf"{temporary}\no\page.html")
    faulty = onnx.parser.parse_model(DOCUMENTED[0])
    onnx.save(faulty, on_models / "faulty.onnx")
    report("check", f"{models}/faulty.onnx", "--repro", rf"{temporary}\new\inner")
    assert (on_temporary / "new/inner/fault-1/model.onnx").exists()


@pytest.mark.parametrize("operator", ["Abort", "Stray"])
def test_a_worker_that_crashes_is_a_finding(operator, custom_ops, save):
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 18, "test": 1]>
        g (float[4] x) => (float[4] y) {{ a = test.Twice(x)  b = test.{operator}(a)  y = Relu(b) }}
    """)
    [fault] = faults_of(report("check", save(model), "--custom-ops", custom_ops))
    assert fault["tensors"] == ["b"]
    assert re.search("Aborted|Segmentation fault|Access violation", str(fault))


@pytest.fixture
def busy(save, tmp_path):
    """A command that runs until it is stopped, and its worker."""
    environment = os.environ | {"ONNXRAY_ORT_LIB": str(COMMAND_RUNTIME), "MARK": str(tmp_path)}
    process = psutil.Popen(
        [COMMAND, "profile", save(zoo.endless()), "-o", tmp_path / "report.json"],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )

    # Wine's processes are not their parents' children.
    def working():
        assert process.poll() is None, process.stderr.read()
        for each in psutil.process_iter(["cmdline"]):
            with suppress(psutil.Error):
                is_worker = any("onnxray-worker" in word for word in each.info["cmdline"] or [])
                if is_worker and each.environ().get("MARK") == str(tmp_path):
                    return each.cpu_times().user > 1.5 and each
        return None

    worker = wait_for(working)
    yield process, worker
    for each in (process, worker):
        with suppress(psutil.Error):
            each.kill()


def _is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill"])
def test_nothing_outlives_the_command(number, busy, tmp_path):
    process, worker = busy
    process.send_signal(number)
    assert process.communicate(timeout=60) == ("", "")
    assert process.returncode not in (0, 1, 2)
    wait_for(lambda: _is_gone(worker))
    assert not list(tmp_path.glob("report*"))


def test_the_command_runs_from_a_folder_of_its_own(save, tmp_path):
    built = ROOT / f"build/{PLATFORM}" if PLATFORM else Path(COMMAND).parent
    ending = ".exe" if PLATFORM == "windows" else ""
    folder = tmp_path / "Программы [1]"
    folder.mkdir()
    for name in ("onnxray", "onnxray-worker"):
        shutil.copy(built / (name + ending), folder)
    [library] = [
        *COMMAND_RUNTIME.glob("capi/libonnxruntime.so*"),
        *COMMAND_RUNTIME.glob("capi/onnxruntime.dll"),
    ]
    shutil.copy(library, folder)
    program, *words = ["wine"] * bool(ending) + [folder / f"onnxray{ending}"]
    result = call(*words, "check", save(zoo.resnet()), program=program, env={"ONNXRAY_ORT_LIB": ""})
    assert result.returncode == 0, result.stderr
