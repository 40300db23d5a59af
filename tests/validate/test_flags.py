"""The effect of each of validate's flags that no other test needs."""

import csv
import importlib.util
import json
import os
import sys

import pytest
import torch
import transformers

import onnxray
from command import SUPPORT
from folders import SMALL, llama, report
from onnxray._commands import config, validate
from onnxray._export.runners import FileRunner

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
        capsys, *own_code("x = x * mask * sum(range(x.shape[0]))"), "--stop-if-static", 1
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


def test_reports_of_every_kind_beside_a_folder(own_code, tmp_path, capsys):
    out = tmp_path / "out"
    flags = ["--inputs2", 0, "--repeat", 3, "--warmup", 1, "--dtype", "float16", "--opset", 21]
    flags += ["-o", out, *(f"-o{out}/report.{kind}" for kind in ("json", "csv", "txt"))]
    fields = report(capsys, *own_code(PLAIN), *flags, "--rewrite")
    assert json.loads((out / "report.json").read_text()) == fields
    assert (out / "report.txt").read_text().startswith("OK: ")
    [row] = csv.DictReader((out / "report.csv").read_text().splitlines())
    assert (row["export_opset"], "time_latency_t_std" in row) == ("21", True)
    assert "rewrite" in row["export_patches"]
    assert onnxray.info(out / "model.onnx").to_dict()["outputs"][0]["type"].startswith("float16")


def test_the_sizes_the_cache_and_the_seed_of_the_example(tmp_path):
    def example(**options):
        return onnxray.get_untrained_model_with_inputs(llama(tmp_path), **options)["inputs"]

    sized = example(inputs_kwargs={"sequence_length": 9, "sequence_length2": 4})
    assert (sized["past_key_values"].get_seq_length(), sized["input_ids"].shape[1]) == (9, 4)
    static = example(inputs_kwargs={"cls_cache": "StaticCache"})
    assert isinstance(static["past_key_values"], transformers.StaticCache)
    first, other, again = (example(seed=seed)["input_ids"] for seed in (1, 2, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_the_keywords_that_choose_weights_and_inputs(tmp_path):
    saved = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SMALL))
    saved.save_pretrained(tmp_path)
    usual = onnxray.get_untrained_model_with_inputs(tmp_path)
    chosen = onnxray.get_untrained_model_with_inputs(
        tmp_path, use_pretrained=True, add_second_input=0, drop_inputs=["position_ids"]
    )
    for data, expected in ((usual, False), (chosen, True)):
        assert torch.equal(data["model"].lm_head.weight, saved.lm_head.weight) == expected
        assert ("inputs2" in data, "position_ids" in data["inputs"]) == (not expected,) * 2
    _, data = onnxray.validate_model(
        tmp_path,
        use_pretrained=True,
        drop_inputs=["position_ids"],
        input_options={"sequence_length2": 4},
    )
    assert torch.equal(data["model"].lm_head.weight, saved.lm_head.weight)
    assert (data["inputs"]["input_ids"].shape[1], "position_ids" in data["inputs"]) == (4, False)


def test_weights_that_a_checkpoint_lacks_are_named(tmp_path, capsys):
    config = transformers.LlamaConfig(**SMALL, tie_word_embeddings=False)
    transformers.LlamaModel(config).save_pretrained(tmp_path / "part")
    flags = ["--subfolder", "part", "--trained", "-t", "text-generation", "-e", "export-nostrict"]
    [note] = report(capsys, "-m", tmp_path, *flags, "--inputs2", 0)["findings"]
    assert (note["kind"], note["tensors"]) == ("untrained", ["lm_head.weight"])


@pytest.mark.slow
def test_modelbuilder_is_judged_on_the_sets_that_its_attention_takes(tmp_path, capsys):
    if not importlib.util.find_spec("onnxruntime_genai") and not os.environ.get("CI"):
        pytest.skip("onnxruntime-genai is not installed")
    fields = report(capsys, "-m", llama(tmp_path, hidden_size=64), "-e", "modelbuilder")
    verdicts = {row["name"]: row["verdict"] for row in fields["rows"]}
    assert (fields["verdict"], verdicts["generation"]) == ("ok", "ok")
    assert verdicts["inputs_left_padded"] == "unchecked"
    assert fields["keys"]["op_onnx_com.microsoft_GroupQueryAttention"] == 1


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


def test_the_default_runtime_needs_no_onnxruntime_package(own_code, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    fields = report(capsys, *own_code(PLAIN), "--inputs2", 0)
    assert (fields["verdict"], fields["keys"]["model_trained"]) == ("ok", False)
    assert fields["keys"]["version_onnxruntime"].startswith("1.")


def test_a_device_on_which_no_node_ran(own_code, capsys, monkeypatch):
    """The Azure provider stands in for a GPU's, and takes no node."""

    def on_azure(file, request, deployed):
        return FileRunner(onnxray.load(file), "azure", deployed)

    monkeypatch.setattr("onnxray._validate.runtimes.in_onnxruntime", on_azure)
    fields = report(capsys, *own_code(PLAIN))
    assert (fields["verdict"], fields["unchecked_reasons"]) == ("unchecked", ["provider_unused"])
    assert "no node" in fields["summary"]


def test_another_engine_runs_the_export_and_gets_its_node(own_code, capsys):
    flags = [*own_code("x = (x * mask).erf()"), "--runtime", SUPPORT / "planted_adapter.py"]
    fields = report(capsys, *flags, "--inputs2", 0, "--runtime-option", "rounds=yes")
    assert (fields["verdict"], fields["findings"][-1]["reason"]) == ("ok", "lower_precision")
    fields = report(capsys, *flags, "--inputs2", 0, "--runtime-option", "kernel=Erf")
    [fault] = fields["findings"]
    assert (fault["reason"], fault["op_type"]) == ("wrong_kernel", "Erf")
    assert "modeling_own.py" in fault["source"]
    with pytest.raises(onnxray.Error, match="there is no runtime 'openvin'"):
        report(capsys, *flags, "--runtime", "openvin")
