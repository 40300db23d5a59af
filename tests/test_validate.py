"""validate, on small random copies of real architectures."""

import json

import numpy as np
import pytest
import torch
import transformers

import oracle
from command import INSTALLED, refusal
from onnxray._commands import validate
from onnxray._validate import text_generation

SIZES = {
    "vocab_size": 99,
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "intermediate_size": 48,
}


def test_the_export_has_the_contracts_names_and_decodes_like_pytorch(tmp_path, capsys):
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES, initializer_range=0.2))
    model.save_pretrained(tmp_path / "llama")
    flags = ["--trained", "--export", "onnx-dynamo", "--run", "-o", str(tmp_path / "out")]
    assert validate.main(["-m", str(tmp_path / "llama"), *flags]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("OK: ")
    assert ":export_exporter,onnx-dynamo;" in lines

    session, ids = oracle.session(tmp_path / "out/model.onnx"), np.array([[5, 6, 7, 8]])
    assert [each.name for each in session.get_outputs()] == [
        "logits",
        "present.0.key",
        "present.0.value",
    ]
    key = value = np.zeros((1, 2, 0, 8), "f")
    for start, end in ((0, 3), (3, 4)):
        feeds = {
            "input_ids": ids[:, start:end],
            "attention_mask": np.ones((1, end), int),
            "position_ids": np.arange(start, end)[None],
        }
        logits, key, value = session.run(
            None, feeds | {"past_key_values.0.key": key, "past_key_values.0.value": value}
        )
    np.testing.assert_allclose(
        logits[0, -1], model(torch.tensor(ids)).logits[0, -1].detach(), atol=1e-4
    )


def test_an_export_that_is_right_only_on_its_example_is_a_fault(tmp_path, capsys, monkeypatch):
    transformers.GPT2Config(n_layer=1, n_embd=32, n_head=2, vocab_size=99).save_pretrained(tmp_path)
    forward = text_generation.FlatDecoder.forward

    def ignoring_the_mask(self, ids, mask, positions, past):
        return forward(
            self, ids, mask.clamp(min=1) if torch.compiler.is_exporting() else mask, positions, past
        )

    monkeypatch.setattr(text_generation.FlatDecoder, "forward", ignoring_the_mask)
    assert validate.main(["-m", str(tmp_path), "--json"]) == 1
    [finding] = json.loads(capsys.readouterr().out)["findings"]
    assert "left_padded" in finding["message"]


@pytest.mark.parametrize(
    ("flags", "cause"), [([], "-m/--mid"), (["-m", "x", "--export", "magic"], "onnx-dynamo")]
)
def test_the_native_command_hands_over_and_mistakes_get_one_line(flags, cause):
    assert cause in refusal("validate", *flags, program=INSTALLED)


def test_a_folder_without_a_model_gets_one_line(tmp_path):
    assert str(tmp_path) in refusal("validate", "-m", tmp_path, program=INSTALLED)
