"""The parent's side of the decoder's protocol."""

import json
import os
import socket
import struct
import subprocess
import sys
from dataclasses import dataclass, field

from onnxray._tensors import from_native


def tensor(name, type, dims, given=False):
    return {"name": name, "type": type, "dims": dims, "given": given}


@dataclass
class Decoded:
    """`samples` has the arrays by name, and `details` the rest of each sample's message."""

    samples: list = field(default_factory=list)
    details: list = field(default_factory=list)
    problems: list = field(default_factory=list)
    notes: list = field(default_factory=list)
    refusal: str | None = None
    ends: int = 0

    @property
    def only(self):
        assert (self.refusal, self.problems) == (None, [])
        [arrays] = self.samples
        return arrays

    @property
    def places(self):
        return [each.get("place") for each in self.details]

    def rows(self, name):
        assert self.refusal is None, self.refusal
        return [arrays[name].tolist() for arrays in self.samples]

    def says(self, words):
        return any(words in note for note in self.notes)


def start(tensors, files, model="", role="inputs", name=None, prelude="", **options):
    """Starts the child and sends the request. `prelude` is Python that the child runs first."""
    ours, theirs = socket.socketpair()
    with theirs:
        code = f"import os; os.dup2({theirs.fileno()}, 3)\n{prelude}\n"
        code += "from onnxray._decode.serve import main; main()"
        child = subprocess.Popen(
            [sys.executable, "-c", code], pass_fds=[theirs.fileno()], stderr=subprocess.PIPE
        )
    options = {flag: str(value) for flag, value in options.items()}
    request = {"role": role, "name": name, "tensors": tensors, "options": options}
    request |= {"classes": [], "integers": {}}
    for message in json.dumps(request).encode(), b"\0".join(map(os.fsencode, ["", model, *files])):
        ours.sendall(struct.pack("<Q", len(message)) + message)
    return child, ours


def receive(stream):
    length = stream.read(8)
    return stream.read(struct.unpack("<Q", length)[0]) if length else None


def finish(child, channel):
    result = Decoded()
    with channel, channel.makefile("rb") as stream:
        while message := receive(stream):
            assert result.refusal is None
            answer = json.loads(message)
            if "tensors" in answer:
                result.samples.append(
                    {
                        each["name"]: from_native((each["dtype"], each["dims"], receive(stream)))
                        for each in answer.pop("tensors")
                    }
                )
                result.notes += answer.pop("notes", [])
                result.details.append(answer)
            elif "problem" in answer:
                result.problems.append((answer.get("place"), answer["problem"]))
            else:
                result.ends += answer.get("end", False)
                result.refusal = answer.get("refusal")
    _, errors = child.communicate()
    assert child.returncode == 0, errors
    return result


def decode(tensors, *files, **settings):
    result = finish(*start(tensors, files, **settings))
    assert result.refusal or result.ends == len(files)
    return result


def written(path, content):
    """Writes text, or anything else as JSON."""
    path.parent.mkdir(exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), newline="")
    return path
