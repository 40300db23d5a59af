"""Both sides of what export decided on a size, and other values than the example's."""

import re
import runpy

import onnxruntime
import pytest
import torch
from torch.nn import functional

import onnxray
from command import ROOT

CASES = ROOT.parent / "shared/cases/export"


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def on_multiples(x):
    return x * 2 if x.shape[1] % 7 else x


def on_one_remainder(x):
    return x * 2 if x.shape[1] % 16 == 11 else x


def on_the_longer_side(x):
    return x * 2 if x.shape[1] > x.shape[2] else x


def on_equal_sides(x):
    return x * 2 if x.shape[1] == x.shape[2] else x


def past_an_edge_at_which_both_agree(x):
    return x[:, -100:].sum(1) if x.shape[1] >= 100 else x.sum(1)


def on_a_long_recording(x):
    return x * 2 if x.shape[1] > 160_000 else x


def on_both_sides(x):
    return x * 2 if x.shape[1] > 60 and x.shape[2] > 60 else x


def inside_another(x):
    return (x * 2 if x.shape[1] > 1024 else x + 0) if x.shape[1] > 128 else x


def beside_a_narrow_step(x):
    return x * (1.02 if x.shape[1] > 50 else 1) + x.bfloat16().float() * 0.01


def in_chunks(x):
    return torch.cat([chunk.cumsum(1) for chunk in x.split(64, 1)], 1)


@pytest.mark.parametrize(
    "function",
    [
        on_multiples,
        on_one_remainder,
        on_the_longer_side,
        on_equal_sides,
        past_an_edge_at_which_both_agree,
        on_a_long_recording,
        on_both_sides,
        inside_another,
        beside_a_narrow_step,
        in_chunks,
    ],
)
def test_a_decision_on_a_size_is_refused_with_its_line(function):
    line = function.__code__.co_firstlineno + 1
    with pytest.raises(onnxray.Error, match=rf"kept a branch.*\n  at test_guards.py:{line}\n"):
        onnxray.to_onnx(
            Function(function), (torch.randn(2, 8, 8),), dynamic_shapes=({1: "h", 2: "w"},)
        )


def test_a_branch_whose_sides_agree_passes_after_both_are_tried():
    model = Function(lambda x: x + x if x.shape[1] > 300 else x * 2)
    checks = onnxray.to_onnx(model, (torch.randn(2, 8),), dynamic_shapes=({1: "t"},)).checks
    assert sum(row["shapes"]["x"][1] > 300 for row in checks) == 2


def far_away(x):
    if x.shape[0] > 100_000:
        x = x * 2
    return x @ x.T


def far_away_refusal(x):
    if x.shape[0] > 100_000:
        raise ValueError
    return x @ x.T


def test_a_decision_out_of_reach_is_unchecked_unless_it_only_refuses(recwarn):
    example, shapes = (torch.randn(5, 3),), ({0: "n"},)
    onnxray.to_onnx(Function(far_away_refusal), example, dynamic_shapes=shapes)
    assert not [each for each in recwarn if "unchecked" in str(each.message)]
    with pytest.warns(UserWarning, match=r"(?s)unchecked: .*too large.*if x.shape\[0\] > 100_000"):
        onnxray.to_onnx(Function(far_away), example, dynamic_shapes=shapes)


def test_sides_are_unequal_even_if_the_model_takes_only_multiples():
    model = Function(lambda x: functional.pixel_unshuffle(x, 16))
    shapes = ({2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC},)
    checks = onnxray.to_onnx(model, (torch.randn(1, 1, 32, 32),), dynamic_shapes=shapes).checks
    signs = {torch.tensor(h - w).sign().item() for *_, h, w in (x["shapes"]["x"] for x in checks)}
    assert signs == {-1, 0, 1}


def test_a_translation_that_is_wrong_only_at_zero_is_refused():
    from onnxscript import opset18 as op

    def sign(x):
        return op.Div(x, op.Abs(x))

    table = {"custom_translation_table": {torch.ops.aten.sign.default: sign}}
    with pytest.raises(onnxray.Error, match=r"(?s)zeros in half of x.*aten.sign"):
        onnxray.to_onnx(Function(torch.sign), (torch.randn(4, 5),), exporter_kwargs=table)


class HalfStep(torch.nn.Module):
    def __init__(self, dtype):
        super().__init__()
        self.dtype, self.linear = dtype, torch.nn.Linear(16, 16)

    def forward(self, x):
        x = self.linear(x).to(self.dtype)
        return self.linear(((x * x + x) * x).float())


class Padded(torch.nn.Module):
    def __init__(self):
        super().__init__()
        layer = torch.nn.TransformerEncoderLayer(16, 2, 16, batch_first=True)
        self.encoder = torch.nn.TransformerEncoder(layer, 1)

    def forward(self, x):
        return self.encoder(x, src_key_padding_mask=(x[..., 0] > 2).cumsum(1) > 1)


@pytest.mark.parametrize(
    "model",
    [
        Function(lambda x: x.round().topk(3, 1)[1]),
        Function(lambda x: x.gather(1, x[..., :1].relu().argsort(1, True).expand_as(x))),
        HalfStep(torch.float16),
        HalfStep(torch.bfloat16),
        Padded(),
    ],
    ids=["topk", "argsort", "float16", "bfloat16", "padding"],
)
@pytest.mark.filterwarnings("error:.*unchecked")
def test_no_false_alarm(model):
    torch.manual_seed(0)
    example = torch.randn(2, 40, 16)
    checks = onnxray.to_onnx(model.eval(), (example,), dynamic_shapes=({0: "b", 1: "t"},)).checks
    assert len(checks) >= 7


@pytest.mark.parametrize(
    ("name", "axes", "lines"),
    [
        ("atan2_zeros", None, [9]),
        ("index_add_repeats", None, [13]),
        ("nearest_26_to_64", {"x": {2: "t"}}, [9]),
        ("pool_kernel_frozen", {"image": {2: "h", 3: "w"}}, [14, 15]),
    ],
)
@pytest.mark.skipif(not CASES.exists(), reason="the shared cases are not here")
@pytest.mark.filterwarnings("ignore")
def test_sbs_finds_a_hidden_fault_from_the_example_alone(tmp_path, name, axes, lines):
    case, file = runpy.run_path(str(CASES / f"{name}.py")), tmp_path / "a.onnx"
    model, example = case["Net"]().eval(), case["example"]
    arguments, names = tuple(example.values()), list(example)
    torch.onnx.export(model, arguments, file, input_names=names, dynamic_axes=axes, dynamo=False)
    assert onnxray.sbs(model, file, example, probes=0).verdict == "ok"
    report = onnxray.sbs(model, file, example)
    assert report.faults[0].source in [f"{name}.py:{line}" for line in lines]
    assert "it shows with" in report.summary


@pytest.mark.filterwarnings("ignore")
def test_sbs_keeps_a_program_to_its_guards(tmp_path):
    model, x, file = Function(on_multiples), torch.randn(2, 8), tmp_path / "a.onnx"
    axes = {"input_names": ["x"], "dynamic_axes": {"x": {1: "t"}}}
    torch.onnx.export(model, (x,), file, dynamo=False, **axes)
    static = torch.export.export(model, (x,))
    dynamic = torch.export.export(model, (x,), dynamic_shapes=({1: torch.export.Dim.AUTO},))
    assert onnxray.sbs(static, file).unchecked_reasons == ["guard_untested"]
    assert onnxray.sbs(static, file, probes=0).verdict == "ok"
    assert onnxray.sbs(dynamic, file, torch.randn(2, 9), probes=0).verdict == "ok"
    for program in (static, dynamic):
        with pytest.raises(onnxray.Error, match="holds only for other sizes"):
            onnxray.sbs(program, file, torch.randn(2, 14))
    assert re.search(r"it shows with x \[2, \d+\]", onnxray.sbs(model, file, x).summary)
    got = onnxruntime.InferenceSession(file).run(None, {"x": torch.ones(2, 14).numpy()})[0]
    assert (got == 2).all()


@pytest.mark.filterwarnings("ignore")
def test_sbs_tries_long_sizes_where_it_knows_no_guards(tmp_path):
    def looped(x):
        return torch.cat([x[:, at : at + 64] * 2 for at in range(0, x.shape[1], 64)], 1)

    model, x, file = Function(looped), torch.randn(2, 20), tmp_path / "a.onnx"
    axes = {"input_names": ["x"], "dynamic_axes": {"x": {1: "t"}}}
    torch.onnx.export(model, (x,), file, dynamo=False, **axes)
    assert onnxray.sbs(model, file, x).verdict == "fault"
    branching = Function(lambda x: x * 3 if x.shape[1] > 100 else x * 2)
    program = torch.export.export(branching, (x,), dynamic_shapes=({1: torch.export.Dim.AUTO},))
    torch.onnx.export(branching, (x,), file, dynamo=False, **axes)
    assert onnxray.sbs(program, file).unchecked_reasons == ["guard_untested"]
