"""Sound: picks the input, and gives it a recording, whole or in windows."""

import re
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from .._extras import require
from . import pretrained
from .answers import Answers, Array, RefusalError, UnreadableError, sample
from .request import Request, Slot, read_config
from .scaling import Scaling

_LIKELY = re.compile("audio|wav|speech|sound|pcm|signal|samples|input_values", re.IGNORECASE)
_UNLIKELY = re.compile(r"mask|past|cache|state|^[hc]\d?$", re.IGNORECASE)
_RATE = re.compile("sr|sampl(e|ing)_?rate", re.IGNORECASE)
_LENGTH = re.compile("(^|_)(len|lens|length|lengths)$", re.IGNORECASE)
_USUAL_RATE = 16000
# A shorter fixed axis holds features or settings, unless the user names the input.
_SHORTEST_WINDOW = 64


def _time_axis(slot: Slot, shortest: int) -> int | None:
    """The axis of the samples, if this can be a waveform."""
    if not (slot.is_float or slot.type == "int16"):
        return None
    match dims := (None, None) if slot.dims is None else slot.dims:
        case (_, _, 1):
            axis = 1
        case (_,) | (_, _) | (_, 1, _) | (_, None, None):
            axis = len(dims) - 1
        case _:
            return None
    return axis if (dims[axis] or shortest) >= shortest else None


def _takes_features(slot: Slot) -> bool:
    dims = slot.dims or ()
    return slot.is_float and len(dims) >= 3 and sum(size != 1 for size in dims[1:]) >= 2


def _read_mono(path: Path) -> tuple[Array, int]:
    import soundfile

    with path.open("rb") as file:
        try:
            channels, rate = soundfile.read(file, dtype="float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise UnreadableError(f"the sound cannot be decoded: {error.error_string}") from None
    return channels.mean(axis=1), rate


class Reader:
    def __init__(self, request: Request) -> None:
        self.request = request
        path = request.find("preprocessor_config.json", "preprocessor")
        config = read_config(path)
        if "sampling_rate" not in config:
            config = {}
        told = next((name for name in request.integers if _RATE.fullmatch(name)), None)
        usual = request.integers[told] if told else config.get("sampling_rate", _USUAL_RATE)
        [rate] = request.numbers("rate") or [Fraction(usual)]
        if rate <= 0 or rate.denominator != 1:
            raise RefusalError(
                f"the rate must be a whole number of Hz above 0, not {float(rate):g}"
            )
        self.rate = int(rate)
        self.source = f", as {path.name} says" if path and config else "; --rate changes that"
        self.source = f", as {told} says" if told else self.source
        self.source = "" if "rate" in request.options else self.source

        kind = config.get("feature_extractor_type", "")
        is_plain = kind in ("", "Wav2Vec2FeatureExtractor") and config.get("feature_size", 1) == 1
        self.extractor: Any = None
        self.normalizes = is_plain and config.get("do_normalize", bool(kind))
        shortest = 2 if request.name else _SHORTEST_WINDOW
        slots = [
            slot for slot in request.choices if request.name or not _UNLIKELY.search(slot.name)
        ]
        waves = {slot: at for slot in slots if (at := _time_axis(slot, shortest)) is not None}
        features = [slot for slot in slots if _takes_features(slot)]
        # A model may compute the spectrogram itself, whatever config lies beside it.
        if features and not is_plain:
            self._use_extractor(features[0], kind, config)
        elif waves:
            self.slot = max(waves, key=lambda slot: bool(_LIKELY.search(slot.name)))
            self.axis = waves[self.slot]
            self.window = self.slot.dims[self.axis] if self.slot.dims else None
            if len(waves) > 1:
                request.note(f"sound goes to {self.slot.name}; -i NAME=FILE picks another input")
        else:
            hint = "; a spectrogram needs --preprocessor" if features else ""
            raise UnreadableError(f"the model has no {request.noun} that takes sound{hint}")
        require("reading sound", "soundfile", "soxr")
        full_scale = Fraction(32768 if self.slot.type == "int16" else 1)
        self.scaling = Scaling(full_scale).with_flags(request, 1)

    def _use_extractor(self, slot: Slot, kind: str, config: dict[str, Any]) -> None:
        if not kind.endswith("FeatureExtractor"):
            raise RefusalError("the preprocessor config names no feature_extractor_type")
        self.slot = slot
        self.extractor = pretrained.processor(kind, config | {"sampling_rate": self.rate})
        # An extractor drops what exceeds its limit, which is in samples or in frames of 10 ms.
        limits = vars(self.extractor)
        self.window = (
            limits.get("n_samples")
            or limits.get("nb_max_samples")
            or (limits.get("max_length") or 0) * self.rate // 100
        )

    def read(self, path: Path) -> Answers:
        import soxr

        wave, rate = _read_mono(path)
        if rate != self.rate:
            wave = soxr.resample(wave, rate, self.rate)
        if not wave.size:
            raise UnreadableError("it holds no sound")
        self._describe()
        window = self.window or wave.size
        for start in range(0, wave.size, window):
            details: dict[str, Any] = {"rate": self.rate}
            if wave.size > window:
                details |= {"place": f"@{start / self.rate:.3f}s", "continues": start > 0}
            yield sample(self._arrays(wave[start : start + window]), **details)

    def _describe(self) -> None:
        steps = [f"sound in mono at {self.rate} Hz{self.source}"]
        if self.normalizes:
            steps.append("normalized to mean 0 and variance 1")
        if str(self.scaling) != "unscaled":
            steps.append(str(self.scaling))
        if self.window:
            steps.append(f"in windows of {self.window} samples, the last padded with zeros")
        if self.extractor:
            steps.append(f"through transformers' {type(self.extractor).__name__}")
        self.request.note(f"{self.slot.name}: {'; '.join(steps)}")

    def _arrays(self, wave: Array) -> dict[str, Array]:
        if self.normalizes:
            wave = (wave - wave.mean()) / np.sqrt(wave.var() + 1e-7)
        wave = self.scaling.apply(wave, self.slot)
        arrays = self._features(wave) if self.extractor else self._waveform(wave)
        for slot in self.request.open:
            if slot.is_integer and _RATE.fullmatch(slot.name):
                arrays[slot.name] = slot.single(self.rate)
        return arrays

    def _features(self, wave: Array) -> dict[str, Array]:
        results = self.extractor(wave, sampling_rate=self.rate, return_tensors="np")
        main = self.extractor.model_input_names[0]
        others = [slot for slot in self.request.open if slot.name in results.keys() - {main}]
        return {
            self.slot.name: self.slot.cast(results[main]),
            **{slot.name: slot.cast(results[slot.name]) for slot in others},
        }

    def _waveform(self, wave: Array) -> dict[str, Array]:
        if self.slot.type == "int16":
            wave = np.rint(wave).clip(-32768, 32767)
        padded = np.pad(wave, (0, (self.window or wave.size) - wave.size))
        rank = len(self.slot.dims) if self.slot.dims else 2
        shape = [-1 if axis == self.axis else 1 for axis in range(rank)]
        arrays = {self.slot.name: self.slot.cast(padded).reshape(shape)}
        for slot in self.request.open:
            if slot.is_integer and _LENGTH.search(slot.name):
                arrays[slot.name] = slot.single(wave.size)
            elif slot.name == "attention_mask":
                arrays[slot.name] = slot.cast(np.arange(padded.size) < wave.size)[None]
        return arrays
