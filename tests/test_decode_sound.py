"""Sound through the decoder, against soundfile, soxr and transformers."""

import numpy as np
import pytest
import soundfile
import transformers

from decoding import decode, tensor, written

FREE = [tensor("input_values", "float32", ["batch", "samples"])]
SAMPLES = np.random.default_rng(0).integers(-9000, 12000, 2500, np.int16)
WAVE = SAMPLES.astype(np.float32) / 32768


@pytest.fixture
def recording(tmp_path):
    def save(samples=SAMPLES, rate=16000, name="a.wav"):
        soundfile.write(tmp_path / name, samples, rate)
        return tmp_path / name

    return save


@pytest.mark.parametrize("ending", ["wav", "FLAC", "ogg", "mp3"])
def test_a_free_length_takes_the_whole_recording(recording, ending):
    path = recording(name=f"a.{ending}")
    result = decode([*FREE, tensor("waveforms_lens", "int64", ["batch"])], path)
    expected, _ = soundfile.read(path, dtype="float32")
    np.testing.assert_array_equal(result.only["input_values"], expected[None], strict=True)
    assert result.only["waveforms_lens"].tolist() == [expected.size]
    assert result.details == [{"rate": 16000}]
    assert result.says("--rate")


def test_stereo_is_mixed_and_resampled(recording):
    def tone(rate):
        return np.sin(2 * np.pi * 440 * np.arange(rate) / rate)

    path = recording(np.stack([tone(44100) * 0.8, tone(44100) * 0.2], axis=1), 44100)
    result = decode([*FREE, tensor("sr", "int64", [])], path, rate=8000, scale=2)
    assert result.only["sr"].tolist() == 8000
    np.testing.assert_allclose(
        result.only["input_values"][0, 99:-99], tone(8000)[99:-99], atol=1e-3
    )


def test_a_fixed_length_gives_windows(recording):
    tensors = [
        tensor("state", "float32", [2, 1, 128]),
        tensor("input", "int16", [1, 1024]),
        tensor("length", "int32", [1]),
        tensor("sr", "int64", [], given=True),
    ]
    result = decode(tensors, recording(), recording())
    assert result.rows("input") == np.pad(SAMPLES, (0, 572)).reshape(3, 1, -1).tolist() * 2
    assert result.rows("length") == [[1024], [1024], [452]] * 2
    assert result.places == ["@0.000s", "@0.064s", "@0.128s"] * 2
    assert [each["continues"] for each in result.details] == [False, True, True] * 2
    assert list(result.samples[0]) == ["input", "length"]


@pytest.mark.parametrize(
    ("dims", "shape"),
    [([None], (2500,)), (["b", 1, "t"], (1, 1, 2500)), (["b", "t", 1], (1, 2500, 1))],
)
def test_layouts(recording, dims, shape):
    result = decode([tensor("x", "float32", dims)], recording())
    np.testing.assert_array_equal(result.only["x"], WAVE.reshape(shape), strict=True)


def test_wav2vec2_is_normalized_as_in_transformers(hub_file, recording):
    config = hub_file("facebook/wav2vec2-base-960h", "preprocessor_config.json")
    extractor = transformers.Wav2Vec2FeatureExtractor.from_json_file(config)
    expected = extractor(WAVE, sampling_rate=16000, return_tensors="np")["input_values"]
    result = decode(FREE, recording(), model=config.with_name("model.onnx"))
    np.testing.assert_array_equal(result.only["input_values"], expected, strict=True)


def test_whisper_gets_a_spectrogram_for_each_30_seconds(hub_file, recording):
    config = hub_file("openai/whisper-tiny", "preprocessor_config.json")
    extractor = transformers.WhisperFeatureExtractor.from_json_file(config)
    tensors = [tensor("input_features", "float32", ["batch", "bins", "frames"])]
    result = decode(tensors, recording(np.tile(SAMPLES, 200)), preprocessor=config)
    assert result.places == ["@0.000s", "@30.000s"]
    for arrays, part in zip(result.samples, np.split(np.tile(WAVE, 200), [480_000]), strict=True):
        expected = extractor(part, sampling_rate=16000, return_tensors="np")["input_features"]
        np.testing.assert_allclose(arrays["input_features"], expected, atol=1e-6, strict=True)


def test_what_is_no_sound_is_a_problem(tmp_path, recording):
    files = written(tmp_path / "b.wav", "text"), recording(SAMPLES[:0])
    [(_, damaged), (_, empty)] = decode(FREE, *files).problems
    assert "cannot be decoded" in damaged
    assert empty == "it holds no sound"


@pytest.mark.parametrize("dims", [["batch", 4], ["batch", "frames", 80], [1, 80, 3000]])
def test_an_input_of_features_gets_no_waveform(recording, dims):
    [(_, problem)] = decode([tensor("x", "float32", dims)], recording()).problems
    assert "no input that takes sound" in problem
