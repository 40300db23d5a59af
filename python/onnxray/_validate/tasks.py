"""The tasks, as data: which classes do each, and the inputs that such a model may take."""

import dataclasses
from typing import NamedTuple


class Input(NamedTuple):
    """``kind`` says how tensors.py fills it; an axis is a size or a name from dimensions.py.

    An ``optional`` one is given only to a model that takes it, and one with ``when`` only if the
    config has that setting. A dot in the name nests it in a dictionary.
    """

    name: str
    kind: str
    axes: tuple[str | int, ...]
    optional: bool = False
    when: str | None = None


class Layout(NamedTuple):
    """One way to call a model. ``images`` stand in the text as tokens, and come in any number."""

    inputs: tuple[Input, ...]
    cached: bool = False
    images: tuple[Input, ...] = ()

    @property
    def specs(self) -> tuple[Input, ...]:
        return (*self.inputs, *self.images)


@dataclasses.dataclass(frozen=True)
class Task:
    """``families`` are transformers' MODEL_FOR_..._MAPPING tables, and none means diffusers.

    The first of the ``layouts`` that the model accepts is used.
    """

    families: tuple[str, ...]
    layouts: tuple[Layout, ...]


_NEW, _ALL, _SOURCE = ("batch", "sequence"), ("batch", "total"), ("batch", "source")
_PICTURE = ("channels", "height", "width")

_TEXT = (
    Input("input_ids", "sentence", _NEW),
    Input("attention_mask", "mask", _NEW, optional=True),
    Input("token_type_ids", "segments", _NEW, optional=True, when="segments"),
)
_PROMPT = (Input("input_ids", "tokens", _NEW), Input("attention_mask", "mask", _ALL, optional=True))
_POSITIONS = Input("position_ids", "positions", _NEW)
_SOURCE_TEXT = (
    Input("input_ids", "sentence", _SOURCE),
    Input("attention_mask", "mask", _SOURCE, optional=True),
)
_TARGET = Input("decoder_input_ids", "tokens", _NEW)
_IMAGE = Input("pixel_values", "normal", ("batch", *_PICTURE))
_SOUNDS = (
    Input("input_features", "normal", ("batch", "mel", "frames")),
    Input("input_features", "normal", ("batch", "frames", "mel")),
    Input("input_values", "normal", ("batch", "samples")),
)

_ENCODERS = (Layout((*_SOURCE_TEXT, _TARGET)), Layout(_TEXT))
_DECODERS = (
    Layout((*_PROMPT, _POSITIONS), cached=True),
    Layout(_PROMPT, cached=True),
    # A state-space model masks its new tokens alone.
    Layout((_PROMPT[0], _TEXT[1]), cached=True),
    # Music has a row of tokens for each codebook.
    Layout((Input("input_ids", "tokens", ("codebook_rows", "sequence")), _PROMPT[1]), cached=True),
    Layout(_PROMPT),
)
_TRANSLATORS = (Layout((*_SOURCE_TEXT, _TARGET), cached=True), _ENCODERS[0])
_LISTENERS = (
    *(Layout((sound, _TARGET), cached=True) for sound in _SOUNDS),
    *(Layout((sound,)) for sound in _SOUNDS),
)
_TEXTS_AND_IMAGES = Layout(
    (
        Input("input_ids", "sentence", ("texts", "sequence")),
        _IMAGE,
        Input("attention_mask", "mask", ("texts", "sequence"), optional=True),
    )
)

_IMAGES = Input("pixel_values", "normal", ("images", *_PICTURE))
_IMAGE_SIZES = Input("image_sizes", "image_size", ("images", 2))
_MIXED_PROMPT = (
    *_PROMPT,
    _POSITIONS,
    Input("token_type_ids", "image_marks", _ALL, optional=True),
)
_MULTIMODAL = (
    Layout(
        (*_PROMPT, Input("position_ids", "grid_positions", ("sections", *_NEW))),
        cached=True,
        images=(
            Input("pixel_values", "normal", ("patches", "patch_values")),
            Input("image_grid_thw", "grid", ("images", 3)),
        ),
    ),
    Layout(
        _MIXED_PROMPT,
        cached=True,
        images=(
            Input("image_pixel_values", "normal", ("images", "crops", "channels", "crop", "crop")),
            Input("image_sizes", "cropped_size", ("images", 2)),
            Input(
                "image_attention_mask",
                "crop_mask",
                ("images", "crops", "crop_patches", "crop_patches"),
            ),
        ),
    ),
    Layout(_MIXED_PROMPT, cached=True, images=(_IMAGES,)),
    Layout(_MIXED_PROMPT, cached=True, images=(_IMAGES, _IMAGE_SIZES)),
    Layout(
        _MIXED_PROMPT,
        cached=True,
        images=(Input("pixel_values", "normal", ("images", 1, *_PICTURE)),),
    ),
    Layout((_IMAGE, _TARGET), cached=True),
    Layout((_IMAGE, *_PROMPT)),
)

_CONDITIONS = (
    Input("timestep", "timestep", ("batch",), optional=True),
    Input("encoder_hidden_states", "normal", ("batch", "sequence", "context"), optional=True),
    Input("pooled_projections", "normal", ("batch", "pooled"), optional=True),
    Input("guidance", "fraction", ("batch",), optional=True, when="guidance_embeds"),
    Input("class_labels", "label", ("batch",), optional=True, when="classes"),
    Input("added_time_ids", "timestep", ("batch", "time_ids"), optional=True),
    Input("added_cond_kwargs.text_embeds", "normal", ("batch", "added"), True, "text_time"),
    Input("added_cond_kwargs.time_ids", "timestep", ("batch", 6), True, "text_time"),
)
# FLUX takes its timestep as a share of the whole, and the place of each token.
_PACKED_CONDITIONS = (
    Input("timestep", "fraction", ("batch",)),
    *_CONDITIONS[1:],
    Input("img_ids", "places", ("latents", 3)),
    Input("txt_ids", "places", ("sequence", 3)),
)


def _denoisers(*shapes: tuple[str, ...]) -> tuple[Layout, ...]:
    return tuple(
        Layout((Input(name, "normal", ("batch", *shape)), *_CONDITIONS))
        for shape in shapes
        for name in ("sample", "hidden_states")
    )


_PACKED_DENOISER = Layout(
    (Input("hidden_states", "normal", ("batch", "latents", "channels")), *_PACKED_CONDITIONS)
)
_BASE = ("",)

# Where a class has several tasks, or a config names no class, the first one here is taken.
TASKS = {
    "text2text-generation": Task(("SEQ_TO_SEQ_CAUSAL_LM",), _TRANSLATORS),
    "summarization": Task(("SEQ_TO_SEQ_CAUSAL_LM",), _TRANSLATORS),
    "image-text-to-text": Task(("IMAGE_TEXT_TO_TEXT", "MULTIMODAL_LM"), (*_MULTIMODAL, *_DECODERS)),
    "automatic-speech-recognition": Task(("SPEECH_SEQ_2_SEQ", "CTC"), _LISTENERS),
    "fill-mask": Task(("MASKED_LM",), _ENCODERS),
    "text-generation": Task(("CAUSAL_LM",), _DECODERS),
    "MoE": Task(("CAUSAL_LM", "IMAGE_TEXT_TO_TEXT"), (*_MULTIMODAL[:-2], *_DECODERS)),
    "text-classification": Task(
        ("SEQUENCE_CLASSIFICATION", "TOKEN_CLASSIFICATION", "QUESTION_ANSWERING"), _ENCODERS[::-1]
    ),
    "zero-shot-image-classification": Task(
        ("ZERO_SHOT_IMAGE_CLASSIFICATION",), (_TEXTS_AND_IMAGES,)
    ),
    "object-detection": Task(
        ("OBJECT_DETECTION",),
        (Layout((_IMAGE, Input("pixel_mask", "pixel_mask", ("batch", "height", "width"), True))),),
    ),
    "image-classification": Task(("IMAGE_CLASSIFICATION",), (Layout((_IMAGE,)),)),
    "mask-generation": Task(
        ("MASK_GENERATION",),
        (
            Layout(
                (
                    _IMAGE,
                    Input("input_points", "points", ("batch", "objects", "points", 2)),
                    Input("input_labels", "point_labels", ("batch", "objects", "points")),
                )
            ),
        ),
    ),
    "feature-extraction": Task(
        _BASE,
        (
            _TEXTS_AND_IMAGES,
            *_ENCODERS,
            Layout((_IMAGE,)),
            *(Layout((sound, _TARGET._replace(optional=True))) for sound in _SOUNDS),
        ),
    ),
    "sentence-similarity": Task(_BASE, _ENCODERS),
    "text-to-image": Task((), (_PACKED_DENOISER, *_denoisers(_PICTURE))),
    "image-to-video": Task(
        (), _denoisers(("clip", *_PICTURE), ("channels", "clip", "height", "width"))
    ),
}
