import contextlib
import warnings

import onnx
import pytest
import torch
from onnxscript import opset18
from torch.export import Dim

import onnxray
from tiny_decoders import cache_argument, llama, pairs, tokens

BATCH = ({0: "batch"},)


def module(function):
    class Model(torch.nn.Module):
        def forward(self, x):
            return function(x)

    return Model().eval()


def export_with_relu_as(translation, model, *args):
    table = {"custom_translation_table": {torch.ops.aten.relu.default: translation}}
    return onnxray.to_onnx(model, args, exporter_kwargs=table)


def test_a_sound_model_passes_in_silence(tmp_path, capfd):
    model = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Softmax(-1)).eval()
    file = tmp_path / "model.onnx"
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        program = onnxray.to_onnx(
            model, (torch.randn(1, 4),), dynamic_shapes=BATCH, filename=file, save_ep=tmp_path / "p"
        )
    assert capfd.readouterr() == ("", "")
    assert {row["shapes"]["input"][0] for row in program.checks} >= {1, 2, 3}
    assert onnx.load(file).graph.output[0].type.tensor_type.shape.dim[0].dim_param == "batch"
    inputs = torch.load(tmp_path / "p.input.pt", weights_only=True)
    assert torch.equal(torch.export.load(tmp_path / "p.ep.pt2").module()(*inputs), model(*inputs))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 2 if x.shape[0] > 100 else x + 1,
        lambda x: x * 2 if x.shape[0] % 2 else x + 1,
        lambda x: x * 2 if x.shape[0] == 1 else x + 1,
    ],
    ids=["long", "odd", "one"],
)
def test_a_file_that_is_right_on_the_example_alone(function, tmp_path):
    file = tmp_path / "model.onnx"
    with pytest.raises(
        onnxray.Error, match=r"(?s)model.onnx is wrong.*export kept a branch"
    ) as raised:
        onnxray.to_onnx(module(function), (torch.rand(4, 3),), dynamic_shapes=BATCH, filename=file)
    assert file.exists()
    assert "sbs" not in str(raised.value)


def test_a_constant_that_sbs_faults_is_a_fault_with_its_node():
    def slightly_off(x):
        return opset18.Mul(opset18.Relu(x), opset18.Constant(value_float=1 + 8e-5))

    model, x = module(lambda x: x.relu()), torch.randn(99)
    with pytest.raises(onnxray.Error, match=r"(?s)differs by.*node \S+ \(Mul\).*aten.relu"):
        export_with_relu_as(slightly_off, model, x)


def amplifying(factor):
    """It stays in float32, so a run in float64 does not show how much rounding costs it."""
    return module(lambda x: (factor * x.float().tanh()).sin())


def test_a_file_whose_nodes_all_agree_is_not_called_wrong(tmp_path):
    model, x, file = amplifying(1e4), torch.linspace(-2, 2, 999), tmp_path / "model.onnx"
    program = onnxray.to_onnx(model, (x,), filename=file)
    row = program.checks[0]
    assert (row["verdict"], row["abs"] > 5e-4) == ("ok", True)
    assert onnxray.sbs(model, file, (x,))

    observer = onnxray.InputObserver()
    with observer(model):
        model(x)
    assert observer.check_discrepancies(program)[0]["verdict"] == "ok"
    assert observer.check_discrepancies(file)[0]["verdict"] == "fault"


def test_outputs_that_are_mostly_amplified_rounding_are_unchecked():
    with pytest.warns(UserWarning, match="unchecked.*amplifies"):
        program = onnxray.to_onnx(amplifying(1e7), (torch.linspace(-2, 2, 999),))
    assert program.checks[0]["reason"] == "outputs_drift"


@pytest.mark.parametrize(("offset", "is_right"), [(0.0, True), (1e-9, False), (0.1, False)])
def test_a_constant_that_is_added_to_zeros_is_a_fault_however_small(offset, is_right):
    def shifted(x):
        return opset18.Add(opset18.Relu(x), opset18.Constant(value_float=offset))

    with contextlib.nullcontext() if is_right else pytest.raises(onnxray.Error, match="differs"):
        export_with_relu_as(shifted, module(lambda x: x.relu()), -torch.ones(3))


def test_declared_bounds_and_derived_sizes_are_kept():
    class Model(torch.nn.Module):
        def forward(self, x, y):
            return x + y[1:] if x.shape[0] <= 8 else x

    size = Dim("size", min=2, max=8)
    args, shapes = (torch.rand(3), torch.rand(4)), {"x": {0: size}, "y": {0: size + 1}}
    assert len(onnxray.to_onnx(Model().eval(), args, dynamic_shapes=shapes).checks) > 2


def test_a_small_fault_beside_huge_values():
    model = module(lambda x: x.relu().masked_fill(x < -1, -1e9))
    with pytest.raises(onnxray.Error, match="output differs by"):
        export_with_relu_as(lambda x: opset18.LeakyRelu(x, alpha=0.001), model, torch.randn(99))


@pytest.mark.parametrize(
    ("function", "x"),
    [(lambda x: x.relu() * 1e32, torch.ones(3)), (lambda x: x.relu() + 2**58, torch.arange(3))],
    ids=["beyond a mask's size", "beyond float64"],
)
def test_a_fault_in_huge_values(function, x):
    with pytest.raises(onnxray.Error, match="output differs"):
        export_with_relu_as(lambda x: opset18.Add(x, x), module(function), x)


class Masked(torch.nn.Module):
    def forward(self, x, attention_mask):
        return torch.where(attention_mask[..., None], x, x.relu())


def test_zeros_in_another_librarys_mask_hide_no_fault():
    def export(mask):
        args = torch.ones(1, 3, 2), torch.tensor([mask]).bool()
        return export_with_relu_as(lambda x: opset18.Neg(x), Masked().eval(), *args)

    with pytest.raises(onnxray.Error, match="differs by 2"):
        export([0, 0, 0])
    with pytest.warns(UserWarning, match="unchecked.*may be padding"):
        export([0, 0, 1])


def test_padding_that_is_nan_in_float64_hides_no_fault():
    model = llama()
    model.set_attn_implementation("eager")
    kwargs = {"input_ids": tokens(1, 3), "attention_mask": torch.tensor([[0, 1, 1]])}
    table = {"custom_translation_table": {torch.ops.aten.silu.default: lambda x: opset18.Relu(x)}}
    with pytest.raises(onnxray.Error, match="logits differs"):
        onnxray.to_onnx(model, kwargs=kwargs | {"use_cache": False}, exporter_kwargs=table)


def test_an_output_that_is_always_empty_is_unchecked():
    with pytest.warns(UserWarning, match="unchecked: output_1 is empty"):
        onnxray.to_onnx(module(lambda x: (-x, x[x > 50].relu())), (torch.rand(3),))


def test_the_options_shape_the_file():
    model = torch.nn.Module()
    model.norm = lambda x: (x * (x.pow(2).mean(-1, True) + 1e-6).rsqrt() * torch.arange(4.0), x + 1)
    graph = onnxray.to_onnx(
        model.eval(),
        (torch.rand(2, 4),),
        dynamic_shapes=({0: Dim.DYNAMIC},),
        output_dynamic_shapes=({0: "rows"},),
        target_opset=21,
        optimizer_for_ort=True,
        method_name="norm",
        select=lambda result: result[0],
    ).model.graph
    assert [output.shape[0].value for output in graph.outputs] == ["rows"]
    assert graph.opset_imports[""] == 21
    assert [node.op_type for node in graph] == ["SimplifiedLayerNormalization"]


def test_rounding_that_the_model_magnifies_is_no_fault():
    model = module(lambda x: (x * x).mean(-1) - x.mean(-1) ** 2)
    x = 100 + torch.randn(16, 999, generator=torch.Generator().manual_seed(0))
    row = onnxray.to_onnx(model, (x,)).checks[0]
    assert row["SUCCESS"]
    assert row["abs"] > 2e-4


@pytest.mark.parametrize("mask", [[[1, 1, 0], [1, 1, 1]], [[0, 1, 1], [1, 1, 1]], [[1, 1, 0]]])
def test_resizing_hides_no_whole_row_of_a_mask(mask):
    couple = onnxray.CoupleInputsDynamicShapes((torch.tensor(mask),), {}, ({1: "length"},))
    for length in (1, 2, 7):
        assert couple.change_dynamic_dimensions({"length": length})[0].any(-1).all()


def test_float16():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 8))
    model, x = model.half().eval(), torch.randn(4, 64).half()
    assert onnxray.to_onnx(model, (x,)).checks[0]["SUCCESS"]
    with pytest.raises(onnxray.Error, match="differs by"):
        export_with_relu_as(lambda x: opset18.LeakyRelu(x, alpha=0.1), model, x)


@pytest.mark.parametrize(
    ("function", "dtype"),
    [(lambda x: x + torch.rand_like(x), torch.float32), (torch.asinh, torch.float64)],
    ids=["random", "no kernel"],
)
def test_what_cannot_be_checked_is_said(function, dtype):
    with pytest.warns(UserWarning, match="unchecked"):
        program = onnxray.to_onnx(module(function), (torch.ones(3, dtype=dtype),))
    assert program.checks[0]["verdict"] == "unchecked"


def test_auto_on_a_size_that_the_weights_fix_only_warns():
    args = (torch.rand(2, 4),)
    shapes = onnxray.all_dynamic_shapes_from_inputs(args, Dim.AUTO)
    with pytest.warns(UserWarning, match="dimension 1 of input .* froze at 4"):
        onnxray.to_onnx(torch.nn.Linear(4, 3).eval(), args, dynamic_shapes=shapes)


def test_freezing_can_be_allowed():
    model = module(lambda x: x * sum(range(x.shape[0])))
    with pytest.warns(UserWarning, match="froze at 2"):
        onnxray.to_onnx(model, (torch.rand(2, 3, 4),), dynamic_shapes=BATCH, stop_if_static=0)


def test_nested_inputs_constants_and_state():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(()))

        def forward(self, pair, scale, *, x, **more):
            self.calls += 1
            return {"x": (pair[0] - pair[1]) * scale + x, "none": None, "n": more["y"].shape[0]}

    model, same = Model().eval(), torch.rand(3)
    kwargs = {"y": torch.rand(7), "x": same}
    shapes = {"x": {0: "n"}, "pair": [{0: "n"}, {0: "n"}], "more": {"y": {0: "m"}}}
    program = onnxray.to_onnx(model, ([same, same], 2), kwargs, dynamic_shapes=shapes)
    assert [value.name for value in program.model.graph.inputs] == ["pair_0", "pair_1", "y", "x"]
    assert model.calls == 0


def test_a_decoder_from_an_empty_cache_and_shapes_written_by_hand():
    model = llama()
    name, length = cache_argument(model), {0: "batch", 2: "past"}
    kwargs = {name: onnxray.make_dynamic_cache(pairs(1, 1, 0)), "input_ids": tokens(1, 3)}
    kwargs["attention_mask"] = torch.ones(1, 3, dtype=torch.long)
    shapes = {"input_ids": {0: "batch", 1: "new"}, "attention_mask": {0: "batch", 1: "total"}}
    shapes[name] = [[length], [length]]
    program = onnxray.to_onnx(model, kwargs=kwargs, dynamic_shapes=shapes)
    assert {row["shapes"]["past_key_values.0.key"][2] for row in program.checks} >= {0, 1, 7}
    prompts, mask = tokens(2, 6), torch.ones(2, 6)
    expected = model.generate(prompts, max_new_tokens=4, do_sample=False)
    assert torch.equal(onnxray.onnx_generate(program, prompts, mask, None, 4), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dynamic_shapes": {"y": {0: "n"}}}, "has 'y', but the inputs are"),
        ({"dynamic_shapes": ({2: "n"},)}, "no axis 2"),
        ({"dynamic_shapes": ({0: "n"}, None)}, "a list of 1 entries"),
        ({"input_names": ["a", "b"]}, "at most 1 names"),
        ({"exporter": "other"}, "no exporter 'other'"),
    ],
)
def test_mistakes_get_one_line(options, message):
    with pytest.raises(ValueError, match=message):
        onnxray.to_onnx(module(torch.neg), (torch.ones(2),), **options)
