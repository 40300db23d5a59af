"""A machine that is short of memory, disk or threads is never reported as a faulty model."""

import json
import resource
import signal
import subprocess
import sys

import psutil
import pytest

import onnxray
import zoo
from builder import Graph
from command import INSTALLED, call, refusal

JOBS = ["check", "sbs --optimize all", "profile --repeat 2", "precision"]
MEGABYTE = 2**20


def limited(kind, size):
    # Sanitizers reserve more address space than a limit allows.
    return {"program": INSTALLED, "preexec_fn": lambda: resource.setrlimit(kind, (size, size))}


def mounted(mount, folder):
    """The start of a line that runs a command after ``mount``, in a namespace of its own."""
    line = ["-rm", "sh", "-c", f'{mount} && exec "$@"', "sh"]
    if call(*line, "true", program="unshare", cwd=folder).returncode:
        pytest.skip("this machine allows no mount namespace")
    return line


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize(
    ("kind", "sizes", "name"),
    [
        (resource.RLIMIT_AS, range(20 * MEGABYTE, 150 * MEGABYTE, 10 * MEGABYTE), "ulimit -v"),
        (resource.RLIMIT_DATA, range(4 * MEGABYTE, 40 * MEGABYTE, 6 * MEGABYTE), "ulimit -d"),
        (resource.RLIMIT_FSIZE, [0, 10_000, 100_000, 500_000], "ulimit -f"),
    ],
    ids="vdf",
)
def test_under_any_limit_a_sound_model_is_ok_or_the_limit_is_named(save, job, kind, sizes, name):
    path = save(zoo.encoder(width=96))
    results = [call(*job.split(), path, "--threads", 2, **limited(kind, each)) for each in sizes]
    assert results[0].returncode == 2
    for result in (each for each in results if each.returncode):
        assert (result.returncode, result.stdout) == (2, "")
        assert name in result.stderr


@pytest.mark.parametrize("job", ["sbs --optimize all", "profile --repeat 2"])
@pytest.mark.parametrize("size", ["4k", "100k", "600k"])
def test_a_full_temporary_folder_is_named(tmp_path, save, job, size):
    (tmp_path / "full").mkdir()
    line = mounted(f"mount -t tmpfs -o size={size} none full", tmp_path)
    line += [INSTALLED, *job.split(), save(zoo.encoder(width=96))]
    said = refusal(*line, program="unshare", cwd=tmp_path, env={"TMPDIR": "full"})
    assert "full: cannot write temporary files: No space left" in said


@pytest.mark.parametrize("job", ["check", "sbs {}", "profile", "precision", "run"])
def test_a_killed_worker_is_no_finding(save, job):
    path = save(zoo.endless())
    line = [INSTALLED, *job.format(path).split(), path]
    process = psutil.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    while not (busy := [x for x in process.children() if x.cpu_times().user > 0.2]):
        assert process.poll() is None
    busy[0].send_signal(signal.SIGKILL)
    printed, said = process.communicate(timeout=60)
    assert (process.returncode, printed) == (2, "")
    assert "was killed, probably for lack of memory" in said


def _asking_for(elements):
    g = Graph()
    x = g.input("x", [1])
    return g.model(g.ReduceSum(g.Sin(g.Expand(x, g.Mul(g.Shape(x), [elements])))))


@pytest.mark.parametrize("runtime", ["onnxruntime", "ref"])
def test_only_a_size_that_no_machine_has_is_a_fault(runtime):
    with pytest.raises((onnxray.ResourceError, MemoryError), match="out of memory"):
        onnxray.run(_asking_for(2**42), runtime=runtime)
    with pytest.raises(onnxray.RunError, match="any machine"):
        onnxray.run(_asking_for(2**50), runtime=runtime)


MULTIPLYING = """
import resource, sys
import numpy as np, onnxray, psutil
evaluator = onnxray.ExtendedReferenceEvaluator(sys.argv[1])
x = np.ones((300, 300), "f")
for spare in range(0, 600, 20):
    room = psutil.Process().memory_info().vms + (spare << 20)
    resource.setrlimit(resource.RLIMIT_AS, (room, resource.RLIM_INFINITY))
    try:
        assert (evaluator.run(None, {"x": x})[0] == 300).all()
        print("right")
    except MemoryError:
        pass
"""


def test_openblas_never_ends_the_process(save):
    g = Graph()
    x = g.input("x", [300, 300])
    line = [sys.executable, "-c", MULTIPLYING, save(g.model(g.MatMul(x, x)))]
    result = subprocess.run(line, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.count("right") > 20


@pytest.mark.parametrize("megabytes", [60, 110, 160, 220, 300])
def test_a_python_command_that_is_short_of_memory_has_status_2(tmp_path, save, megabytes):
    line = ["optimize", "slim", save(zoo.resnet()), "-o", tmp_path / "out.onnx"]
    result = call(*line, **limited(resource.RLIMIT_AS, megabytes * MEGABYTE), timeout=120)
    assert result.returncode == 0 or "ulimit -v" in result.stderr.splitlines()[-1]
    assert result.returncode != 1


GROUPS = {
    "0::/a/b\n": {"a/memory.max": "400000000", "a/b/memory.max": "max", "a/b/cpu.max": "500 1000"},
    "4:memory:/a/b\n2:cpu,cpuacct:/c\n": {
        "memory/a/b/memory.limit_in_bytes": "400000000",
        "cpu/c/cpu.cfs_quota_us": "100000",
        "cpu/c/cpu.cfs_period_us": "100000",
    },
}


@pytest.mark.parametrize("membership", GROUPS, ids=["v2", "v1"])
def test_the_limits_are_those_of_the_processs_own_control_group(tmp_path, save, membership):
    (tmp_path / "membership").write_text(membership)
    for name, content in GROUPS[membership].items():
        (tmp_path / "groups" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "groups" / name).write_text(content + "\n")
    mounts = "mount --bind groups /sys/fs/cgroup && mount --bind membership /proc/$$/cgroup"
    inside, settings = mounted(mounts, tmp_path), {"program": "unshare", "cwd": tmp_path}
    script = "import json, onnxray; print(json.dumps(onnxray._native.machine_limits()))"
    assert json.loads(call(*inside, sys.executable, "-c", script, **settings).stdout) == [4e8, 1]
    line = [*inside, INSTALLED, "run", save(_asking_for(2**27)), "--runtime", "ref"]
    assert "400.0 MB that the container sets" in refusal(*line, **settings)


def test_a_shortage_in_pytorch_or_the_runtime_is_no_mismatch(tmp_path):
    import torch

    class Wide(torch.nn.Module):
        def forward(self, x):
            return x.expand(2000, 2000).sin().sum()

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4 * MEGABYTE, before[1]))
    try:
        with pytest.raises(onnxray.ResourceError, match="ulimit -f"):
            onnxray.to_onnx(Wide().eval(), torch.ones(1), filename=tmp_path / "model.onnx")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_locale_that_is_not_installed_is_no_fault(save):
    g = Graph()
    lower = g.StringNormalizer(g.input("x", [2], 8), case_change_action="LOWER", locale="xx_XX")
    assert "lacks a locale" in refusal("check", save(g.model((lower, 8))))
