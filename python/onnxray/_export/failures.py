"""An export failure in a few lines: the user's line, the cause and, where we know it, the fix."""

import contextlib
import dataclasses
import os
import re
import sys
import traceback
from pathlib import Path
from typing import Any, NamedTuple

from .._native import Error

_TRACEBACK_VARIABLE = "ONNXRAY_TRACEBACK"
# Some of torch's messages hold a whole graph; this is about three lines of a terminal.
_LONGEST_CAUSE = 300
# Frames of these are never the model's code.
_MACHINERY = ("onnx", "onnx_ir", "onnxray", "onnxscript", "sympy", "torch", "typing_extensions")
_RECORDED_FRAME = re.compile(r'File "([^"]+)", line (\d+), in (\S+)')
_PATCHES = "export under onnxray.torch_export_patches(patch_transformers=True)"
_TORCH_PATCHES = "export under onnxray.torch_export_patches(patch_torch=True)"


@dataclasses.dataclass(frozen=True)
class Diagnosis:
    """Why an export failed. ``text`` has the ``cause``, the lines at fault and the fix."""

    cause: str
    text: str
    # The line at fault, as "file.py:12".
    source: str | None = None
    rewrite_may_help: bool = False


class ExportError(Error):
    """A model could not be exported. ``details`` holds all that torch said, traceback included."""

    details = ""
    diagnosis: Diagnosis | None = None


class _Known(NamedTuple):
    """``message`` and ``code`` are searched in the exception and in the file and line at fault."""

    message: str
    cause: str
    fix: str
    code: str = ""
    rewrite_may_help: bool = False


_FROZEN = "use example sizes above 1, and torch_export_patches; stop_if_static=1 finds the line"
_DATA = r"GuardOnDataDependentSymNode|[Dd]ata[- ]dependent"
# The first match wins. A cause may use the groups of its pattern.
_KNOWN = (
    _Known(_DATA, "RoPE picks its frequencies by the positions' values", _PATCHES, "rope_utils"),
    _Known(
        _DATA,
        "the number of iterations depends on a tensor's values",
        "export under onnxray.torch_export_rewrite([model]), or use onnxray.simple_loop_for",
        r"\b(for|while)\b",
        rewrite_may_help=True,
    ),
    _Known(
        _DATA,
        "a branch depends on a tensor's values, which export cannot see",
        "export under onnxray.torch_export_rewrite([model]), or use torch.where or torch.cond",
        r"\b(if|elif)\b",
        rewrite_may_help=True,
    ),
    _Known(
        _DATA,
        "an assertion depends on a tensor's values, which export cannot see",
        "remove it, or write torch._check(condition.item())",
        r"\bassert\b",
    ),
    _Known(
        _DATA,
        "a tensor's value becomes a Python number, which export cannot see",
        "keep it a tensor, or call .item() with no int(), float() or bool() around it",
        r"\b(int|float|bool)\(",
    ),
    _Known(
        _DATA,
        "export must decide something that depends on a tensor's values",
        "state what always holds with torch._check(...) before this line",
    ),
    _Known(
        r"\.numpy\(\) is not supported|Cannot access data pointer",
        "the tensor leaves PyTorch, and has no values during export",
        "use torch operators, or swap the function with onnxray.EagerDirectReplacementWithOnnx",
    ),
    _Known(
        r"Cannot view a tensor with shape",
        "an operator's strides changed when it was decomposed",
        _TORCH_PATCHES + ", or clone() the tensor",
    ),
    _Known(r"'is_causal' must be bool", "attention branches on the query's length", _PATCHES),
    _Known(r"No ONNX function.*grouped_mm", "the experts' kernel has no ONNX form", _PATCHES),
    _Known(r"No ONNX function.*_is_all_true", "a check on values has no ONNX form", _TORCH_PATCHES),
    _Known(
        r"No ONNX function found for <\w+\(op='([^']+)'.*complex-valued",
        r"\1 has no ONNX translation for complex numbers",
        "apply it to torch.view_as_real(x)",
    ),
    _Known(
        r"No ONNX function found for <\w+\(op='([^']+)'",
        r"\1 has no ONNX translation",
        "use other operators, or give it one with onnxray.EagerDirectReplacementWithOnnx",
    ),
    _Known(
        r"(?:[Ff]ound|type) <class '[\w.]*?(\w*Cache)'>",
        r"export cannot look inside a \1",
        "call onnxray.register_flattening_functions() first",
    ),
    _Known(
        r"[Ff]ound <class '([\w.<>]+)'> in output|Unsupported input type <class '([\w.<>]+)'>",
        r"export cannot look inside a \1\2",
        "use tensors, tuples, lists and dicts, or call torch.export.register_dataclass on it",
    ),
    _Known(
        r"[Yy]ou marked (\S+) as dynamic but your code specialized it to be a constant \((\d+)\)",
        r"the dynamic dimension \1 froze at \2",
        _FROZEN,
    ),
    _Known(
        r"dim hint Dim.DYNAMIC.*static shape of (\d+) for dimension (\S+)\.(?:\s|$)",
        r"the dynamic dimension \2 froze at \1",
        _FROZEN,
    ),
    _Known(
        r"Constraints violated[^\n]*\n\s*- ([^\n]+)",
        r"\1",
        "narrow the dimension's range, or declare it torch.export.Dim.DYNAMIC",
    ),
    _Known(
        r"structure of `inputs` and `dynamic_shapes`|`dynamic_shapes` is specified as a dict",
        "dynamic_shapes is not nested like the inputs",
        "start from onnxray.all_dynamic_shapes_from_inputs(inputs)",
    ),
)


def _chain(error: BaseException) -> list[BaseException]:
    """The error and those behind it, outermost first."""
    chain = [error]
    while (cause := chain[-1].__cause__) is not None and cause not in chain:
        chain.append(cause)
    return chain


def _inside(frame: traceback.FrameSummary, *packages: str) -> bool:
    files = (getattr(sys.modules.get(name), "__file__", None) for name in packages)
    roots = (file.removesuffix("__init__.py") for file in files if file)
    return frame.filename.startswith(tuple(roots))


def _is_machinery(frame: traceback.FrameSummary) -> bool:
    return (
        _inside(frame, *_MACHINERY)
        or frame.filename == contextlib.__file__
        or frame.filename.startswith(("<eval_with_key", "<frozen", "<lambda"))
        or (frame.filename, frame.name) == ("<string>", "<lambda>")
    )


def _is_installed(frame: traceback.FrameSummary) -> bool:
    return _inside(frame, "transformers") or "site-packages" in Path(frame.filename).parts


def _recorded_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """The frames that export recorded for the node that was being translated."""
    text = ""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        for name in ("n", "node"):
            text = getattr(frame.f_locals.get(name), "stack_trace", None) or text
    found = _RECORDED_FRAME.findall(text)
    return [traceback.FrameSummary(file, int(line), name) for file, line, name in found]


def _model_frames(chain: list[BaseException]) -> list[traceback.FrameSummary]:
    for error in reversed(chain):
        frames = list(traceback.extract_tb(error.__traceback__))
        # What comes before torch's first frame called the export, and is not the model.
        start = next((i for i, frame in enumerate(frames) if _inside(frame, "torch")), 0)
        for found in (frames[start:], getattr(error, "real_stack", None), _recorded_frames(error)):
            if own := [frame for frame in found or () if not _is_machinery(frame)]:
                return own
    return []


def _place(label: str, frame: traceback.FrameSummary) -> list[str]:
    path = Path(frame.filename)
    with contextlib.suppress(ValueError):
        path = path.relative_to(Path.cwd())
    name = str(path).rpartition(f"site-packages{os.sep}")[2]
    source = [f"           {frame.line}"] if frame.line else []
    return [f"  {label:6} {name}:{frame.lineno}, in {frame.name}", *source]


def _find_cause(chain: list[BaseException], code: str) -> tuple[str, _Known | None]:
    for error in reversed(chain):
        text = f"{type(error).__name__}: {error}"
        for known in _KNOWN:
            if (match := re.search(known.message, text)) and re.search(known.code, code):
                return match.expand(known.cause), known
    lines = [line.strip() for line in str(chain[-1]).strip().splitlines()] or [""]
    opening = " ".join(lines[: 2 if lines[0].endswith(":") else 1])
    return f"{type(chain[-1]).__name__}: {opening}".removesuffix(": "), None


def diagnose(error: BaseException) -> Diagnosis:
    if isinstance(error, ExportError) and error.diagnosis:
        return error.diagnosis
    if isinstance(error, Error):
        return Diagnosis(str(error).partition("\n")[0], str(error))
    chain = _chain(error)
    frames = _model_frames(chain)
    code = f"{Path(frames[-1].filename).name} {frames[-1].line}" if frames else ""
    cause, known = _find_cause(chain, code)
    if len(cause) > _LONGEST_CAUSE:
        cause = cause[:_LONGEST_CAUSE] + "..."
    lines = [f"export failed: {cause}"]
    if frames:
        lines += _place("at", frames[-1])
        callers = [frame for frame in frames if not _is_installed(frame)]
        if callers and callers[-1] is not frames[-1]:
            lines += _place("from", callers[-1])
    if known:
        lines.append(f"  fix    {known.fix}")
    source = f"{Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else None
    return Diagnosis(cause, "\n".join(lines), source, bool(known and known.rewrite_may_help))


class _HeldOutput:
    """Holds back stderr. After its release it writes through, since a log handler may keep it."""

    def __init__(self) -> None:
        self.stderr = sys.stderr
        self.text: list[str] | None = []

    def write(self, text: str) -> int:
        if self.text is None:
            return self.stderr.write(text)
        self.text.append(text)
        return len(text)

    def release(self) -> str:
        text, self.text = "".join(self.text or ()), None
        sys.stderr = self.stderr
        return text

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stderr, name)


class explained:  # noqa: N801 - used like a function
    """Turns a failure inside into a short :class:`ExportError`.

    With ``verbose``, or ``ONNXRAY_TRACEBACK=1``, torch's own output and traceback are kept too.
    """

    def __init__(self, verbose: int = 0) -> None:
        self._full = bool(verbose) or os.environ.get(_TRACEBACK_VARIABLE, "0") not in ("", "0")

    def __enter__(self) -> None:
        # Before it raises, torch prints the whole graph traced so far.
        self._output = _HeldOutput()
        if not self._full:
            sys.stderr = self._output

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        output = self._output.release()
        if not isinstance(error, Exception):
            sys.stderr.write(output)
            return
        ours = next((each for each in _chain(error) if isinstance(each, Error)), None)
        if ours is error and (self._full or isinstance(error, ExportError)):
            return
        if ours is not None and not self._full:
            raise ours.with_traceback(None) from None
        hint = f"\n  (verbose=1 or {_TRACEBACK_VARIABLE}=1 shows the full traceback)"
        diagnosis = diagnose(ours or error)
        failure = ExportError(diagnosis.text if ours or self._full else diagnosis.text + hint)
        failure.diagnosis = diagnosis
        failure.details = output + "".join(traceback.format_exception(error))
        raise failure from (error if self._full else None)
