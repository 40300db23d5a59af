"""What lies beside the ONNX files: the config, the tokenizer, the processor and genai's config."""

import json
import pathlib
import shutil
from collections.abc import Collection
from typing import Any

from .._fusion.genai import genai_config
from .._parts.names import WHOLE
from . import hub
from .files import Files
from .model_under_test import ModelUnderTest

_CONFIG, _GENERATION, _GENAI = "config.json", "generation_config.json", "genai_config.json"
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


def holds_other_settings(folder: pathlib.Path, ours: Collection[pathlib.Path]) -> bool:
    """Whether the folder has a config or a tokenizer that is not as an export left it."""
    patterns = _CONFIG, _GENERATION, _GENAI, *_PREPROCESSING
    return any(file not in ours for pattern in patterns for file in folder.glob(pattern))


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


def _name_tokenizer(under_test: ModelUnderTest, folder: pathlib.Path) -> None:
    """genai cannot load a tokenizer whose config leaves its class and its tokens to the model's."""
    if not (folder / "tokenizer.json").exists():
        return
    path = folder / "tokenizer_config.json"
    settings = json.loads(path.read_bytes()) if path.exists() else {}
    if "tokenizer_class" not in settings:
        loading = under_test.library.module.AutoTokenizer.from_pretrained
        tokenizer = loading(folder, trust_remote_code=False)
        named = {"tokenizer_class": type(tokenizer).__name__, **tokenizer.special_tokens_map}
        path.write_text(json.dumps(named | settings, indent=2) + "\n", encoding="utf-8")


def _write_genai_config(under_test: ModelUnderTest, files: Files) -> None:
    model = under_test.model
    if files.paths[0].name != WHOLE or not getattr(model, "generation_config", None):
        return
    generation = json.loads((files.folder / _GENERATION).read_bytes())
    if config := genai_config(files.models[0], model.config.to_dict(), generation, WHOLE):
        (files.folder / _GENAI).write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")
        _name_tokenizer(under_test, files.folder)


def complete(under_test: ModelUnderTest, files: Files) -> None:
    """Writes into the files' own folder."""
    for path in _published(under_test):
        shutil.copyfile(path, files.folder / path.name)
    _write_configs(under_test.model, files.folder)
    if under_test.caller.layout.cached:
        _write_genai_config(under_test, files)
