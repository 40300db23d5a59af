"""The position of each token of a prompt."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._native import Error


def in_a_row(mask: Any) -> Any:
    return np.maximum(mask.cumsum(-1) - 1, 0)


def on_grids(tokens: Any, mask: Any, grids: Any, settings: Mapping[str, Any]) -> Any:
    """Time, row and column, for a model that keeps an image's shape, such as Qwen2.5-VL.

    A word has one number for all three, and the text after an image goes on from its longer side.
    """
    merge = settings.get("vision_config", {}).get("spatial_merge_size", 1)
    positions, waiting = np.zeros((3, *tokens.shape), np.int64), list(grids)
    for row, words in enumerate(tokens):
        columns, position = list(np.flatnonzero(mask[row])), 0
        while columns:
            block = np.zeros((3, 1), np.int64)
            if words[columns[0]] == settings.get("image_token_id"):
                if not waiting:
                    raise Error("the prompt has more image tokens than its images fill")
                frames, height, width = waiting.pop(0)
                block = np.indices((frames, height // merge, width // merge)).reshape(3, -1)
            taken, columns = columns[: block.shape[1]], columns[block.shape[1] :]
            positions[:, row, taken] = position + block[:, : len(taken)]
            position += block.max() + 1
    return positions
