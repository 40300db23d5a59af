"""A seeded draw from all of transformers' model types, each as the default config of its class."""

import json
import random
from pathlib import Path

from transformers.models.auto import configuration_auto, modeling_auto

CAUSAL = modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
_SEED, _OF_EACH_KIND, _SET_ASIDE = 0, 150, 30


def draw():
    """Returns the 240 types to develop on and the 60 set aside. Half of each are causal."""
    chance, working, set_aside = random.Random(_SEED), [], []
    for kind in (set(CAUSAL), set(configuration_auto.CONFIG_MAPPING_NAMES) - set(CAUSAL)):
        drawn = chance.sample(sorted(kind), _OF_EACH_KIND)
        set_aside += drawn[:_SET_ASIDE]
        working += drawn[_SET_ASIDE:]
    return working, set_aside


def write(model_type, parent):
    """Makes a model with no weights in a folder of that name, and returns the folder."""
    folder = Path(parent, model_type)
    folder.mkdir(parents=True, exist_ok=True)
    saved = {"model_type": model_type}
    if model_type in CAUSAL:
        saved["architectures"] = [CAUSAL[model_type]]
    (folder / "config.json").write_text(json.dumps(saved))
    return folder
