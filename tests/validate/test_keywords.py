"""The keywords of the Python functions behind `validate` and `config`."""

import pytest

import onnxray
from folders import llama
from onnxray._commands import validate
from onnxray._validate import start

BASE = ["-m", "some/model", "-e", "onnx-dynamo", "--run"]


class _RequestedError(Exception):
    pass


@pytest.mark.parametrize(
    ("keyword", "value", "flags", "field"),
    [
        ("task", "fill-mask", "-t fill-mask", "task"),
        ("dtype", "float16", "--dtype float16", "dtype"),
        ("device", "meta", "--device meta", "device"),
        ("same_as_pretrained", True, "--same-as-trained", "full_size"),
        ("subfolder", "unet", "--subfolder unet", "subfolder"),
        ("inputs2", 3, "--inputs2 3", "increment"),
        ("optimization", "slim", "--opt slim", "optimization"),
        ("quiet", True, "-q", "quiet"),
        ("patch", False, "--no-patch", "patches"),
        ("rewrite", True, "--rewrite", "rewrite"),
        ("stop_if_static", 1, "--stop-if-static 1", "stop_if_static"),
        ("ortfusiontype", "bert", "--ortfusiontype bert", "fusions"),
        ("exporter_options", {"optimize": False}, "--expop optimize=False", "exporter_options"),
        ("opset", 21, "--opset 21", "opset"),
        ("runtime", "ref", "--runtime ref", "runtime"),
        ("repeat", 3, "--repeat 3", "repeat"),
        ("warmup", 2, "--warmup 2", "warmup"),
        ("output_names", ["a", "b"], "--outnames a,b", "output_names"),
        ("ort_logs", True, "--ort-logs", "runtime_logs"),
        ("quiet_input_sets", ["inputs2"], "--quiet-input-sets inputs2", "tolerated_sets"),
        ("save_ep", "program", "--save-ep program", "program_file"),
        ("verbose", 2, "-v 2", "verbose"),
    ],
)
def test_a_keyword_asks_for_what_its_flag_does(monkeypatch, keyword, value, flags, field):
    """The effect of each flag is tested beside this file."""

    def stop(request, progress):
        raise _RequestedError(request)

    def asked(function, *args, **kwargs):
        with pytest.raises(_RequestedError) as caught:
            function(*args, **kwargs)
        [request] = caught.value.args
        found = getattr(request if hasattr(request, field) else request.recipe, field)
        return list(found) if isinstance(found, tuple) else found

    monkeypatch.setattr(start, "validate", stop)
    call = onnxray.validate_model, "some/model"
    usual = {"do_run": True, "exporter": "onnx-dynamo"}
    by_keyword = asked(*call, **usual, **{keyword: value})
    assert by_keyword == asked(validate.main, [*BASE, *flags.split()]) != asked(*call, **usual)


def test_the_task_the_subfolder_and_the_rope_of_a_small_copy(tmp_path, capsys):
    llama(tmp_path / "part")
    data = onnxray.get_untrained_model_with_inputs(
        tmp_path, task="text-classification", subfolder="part", dynamic_rope=True, verbose=1
    )
    assert type(data["model"]).__name__ == "LlamaForSequenceClassification"
    assert data["model"].model.rotary_emb.rope_type == "dynamic"
    assert "for text-classification" in capsys.readouterr().err


def test_a_configs_own_code_runs_only_if_it_is_trusted(own_code):
    _, folder, _ = own_code("pass")
    with pytest.raises(onnxray.Error, match="code of its own"):
        onnxray.get_pretrained_config(folder)
    assert onnxray.get_pretrained_config(folder, trust_remote_code=True).model_type == "own"


@pytest.mark.parametrize("name", ["get_pretrained_config", "get_untrained_model_with_inputs"])
def test_use_preinstalled_takes_a_cached_config(monkeypatch, tmp_path, name):
    import huggingface_hub

    cached, function = f"{llama(tmp_path)}/config.json", getattr(onnxray, name)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    monkeypatch.setattr(
        huggingface_hub,
        "try_to_load_from_cache",
        lambda _, file: cached if file == "config.json" else False,
    )
    assert function("some/model", use_preinstalled=False, use_only_preinstalled=True)
    with pytest.raises(onnxray.Error, match="some/model"):
        function("some/model", use_preinstalled=False)
