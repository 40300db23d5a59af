import pytest
import torch
from torch.export import Dim
from torch.fx.experimental.symbolic_shapes import ShapeEnv

import onnxray
from onnxray._export.frozen import stop_if_static


class Flatten(torch.nn.Module):
    def forward(self, x):
        return x.reshape(len(x), -1)


class Rows(torch.nn.Module):
    def forward(self, x):
        return torch.stack([x[row] for row in range(x.shape[0])])


class Sound(torch.nn.Module):
    def forward(self, x):
        flat = x.reshape(x.shape[0], -1)
        return torch.cond(
            flat.sum() > 0, lambda y: y @ torch.ones(12, 2), lambda y: y[:, :2] + 1, (flat,)
        )


LINE = Flatten.forward.__code__.co_firstlineno + 1
REPORT = rf"(?s)dimension 0 of x .* froze at 2.*test_frozen.py:{LINE}.*x.reshape\(len\(x\), -1\)"
X = torch.ones(2, 3, 4)


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("dim", [Dim.AUTO, Dim.DYNAMIC, Dim("batch")], ids=str)
def test_len_is_reported_with_its_line(dim, strict):
    class Converts(torch.nn.Module):
        def forward(self, x):
            return x * sum(range(x.shape[0]))

    # Dynamo follows len() without freezing it.
    model, report = (Converts(), r"(?s)froze at 2.*sum\(range") if strict else (Flatten(), REPORT)
    before = dict(vars(ShapeEnv))
    with pytest.raises(onnxray.Error, match=report), stop_if_static(1):
        torch.export.export(model, (X,), dynamic_shapes=({0: dim},), strict=strict)
    assert dict(vars(ShapeEnv)) == before


def test_through_torch_onnx_export_with_a_string():
    with pytest.raises(onnxray.Error, match=REPORT), stop_if_static(1):
        torch.onnx.export(Flatten().eval(), (X,), dynamic_shapes=({0: "batch"},))


@pytest.mark.parametrize("dim", [Dim.AUTO, Dim.DYNAMIC, Dim("batch"), "batch"], ids=str)
def test_to_onnx_reports_it_and_writes_nothing(dim, tmp_path):
    with pytest.raises(onnxray.Error, match=r"(?s)dimension 0 of x .* froze at 2.*row in range"):
        onnxray.to_onnx(Rows(), (X,), dynamic_shapes=({0: dim},), filename=tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_an_example_of_size_one():
    with pytest.raises(onnxray.Error, match="size of 2 or more"), stop_if_static(1):
        torch.export.export(Sound(), (X[:1],), dynamic_shapes=({0: Dim.AUTO},))


def test_no_false_alarm():
    with stop_if_static(1):
        program = torch.export.export(Sound(), (X,), dynamic_shapes=({0: Dim.AUTO},))
        torch.export.export(Flatten(), (X,), dynamic_shapes=({1: Dim.AUTO},))
    assert program.module()(torch.ones(5, 3, 4)).shape == (5, 2)
