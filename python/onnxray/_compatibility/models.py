"""Configs, tasks and example inputs of Hugging Face models, from validate's own machinery."""

import dataclasses
from collections.abc import Callable
from typing import Any

import huggingface_hub
import transformers

from .._native import Error
from .._validate import api, fitting, hub, start
from .._validate.libraries import Transformers
from .._validate.model_under_test import ModelUnderTest, configured
from .._validate.request import Recipe
from .._validate.sets import make_sets
from .arguments import accepts_legacy_arguments

# Where arnir0/Tiny-LLM differs from LlamaConfig's defaults.
_TINY_LLM = {
    "architectures": ["LlamaForCausalLM"],
    "hidden_size": 192,
    "intermediate_size": 1024,
    "max_position_embeddings": 1024,
    "num_attention_heads": 2,
    "num_hidden_layers": 1,
    "num_key_value_heads": 1,
    "rms_norm_eps": 1e-5,
}


def get_model_info(model_id: str) -> Any:
    """The hub's ``ModelInfo``. It needs the network."""
    try:
        return huggingface_hub.model_info(model_id)
    except Exception as error:
        raise hub.explain(model_id, error) from error


@accepts_legacy_arguments
def get_pretrained_config(
    model_id: str,
    trust_remote_code: bool = False,
    *,
    use_preinstalled: bool = True,
    subfolder: str | None = None,
    **kwargs: Any,
) -> Any:
    """The config that ``onnxray config`` shows, with ``kwargs`` as its ``--mop``."""
    recipe = Recipe(
        model_id=str(model_id),
        subfolder=subfolder,
        trust_remote_code=trust_remote_code,
        prefer_cache=use_preinstalled,
        model_options=kwargs,
    )
    return configured(start.open_model(recipe))


@accepts_legacy_arguments
def task_from_id(
    model_id: str, default_value: str | None = None, *, subfolder: str | None = None
) -> str:
    """The task that ``onnxray config -t`` shows, or ``default_value`` if the config is unusable."""
    recipe = Recipe(model_id=str(model_id), subfolder=subfolder, prefer_cache=True)
    try:
        return str(start.open_model(recipe).infer_task())
    except Error:
        if default_value is None:
            raise
        return default_value


def get_tiny_llm(
    batch_size: int = 2,
    sequence_length: int = 30,
    sequence_length2: int = 3,
    dynamic_rope: bool = False,
    use_static_cache: bool = False,
    **kwargs: Any,
) -> dict[str, Any]:
    """:func:`get_untrained_model_with_inputs` for a Llama of one layer. It needs no network.

    The inputs have ``sequence_length`` tokens in the cache and ``sequence_length2`` new ones.
    ``kwargs`` go to the config.
    """
    return api.get_untrained_model_with_inputs(
        "arnir0/Tiny-LLM",
        transformers.LlamaConfig(**_TINY_LLM | kwargs),
        inputs_kwargs={
            "batch_size": batch_size,
            "sequence_length": sequence_length,
            "sequence_length2": sequence_length2,
        },
        model_kwargs={"cache_implementation": "static"} if use_static_cache else None,
        dynamic_rope=dynamic_rope or None,
        same_as_pretrained=True,
        add_second_input=0,
    )


def get_weight_type(model: Any) -> Any:
    """The torch type that most of the model's weights have."""
    counts: dict[Any, int] = {}
    for weight in model.parameters():
        counts[weight.dtype] = counts.get(weight.dtype, 0) + weight.numel()
    if not counts:
        raise ValueError(f"{type(model).__name__} has no weights")
    return max(counts, key=counts.__getitem__)


def random_input_kwargs(
    config: Any, task: str
) -> tuple[dict[str, Any], Callable[..., dict[str, Any]]]:
    """Returns ``kwargs`` and ``make``, which give inputs for a transformers model that you built.

    ``make(model, config, **kwargs)`` returns what :func:`get_untrained_model_with_inputs` does.
    ``kwargs`` may have any of that function's ``inputs_kwargs``.
    """
    base = Recipe(model_id=getattr(config, "name_or_path", ""), task=task)

    def make(model: Any, config: Any, add_second_input: int = 1, **sizes: Any) -> dict[str, Any]:
        recipe = dataclasses.replace(
            base,
            input_options=sizes,
            increment=int(add_second_input),
            dtype=str(get_weight_type(model)).removeprefix("torch."),
            device=str(next(model.parameters()).device),
        )
        library = Transformers(recipe, {}, "", config)
        if (caller := fitting.fit(model, library.settings, task, recipe).caller) is None:
            raise Error(f"{type(model).__name__} takes none of the inputs made for {task}")
        return api._data(ModelUnderTest(library, task, caller, {}, [], {}), make_sets(caller))

    return {"batch_size": 2}, make
