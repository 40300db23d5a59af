"""Command lines and names that users of onnx-diagnostic bring."""

import re

import onnx
import pytest

import onnxray
import zoo
from builder import Graph
from command import INSTALLED, call, report
from onnxray._optimize.job import ALGORITHMS

_VALIDATE = """-m/--mid -t/--task -e/--export --opt -r/--run -q/--quiet --patch --rewrite --trained
    --stop-if-static --same-as-trained --inputs2 --runtime -o/--dump-folder --drop --opset --dtype
    --subfolder --ortfusiontype --device --iop --mop --expop --repeat --warmup --outnames --ort-logs
    --quiet-input-sets --save-ep"""
FLAGS = {
    "dot": "-o/--output -r/--run",
    "find": "-i/--input -n/--names --v2",
    "stats": "-i/--input -o/--output -b/--begin -e/--end -r/--regex",
    "lighten": "-i/--input -o/--output",
    "unlighten": "-i/--input -o/--output",
    "partition": "-r/--regex -p/--meta-prefix",
    "optimize": "-o/--output --infer-shapes --processor --remove-shape-info",
    "sbs -e": """-i/--inputs -e/--ep -m/--onnx -o/--output --atol --rtol -r/--ratio --first --sbs
        -2/--second-run --reset -s/--replay-threshold -n/--replay-names -t/--replay-op-types
        -f/--replay-folder -p/--replay-prefix-model""",
    "config": "-m/--mid -t/--task -c/--cached --mop",
    "validate": _VALIDATE,
    "exportsample": _VALIDATE,
    "agg": """--filter --recent --keep-last-date --raw -t/--time -k/--keys --drop-keys -w/--values
        -i/--ignored -f/--formula --views --csv --filter-in --filter-out --sbs""",
}


@pytest.mark.parametrize("command", FLAGS)
def test_each_flag_has_its_letter_and_its_name(command):
    text = call(*command.split(), "--help", program=INSTALLED).stdout
    for flag in [*FLAGS[command].split(), "-v/--verbose"]:
        letter, _, name = flag.rpartition("/")
        start = rf"{letter}\b[^\n]*" * bool(letter)
        assert re.search(rf"^ +{start}{name}\b(?!-)", text, re.MULTILINE), flag


def test_a_fixed_tolerance_replaces_the_judgement(save):
    def scaled(factor):
        g = Graph()
        return save(g.model(g.Mul(g.Tanh(g.input("x", [50])), factor)))

    pair = scaled(100.0), scaled(100.1)
    flags = [], ["--atol", 0.2], ["--atol", 0.01], ["--rtol", 2e-3], ["--rtol", 5e-4]
    verdicts = [report("sbs", *pair, *each)["verdict"] for each in flags]
    assert verdicts == ["fault", "ok", "fault", "ok", "fault"]


def test_the_flags_of_optimize(monkeypatch, save, tmp_path):
    from onnxray._commands import optimize

    seen = []

    def spy(model, processor):
        seen.append((bool(model.graph.value_info), processor))
        return model

    monkeypatch.setitem(ALGORITHMS, "default", spy)
    line, kept = ["default", str(save(zoo.resnet())), "-o", str(tmp_path / "out.onnx")], []
    for flags in ([], ["--no-remove-shape-info"], ["--no-infer-shapes", "--processor", "CUDA"]):
        assert optimize.main([*line, *flags]) == 0
        kept.append(bool(onnx.load(line[-1]).graph.value_info))
    assert seen == [(True, None), (True, None), (False, "CUDA")]
    assert kept == [False, True, False]


def test_an_optimizer_that_is_not_installed_is_named(save):
    with pytest.raises(ImportError, match="experimental"):
        onnxray.optimize("default+onnxruntime", save(zoo.resnet()))


def test_partition_reads_only_the_metadata_with_the_prefix(save, tmp_path):
    model = zoo.resnet()
    for node in model.graph.node[:3]:
        node.metadata_props.add(key="mine", value="stem")
    line = "partition", save(model), tmp_path / "out.onnx", "-r", "stem"
    assert [call(*line, *more).returncode for more in ([], ["-p", "mi"])] == [2, 0]
    assert [len(each.node) for each in onnx.load(line[2]).functions] == [3]
