"""``get_untrained_model_with_inputs`` and ``validate_model``, with onnx-diagnostic's arguments."""

import functools
import sys
import warnings
from collections.abc import Callable, Collection, Mapping
from typing import Any

from .._compatibility import accepts_legacy_arguments
from .._export import leaves
from .._export.failures import ExportError
from . import start
from .calls import main_outputs
from .libraries import Transformers
from .model_under_test import ModelUnderTest, create
from .request import Recipe, Request
from .sets import InputSet, dynamic_axes, make_sets

_DYNAMIC_ROPE = {"rope_type": "dynamic", "factor": 10.0}


def _call(under_test: ModelUnderTest, inputs: InputSet) -> dict[Any, Any]:
    """The file's inputs, without a medium that has no token, since PyTorch refuses that."""
    layout = under_test.caller.layout
    spare = {spec.name for spec in (*layout.images, *layout.sounds)} - inputs.calls.native.keys()
    return {name: value for name, value in inputs.calls.fed.items() if name not in spare}


def _data(under_test: ModelUnderTest, sets: list[InputSet]) -> dict[str, Any]:
    weights, axes = list(under_test.model.parameters()), dynamic_axes(under_test.caller, sets)
    chosen = sets if under_test.library.recipe.increment else sets[:1]
    caller = under_test.caller
    select = (
        functools.partial(main_outputs, True) if caller.layout.cached else caller.reference.select
    )
    return {
        "model": under_test.model,
        "configuration": under_test.model.config,
        "task": under_test.task,
        "select": select,
        "model_kwargs": under_test.changes,
        "n_weights": sum(each.numel() for each in weights),
        "size": sum(each.nbytes for each in weights),
        "dynamic_shapes": leaves.mirror(sets[0].calls.fed, lambda path, _: axes.get(path, {})),
        **{each.name: _call(under_test, each) for each in chosen if not each.refusal},
    }


def _sources(inputs: Any) -> list[Any]:
    return [] if inputs is None else list(inputs) if isinstance(inputs, list | tuple) else [inputs]


def _dtype_name(dtype: Any) -> str:
    return str(dtype or "float32").removeprefix("torch.")


@accepts_legacy_arguments
def get_untrained_model_with_inputs(
    model_id: str,
    config: Any = None,
    task: str | None = "",
    inputs_kwargs: Mapping[str, Any] | None = None,
    model_kwargs: Mapping[str, Any] | None = None,
    verbose: int = 0,
    dynamic_rope: bool | None = None,
    use_pretrained: bool = False,
    same_as_pretrained: bool = False,
    *,
    use_preinstalled: bool = True,
    add_second_input: int = 1,
    subfolder: str | None = None,
    dtype: Any = None,
    device: Any = None,
    inputs: Any = None,
    drop_inputs: Collection[str] = (),
    seed: int = 0,
    trust_remote_code: bool = False,
) -> dict[str, Any]:
    """A small copy of a model with random weights, its ``inputs`` and ``dynamic_shapes``.

    The other input sets are under ``inputs2``, ``inputs_batch1`` and so on. A transformers
    ``config`` takes the place of the model's own. ``use_preinstalled`` asks the hub only for a
    config that is not cached. ``inputs`` are your own: a dictionary of arguments, a .pt or .npz
    file of one, or a list of these.
    """
    options, sizes = dict(model_kwargs or {}), dict(inputs_kwargs or {})
    # It is a setting of generate(), which no config lists.
    cache_kind = options.pop("cache_implementation", None)
    if cache_kind == "static" and inputs is None:
        sizes.setdefault("cls_cache", "StaticCache")
    if dynamic_rope is not None:
        options["rope_scaling"] = _DYNAMIC_ROPE if dynamic_rope else None
    recipe = Recipe(
        model_id=str(model_id),
        task=task or None,
        subfolder=subfolder,
        trained=use_pretrained,
        full_size=same_as_pretrained,
        trust_remote_code=trust_remote_code,
        prefer_cache=use_preinstalled,
        model_options=options,
        input_options=sizes,
        inputs=_sources(inputs),
        drop=drop_inputs,
        increment=int(add_second_input),
        dtype=_dtype_name(dtype),
        device=str(device or "cpu"),
        seed=seed,
    )
    under_test = create(
        Transformers(recipe, {}, "", config) if config else start.open_model(recipe)
    )
    if cache_kind:
        if not under_test.model.can_generate():
            raise ValueError("cache_implementation is for a model that generates")
        under_test.model.generation_config.cache_implementation = cache_kind
    if under_test.untrained:
        warnings.warn(f"the checkpoint lacks {', '.join(under_test.untrained)}", stacklevel=3)
    if verbose:
        print(
            f"{type(under_test.model).__name__} for {under_test.task}: {under_test.changes}",
            file=sys.stderr,
        )
    return _data(under_test, make_sets(under_test.caller))


def _progress(verbose: int) -> Callable[[str, float | None], None]:
    def show(words: str, seconds: float | None) -> None:
        if verbose and seconds is not None:
            print(f"{words}: {seconds:.1f} s", file=sys.stderr)

    return show


@accepts_legacy_arguments
def validate_model(
    model_id: str,
    task: str | None = None,
    do_run: bool = False,
    exporter: str | None = None,
    *,
    verbose: int = 0,
    dtype: Any = None,
    device: Any = None,
    same_as_pretrained: bool = False,
    use_pretrained: bool = False,
    optimization: str | None = None,
    quiet: bool = False,
    patch: bool | Mapping[str, Any] = True,
    rewrite: bool | None = None,
    stop_if_static: int = 0,
    dump_folder: str | None = None,
    inputs: Any = None,
    drop_inputs: Collection[str] | None = None,
    ortfusiontype: str | None = None,
    input_options: Mapping[str, Any] | None = None,
    model_options: Mapping[str, Any] | None = None,
    exporter_options: Mapping[str, Any] | None = None,
    subfolder: str | None = None,
    opset: int | None = None,
    runtime: str = "onnxruntime",
    repeat: int = 1,
    warmup: int = 0,
    inputs2: int = 1,
    output_names: Collection[str] | None = None,
    ort_logs: bool = False,
    quiet_input_sets: Collection[str] | None = None,
    save_ep: str | None = None,
    seed: int = 0,
    trust_remote_code: bool = False,
    standard_ops: bool = False,
    quantize: str | None = None,
    data: Any = None,
    runtime_options: Mapping[str, Any] | None = None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """What ``onnxray validate`` does, if given an ``exporter`` and ``do_run=True``.

    Returns the summary's keys, ``verdict`` among them, and the data: what
    :func:`get_untrained_model_with_inputs` gives, with ``findings`` and the text as ``report``.
    A step that fails raises Error, unless ``quiet`` makes it an ``ERR_`` key.
    """
    recipe = Recipe(
        model_id=str(model_id),
        task=task or None,
        subfolder=subfolder,
        trained=use_pretrained,
        full_size=same_as_pretrained,
        trust_remote_code=trust_remote_code,
        model_options=model_options or {},
        input_options=input_options or {},
        inputs=_sources(inputs),
        drop=drop_inputs or (),
        increment=int(inputs2),
        dtype=_dtype_name(dtype),
        device=str(device or "cpu"),
        seed=seed,
    )
    request = Request(
        recipe=recipe,
        exporter=exporter,
        exporter_options=exporter_options or {},
        optimization=optimization or None,
        opset=opset,
        patches=patch if isinstance(patch, Mapping) else {"patch": bool(patch)},
        rewrite=rewrite,
        stop_if_static=stop_if_static,
        output_names=output_names or (),
        fusions=ortfusiontype,
        standard_ops=standard_ops,
        quantization=quantize,
        data=[str(each) for each in _sources(data)],
        run=do_run,
        runtime=runtime,
        runtime_options=runtime_options or {},
        runtime_logs=ort_logs,
        repeat=repeat,
        warmup=warmup,
        tolerated_sets=quiet_input_sets or (),
        folder=str(dump_folder) if dump_folder else None,
        program_file=str(save_ep) if save_ep else None,
        quiet=quiet,
        verbose=verbose,
    )
    outcome, validation = start.validate(request, _progress(verbose))
    report = outcome.report()
    if "ERR_export" in outcome.summary and not quiet:
        raise ExportError(report.faults[0].message) from validation.export.failure
    found = {"findings": report.findings, "report": outcome.text(everything=False)}
    if validation and validation.sets:
        found |= _data(validation.under_test, validation.sets)
    if validation and validation.export and validation.export.exported:
        found["exported_program"] = validation.export.exported.program
    if "onnx_filename" in outcome.summary:
        found["onnx_filename"] = outcome.summary["onnx_filename"]
    return outcome.keys(), found
