"""The columns that are computed from others. ``{name}`` is a column or another formula."""

import itertools
import math
import re
from collections.abc import Collection

from .database import name

_EDGES = (-math.inf, 0.8, 0.9, 0.95, 0.98, 1.0, 1.02, 1.05, 1.1, 1.2, 2.0, 3.0, 4.0, 5.0, math.inf)
_BUCKETS = " ".join(
    f"WHEN {{speedup}} < '{high}'::DOUBLE THEN '[{low}, {high})'"
    for low, high in itertools.pairwise(_EDGES)
)
# In the order of the steps. Any other ERR_ column follows these.
_FIRST_ERRORS = ("timeout", "load", "feeds", "warmup_eager", "export", "ort", "warmup")
# What a run printed, which is no sign of failure.
_STREAMS = ("ERR_std", "ERR_stdout", "ERR_stderr")
_FIELD = re.compile(r"\{(.*?)\}")


def _nodes(operators: str, domain: str = "") -> str:
    """Returns the formula that counts these nodes. It is NULL for a run that made no graph."""
    counts = [f"{{op_onnx_{domain}_{each}}}" for each in operators.split()]
    total = " + ".join(f"coalesce({each}, 0)" for each in counts)
    return f"if(coalesce({{onnx_n_nodes}}, {', '.join(counts)}) IS NULL, NULL, {total})"


def _if_it_ran(test: str) -> str:
    return f"if({{time_latency}} IS NULL, NULL, coalesce({test}, false))"


_CONTRIB = "com.microsoft"
_USUAL = {
    "speedup": "nullif({time_latency_eager} / nullif({time_latency}, 0), 'nan'::DOUBLE)",
    "bucket[speedup]": f"CASE {_BUCKETS} END",
    "ERR1": "{errors}",
    "n_models": "1",
    "n_model_failing": "{ERR1} IS NOT NULL OR coalesce(lower({verdict}) <> 'ok', false)",
    "n_model_eager": "if({time_latency_eager} IS NULL, NULL, 1)",
    "n_model_running": _if_it_ran("true"),
    "n_model_acc01": "{discrepancies_abs} <= 0.1",
    "n_model_acc001": "{discrepancies_abs} <= 0.01",
    "n_model_dynamic": "{discrepancies_dynamic_abs} <= 0.1",
    "n_model_pass": _if_it_ran("{speedup} > 0.98 AND {discrepancies_abs} < 0.1"),
    "n_model_faster": _if_it_ran("{speedup} > 0.98"),
    **{f"n_model_faster{n}x": _if_it_ran(f"{{speedup}} > {n - 1}.98") for n in (2, 3, 4)},
    "n_node_attention": _nodes(
        "Attention DecoderAttention DecoderMaskedMultiHeadAttention DecoderMaskedSelfAttention"
        " GroupQueryAttention LongformerAttention MultiHeadAttention PackedAttention"
        " PackedMultiHeadAttention PagedAttention SparseAttention",
        _CONTRIB,
    ),
    "n_node_attention23": _nodes("Attention"),
    "n_node_rotary_embedding": _nodes("RotaryEmbedding GemmaRotaryEmbedding", _CONTRIB),
    "n_node_rotary_embedding23": _nodes("RotaryEmbedding"),
    "n_node_gqa": _nodes("GroupQueryAttention", _CONTRIB),
    "n_node_layer_normalization": _nodes(
        "EmbedLayerNormalization LayerNormalization SimplifiedLayerNormalization"
        " SkipLayerNormalization SkipSimplifiedLayerNormalization",
        _CONTRIB,
    ),
    "n_node_layer_normalization23": _nodes(
        "GroupNormalization LayerNormalization RMSNormalization"
    ),
    "n_node_control_flow": _nodes("If Loop Scan"),
    "n_node_random": _nodes(
        "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike"
    ),
    "n_node_constant": _nodes("Constant"),
    "n_node_shape": _nodes("Shape"),
    "n_node_expand": _nodes("Expand"),
    "n_node_scatter": _nodes("ScatterElements ScatterND"),
    "n_node_function": "{onnx_n_functions}",
    "n_node_initializer": "{onnx_n_initializer}",
    "n_node_initializer_small": "{op_onnx_initializer_small}",
    "onnx_n_nodes_no_cst": "{onnx_n_nodes} - coalesce({op_onnx__Constant}, 0)",
    "peak_gpu_torch": "{mema_gpu_5_after_export} - {mema_gpu_4_reset}",
    "peak_gpu_nvidia": "({memory_gpu0_peak} - {memory_gpu0_begin}) * 1048576",
    # torch.compile does its work in the first call.
    "time_export_unbiased": (
        "coalesce({time_export_success}, {time_export_onnx}, {time_export_export})"
        " + if({exporter} = 'inductor', {time_warmup_first_iteration}, 0)"
    ),
}
FORMULAS = _USUAL | {
    "n_model_faster5x": _if_it_ran("{speedup} > 4.98"),
    "n_node_causal_mask": _nodes("CausalMask"),
    "n_node_reshape": _nodes("Reshape"),
    "n_node_sequence": _nodes("SequenceAt SplitToSequence"),
}
USUAL = ",".join(_USUAL)
TEXT = ("bucket[speedup]", "ERR1", "errors", "exporter", "verdict", "finding")
# The columns that must be numbers, in lower case. Text in one of them is an error.
NUMBERS = {
    each.lower()
    for each in (
        *FORMULAS,
        "time_latency_t_std",
        "discrepancies_rel",
        *_FIELD.findall(" ".join(FORMULAS.values())),
    )
    if each not in TEXT
}


def errors_among(columns: Collection[str]) -> list[str]:
    found = sorted(each for each in columns if each.startswith("ERR_") and each not in _STREAMS)
    first = [f"ERR_{step}" for step in _FIRST_ERRORS if f"ERR_{step}" in found]
    return first + [each for each in found if each not in first]


def expand(template: str, columns: Collection[str]) -> str:
    """Expands a template to SQL. A log's own value under a formula's name takes precedence."""
    present = {each.lower() for each in columns}

    def field(found: re.Match[str]) -> str:
        wanted = found[1]
        kind = "VARCHAR" if wanted in TEXT else "DOUBLE"
        choices = [name(wanted)] if wanted.lower() in present else []
        if wanted == "errors":
            choices = list(map(name, errors_among(columns)))
        elif wanted in FORMULAS:
            choices.append(f"({_FIELD.sub(field, FORMULAS[wanted])})::{kind}")
        if len(choices) > 1:
            return f"coalesce({', '.join(choices)})"
        return choices[0] if choices else f"NULL::{kind}"

    return _FIELD.sub(field, template)
