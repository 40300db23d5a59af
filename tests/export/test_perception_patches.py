"""The patches that models of images and sound need."""

import pytest
import torch
import transformers
from transformers.models.mobilevit.modeling_mobilevit import MobileViTLayer

from exported_runs import DYNAMIC, assert_agrees, export
from onnxray import torch_export_patches
from onnxray._export.patches.perception import PERCEPTION
from patched_models import SIZES, Case, Wrapper

SIDES = {0: DYNAMIC, 2: DYNAMIC, 3: DYNAMIC}


class Projected(Wrapper):
    def forward(self, pixels, sizes):
        features = self.model.vision_tower(pixels, sizes).last_hidden_state
        return self.model.multi_modal_projector(features[0], sizes).flatten()


def padded_images():
    vision = SIZES | {"model_type": "pixtral", "patch_size": 2, "image_size": 16}
    config = transformers.Mistral3Config(
        vision_config=vision, text_config=SIZES | {"model_type": "mistral"}
    )
    example, *others = [
        (torch.randn(len(sizes), 3, *torch.tensor(sizes).amax(0)), torch.tensor(sizes))
        for sizes in ([(8, 12), (4, 8)], [(4, 4), (14, 6), (8, 10)])
    ]
    model = Projected(transformers.Mistral3Model(config).eval())
    return Case(model, example, (SIDES, {0: DYNAMIC}), others)


class Grid(torch.nn.Module):
    def forward(self, x):
        height, width = x.shape[2:]
        return (
            x * torch.linspace(0.5, width - 0.5, width) / torch.as_tensor([[height, width]]).sum()
        )


def size_tensors():
    return Case(Grid(), (torch.randn(2, 1, 4, 6),), (SIDES,), [(torch.randn(3, 1, 7, 2),)])


class TwiceClamped(torch.nn.Module):
    def __init__(self):
        super().__init__()
        for name, bound in {"a": -1.0, "b": 0.5, "c": -0.25, "d": 2.0}.items():
            self.register_buffer(name, torch.tensor(bound))

    def forward(self, x):
        return x.clamp(self.a, self.b) + x.clamp(self.c, self.d)


def clip_bounds():
    return Case(TwiceClamped(), (torch.randn(9),), ({0: DYNAMIC},), [(torch.arange(-3.0, 4.0),)])


class Scheduled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("attn_mask_probs", torch.tensor([0.0, 1.0]))

    def forward(self, x):
        for index in range(2):
            x = x.sin() if self.attn_mask_probs[index] > 0 else x * 3
        return x


def training_schedules():
    return Case(Scheduled(), (torch.randn(3),), ({0: DYNAMIC},), [(torch.randn(5),)])


class Folded(Wrapper):
    def forward(self, x):
        patches, layout = self.model.unfolding(x)
        return self.model.folding(patches.cumsum(1), layout)


def whole_patches():
    layer = MobileViTLayer(transformers.MobileViTConfig(), 4, 4, 1, 4, 0).eval()
    example, *others = [(torch.randn(2, 4, *sides),) for sides in [(6, 8), (5, 7), (4, 9)]]
    return Case(Folded(layer), example, (SIDES,), others)


class Buckets(torch.nn.Module):
    def forward(self, x):
        return torch.bucketize(x, torch.arange(1 / 7, 1.0, 1 / 7), right=True)


WITHOUT = {
    "padded_images": (padded_images, "data-dependent"),
    "size_tensors": (size_tensors, "specialized|onflict|nvalid"),
    "training_schedules": (training_schedules, "data-dependent"),
    "whole_patches": (whole_patches, "ceil"),
    "clip_bounds": (clip_bounds, "x_min"),
}


def check(case, skip=()):
    with torch_export_patches(model=case.model, skip=skip):
        proto = export(case.model, case.example, case.shapes)
    assert_agrees(case.model, proto, case.example, *case.others)


@pytest.mark.parametrize("name", [patch.name for patch in PERCEPTION])
@pytest.mark.slow("padded_images")
def test_the_export_is_right_only_with_the_patch(name):
    make, symptom = WITHOUT[name]
    check(make())
    with pytest.raises(Exception, match=symptom):
        check(make(), [name])


def test_a_range_of_fractions_has_pytorchs_length():
    check(Case(Buckets(), (torch.rand(3),), ({0: DYNAMIC},), [(torch.linspace(-1, 2, 22),)]))
