"""What exists only so that scripts written for onnx-diagnostic keep working.

The names here are thin: each calls onnxray's own functions. docs/migrating.md lists them for users.
Other modules import this package for `accepts_legacy_arguments`, so it loads nothing more.
"""

from .arguments import LEGACY, accepts_legacy_arguments, cache_synonyms, without_ignored

__all__ = ["LEGACY", "NAMES", "accepts_legacy_arguments", "cache_synonyms", "without_ignored"]

_MODULES = {
    "dumps": ("create_input_tensors_from_onnx_model",),
    "element_types": (
        "from_array_extended",
        "onnx_dtype_name",
        "onnx_dtype_to_np_dtype",
        "onnx_dtype_to_torch_dtype",
        "to_array_extended",
    ),
    "export": (
        "flatten_unflatten_for_dynamic_shapes",
        "is_cache_dynamic_registered",
        "loop_for_onnx",
        "register_additional_serialization_functions",
        "use_dyn_not_str",
    ),
    "failing_node": ("investigate_onnxruntime_issue",),
    "genai": ("onnx_generate_with_genai",),
    "models": (
        "get_model_info",
        "get_pretrained_config",
        "get_tiny_llm",
        "get_weight_type",
        "random_input_kwargs",
        "task_from_id",
    ),
    "nested": ("CacheKeyValue", "flatten_object", "make_feeds", "to_any", "torch_deepcopy"),
    "results": ("ReportResultComparison", "string_diff"),
    "side_by_side": ("compare_modules", "run_aligned", "validate_ep"),
}
# The module of each name that `onnxray` loads on first use.
NAMES = {name: f"_compatibility.{module}" for module, names in _MODULES.items() for name in names}
