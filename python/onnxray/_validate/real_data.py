"""Real text, recordings or pictures for a model, through its own tokenizer or processor."""

import dataclasses
import pathlib
from collections.abc import Sequence
from typing import Any

from .._decode.answers import UnreadableError
from .._decode.request import read_text
from .._extras import require
from .._machine import raise_if_short
from .._native import Error
from .._text import first_line
from .model_under_test import ModelUnderTest
from .settings import longest_text

_PASSAGES, _PASSAGE_TOKENS = 8, 128
# The chapters of Python's language reference that are plain prose.
_TOPICS = ("objects", "execmodel", "exceptions")
# More than the passages need, so that a large file is not tokenized whole.
_MOST_CHARACTERS = 16 * _PASSAGES * _PASSAGE_TOKENS


@dataclasses.dataclass
class Data:
    """``description`` says what the samples are, or why there are none."""

    samples: list[dict[str, Any]]
    description: str


def _loaded(under_test: ModelUnderTest, kind: str) -> Any:
    library = under_test.library
    return getattr(library.module, kind).from_pretrained(
        library.recipe.model_id,
        subfolder=library.subfolder,
        trust_remote_code=library.recipe.trust_remote_code,
    )


def _passages(under_test: ModelUnderTest, tokenizer: Any, text: str) -> list[dict[str, Any]]:
    length = min(_PASSAGE_TOKENS, (longest_text(under_test.caller.settings) or 1 << 30) // 2)
    tokens = tokenizer(text[:_MOST_CHARACTERS], add_special_tokens=False)["input_ids"]
    pieces = [tokens[at : at + length] for at in range(0, len(tokens), length)][:_PASSAGES]
    return [dict(tokenizer(tokenizer.decode(each), return_tensors="pt")) for each in pieces]


def _recording(extractor: Any, path: str) -> dict[str, Any]:
    import soundfile
    import soxr

    sound, rate = soundfile.read(path, dtype="float32", always_2d=True)
    sound = soxr.resample(sound.mean(axis=1), rate, extractor.sampling_rate)
    return dict(extractor(sound, sampling_rate=extractor.sampling_rate, return_tensors="pt"))


def _picture(processor: Any, path: str) -> dict[str, Any]:
    from PIL import Image

    with Image.open(path) as image:
        return dict(processor(image.convert("RGB"), return_tensors="pt"))


def _samples_in(
    path: str, under_test: ModelUnderTest, kind: str, reader: Any
) -> list[dict[str, Any]]:
    try:
        if kind != "AutoTokenizer":
            return [(_picture if kind == "AutoImageProcessor" else _recording)(reader, path)]
        if samples := _passages(under_test, reader, read_text(pathlib.Path(path))):
            return samples
    except (OSError, RuntimeError, ValueError, UnreadableError) as error:
        raise_if_short(error)
        raise Error(f"{path}: the model cannot take it: {first_line(error)}") from error
    raise Error(f"{path}: it has no text")


def read(under_test: ModelUnderTest, paths: Sequence[str]) -> Data:
    """Without files, a model that reads text gets English prose that comes with Python."""
    layout, model_id = under_test.caller.layout, under_test.library.recipe.model_id
    if not layout.cached:
        raise Error(f"{model_id}: --quantize is for models that generate tokens with a cache")
    main = layout.inputs[0].name
    kinds = {"input_ids": "AutoTokenizer", "pixel_values": "AutoImageProcessor"}
    kind = kinds.get(main, "AutoFeatureExtractor")
    if kind != "AutoTokenizer" and not paths:
        return Data([], f"give --data a {'picture' if main in kinds else 'recording'}")
    if kind == "AutoFeatureExtractor":
        require("--data", "soundfile", "soxr")
    try:
        reader = _loaded(under_test, kind)
    except (OSError, ValueError, ImportError) as error:
        raise_if_short(error)
        return Data([], f"its tokenizer or processor does not load: {first_line(error)}")
    if paths:
        samples = [each for x in paths for each in _samples_in(x, under_test, kind, reader)]
        return Data(samples, paths[0] if len(paths) == 1 else f"{len(paths)} files")
    from pydoc_data.topics import topics

    prose = " ".join(word for name in _TOPICS for word in topics[name].split() if word.strip("*="))
    samples = _passages(under_test, reader, prose)
    return Data(samples, "Python's language reference" if samples else "it has no tokenizer")
