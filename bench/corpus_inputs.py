"""The values that the corpus's models are fed. Only plain ONNX Runtime gets them.

Each function here returns a maker: a function of a generator, a shape, a style and the sizes.
"""

import numpy as np
from PIL import Image, ImageDraw

# One standard normal input, with integers as docs/inputs.md describes them.
GAUSSIAN = "gaussian"
# What users feed: ordinary data, full scale, nearly silent, all zeros, and padded with zeros.
STYLES = TYPICAL, STRONG, FAINT, BLANK, PADDED = "typical", "strong", "faint", "blank", "padded"

_WORDS = ["Total", "invoice", "12.50", "of", "the", "March", "2048", "paid", "Street", "and"]


def _floats(draw, low=-np.inf, high=np.inf):
    def make(random, shape, style, sizes):
        if style == GAUSSIAN:
            return random.standard_normal(shape, np.float32)
        values = draw(random, shape) * {STRONG: 3, FAINT: 1e-3, BLANK: 0}.get(style, 1)
        if style == PADDED:
            values[..., shape[-1] // 2 :] = 0
        return np.clip(values, low, high).astype(np.float32)

    return make


def normal(mean, deviation):
    return _floats(lambda random, shape: random.normal(mean, deviation, shape))


def patches(low, high):
    """An image or a spectrogram: patches of several sizes over the last two axes."""

    def draw(random, shape):
        *outer, height, width = shape
        values = np.zeros(shape)
        for side, weight in ((1, 0.03), (4, 0.08), (16, 0.12), (64, 0.16)):
            coarse = random.standard_normal((*outer, height // side + 1, width // side + 1))
            values += (
                weight * coarse[..., np.arange(height)[:, None] // side, np.arange(width) // side]
            )
        return low + (high - low) * (values + 0.5)

    return _floats(draw, low, high)


def writing(low, high):
    """Lines of dark print on a pale page. A detector of text finds none in patches."""

    def page(random, height, width):
        image = Image.new("L", (width, height), int(random.integers(200, 250)))
        for top in range(8, height - 32, 44):
            words = " ".join(random.choice(_WORDS, 20))
            ImageDraw.Draw(image).text((8, top), words, fill=30, font_size=26)
        return np.asarray(image) / 255

    def draw(random, shape):
        pages = np.stack([page(random, *shape[-2:]) for _ in range(shape[0])])
        return low + (high - low) * (pages[:, None] + random.normal(0, 0.01, shape))

    return _floats(draw, low, high)


def speech(peak=1):
    """Syllables of a gliding voice at 16 kHz, over a little noise."""

    def draw(random, shape):
        time = np.arange(shape[-1]) / 16000 + random.random((*shape[:-1], 1))
        phase = 2 * np.pi * random.uniform(100, 220) * (time + 0.01 * np.sin(9 * time))
        voice = sum(random.random() * np.sin(k * phase) / k**0.5 for k in range(1, 20))
        return peak * (0.2 * voice * np.sin(11 * time) ** 2 + random.normal(0, 0.003, shape))

    return _floats(draw, -peak, peak)


def bits():
    return _floats(lambda random, shape: 1.0 * (random.random(shape) < 0.2), 0, 1)


def ids(count, dtype=np.int64):
    def make(random, shape, style, sizes):
        if style == GAUSSIAN and dtype == np.float32:
            return random.standard_normal(shape, np.float32)
        values = random.integers(max(count - 8, 0) if style == STRONG else 0, count, shape)
        if style in (BLANK, PADDED):
            values[..., 0 if style == BLANK else shape[-1] // 2 :] = 0
        return values.astype(dtype)

    return make


def mask():
    """The last row is padded on the right, on the left, or throughout."""

    def make(random, shape, style, sizes):
        values = np.ones(shape, np.int64)
        if style != BLANK or len(values) > 1:
            values[
                -1, {PADDED: slice(shape[-1] // 2), BLANK: slice(None)}.get(style, slice(-2, None))
            ] = 0
        return values

    return make


def lengths(dimension):
    def make(random, shape, style, sizes):
        values = np.full(shape, sizes[dimension], np.int64)
        if style == PADDED:
            values[-1] //= 2
        return values

    return make


def size(dimension):
    """An integer that goes with the sizes, as a sample rate does."""
    return lambda random, shape, style, sizes: np.full(shape, sizes[dimension], np.int64)


def fixed(*values):
    return lambda random, shape, style, sizes: np.array(values, np.float32)
