"""validate -i."""

import numpy as np
import pytest
import torch

import onnxray
from folders import llama, report, with_config, wrong_sets

IDS = torch.arange(10).reshape(2, 5)
TEXT = {"input_ids": IDS, "attention_mask": torch.ones_like(IDS)}


def test_a_fault_that_only_the_second_file_reaches(own_code, tmp_path, capsys):
    long = np.ones((1, 200), np.int64)
    torch.save(TEXT, tmp_path / "short.pt")
    np.savez(tmp_path / "long.npz", attention_mask=long, input_ids=long)
    flags = own_code("x = x * mask * (2 if x.shape[1] > 150 else 3)")
    fields = report(capsys, *flags, "-i", tmp_path / "short.pt", "-i", tmp_path / "long.npz")
    rows = {row["name"]: row for row in fields["rows"]}
    assert (rows["inputs"]["sizes"], rows["inputs"]["verdict"]) == ("batch 2, sequence 5", "ok")
    assert rows["inputs_given2"]["sizes"] == "batch 1, sequence 200"
    assert rows["inputs_sequence70"]["verdict"] == "ok"
    assert "inputs_given2" in wrong_sets(fields)


def test_the_copy_takes_the_real_tokens(tmp_path):
    given = {"input_ids": IDS + 4000}
    data = onnxray.get_untrained_model_with_inputs(llama(tmp_path, vocab_size=5000), inputs=given)
    assert torch.equal(data["inputs"]["input_ids"], given["input_ids"])
    assert data["dynamic_shapes"] == {"input_ids": {0: "batch_size", 1: "sequence_length"}}


def test_the_sides_of_an_image_vary_and_its_channels_do_not(tmp_path):
    folder = with_config(tmp_path, model_type="resnet", depths=[1], hidden_sizes=[8])
    given = {"pixel_values": torch.randn(1, 3, 20, 20, dtype=torch.float64)}
    data = onnxray.get_untrained_model_with_inputs(folder, inputs=given)
    assert data["dynamic_shapes"] == {"pixel_values": {0: "batch_size", 2: "height", 3: "width"}}
    assert data["inputs_width52"]["pixel_values"].shape == (1, 3, 20, 52)


def test_a_spectrogram_is_told_from_a_waveform_by_the_config(tmp_path):
    folder = with_config(tmp_path, model_type="audio-spectrogram-transformer", max_length=36)
    given = {"input_values": torch.randn(2, 36, 128)}
    data = onnxray.get_untrained_model_with_inputs(folder, inputs=given)
    assert data["dynamic_shapes"] == {"input_values": {0: "batch_size", 1: "frames"}}


def test_a_cache_that_is_given_comes_back(tmp_path):
    folder = llama(tmp_path)
    given = onnxray.get_untrained_model_with_inputs(folder)["inputs"]
    summary, data = onnxray.validate_model(
        folder, inputs=given, exporter="onnx-dynamo", do_run=True
    )
    assert summary["verdict"] == "ok", data["report"]
    assert data["inputs_past0"]["attention_mask"].shape == (2, 3)
    assert list(data["select"](data["model"](**data["inputs"]))) == ["logits", "present"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"text", "it does not load"),
        ({"input_id": IDS}, "no argument of LlamaForCausalLM 'input_id'; did you mean input_ids"),
        ({"use_cache": True}, "it holds no tensor"),
        ({"input_ids": IDS}, "its attention_mask does not match that of"),
        (
            TEXT | {"input_ids": IDS + 99},
            "LlamaForCausalLM refuses these inputs: index out of range",
        ),
    ],
)
def test_a_bad_file_gets_one_line_with_its_name(tmp_path, content, cause):
    bad = tmp_path / "bad.pt"
    bad.write_bytes(content) if isinstance(content, bytes) else torch.save(content, bad)
    with pytest.raises(onnxray.Error, match=cause) as caught:
        onnxray.validate_model(llama(tmp_path), inputs=[TEXT, bad])
    assert str(caught.value).startswith(f"{bad}: ")
    assert "\n" not in str(caught.value)
