"""A resumed sweep reuses a row only while the files behind it are unchanged."""

import csv
import json
import os
import pathlib
import shutil

import numpy as np
import onnx
import pytest

import onnxray
from onnxray._commands import agg, sweep
from onnxray._sweep import fingerprint, process

HEAD = '<ir_version: 9, opset_import: ["": 18]> g (float[2] x) => (float[2] y)'


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def _model(path, reads="x", weight=1.0):
    """With ``reads`` of "z" it has a fault, and the same size."""
    model = onnx.parser.parse_model(f"{HEAD} {{ y = Add({reads}, w) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full(2, weight, "f"), "w"))
    data = pathlib.Path(f"{path}.data")
    data.unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=True, location=data.name, size_threshold=0)


def _overwrite(path, old, new):
    """In place, with the same size and modification time, as `cp -p` does."""
    before, content = os.stat(path), pathlib.Path(path).read_bytes()
    assert old in content
    assert len(old) == len(new)
    pathlib.Path(path).write_bytes(content.replace(old, new, 1))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def _rows():
    with open("log.csv", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def resume(capsys):
    """The status, how many rows were reused, and what was said."""

    def run(*arguments):
        status = sweep.main(["-o", "log.csv", "--json", *arguments])
        output, said = capsys.readouterr()
        return status, json.loads(output)["resumed"], said

    return run


def test_a_replaced_model_runs_again_and_its_row_replaces_the_old(resume, capsys):
    _model("a.onnx")
    _model("b.onnx")
    assert resume("check", "*.onnx")[:2] == (0, 0)
    _overwrite("a.onnx", b"\n\x01x", b"\n\x01z")
    status, reused, said = resume("check", "*.onnx")
    assert (status, reused) == (1, 1)
    assert "running again, since their files have changed: a.onnx\n" in said
    verdicts = sorted((row["model_name"], row["verdict"]) for row in _rows())
    assert verdicts == [("a.onnx", "fault"), ("b.onnx", "ok")]
    assert resume("check", "*.onnx")[:2] == (1, 2)
    assert agg.main(["log.csv"]) == 0
    said = "".join(capsys.readouterr())
    assert "job_files" not in said
    assert "left out" not in said


@pytest.mark.parametrize("model", ["zoo/m.onnx", "link.onnx"])
def test_replaced_external_data_runs_again(resume, model):
    os.mkdir("zoo")
    _model("zoo/m.onnx")
    os.symlink("zoo/m.onnx", "link.onnx")
    assert resume("check", model)[:2] == (0, 0)
    _overwrite("zoo/m.onnx.data", np.float32(1).tobytes(), np.float32("nan").tobytes())
    assert resume("check", model)[:2] == (1, 0)
    os.remove("zoo/m.onnx.data")
    assert resume("check", model)[1] == 0
    _model("zoo/m.onnx")
    assert resume("check", model)[:2] == (0, 0)


def test_inputs_beside_the_model_may_come_change_and_go(resume):
    _model("m.onnx")
    assert resume("check", "m.onnx")[:2] == (0, 0)
    np.savez("m.npz", x=np.ones(2, "f"))
    assert resume("check", "m.onnx")[:2] == (0, 0)
    np.savez("m.npz", x=np.ones(3, "f"))
    assert resume("check", "m.onnx")[:2] == (2, 0)
    os.remove("m.npz")
    assert resume("check", "m.onnx")[:2] == (0, 0)


@pytest.mark.parametrize(
    "flags", ["-i set/input_0.pb", "-iset/input_0.pb", "--inputs=x=set/input_0.pb", "--inputs set"]
)
def test_a_file_among_the_flags_counts(resume, flags):
    _model("m.onnx")
    os.mkdir("set")
    onnx.save_tensor(onnx.numpy_helper.from_array(np.ones(2, "f"), "x"), "set/input_0.pb")
    arguments = ["check", "m.onnx", "--", *flags.split()]
    assert [resume(*arguments)[:2] for _ in range(2)] == [(0, 0), (0, 1)]
    _overwrite("set/input_0.pb", np.float32(1).tobytes(), np.float32(2).tobytes())
    assert resume(*arguments)[:2] == (0, 0)


def test_a_copy_keeps_its_row_and_unchanged_files_are_not_read(resume, monkeypatch):
    _model("m.onnx")
    resume("check", "m.onnx")
    os.replace(shutil.copy("m.onnx.data", "copy"), "m.onnx.data")
    assert resume("check", "m.onnx")[:2] == (0, 1)
    monkeypatch.setattr(fingerprint, "_hash", lambda path, *_: pytest.fail(f"{path} was read"))
    assert resume("check", "m.onnx")[:2] == (0, 1)


def test_a_file_that_changes_under_its_job_gives_no_verdict(resume, monkeypatch):
    """Although it has its old content again by the end."""
    _model("m.onnx", reads="z")
    run = process.run

    def on_another_model(*arguments):
        _overwrite("m.onnx", b"\n\x01z", b"\n\x01x")
        ending = run(*arguments)
        _overwrite("m.onnx", b"\n\x01x", b"\n\x01z")
        return ending

    with monkeypatch.context() as patch:
        patch.setattr(process, "run", on_another_model)
        assert resume("check", "m.onnx")[:2] == (2, 0)
    assert _rows()[0]["ERR_changed"].startswith("m.onnx changed while the job ran")
    assert resume("check", "m.onnx")[:2] == (1, 0)


def test_a_model_that_is_gone_is_unchecked_and_keeps_its_row(resume):
    _model("m.onnx")
    resume("check", "m.onnx")
    before = _rows()
    os.rename("m.onnx", "aside")
    assert resume("check", "m.onnx")[0] == 2
    assert _rows() == before
    os.rename("aside", "m.onnx")
    assert resume("check", "m.onnx")[:2] == (0, 1)


def test_validate_follows_its_folder(resume):
    """The config is refused before PyTorch loads, which is quick and still gives a row."""
    os.makedirs("net/unet")
    pathlib.Path("net/config.json").write_text("[1]")
    assert resume("validate", "net")[1] == 0
    pathlib.Path("net/nohup.out").write_text("1/1")
    assert resume("validate", "net")[1] == 1
    _overwrite("net/config.json", b"1", b"2")
    assert resume("validate", "net")[1] == 0
    pathlib.Path("net/unet/model.safetensors").touch()
    assert resume("validate", "net")[1] == 0
    assert len(_rows()) == 1


def test_a_log_saved_with_carriage_returns_is_refused_and_not_emptied():
    _model("m.onnx")
    line, log = ["check", "m.onnx", "-o", "log.csv"], pathlib.Path("log.csv")
    assert sweep.main(line) == 0
    log.write_bytes(saved := log.read_bytes().replace(b"\n", b"\r"))
    with pytest.raises(onnxray.Error, match="not a log as sweep writes it"):
        sweep.main(line)
    assert log.read_bytes() == saved
