"""What a model has and its file lacks: state, arguments and dynamic axes."""

import numpy as np
import onnxruntime
import pytest
import torch

import onnxray


class Stream(torch.nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.kind, self.conv = kind, torch.nn.Conv1d(2, 3, 3)
        if kind == "attribute":
            self.history = torch.zeros(1, 2, 2)
        else:
            self.register_buffer("history", torch.zeros(1, 2, 2))

    def forward(self, x):
        whole = torch.cat([self.history, x], -1)
        if self.kind == "in place":
            self.history.copy_(whole[..., -2:])
        else:
            self.history = whole[..., -2:]
        return self.conv(whole)


@pytest.mark.parametrize("kind", ["assigned", "in place", "attribute"])
@pytest.mark.filterwarnings("ignore:.*history")
def test_state_is_reported_and_then_streams_through_the_file(tmp_path, kind):
    model, chunks, file = Stream(kind).eval(), torch.randn(3, 1, 2, 6), tmp_path / "a.onnx"
    with pytest.raises(onnxray.Error, match=r"(?s)changes history when it is called.*state=True"):
        onnxray.to_onnx(model, (chunks[0],))
    assert not model.history.any()
    shapes = ({2: "time"},)
    exported = onnxray.to_onnx(
        model, (chunks[0],), dynamic_shapes=shapes, filename=file, state=True
    )
    session, state = onnxruntime.InferenceSession(file), exported.initial_state["state_history"]
    state = state.numpy()
    for chunk in chunks:
        feeds = {"x": chunk.numpy(), "state_history": state}
        got, state = session.run(["output", "next_state_history"], feeds)
        np.testing.assert_allclose(got, model(chunk).detach(), atol=1e-5)


class Remembering(torch.nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.kind, self.offset, self.past = kind, 0, [torch.zeros(4)]
        self.register_buffer("peak", torch.ones(()))

    def forward(self, x):
        if self.kind == "peak":
            self.peak.copy_(torch.maximum(self.peak, x.abs().max()))
        elif self.kind == "past":
            self.past.append(x)
            return x + self.past[-2]
        else:
            self.offset += 1
        return x / self.peak + (self.offset > 10)


@pytest.mark.parametrize("kind", ["peak", "past", "offset"])
@pytest.mark.filterwarnings("ignore")
def test_other_kinds_of_state_are_reported_and_left_as_they_were(tmp_path, kind):
    model, x, file = Remembering(kind), torch.tensor([0.5, -0.7, 0.1, 0.9]), tmp_path / "a.onnx"
    with pytest.raises(onnxray.Error, match=f"after its first call: the model changes {kind}"):
        onnxray.to_onnx(model, (x,), filename=file)
    assert (model.offset, len(model.past), model.peak) == (0, 1, 1)
    assert [each.reason for each in onnxray.sbs(model, file, x).faults] == ["state_dropped"]


class Table(torch.nn.Module):
    table = None

    def forward(self, x):
        if self.table is None:
            self.table = torch.arange(4.0)
        return x + self.table


@pytest.mark.filterwarnings("error:.*state=True", "ignore:.*table")
def test_a_table_that_is_filled_once_is_no_state():
    assert all(row["SUCCESS"] for row in onnxray.to_onnx(Table(), (torch.randn(4),)).checks)


def test_a_batch_norm_in_training_mode_is_named():
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4))
    with pytest.raises(onnxray.Error, match="1: a BatchNorm in training mode"):
        onnxray.to_onnx(model, (torch.randn(5, 4),))


class Masked(torch.nn.Module):
    def forward(self, x, mask=None, labels=None, scale: float | None = None):
        return x * 2 if mask is None else x * mask


def test_an_argument_that_the_file_lacks_is_named(recwarn):
    x = torch.randn(3)
    onnxray.to_onnx(Masked(), (x,), {"mask": None})
    assert not [each for each in recwarn if "no input" in str(each.message)]
    with pytest.warns(UserWarning, match="has no input for mask, which") as caught:
        onnxray.to_onnx(Masked(), (x,))
    assert [each.filename for each in caught if "no input" in str(each.message)] == [__file__]


def test_dynamic_axes_give_a_dynamic_file(tmp_path):
    model, file = torch.nn.Linear(4, 2), tmp_path / "a.onnx"
    names = {"input_names": ["rows"], "output_names": ["y"], "filename": file}
    axes = {"rows": {0: "batch"}, "y": {0: "batch"}}
    onnxray.to_onnx(model, (torch.randn(3, 4),), exporter_kwargs={"dynamic_axes": axes}, **names)
    session = onnxruntime.InferenceSession(file)
    assert (session.get_inputs()[0].shape, session.get_outputs()[0].shape) == (
        ["batch", 4],
        ["batch", 2],
    )
    with pytest.raises(ValueError, match="dynamic_axes has 'rows'"):
        onnxray.to_onnx(model, (torch.randn(3, 4),), exporter_kwargs={"dynamic_axes": axes})
