"""Decoders whose prompts hold recordings, checked on what the real feature extractors make."""

import copy

import numpy as np
import onnxruntime
import pytest
import torch
import transformers
from transformers.models.phi4_multimodal import modeling_phi4_multimodal

import onnxray
from folders import SMALL, report, with_config, wrong_sets
from onnxray._validate import start
from onnxray._validate.model_under_test import create
from onnxray._validate.plans import Sizes
from onnxray._validate.request import Recipe
from onnxray._validate.sets import make_set, make_sets

IMAGE, AUDIO = 97, 98
SOUNDS = {"audio_input_features", "audio_embed_sizes", "audio_attention_mask"}
TOWER = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
WHISPER = {"num_mel_bins": 80, "max_source_positions": 50}


def phi(folder, **audio):
    widths = {"ext_pw_out_channel": 16, "depthwise_separable_out_channel": 16}
    sides = {"image_size": 56, "crop_size": 56}
    return with_config(
        folder,
        model_type="phi4_multimodal",
        architectures=["Phi4MultimodalForCausalLM"],
        vision_config=TOWER | sides | {"num_hidden_layers": 2, "image_token_id": IMAGE},
        audio_config=TOWER | widths | {"num_blocks": 1, "audio_token_id": AUDIO} | audio,
        **SMALL | {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2},
    )


def with_whisper(folder, kind):
    name, tower = f"{kind}ForConditionalGeneration", TOWER | {"num_hidden_layers": 1}
    if kind == "Qwen2Audio":
        tower = {"d_model": 16, "encoder_attention_heads": 2, "encoder_layers": 1}
    config = getattr(transformers, name).config_class(
        text_config=SMALL | {"head_dim": 8}, audio_config=tower | WHISPER, audio_token_id=AUDIO
    )
    config.architectures = [name]
    config.save_pretrained(folder)
    return str(folder)


def caller_of(folder, **recipe):
    return create(start.open_model(Recipe(model_id=folder, **recipe))).caller


def noise(*frames):
    """Recordings from which Phi-4's extractor makes that many frames."""
    generator = np.random.default_rng(0)
    return [generator.normal(size=240 + 160 * count).astype("f") / 4 for count in frames]


def extracted(*frames):
    extractor = transformers.Phi4MultimodalFeatureExtractor()
    return dict(extractor(noise(*frames), sampling_rate=16000, return_tensors="pt"))


def prompt(*runs):
    tokens = [each for token, count in runs for each in [token] * int(count) + [7]]
    ids = torch.tensor([[5, *tokens]])
    positions = torch.arange(ids.shape[1])[None]
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids), "position_ids": positions}


def exported(folder):
    summary, data = onnxray.validate_model(
        folder, exporter="onnx-dynamo", do_run=True, dump_folder=folder
    )
    assert summary["verdict"] == "ok", data["report"]
    return onnxruntime.InferenceSession(summary["onnx_filename"]), data


def assert_same_logits(session, model, call, spare):
    feeds = {name: tensor.numpy() for name, tensor in (spare | call).items()}
    for each in session.get_inputs():
        if each.name.startswith("past_key_values"):
            feeds[each.name] = np.zeros((1, each.shape[1], 0, each.shape[3]), "f")
    with torch.no_grad():
        np.testing.assert_allclose(session.run(None, feeds)[0], model(**call).logits, atol=2e-4)


@pytest.mark.parametrize("frames", [[9], [15, 30, 45]])
def test_recordings_have_the_form_that_the_extractor_gives_them(tmp_path, frames):
    sizes = Sizes(2, 3, recordings=len(frames), audio_frames=frames[-1])
    calls, real = make_set(caller_of(phi(tmp_path)), "", sizes).calls, extracted(*frames)
    assert calls.native.keys() & SOUNDS == real.keys()
    for name, tensor in real.items():
        assert (calls.native[name].shape, calls.native[name].dtype) == (tensor.shape, tensor.dtype)
        assert tensor.is_floating_point() or torch.equal(calls.native[name], tensor)
    assert (calls.native["input_ids"] == AUDIO).sum() == real["audio_embed_sizes"].sum()


def test_the_sets_have_each_mix_of_media_and_both_sides_of_each_boundary(tmp_path):
    sets = make_sets(caller_of(phi(tmp_path, chunk_size=4, left_chunk=2)))
    mixes, lengths = set(), set()
    for calls in (each.calls for each in sets if not each.refusal):
        assert calls.fed.keys() >= {*SOUNDS, "image_pixel_values"}
        recordings, frames, _ = calls.native.get("audio_input_features", torch.ones(0, 0, 0)).shape
        mixes.add(("image_pixel_values" in calls.native, min(recordings, 2)))
        lengths.add(frames)
    assert mixes == {(image, count) for image in (False, True) for count in (0, 1, 2)}
    assert lengths >= {8 * positions + more for positions in (1, 12, 32, 500) for more in (0, 1)}


@pytest.mark.parametrize(
    ("dropped", "left"), [("audio_input_features", "image"), ("image_pixel_values", "audio")]
)
def test_dropping_one_medium_keeps_the_other(tmp_path, dropped, left):
    caller = caller_of(phi(tmp_path), drop=[dropped])
    assert list(caller.layout.media) == [left]
    assert dropped in caller.left_out()


def test_generation_never_picks_a_mediums_token(tmp_path):
    logits = torch.arange(99.0)[None]
    assert caller_of(phi(tmp_path)).likeliest(logits).tolist() == [96]


def test_a_program_takes_a_spare_recording_only_with_its_patch(tmp_path, capsys):
    flags = ["-m", with_whisper(tmp_path, "Qwen2Audio"), "-e", "export-nostrict"]
    assert report(capsys, *flags)["verdict"] == "ok"
    wrong = wrong_sets(report(capsys, *flags, "--patch", "skip=audio_tokens"))
    assert "inputs_decode" in wrong
    assert "inputs_audio" not in wrong


def test_each_medium_is_scattered_once_with_a_row_for_each_token(tmp_path):
    data = onnxray.get_untrained_model_with_inputs(phi(tmp_path))
    call, rows = data["inputs"], []
    with onnxray.torch_export_patches(model=data["model"]):
        program = torch.export.export(
            data["model"], (), call, dynamic_shapes=data["dynamic_shapes"]
        )

    class Watcher(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function is torch.ops.aten.masked_scatter.default:
                rows.append(tuple(args[2].shape))
            return function(*args, **(kwargs or {}))

    with Watcher():
        logits = program.module()(**copy.deepcopy(call)).logits
    torch.testing.assert_close(logits, data["model"](**call).logits, atol=1e-4, rtol=0)
    assert rows == [((call["input_ids"] == token).sum(), 32) for token in (IMAGE, AUDIO)]


@pytest.mark.slow
@pytest.mark.parametrize("audio", [{}, {"chunk_size": 6, "left_chunk": 2}], ids=["whole", "stream"])
def test_phi4_is_right_on_its_extractors_features(tmp_path, monkeypatch, audio):
    session, data = exported(phi(tmp_path, **audio))
    image = {k: v for k, v in data["inputs_prompt"].items() if k.startswith("image_")}
    image_run = IMAGE, (data["inputs_prompt"]["input_ids"] == IMAGE).sum()

    def unfold(tensor, length):
        return tensor.reshape(-1, length, tensor.shape[-1])

    for frames in ([], [1], [100], [77, 300, 8], [4000], [4001], [8000], [8100], [30, 8100, 4000]):
        if len(frames) > 1 and max(frames) > 4000:
            # transformers' own function fails on a view with several recordings.
            monkeypatch.setattr(modeling_phi4_multimodal, "unfold_tensor", unfold)
        sounds = extracted(*frames) if frames else {}
        runs = [(AUDIO, count) for count in sounds.get("audio_embed_sizes", [])]
        ones = torch.ones(1, max(frames, default=1), dtype=torch.bool)
        spare = image | extracted(1) | {"audio_attention_mask": ones}
        assert_same_logits(session, data["model"], prompt(*runs) | sounds, spare)
        assert_same_logits(session, data["model"], prompt(*runs, image_run) | sounds | image, spare)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "mask", "counts"),
    [
        ("Qwen2Audio", "feature_attention_mask", [25, 7, 13]),
        ("AudioFlamingo3", "input_features_mask", [25, 7, 13]),
        ("Voxtral", None, [25, 25, 25]),
    ],
)
def test_a_whisper_encoder_is_right_on_its_extractors_features(tmp_path, kind, mask, counts):
    session, data = exported(with_whisper(tmp_path, kind))
    made = transformers.WhisperFeatureExtractor(chunk_length=1)(
        noise(120, 26, 50), sampling_rate=16000, return_attention_mask=True, return_tensors="pt"
    )
    sounds = {"input_features": made.input_features} | ({mask: made.attention_mask} if mask else {})
    runs = [(AUDIO, count) for count in counts]
    assert_same_logits(session, data["model"], prompt(*runs) | sounds, {})
    assert_same_logits(session, data["model"], prompt(), sounds)
