"""The guide to data sets, on real models and on media that packages ship."""

import codecs
import contextlib
import io
import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import skimage
import tokenizers
from onnxruntime import quantization
from PIL import Image
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import manual
from command import INSTALLED, ROOT, faults_of, report

RECORDINGS = Path("/usr/share/sounds/alsa")
SILERO = ROOT / "build/silero/silero_vad/data/silero_vad.onnx"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def _follow(word):
    """Runs the guide's command that has this word, and gives its JSON."""
    [example] = [each for each in manual.examples_of("guide-data") if word in each.words]
    fields = report(*example.words, program=INSTALLED)
    example.check(manual.STATUS[fields["verdict"]], fields["summary"])
    return fields


def _results(models, samples):
    sessions = map(onnxruntime.InferenceSession, models)
    return [np.concatenate([each.run(None, x)[0][0] for x in samples], None) for each in sessions]


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


@pytest.mark.filterwarnings("ignore")
def test_photographs(hub_file):
    import torch
    import transformers

    for name in ("config.json", "model.safetensors", "preprocessor_config.json"):
        config = hub_file("microsoft/resnet-18", name)
    for folder in ("resnet", "photos"):
        os.mkdir(folder)
    shutil.copy(config, "resnet")
    for photo in Path(skimage.data_dir).glob("*.[pj][np]g"):
        shutil.copy(photo, "photos")
    prepare = transformers.AutoImageProcessor.from_pretrained(config.parent)
    samples = [
        dict(prepare(Image.open(p), return_tensors="np", do_convert_rgb=True))
        for p in sorted(Path("photos").iterdir())
    ]
    model = transformers.AutoModelForImageClassification.from_pretrained(config.parent).eval()
    paths = "resnet/model.onnx", "resnet/int8.onnx"
    names = {"input_names": ["pixel_values"], "output_names": ["logits"]}
    torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), paths[0], dynamo=False, **names)
    quantization.quantize_static(
        *paths,
        _Calibration(samples[::2]),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QUInt8,
    )
    fields = _follow("photos")
    right, own = (each.reshape(len(samples), -1) for each in _results(paths, samples))
    assert [each["reason"] for each in faults_of(fields)] == ["loss_over_bound"]
    assert fields["samples"]["count"] == len(samples) > 10
    assert fields["outputs"][0]["top1"] == pytest.approx(
        np.mean(right.argmax(1) == own.argmax(1)), abs=0.05
    )


def test_sentences(hub_file):
    paths = [Path("minilm/onnx", name) for name in ("model.onnx", "model_quantized.onnx")]
    paths[0].parent.mkdir(parents=True)
    for path in (*paths, Path("minilm/tokenizer.json")):
        path.symlink_to(hub_file("Xenova/all-MiniLM-L6-v2", str(path.relative_to("minilm"))))
    with contextlib.redirect_stdout(io.StringIO()):
        import this
    Path("sentences.txt").write_text(text := codecs.decode(this.s, "rot13"))
    tokenizer = tokenizers.Tokenizer.from_file("minilm/tokenizer.json")
    tokenizer.no_padding()
    ids = [np.array([tokenizer.encode(line).ids]) for line in text.splitlines() if line]
    samples = [{"input_ids": x, "attention_mask": x * 0 + 1, "token_type_ids": x * 0} for x in ids]
    right, own = (each.reshape(-1, 384) for each in _results(paths, samples))
    cosines = (right * own).sum(1) / np.linalg.norm(right, axis=1) / np.linalg.norm(own, axis=1)
    [output] = _follow("sentences.txt")["outputs"]
    assert (output["kind"], output["cosine"]) == ("embedding", pytest.approx(cosines.mean(), 1e-3))


def test_recordings():
    if not (SILERO.exists() and RECORDINGS.exists()) and not os.environ.get("CI"):
        pytest.skip("`make test` installs silero-vad and alsa-utils")
    shutil.copytree(RECORDINGS, "recordings")
    shutil.copy(SILERO, ".")
    options = {
        "weight_type": quantization.QuantType.QUInt8,
        "extra_options": {"EnableSubgraph": True},
    }
    quantization.quantize_dynamic("silero_vad.onnx", "silero_vad_int8.onnx", **options)
    fields = _follow("recordings")
    [output] = [each for each in fields["outputs"] if each["kind"] == "probabilities"]
    assert fields["samples"]["count"] > 300
    assert output["flips"] == len(output["changed"]) / fields["samples"]["count"] > 0
    assert report("run", SILERO, "-i", "recordings/Front_Center.wav")["rows"][0]["max"] > 0.9
    assert report("run", SILERO, "-i", "recordings/Noise.wav")["rows"][0]["mean"] < 0.2


def test_a_table():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "age": random.uniform(1, 80, 300).round().astype(np.float32),
            "fare": random.lognormal(3, 1, 300).astype(np.float32),
            "port": random.choice(["Cherbourg", "Queenstown", "Southampton"], 300),
        }
    )
    survived = (table.age < 25) | (table.fare > 50) | (table.port == "Cherbourg")
    table.loc[random.random(300) < 0.1, "age"] = np.nan
    columns = make_column_transformer((OneHotEncoder(), ["port"]), remainder="passthrough")
    pipeline = make_pipeline(columns, RandomForestClassifier(15, random_state=0))
    pipeline.fit(table, survived.astype(int))
    onnx.save(to_onnx(pipeline, table[:1]), "pipeline.onnx")
    table.to_csv("passengers.csv", index=False)
    predictions = pd.DataFrame(pipeline.predict_proba(table)).add_prefix("probability_")
    predictions.assign(label=pipeline.predict(table)).to_csv("predictions.csv", index=False)
    fields = _follow("passengers.csv")
    session = onnxruntime.InferenceSession("pipeline.onnx")
    own = session.run(None, {name: table[[name]].to_numpy() for name in table})[1]
    wrong = np.flatnonzero(np.abs(pd.DataFrame(own).to_numpy() - predictions).max(axis=1) > 1e-3)
    assert fields["differing_samples"] == [f"passengers.csv:{row + 2}" for row in wrong]
    assert "have a missing value (NaN) in 'age'" in fields["findings"][0]["message"]
