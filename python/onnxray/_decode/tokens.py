"""Turns a sentence into the ids and masks that a model takes."""

import functools
import re
from pathlib import Path
from typing import Any

import numpy as np

from .._extras import require
from .._text import first_line
from .answers import Array, RefusalError, UnreadableError
from .request import Request, Slot, read_config

# The usual names, perhaps with the prefix and suffix of a converted TensorFlow model.
_ROLES = {
    role: re.compile(rf"(serving_default_)?({names})([:.]\d+)?", re.IGNORECASE)
    for role, names in {
        "ids": "(input_|input_word_|token_|text_)?ids|(input_)?tokens",
        "mask": "(attention_|attn_|input_|padding_)?masks?",
        "types": "(token_type|input_type|type|segment)_ids|token_types|segments",
        "positions": "(position|pos)_ids|positions",
    }.items()
}
_LIMIT_KEYS = ["model_max_length", "max_position_embeddings", "n_positions"]
# transformers writes a huge number where there is no limit.
_NO_LIMIT = 1 << 31


def _named(role: str, slots: list[Slot]) -> Slot | None:
    return next((slot for slot in slots if _ROLES[role].fullmatch(slot.name)), None)


class Encoder:
    def __init__(self, request: Request, ids: Slot, path: Path) -> None:
        require("tokenizing text", "tokenizers")
        from tokenizers import Tokenizer

        try:
            self.tokenizer: Any = Tokenizer.from_buffer(path.read_bytes())
        # The library raises plain Exception.
        except Exception as error:
            raise RefusalError(f"{path} is not a tokenizer: {first_line(error)}") from None
        self.request, self.file_name = request, path.name
        others = [slot for slot in request.open if slot != ids]
        self.slots = {role: slot for role in _ROLES if (slot := _named(role, others))}
        self.slots["ids"] = ids
        specials = self.tokenizer.num_special_tokens_to_add
        self.takes_pairs = specials(True) > specials(False) and bool(
            _named("types", list(request.slots.values()))
        )
        config: dict[str, Any] = {}
        for each in (request.find("config.json"), path.with_name("tokenizer_config.json")):
            config |= read_config(each) if each and each.is_file() else {}
        self.length = ids.dims[-1] if ids.dims else None
        limits = [
            (self.tokenizer.truncation or {}).get("max_length"),
            *map(config.get, _LIMIT_KEYS),
        ]
        known = [limit for limit in limits if isinstance(limit, int) and 0 < limit < _NO_LIMIT]
        self.limit = self.length or min(known, default=None)
        if self.limit:
            if self.limit <= specials(False):
                raise RefusalError(f"{ids.name} holds too few tokens for any text: {self.limit}")
            self.tokenizer.enable_truncation(self.limit)
        if self.length:
            self.tokenizer.enable_padding(length=self.length, pad_id=self._pad_id(config))
        else:
            self.tokenizer.no_padding()

    def _pad_id(self, config: dict[str, Any]) -> int:
        token = config.get("pad_token") or config.get("eos_token") or ""
        token = token["content"] if isinstance(token, dict) else token
        found = [
            (self.tokenizer.padding or {}).get("pad_id"),
            *map(self.tokenizer.token_to_id, (token, "[PAD]", "<pad>")),
        ]
        return next((int(each) for each in found if each is not None), 0)

    def encode(self, *parts: str) -> dict[str, Array]:
        """Takes a text, or a pair."""
        # This raises UnicodeEncodeError for a lone surrogate, where the library has a TypeError.
        "".join(parts).encode()
        if is_divided := self.takes_pairs and len(parts) == 1 and "\t" in parts[0].strip():
            parts = tuple(parts[0].split("\t", 1))
        encoding = self.tokenizer.encode(*parts)
        if not any(encoding.attention_mask):
            raise UnreadableError("the tokenizer makes no token of it")
        name = self.slots["ids"].name
        padded = f", padded on the right to {self.length}" if self.length else ""
        self.request.note(f"{name}: text tokenized by {self.file_name}{padded}")
        if is_divided:
            self.request.note(f"{name}: a tab divides a text into a pair of sentences")
        if encoding.overflowing:
            self.request.note(f"{name}: longer texts are cut to {self.limit} tokens")
        values = {
            "ids": encoding.ids,
            "mask": encoding.attention_mask,
            "types": encoding.type_ids,
            "positions": np.arange(len(encoding.ids)),
        }
        return {
            slot.name: slot.cast(values[role] if len(slot.dims or ()) == 1 else [values[role]])
            for role, slot in self.slots.items()
        }


@functools.cache
def encoder_for(request: Request) -> Encoder | None:
    """None if the model takes no tokens."""
    if request.for_outputs:
        return None
    path = request.find("tokenizer.json", "tokenizer")
    slots = [slot for slot in request.choices if slot.is_integer and slot.dims != ()]
    ids = _named("ids", slots)
    if ids and not path:
        raise RefusalError(
            f"{ids.name} takes tokens, but there is no tokenizer.json beside the model; "
            "--tokenizer names one"
        )
    unnamed = [slot for slot in slots if not any(_named(role, [slot]) for role in _ROLES)]
    ids = ids or next((slot for slot in unnamed if len(slot.dims or ()) <= 2), None)
    return Encoder(request, ids, path) if ids and path else None
