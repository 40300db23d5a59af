"""A child process whose memory is corrupted may answer anything, and the job must survive it."""

import shutil
import sys

import numpy as np
import pytest

import child_answers as answers
from builder import Graph
from child_answers import parcel, response, results
from command import COMMAND, call, faults_of, refusal, report

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a script")

ONES = np.ones(2, np.float32)
LARGE = np.ones(2000, np.float32)
SOUND = results(parcel(ONES))
DAMAGED = {
    "no protobuf": b"\xff" * 9,
    "no result": results(),
    "too many results": results(parcel(ONES), parcel(ONES)),
    "an unknown outcome": response(outcome=77),
    "over a budget that it lacks": response(outcome=answers.OVER_BUDGET),
    "times that nobody asked for": results(parcel(ONES), times=[1]),
    "a file that nobody asked for": results(parcel(ONES), profile="missing.json"),
    "an unknown type": results(parcel(ONES, dtype=99)),
    "a type of more than 32 bits": results(parcel(ONES, dtype=2**32 + 1)),
    "a shape beyond its bytes": results(parcel(ONES, dims=[2**40])),
    "an offset past the shared memory": results(parcel(LARGE, offset=2**60)),
    "a size past the shared memory": results(parcel(ONES, dims=[2**50], size=2**52)),
    "an unaligned offset": results(parcel(LARGE, offset=1)),
    "two results in one place": results(parcel(items=[parcel(LARGE), parcel(LARGE)])),
    "a sequence of two types": results(parcel(items=[parcel(ONES), parcel([1])])),
    "a sequence of sequences": results(parcel(items=[parcel(items=[parcel(ONES)])])),
    "too few keys": results(parcel(ONES, items=[parcel([1])])),
    "keys of bytes": results(parcel(ONES, items=[parcel(np.ones(2, np.int8))])),
}

# It answers the first request with the first bytes, and every later one with the second.
STAND_IN = """#!{python} -IS
import os, struct
channel, answer = os.fdopen(3, "rb"), {first!r}
while header := channel.read(8):
    channel.read(*struct.unpack("<Q", header))
    os.write(3, answer)
    answer = {later!r}
"""


def write_stand_in(path, first, later=b""):
    path.write_text(STAND_IN.format(python=sys.executable, first=first, later=later))
    path.chmod(0o755)
    return path


@pytest.fixture
def model(save):
    g = Graph()
    return save(g.model(g.Relu(g.input("x", [2]))))


@pytest.fixture
def with_worker(tmp_path):
    """Gives a copy of the command, beside a worker that sends these bytes."""

    def install(later, start=None):
        first = answers.framed([start or answers.started()])
        write_stand_in(tmp_path / "onnxray-worker", first, later)
        return shutil.copy(COMMAND, tmp_path)

    return install


def test_a_sound_answer_of_the_stand_in_is_taken(model, with_worker):
    assert report("run", model, program=with_worker(answers.framed([SOUND])))["verdict"] == "ok"


@pytest.mark.parametrize("damage", [*DAMAGED, "an impossible length"])
def test_a_damaged_answer_is_a_crash_of_the_node(model, with_worker, damage):
    sent = answers.framed([DAMAGED[damage]]) if damage in DAMAGED else answers.length(2**62)
    [fault] = faults_of(report("run", model, program=with_worker(sent), timeout=60))
    assert (fault["kind"], fault["op_type"]) == ("crash", "Relu")
    assert "its answer is damaged" in fault["message"]


@pytest.mark.parametrize("command", ["check", "sbs"])
def test_the_version_of_a_worker_is_shown_as_text(model, with_worker, command):
    program = with_worker(answers.framed([SOUND]), answers.started(version="1.30\x1b[2J"))
    models = [model] * (2 if command == "sbs" else 1)
    assert "Runtime 1.30\\x1b[2J" in call(command, *models, program=program).stdout


def test_a_worker_that_forgets_its_provider_has_not_started(model, with_worker):
    program = with_worker(answers.framed([SOUND]))
    assert "damaged" in refusal("run", model, "--provider", "xnnpack", program=program)


def test_a_worker_that_fails_to_start_without_a_cause_is_named(model, with_worker):
    program = with_worker(b"", response(outcome=answers.REFUSED))
    assert "damaged" in refusal("run", model, program=program)


def test_a_black_box_that_starts_with_too_few_fields_is_refused(tmp_path, model):
    python = write_stand_in(tmp_path / "python", answers.framed([answers.fields("ran", "1.0")]))
    assert "damaged" in refusal("run", model, "--runtime", "tract", "--python", python)


@pytest.mark.parametrize(
    "sent",
    [
        answers.length(2**62),
        answers.framed([b'{"tensors": [{"name": "x", "dims": [0], "dtype": 4294967297}]}', b""]),
    ],
    ids=["length", "type"],
)
def test_a_damaged_answer_of_the_decoder_is_refused(tmp_path, save, sent):
    g = Graph()
    model = save(g.model(g.Identity(g.input("x", [1]))))
    (table := tmp_path / "rows.csv").write_text("x\n1\n")
    python = write_stand_in(tmp_path / "python", b"", sent)
    line = refusal("run", model, "-i", table, "--python", python, "--runtime", "ref", timeout=60)
    assert line.endswith("rows.csv: its decoder's answer is damaged")
