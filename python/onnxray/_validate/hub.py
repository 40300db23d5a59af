"""A model's small files, from a folder or the hub, and one line for each way that can fail."""

import contextlib
import json
import os
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

from .._native import Error
from .._text import first_line
from .request import Recipe
from .settings import Settings

# The part of a diffusers pipeline that is validated unless --subfolder names another.
_DENOISERS = ("unet", "transformer")


def explain(model_id: str, error: BaseException) -> Error:
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    kinds = {type(each).__name__ for each in chain}
    responses = [getattr(each, "response", None) for each in chain]
    status = next((each.status_code for each in responses if each is not None), None)
    if "GatedRepoError" in kinds:
        advice = "the model is gated; accept its terms on huggingface.co and run `hf auth login`"
    elif "DisabledRepoError" in kinds:
        advice = "the model is disabled on the hub; choose another, or give a folder"
    elif "EgressLimitError" in kinds:
        advice = "your account has used up its downloads from the hub; wait, or give a folder"
    elif {"RepositoryNotFoundError", "HFValidationError"} & kinds or status in (401, 403):
        advice = (
            "this is neither a folder nor a model that the hub gives you; "
            "check the id, and for a private model run `hf auth login`"
        )
    elif re.search("LocalEntryNotFound|Connect|Offline|Timeout", " ".join(kinds)):
        advice = "the hub is out of reach and the model is not cached; connect, or give a folder"
    else:
        advice = first_line(error)
    return Error(f"{model_id}: {advice}")


def _download(recipe: Recipe, name: str) -> Path | None:
    import huggingface_hub
    from huggingface_hub import errors

    cached = huggingface_hub.try_to_load_from_cache
    try:
        if (known := cached(recipe.model_id, name)) is None:
            # With nothing cached and no network, a download would keep trying for half a minute.
            with contextlib.suppress(errors.RemoteEntryNotFoundError):
                address = huggingface_hub.hf_hub_url(recipe.model_id, name)
                huggingface_hub.get_hf_file_metadata(address)
        elif recipe.prefer_cache:
            return Path(known) if isinstance(known, str) else None
        return Path(huggingface_hub.hf_hub_download(recipe.model_id, name))
    except errors.RemoteEntryNotFoundError:
        return None
    except Exception as error:
        # The cache also remembers which files a repository lacks.
        if isinstance(error, errors.LocalEntryNotFoundError) and cached(recipe.model_id, name):
            return None
        raise explain(recipe.model_id, error) from error


def fetch(recipe: Recipe, name: str) -> Path | None:
    """The file, or None if the model has none of that name. The hub's cache serves offline."""
    if os.path.isdir(recipe.model_id):
        return path if (path := Path(recipe.model_id, name)).is_file() else None
    if os.path.isfile(recipe.model_id):
        raise Error(f"{recipe.model_id}: this is a file; give the folder that holds config.json")
    if recipe.model_id.startswith(("/", ".", "~")) or os.path.isabs(recipe.model_id):
        raise Error(f"{recipe.model_id}: no such folder; check the path")
    return _download(recipe, name)


def fetch_matching(recipe: Recipe, subfolder: str, patterns: Sequence[str]) -> list[Path]:
    """The model's files of such names. Offline, those that the hub's cache has."""
    root = recipe.model_id
    if patterns and not os.path.isdir(root):
        import huggingface_hub

        wanted = [posixpath.join(subfolder, pattern) for pattern in patterns]
        try:
            root = huggingface_hub.snapshot_download(recipe.model_id, allow_patterns=wanted)
        except Exception as error:
            raise explain(recipe.model_id, error) from error
    return [x for pattern in patterns for x in Path(root, subfolder).glob(pattern) if x.is_file()]


def _read(path: Path) -> Settings:
    try:
        # From bytes, json tells UTF-16 and a byte-order mark by itself.
        settings = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise Error(f"{path}: it does not read as JSON: {first_line(error)}") from error
    if not isinstance(settings, dict):
        raise Error(f"{path}: it is not a JSON object")
    return settings


def read(recipe: Recipe, name: str) -> Settings:
    """The model's JSON file of that name, which is empty if it has none that is within reach."""
    try:
        path = fetch(recipe, name)
    except Error:
        return {}
    return _read(path) if path else {}


def library_of(saved: Settings) -> str:
    return "diffusers" if "_class_name" in saved and "model_type" not in saved else "transformers"


def read_config(recipe: Recipe) -> tuple[Settings, str]:
    """The model's config.json, and the subfolder that holds it."""
    subfolder = recipe.subfolder or ""
    path = fetch(recipe, posixpath.join(subfolder, "config.json"))
    if not path and not subfolder and (index := fetch(recipe, "model_index.json")):
        subfolder = next((name for name in _DENOISERS if name in _read(index)), "")
        path = fetch(recipe, posixpath.join(subfolder, "config.json"))
    if not path:
        name = posixpath.join(subfolder, "config.json")
        raise Error(f"{recipe.model_id}: it has no {name}; --subfolder says where the model is")
    return _read(path), subfolder
