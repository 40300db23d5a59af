"""Shapes"""

import math

import torch
from torch import randn
from torch.nn import functional

from export_trials import Case


def _images():
    return [(randn(1, 2, *size),) for size in ((8, 12), (9, 7), (26, 5), (4, 4))]


class LenOfInput(Case):
    """`x.reshape(len(x), 2, -1)`"""

    def forward(self, x):
        return x.reshape(len(x), 2, -1).sum(1)


class IntOfSize(Case):
    """`x / int(x.shape[0])`"""

    def forward(self, x):
        return x / int(x.shape[0])


class RootOfSize(Case):
    """`x / math.sqrt(x.shape[0])`"""

    def forward(self, x):
        return x / math.sqrt(x.shape[0])


class MinOfSize(Case):
    """`topk(min(5, x.shape[0]))`"""

    def forward(self, x):
        return x.topk(min(5, x.shape[0]), dim=0).values


class ExampleOfOne(Case):
    """A dynamic dimension is 1 in the example"""

    def calls(self):
        return [(randn(rows, 4),) for rows in (1, 2, 6)]

    def forward(self, x):
        return x.softmax(0) + x


class SqueezeAll(Case):
    """`squeeze()`, which also drops a batch of one"""

    def forward(self, x):
        return x.sum(1, keepdim=True).squeeze()


class BroadcastOne(Case):
    """Two dimensions are equal in the example, and one may be 1"""

    shapes = ("n _", "m _")

    def calls(self):
        return [(randn(n, 4), randn(m, 4)) for n, m in ((3, 3), (5, 1), (1, 4))]

    def forward(self, x, y):
        return x * y


class CausalMask(Case):
    """A triangle of the input's length"""

    def forward(self, x):
        future = torch.ones(x.shape[0], x.shape[0], dtype=torch.bool).triu(1)
        return (x @ x.T).masked_fill(future, -math.inf).softmax(-1) @ x


class LastRows(Case):
    """`x[-4:]`, from an example shorter than that"""

    def forward(self, x):
        return x[-4:].cumsum(0)


class PadToMultiple(Case):
    """Pads by `-n % 4`, without a branch"""

    def calls(self):
        return [(randn(rows, 4),) for rows in (6, 8, 3, 17)]

    def forward(self, x):
        return functional.pad(x, (0, 0, 0, -x.shape[0] % 4)).reshape(-1, 16).sum(1)


class SelectByMask(Case):
    """`x[x[:, 0] > 0]`, whose length depends on values"""

    def calls(self):
        return [(randn(6, 4),), (randn(11, 4),), (-torch.rand(3, 4),)]

    def forward(self, x):
        return x[x[:, 0] > 0] * 2


class SizeFromItem(Case):
    """`torch.arange(lengths.max().item())`"""

    shapes = ("n",)

    def calls(self):
        return [(torch.tensor(each),) for each in ([2, 5, 3], [7, 1, 1], [4])]

    def forward(self, lengths):
        return torch.arange(lengths.max().item()) < lengths[:, None]


class RepeatByCounts(Case):
    """`repeat_interleave` with a tensor of counts"""

    shapes = ("n _", "n")

    def calls(self):
        counts = ([2, 1, 3], [1, 0, 4, 2], [5])
        return [(randn(len(each), 4), torch.tensor(each)) for each in counts]

    def forward(self, x, counts):
        return x.repeat_interleave(counts, dim=0)


class ScaleImage(Case):
    """`interpolate(scale_factor=1.5)`"""

    shapes = ("_ _ height width",)
    calls = staticmethod(_images)

    def forward(self, x):
        return functional.interpolate(x, scale_factor=1.5, mode="bilinear")


class AdaptivePool(Case):
    """`adaptive_avg_pool2d(x, 4)`, from an example that 4 divides"""

    shapes = ScaleImage.shapes
    calls = staticmethod(_images)

    def forward(self, x):
        return functional.adaptive_avg_pool2d(x, 4)


class KernelFromSize(Case):
    """`max_pool2d(x, x.shape[2:])`"""

    shapes = ScaleImage.shapes
    calls = staticmethod(_images)

    def forward(self, x):
        return functional.max_pool2d(x, x.shape[2:])
