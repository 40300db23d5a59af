"""What lies beside the ONNX files: the config, the tokenizer, the processor and genai's config."""

import json
import pathlib
import shutil
from typing import Any

from .._fusion.genai import genai_config
from .._parts.names import WHOLE
from . import hub
from .files import Files
from .model_under_test import ModelUnderTest

_CONFIG, _GENERATION = "config.json", "generation_config.json"
_PREPROCESSING = (
    "tokenizer*.json",
    "tekken.json",
    "*.model",
    "*.spm",
    "*.tiktoken",
    "vocab*.json",
    "vocab.txt",
    "merges.txt",
    "bpe.codes",
    "added_tokens.json",
    "special_tokens_map.json",
    "normalizer.json",
    "chat_template.*",
    "*processor_config.json",
)
_CHECKPOINTS = ("*.safetensors", "*.bin")


def holds_other_settings(folder: pathlib.Path) -> bool:
    """Whether the folder has a config or a tokenizer that no earlier export put there."""
    found = [x for pattern in (_CONFIG, _GENERATION, *_PREPROCESSING) for x in folder.glob(pattern)]
    return bool(found) and not _is_earlier_export(folder)


def _is_earlier_export(folder: pathlib.Path) -> bool:
    if any(any(folder.glob(pattern)) for pattern in _CHECKPOINTS) or not any(folder.glob("*.onnx")):
        return False
    try:
        config = json.loads((folder / _CONFIG).read_bytes())
        return not {"model_type", "_class_name"}.isdisjoint(config)
    except (OSError, ValueError, TypeError):
        return False


def _published(under_test: ModelUnderTest) -> list[pathlib.Path]:
    """The model's own files, which older releases of transformers read too.

    A small copy has fewer words and smaller images, so it gets no tokenizer or processor.
    """
    recipe, changes = under_test.library.recipe, under_test.changes
    patterns = [] if changes else [_CONFIG]
    if not any(key.endswith(("vocab_size", "image_size", "mel_bins")) for key in changes):
        patterns += [_GENERATION, *_PREPROCESSING]
    if recipe.trust_remote_code:
        patterns.append("*.py")
    return hub.fetch_matching(recipe, under_test.library.subfolder, patterns)


def _write_configs(model: Any, folder: pathlib.Path) -> None:
    if not (folder / _CONFIG).exists():
        if hasattr(model, "save_config"):
            model.save_config(folder)
        else:
            model.config.architectures = [type(model).__name__]
            model.config.to_json_file(folder / _CONFIG)
    if not (folder / _GENERATION).exists() and getattr(model, "generation_config", None):
        model.generation_config.to_json_file(folder / _GENERATION)


def _write_genai_config(under_test: ModelUnderTest, files: Files) -> None:
    model = under_test.model
    if files.paths[0].name != WHOLE or not getattr(model, "generation_config", None):
        return
    generation = json.loads((files.folder / _GENERATION).read_bytes())
    if config := genai_config(files.models[0], model.config.to_dict(), generation, WHOLE):
        (files.folder / "genai_config.json").write_text(json.dumps(config, indent=2) + "\n")


def complete(under_test: ModelUnderTest, files: Files) -> None:
    """Writes into the files' own folder."""
    for path in _published(under_test):
        shutil.copyfile(path, files.folder / path.name)
    _write_configs(under_test.model, files.folder)
    if under_test.caller.layout.cached:
        _write_genai_config(under_test, files)
