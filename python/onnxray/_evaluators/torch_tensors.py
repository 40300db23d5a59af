"""Torch kernels that make, reshape, cut and index tensors and sequences."""

from __future__ import annotations

import math
from typing import Any

import torch

from .torch_table import TYPES, Kernel, Node, Tensor, row, rows


@row("Constant")
def _constant(n: Node) -> Tensor:
    [(name, value)] = n.items()
    if name == "value":
        return value
    return n.tensor(value, torch.float32 if "float" in name else torch.int64)


@row("Range")
def _range(n: Node, start: Tensor, limit: Tensor, step: Tensor) -> Tensor:
    first, last, by = start.item(), limit.item(), step.item()
    count = math.ceil((last - first) / by) if isinstance(by, float) else -((first - last) // by)
    wide = torch.float64 if isinstance(by, float) else torch.int64
    return (torch.arange(max(count, 0), dtype=wide, device=n.device) * by + first).to(start.dtype)


def _random(normal: bool) -> Kernel:
    def kernel(n: Node, like: Tensor = None) -> Tensor:
        dtype = TYPES.get(n.get("dtype", 0), torch.float32 if like is None else like.dtype)
        y = torch.empty(n["shape"] if like is None else like.shape, dtype=dtype, device=n.device)
        source = torch.Generator(n.device).manual_seed(int(n["seed"])) if "seed" in n else None
        if normal:
            return y.normal_(n.get("mean", 0.0), n.get("scale", 1.0), generator=source)
        return y.uniform_(n.get("low", 0.0), n.get("high", 1.0), generator=source)

    return kernel


@row("Dropout")
def _dropout(n: Node, x: Tensor, ratio: Tensor = None, training: Tensor = None) -> Any:
    share = 0.0 if training is None or not training else 0.5 if ratio is None else float(ratio)
    if not share:
        return x, torch.ones_like(x, dtype=torch.bool)
    return tuple(torch.native_dropout(x, share, True))


@row("EyeLike")
def _eye_like(n: Node, x: Tensor) -> Tensor:
    y = torch.zeros_like(x, dtype=TYPES.get(n.get("dtype", 0)))
    y.diagonal(n.get("k", 0)).fill_(1)
    return y


@row("Reshape")
def _reshape(n: Node, x: Tensor, shape: Tensor) -> Tensor:
    copies = not n.get("allowzero")
    return x.reshape([x.shape[i] if copies and not s else s for i, s in enumerate(shape.tolist())])


@row("Squeeze")
def _squeeze(n: Node, x: Tensor, given: Tensor = None) -> Tensor:
    axes = n.numbers(given, "axes")
    if axes and any(x.shape[axis] != 1 for axis in axes):
        raise ValueError(f"the axes {axes} of {list(x.shape)} are not of size 1")
    return x.squeeze() if axes is None else x.squeeze(axes)


@row("Unsqueeze")
def _unsqueeze(n: Node, x: Tensor, given: Tensor = None) -> Tensor:
    axes = n.numbers(given, "axes")
    for axis in sorted(each % (x.ndim + len(axes)) for each in axes):
        x = x.unsqueeze(axis)
    return x


@row("Flatten")
def _flatten(n: Node, x: Tensor) -> Tensor:
    axis = n.get("axis", 1)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@row("DepthToSpace")
def _depth_to_space(n: Node, x: Tensor) -> Tensor:
    block = n["blocksize"]
    if n.get("mode", "DCR") == "DCR":
        x = x.unflatten(1, (block * block, -1)).transpose(1, 2).flatten(1, 2)
    return torch.pixel_shuffle(x, block)


@row("SpaceToDepth")
def _space_to_depth(n: Node, x: Tensor) -> Tensor:
    y = torch.pixel_unshuffle(x, n["blocksize"])
    if n.get("mode", "DCR") == "DCR":
        y = y.unflatten(1, (x.shape[1], -1)).transpose(1, 2).flatten(1, 2)
    return y


@row("Slice")
def _slice(n: Node, x: Tensor, *given: Tensor) -> Tensor:
    names = ("starts", "ends", "axes", "steps")
    starts, ends, axes, steps = map(n.numbers, (*given, None, None, None, None), names)
    for i, (start, end) in enumerate(zip(starts, ends, strict=True)):
        axis, step = (axes[i] if axes else i) % x.ndim, steps[i] if steps else 1
        size = x.shape[axis]
        if step < 0:
            chosen = range(size)[max(start, -size) : end : step]
            x = x.index_select(axis, n.tensor(list(chosen), torch.int64))
        else:
            x = x[(slice(None),) * axis + (slice(max(start, -size), max(end, -size), step),)]
    return x


@row("Split")
def _split(n: Node, x: Tensor, given: Tensor = None) -> tuple[Tensor, ...]:
    axis = n.get("axis", 0)
    size = x.shape[axis]
    even = -(-size // n.output_count)
    sizes = [max(min(even, size - i * even), 0) for i in range(n.output_count)]
    return tuple(x.split(n.numbers(given, "split") or sizes, axis))


@row("Pad")
def _pad(
    n: Node, x: Tensor, given: Tensor = None, value: Tensor = None, axes: Tensor = None
) -> Any:
    pads, mode = n.numbers(given, "pads"), n.get("mode", "constant")
    filler = n.get("value", 0) if value is None or not value.numel() else value.item()
    listed = n.numbers(axes, "axes") or range(x.ndim)
    for axis, before, after in zip(listed, pads, pads[len(listed) :], strict=False):
        if not before and not after:
            continue
        if mode == "constant":
            skipped = (0, 0) * (x.ndim - 1 - axis % x.ndim)
            for part in (max, min):
                x = torch.constant_pad_nd(x, (*skipped, part(before, 0), part(after, 0)), filler)
            continue
        size = x.shape[axis] + min(before, 0) + min(after, 0)
        x = x.narrow(axis, max(-before, 0), size)
        at = torch.arange(-max(before, 0), size + max(after, 0), device=n.device)
        if mode == "reflect":
            at = size - 1 - (at % max(2 * size - 2, 1) - (size - 1)).abs()
        x = x.index_select(axis, at % size if mode == "wrap" else at.clamp(0, size - 1))
    return x


def _from_start(indices: Tensor, size: Any) -> Tensor:
    return torch.where(indices < 0, indices + size, indices).long()


@row("Gather")
def _gather(n: Node, x: Tensor, indices: Tensor) -> Tensor:
    axis = n.get("axis", 0) % x.ndim
    picked = x.index_select(axis, _from_start(indices, x.shape[axis]).reshape(-1))
    return picked.reshape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


@row("GatherElements")
def _gather_elements(n: Node, x: Tensor, indices: Tensor) -> Tensor:
    axis = n.get("axis", 0)
    return x.gather(axis, _from_start(indices, x.shape[axis]))


@row("GatherND")
def _gather_tuples(n: Node, x: Tensor, indices: Tensor) -> Tensor:
    batches = [
        torch.arange(size, device=n.device).reshape(size, *[1] * (indices.ndim - 2 - axis))
        for axis, size in enumerate(x.shape[: n.get("batch_dims", 0)])
    ]
    return x[(*batches, *indices.long().unbind(-1))]


_REDUCTIONS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin", "mean": "mean"}


def _scatter(n: Node, x: Tensor, axis: int, indices: Tensor, updates: Tensor) -> Tensor:
    if n.get("reduction", "none") == "none":
        return x.scatter(axis, indices, updates)
    return x.scatter_reduce(axis, indices, updates, _REDUCTIONS[n["reduction"]])


@row("ScatterElements", "Scatter")
def _scatter_elements(n: Node, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    axis = n.get("axis", 0)
    return _scatter(n, x, axis, _from_start(indices, x.shape[axis]), updates)


@row("ScatterND")
def _scatter_tuples(n: Node, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    addressed, run = x.shape[: indices.shape[-1]], math.prod(x.shape[indices.shape[-1] :])
    numbers = torch.arange(math.prod(addressed), device=n.device).reshape(addressed)
    at = numbers[indices.long().unbind(-1)].reshape(-1, 1).expand(-1, run)
    flat = x.reshape(numbers.numel(), run)
    return _scatter(n, flat, 0, at, updates.reshape(at.shape)).reshape(x.shape)


@row("OneHot")
def _one_hot(n: Node, indices: Tensor, depth: Tensor, values: Tensor) -> Tensor:
    classes = torch.arange(int(depth), device=n.device)
    hot = _from_start(indices.long(), len(classes))[..., None] == classes
    return values[hot.long()].movedim(-1, n.get("axis", -1))


@row("Compress")
def _compress(n: Node, x: Tensor, condition: Tensor) -> Tensor:
    x = x if "axis" in n else x.reshape(-1)
    return x.index_select(n.get("axis", 0), condition.nonzero()[:, 0])


@row("Unique")
def _unique(n: Node, x: Tensor) -> tuple[Tensor, ...]:
    x, axis = (x, n["axis"]) if "axis" in n else (x.reshape(-1), 0)
    _, inverse, counts = x.unique(return_inverse=True, return_counts=True, dim=axis)
    places = torch.arange(len(inverse), device=n.device)
    firsts = torch.zeros_like(counts).scatter_reduce(0, inverse, places, "amin", include_self=False)
    if not n.get("sorted", 1):
        firsts, order = firsts.sort()
        inverse, counts = order.argsort()[inverse], counts[order]
    return x.index_select(axis, firsts), firsts, inverse, counts


@row("SplitToSequence")
def _split_to_sequence(n: Node, x: Tensor, sizes: Tensor = None) -> list[Tensor]:
    axis = n.get("axis", 0)
    if sizes is None:
        return [each.unsqueeze(axis) if n.get("keepdims", 1) else each for each in x.unbind(axis)]
    return list(x.split(sizes.tolist(), axis))


@row("SequenceInsert")
def _insert(_: Node, items: list[Tensor], item: Tensor, given: Tensor = None) -> list[Tensor]:
    at = len(items) if given is None else int(given)
    return [*items[:at], item, *items[at:]]


@row("SequenceErase")
def _erase(_: Node, items: list[Tensor], given: Tensor = None) -> list[Tensor]:
    rest = list(items)
    del rest[-1 if given is None else int(given)]
    return rest


rows(
    Concat=lambda n, *inputs: torch.cat(inputs, n["axis"]),
    ConcatFromSequence=lambda n, x: (torch.stack if n.get("new_axis") else torch.cat)(x, n["axis"]),
    ConstantOfShape=lambda n, shape: (
        n.get("value", n.tensor(0.0)).reshape(()).expand(shape.tolist())
    ),
    Expand=lambda _, x, shape: x.expand(torch.broadcast_shapes(x.shape, shape.tolist())),
    Identity=lambda _, x: x,
    NonZero=lambda _, x: x.nonzero().T,
    Optional=lambda _, x=None: x,
    OptionalGetElement=lambda _, x: x,
    OptionalHasElement=lambda n, x=None: n.tensor(x is not None),
    RandomNormal=_random(True),
    RandomNormalLike=_random(True),
    RandomUniform=_random(False),
    RandomUniformLike=_random(False),
    SequenceAt=lambda _, items, at: items[int(at)],
    SequenceConstruct=lambda _, *items: list(items),
    SequenceEmpty=lambda _: [],
    SequenceLength=lambda n, items: n.tensor(len(items)),
    Shape=lambda n, x: n.tensor(x.shape[n.get("start") : n.get("end")], torch.int64),
    Size=lambda n, x: n.tensor(x.numel()),
    Tile=lambda _, x, repeats: x.repeat(repeats.tolist()),
    Transpose=lambda n, x: x.permute(n.get("perm") or [*range(x.ndim)][::-1]),
    Trilu=lambda n, x, k=None: (x.triu if n.get("upper", 1) else x.tril)(
        0 if k is None else int(k)
    ),
)
