"""Writes in place"""

import torch
from torch import randn

from export_trials import Case


class AddToInput(Case):
    """`x += 1` on the input"""

    def forward(self, x):
        x += 1
        return x * 2


class WriteColumns(Case):
    """`y[:, 1:3] = 0`"""

    def forward(self, x):
        y = x.exp()
        y[:, 1:3] = 0
        return y


class WriteLastRow(Case):
    """`y[-1] = ...` on a dynamic axis"""

    def forward(self, x):
        y = x.clone()
        y[-1] = x.sum(0)
        return y


class WriteWithStep(Case):
    """`y[..., 0::2]` and `y[..., 1::2]`"""

    def forward(self, x):
        y = torch.empty_like(x)
        y[..., 0::2] = x[..., :2].sin()
        y[..., 1::2] = x[..., 2:].cos()
        return y


class WriteThroughView(Case):
    """Changes a view, and returns its base"""

    def forward(self, x):
        y = x + 1
        y.view(-1, 2)[:, 0].mul_(3)
        return y


class ReadOldView(Case):
    """Changes a base, and returns a view that was taken before"""

    def forward(self, x):
        y = x + 1
        column = y[:, 0]
        y.mul_(3)
        return column + 1


class WriteToData(Case):
    """`y.data.clamp_(0, 1)`"""

    def forward(self, x):
        y = x * 2
        y.data.clamp_(0, 1)
        return y + 1


class WriteUnderMask(Case):
    """`y[y < 0] = 0.5`"""

    def forward(self, x):
        y = x.clone()
        y[y < 0] = 0.5
        return y


class WriteRowsUnderMask(Case):
    """`y[mask] = y[mask] * 2`"""

    def forward(self, x):
        y, mask = x.clone(), x[:, 0] > 0
        y[mask] = y[mask] * 2
        return y


class IndexAdd(Case):
    """`index_add_`, from an example whose indices do not repeat"""

    shapes = ("n _", "n")

    def calls(self):
        indices = ([0, 3, 1], [2, 2, 2, 0, 2], [4])
        return [(randn(len(each), 4), torch.tensor(each)) for each in indices]

    def forward(self, x, index):
        return torch.zeros(5, 4).index_add_(0, index, x)


class ScatterMean(Case):
    """`scatter_reduce_` with `mean`"""

    shapes = IndexAdd.shapes
    calls = IndexAdd.calls

    def forward(self, x, index):
        spread = index[:, None].expand(-1, 4)
        return torch.zeros(5, 4).scatter_reduce_(0, spread, x, "mean", include_self=False)


class FillDiagonal(Case):
    """`fill_diagonal_`"""

    def forward(self, x):
        return (x @ x.T).fill_diagonal_(0)


class CountInBuffer(Case):
    """Adds to a buffer at each call"""

    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x):
        self.total += x.sum(0)
        return x + self.total


class CountInAttribute(Case):
    """Adds to a Python number at each call"""

    step = 0

    def forward(self, x):
        self.step += 1
        return x / self.step
