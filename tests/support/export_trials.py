"""Exports a small module in several ways, and judges each result without onnxray.

The judge is plain ONNX Runtime and NumPy, against eager PyTorch.
"""

import contextlib
import copy
import dataclasses
import inspect
import io
import logging
import re
import warnings
from unittest import mock

import numpy as np
import onnxruntime
import torch
from torch.utils import _pytree as pytree

import onnxray


class Case(torch.nn.Module):
    """A module with the calls to try it on.

    ``shapes`` has a string for each input tensor, with a word for each axis: the name of a dynamic
    dimension, or ``_``. An element may be off by ``tolerance`` times its size plus the typical one.
    """

    shapes = ("n _",)
    tolerance = 1e-3

    def calls(self):
        """Tuples of arguments or dictionaries of keywords. The first is the example."""
        return [(torch.randn(rows, 4),) for rows in (3, 1, 2, 9)]


@dataclasses.dataclass(frozen=True)
class Outcome:
    """What the exporter said, and what is wrong with its result.

    ``warning`` is to_onnx's, that something is unchecked.
    """

    refusal: str = ""
    has_result: bool = True
    warning: str = ""
    difference: str = ""
    stops: bool = False

    @property
    def verdict(self):
        return "refused" if self.refusal else "wrong" if self.difference else "right"


def cases_in(module):
    """The module's cases by name, in the order in which they are written."""
    return {
        re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower(): kind
        for name, kind in vars(module).items()
        if inspect.isclass(kind) and issubclass(kind, Case) and "forward" in vars(kind)
    }


def _split(call):
    call = copy.deepcopy(call)
    return ((), call) if isinstance(call, dict) else (call, {})


def _tensors(value):
    return [leaf for leaf in pytree.tree_leaves(value) if torch.is_tensor(leaf)]


def _axes(model, call):
    """The names of the dynamic axes, by the identity of each tensor."""
    return {
        id(tensor): {axis: word for axis, word in enumerate(words.split()) if word != "_"}
        for tensor, words in zip(_tensors(call), model.shapes, strict=True)
    }


def _torch_shapes(model, args, kwargs):
    axes, shapes = _axes(model, (args, kwargs)), torch.export.ShapesCollection()
    for tensor in _tensors((args, kwargs)):
        shapes[tensor] = dict.fromkeys(axes[id(tensor)], torch.export.Dim.DYNAMIC)
    return shapes.dynamic_shapes(model, args, kwargs)


def _file_runner(path, flatten=_tensors):
    """``flatten`` gives a call's values in order. An input named by a number takes that one."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1

    def run(*args, **kwargs):
        session, values = onnxruntime.InferenceSession(path, options), flatten((args, kwargs))
        feeds = {}
        for position, each in enumerate(session.get_inputs()):
            numbered = re.fullmatch(r"value_(\d+)", each.name)
            feeds[each.name] = np.asarray(values[int(numbered[1]) if numbered else position])
        return session.run(None, feeds)

    return run


def _export_program(model, args, kwargs, path, strict=False):
    shapes = _torch_shapes(model, args, kwargs)
    return torch.export.export(model, args, kwargs, dynamic_shapes=shapes, strict=strict).module()


def _export_strictly(model, args, kwargs, path):
    torch.compiler.reset()
    return _export_program(model, args, kwargs, path, strict=True)


def _export_with_dynamo(model, args, kwargs, path):
    shapes = _torch_shapes(model, args, kwargs)
    torch.onnx.export(model, args, path, kwargs=kwargs, dynamic_shapes=shapes, verbose=False)
    return _file_runner(path)


def _export_by_tracing(model, args, kwargs, path):
    def flatten(call):
        bound = inspect.signature(model.forward).bind(*call[0], **call[1])
        bound.apply_defaults()
        values = pytree.tree_leaves(list(bound.arguments.values()))
        return [each for each in values if isinstance(each, (torch.Tensor, int, float))]

    axes = _axes(model, (args, kwargs))
    named = {f"value_{index}": each for index, each in enumerate(flatten((args, kwargs)))}
    torch.onnx.export(
        model,
        args,
        path,
        kwargs=kwargs,
        dynamo=False,
        input_names=list(named),
        dynamic_axes={name: axes.get(id(each), {}) for name, each in named.items()},
    )
    return _file_runner(path, flatten)


def _export_with_onnxray(model, args, kwargs, path):
    axes = _axes(model, (args, kwargs))
    shapes = pytree.tree_map(lambda leaf: axes.get(id(leaf)), kwargs or args)
    onnxray.to_onnx(model, args, kwargs, dynamic_shapes=shapes, filename=path)
    return _file_runner(path)


EXPORTERS = {
    "torch.export": _export_program,
    "strict": _export_strictly,
    "dynamo": _export_with_dynamo,
    "TorchScript": _export_by_tracing,
    "to_onnx": _export_with_onnxray,
}


def _arrays(result):
    leaves = [leaf for leaf in pytree.tree_leaves(result) if leaf is not None]
    return [np.array(leaf.detach().numpy() if torch.is_tensor(leaf) else leaf) for leaf in leaves]


def difference_of(expected, got, tolerance):
    """Says how two lists of arrays differ, or returns an empty string."""
    if len(expected) != len(got):
        return f"{len(got)} outputs for {len(expected)}"
    for want, have in zip(expected, got, strict=True):
        if want.shape != have.shape:
            return f"shape {list(have.shape)} for {list(want.shape)}"
        if (want.dtype.kind == "f") != (have.dtype.kind == "f"):
            return f"type {have.dtype} for {want.dtype}"
        share = tolerance if want.dtype.kind == "f" else 0
        want, have = want.astype(np.float64), have.astype(np.float64)
        finite = np.abs(want[np.isfinite(want)])
        typical = finite.mean() if finite.any() else 1
        if not np.allclose(have, want, rtol=share, atol=share * typical, equal_nan=True):
            return f"off by {np.abs(have - want).max():.2g}"
    return ""


def _first_line(error):
    """Of the innermost cause, since torch.onnx.export wraps each in the same words."""
    while error.__cause__ and not isinstance(error, onnxray.Error):
        error = error.__cause__
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _judge(run, calls, expected, tolerance):
    """Wrong numbers count before a stop, since nothing tells of them."""
    outcome = Outcome()
    for call, want in zip(calls, expected, strict=True):
        args, kwargs = _split(call)
        where = "at " + " ".join(str(list(each.shape)) for each in _tensors(call))
        try:
            got = _arrays(run(*args, **kwargs))
        except Exception as error:
            outcome = Outcome(difference=f"stops {where}: {_first_line(error)}", stops=True)
            continue
        if difference := difference_of(want, got, tolerance):
            return Outcome(difference=f"{difference} {where}")
    return outcome


@contextlib.contextmanager
def _quietly():
    """Yields the warnings, and drops all else that exporters print."""
    logging.disable(logging.CRITICAL)
    try:
        with (
            warnings.catch_warnings(record=True, action="always") as caught,
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(io.StringIO()),
            mock.patch.object(torch._C, "_jit_onnx_log"),
        ):
            yield caught
    finally:
        logging.disable(logging.NOTSET)


def _eager_results(model, calls):
    """Calls one copy in turn, so that a module's state counts."""
    model, results = copy.deepcopy(model), []
    # With gradients on, nn.TransformerEncoder takes the path that exporters see.
    with torch.enable_grad():
        for args, kwargs in map(_split, calls):
            results.append(_arrays(model(*args, **kwargs)))
    return results


def try_export(kind, exporter, folder):
    """A file that to_onnx writes and then rejects is judged too."""
    torch.manual_seed(0)
    model, path = kind().eval(), folder / "model.onnx"
    calls, refusal = model.calls(), ""
    path.unlink(missing_ok=True)
    with _quietly() as caught:
        expected = _eager_results(model, calls)
        try:
            run = EXPORTERS[exporter](model, *_split(calls[0]), path)
        except Exception as error:
            run, refusal = _file_runner(path), _first_line(error).replace(str(path), "the file")
            if not (isinstance(error, onnxray.Error) and path.exists()):
                return Outcome(refusal, has_result=False)
        outcome = _judge(run, calls, expected, model.tolerance)
    said = (_first_line(each.message).replace(str(path), "the file") for each in caught)
    warning = next((each for each in said if "unchecked" in each), "")
    return dataclasses.replace(outcome, refusal=refusal, warning=warning)
