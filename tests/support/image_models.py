"""Tiny vision models whose Python code branches on the image's size."""

import functools

import torch
import transformers
from transformers.models.mobilenet_v2.modeling_mobilenet_v2 import MobileNetV2ConvLayer

from exported_runs import DYNAMIC
from patched_models import Case, Wrapper


class Features(Wrapper):
    def __init__(self, model, **options):
        super().__init__(model)
        self.options = options

    def forward(self, pixels):
        return self.model(pixels, **self.options).last_hidden_state


def on_images(kind, sizes, options=None, **settings):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **settings)
    model = transformers.AutoModel.from_config(config).eval()
    for weight in model.parameters():
        weight.data.normal_(std=0.4)
    example, *others = [(torch.randn(2, 3, *size),) for size in sizes]
    return Case(Features(model, **options or {}), example, ({2: DYNAMIC, 3: DYNAMIC},), others)


def windowed(kind):
    """The second stage of the smaller images is a single window high or wide."""
    sizes = [(24, 36), (12, 12), (25, 31), (11, 29), (40, 12)]
    stages = {"depths": [1, 2], "num_heads": [1, 2], "embed_dim": 4}
    return on_images(kind, sizes, image_size=24, patch_size=2, window_size=3, **stages)


def bit():
    stages = {"depths": [1], "hidden_sizes": [8], "embedding_size": 4, "num_groups": 2}
    padding = {"global_padding": "SAME", "embedding_dynamic_padding": True}
    return on_images("bit", [(16, 24), (17, 9), (22, 23)], **stages, **padding)


def vit():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    sizes |= {"image_size": 8, "patch_size": 4, "num_hidden_layers": 1}
    return on_images(
        "vit", [(8, 8), (12, 16), (4, 16)], {"interpolate_pos_encoding": True}, **sizes
    )


class Padded(Wrapper):
    def forward(self, pixels):
        return self.model(pixels)


def mobilenet():

    layer = MobileNetV2ConvLayer(transformers.MobileNetV2Config(), 3, 4, 3, stride=2)
    example, *others = [(torch.randn(2, 3, *size),) for size in [(8, 6), (7, 9), (10, 5)]]
    return Case(Padded(layer.eval()), example, ({2: DYNAMIC, 3: DYNAMIC},), others)


class Pooled(torch.nn.Module):
    def forward(self, x):
        pool = torch.nn.functional
        return pool.max_pool2d(x, x.shape[2:]), pool.avg_pool2d(x, (1, x.shape[3]))


def pooled():
    example, *others = [(torch.randn(2, 3, *size),) for size in [(4, 6), (7, 3), (1, 1)]]
    return Case(Pooled(), example, ({2: DYNAMIC, 3: DYNAMIC},), others)


CASES = {
    "pooled": pooled,
    "swin": functools.partial(windowed, "swin"),
    "donut": functools.partial(windowed, "donut-swin"),
    "bit": bit,
    "mobilenet": mobilenet,
    "vit": vit,
}
