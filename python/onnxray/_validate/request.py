"""What the user asked for, checked as far as is possible without loading a library."""

import dataclasses
import difflib
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from .._native import Error
from .tasks import TASKS

EXPORTERS = (
    "onnx-dynamo",
    "onnx-script",
    "export-nostrict",
    "export-strict",
    "modelbuilder",
    "custom",
)
OPTIMIZATIONS = ("ir", "none", "os_ort", "slim", "default", "default+onnxruntime")
RUNTIMES = ("onnxruntime", "torch", "ref", "orteval", "orteval10")
QUANTIZATIONS = {"int8": 8, "int4": 4}
DTYPES = ("float32", "float16", "bfloat16", "float64")
SIZE_OPTIONS = ("batch_size", "sequence_length", "sequence_length2", "image_height", "image_width")
# All but the static one stand for the cache that the model makes for itself.
_CACHES = ("DynamicCache", "SlidingWindowCache", "HybridCache", "StaticCache")
_PATCH_OPTIONS = (
    "patch",
    "patch_torch",
    "patch_transformers",
    "patch_diffusers",
    "patch_sympy",
    "catch_constraints",
    "skip",
)


def unknown(what: str, name: object, known: Collection[str]) -> Error:
    close = difflib.get_close_matches(str(name), known, n=1)
    advice = f"did you mean {close[0]}?" if close else f"there are {', '.join(known)}"
    return Error(f"there is no {what} {name!r}; {advice}")


def listed(options: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={value}" for key, value in options.items())


def _require(what: str, name: object, known: Collection[str]) -> None:
    if name is not None and name not in known:
        raise unknown(what, name, known)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    """Which model to build, and with what inputs."""

    model_id: str
    task: str | None = None
    subfolder: str | None = None
    trained: bool = False
    full_size: bool = False
    trust_remote_code: bool = False
    prefer_cache: bool = False
    model_options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    input_options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    # The user's own calls: paths of files, or dictionaries of arguments.
    inputs: Sequence[Any] = ()
    drop: Collection[str] = ()
    increment: int = 1
    dtype: str = "float32"
    device: str = "cpu"
    seed: int = 0

    def __post_init__(self) -> None:
        _require("task", self.task, TASKS)
        _require("--dtype", self.dtype, DTYPES)
        for name, value in self.input_options.items():
            _require("--iop", name, (*SIZE_OPTIONS, "cls_cache"))
            if name == "cls_cache":
                _require("cache class", value, _CACHES)
            elif type(value) is not int or value < 1:
                raise Error(f"--iop {name} takes a whole number from 1, not {value!r}")
        for source in self.inputs:
            if not isinstance(source, Mapping | str | os.PathLike):
                raise Error(f"inputs takes files or dictionaries, not a {type(source).__name__}")
            if not isinstance(source, Mapping) and not os.path.isfile(source):
                raise Error(f"{source}: no such file; -i takes a .pt or .npz file")
        if self.inputs and self.input_options:
            raise Error("--iop sets the sizes of inputs that validate makes, so not with -i")
        if min(self.increment, self.seed) < 0:
            raise Error("--inputs2 and --seed take a whole number from 0")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Request:
    """What to do with the model. A ``rewrite`` of None rewrites only if export fails without."""

    recipe: Recipe
    exporter: str | None = "onnx-dynamo"
    exporter_options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    optimization: str | None = None
    opset: int | None = None
    patches: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    rewrite: bool | None = None
    stop_if_static: int = 0
    output_names: Collection[str] = ()
    fusions: str | None = None
    standard_ops: bool = False
    quantization: str | None = None
    # Files on which to compare a quantized model's next tokens.
    data: Sequence[str] = ()
    run: bool = True
    runtime: str = "onnxruntime"
    runtime_options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    runtime_logs: bool = False
    repeat: int = 1
    warmup: int = 0
    tolerated_sets: Collection[str] = ()
    folder: str | None = None
    program_file: str | None = None
    quiet: bool = False
    verbose: int = 0

    def __post_init__(self) -> None:
        _require("exporter", self.exporter, EXPORTERS)
        _require("optimization", self.optimization, OPTIMIZATIONS)
        if self.runtime_options and not self.engine:
            raise Error(f"--runtime {self.runtime} takes no --runtime-option")
        for name in self.patches:
            _require("--patch setting", name, _PATCH_OPTIONS)
        if self.repeat < 1 or self.warmup < 0:
            raise Error("--repeat takes a whole number from 1, and --warmup one from 0")
        if self.program_file and self.exporter not in ("onnx-dynamo", *EXPORTERS[2:4]):
            raise Error(f"--save-ep needs an exported program, and {self.exporter} makes none")
        if (self.fusions or self.optimization) and str(self.exporter).startswith("export-"):
            raise Error(f"{self.exporter} writes no ONNX file for --opt or --ortfusiontype")
        self._check_quantization()

    def _check_quantization(self) -> None:
        _require("--quantize", self.quantization, QUANTIZATIONS)
        if self.data and not self.quantization:
            raise Error("--data is what --quantize is measured on; -i gives inputs for the export")
        if missing := [path for path in self.data if not os.path.isfile(path)]:
            raise Error(f"{missing[0]}: no such file")
        if self.quantization and not self.recipe.trained:
            raise Error("--quantize needs --trained, since random weights show nothing of the loss")
        if self.quantization and not (self.run and self.exporter in ("onnx-dynamo", "onnx-script")):
            raise Error("--quantize needs a file of onnx-dynamo or onnx-script, and no --no-run")

    @property
    def engine(self) -> dict[str, Any]:
        """The keywords that name the runtime, if it is none of RUNTIMES; otherwise empty."""
        keywords = {"runtime": self.runtime, "runtime_options": self.runtime_options}
        return {} if self.runtime in RUNTIMES else keywords

    @property
    def fuses(self) -> bool:
        """The fusions are written for one exporter's graphs, and for ONNX Runtime."""
        is_usual = self.exporter == "onnx-dynamo" and self.runtime == "onnxruntime"
        return is_usual and not (self.standard_ops or self.fusions or self.optimization == "none")
