"""Sweeps of tiny models, with real crashes, hangs and kills, here and on Dask."""

import concurrent.futures
import contextlib
import csv
import json
import os
import pathlib
import signal
import subprocess
import sys
import time
import types

import numpy as np
import onnx
import psutil
import pytest

import manual
import onnxray
from command import INSTALLED
from onnxray._commands import agg, sweep
from onnxray._sweep.run import Result

HEAD = '<ir_version: 9, opset_import: ["": 18]> g (float[2] x) => (float[2] y)'
SOUND, BROKEN = "{ y = Relu(x) }", "{ y = Relu(z) }"
ENDLESS = """{
  yes = Constant<value = bool {1}>()
  many = Constant<value = int64 {9223372036854775807}>()
  y = Loop(many, yes, x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w) {
    d = Identity(c)
    w = Neg(v)
  }>
}"""
TWELVE = {"hangs": ENDLESS, "crashes": ENDLESS, "broken": BROKEN}
TWELVE |= {f"sound{number}": SOUND for number in range(9)}
# Forty times what a sound job takes.
TIMEOUT = "4"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def _models(bodies):
    for name, body in bodies.items():
        onnx.save(onnx.parser.parse_model(HEAD + body), f"{name}.onnx")
    return [f"{name}.onnx" for name in bodies]


def _rows(path="log.csv"):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _until(find):
    deadline = time.monotonic() + 60
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.03)
    return found


def _job(model, but=()):
    """The process that checks it, among this test's own, once that has started ONNX Runtime."""
    for each in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if each.cmdline()[1:3] == ["check", model] and each not in but and each.children():
                return each
    return None


def _crash(model):
    """Until it has its row, as Dask runs a job again whose result was lost with a worker."""

    def has_row():
        if job := _job(model):
            with contextlib.suppress(psutil.NoSuchProcess):
                job.send_signal(signal.SIGSEGV)
        return os.path.exists("log.csv") and any(x["model_name"] == model for x in _rows())

    _until(has_row)


def _frozen(model, but=()):
    """The job and its children, which now hang without using a core."""
    job = _until(lambda: _job(model, but))
    os.killpg(job.pid, signal.SIGSTOP)
    return [job, *job.children()]


def _all_end(processes):
    def alive(each):
        with contextlib.suppress(psutil.NoSuchProcess):
            return each.is_running() and each.status() != psutil.STATUS_ZOMBIE
        return False

    _until(lambda: not any(map(alive, processes)))


def _sweep_twelve(meddle, *flags):
    arguments = ["check", *_models(TWELVE), "-o", "log.csv", "--timeout", TIMEOUT, *flags]
    with concurrent.futures.ThreadPoolExecutor() as pool:
        crash = pool.submit(_crash, "crashes.onnx")
        hang = pool.submit(meddle)
        assert sweep.main(arguments) == 1
        crash.result()
        _all_end(hang.result())
    rows = {row["model_name"].removesuffix(".onnx"): row for row in _rows()}
    assert sorted(row["model_name"] for row in _rows()) == sorted(f"{x}.onnx" for x in TWELVE)
    assert rows.pop("hangs")["ERR_timeout"] == f"it did not end within {TIMEOUT} s"
    assert "signal 11" in rows.pop("crashes")["ERR_crash"]
    assert "'z'" in rows["broken"]["finding"]
    assert [rows[name]["verdict"] for name in sorted(rows)] == ["fault", *["ok"] * 9]


def test_twelve_models_with_a_crash_and_a_hang_give_twelve_rows(capsys):
    _sweep_twelve(lambda: _frozen("hangs.onnx"), "-j", "2")
    output, progress = capsys.readouterr()
    assert output.startswith("FAULT: 1 of 12 jobs found a fault, and 2 could not be checked\n")
    assert [line.split()[0] for line in progress.splitlines()] == [f"{n}/12" for n in range(1, 13)]


@pytest.fixture
def cluster(tmp_path_factory):
    """A scheduler and two workers, which run in another folder."""
    import distributed

    quiet = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=0, **quiet) as scheduler:
        line = [sys.executable, "-m", "dask", "worker", scheduler.scheduler_address, "--no-nanny"]
        line += ["--nthreads=1", "--host=127.0.0.1", "--no-dashboard"]
        line += ["--dashboard-address=127.0.0.1:0", "--local-directory=."]
        folder = tmp_path_factory.mktemp("workers")
        workers = [subprocess.Popen(line, cwd=folder, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            scheduler.wait_for_workers(2, timeout=60)
            yield scheduler.scheduler_address, [each.pid for each in workers]
        finally:
            for each in workers:
                each.kill()
                each.wait()


def test_dask_gives_the_same_rows_though_a_worker_is_killed(cluster):
    address, workers = cluster

    def kill_a_worker():
        first = _frozen("hangs.onnx")
        assert first[0].ppid() in workers
        first[0].parent().kill()
        return first + _frozen("hangs.onnx", but=first)

    _sweep_twelve(kill_a_worker, "--scheduler", address)


def test_dask_workers_judge_files_that_only_they_have(cluster, tmp_path, monkeypatch, capsys):
    address, workers = cluster
    theirs = pathlib.Path(psutil.Process(workers[0]).cwd())
    # The workers lack the sweep's folder, and so run in their own.
    elsewhere = types.SimpleNamespace(getcwd=lambda: str(tmp_path / "absent"))
    monkeypatch.setattr("onnxray._sweep.cluster.os", elsewhere)
    np.savez(theirs / "m.npz", x=np.ones(2, np.float32))
    arguments = ["check", "m.onnx", "-o", "log.csv", "--scheduler", address]
    os.rename(*_models({"m": SOUND}), theirs / "m.onnx")
    assert [sweep.main(arguments), sweep.main(arguments)] == [0, 0]
    assert "Nothing ran" in capsys.readouterr().out
    assert _rows()[0]["CMD"] == "onnxray check m.onnx --inputs m.npz"
    os.rename(*_models({"m": BROKEN}), theirs / "m.onnx")
    assert sweep.main(arguments) == 1
    assert [row["verdict"] for row in _rows()] == ["fault"]


def test_a_killed_sweep_leaves_no_process_and_resumes(capsys):
    flags = [
        "check",
        *_models({"a": SOUND, "b": BROKEN, "c": ENDLESS, "d": SOUND}),
        "-o",
        "log.csv",
    ]
    with subprocess.Popen([INSTALLED, "sweep", *flags, "-j", "1"]) as first:
        try:
            left = _frozen("c.onnx")
            _until(lambda: len(_rows()) == 2)
            with pytest.raises(onnxray.Error, match="another sweep is writing it"):
                sweep.main(flags)
        finally:
            first.kill()
    _all_end(left)
    before = _rows()
    with open("log.csv", "a") as file:
        file.write(f"{before[0]['DATE']},check,c.on")
    _models({"c": SOUND})

    assert sweep.main([*flags, "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["resumed"] == 2
    assert _rows()[:2] == before
    assert sorted((row["model_name"][0], row["verdict"]) for row in _rows()[2:]) == [
        ("c", "ok"),
        ("d", "ok"),
    ]
    assert {row["DATE"] for row in _rows()} == {before[0]["DATE"]}
    sweep.main(flags)
    assert "Nothing ran" in capsys.readouterr().out
    assert len(_rows()) == 4


def test_ctrl_c_ends_the_jobs_before_the_sweep_ends(request):
    # A shell's background job ignores the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    flags = ["-o", "log.csv", "-j1", "--timeout", "90"]
    with concurrent.futures.ThreadPoolExecutor() as pool:

        def interrupt():
            job = _frozen("c.onnx")
            os.kill(os.getpid(), signal.SIGINT)
            return job

        interrupted = pool.submit(interrupt)
        with pytest.raises(KeyboardInterrupt):
            sweep.main(["check", *_models({"c": ENDLESS, "d": ENDLESS}), *flags])
    assert not interrupted.result()[0].is_running()
    assert not os.path.exists("log.csv")


def test_agg_sees_a_job_that_passed_its_memory_as_newly_failing(capsys):
    [model] = _models({"=m": SOUND})
    assert sweep.main(["check", model, "-o", "old.csv"]) == 0
    old = pathlib.Path("old.csv")
    old.write_text(old.read_text().replace(_rows(old)[0]["DATE"], "2020-01-01"))
    _models({"=m": ENDLESS})
    assert sweep.main(["check", model, "-o", "log.csv", "--memory", "2M", "--timeout", "60"]) == 2
    assert _rows()[0]["model_name"] == "'=m.onnx"
    assert agg.main(["old.csv", "log.csv", "--fail-on-regression"]) == 1
    assert "failing  =m.onnx  it took more than 2 MB" in capsys.readouterr().out


def test_a_validate_job_has_the_same_keys_however_it_ends():
    flags = ["validate", "./absent", "--dtype", "float16", "--", "--opset", "20", "--repeat", "3"]
    assert sweep.main(["-o", "refused.csv", *flags]) == 2
    assert sweep.main(["-o", "late.csv", "--timeout", "0.001", *flags]) == 2
    [refused], [late] = _rows("refused.csv"), _rows("late.csv")
    assert "no such folder" in refused["ERR_create"]
    assert (late["dtype"], late["model_flags"]) == ("float16", "opset=20")
    differing = {key for key in refused | late if refused.get(key) != late.get(key)}
    assert differing - {"DATE", "time_job"} == {"ERR_create", "ERR_timeout", "finding"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_toml_file_crosses_its_models_and_options(capsys, encoding):
    os.makedirs("plans/café")
    files = {
        "plans/list.txt": '# nightly\r\n\r\n "org/b" # why\r\norg/a\r\n',
        "plans/n.toml": 'command = "validate"\nmodels = ["café", "org/a"]\nmodels_from = "list.txt"'
        '\nflags = "--opset 20"\n[vary]\ndtype = ["float64"]\ntrained = [true, false]\n',
    }
    for name, text in files.items():
        pathlib.Path(name).write_bytes(text.encode(encoding))
    assert sweep.main(["plans/n.toml", "--dtype", "float32,float16", "--dry-run"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        f"onnxray validate -m {model} --opset 20 --dtype {dtype} {trained}"
        for model in ("'plans/café'", "org/a", "org/b")
        for dtype in ("float32", "float16")
        for trained in ("--trained", "--no-trained")
    ]


def test_the_commands_of_the_manual_run(capsys):
    """Those that need the hub or a cluster only list their jobs."""
    pathlib.Path("nightly.toml").write_text(dict(manual.blocks_of("sweep"))["toml"])
    pathlib.Path("models.txt").write_text("org/a")
    os.mkdir("models")
    model = HEAD.replace("[2]", "[batch]") + SOUND
    onnx.save(onnx.parser.parse_model(model), "models/a.onnx")
    for example in manual.examples_of("sweep"):
        command, *words = example.words
        if command == "sweep" and "check" not in words:
            assert sweep.main(["--dry-run", *words]) == manual.STATUS[example.verdict]
        else:
            example.check({"agg": agg, "sweep": sweep}[command].main(words))
    assert capsys.readouterr().out.count("onnxray validate -m ") == 2 + 8
    flags = [row["model_flags"] for row in _rows("report.xlsx.raw-short.csv")]
    assert flags == ["dim=batch=1 seed=0", "dim=batch=1 seed=1"]


def test_a_suite_is_an_experiment_of_its_own():
    for flags in ([], ["--suite", "mine"]):
        assert sweep.main(["check", *_models({"a": SOUND}), "-o", "log.csv", *flags]) == 0
    assert [row["suite"] for row in _rows()] == ["check", "mine"]


def test_a_folder_stands_for_its_models_and_their_inputs(capsys):
    os.mkdir("zoo")
    _models({"zoo/a": SOUND, "zoo/b": SOUND})
    np.savez("zoo/b.npz", x=np.ones(2, np.float32))
    sweep.main(["check", "zoo", "--dry-run"])
    assert capsys.readouterr().out.splitlines() == [
        "onnxray check zoo/a.onnx",
        "onnxray check zoo/b.onnx --inputs zoo/b.npz",
    ]


@pytest.mark.parametrize(
    ("arguments", "toml", "cause"),
    [
        ("check m.onnx -o mine.csv", "", "mine.csv: not a log as sweep writes it"),
        ("check m.onnx -o log.csv --dtype float16", "", "check has no option --dtype"),
        ("check m.onnx -o log.csv -- --repro r", "", "every job write the same file"),
        ("check *.onnx -o log.csv", "", "no file matches"),
        ("check m.onnx -o log.csv --memory 8", "", "invalid size value: '8'"),
        ("check m.onnx", "", "name the log with -o"),
        ("validate m -o log.csv -e onnx-dinamo", "", "did you mean onnx-dynamo?"),
        ("validate --models-from n.toml", "# none", "n.toml: no model in it"),
        ("n.toml", "command = check", "n.toml: not TOML"),
        ("n.toml", "timout = 3", "n.toml: there is no setting 'timout'; did you mean timeout?"),
        ("n.toml", "timeout = -3", "n.toml: timeout takes seconds"),
        ("n.toml", "[vary]\ndtype = []", "n.toml: vary takes a list of values"),
        (
            "n.toml m" + f" --vary a={',' * 400} --vary b={',' * 400}",
            'command = "check"',
            "at most",
        ),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_refused_before_any_job(arguments, toml, cause):
    pathlib.Path("n.toml").write_text(toml)
    pathlib.Path("mine.csv").write_text("a,b")
    with pytest.raises(onnxray.Error) as caught:
        sweep.main(arguments.split())
    assert cause in str(caught.value)
    assert sorted(os.listdir()) == ["mine.csv", "n.toml"]
    assert pathlib.Path("mine.csv").read_text() == "a,b"


@pytest.mark.parametrize(
    ("other", "status", "headline"),
    [
        ({"ERR_check": "no such file"}, 2, "1 of 2 jobs could not be checked"),
        ({"ERR_crash": "signal 11"}, 1, "1 of 2 jobs crashed or passed a limit"),
    ],
)
def test_only_a_breakdown_makes_an_unchecked_job_a_fault(other, status, headline):
    ended = [(None, {"verdict": "ok"}), (None, {"verdict": "unchecked"} | other)]
    result = Result("log.csv", ended, 0)
    assert (result.status, result.headline()) == (status, headline)
