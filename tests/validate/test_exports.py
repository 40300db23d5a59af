"""validate's own exports of real architectures, checked again from outside."""

import csv
import json
import runpy

import numpy as np
import onnxruntime
import pytest
import torch
import transformers
import transformers.models.mamba.modeling_mamba

import architectures
import onnxray
from folders import SMALL, llama, report
from onnxray._commands import config, exportsample, validate
from onnxray._program import loading


def test_a_window_holds_under_padding_with_the_contracts_names(tmp_path, capsys):
    torch.manual_seed(0)
    kinds = ["sliding_attention", "full_attention"]
    sizes = SMALL | {"num_hidden_layers": 2, "head_dim": 8, "initializer_range": 0.3}
    settings = transformers.Gemma3TextConfig(**sizes, sliding_window=6, layer_types=kinds)
    model = transformers.Gemma3ForCausalLM(settings).eval()
    model.save_pretrained(tmp_path / "=gemma")
    flags = ["--trained", "--export", "onnx-dynamo", "--run", "-o", str(tmp_path / "out")]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        assert validate.main(["-m", "=gemma", *flags]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("OK: ")
    assert any("inputs_past_window" in line and "past 11" in line for line in lines)
    keys = [line for line in lines if line.startswith(":")]
    assert keys == sorted(keys, key=lambda line: line.partition(",")[0])
    families = ("model_", "version_", "export_", "time_", "disc_", "onnx_", "op_onnx__MatMul")
    assert all(any(line.startswith(f":{family}") for line in keys) for family in families)
    with open(tmp_path / "out/summary.csv", newline="") as file:
        [row] = csv.DictReader(file)
    assert (row["model_id"], row["exporter"]) == ("'=gemma", "onnx-dynamo")
    assert float(row["discrepancies_abs"]) < 1e-3
    assert float(row["time_latency_eager"]) * float(row["time_latency"]) > 0

    session = onnxruntime.InferenceSession(tmp_path / "out/model.onnx")
    parts = [f"{layer}.{half}" for layer in (0, 1) for half in ("key", "value")]
    assert [each.name for each in session.get_outputs()] == [
        "logits",
        *(f"present.{p}" for p in parts),
    ]
    ids, mask = np.arange(3, 35).reshape(2, 16), np.ones((2, 16), int)
    mask[1, :3] = 0
    positions, past = np.maximum(mask.cumsum(1) - 1, 0), [np.zeros((2, 2, 0, 8), "f")] * 4
    for start, end in ((0, 9), (9, 15), (15, 16)):
        feeds = {f"past_key_values.{part}": each for part, each in zip(parts, past, strict=True)}
        feeds |= {"input_ids": ids[:, start:end], "position_ids": positions[:, start:end]}
        logits, *past = session.run(None, feeds | {"attention_mask": mask[:, :end]})
    whole = model(*map(torch.tensor, (ids, mask, positions)), use_cache=False).logits
    np.testing.assert_allclose(logits[:, -1], whole[:, -1].detach(), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Qwen2.5-VL", ["num_hidden_layers=1"]),
        ("Phi-4 multimodal", ["num_hidden_layers=1", "audio_config.num_blocks=1"]),
        ("ResNet", ["depths=[1,1,1,1]", "hidden_sizes=[8,8,16,16]"]),
    ],
)
@pytest.mark.slow("Qwen", "Phi")
def test_images_of_other_sizes_and_counts(tmp_path, capsys, name, options):
    fields = report(capsys, "-m", architectures.write(name, tmp_path), "--mop", *options)
    assert (fields["verdict"], fields["findings"]) == ("ok", [])
    # transformers cannot unfold several long recordings.
    assert {x["name"] for x in fields["rows"] if x["verdict"] != "ok"} <= {
        "inputs_past_audio_chunk"
    }
    assert "inputs_other_size" in [row["name"] for row in fields["rows"]]


@pytest.mark.slow
def test_a_model_that_is_wrong_at_other_sizes_of_image_is_made_for_one(tmp_path, capsys):
    flags = ["--mop", "num_hidden_layers=1", "--patch", "skip=symbolic_sizes", "-o", tmp_path]
    fields = report(capsys, "-m", architectures.write("BEiT", tmp_path), *flags)
    assert (fields["verdict"], fields["findings"][0]["kind"]) == ("fault", "frozen")
    assert fields["summary"].endswith("at one size of image only")
    shape = onnxruntime.InferenceSession(tmp_path / "model.onnx").get_inputs()[0].shape
    assert shape == ["batch_size", 3, 224, 224]
    size = "--iop", "image_height=224", "image_width=224"
    assert report(capsys, "-m", tmp_path, *flags[:4], *size)["verdict"] == "ok"


def test_strict_export_takes_a_decoder_and_its_cache(tmp_path, capsys):
    fields = report(capsys, "-m", llama(tmp_path), "-e", "export-strict", "--inputs2", 0)
    assert (fields["verdict"], fields["coverage"]["total"]) == ("ok", 1)
    assert fields["keys"]["disc_exported_abs"] < 1e-4


@pytest.mark.parametrize(("runtime", "optimizer"), [("ref", "os_ort"), ("torch", "slim")])
@pytest.mark.slow("torch")
def test_another_runtime_runs_an_optimized_file(tmp_path, capsys, runtime, optimizer):
    flags = ["--runtime", runtime, "--opt", optimizer, "-o", tmp_path / "out"]
    fields = report(capsys, "-m", llama(tmp_path), *flags)
    assert (fields["verdict"], fields["keys"]["version_runtime"]) == ("ok", runtime)
    assert fields["coverage"]["compared"] == fields["coverage"]["total"]
    fused = [key for key in fields["keys"] if key.startswith("op_onnx_") and "LayerNorm" in key]
    assert bool(fused) == (optimizer == "os_ort")


def test_the_config_is_shown_with_its_options_and_task(tmp_path, capsys):
    assert config.main(["-m", llama(tmp_path), "--task", "--mop", "hidden_act=relu", "--json"]) == 0
    shown = json.loads(capsys.readouterr().out)
    assert (shown["task"], shown["config"]["hidden_act"]) == ("text-generation", "relu")


@pytest.mark.parametrize("flags", [[], ["--standard-ops"]], ids=["fused", "standard"])
def test_the_sample_script_runs_as_it_is(tmp_path, capsys, monkeypatch, flags):
    is_fused = not flags
    flags = [*flags, "--drop", "position_ids", "--outnames", "scores", "--opset", "21"]
    assert exportsample.main(["-m", llama(tmp_path / "it's"), *flags]) == 0
    (tmp_path / "export.py").write_text(capsys.readouterr().out)
    monkeypatch.chdir(tmp_path)
    runpy.run_path("export.py")
    model = onnxray.load("model.onnx")
    assert (model.inputs[2], model.outputs[0]) == ("past_key_values.0.key", "scores")
    assert ("RotaryEmbedding" in str(model)) == is_fused


@pytest.mark.slow
def test_mamba_exports_with_its_recurrent_state(tmp_path):
    if not hasattr(transformers.models.mamba.modeling_mamba, "mamba_scan_forward"):
        pytest.skip("this transformers has Mamba's loop in another place, which is not patched")
    architectures.write("Mamba", tmp_path)
    assert validate.main(["-m", str(tmp_path)]) == 0


def test_attentions_scale_is_not_taken_for_a_rotation_by_zero(tmp_path):
    _, data = onnxray.validate_model(
        architectures.write("Llama", tmp_path),
        exporter="onnx-dynamo",
        model_options={"num_hidden_layers": 1},
        dump_folder=tmp_path,
    )
    program = loading.load_reference(data["exported_program"], data["inputs_first_token"])
    outline, inputs = loading.outline_of(program, guarded=False)
    found = onnxray.sbs(outline.model(), data["onnx_filename"], inputs)
    assert found, str(found)
