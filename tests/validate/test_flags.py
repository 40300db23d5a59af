"""The effect of each of validate's flags that no other test needs."""

import json

import pytest
import torch
from folders import llama, report

import onnxray
from onnxray._commands import config, validate

PLAIN = "x = (x * mask).sin()"


def test_files_options_and_logs(own_code, tmp_path, capfd):
    flags = ["--save-ep", tmp_path / "net", "-o", tmp_path, "--ort-logs", "--inputs2", 0]
    flags += ["--expop", "opset_version=19", "--ortfusiontype", "bert", "--json"]
    assert validate.main([*map(str, (*own_code(PLAIN), *flags))]) == 0
    printed = capfd.readouterr()
    assert "onnxruntime" in printed.err
    assert [row["name"] for row in json.loads(printed.out)["rows"]] == ["inputs", "bert: inputs"]
    assert onnxray.info(tmp_path / "model.onnx").to_dict()["opsets"][0]["version"] == 19
    assert onnxray.sbs(tmp_path / "net.ep.pt2", tmp_path / "model.bert.onnx")


@pytest.mark.parametrize("runtime", ["orteval", "orteval10"])
def test_the_runtime_node_by_node(own_code, capsys, runtime):
    fields = report(capsys, *own_code(PLAIN), "--runtime", runtime)
    assert (fields["verdict"], fields["keys"]["version_runtime"]) == ("ok", runtime)


def test_stop_if_static_stops_before_translation(own_code, capsys):
    fields = report(
        capsys, *own_code("x = (x * mask).reshape(len(x), -1, 8)"), "--stop-if-static", 1
    )
    assert ([each["kind"] for each in fields["findings"]], fields["rows"]) == (["frozen"], [])


def test_without_patches_a_check_on_values_does_not_export(own_code, capsys):
    flags = own_code("torch._check_tensor_all_with(ValueError, mask >= 0); x = x * mask")
    assert report(capsys, *flags, "--patch")["verdict"] == "ok"
    assert "ERR_export" in report(capsys, *flags, "--no-patch", "--no-rewrite")["keys"]


@pytest.mark.slow
def test_same_as_trained_keeps_every_layer(tmp_path, capsys):
    folder = llama(tmp_path, num_hidden_layers=5)
    flags = ["-m", folder, "--export", "export-nostrict", "--no-run"]
    small, whole = (report(capsys, *flags, *more) for more in ([], ["--same-as-trained"]))
    assert small["keys"]["model_nweights"] < whole["keys"]["model_nweights"] / 1.5


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_a_missing_device_is_named(tmp_path):
    with pytest.raises(onnxray.Error, match="cuda"):
        validate.main(["-m", llama(tmp_path), "--device", "cuda"])


def test_a_cached_config_is_shown_without_asking_the_hub(hub_file, monkeypatch, capsys):
    import huggingface_hub

    hub_file("distilbert/distilgpt2", "config.json")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    assert config.main(["-m", "distilbert/distilgpt2", "--cached", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["config"]["n_layer"] == 6
    with pytest.raises(onnxray.Error):
        config.main(["-m", "distilbert/distilgpt2"])
