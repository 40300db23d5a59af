import runpy
from pathlib import Path

import onnx
import pytest
import torch
from torch.export import Dim

import onnxray
from tiny_decoders import WINDOW, bart, gemma2, llama, tokens

GREEDY = {"do_sample": False, "num_beams": 1}


class Scale(torch.nn.Module):
    def forward(self, x, extra=None, factor=1):
        return (x if extra is None else torch.cat([x, extra])) * factor

    def twice(self, x):
        return self(self(x, factor=2), factor=3)


def export_observed(model, file, *prompt, **options):
    observer = onnxray.InputObserver()
    with observer(model, store_n_calls=4):
        model.generate(*prompt, max_new_tokens=4, **GREEDY, **options)
    assert "forward" not in vars(model)
    kwargs, shapes = observer.infer_arguments(), observer.infer_dynamic_shapes(True)
    program = onnxray.to_onnx(model, kwargs=kwargs, dynamic_shapes=shapes, filename=file)
    assert len(program.checks) > 3
    rows = observer.check_discrepancies(file)
    assert [row.get("error") for row in rows] == [None] * 4
    return observer


def test_the_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "export_llm.py"))
    lines = ["call 0: ok", "call 1: ok", "call 2: ok", "same tokens as PyTorch: True"]
    assert capsys.readouterr().out.splitlines() == lines
    file = onnxray.load("llm.onnx")
    cache = [f"{layer}.{half}" for layer in (0, 1) for half in ("key", "value")]
    past = [f"past_key_values.{name}" for name in cache]
    assert file.inputs == ["input_ids", "attention_mask", "position_ids", *past]
    assert file.outputs == ["logits", *(f"present.{name}" for name in cache)]


@pytest.mark.slow
def test_a_sliding_window_observed_on_one_short_prompt(tmp_path):
    model, file = gemma2(), tmp_path / "model.onnx"
    export_observed(model, file, tokens(1, WINDOW - 1))
    prompts = tokens(3, 2 * WINDOW)
    mask = torch.ones_like(prompts)
    mask[1, :3] = 0
    expected = model.generate(prompts, attention_mask=mask, max_new_tokens=8, **GREEDY)
    assert torch.equal(onnxray.onnx_generate(file, prompts, mask, None, 8), expected)

    end = int(expected[0, -6])
    expected = model.generate(prompts, max_new_tokens=8, eos_token_id=end, **GREEDY)
    got, _, feeds = onnxray.onnx_generate(file, prompts, None, end, 8, True, pad_token_id=0)
    assert torch.equal(got, expected)
    assert feeds["past_key_values.0.key"].shape[2] == got.shape[1] - 1


@pytest.mark.slow
def test_an_encoder_decoder_is_right_at_its_first_step(tmp_path):
    export_observed(bart(), tmp_path / "model.onnx", tokens(2, 7), min_new_tokens=4)
    assert "past_key_values.0.decoder.key" in onnxray.load(tmp_path / "model.onnx").inputs


def test_what_is_inferred_suits_plain_torch_export():
    model, observer = llama(), onnxray.InputObserver()
    with observer(model):
        model.generate(tokens(2, 5), max_new_tokens=3, **GREEDY)
    kwargs, shapes = observer.infer_arguments(), observer.infer_dynamic_shapes()
    couple = onnxray.CoupleInputsDynamicShapes((), kwargs, shapes)
    assert couple.invalid_dimensions_for_export() is None
    program = torch.export.export(model, (), kwargs, dynamic_shapes=shapes)
    got, expected = (run(**observer.infer_arguments(2)) for run in (program.module(), model))
    assert onnxray.max_diff(expected, got)["abs"] < 1e-4


def test_positional_calls_and_a_wrong_file(tmp_path):
    model, observer, file = Scale().eval(), onnxray.InputObserver(), tmp_path / "model.onnx"
    with observer(model):
        model(torch.randn(2, 3))
        model(torch.randn(4, 3), torch.randn(5, 3))
    shapes = observer.infer_dynamic_shapes()
    assert shapes == ({0: Dim.DYNAMIC}, {0: Dim.DYNAMIC})
    assert [tuple(x.shape) for x in observer.infer_arguments(0)] == [(2, 3), (0, 3)]
    onnxray.to_onnx(model, observer.infer_arguments(), dynamic_shapes=shapes, filename=file)
    assert [row["SUCCESS"] for row in observer.check_discrepancies(file)] == [True, True]

    swapped = onnx.load(file)
    next(node for node in swapped.graph.node if node.op_type == "Concat").input.reverse()
    assert [row["SUCCESS"] for row in observer.check_discrepancies(swapped)] == [True, False]
    assert observer.check_discrepancies(swapped, atol=100)[1]["SUCCESS"]


def test_a_number_that_changes_must_be_removed():
    model, observer = Scale(), onnxray.InputObserver()
    with pytest.raises(onnxray.Error, match="no call was observed"):
        observer.infer_arguments()
    with observer(model):
        model(torch.ones(2), factor=2)
        model(x=torch.ones(3), factor=3)
    with pytest.raises(onnxray.Error, match="'factor' changes between calls"):
        observer.infer_arguments()
    observer.remove_inputs(["factor"])
    assert observer.infer_dynamic_shapes() == {"x": {0: Dim.DYNAMIC}}


def test_value_if_missing():
    model, observer = Scale(), onnxray.InputObserver({"extra": torch.full((1, 3), 7.0)})
    with observer(model):
        model(x=torch.ones(2, 3))
        model(x=torch.ones(2, 3), extra=torch.ones(4, 3))
    assert observer.infer_arguments(0)["extra"].tolist() == [[7, 7, 7]]


def test_method_to_onnx_on_another_method(tmp_path):
    twice = onnxray.method_to_onnx(Scale().eval(), "twice", filename=tmp_path / "model.onnx")
    assert twice(torch.ones(2)).tolist() == [6, 6]
    with pytest.raises(onnxray.Error, match="1 of 2 calls"):
        twice.check_discrepancies()
    twice(torch.ones(3))
    assert onnxray.run(tmp_path / "model.onnx", [torch.ones(5)])["output"].tolist() == [6] * 5


@pytest.mark.parametrize("cache", ["dynamic", "static"])
@pytest.mark.slow("static")
def test_method_to_onnx_in_place_of_forward(cache, tmp_path):
    model, prompt, file = llama(), tokens(1, 5), tmp_path / "model.onnx"
    model.set_attn_implementation("eager")
    options = {"max_new_tokens": 5, "cache_implementation": cache, **GREEDY}
    expected = model.generate(prompt, **options)
    model.forward = onnxray.method_to_onnx(model, filename=file)
    assert torch.equal(model.generate(prompt, **options), expected)
    assert [row["SUCCESS"] for row in model.forward.check_discrepancies()] == [True, True]
    if cache == "dynamic":
        assert torch.equal(onnxray.onnx_generate(file, prompt, None, None, 5), expected)


def test_the_options_of_method_to_onnx_and_of_its_check(tmp_path):
    options = {"convert_after_n_calls": 1, "skip_kwargs_names": ["factor"]}
    file = tmp_path / "model.onnx"
    scale = onnxray.method_to_onnx(Scale().eval(), filename=file, dynamic_batch_for=[0], **options)
    scale(torch.ones(1), factor=5)
    assert onnxray.run(file, [torch.ones(3)])["output"].tolist() == [1] * 3
    [row] = scale.check_discrepancies(hist=[-1], include_io=False)
    assert (row[">-1"], "inputs" in row) == (1, False)


def test_new_arguments_take_the_form_of_those_seen():
    model, observer = Scale(), onnxray.InputObserver()
    with observer(model):
        model(x=torch.ones(2, 3), extra=torch.ones(4, 3))
    flat = observer.infer_arguments({"x": torch.ones(5, 3)}, flat=True)
    assert [tuple(tensor.shape) for tensor in flat] == [(5, 3), (0, 3)]
    args, kwargs = observer.infer_arguments(as_args_kwargs=True)
    assert (observer.num_obs(), args, list(kwargs)) == (1, (), ["x", "extra"])
