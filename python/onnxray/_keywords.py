"""Each job's keywords, for type checkers. python/write_keywords.py writes this: do not edit it."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Literal, TypedDict


class CheckOptions(TypedDict, total=False):
    dims: Mapping[str, int | Sequence[int]] | None
    seed: int | None
    probes: int | None
    repro: str | PathLike[str] | None
    memory: int | str | None
    runtime: str | None
    runtime_options: Mapping[str, str | float] | str | None
    provider: str | None
    provider_options: Mapping[str, str | float] | str | None
    provider_lib: str | PathLike[str] | Sequence[str | PathLike[str]] | None
    threads: int | None
    timeout: float | str | None
    ort_lib: str | PathLike[str] | None
    custom_ops: str | PathLike[str] | Sequence[str | PathLike[str]] | None
    tokenizer: str | PathLike[str] | None
    preprocessor: str | PathLike[str] | None
    scale: float | str | Sequence[float] | None
    mean: float | str | Sequence[float] | None
    std: float | str | Sequence[float] | None
    channels: Literal["rgb", "bgr"] | None
    rate: float | str | Sequence[float] | None
    python: str | PathLike[str] | None


class SbsOptions(TypedDict, total=False):
    dims: Mapping[str, int | Sequence[int]] | None
    seed: int | None
    probes: int | None
    repro: str | PathLike[str] | None
    memory: int | str | None
    max_error: float | str | None
    bounds: Mapping[str, str | float] | str | None
    read_as: Mapping[str, str | float] | str | None
    threshold: float | str | None
    atol: float | None
    rtol: float | None
    runtime: str | None
    rounding: Literal["declared", "none"] | None
    fallback: Literal["onnxruntime", "none"] | None
    optimize: Literal["none", "basic", "extended", "all"] | None
    reference_runtime: Literal["onnxruntime", "ref"] | None
    reference_optimize: Literal["none", "basic", "extended", "all"] | None
    reference_provider: str | None
    reference_ort_lib: str | PathLike[str] | None
    runtime_options: Mapping[str, str | float] | str | None
    provider: str | None
    provider_options: Mapping[str, str | float] | str | None
    provider_lib: str | PathLike[str] | Sequence[str | PathLike[str]] | None
    threads: int | None
    timeout: float | str | None
    ort_lib: str | PathLike[str] | None
    custom_ops: str | PathLike[str] | Sequence[str | PathLike[str]] | None
    tokenizer: str | PathLike[str] | None
    preprocessor: str | PathLike[str] | None
    scale: float | str | Sequence[float] | None
    mean: float | str | Sequence[float] | None
    std: float | str | Sequence[float] | None
    channels: Literal["rgb", "bgr"] | None
    rate: float | str | Sequence[float] | None
    python: str | PathLike[str] | None


class FixOptions(TypedDict, total=False):
    dims: Mapping[str, int | Sequence[int]] | None
    seed: int | None
    probes: int | None
    max_error: float | str | None
    memory: int | str | None
    runtime: str | None
    runtime_options: Mapping[str, str | float] | str | None
    provider: str | None
    provider_options: Mapping[str, str | float] | str | None
    provider_lib: str | PathLike[str] | Sequence[str | PathLike[str]] | None
    threads: int | None
    timeout: float | str | None
    ort_lib: str | PathLike[str] | None
    custom_ops: str | PathLike[str] | Sequence[str | PathLike[str]] | None
    tokenizer: str | PathLike[str] | None
    preprocessor: str | PathLike[str] | None
    scale: float | str | Sequence[float] | None
    mean: float | str | Sequence[float] | None
    std: float | str | Sequence[float] | None
    channels: Literal["rgb", "bgr"] | None
    rate: float | str | Sequence[float] | None
    python: str | PathLike[str] | None


class ProfileOptions(TypedDict, total=False):
    dims: Mapping[str, int | Sequence[int]] | None
    seed: int | None
    warmup: int | None
    repeat: int | None
    top: int | None
    trace: str | PathLike[str] | None
    runtime: str | None
    runtime_options: Mapping[str, str | float] | str | None
    provider: str | None
    provider_options: Mapping[str, str | float] | str | None
    provider_lib: str | PathLike[str] | Sequence[str | PathLike[str]] | None
    threads: int | None
    timeout: float | str | None
    ort_lib: str | PathLike[str] | None
    custom_ops: str | PathLike[str] | Sequence[str | PathLike[str]] | None
    tokenizer: str | PathLike[str] | None
    preprocessor: str | PathLike[str] | None
    scale: float | str | Sequence[float] | None
    mean: float | str | Sequence[float] | None
    std: float | str | Sequence[float] | None
    channels: Literal["rgb", "bgr"] | None
    rate: float | str | Sequence[float] | None
    python: str | PathLike[str] | None


class PrecisionOptions(TypedDict, total=False):
    to: Literal["float16", "bfloat16"] | None
    top: int | None
    max_error: float | str | None
    bounds: Mapping[str, str | float] | str | None
    read_as: Mapping[str, str | float] | str | None
    threshold: float | str | None
    dims: Mapping[str, int | Sequence[int]] | None
    seed: int | None
    probes: int | None
    memory: int | str | None
    runtime_options: Mapping[str, str | float] | str | None
    provider: str | None
    provider_options: Mapping[str, str | float] | str | None
    provider_lib: str | PathLike[str] | Sequence[str | PathLike[str]] | None
    threads: int | None
    timeout: float | str | None
    ort_lib: str | PathLike[str] | None
    custom_ops: str | PathLike[str] | Sequence[str | PathLike[str]] | None
    tokenizer: str | PathLike[str] | None
    preprocessor: str | PathLike[str] | None
    scale: float | str | Sequence[float] | None
    mean: float | str | Sequence[float] | None
    std: float | str | Sequence[float] | None
    channels: Literal["rgb", "bgr"] | None
    rate: float | str | Sequence[float] | None
    python: str | PathLike[str] | None


class RunOptions(TypedDict, total=False):
    dims: Mapping[str, int | Sequence[int]] | None
    seed: int | None
    tensors: str | Sequence[str] | None
    runtime: str | None
    rounding: Literal["declared", "none"] | None
    fallback: Literal["onnxruntime", "none"] | None
    runtime_options: Mapping[str, str | float] | str | None
    provider: str | None
    provider_options: Mapping[str, str | float] | str | None
    provider_lib: str | PathLike[str] | Sequence[str | PathLike[str]] | None
    threads: int | None
    timeout: float | str | None
    ort_lib: str | PathLike[str] | None
    custom_ops: str | PathLike[str] | Sequence[str | PathLike[str]] | None
    tokenizer: str | PathLike[str] | None
    preprocessor: str | PathLike[str] | None
    scale: float | str | Sequence[float] | None
    mean: float | str | Sequence[float] | None
    std: float | str | Sequence[float] | None
    channels: Literal["rgb", "bgr"] | None
    rate: float | str | Sequence[float] | None
    python: str | PathLike[str] | None


class DotOptions(TypedDict, total=False):
    around: str | Sequence[str] | None
    radius: int | None


class FindOptions(TypedDict, total=False):
    regex: str | None
    op: str | Sequence[str] | None
    module: str | None
    around: str | Sequence[str] | None
    radius: int | None


class StatsOptions(TypedDict, total=False):
    regex: str | None
    begin: int | None
    end: int | None


class CompareOptions(TypedDict, total=False):
    columns: bool | None
    weights: bool | None


class LightenOptions(TypedDict, total=False):
    strip: bool | None


class UnlightenOptions(TypedDict, total=False):
    seed: int | None


class ExtractOptions(TypedDict, total=False):
    inputs: str | Sequence[str] | None
    outputs: str | Sequence[str] | None
    module: str | None
    types: Mapping[str, str | float] | str | None


class PartitionOptions(TypedDict, total=False):
    regex: str | None
    meta_prefix: str | None
    module: str | None
