"""What each output is taken for, its metrics against NumPy, and --bound."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnxruntime import quantization

import onnxray
import zoo
from builder import Graph
from command import faults_of, refusal, report
from data_sets import detector, folder_of, named, network, noisy, results, rows


def _scored(model, samples, amount=0.2, **options):
    """The first output's row, and both models' results in float64."""
    candidate = noisy(model, amount)
    [row] = onnxray.sbs(model, candidate, samples, probes=0, **options).outputs
    return row, *(results(each, samples).astype(np.float64) for each in (model, candidate))


def _cosines(a, b):
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


def _log_softmax(x):
    return x - np.logaddexp.reduce(x, -1, keepdims=True)


def _divergence(right, own):
    return (np.exp(right) * (right - own)).sum(-1).mean()


@pytest.mark.parametrize("last", [None, "Softmax"])
def test_scores(last):
    row, right, own = _scored(network(40, last), rows(50, (3, 16)), 0.6)
    assert row["kind"] == "scores"
    assert row["top1"] == np.mean(right.argmax(1) == own.argmax(1)) < 1
    among = (np.argsort(-own)[:, :5] == right.argmax(1)[:, None]).any(1)
    assert row["top5"] == among.mean() < 1
    assert row["cosine"] == pytest.approx(_cosines(right, own).mean())
    logs = map(np.log if last else _log_softmax, (right, own))
    assert row["kl"] == pytest.approx(_divergence(*logs), 1e-4)
    changed = (right.argmax(1) != own.argmax(1)).reshape(50, 3).any(1)
    assert row["changed"] == [f"sample {i}" for i in np.flatnonzero(changed)]


@pytest.mark.parametrize(("last", "name"), [(None, "embedding"), ("LpNormalization", "y")])
def test_embeddings(last, name):
    row, right, own = _scored(network(24, last, name), rows(20, (2, 16)))
    assert (row["kind"], row["top1"]) == ("embedding", None)
    assert row["cosine"] == pytest.approx(_cosines(right, own).mean())
    assert row["min_cosine"] == pytest.approx(_cosines(right, own).min())


def test_logits():
    g = Graph()
    hidden = g.Gather(g.weight(50, 8), g.input("x", [1, "length"], TensorProto.INT64))
    samples = list(np.random.default_rng(0).integers(0, 50, (20, 1, 7)))
    row, right, own = _scored(g.model(g.linear(hidden, 8, 50)), samples)
    assert row["kind"] == "logits"
    assert row["top1"] == np.mean(right.argmax(-1) == own.argmax(-1)) < 1
    assert row["kl"] == pytest.approx(_divergence(_log_softmax(right), _log_softmax(own)), 1e-4)


@pytest.mark.parametrize("threshold", [None, 0.3])
def test_probabilities(threshold):
    row, right, own = _scored(network(1, "Sigmoid"), rows(200), threshold=threshold)
    assert row["kind"] == "probabilities"
    assert row["flips"] == np.mean((right > (threshold or 0.5)) != (own > (threshold or 0.5))) > 0


def test_labels():
    g = Graph()
    labels = g.ArgMax(g.linear(g.input("x", ["n", 16]), 16, 5), axis=1, keepdims=0)
    row, right, own = _scored(g.model((labels, TensorProto.INT64)), rows(100))
    assert row["kind"] == "labels"
    assert row["top1"] == pytest.approx(1 - row["error"]) == np.mean(right == own) != 1


@pytest.mark.parametrize(("kind", "shape"), [("sound", [1, 4000]), ("image", [1, 3, 20, 24])])
def test_signal_to_noise(kind, shape):
    g = Graph()
    y = g.Tanh(g.Mul(g.input("x", shape), g.weight(shape[-1], scale=1.0)))
    row, right, own = _scored(g.model(y), rows(5, shape))
    assert row["kind"] == kind
    assert row["snr"] == pytest.approx(10 * np.log10((right**2).sum() / ((own - right) ** 2).sum()))


def test_a_segmentation_chooses_along_its_channels():
    g = Graph()
    model = named(g.model(g.Conv(g.input("x", [1, 3, 20, 24]), g.weight(6, 3, 1, 1))), "logits")
    row, right, own = _scored(model, rows(4, (1, 3, 20, 24)))
    assert row["top1"] == np.mean(right.argmax(1) == own.argmax(1)) < 1


def _overlap(a, b):
    shared = np.prod(np.maximum(np.minimum(a[2:4], b[2:4]) - np.maximum(a[:2], b[:2]), 0))
    return shared / (np.prod(a[2:4] - a[:2]) + np.prod(b[2:4] - b[:2]) - shared) * (a[5] == b[5])


def _detections(corners, scores, suppresses):
    found = np.column_stack([corners, scores.max(1), scores.argmax(1)])
    kept = []
    for box in found[np.argsort(-found[:, 4], kind="stable")]:
        if box[4] > 0.25 and not (suppresses and any(_overlap(box, b) > 0.5 for b in kept)):
            kept.append(box)
    return kept


def _matched(images):
    pairs = total = 0
    for right, own in images:
        total += len(right) + len(own)
        for box in right:
            overlaps = [_overlap(box, other) for other in own]
            if max(overlaps, default=0) >= 0.5:
                pairs += 1
                own.pop(int(np.argmax(overlaps)))
    return 2 * pairs / total


def _detector(layout, centres, sizes, scores):
    """The outputs of a detector that has found these."""
    raw, corners = [centres, sizes], [centres - sizes / 2, centres + sizes / 2]
    best, label = scores.max(-1, keepdims=True), scores.argmax(-1)[..., None]
    outputs = {
        "channels_first": {"y": np.concatenate([*raw, scores], -1).swapaxes(-1, -2)},
        "objectness": {"y": np.concatenate([*raw, best, scores / best], -1)},
        "list": {"detections": np.concatenate([*corners, best, label], -1)},
        "separate": {"boxes": np.concatenate(corners, -1), "scores": scores},
    }[layout]
    return {name: each.astype(np.float32) for name, each in outputs.items()}


@pytest.mark.parametrize("layout", ["channels_first", "objectness", "list", "separate"])
def test_boxes(layout):
    random = np.random.default_rng(0)
    centres, sizes = random.uniform(20, 200, (6, 1, 64, 2)), random.uniform(10, 60, (6, 1, 64, 2))
    scores = random.uniform(0.05, 0.85, (6, 1, 64, 3)) ** 4
    sides = [(centres, sizes, scores), (centres + random.normal(0, 4, sizes.shape), sizes, scores)]
    recorded, given = ([_detector(layout, *each) for each in zip(*s, strict=True)] for s in sides)
    g = Graph()
    outputs = [g.Identity(g.input(f"{name}_in", a.shape)) for name, a in given[0].items()]
    inputs = [tuple(each.values()) for each in given]
    found = onnxray.sbs(named(g.model(*outputs), *given[0]), inputs=inputs, expected=recorded)
    [row] = [each for each in found.outputs if each["matched"] is not None]
    boxes = [
        [
            _detections(np.hstack([c[0] - s[0] / 2, c[0] + s[0] / 2]), p[0], layout != "list")
            for c, s, p in zip(*side, strict=True)
        ]
        for side in sides
    ]
    assert 0.3 < row["matched"] == pytest.approx(_matched(zip(*boxes, strict=True))) != 1


def test_a_detector_that_predicts_a_set_keeps_its_duplicates():
    boxes = np.tile(np.float32([0.5, 0.5, 0.2, 0.2]), (1, 3, 1))
    one, two = (np.float32([[[9, -9], [sure, -sure], [-9, 9]]]) for sure in (-9, 9))
    g = Graph()
    outputs = g.Identity(g.input("a", [1, 3, 2])), g.Identity(g.input("b", [1, 3, 4]))
    model = named(g.model(*outputs), "logits", "pred_boxes")
    found = onnxray.sbs(model, inputs=(two, boxes), expected={"logits": one, "pred_boxes": boxes})
    assert [x["matched"] for x in found.outputs if x["matched"]] == [pytest.approx(2 / 3)]


def test_read_as_overrides_the_kind():
    row, right, own = _scored(network(24), rows(9), read_as={"y": "embedding"})
    assert (row["kind"], row["top1"]) == ("embedding", None)
    row, right, own = _scored(network(24), rows(9), read_as="sound")
    assert row["snr"] == pytest.approx(10 * np.log10((right**2).sum() / ((own - right) ** 2).sum()))


@pytest.fixture
def quantized(save, tmp_path):
    """A command line for an int8 copy, and the share of its choices that agree."""
    model, samples = network(40), rows(400)
    quantization.quantize_dynamic(path := save(model), tmp_path / "int8.onnx")
    own = results(onnx.load(tmp_path / "int8.onnx"), samples)
    agreement = np.mean(results(model, samples).argmax(1) == own.argmax(1))
    assert 0.9 < agreement < 1
    return [
        "sbs",
        path,
        tmp_path / "int8.onnx",
        "-i",
        folder_of(tmp_path / "d", samples),
    ], agreement


def test_a_bound_decides_the_verdict(quantized):
    words, agreement = quantized
    assert report(*words, "--bound", f"top1={agreement}", "--bound", "kl=0.1")["verdict"] == "ok"
    for bound in (f"y:top1={100 * agreement + 0.1}%", "kl=1e-9", "min_cosine=1"):
        [fault] = faults_of(report(*words, "--bound", bound))
        assert (fault["reason"], fault["tensors"]) == ("bound_missed", ["y"])
    assert report(*words, "--bound", "top1=50%", "--max-error", "0.1%")["verdict"] == "fault"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--bound", "top2=1"], "the metrics are"),
        (["--bound", "top1=99"], "write a percentage"),
        (["--bound", "z:top1=1"], "names no output"),
        (["--bound", "matched=90%"], "--read-as"),
        (["--read-as", "y=cats"], "one of"),
        (["--read-as", "z=scores"], "names no output"),
        (["--read-as", "boxes"], "no layout of boxes"),
    ],
)
def test_a_flag_that_could_never_fail_is_refused(save, flags, words):
    model = save(network())
    assert words in refusal("sbs", model, model, "-i", save({"x": rows(1)[0]}), *flags)


def test_a_bound_excuses_no_defect():
    samples = rows(20)
    found = onnxray.sbs(network(), noisy(network(), 0.01), samples, bounds={"cosine": 0.5})
    assert "weight_differs" in [each.reason for each in found.faults]


def test_losing_most_answers_is_a_fault_however_small_the_error():
    def shifted(narrows):
        g = Graph()
        y = g.Add(g.Mul(g.input("x", ["n", 16]), 0.2), 500.0)
        narrow = g.Cast(g.Cast(y, to=TensorProto.BFLOAT16), to=TensorProto.FLOAT)
        return named(g.model(narrow if narrows else g.Add(y, 0.0)), "logits")

    samples = [each + 3 for each in rows(40)]
    found = onnxray.sbs(shifted(False), shifted(True), samples)
    assert found.outputs[0]["error"] < 0.01
    assert [each.reason for each in found.faults] == ["bound_missed"]
    assert onnxray.sbs(shifted(False), shifted(True), samples, max_error=0.01).verdict == "ok"


def test_generated_inputs_get_no_answers():
    [row] = onnxray.sbs(zoo.resnet(), zoo.resnet()).outputs
    assert (row["kind"], row["cosine"]) == (None, None)


def _quantized_detector(save, samples):
    class Reader(quantization.CalibrationDataReader):
        left = iter(samples)

        def get_next(self):
            return next(({"x": each} for each in self.left), None)

    source = save(detector(-4))
    target = source.with_suffix(".int8.onnx")
    unsigned = dict.fromkeys(["activation_type", "weight_type"], quantization.QuantType.QUInt8)
    quantization.quantize_static(
        source, target, Reader(), op_types_to_quantize=["Conv"], **unsigned
    )
    return source, target


def test_a_detector_is_judged_by_its_boxes(save, tmp_path):
    samples = rows(12, (1, 8, 16, 16))
    source, target = _quantized_detector(save, samples)
    # One sample lies outside the calibration, and its few boxes are outvoted.
    samples.append(np.zeros_like(samples[0]))
    samples[-1][0, 0, 0, 0] = 9
    words = "sbs", source, target, "-i", folder_of(tmp_path / "data", samples), "--probes", 0
    fields = report(*words)
    [output] = fields["outputs"]
    assert output["error"] > 0.05
    assert output["matched"] > 0.9
    assert fields["verdict"] == "ok"
    assert "of the boxes match" in fields["summary"]
    assert report(*words, "--max-error", "5%")["verdict"] == "fault"
    assert "matched=90%" in refusal(*words, "--bound", "top1=99%")


def test_a_detector_that_loses_its_boxes_is_a_fault(save, tmp_path):
    samples = rows(12, (1, 8, 16, 16))
    source, target = _quantized_detector(save, [each / 3 for each in samples])
    fields = report(
        "sbs", source, target, "-i", folder_of(tmp_path / "data", samples), "--probes", 0
    )
    assert (fields["verdict"], fields["outputs"][0]["matched"] < 0.9) == ("fault", True)
    assert "of the boxes where 90% must match" in fields["summary"]
