"""Text: each line is a sample."""

from pathlib import Path

from .._text import printable
from .answers import Answers, Problem, Sample, UnreadableError, sample, shortened
from .request import Request, read_text
from .tokens import encoder_for


def caption(text: str) -> str:
    return printable(shortened(" ".join(text.split())))


class Reader:
    def __init__(self, request: Request) -> None:
        self.strings = [slot for slot in request.choices if slot.type == "string"]
        self.encoder = None if self.strings else encoder_for(request)
        if not (self.strings or self.encoder):
            could = any(slot.is_integer for slot in request.choices) and not request.for_outputs
            hint = "; if it takes tokens, give --tokenizer" if could else ""
            raise UnreadableError(f"the model has no {request.noun} that takes text{hint}")
        if len(self.strings) > 1:
            request.note(f"text goes to {self.strings[0].name}; -i NAME=FILE picks another input")

    def answer(self, text: str, place: str) -> Sample | Problem:
        if not self.encoder:
            arrays = {self.strings[0].name: self.strings[0].single(text)}
        else:
            try:
                arrays = self.encoder.encode(text)
            except UnreadableError as error:
                return Problem(str(error), place)
        return sample(arrays, place=place, caption=caption(text))

    def read(self, path: Path) -> Answers:
        for number, line in enumerate(read_text(path).split("\n"), 1):
            if line.strip():
                yield self.answer(line, f":{number}")
