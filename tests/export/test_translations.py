"""Operators and arithmetic on sizes that to_onnx must get right where torch's exporter does not."""

import itertools
import math

import pytest
import torch
from torch.nn import functional

import onnxray
from exported_runs import DYNAMIC, Calls, assert_agrees, operators


def converted(function, example, shapes=None):
    model = Calls(function)
    return model, onnxray.to_onnx(model, example, dynamic_shapes=shapes, check=False).model_proto


def test_atan2_at_zeros_and_infinities():
    numbers = [0.0, -0.0, 1.0, -1.0, 1e-40, -3.5, math.inf, -math.inf]
    y, x = torch.tensor(list(itertools.product(numbers, repeat=2))).T.contiguous()
    assert_agrees(*converted(torch.atan2, (y, x)), (y, x), tolerance=1e-6)


def test_nearest_interpolation_picks_pytorchs_pixels():
    def resize(x):
        image = x[..., None] + x[:, :, None]
        return (
            functional.interpolate(x, size=64),
            functional.interpolate(x, scale_factor=1.7),
            functional.interpolate(image, size=(x.shape[2] + 6, 46)),
            functional.interpolate(image, scale_factor=(0.7, 3.0)),
        )

    calls = [(torch.randn(1, 2, length),) for length in range(3, 70)]
    assert_agrees(*converted(resize, calls[17], [{2: DYNAMIC}]), *calls, tolerance=0)


def test_a_whole_factor_is_still_a_resize():
    x = torch.randn(1, 2, 5, 4)
    _, proto = converted(lambda x: functional.interpolate(x, scale_factor=2), (x,), [{2: DYNAMIC}])
    assert operators(proto.graph) == ["Resize"]


def test_adaptive_pooling_of_any_size():
    def pool(x):
        return functional.adaptive_avg_pool2d(x, (3, 2)), functional.adaptive_avg_pool1d(x[0], 4)

    calls = [(torch.randn(2, 3, *size),) for size in [(6, 8), (7, 5), (2, 13), (12, 3)]]
    assert_agrees(*converted(pool, calls[0], [{2: DYNAMIC, 3: DYNAMIC}]), *calls)


def test_running_extremes_and_sorted_search():
    def search(x, sought):
        edges = x.nan_to_num().sort().values
        return (
            *x.cummax(1),
            *x.cummin(0),
            *sought.long().cummax(-1),
            torch.searchsorted(edges, sought, right=True, out_int32=True),
            torch.searchsorted(edges[0], sought),
        )

    def call(length):
        return torch.randint(9, (3, length)).float(), torch.randint(-1, 11, (3, 7)).float()

    calls = [call(length) for length in (5, 1, 2, 8, 31, 32, 33)]
    assert_agrees(*converted(search, calls[0], [{1: DYNAMIC}, None]), *calls, tolerance=0)


def test_a_scattered_mean():
    def gather(target, index, source):
        return [
            kind(target).scatter_reduce(0, index, kind(source), reduce, include_self=own)
            for kind, reduce in [(torch.clone, "mean"), (torch.Tensor.long, "mean"), (abs, "amax")]
            for own in (True, False)
        ]

    call = torch.randn(5, 2) * 9, torch.randint(3, (6, 2)), torch.randn(6, 2) * 9
    assert_agrees(*converted(gather, call), call)


def test_moves_of_complex_tensors():
    def rotate(x):
        turns = torch.polar(torch.ones_like(x), x)
        picked = turns.index_select(-1, torch.tensor([2, 0]))
        moved = turns[:, None], turns.unsqueeze(-1), turns[..., 1], picked.expand(2, -1, -1)
        return [torch.view_as_real(each) for each in moved]

    calls = [(torch.randn(rows, 3),) for rows in (2, 5)]
    assert_agrees(*converted(rotate, calls[0], [{0: DYNAMIC}]), *calls)


def test_a_number_minus_a_tensor():
    def subtract(mask):
        return 1.0 - mask, 2 - mask, len(mask) - mask.half(), torch.rsub(mask, 1.5, alpha=2)

    calls = [(torch.randint(2, (rows, 3)),) for rows in (2, 5)]
    assert_agrees(*converted(subtract, calls[0], [{0: DYNAMIC}]), *calls)


def test_pieces_of_a_dynamic_length():
    def halve(x):
        return torch.cat([x, x + 1], 1).chunk(2, -1), x.repeat(1, 2).split(x.shape[1] + 1, 1)

    calls = [(torch.randn(2, length),) for length in (4, 2, 9)]
    assert_agrees(*converted(halve, calls[0], [{1: DYNAMIC}]), *calls)


def test_a_closure_made_during_export_works_afterwards():
    kept = []

    def keep(x):
        kept.append(lambda rows: len(rows) + 1)
        return x + 1

    converted(keep, (torch.ones(2),))
    assert kept[-1]("ab") == 3


def rows_of(x):
    return len(x)


SIZES = {
    "len": lambda x: rows_of(x) + len(x.shape),
    "int": lambda x: int(x.shape[0] * 0.29) + int(x.shape[0]) + int("7"),
    "float": lambda x: math.ceil(float(x.shape[0]) * 1.1) + round(x.shape[0] / 2),
    "sqrt": lambda x: int(math.sqrt(x.shape[0])),
    "extremes": lambda x: max(4, x.shape[0] // 3, 2) + min(9, x.shape[0], 60),
    "negative_floor": lambda x: -(-x.shape[0] // 4),
    "int_as_a_type": lambda x: len(x) * isinstance(2, int) + torch.ones(2, dtype=int).ndim,
}


@pytest.mark.parametrize("name", SIZES)
def test_a_size_computed_in_python_stays_dynamic(name):
    size, code = SIZES[name], SIZES[name].__code__
    calls = [(torch.ones(length, 2),) for length in (10, 2, 3, 5, 16, 50, 100, 200)]
    assert_agrees(*converted(lambda x: x.new_ones(size(x)), calls[0], [{0: DYNAMIC}]), *calls)
    assert size.__code__ is code
