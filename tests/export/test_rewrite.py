import functools

import pytest
import torch

import onnxray
from exported_runs import DYNAMIC, Calls, assert_agrees, export, operators

ROWS = (({0: DYNAMIC},),)
torch.manual_seed(0)
# Sums of both signs and several sizes, so that every branch below is taken.
INPUTS = [
    (torch.rand(rows, 3) * scale,) for rows, scale in [(4, 1), (2, -1), (7, 9), (5, -9), (3, 0.01)]
]


def both_return(x):
    first = x[0]
    if x.sum() > 0:
        return x + first
    else:  # noqa: RET505
        return x.abs()


def early_returns(x):
    if x.sum() > 20:
        return x, x.sum()
    y = x * 2
    if x.sum() > 0:
        if x.max() < 0.1:
            return y, y.min()
        y = y + 1
    return y.T.T, y.max()


def assignments(x):
    rows, shift = x.shape[0], 0
    if x.sum() > 20:
        scratch = x.sum()
        y: torch.Tensor = x / scratch
    elif x.sum().item() > 0:
        scratch = "of another type, and never read"
        y, shift = x * rows, 2
    else:
        y = x
    return y + shift


def conditions(x):
    if (x.sum() > 0 and not x.max() > 1) or x.min() < -5:
        x = x * 3
    return x + 1 if x.mean() > 0 else x - 1


def in_place(x):
    y = x.clone()
    view = y[0]
    if x.sum() > 0:
        y += 1
        y[:, 1] = 5
    return y, view * 2


def by_size(x):
    return x[:2] if x.shape[0] > 4 else x * 2


def validation(x):
    if x.isnan().any():
        raise ValueError("NaN")
    total = x.sum()
    if 0 < total < 20:
        x = x * torch.tensor([1.0, 2.0, 3.0])
    return x


def over_range(x):
    total = 0
    for i in range(1, x.shape[0], 2):
        total += x[i] * i
    return total


def filling(x):
    out = torch.zeros_like(x)
    for i in range(x.shape[0]):
        row = x[i, :] * 2
        out[i, :] = row + i
        out[i, 1] = 7
    return out, row


def over_rows(x):
    state = torch.zeros(3)
    for row in x:
        if row.sum() > 1:  # noqa: SIM108
            state = torch.tanh(state + row)
        else:
            state = state - row
    return state


def lagging(x):
    previous = current = x[0]
    scale, first = x.max(), True
    for row in x:
        previous = current
        current = current + row if first else current * scale
        first = False
    return previous


def counted_by_data(x):
    for _ in range((x > 0.5).sum()):
        x = x * 0.9
    return x


def halving(x):
    steps = 0
    while x.abs().max() > 1:
        x = x / 2
        steps += 1
    return x + steps


@pytest.mark.parametrize(
    ("function", "operator"),
    [
        *((f, "If") for f in (both_return, early_returns, assignments, conditions, in_place)),
        *((f, "If") for f in (by_size, validation)),
        *((f, "Loop") for f in (over_range, filling, over_rows, counted_by_data, halving)),
        (lagging, "Loop"),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_every_path_is_exported(function, operator):
    model = Calls(function)
    with pytest.raises(Exception, match=r"[Dd]ata-dependent|Constraints violated|Guard failed"):  # noqa: PT012
        program = torch.export.export(model, INPUTS[0], dynamic_shapes=ROWS)
        program.module()(*INPUTS[2])
    expected = [function(*args) for args in INPUTS]
    with onnxray.torch_export_rewrite([function]):
        proto = export(model, INPUTS[0], ROWS)
        torch.testing.assert_close([function(*args) for args in INPUTS], expected)
    assert operator in operators(proto.graph)
    assert_agrees(model, proto, *INPUTS)


def passing_through(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args)

    return wrapper


@pytest.mark.parametrize("spelling", ["model", "pair", "method", "patches"])
def test_methods_keep_their_weights_closure_super_and_private_names(spelling):
    offset = 3

    class Gate(torch.nn.Linear):
        __scale = 2

        @passing_through
        def forward(self, x):
            if self.training:
                x = x * 0
            if x.sum() > 0:
                return super().forward(x) * self.__scale
            return x + offset

    model = torch.nn.Sequential(Gate(3, 3), torch.nn.ReLU()).eval()
    code = Gate.forward.__wrapped__.__code__
    targets = {"model": model, "pair": [(Gate, "forward")], "method": [Gate.forward]}
    if spelling == "patches":
        context = onnxray.torch_export_patches(model=model, rewrite=True)
    else:
        context = onnxray.torch_export_rewrite(rewrite=targets[spelling])
    with context:
        program = torch.export.export(model, INPUTS[0], dynamic_shapes=ROWS[0])
    assert Gate.forward.__wrapped__.__code__ is code
    for args in INPUTS:
        torch.testing.assert_close(program.module()(*args), model(*args))


def appends(x):
    pieces = [x]
    if x.sum() > 0:
        pieces.append(x)
    return torch.cat(pieces)


def grows(x):
    y = x
    for row in x:
        y = torch.cat([y, row[None]])
    return y


def breaks(x):
    for _ in range(3):
        if x.sum() > 0:
            break
        x = x + 1
    return x


def changes_type(x):
    return x if x.sum() > 0 else x.long()


def remembers(x):
    if x.sum() > 0:
        remembers.last = x
    return x


def reads_a_stale_view(x):
    y = x.clone()
    view = y[0]
    if x.sum() > 0:
        y += 1
        x = x + view
    return x


@pytest.mark.parametrize(
    ("function", "line", "message"),
    [
        (appends, 2, "contents of `pieces`"),
        (grows, 2, "`y` changes its shape"),
        (breaks, 2, "break and continue"),
        (changes_type, 1, "one type and rank"),
        (remembers, 1, "assigns an attribute"),
        (reads_a_stale_view, 3, "through a view"),
    ],
)
def test_what_would_be_exported_wrong_is_refused_with_its_line(function, line, message):
    code = function.__code__
    where = rf"test_rewrite.py:{code.co_firstlineno + line}: .*{message}"
    with pytest.raises(onnxray.Error, match=where), onnxray.torch_export_rewrite([function]):
        torch.export.export(Calls(function), INPUTS[0], dynamic_shapes=ROWS)
    assert function.__code__ is code


@pytest.mark.parametrize("target", [len, lambda x: x, (Calls, "absent")])
def test_what_cannot_be_rewritten(target):
    code = both_return.__code__
    with (
        pytest.raises(onnxray.Error, match="cannot rewrite"),
        onnxray.torch_export_rewrite([both_return, target]),
    ):
        pass
    assert both_return.__code__ is code


def test_the_new_source_can_be_dumped(tmp_path):
    with onnxray.torch_export_rewrite([both_return], dump_rewriting=tmp_path / "new"):
        (file,) = (tmp_path / "new").iterdir()
    assert "branch(" in file.read_text()
