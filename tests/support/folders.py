"""Folders that hold a model's config, and validate run on them in this process."""

import json

from onnxray._commands import validate

SMALL = {
    "vocab_size": 99,
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "intermediate_size": 48,
}

_OWN_CODE = """
import torch
import transformers
from transformers.modeling_outputs import BaseModelOutput


class OwnConfig(transformers.PreTrainedConfig):
    model_type = "own"


class Mixer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(8, 8)

    def forward(self, x, mask):
        x = self.linear(x)
        {body}
        return x.tanh()


class OwnModel(transformers.PreTrainedModel):
    config_class = OwnConfig

    def __init__(self, config):
        super().__init__(config)
        self.embedding, self.mixer = torch.nn.Embedding(config.vocab_size, 8), Mixer()
        self.post_init()

    def forward(self, input_ids, attention_mask):
        return BaseModelOutput(self.mixer(self.embedding(input_ids), attention_mask[..., None]))
"""
BODY_LINE = _OWN_CODE.splitlines().index("        {body}") + 1


def with_config(folder, **settings):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(settings))
    return str(folder)


def llama(folder, **settings):
    return with_config(
        folder, **{"model_type": "llama", "architectures": ["LlamaForCausalLM"]} | SMALL | settings
    )


def with_own_code(folder, body):
    """A model that transformers does not know, with `body` as one line of it."""
    classes = {"AutoConfig": "modeling_own.OwnConfig", "AutoModel": "modeling_own.OwnModel"}
    path = with_config(folder, model_type="own", vocab_size=50, auto_map=classes)
    (folder / "modeling_own.py").write_text(_OWN_CODE.format(body=body))
    return path


def report(capsys, *flags):
    status = validate.main([*map(str, flags), "--json"])
    fields = json.loads(capsys.readouterr().out)
    assert ("ok", "fault", "unchecked")[status] == fields["verdict"]
    return fields


def wrong_sets(fields):
    return {row["name"] for row in fields["rows"] if row["verdict"] == "fault"}
