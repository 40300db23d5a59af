"""Torch kernels of layers: products, windows, normalizations, resampling and recurrence."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch.nn import functional

from .torch_table import TYPES, Node, Tensor, row, rows

_EPSILON = 1e-5


@row("Gemm")
def _gemm(n: Node, a: Tensor, b: Tensor, c: Tensor = None) -> Tensor:
    y = (a.mT if n.get("transA") and a.ndim > 1 else a) @ (b.T if n.get("transB") else b)
    alpha, beta = n.get("alpha", 1), n.get("beta", 1)
    y = y if alpha == 1 else alpha * y
    return y if c is None or not beta else y + (c if beta == 1 else beta * c)


class _Window:
    """The geometry of a convolution or a pool, with its padding made explicit."""

    def __init__(self, n: Node, kernel: Any) -> None:
        self.kernel, self.rank = list(kernel), len(kernel)
        self.strides = n.get("strides") or [1] * self.rank
        self.dilations = n.get("dilations") or [1] * self.rank
        self.reach = [(k - 1) * d + 1 for k, d in zip(kernel, self.dilations, strict=True)]
        self.mode = n.get("auto_pad", "NOTSET")
        pads = (self.mode == "NOTSET" and n.get("pads")) or [0] * 2 * self.rank
        self.pads = list(zip(pads[: self.rank], pads[self.rank :], strict=True))
        self.ceiling = n.get("ceil_mode") and self.mode == "NOTSET"

    def share(self, totals: list[int]) -> None:
        halves = [(max(each, 0) // 2, max(each, 0) - max(each, 0) // 2) for each in totals]
        self.pads = [pair if self.mode == "SAME_UPPER" else pair[::-1] for pair in halves]

    def padded(self, x: Tensor, value: float, beyond: float) -> Tensor:
        """``beyond`` fills what ceil_mode adds."""
        axes = list(zip(x.shape[2:], self.strides, self.reach, strict=True))
        if self.mode.startswith("SAME"):
            self.share([(-(-size // step) - 1) * step + reach - size for size, step, reach in axes])
        x = _pad(x, self.pads, value)
        extra = []
        for (size, step, reach), (before, after) in zip(axes, self.pads, strict=True):
            room = size + before + after - reach
            more = -room % step
            extra.append((0, more if self.ceiling and room + more < size + before else 0))
        return _pad(x, extra, beyond)

    def patches(self, x: Tensor) -> Tensor:
        """A padded image's windows, each along the last axis."""
        for axis, each in enumerate(zip(self.reach, self.strides, self.dilations, strict=True)):
            x = x.unfold(2 + axis, *each[:2])[..., :: each[2]]
        return x.flatten(2 + self.rank)


def _pad(x: Tensor, pads: list[Any], value: float) -> Tensor:
    amounts = [amount for pair in reversed(pads) for amount in pair]
    return torch.constant_pad_nd(x, amounts, value) if any(amounts) else x


def _channels(vector: Tensor, x: Tensor) -> Tensor:
    return vector.reshape(-1, *[1] * (x.ndim - 2))


@row("Conv")
def _conv(n: Node, x: Tensor, weight: Tensor, bias: Tensor = None) -> Tensor:
    window = _Window(n, weight.shape[2:])
    convolve = getattr(functional, f"conv{window.rank}d")
    x = window.padded(x, 0, 0)
    return convolve(x, weight, bias, window.strides, 0, window.dilations, n.get("group", 1))


@row("ConvTranspose")
def _conv_transpose(n: Node, x: Tensor, weight: Tensor, bias: Tensor = None) -> Tensor:
    window = _Window(n, weight.shape[2:])
    convolve = getattr(functional, f"conv_transpose{window.rank}d")
    y = convolve(x, weight, None, window.strides, 0, 0, n.get("group", 1), window.dilations)
    y = _pad(y, [(0, more) for more in n.get("output_padding", ())], 0)
    sizes = n.get("output_shape", [])[-window.rank :]
    if window.mode.startswith("SAME") and not sizes:
        sizes = [size * step for size, step in zip(x.shape[2:], window.strides, strict=True)]
    if sizes:
        totals = [full - size for full, size in zip(y.shape[2:], sizes, strict=True)]
        window.share(totals)
        y = _pad(y, [(0, max(-total, 0)) for total in totals], 0)
    y = _pad(y, [(-before, -after) for before, after in window.pads], 0)
    return y if bias is None else y + _channels(bias, y)


@row("MaxPool")
def _max_pool(n: Node, x: Tensor) -> Any:
    window = _Window(n, n["kernel_shape"])
    lowest = -math.inf if x.is_floating_point() else torch.iinfo(x.dtype).min
    y, taps = window.patches(window.padded(x, lowest, lowest)).max(-1, keepdim=True)
    if n.output_count == 1:
        return y[..., 0]
    places = torch.arange(x.numel(), device=n.device)
    if n.get("storage_order"):
        flipped = places.reshape(*x.shape[:2], *x.shape[:1:-1])
        places = flipped.permute(0, 1, *range(x.ndim - 1, 1, -1))
    places = window.patches(window.padded(places.reshape(x.shape), -1, -1))
    return y[..., 0], places.gather(-1, taps)[..., 0]


@row("AveragePool")
def _average_pool(n: Node, x: Tensor) -> Tensor:
    window = _Window(n, n["kernel_shape"])
    counted = window.padded(x.new_ones(1, 1, *x.shape[2:]), n.get("count_include_pad", 0), 0)
    return window.patches(window.padded(x, 0, 0)).sum(-1) / window.patches(counted).sum(-1)


@row("LpPool")
def _lp_pool(n: Node, x: Tensor) -> Tensor:
    window = _Window(n, n["kernel_shape"])
    return torch.linalg.vector_norm(window.patches(window.padded(x, 0, 0)), n.get("p", 2), -1)


@row("Col2Im")
def _column_to_image(n: Node, x: Tensor, sizes: Tensor, block: Tensor) -> Tensor:
    window, area = _Window(n, block.tolist()), int(sizes.prod())
    places = torch.arange(area, device=n.device).reshape(1, 1, *sizes.tolist())
    targets = window.patches(window.padded(places, area, area)).movedim(-1, 0).reshape(-1)
    columns = x.reshape(x.shape[0], -1, len(targets))
    images = columns.new_zeros(*columns.shape[:2], area + 1).index_add(2, targets, columns)
    return images[..., :area].unflatten(2, sizes.tolist())


@row("BatchNormalization")
def _batch_normalization(n: Node, x: Tensor, *parameters: Tensor) -> Tensor:
    if n.get("training_mode"):
        raise NotImplementedError("training_mode is not implemented")
    scale, bias, mean, variance = (each.to(x.dtype) for each in parameters)
    return functional.batch_norm(x, mean, variance, scale, bias, eps=n.get("epsilon", _EPSILON))


@row("LayerNormalization")
def _layer_normalization(n: Node, x: Tensor, scale: Tensor, bias: Tensor = None) -> Any:
    shape, epsilon = x.shape[n.get("axis", -1) :], n.get("epsilon", _EPSILON)
    fused = all(each is None or each.shape == shape for each in (scale, bias))
    y, *statistics = torch.native_layer_norm(
        x, shape, scale if fused else None, bias if fused else None, epsilon
    )
    if not fused:
        y = y * scale if bias is None else y * scale + bias
    return y, *(each.to(TYPES[n.get("stash_type", 1)]) for each in statistics)


@row("RMSNormalization")
def _rms_normalization(n: Node, x: Tensor, scale: Tensor) -> Tensor:
    y = functional.rms_norm(x, x.shape[n.get("axis", -1) :], eps=n.get("epsilon", _EPSILON))
    return y.to(scale.dtype) * scale


def _group_normalization(n: Node, x: Tensor, groups: int, scale: Tensor, bias: Tensor) -> Tensor:
    scale, bias = (each.repeat_interleave(x.shape[1] // len(each)) for each in (scale, bias))
    return torch.group_norm(x, groups, scale, bias, n.get("epsilon", _EPSILON))


@row("LRN")
def _local_response_normalization(n: Node, x: Tensor) -> Tensor:
    settings = n["size"], n.get("alpha", 1e-4), n.get("beta", 0.75), n.get("bias", 1.0)
    # Torch's window of an even size reaches further back, and ONNX's further on.
    return functional.local_response_norm(x.flip(1), *settings).flip(1)


def _positions(n: Node, size: int, count: int, scale: float) -> Tensor:
    """Where each of ``count`` results lies among ``size`` pixels."""
    at = torch.arange(count, dtype=torch.float64, device=n.device)
    mode = n.get("coordinate_transformation_mode", "half_pixel" if n.opset > 10 else "asymmetric")
    centres = (at + 0.5) / scale - 0.5
    return {
        "half_pixel": centres,
        "half_pixel_symmetric": centres + (size - count / scale) / 2,
        "pytorch_half_pixel": centres if count > 1 else torch.zeros_like(centres),
        "align_corners": at * (size - 1) / max(count - 1, 1),
        "asymmetric": at / scale,
    }[mode]


_ROUNDINGS = {
    "round_prefer_floor": lambda at: (at - 0.5).ceil(),
    "round_prefer_ceil": lambda at: (at + 0.5).floor(),
    "floor": torch.floor,
    "ceil": torch.ceil,
}


def _resize_axis(n: Node, x: Tensor, axis: int, count: int, scale: float) -> Tensor:
    size, mode = x.shape[axis], n.get("mode", "nearest")
    at = _positions(n, size, count, scale)
    if mode == "nearest":
        usual = "round_prefer_floor" if n.opset > 10 else "ceil" if scale < 1 else "floor"
        rounding = n.get("nearest_mode", usual)
        return x.index_select(axis, _ROUNDINGS[rounding](at.float()).clamp(0, size - 1).long())
    stretch = max(1 / scale, 1) if n.get("antialias") else 1
    reach = math.ceil(stretch * (2 if mode == "cubic" else 1))
    pixels = at.floor()[:, None] + torch.arange(1 - reach, reach + 1, device=n.device)
    far, a = ((pixels - at[:, None]) / stretch).abs(), n.get("cubic_coeff_a", -0.75)
    weights = (1 - far).clamp(min=0)
    if mode == "cubic":
        outer = torch.where(far < 2, a * (far - 1) * (far - 2) ** 2, 0)
        weights = torch.where(far <= 1, ((a + 2) * far - a - 3) * far**2 + 1, outer)
    if n.get("exclude_outside"):
        weights = weights * ((pixels >= 0) & (pixels < size))
    taps = x.movedim(axis, -1)[..., pixels.clamp(0, size - 1).long()]
    y = (taps * (weights / weights.sum(-1, keepdim=True))).sum(-1).movedim(-1, axis)
    return (y if x.is_floating_point() else y.round()).to(x.dtype)


@row("Resize", "Upsample")
def _resize(n: Node, x: Tensor, *given: Tensor) -> Tensor:
    scales, sizes = (*given[n.opset > 10 :], None, None)[:2]
    axes = n.get("axes", range(x.ndim))
    lengths = [x.shape[axis] for axis in axes]
    if factors := n.numbers(scales, "scales"):
        counts = (torch.tensor(factors) * torch.tensor(lengths)).long().tolist()
    else:
        counts = n.numbers(sizes, "sizes")
        factors = [count / max(size, 1) for count, size in zip(counts, lengths, strict=True)]
        if (policy := n.get("keep_aspect_ratio_policy", "stretch")) != "stretch":
            factors = [(min if policy == "not_larger" else max)(factors)] * len(factors)
            counts = [int(factors[0] * size + 0.5) for size in lengths]
    if n.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise NotImplementedError("tf_crop_and_resize is not implemented")
    for axis, count, factor in zip(axes, counts, factors, strict=True):
        if factor != 1 and x.shape[axis]:
            x = _resize_axis(n, x, axis, count, factor)
    return x


@row("GridSample")
def _grid_sample(n: Node, x: Tensor, grid: Tensor) -> Tensor:
    mode = n.get("mode", "linear")
    mode = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    aligned = bool(n.get("align_corners"))
    return functional.grid_sample(
        x, grid.to(x.dtype), mode, n.get("padding_mode", "zeros"), aligned
    )


def _as_complex(x: Tensor) -> Tensor:
    return x[..., 0] if x.shape[-1] == 1 else torch.view_as_complex(x.contiguous())


@row("DFT")
def _dft(n: Node, x: Tensor, length: Tensor = None, given: Tensor = None) -> Tensor:
    axis = n.get("axis", 1) if n.opset < 20 else -2 if given is None else int(given)
    forward = "rfft" if n.get("onesided") else "fft"
    name = f"i{forward}" if n.get("inverse") else forward
    size = None if length is None else int(length)
    y = getattr(torch.fft, name)(_as_complex(x), size, axis % x.ndim)
    return torch.view_as_real(y.resolve_conj()) if y.is_complex() else y[..., None]


@row("STFT")
def _stft(n: Node, x: Tensor, step: Tensor, window: Tensor = None, length: Tensor = None) -> Tensor:
    signal = _as_complex(x) if x.ndim == 3 else x
    size = int(length) if length is not None else x.shape[1] if window is None else len(window)
    frames = signal.unfold(1, size, int(step)) * (1 if window is None else window)
    return torch.view_as_real((torch.fft.rfft if n.get("onesided", 1) else torch.fft.fft)(frames))


def _recurrent(name: str, order: list[int]) -> Any:
    """``order`` gives ONNX's position of each of torch's gates."""

    def reordered(x: Tensor) -> Tensor:
        return x.unflatten(0, (len(order), -1))[order].flatten(0, 1)

    def kernel(n: Node, x: Tensor, w: Tensor, r: Tensor, *optional: Tensor) -> Any:
        bias, lengths, *states, peepholes = (*optional, *[None] * 5)[:5]
        special = n.keys() & {"activations", "clip"} or n.get("input_forget") or n.get("layout")
        ragged = lengths is not None and (lengths != len(x)).any()
        early_reset = name == "gru" and not n.get("linear_before_reset")
        if special or ragged or early_reset or peepholes is not None:
            raise NotImplementedError("torch has no such recurrent layer")
        bias = w.new_zeros(len(w), 2 * w.shape[1]) if bias is None else bias
        parameters = [
            reordered(each) for i in range(len(w)) for each in (w[i], r[i], *bias[i].chunk(2))
        ]
        zeros = x.new_zeros(len(w), x.shape[1], r.shape[2])
        states = [zeros if each is None else each for each in states]
        backward = n.get("direction") == "reverse"
        y, *last = getattr(torch, name)(
            x.flip(0) if backward else x,
            states if name == "lstm" else states[0],
            parameters,
            *(True, 1, 0.0, False, len(w) == 2, False),
        )
        return (y.flip(0) if backward else y).unflatten(2, (len(w), -1)).transpose(1, 2), *last

    return kernel


def _per_axis(n: Node, parameter: Tensor, x: Tensor) -> Tensor:
    axis = n.get("axis", 1)
    if block := n.get("block_size"):
        return parameter.repeat_interleave(block, axis).narrow(axis, 0, x.shape[axis])
    if parameter.numel() == 1:
        return parameter.reshape(())
    return parameter.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))


@row("QuantizeLinear")
def _quantize(n: Node, x: Tensor, scale: Tensor, zero: Tensor = None) -> Tensor:
    dtype = TYPES[n.get("output_dtype") or 2] if zero is None else zero.dtype
    codes = (x / _per_axis(n, scale, x)).float().round()
    codes = codes if zero is None else codes + _per_axis(n, zero.float(), x)
    return codes.clamp(torch.iinfo(dtype).min, torch.iinfo(dtype).max).to(dtype)


@row("DequantizeLinear")
def _dequantize(n: Node, x: Tensor, scale: Tensor, zero: Tensor = None) -> Tensor:
    y = x.float() if zero is None else x.float() - _per_axis(n, zero.float(), x)
    return (y * _per_axis(n, scale.float(), x)).to(TYPES.get(n.get("output_dtype", 0), scale.dtype))


rows(
    GRU=_recurrent("gru", [1, 0, 2]),
    GlobalAveragePool=lambda _, x: x.mean([*range(2, x.ndim)], keepdim=True),
    GlobalMaxPool=lambda _, x: x.amax([*range(2, x.ndim)], keepdim=True),
    GroupNormalization=lambda n, x, *affine: _group_normalization(n, x, n["num_groups"], *affine),
    InstanceNormalization=lambda n, x, *affine: _group_normalization(n, x, x.shape[1], *affine),
    LSTM=_recurrent("lstm", [0, 2, 3, 1]),
    LpNormalization=lambda n, x: functional.normalize(
        x, n.get("p", 2), n.get("axis", -1), torch.finfo(x.dtype).tiny
    ),
    RNN=_recurrent("rnn_tanh", [0]),
)
