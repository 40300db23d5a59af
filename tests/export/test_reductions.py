"""Products, distances, Fourier transforms and tiny constants, against PyTorch at other sizes."""

import math

import numpy as np
import onnxruntime
import pytest
import torch

import onnxray
from exported_runs import Calls


def _long_convolution(x):
    length = x.shape[1]
    spectrum = torch.fft.rfft(x, 2 * length, dim=1)
    return torch.fft.irfft(spectrum * spectrum, 2 * length, dim=1)[:, :length] + x


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.cumprod(-1),
        lambda x: torch.stack([torch.cdist(x, x.round(), p) for p in (0, 1, 2, 3, math.inf)]),
        _long_convolution,
        lambda x: (x * 9).long() % x.shape[1],
        lambda x: (x.relu() + 1e-10).log(),
    ],
    ids=["cumprod", "cdist", "irfft", "remainder", "epsilon"],
)
def test_an_ordinary_session_agrees(function):
    shapes = [{0: "batch", 1: "length"}]
    exported = onnxray.to_onnx(Calls(function), (torch.randn(2, 10, 4),), dynamic_shapes=shapes)
    session, x = (
        onnxruntime.InferenceSession(exported.model_proto.SerializeToString()),
        torch.randn(3, 7, 4),
    )
    [got] = session.run(None, {session.get_inputs()[0].name: x.numpy()})
    np.testing.assert_allclose(got, function(x), atol=1e-4)
