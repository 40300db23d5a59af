"""The decoder as a child process."""

import os
import signal
import socket

from PIL import Image

from decoding import decode, finish, start, tensor, written

X = [tensor("x", "float32", [None, 2])]
MEDIA = ["PIL", "soundfile", "soxr", "tokenizers", "transformers"]
WITHOUT_MEDIA = f"import sys; sys.modules.update(dict.fromkeys({MEDIA}))"


def test_a_note_is_sent_once_and_any_file_name_works(tmp_path):
    paths = [
        written(tmp_path / os.fsdecode(name), "a,b\n1,2\n") for name in (b"\xff.CSV", b"b.tsv")
    ]
    result = decode(X, *paths)
    assert (result.rows("x"), result.notes) == ([[[1, 2]]] * 2, ["x: taken from a, b"])


def test_a_library_is_needed_only_for_its_kind_of_file(tmp_path):
    Image.new("RGB", (8, 8)).save(image := tmp_path / "a.png")
    result = decode(X, image, written(tmp_path / "a.csv", "1,2"), prelude=WITHOUT_MEDIA)
    assert result.problems == [(None, "the model has no input that takes an image")]
    assert result.rows("x") == [[[1, 2]]]
    refusal = decode([tensor("x", "uint8", [8, 8, 3])], image, prelude=WITHOUT_MEDIA).refusal
    assert refusal == f"{image}: reading images needs PIL; run `pip install Pillow`"


def test_an_unexpected_exception_is_a_refusal(tmp_path):
    path = written(tmp_path / "a.csv", "1,2")
    refusal = decode(X, path, prelude="import csv; del csv.reader").refusal
    assert refusal.startswith(f"{path}: AttributeError")


def started_on_many_rows(tmp_path):
    child, channel = start(X, [written(tmp_path / "a.csv", "1,2\n" * 20_000)])
    channel.recv(1, socket.MSG_PEEK)
    return child, channel


def test_ctrl_c_is_ignored(tmp_path):
    child, channel = started_on_many_rows(tmp_path)
    child.send_signal(signal.SIGINT)
    assert len(finish(child, channel).samples) == 20_000


def test_a_closed_channel_ends_it_quietly(tmp_path):
    child, channel = started_on_many_rows(tmp_path)
    channel.close()
    assert (child.communicate(timeout=20)[1], child.returncode) == (b"", 0)
