"""The tasks, as data: which classes do each, and the inputs that such a model may take."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple


class FreeAxis(str):
    """The name of an axis whose size nothing in the config gives."""

    __slots__ = ()


class Input(NamedTuple):
    """``kind`` says how tensors.py fills it; an axis is a size or a name from dimensions.py.

    An ``optional`` one is given only to a model that takes it, and one with ``when`` only if the
    config has that setting. A dot in the name nests it in a dictionary. PyTorch gets one that is
    ``for_several`` only with two recordings or more, as its feature extractor would give it.
    """

    name: str
    kind: str
    axes: tuple[str | int, ...]
    optional: bool = False
    when: str | None = None
    for_several: bool = False


class Layout(NamedTuple):
    """One way to call a model.

    ``images`` and ``sounds`` stand in the text as tokens, and come in any number.
    ``source`` makes the inputs of kind ``processed``, from the dimensions and a random generator.
    """

    inputs: tuple[Input, ...]
    cached: bool = False
    images: tuple[Input, ...] = ()
    source: Callable[[Any, Any], dict[str, Any]] | None = None
    sounds: tuple[Input, ...] = ()

    @property
    def specs(self) -> tuple[Input, ...]:
        return (*self.inputs, *self.images, *self.sounds)

    @property
    def media(self) -> dict[str, tuple[Input, ...]]:
        """The inputs of each medium that this layout has."""
        media = {"image": self.images, "audio": self.sounds}
        return {medium: specs for medium, specs in media.items() if specs}

    @property
    def has_parts(self) -> bool:
        """Whether some of the model runs only at the first step."""
        encodes = any(spec.name == "decoder_input_ids" for spec in self.inputs)
        return self.cached and (encodes or bool(self.media))


@dataclasses.dataclass(frozen=True)
class Task:
    """``families`` are transformers' MODEL_FOR_..._MAPPING tables, and none means diffusers.

    The first of the ``layouts`` that the model accepts is used.
    """

    families: tuple[str, ...]
    layouts: tuple[Layout, ...]


_NEW, _ALL, _SOURCE = ("batch", "sequence"), ("batch", "total"), ("batch", "source")
_PICTURE = ("channels", "height", "width")

TEXT = (
    Input("input_ids", "sentence", _NEW),
    Input("attention_mask", "mask", _NEW, optional=True),
    Input("token_type_ids", "segments", _NEW, optional=True, when="segments"),
)
TEXT_EXTRAS = TEXT[1:]
_PROMPT = (Input("input_ids", "tokens", _NEW), Input("attention_mask", "mask", _ALL, optional=True))
_POSITIONS = Input("position_ids", "positions", _NEW)
_SOURCE_TEXT = (
    Input("input_ids", "sentence", _SOURCE),
    Input("attention_mask", "mask", _SOURCE, optional=True),
)
_TARGET = Input("decoder_input_ids", "tokens", _NEW)
_IMAGE = Input("pixel_values", "normal", ("batch", *_PICTURE))
_PIXEL_MASK = Input("pixel_mask", "pixel_mask", ("batch", "height", "width"), optional=True)
_BOXES = Input("bbox", "boxes", (*_NEW, 4))
_SOUNDS = (
    Input("input_features", "normal", ("batch", "mel", "frames")),
    Input("input_features", "normal", ("batch", "frames", "mel")),
    Input("input_values", "normal", ("batch", "samples")),
    Input("input_values", "normal", ("batch", "frames", "mel")),
)

_ENCODERS = (Layout((*_SOURCE_TEXT, _TARGET)), Layout(TEXT))
DECODERS = (
    Layout((*_PROMPT, _POSITIONS), cached=True),
    Layout(_PROMPT, cached=True),
    # A state-space model masks its new tokens alone.
    Layout((_PROMPT[0], TEXT[1]), cached=True),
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
MIXED_PROMPT = (
    *_PROMPT,
    _POSITIONS,
    Input("token_type_ids", "image_marks", _ALL, optional=True),
)
_GRID_IMAGES = (
    Input("pixel_values", "normal", ("patches", "patch_values")),
    Input("image_grid_thw", "grid", ("images", 3)),
)
_MULTIMODAL = (
    Layout(
        (*_PROMPT, Input("position_ids", "grid_positions", ("sections", *_NEW))),
        cached=True,
        images=_GRID_IMAGES,
    ),
    Layout(MIXED_PROMPT, cached=True, images=_GRID_IMAGES),
    Layout(
        MIXED_PROMPT,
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
    Layout(MIXED_PROMPT, cached=True, images=(_IMAGES,)),
    Layout(MIXED_PROMPT, cached=True, images=(_IMAGES, _IMAGE_SIZES)),
    Layout(
        MIXED_PROMPT,
        cached=True,
        images=(Input("pixel_values", "normal", ("images", 1, *_PICTURE)),),
    ),
    Layout((_IMAGE, _TARGET), cached=True),
    Layout((_IMAGE, *_PROMPT)),
)

_AUDIO_WINDOWS = Input("input_features", "normal", ("recordings", "mel", "audio_window"))
_WINDOW_MASK = Input("input_features_mask", "audio_mask", ("recordings", "audio_window"))
_AUDIO_FRAMES = ("recordings", "audio_frames")
# The audio inputs of a decoder, by its model_type. Many others take arguments of these names, but
# cannot be exported with them.
PROMPT_SOUNDS: dict[str, tuple[Input, ...]] = {
    "phi4_multimodal": (
        Input("audio_input_features", "normal", (*_AUDIO_FRAMES, "input_size")),
        Input("audio_embed_sizes", "audio_tokens", ("recordings",)),
        Input("audio_attention_mask", "flags", _AUDIO_FRAMES, for_several=True),
    ),
    "qwen2_audio": (_AUDIO_WINDOWS, _WINDOW_MASK._replace(name="feature_attention_mask")),
    "audioflamingo3": (_AUDIO_WINDOWS, _WINDOW_MASK),
    "voxtral": (_AUDIO_WINDOWS,),
}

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

_PACKED = ("normal", ("batch_patches", "patch_values"))
_CLIPS = ("normal", ("batch", "clip", *_PICTURE))
_SPECTRA = tuple(
    ("normal", ("batch", *axes))
    for mel in ("mel", 128, 80)
    for axes in (("frames", mel), (mel, "frames"), (1, "frames", mel))
)
_WAVES = (("normal", ("batch", "samples")), ("normal", ("batch", "audio_channels", "samples")))
_SERIES = (("batch", "history"), ("batch", "history", "variables"))
# For a model that no task's layout fits: the kinds and axes that arguments of these names have.
ARGUMENTS: dict[str, tuple[tuple[str, tuple[str | int, ...]], ...]] = {
    "input_ids": (("sentence", _NEW), ("tokens", ("codebook_rows", "sequence"))),
    "decoder_input_ids": (("tokens", _SOURCE), ("tokens", (*_SOURCE, "codebooks"))),
    "attention_mask": (("mask", _NEW), ("mask", ("batch", "frames"))),
    "token_type_ids": (("image_marks", _NEW),),
    "position_ids": (("positions", _NEW),),
    "bbox": (("boxes", _BOXES.axes),),
    "pixel_values|image": (
        ("normal", _IMAGE.axes),
        _CLIPS,
        _PACKED,
        ("normal", ("batch", 2, *_PICTURE)),
        ("normal", ("batch_clip", *_PICTURE)),
    ),
    "pixel_values_videos": (_CLIPS,),
    "pixel_mask": (("pixel_mask", _PIXEL_MASK.axes),),
    "(image_)?grid_thw": (("grid", ("batch", 3)),),
    "merge_sizes": (("merge_size", ("batch",)),),
    "image_sizes": (("image_size", ("batch", 2)),),
    "hidden_states?|inputs_embeds": (
        _PACKED,
        ("normal", (*_NEW, "hidden")),
        _SPECTRA[0],
        ("normal", _IMAGE.axes),
    ),
    "encoder_hidden_states": (("normal", (*_SOURCE, "hidden")),),
    "input_features|audio_mel|spectrogram": _SPECTRA,
    "input_values": (*_WAVES, *_SPECTRA[:2]),
    "(input_features|audio_mel)_mask": (("flags", ("batch", "frames")),),
    "past_values": tuple(("normal", axes) for axes in _SERIES),
    "past_observed_mask": tuple(("flags", axes) for axes in _SERIES),
    "past_time_features": (("normal", ("batch", "history", "num_time_features")),),
}

# Where a class has several tasks, or a config names no class, the first one here is taken.
TASKS = {
    "text2text-generation": Task(("SEQ_TO_SEQ_CAUSAL_LM",), _TRANSLATORS),
    "summarization": Task(("SEQ_TO_SEQ_CAUSAL_LM",), _TRANSLATORS),
    "image-text-to-text": Task(("IMAGE_TEXT_TO_TEXT", "MULTIMODAL_LM"), (*_MULTIMODAL, *DECODERS)),
    "automatic-speech-recognition": Task(("SPEECH_SEQ_2_SEQ", "CTC"), _LISTENERS),
    "fill-mask": Task(("MASKED_LM",), _ENCODERS),
    "text-generation": Task(("CAUSAL_LM",), DECODERS),
    "MoE": Task(("CAUSAL_LM", "IMAGE_TEXT_TO_TEXT"), (*_MULTIMODAL[:-2], *DECODERS)),
    "document-question-answering": Task(
        ("DOCUMENT_QUESTION_ANSWERING",),
        (
            Layout((*TEXT, _BOXES, _IMAGE)),
            Layout((*TEXT, _BOXES, _IMAGE._replace(name="image"))),
            Layout((*TEXT, _BOXES)),
        ),
    ),
    "text-classification": Task(
        ("SEQUENCE_CLASSIFICATION", "TOKEN_CLASSIFICATION", "QUESTION_ANSWERING"), _ENCODERS[::-1]
    ),
    "zero-shot-image-classification": Task(
        ("ZERO_SHOT_IMAGE_CLASSIFICATION",), (_TEXTS_AND_IMAGES,)
    ),
    "object-detection": Task(("OBJECT_DETECTION",), (Layout((_IMAGE, _PIXEL_MASK)),)),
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
    "zero-shot-object-detection": Task(
        ("ZERO_SHOT_OBJECT_DETECTION",),
        (
            Layout((*(x._replace(axes=("queries", "sequence")) for x in TEXT[:2]), _IMAGE)),
            Layout((*TEXT, _IMAGE, _PIXEL_MASK)),
        ),
    ),
    "image-segmentation": Task(
        tuple(f"{kind}_SEGMENTATION" for kind in ("SEMANTIC", "UNIVERSAL", "INSTANCE", "IMAGE")),
        (Layout((_IMAGE, _PIXEL_MASK)),),
    ),
    "depth-estimation": Task(("DEPTH_ESTIMATION",), (Layout((_IMAGE,)),)),
    "audio-classification": Task(
        ("AUDIO_CLASSIFICATION", "AUDIO_FRAME_CLASSIFICATION", "AUDIO_XVECTOR"),
        tuple(Layout((sound,)) for sound in _SOUNDS),
    ),
    "text-to-speech": Task(
        ("TEXT_TO_WAVEFORM", "TEXT_TO_SPECTROGRAM"),
        (
            Layout(TEXT),
            Layout((*_SOURCE_TEXT, Input("decoder_input_values", "normal", (*_NEW, "mel")))),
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
