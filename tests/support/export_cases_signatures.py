"""Signatures"""

import collections

import torch
from torch import randn

from export_trials import Case

ROWS = (3, 1, 7)
Statistics = collections.namedtuple("Statistics", ["mean", "peak"])


class ListInput(Case):
    """A list of tensors of different lengths"""

    shapes = ("n _", "m _")

    def calls(self):
        return [([randn(rows, 4), randn(9 - rows, 4)],) for rows in ROWS]

    def forward(self, parts):
        return torch.cat(parts).cumsum(0)


class DictionaryInput(Case):
    """A dictionary that holds a tuple"""

    shapes = ("n _", "n _", "n")

    def calls(self):
        return [{"batch": {"pair": (randn(n, 4), randn(n, 4)), "weight": randn(n)}} for n in ROWS]

    def forward(self, batch):
        left, right = batch["pair"]
        return (left - right) * batch["weight"][:, None]


class StarArguments(Case):
    """`forward(self, *tensors)`"""

    shapes = ("n _", "n _")

    def calls(self):
        return [(randn(rows, 4), randn(rows, 4)) for rows in ROWS]

    def forward(self, *tensors):
        return tensors[0] - 2 * tensors[1]


class StarKeywords(Case):
    """`forward(self, **named)`"""

    shapes = ("n _", "n _")

    def calls(self):
        return [{"x": randn(rows, 4), "y": randn(rows, 4)} for rows in ROWS]

    def forward(self, **named):
        return named["x"] - 2 * named["y"]


class KeywordOnly(Case):
    """`forward(self, x, *, y)`"""

    shapes = StarKeywords.shapes
    calls = StarKeywords.calls

    def forward(self, x, *, y):
        return x - 2 * y


class SkippedOptional(Case):
    """An optional argument is left out, and a later one is given"""

    shapes = StarKeywords.shapes
    calls = StarKeywords.calls

    def forward(self, x, mask=None, y=None):
        return (x if mask is None else x * mask) - 2 * y


class UnusedInput(Case):
    """The first tensor is never read"""

    shapes = StarArguments.shapes
    calls = StarArguments.calls

    def forward(self, ignored, x):
        return x.relu()


class NumberArguments(Case):
    """An integer, a float and a boolean, the same in each call"""

    def calls(self):
        return [(randn(rows, 4), 2, 0.5, True) for rows in ROWS]

    def forward(self, x, width, scale, centre):
        return (x - x.mean() if centre else x)[:, :width] * scale


class StringArgument(Case):
    """A string that picks the reduction"""

    def calls(self):
        return [(randn(rows, 4), "max") for rows in ROWS]

    def forward(self, x, pooling):
        return x.amax(0) if pooling == "max" else x.mean(0)


class ScalarTensor(Case):
    """A tensor of rank 0 as a position"""

    shapes = ("n _", "")

    def calls(self):
        return [(randn(rows, 4), torch.tensor(at)) for rows, at in ((3, 1), (3, 2), (7, 5))]

    def forward(self, x, position):
        return x[position] * 2


class NestedOutput(Case):
    """Returns a dictionary with a named tuple in it"""

    def forward(self, x):
        return {"centred": x - x.mean(), "statistics": Statistics(x.mean(0), x.amax(0))}


class NoneInOutput(Case):
    """Returns `None` between two tensors"""

    def forward(self, x):
        return x + 1, None, x.sum(1)


class RepeatedOutput(Case):
    """Returns its input, and one tensor twice"""

    def forward(self, x):
        y = x.tanh()
        return x, y, y
