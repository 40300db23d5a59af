"""The class of a transformers model that no task's auto class lists, such as a part of another."""

import importlib
import inspect
from typing import Any

import torch


def _takes(kind: Any, config: Any) -> bool:
    """Whether the config is all that the class needs."""
    _, *parameters = inspect.signature(kind.__init__).parameters.values()
    needed = [p for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
    if len(needed) > 1 or not parameters:
        return False
    own = type(config)
    return getattr(kind, "config_class", None) is own or parameters[0].annotation in (
        own,
        own.__name__,
    )


def _runs(kind: Any) -> bool:
    return kind.forward is not torch.nn.Module.forward


def _listed(model_type: str) -> list[str]:
    """The classes that any of transformers' auto classes has for this type."""
    tables = vars(importlib.import_module("transformers.models.auto.modeling_auto"))
    found = [tables[name].get(model_type, ()) for name in tables if name.endswith("MAPPING_NAMES")]
    return [name for names in found for name in ([names] if isinstance(names, str) else names)]


def for_config(config: Any) -> Any:
    """Returns the class that is named most like the config, or None if no class takes that."""
    try:
        module = importlib.import_module(
            type(config).__module__.replace(".configuration_", ".modeling_")
        )
    except ModuleNotFoundError as error:
        if ".modeling_" not in str(error.name):
            raise
        return None
    stem = type(config).__name__.removesuffix("Config").lower()
    modules = [
        kind
        for kind in vars(module).values()
        if inspect.isclass(kind) and issubclass(kind, torch.nn.Module) and _runs(kind)
    ]

    def is_named(kind: Any) -> bool:
        return bool(kind.__name__.lower() in (f"{stem}model", stem))

    whole = [kind for kind in modules if hasattr(kind, "config_class") or is_named(kind)]
    listed, public = _listed(config.model_type), getattr(module, "__all__", ())
    return max(
        (kind for kind in whole if _takes(kind, config)),
        key=lambda kind: (
            kind.__name__ in listed,
            is_named(kind),
            kind.__name__ in public,
            kind.__name__.endswith("Model"),
        ),
        default=None,
    )
