"""The protocol: reads a request from descriptor 3, and answers for each file in order.

A message is a little-endian uint64 length and that many bytes. The parent sends the request as
JSON, and then the paths of two models and of the files, with NUL between them. Each answer is JSON:
a sample, which one message of raw bytes follows for each tensor, a problem, the end of a file, or a
refusal, which is the last.
"""

import contextlib
import functools
import importlib
import json
import os
import signal
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from .._extras import MissingExtraError
from .._text import first_line, printable
from .answers import Answers, Layout, Problem, RefusalError, Sample, UnreadableError
from .request import Request

_CHANNEL = 3
_LENGTH = struct.Struct("<Q")
# Each of these modules has a class Reader.
_MODULES = {
    ending: module
    for module, endings in {
        "images": ".png .jpg .jpeg .bmp .webp .tif .tiff .gif .ppm .pgm",
        "sound": ".wav .flac .ogg .mp3",
        "text": ".txt",
        "csv_files": ".csv .tsv",
        "json_files": ".json .jsonl",
    }.items()
    for ending in endings.split()
}


def _receive(channel: BinaryIO) -> bytes:
    def exactly(size: int) -> bytes:
        if len(data := channel.read(size)) < size:
            raise ConnectionResetError
        return data

    return exactly(_LENGTH.unpack(exactly(_LENGTH.size))[0])


def _send(channel: BinaryIO, *messages: bytes) -> None:
    channel.write(b"".join([_LENGTH.pack(len(message)) + message for message in messages]))


def _send_json(channel: BinaryIO, **answer: Any) -> None:
    _send(channel, json.dumps(answer).encode())
    channel.flush()


@functools.lru_cache(maxsize=16)
def _described(layout: Layout) -> str:
    """Cached, since the rows of a table all have the same."""
    return json.dumps([{"name": name, "dtype": kind, "dims": dims} for name, kind, dims in layout])


def _send_sample(channel: BinaryIO, sample: Sample, notes: list[str]) -> None:
    if notes:
        sample.details["notes"] = [printable(note) for note in notes]
        notes.clear()
    rest = f", {json.dumps(sample.details)[1:]}" if sample.details else "}"
    _send(channel, f'{{"tensors": {_described(sample.layout)}{rest}'.encode(), *sample.data)


def _answers(path: Path, reader_of: Callable[[str], Any]) -> Answers:
    try:
        module = _MODULES.get("." + path.name.rpartition(".")[2].lower())
        if not module:
            raise UnreadableError("its ending is not that of a known format")
        answers = reader_of(module).read(path)
        if not (first := next(answers, None)):
            raise UnreadableError("it holds no sample")
        yield first
        yield from answers
    except UnreadableError as error:
        yield Problem(str(error))
    except OSError as error:
        yield Problem(error.strerror or first_line(error))


def _serve(channel: BinaryIO, message: bytes, paths: list[str]) -> None:
    label = "the request"
    try:
        request = Request(json.loads(message), [Path(model) for model in paths[:2] if model])

        @functools.cache
        def reader_of(module: str) -> Any:
            return importlib.import_module(f".{module}", __package__).Reader(request)

        for label in filter(None, paths[2:]):
            for answer in _answers(Path(label), reader_of):
                if isinstance(answer, Sample):
                    _send_sample(channel, answer, request.unsent_notes)
                else:
                    place = {"place": answer.place} if answer.place else {}
                    _send_json(channel, problem=printable(answer.message), **place)
            _send_json(channel, end=True)
    except (RefusalError, MissingExtraError) as error:
        _send_json(channel, refusal=printable(f"{label}: {error}"))
    except Exception as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        _send_json(channel, refusal=printable(f"{label}: {cause}"))


def main() -> None:
    # The parent handles Ctrl-C, and then closes the channel.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ.update(HF_HUB_OFFLINE="1", TOKENIZERS_PARALLELISM="false")
    with (
        contextlib.suppress(ConnectionError),
        open(_CHANNEL, "rb", closefd=False) as incoming,
        open(_CHANNEL, "wb", buffering=1 << 16) as outgoing,
    ):
        message = _receive(incoming)
        _serve(outgoing, message, os.fsdecode(_receive(incoming)).split("\0"))
