"""The arguments that exist only so that scripts written for onnx-diagnostic keep working.

A function's own signature has the arguments that matter. `accepts_legacy_arguments` takes the
others out of a call, by the function's row in `LEGACY`. docs/migrating.md lists them for users.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


@dataclasses.dataclass(frozen=True)
class Legacy:
    """``ignored`` has each argument that changes nothing, with the reason.

    ``positional`` names what onnx-diagnostic takes by position after the function's own positional
    parameters. Each is an ignored argument or a keyword-only parameter. ``synonyms`` maps an old
    switch to the keyword-only one that it turns on.
    """

    ignored: Mapping[str, str]
    positional: tuple[str, ...] = ()
    synonyms: Mapping[str, str] = dataclasses.field(default_factory=dict)


_CACHE_NAMES = ("past_key_values", "cache", "cache_params")
_NO_PROGRESS = "It prints no progress."

LEGACY = {
    "max_diff": Legacy(
        {
            "verbose": _NO_PROGRESS,
            "level": "It indents the progress.",
            "debug_info": "It labels the progress.",
        },
        positional=("verbose", "level", "flatten", "debug_info", "begin", "end"),
    ),
    "string_type": Legacy(
        {"verbose": _NO_PROGRESS, "ignore": "An unknown object is always shown by its class."},
        positional=("ignore", "limit", "verbose"),
    ),
    "OnnxruntimeEvaluator.__init__": Legacy({"whole": "The model always runs in one piece."}),
    "ModelInputs.__init__": Legacy(
        {
            "level": "It indents a trace of submodules, and there is no such trace.",
            "name": "It labels a trace of submodules, and there is no such trace.",
        },
        positional=("level", "method_name", "name"),
    ),
    "InputObserver.check_discrepancies": Legacy(
        {
            "progress_bar": _NO_PROGRESS,
            "skip_none": "An output that is None is never compared.",
        },
        positional=("progress_bar", "include_io", "skip_none"),
    ),
    "MethodExporter.check_discrepancies": Legacy({"verbose": _NO_PROGRESS}),
    "register_flattening_functions": Legacy(
        {
            "patch_transformers": "Its caches are registered whenever it is installed.",
            "patch_diffusers": "Its outputs need no registration.",
        },
        positional=("patch_transformers", "patch_diffusers", "verbose"),
    ),
    "register_additional_serialization_functions": Legacy(
        {
            "patch_transformers": "Its caches are registered whenever it is installed.",
            "patch_diffusers": "Its outputs need no registration.",
        },
        positional=("patch_transformers", "patch_diffusers", "verbose"),
    ),
    "create_input_tensors_from_onnx_model": Legacy(
        {
            "engine": "Every engine would give the same tensors.",
            "sep": "The nesting is in the file's metadata, not in its names.",
        },
        positional=("engine", "sep"),
    ),
    "run_aligned": Legacy(
        {
            "use_tensor": "The library holds the tensors.",
            "reset_names": "Every node always gets the reference's values.",
            "run_onnx_with_torch_inputs": "Every node always gets the reference's values.",
        },
        positional=("use_tensor", "atol", "rtol", "verbose", "exc", "reset_names"),
    ),
    "get_pretrained_config": Legacy(
        {},
        positional=("use_preinstalled", "subfolder", "use_only_preinstalled"),
        synonyms={"use_only_preinstalled": "use_preinstalled"},
    ),
    "task_from_id": Legacy(
        {
            "pretrained": "The task always comes from the config.",
            "fall_back_to_pretrained": "The task always comes from the config.",
        },
        positional=("pretrained", "fall_back_to_pretrained", "subfolder"),
    ),
    "make_hybrid_cache": Legacy(
        {
            "max_cache_len": "The cache grows as needed.",
            "max_batch_size": "The batch size is that of the tensors.",
        },
        positional=("max_cache_len", "max_batch_size", "sliding_window", "cls_layers"),
    ),
    "torch_export_patches": Legacy(
        {
            "patch_sympy": "No patch changes sympy.",
            "patch_diffusers": "No patch changes diffusers.",
            "catch_constraints": "A violated constraint is always reported.",
        },
        positional=(
            "patch_sympy",
            "patch_torch",
            "patch_transformers",
            "patch_diffusers",
            "catch_constraints",
            "stop_if_static",
            "verbose",
            "patch",
            "custom_patches",
            "rewrite",
            "dump_rewriting",
        ),
    ),
    "to_onnx": Legacy(
        {
            "use_control_flow_dispatcher": "Loops are always translated.",
            "onnx_plugs": "A replaced function registers its own translation.",
            "inline": "Replaced functions are always inlined.",
        },
        positional=("use_control_flow_dispatcher", "onnx_plugs", "inline"),
    ),
    "method_to_onnx": Legacy({"expand_batch_for": "A dynamic batch of 1 is always enlarged."}),
    "get_untrained_model_with_inputs": Legacy(
        {},
        positional=("use_preinstalled", "add_second_input", "subfolder", "use_only_preinstalled"),
        # The hub's cache stands for the preinstalled configs.
        synonyms={"use_only_preinstalled": "use_preinstalled"},
    ),
    "validate_model": Legacy(
        {"do_same": "The patches are always undone after export."},
        positional=(
            "do_same",
            "verbose",
            "dtype",
            "device",
            "same_as_pretrained",
            "use_pretrained",
            "optimization",
            "quiet",
            "patch",
            "rewrite",
            "stop_if_static",
            "dump_folder",
            "drop_inputs",
            "ortfusiontype",
            "input_options",
            "model_options",
            "exporter_options",
            "subfolder",
            "opset",
            "runtime",
            "repeat",
            "warmup",
            "inputs2",
            "output_names",
            "ort_logs",
            "quiet_input_sets",
            "save_ep",
        ),
    ),
}


def cache_synonyms(name: int | str) -> tuple[str, ...]:
    """The names that transformers has given a cache argument if ``name`` is one, and else none."""
    return _CACHE_NAMES if name in _CACHE_NAMES else ()


def without_ignored(function: Callable[..., Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the keywords that ``function`` does not ignore."""
    ignored = LEGACY[function.__qualname__].ignored
    return {name: value for name, value in keywords.items() if name not in ignored}


def accepts_legacy_arguments(
    function: Callable[_Parameters, _Result],
) -> Callable[_Parameters, _Result]:
    """Lets ``function`` be called as in onnx-diagnostic. Adds one to a warning's stack level."""
    legacy = LEGACY[function.__qualname__]
    parameters = inspect.signature(function).parameters.values()
    own = sum(each.kind == each.POSITIONAL_OR_KEYWORD for each in parameters)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> _Result:
        # With more arguments than that, the function raises Python's own TypeError.
        if own < len(args) <= own + len(legacy.positional):
            for name, value in zip(legacy.positional, args[own:], strict=False):
                if name in kwargs:
                    raise TypeError(
                        f"{function.__qualname__}() got multiple values for argument {name!r}"
                    )
                kwargs[name] = value
            args = args[:own]
        for old, new in legacy.synonyms.items():
            if kwargs.pop(old, False):
                kwargs[new] = True
        return function(*args, **without_ignored(function, kwargs))

    return call
