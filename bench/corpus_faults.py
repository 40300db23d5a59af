"""Plants faults in a model of the corpus, and keeps those that ONNX Runtime confirms on disk."""

import functools
import json
import zlib

import numpy as np
import onnx

import hidden_faults
import quantized_defects
from corpus_conversions import QUANTIZED
from corpus_inputs import TYPICAL


def _planting(planters):
    return {
        kind: lambda subject, seed, planter=planter: hidden_faults.plant(subject, planter, seed)
        for kind, planter in planters.items()
    }


HIDDEN = _planting(hidden_faults.PLANTERS) | {"interface_narrowed": hidden_faults.narrow_interface}
# These have a place in nearly every model. Planted in both copies, they would drown the others.
_COMMON = {
    "clamp_added",
    "floor_added",
    "interface_narrowed",
    "length_cut",
    "peak_divided",
    "quiet_gated",
    "shape_frozen",
    "zero_as_missing",
}
DEFECTS = _planting(quantized_defects.PLANTERS)


def _seed(model, name):
    return zlib.crc32(f"{model.name} {name}".encode()) >> 8


def _cases(model, folder, base, kinds, feeds):
    """One case of each kind that has a place in the file `base`.

    BASE.KIND.onnx is the faulty model, and BASE.KIND.npz an input that shows the fault. BASE.json
    has the planted tensors of each kind that was tried. Remove it to plant again.
    """
    folder.mkdir(exist_ok=True)
    source, index = folder.parent / f"{base}.onnx", folder / f"{base}.json"
    known = json.loads(index.read_text()) if index.exists() else {}
    subject = functools.cache(lambda: hidden_faults.Subject(onnx.load(source), *feeds()))
    for kind, plant in kinds.items():
        path = folder / f"{base}.{kind}.onnx"
        if kind not in known:
            planted = plant(subject(), _seed(model, path.name))
            if planted:
                onnx.save(planted[0], path)
                np.savez(path.with_suffix(".npz"), **planted[2])
            known[kind] = planted and planted[1]
            index.write_text(json.dumps(known))
        if known[kind]:
            yield {"kind": kind, "base": source, "path": path, "planted": known[kind]}


def _is_sound(truths, name):
    return truths[name]["state"] == "sound"


def hidden_cases(model, folder, truths):
    """Faults in the model itself, and in onnxslim's copy, where other nodes differ too."""
    bases = ("model", "onnxslim") if _is_sound(truths, "onnxslim") else ("model",)
    for base in bases:
        kinds = {
            kind: plant
            for kind, plant in HIDDEN.items()
            if kind not in _COMMON or base == bases[_seed(model, kind) % len(bases)]
        }
        yield from _cases(
            model,
            folder / "planted",
            base,
            kinds,
            lambda: (model.gaussian_feeds(), model.valid_feeds()),
        )


def defect_cases(model, folder, truths):
    for base in QUANTIZED:
        if _is_sound(truths, base):
            yield from _cases(
                model, folder / "defects", base, DEFECTS, lambda: ([], [model.feed(TYPICAL, 1)])
            )
