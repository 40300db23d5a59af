"""ONNX Runtime's providers and session entries. `make test-providers` installs the real ones.

The others use the Azure provider, which every CPU build has, and which takes no ordinary node.
"""

import ctypes.util
import os
import subprocess
import sys

import numpy as np
import pytest

import onnxray
from builder import Graph
from command import ROOT, call, faults_of, refusal, remark_of, report
from misoptimized import padded_pool

DISABLING = "optimization.disable_specified_optimizers"
X = np.random.default_rng(0).standard_normal((2, 4, 4), np.float32)


def installed(name):
    folder = ROOT / "build" / name
    if not folder.exists():
        pytest.skip(f"there is no build/{name}; `make test-providers` installs it")
    return folder


@pytest.fixture
def webgpu(tmp_path):
    """The environment in which the plugin is installed, and has a software adapter."""
    package, mesa = installed("webgpu"), installed("lavapipe")
    (loader := tmp_path / "loader").mkdir()
    (loader / "libvulkan.so.1").symlink_to(mesa / "lib/libvulkan.so.1")
    return {
        "PYTHONPATH": str(package),
        "LD_LIBRARY_PATH": str(loader),
        "VK_ICD_FILENAMES": str(next(mesa.glob("share/vulkan/icd.d/*.json"))),
        "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1",
    }


@pytest.fixture
def openvino():
    return ["--ort-lib", installed("ort-openvino"), "--provider", "openvino"]


def layers(*op_types):
    """Neither WebGPU nor OpenVINO has Det."""
    g = Graph()
    value = g.input("x", X.shape)
    for op_type in op_types:
        value = getattr(g, op_type)(value)
    return g.model(value)


def python(*arguments, **environment):
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"} | environment
    line = [sys.executable, *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, env=environment)


@pytest.mark.parametrize("command", ["run", "check", "sbs", "precision", "profile"])
def test_a_provider_on_which_no_node_ran_is_unchecked(save, command):
    path = save(layers("Tanh", "Neg"))
    line = [command, path, path] if command == "sbs" else [command, path]
    assert report(*line, "--provider", "CPUExecutionProvider")["verdict"] == "ok"
    fields = report(*line, "--provider", "Azure,cpu")
    assert (fields["verdict"], fields["unchecked_reasons"]) == ("unchecked", ["provider_unused"])
    assert fields["summary"].startswith(f"no node of {path} ran on Azure")
    assert remark_of(fields, "provider_unused").endswith("2 nodes on the CPU")


def test_so_is_an_unused_provider_of_the_reference_and_of_the_oldest_runtime(save):
    path = save(layers("Tanh"))
    assert report("sbs", path, "--reference-provider", "azure")["verdict"] == "unchecked"
    fields = report("run", path, "--provider", "azure", "--ort-lib", installed("oldest"))
    assert remark_of(fields, "provider_unused").endswith("1 node on the CPU")


def test_a_fault_outweighs_an_unused_provider(save):
    fields = report("sbs", save(layers("Tanh")), save(layers("Neg")), "--provider", "azure")
    assert fields["verdict"] == "fault"
    assert "provider_unused" in fields["remark_reasons"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--provider ,", "takes a name"),
        ("--provider cuda:one", "device's index"),
        ("--provider cpu:1", "device's index"),
        ("--provider azure:1", "takes no device's index"),
        ("--provider cpu,azure", "put it last"),
        ("--provider azure,AzureExecutionProvider", "twice"),
        ("--provider azure,abacus", "no provider 'abacus'"),
        ("--provider-option a=1", "has no options"),
        ("--provider azure --provider-option a", "KEY=VALUE"),
        ("--provider azure --provider-option cuda:a=1", "does not name that provider"),
        ("--provider-lib absent.so", "absent.so: no such file"),
        (f"--provider-lib {__file__}", "cannot load it as a plugin"),
        ("--runtime-option session.x", "KEY=VALUE"),
        ("--runtime-option use_tf32=0", "needs --provider-option"),
        ("--runtime-option ep.context_enable=1", "cannot save"),
        ("--runtime ref --runtime-option session.x=1", "takes no --runtime-option"),
    ],
)
def test_bad_settings(save, flags, words):
    assert words in refusal("run", save(layers("Tanh")), *flags.split())


def test_a_session_entry_reaches_the_runtime(save):
    line = ["run", save(layers("Tanh")), "--provider", "azure"]
    result = call(*line, "--runtime-option", "session.disable_cpu_ep_fallback=1")
    assert "fallback to CPU EP has been explicitly disabled" in result.stdout


def test_the_cure_can_be_tried_and_joins_those_that_check_finds(save, older_runtime, tmp_path):
    line = ["check", save(padded_pool("MaxPool")[0]), "--ort-lib", older_runtime]
    other = ["--runtime-option", f"{DISABLING}=GemmSumFusion"]
    entry = ["--runtime-option", "session.set_denormal_as_zero=0"]
    [fault] = faults_of(report(*line, *other, *entry, "--repro", tmp_path / "bug"))
    assert fault["optimizers"] == ["Pad_Fusion"]
    assert report(*line, "--runtime-option", f"{DISABLING}=Pad_Fusion", *other)["verdict"] == "ok"

    script = tmp_path / "bug/fault-1/repro.py"
    assert '("session.set_denormal_as_zero", "0")' in script.read_text()
    assert "AssertionError" in python(script, PYTHONPATH=str(older_runtime.parent)).stderr
    script.write_text(script.read_text().replace("GemmSumFusion", "Pad_Fusion"))
    assert python(script, PYTHONPATH=str(older_runtime.parent)).returncode == 0


def test_the_evaluator_takes_pairs_and_says_where_nodes_ran():
    providers = [("AzureExecutionProvider", {"a": 1}), ("CPUExecutionProvider", {})]
    evaluator = onnxray.OnnxruntimeEvaluator(layers("Neg"), providers=providers)
    np.testing.assert_array_equal(evaluator.run(None, {"x": X})[0], -X)
    assert [*evaluator.placement] == ["provider_unused"]
    with pytest.raises(onnxray.RunError, match="ran on azure"):
        onnxray.run(layers("Neg"), provider="azure")


@pytest.mark.parametrize(
    "choice",
    [
        "torch.set_float32_matmul_precision('high')",
        "matmul.fp32_precision = 'tf32'; cudnn.rnn.fp32_precision = 'ieee'",
    ],
)
@pytest.mark.slow("fp32_precision")
def test_pytorch_is_a_reference_without_tf32(choice):
    code = f"""if True:
        import torch
        from onnxray._export.eager import plainly
        matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
        def show(): print([each.fp32_precision == "tf32" for each in (matmul, cudnn.conv)])
        {choice}
        with plainly(): show()
        show()"""
    result = python("-c", code)
    assert result.stdout.splitlines() == ["[False, False]", "[True, True]"], result.stderr


def test_a_wrong_kernel_of_a_plugin_is_blamed_and_reproduced(save, webgpu, tmp_path):
    g = Graph()
    resized = g.Resize(g.Tanh(g.input("x", [1, 4, 4, 4])), "", [1.0, 2.0, 2.0, 1.0], mode="linear")
    line = ["check", save(g.model(g.Neg(resized))), "--provider", "WebGPU"]
    line += ["--provider-option", "validationMode=full", "--repro", tmp_path / "bug"]
    [fault] = faults_of(report(*line, env=webgpu))
    assert (fault["reason"], fault["nodes"]) == ("wrong_kernel", [f"node_{resized}"])
    script = tmp_path / "bug/fault-1/repro.py"
    assert '{"validationMode": "full"}' in script.read_text()
    assert "Not equal to tolerance" in python(script, **webgpu).stderr


@pytest.mark.parametrize("command", ["run", "check", "precision", "profile"])
def test_nodes_that_fall_to_the_cpu_are_counted(save, webgpu, command):
    fields = report(command, save(layers("Tanh", "Det", "Neg")), "--provider", "webgpu", env=webgpu)
    assert fields["verdict"] == "ok"
    assert remark_of(fields, "partly_placed").endswith("2 nodes on webgpu, 1 on the CPU (Det)")


def test_the_order_of_providers_and_each_file_of_several(save, webgpu):
    path = save(layers("Tanh"))
    fields = report("run", path, "--provider", "webgpu,azure", env=webgpu)
    assert (fields["verdict"], fields["remarks"]) == ("ok", [])
    fields = report("run", path, "--provider", "azure,webgpu", env=webgpu)
    assert remark_of(fields, "provider_unused").endswith("1 node on webgpu")
    fields = report("check", path, idle := save(layers("Det")), "--provider", "webgpu", env=webgpu)
    assert fields["summary"].startswith(f"no node of {idle} ran")


def test_a_plugins_library_device_and_options(save, webgpu):
    library = next(installed("webgpu").glob("*/*.so"))
    line, env = (
        ["run", save(layers("Tanh")), "--provider-lib", library],
        webgpu | {"PYTHONPATH": ""},
    )
    assert "no provider 'webgpu'" in refusal(*line[:2], "--provider", "webgpu", env=env)
    assert report(*line, "--provider", "WebGpuExecutionProvider:0", env=env)["verdict"] == "ok"
    assert "counted from 0" in refusal(*line, "--provider", "webgpu:9", env=env)
    forced = ["--provider", "webgpu", "--provider-option", "forceCpuNodeNames=node_tanh_0"]
    assert report(*line, *forced, env=env)["unchecked_reasons"] == ["provider_unused"]
    assert "1.22 or later" in refusal(*line, "--ort-lib", installed("oldest"), env=env)


def test_a_compiling_provider(save, openvino):
    assert report("check", save(layers("Det")), *openvino)["verdict"] == "unchecked"
    path = save(layers("Tanh", "Neg", "Det"))
    on_cpu = ["--provider-option", "device_type=CPU", "--reference-provider", "cpu"]
    fields = report("sbs", path, *openvino, *on_cpu)
    assert fields["verdict"] == "ok"
    assert remark_of(fields, "partly_placed").endswith("1 node on openvino, 1 on the CPU (Det)")
    assert refusal("run", path, *openvino, "--provider-option", "tint=1").endswith("key: tint")


def test_the_evaluators_pairs_reach_the_provider():
    providers = [("OpenVINOExecutionProvider", {"tint": 1})]
    with pytest.raises(onnxray.Error, match="key: tint"):
        onnxray.OnnxruntimeEvaluator(
            layers("Neg"), providers=providers, ort_lib=installed("ort-openvino")
        )


def test_the_file_of_an_epcontext_is_looked_for_beside_its_model(save, openvino, tmp_path):
    g = Graph()
    attributes = {"ep_cache_context": "a.bin", "embed_mode": 0, "ep_sdk_version": "2025.4"}
    y = g.EPContext(
        g.input("x", X.shape),
        domain="com.microsoft",
        source="OpenVINOExecutionProvider",
        **attributes,
    )
    [fault] = faults_of(report("run", save(g.model(y)), *openvino))
    assert str(tmp_path / "a.bin") in fault["message"]


def test_cuda_is_found_where_pip_puts_it_and_a_missing_library_is_named(save, tmp_path):
    line = ["run", save(layers("Tanh")), "--ort-lib", installed("ort-gpu"), "--provider"]
    if ctypes.util.find_library("cuda") or ctypes.util.find_library("cublasLt"):
        pytest.skip("this machine has CUDA")
    assert "needs libcublasLt.so.13" in refusal(*line, "cuda")
    for name in [
        "nvidia/cu13/lib/libcublasLt.so.13",
        "nvidia/cu13/lib/libcublas.so.13",
        "nvidia/cu13/lib/libcudart.so.13",
        "nvidia/curand/lib/libcurand.so.10",
        "tensorrt_libs/libnvinfer.so.10",
    ]:
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        empty = ["-shared", "-x", "c", os.devnull, f"-Wl,-soname,{path.name}", "-o", path]
        assert call(*empty, program="cc").returncode == 0
    env = {"PYTHONPATH": str(tmp_path)}
    assert refusal(*line, "cuda:1", env=env).endswith("install NVIDIA's driver")
    assert "needs libnvonnxparser.so.10" in refusal(*line, "tensorrt,cuda", env=env)
