"""What transformers and diffusers each need to turn settings into a model."""

import copy
import dataclasses
import importlib
import inspect
import re
from typing import Any

import torch

from .._machine import raise_if_short
from .._native import Error
from .._text import first_line
from . import classes, hub
from .request import Recipe
from .settings import Settings, has_experts, parts
from .tasks import TASKS

# Any other name may be a repository of kernels, which transformers would download and run.
_LOCAL_KERNELS = (None, "eager", "sdpa", "batched_mm", "grouped_mm")
_SUMMARIZERS = ("pegasus", "pegasus_x", "bigbird_pegasus", "led")


def _other_kernels(settings: Settings) -> list[str]:
    return [
        f"{key}={value!r}"
        for _, part in parts(settings)
        for key, value in part.items()
        if key.lstrip("_").startswith(("attn_implementation", "experts_implementation"))
        and not isinstance(value, bool)
        and value not in _LOCAL_KERNELS
    ]


def _derived(config: Any) -> dict[str, list[str]]:
    """For each part, the settings that its class works out from the others."""
    found: dict[str, list[str]] = {}
    pending = [("", config)]
    for name, part in pending:
        given, declared = part.to_dict(), inspect.signature(type(part)).parameters
        try:
            again = type(part)(**copy.deepcopy({k: given[k] for k in given if k in declared}))
        except Exception:
            continue
        remade = {key: value for key, value in again.to_dict().items() if key not in declared}
        found[name] = [k for k in remade if k != "model_type" and given.get(k) == remade[k]]
        children = [(key, getattr(part, key, None)) for key in part.sub_configs]
        pending += [(f"{name}.{key}".lstrip("."), child) for key, child in children if child]
    return found


def _part_for(kind: Any, config: Any) -> Any:
    """A class such as a multimodal model's language model takes only its own part of the config."""
    wanted = getattr(kind, "config_class", None)
    if not inspect.isclass(wanted) or isinstance(config, wanted):
        return config
    children = (getattr(config, name, None) for name in config.sub_configs)
    return next((child for child in children if isinstance(child, wanted)), config)


class Transformers:
    """``settings`` has every default filled in, under this release's names."""

    name = "transformers"

    def __init__(self, recipe: Recipe, saved: Settings, subfolder: str, config: Any = None) -> None:
        self.module = importlib.import_module(self.name)
        self.recipe, self.subfolder = recipe, subfolder
        self.remote = dict(saved.get("auto_map") or {}) if recipe.trust_remote_code else {}
        self.original = config or self._load_config(saved)
        self.settings: Settings = self.original.to_dict()
        self._derived = _derived(self.original)

    def _remote_class(self, reference: str) -> Any:
        from transformers.dynamic_module_utils import get_class_from_dynamic_module

        return get_class_from_dynamic_module(reference, self.recipe.model_id)

    def _load_config(self, saved: Settings) -> Any:
        kind, where = saved.get("model_type"), self.recipe.model_id
        if "AutoConfig" in self.remote:
            return self._remote_class(self.remote["AutoConfig"]).from_dict(saved)
        if isinstance(kind, str) and kind in self.module.CONFIG_MAPPING:
            return self.module.CONFIG_MAPPING[kind].from_dict(saved)
        if saved.get("auto_map") and not self.recipe.trust_remote_code:
            raise Error(
                f"{where}: it runs code of its own; read that, then pass --trust-remote-code"
            )
        if kind is None:
            raise Error(f"{where}: config.json has no model_type, so it is no transformers model")
        raise Error(f"{where}: transformers {self.module.__version__} does not know {kind!r}")

    def config(self, settings: Settings) -> Any:
        if (asked := _other_kernels(settings)) and not self.recipe.trust_remote_code:
            raise Error(
                f"{self.recipe.model_id}: its config has {asked[0]}; attention is eager or sdpa, "
                "and other kernels may be remote code, which needs --trust-remote-code"
            )
        settings, before = copy.deepcopy(settings), dict(parts(self.settings))
        for name, part in parts(settings):
            for key in self._derived.get(name, ()):
                if key in part and part[key] == before[name].get(key):
                    del part[key]
        return type(self.original).from_dict(settings)

    def _names(self, family: str) -> list[str]:
        tables = self.module.models.auto.modeling_auto
        table = getattr(tables, f"MODEL_FOR_{family}_MAPPING_NAMES".replace("_FOR__", "_"), {})
        names = table.get(self.original.model_type, ())
        return [names] if isinstance(names, str) else list(names)

    def _classes(self, task: str) -> list[str]:
        """Names of classes, or references to the model's own code."""
        families = TASKS[task].families
        auto = {f"automodelfor{family}".removesuffix("for") for family in families}
        auto = {name.lower().replace("_", "").replace("toseqcausal", "2seq") for name in auto}
        own = [reference for name, reference in self.remote.items() if name.lower() in auto]
        return own or [name for family in families for name in self._names(family)]

    def _declared(self) -> str:
        return str(next(iter(self.settings.get("architectures") or ()), ""))

    def infer_task(self) -> str:
        offered = {task: [n.rpartition(".")[2] for n in self._classes(task)] for task in TASKS}
        task = next((task for task in TASKS if self._declared() in offered[task]), None)
        if task is None and hasattr(self.module, self._declared()):
            return "feature-extraction"
        task = task or next((task for task in TASKS if offered[task]), None)
        purposes = list(self.settings.get("task_specific_params") or ())
        summarizes = purposes and all(name.startswith("summarization") for name in purposes)
        if task is None:
            return "feature-extraction"
        if task == "text2text-generation" and (
            summarizes or self.original.model_type in _SUMMARIZERS
        ):
            return "summarization"
        if task == "text-generation" and has_experts(self.settings):
            return "MoE"
        if task == "feature-extraction" and self._embeds_sentences():
            return "sentence-similarity"
        return task

    def _embeds_sentences(self) -> bool:
        try:
            return "vocab_size" in self.settings and bool(hub.fetch(self.recipe, "modules.json"))
        except Error:
            return False

    def model_class(self, task: str) -> Any:
        names, declared = self._classes(task), self._declared()
        if not self.recipe.task and not self.remote and hasattr(self.module, declared):
            return getattr(self.module, declared)
        kind = self.original.model_type
        if not names and task == "feature-extraction":
            if found := classes.for_config(self.original):
                return found
            raise Error(
                f"{self.recipe.model_id}: no class of transformers was found that runs from a "
                f"{kind} config alone; validate the model that this is a part of"
            )
        if not names:
            raise Error(f"{self.recipe.model_id}: transformers has no {kind} model for {task}")
        name = next((name for name in names if name.rpartition(".")[2] == declared), names[0])
        return self._remote_class(name) if "." in name else getattr(self.module, name)

    def build(self, kind: Any, config: Any) -> Any:
        if hasattr(kind, "_from_config"):
            return kind._from_config(_part_for(kind, config), dtype=torch.float32)
        model = kind(config)
        model.config = config
        return model

    def load(self, kind: Any, config: Any, dtype: Any) -> Any:
        """The trained model, and the library's account of the weights that it found."""
        return kind.from_pretrained(
            self.recipe.model_id,
            config=_part_for(kind, config),
            subfolder=self.subfolder,
            dtype=dtype,
            output_loading_info=True,
            trust_remote_code=self.recipe.trust_remote_code,
        )


@dataclasses.dataclass
class Diffusers:
    recipe: Recipe
    saved: Settings
    subfolder: str
    name = "diffusers"

    def __post_init__(self) -> None:
        self.module, name = importlib.import_module(self.name), str(self.saved["_class_name"])
        self._class: Any = getattr(self.module, name, None)
        if not (inspect.isclass(self._class) and issubclass(self._class, torch.nn.Module)):
            raise Error(f"{self.recipe.model_id}: diffusers has no model class {name!r}")
        self.settings: Settings = {
            key: list(value)
            if isinstance(value := self.saved.get(key, each.default), tuple)
            else value
            for key, each in inspect.signature(self._class).parameters.items()
            if each.default is not each.empty or key in self.saved
        }

    def config(self, settings: Settings) -> Settings:
        return copy.deepcopy(settings)

    def infer_task(self) -> str:
        moving = any(word in self._class.__name__ for word in ("3D", "Temporal", "Video", "Motion"))
        return "image-to-video" if moving else "text-to-image"

    def model_class(self, task: str) -> Any:
        if TASKS[task].families:
            raise Error(f"{self.recipe.model_id}: a diffusers model does not do {task}")
        return self._class

    def build(self, kind: Any, config: Settings) -> Any:
        return kind.from_config(config)

    def load(self, kind: Any, config: Settings, dtype: Any) -> Any:
        changed = {key: config[key] for key in self.recipe.model_options}
        return kind.from_pretrained(
            self.recipe.model_id,
            subfolder=self.subfolder or None,
            torch_dtype=dtype,
            output_loading_info=True,
            **changed,
        )


Library = Transformers | Diffusers


def missing_package(model_id: str, error: ImportError) -> Error:
    package = re.search(r"requires the (\S+) library", str(error))
    if not package:
        raise_if_short(error)
    cause = f"it needs the package {package[1]}, which is not installed" if package else str(error)
    return Error(f"{model_id}: {' '.join(cause.split())}")


def open_library(recipe: Recipe, saved: Settings, subfolder: str) -> Library:
    kind = Diffusers if hub.library_of(saved) == Diffusers.name else Transformers
    try:
        return kind(recipe, saved, subfolder)
    except (Error, ModuleNotFoundError):
        raise
    except ImportError as error:
        raise missing_package(recipe.model_id, error) from None
    except Exception as error:
        # A config class may raise any exception for a wrong value.
        cause = first_line(error.__cause__ or error)
        raise Error(f"{recipe.model_id}: {kind.name} refuses its config: {cause}") from error
