"""Control flow"""

import torch
from torch import randn

from export_trials import Case


def _both_signs():
    return [(sign * torch.rand(rows, 4),) for rows, sign in ((3, 1), (3, -1), (6, 1), (1, -1))]


class IfOnValue(Case):
    """`if x.sum() > 0`"""

    calls = staticmethod(_both_signs)

    def forward(self, x):
        if x.sum() > 0:
            return x.sin()
        return x.cos()


class EarlyExit(Case):
    """A loop over layers that returns once a score is high"""

    def __init__(self):
        super().__init__()
        self.gains = torch.nn.Parameter(torch.tensor([1.5, 2.0, 2.5]))

    calls = staticmethod(_both_signs)

    def forward(self, x):
        for index in range(3):
            x = x * self.gains[index]
            if x.mean() > 1:
                return x
        return -x


class IfOnSize(Case):
    """`if x.shape[0] > 4`"""

    def forward(self, x):
        return x.softmax(0) if x.shape[0] > 4 else x * 2


class IfOnRemainder(Case):
    """Pads only where the length is no multiple of 4"""

    def calls(self):
        return [(randn(rows, 4),) for rows in (6, 8, 5, 16)]

    def forward(self, x):
        if x.shape[0] % 4:
            x = torch.nn.functional.pad(x, (0, 0, 0, 4 - x.shape[0] % 4))
        return x.reshape(-1, 16).sum(1)


class IfOnTwoSizes(Case):
    """`if height > width`, from a square example"""

    shapes = ("height width",)

    def calls(self):
        return [(randn(*size),) for size in ((4, 4), (3, 5), (6, 2))]

    def forward(self, x):
        height, width = x.shape
        return x.cumsum(0) if height > width else x.cumsum(1)


class IfOnRank(Case):
    """`if x.ndim == 1`, which no size changes"""

    def forward(self, x):
        return (x[None] if x.ndim == 1 else x).tanh()


class WhereOnValue(Case):
    """`torch.where` in the place of a branch"""

    calls = staticmethod(_both_signs)

    def forward(self, x):
        return torch.where(x.sum() > 0, x.sin(), x.cos())


class Cond(Case):
    """`torch.cond`"""

    calls = staticmethod(_both_signs)

    def forward(self, x):
        return torch.cond(x.sum() > 0, lambda x: x.exp(), lambda x: x * x, (x,))


class CondWithWeights(Case):
    """`torch.cond` between two layers"""

    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(4, 2), torch.nn.Linear(4, 2)

    calls = staticmethod(_both_signs)

    def forward(self, x):
        return torch.cond(x.sum() > 0, lambda x: self.first(x), lambda x: self.second(x), (x,))


class NestedCond(Case):
    """`torch.cond` inside another"""

    def calls(self):
        return [*_both_signs(), (torch.rand(5, 4) + 3,)]

    def forward(self, x):
        def positive(x):
            return torch.cond(x.max() > 2, lambda x: x.log(), lambda x: x + 1, (x,))

        return torch.cond(x.sum() > 0, positive, lambda x: x.abs(), (x,))


class FixedLoop(Case):
    """`for _ in range(3)`"""

    def forward(self, x):
        for _ in range(3):
            x = x - 0.1 * x.tanh()
        return x


class LoopOverSize(Case):
    """`for i in range(x.shape[0])`"""

    def forward(self, x):
        state = torch.zeros(4)
        for index in range(x.shape[0]):
            state = 0.5 * state + x[index]
        return state


class LoopOverChunks(Case):
    """`for part in x.split(8)`, from an example of one chunk"""

    def calls(self):
        return [(randn(rows, 4),) for rows in (5, 8, 9, 20)]

    def forward(self, x):
        return torch.cat([part - part.mean(0) for part in x.split(8)])


class WhileOnValue(Case):
    """`while x.abs().max() > 1`"""

    def calls(self):
        return [(scale * randn(rows, 4),) for rows, scale in ((3, 2), (3, 40), (5, 0.1))]

    def forward(self, x):
        while x.abs().max() > 1:
            x = x / 2
        return x + 1


class WhileLoop(Case):
    """`torch.while_loop`"""

    calls = WhileOnValue.calls

    def forward(self, x):
        (x,) = torch.while_loop(lambda x: x.abs().max() > 1, lambda x: (x / 2,), (x,))
        return x + 1


class AssertOnValue(Case):
    """`assert x.isfinite().all()`"""

    def forward(self, x):
        assert x.isfinite().all()
        return x.sigmoid()
