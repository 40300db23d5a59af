"""Converts a model of the corpus with the usual tools, and settles what each result is worth."""

import contextlib
import json
import logging
import multiprocessing
import os
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization
from onnxruntime.transformers import float16

import oracle
from builder import scopes

SECONDS = 300
# A simplifier that moves an output by more than this has changed the model.
ROUNDING = 1e-3
# An error is relative to at least this, so that a score near zero has no large one.
LEAST_SCALE = 0.01


def _onnxslim(source, target, feeds):
    import onnxslim

    onnx.save(onnxslim.slim(str(source)), target)


def _onnxsim(source, target, feeds):
    import onnxsim

    onnx.save(onnxsim.simplify(str(source))[0], target)


def _float16(source, target, feeds):
    onnx.save(float16.convert_float_to_float16(onnx.load(source), keep_io_types=True), target)


def _dynamic(source, target, feeds):
    settings = {
        "weight_type": quantization.QuantType.QUInt8,
        "extra_options": {"EnableSubgraph": True},
    }
    try:
        quantization.quantize_dynamic(source, target, **settings)
    except ValueError:
        quantization.quantize_dynamic(_prepared(source, feeds), target, **settings)


def _prepared(source, feeds):
    """The step that the quantizers' manual recommends. It turns constants into weights."""
    quantization.quant_pre_process(source, "prepared.onnx", skip_symbolic_shape=True)
    model = onnx.load("prepared.onnx")
    # A file of IR version 3 lists its weights as inputs, and keeps those that were folded away.
    inputs = [each for each in model.graph.input if each.name in feeds[0]]
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, 4)
    onnx.save(model, "prepared.onnx")
    return "prepared.onnx"


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


def _static(source, target, feeds):
    quantization.quantize_static(_prepared(source, feeds), target, _Calibration(feeds))


def _int4(source, target, feeds):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(_prepared(source, feeds)), block_size=32)
    quantizer.process()
    onnx.save(quantizer.model.model, target)


EXACT = {"onnxslim": _onnxslim, "onnxsim": _onnxsim}
QUANTIZED = {"dynamic": _dynamic, "static": _static, "int4": _int4}
CONVERSIONS = EXACT | {"float16": _float16} | QUANTIZED
_QUANTIZED_OPERATORS = {"DequantizeLinear", "DynamicQuantizeLinear", "MatMulNBits"}


def _rms(values):
    return float(np.sqrt(np.mean(np.square(values)))) if values.size else 0.0


def _loss(expected, got):
    """RMS of the difference over RMS of the reference."""
    return _rms(got - expected) / max(_rms(expected), LEAST_SCALE)


def _worst_slice(expected, got):
    """The largest loss of a slice along any axis. One that became constant has lost all."""
    worst = 0.0
    for axis, count in enumerate(expected.shape):
        if 1 < count <= expected.size // 8:
            a, b = (np.moveaxis(each, axis, 0).reshape(count, -1) for each in (expected, got))
            scales = np.maximum(np.sqrt(np.mean(a * a, 1)), LEAST_SCALE)
            losses = np.sqrt(np.mean((a - b) ** 2, 1)) / scales
            losses[(np.ptp(b, axis=1) == 0) & (np.ptp(a, axis=1) > LEAST_SCALE)] = 1
            worst = max(worst, float(losses.max()))
    return worst


def losses(expected, got):
    """The largest loss of a whole output, and of a slice. Another shape is a total loss."""
    whole = part = 0.0
    for pair in zip(expected, got, strict=True):
        a, b = (np.asarray(each, np.float64) for each in pair)
        if a.shape != b.shape:
            return 1.0, 1.0
        finite = np.isfinite(a)
        if not np.isfinite(b[finite]).all():
            raise FloatingPointError("an output is not finite")
        a, b = np.where(finite, a, 0), np.where(finite, b, 0)
        whole, part = max(whole, _loss(a, b)), max(part, _worst_slice(a, b))
    return whole, max(whole, part)


def _settle(name, target, feeds, expected):
    try:
        session = oracle.session(target)
        measured = [
            losses(a, session.run(None, feed)) for feed, a in zip(feeds, expected, strict=True)
        ]
    except Exception as error:
        return {"state": "broken", "why": str(error)[:300]}
    loss, slice_loss = np.max(measured, axis=0)
    if name in EXACT and loss > ROUNDING:
        return {"state": "broken", "why": f"the outputs differ by {loss:.2g}"}
    return {"state": "sound", "loss": loss, "slice_loss": slice_loss}


def _convert(name, source, target, feeds, expected):
    """Runs in a child, as the tools print, write into the current folder and may crash."""
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    logging.disable()
    try:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            Path("model.onnx").write_bytes(source.read_bytes())
            CONVERSIONS[name](Path("model.onnx"), target, feeds)
        operators = {node.op_type for scope in scopes(onnx.load(target)) for node in scope.node}
        if name in QUANTIZED and not operators & _QUANTIZED_OPERATORS:
            raise ValueError("nothing was quantized")
    except ImportError:
        return
    except Exception as error:
        target.unlink(missing_ok=True)
        truth = {"state": "absent", "why": f"{type(error).__name__}: {error}"[:300]}
    else:
        truth = _settle(name, target, feeds, expected)
    target.with_suffix(".json").write_text(json.dumps(truth))


def truths(model, folder, names=tuple(CONVERSIONS)):
    """Each conversion's `state`: sound, with its `loss`; broken; or absent, if the tool made none.

    What is not yet in the model's folder is made, as NAME.onnx with its truth in NAME.json.
    """
    source = folder / "model.onnx"
    missing = [name for name in names if not (folder / f"{name}.json").exists()]
    if missing:
        feeds, session = model.typical_feeds(), oracle.session(source)
        expected = [session.run(None, feed) for feed in feeds]
        np.savez(folder / "typical.npz", **feeds[0])
    for name in missing:
        target = folder / f"{name}.onnx"
        child = multiprocessing.get_context("fork").Process(
            target=_convert, args=(name, source, target, feeds, expected)
        )
        child.start()
        child.join(SECONDS)
        child.kill()
        if child.exitcode != 0:
            truth = {"state": "absent", "why": "the tool crashed or did not end"}
            target.with_suffix(".json").write_text(json.dumps(truth))
        elif not target.with_suffix(".json").exists():
            raise SystemExit(
                f"the tool for {name} is not on the path; `make bench-corpus` installs it"
            )
    return {name: json.loads((folder / f"{name}.json").read_text()) for name in names}
