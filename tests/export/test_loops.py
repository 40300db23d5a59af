import io

import onnx
import pytest
import torch

import onnxray
from exported_runs import DYNAMIC, Calls, assert_agrees, export, operators


class Prefixes(torch.nn.Module):
    def forward(self, count, x):
        def body(i, x):
            return x[: i.item() + 1].unsqueeze(1), x[i.item() + 1 :].unsqueeze(0)

        return onnxray.simple_loop_for(count, body, (x,), (0, 1))


class Segments(torch.nn.Module):
    """Attention within segments, as vision encoders do; the body reaches weights and sizes."""

    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 4)

    def forward(self, x, bounds):
        rows = x.shape[0]

        def body(i):
            piece = self.linear(x[bounds[i].item() : bounds[i + 1].item()])
            return (piece @ piece.T).softmax(-1) @ piece / (rows + 1)

        return onnxray.simple_loop_for(bounds.shape[0] - 1, body) * 2


def test_eager_concatenates_each_result_on_its_axis():
    down, across = Prefixes()(3, torch.arange(4.0))
    assert down.tolist() == [[0], [0], [1], [0], [1], [2]]
    assert across.tolist() == [[1, 2, 3, 2, 3, 3]]


def test_a_count_in_a_tensor_becomes_one_loop():
    proto = export(Prefixes(), (torch.tensor(4), torch.randn(10)), ({}, {0: DYNAMIC}))
    onnx.checker.check_model(proto, full_check=True)
    assert operators(proto.graph).count("Loop") == 1
    calls = [(torch.tensor(count), torch.randn(size)) for count, size in [(1, 3), (7, 9), (5, 5)]]
    assert_agrees(Prefixes(), proto, *calls)


def test_a_saved_program_with_a_closure_runs_and_converts():
    model = Segments()
    args = (torch.randn(6, 4), torch.tensor([0, 2, 6]))
    program = torch.export.export(model, args, dynamic_shapes=({0: DYNAMIC}, {0: DYNAMIC}))
    file = io.BytesIO()
    torch.export.save(program, file)
    program = torch.export.load(io.BytesIO(file.getvalue()))
    other = (torch.randn(9, 4), torch.tensor([0, 1, 4, 5, 9]))
    torch.testing.assert_close(program.module()(*other), model(*other))
    proto = torch.onnx.export(program, verbose=False).model_proto
    assert "Loop" in operators(proto.graph)
    assert_agrees(model, proto, args, other)


def test_loops_nest():
    def triangle(count, x):
        def row(i):
            return onnxray.simple_loop_for(i + 1, lambda j: x * j + i)

        return onnxray.simple_loop_for(count, row)

    proto = export(Calls(triangle), (torch.tensor(2), torch.randn(3)))
    assert operators(proto.graph).count("Loop") == 2
    assert_agrees(Calls(triangle), proto, (torch.tensor(4), torch.randn(3)))


def test_through_to_onnx(tmp_path):
    args = (torch.tensor(4), torch.randn(10))
    path = tmp_path / "loop.onnx"
    onnxray.to_onnx(Prefixes(), args, dynamic_shapes=({}, {0: "size"}), filename=path)
    proto = onnx.load(path)
    assert "Loop" in operators(proto.graph)
    assert_agrees(Prefixes(), proto, (torch.tensor(2), torch.randn(6)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, lambda i: torch.ones(1)), "at least one iteration"),
        ((torch.tensor(2.0), lambda i: torch.ones(1)), "one integer"),
        ((2, lambda i: i), "one dimension or more"),
        ((2, lambda i: torch.ones(1), (), (0, 1)), "2 concatenation_dims"),
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(onnxray.Error, match=message):
        onnxray.simple_loop_for(*arguments)


def test_a_body_that_writes_outside_is_refused():
    def count_up(count, x):
        total = x.clone()
        return onnxray.simple_loop_for(count, lambda i: total.add_(1) * 2)

    with pytest.raises(onnxray.Error, match="must not write"):
        torch.export.export(Calls(count_up), (torch.tensor(2), torch.ones(2)))
