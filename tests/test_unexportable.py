"""sbs on models that torch.export cannot take."""

import copy
import inspect
import json
import random

import onnx
import pytest
import torch
import transformers
from torch import nn

import exports
import onnxray
from builder import clone
from onnxray._commands import sbs as command
from unexportable import Block, Checked, Filler, Gate, Tagger, exported

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning"
)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def with_operator(model, name, op_type):
    wrong = clone(model)
    next(node for node in wrong.graph.node if node.name == name).op_type = op_type
    return wrong


def with_scaled_weight(model, name, index):
    wrong = clone(model)
    node = next(node for node in wrong.graph.node if node.name == name)
    weight = next(each for each in wrong.graph.initializer if each.name == node.input[index])
    scaled = onnx.numpy_helper.to_array(weight) * 1.01
    weight.CopyFrom(onnx.numpy_helper.from_array(scaled, weight.name))
    return wrong


def line_of(kind, text):
    lines, first = inspect.getsourcelines(kind)
    return f"unexportable.py:{first + next(i for i, line in enumerate(lines) if text in line)}"


def remarks_of(report):
    fields = report.to_dict()
    return dict(zip(fields["remark_reasons"], fields["remarks"], strict=True))


def test_packed_sequences():
    model = Tagger().eval()
    example = torch.randint(20, (3, 7)), torch.tensor([4, 7, 2])
    file = exported(model, example)
    inputs = {"lengths": torch.tensor([7, 1, 7]), "tokens": torch.randint(20, (3, 7))}
    report = onnxray.sbs(model, file, inputs)
    assert (report.verdict, list(remarks_of(report))) == ("ok", ["not_exported", "probed_input"])
    (fault,) = onnxray.sbs(model, with_scaled_weight(file, "/lstm/LSTM_1", 2), inputs).faults
    assert (fault.module, fault.source) == ("lstm", line_of(Tagger, "pad_packed_sequence"))
    assert "/lstm/LSTM_1" in fault.nodes


def test_a_traced_branch_is_wrong_on_its_other_side():
    model, x = Gate().eval(), torch.randn(2, 4, 9)
    file = exported(model, (x + 1,))
    same, other = (onnxray.sbs(model, file, (x + shift,), probes=0) for shift in (2, -2))
    assert (same.verdict, other.verdict) == ("ok", "fault")
    assert "it shows with" in onnxray.sbs(model, file, (x + 2,)).summary
    assert {each.source for each in other.faults} == {line_of(Gate, "return self.low")}
    for report in (same, other):
        assert line_of(Gate, "x.mean() > 0") in remarks_of(report)["decides_on_values"]


@pytest.mark.parametrize("form", ["eager", "scripted", "traced", "traced file", "scripted inside"])
def test_a_fault_is_narrowed_to_its_node_module_and_line(tmp_path, form):
    model, inputs = Gate().eval(), (torch.randn(2, 4, 9) + 1,)
    file = exported(model, inputs)
    if form == "scripted inside":
        model.blocks = torch.jit.script(model.blocks)
    elif form != "eager":
        model = torch.jit.script(model) if form == "scripted" else torch.jit.trace(model, inputs)
    if form == "traced file":
        model.save(tmp_path / "traced.pt")
        model = tmp_path / "traced.pt"
    assert onnxray.sbs(model, file, inputs, probes=0).verdict == "ok"
    wrong = with_operator(file, "/blocks/blocks.1/Tanh", "Softsign")
    (fault,) = onnxray.sbs(model, wrong, inputs).faults
    assert (fault.nodes, fault.torch_op) == (["/blocks/blocks.1/Tanh"], "aten.tanh.default")
    assert (fault.module, fault.source) == ("blocks.1", line_of(Block, "torch.tanh"))


def test_hooks_name_the_module_where_the_file_does_not():
    model, inputs = Gate().eval(), (torch.randn(2, 4, 9) + 1,)
    wrong = with_scaled_weight(exported(model, inputs), "/high/MatMul", 1)
    for node in wrong.graph.node:
        node.name = ""
    assert [each.module for each in onnxray.sbs(model, wrong, inputs).faults] == ["high"]
    assert not any(each._forward_hooks or each._forward_pre_hooks for each in model.modules())


def test_writes_in_place_a_dropped_input_and_a_number():
    model, inputs = Filler().eval(), (torch.tensor([True]), torch.randn(2, 5, 4), 3.0)
    file, before = exported(model, copy.deepcopy(inputs)), inputs[1].clone()
    report = onnxray.sbs(model, file, inputs)
    assert (report.verdict, "not_narrowed" in remarks_of(report)) == ("ok", False)
    assert torch.equal(inputs[1], before)
    assert onnxray.sbs(model, file, inputs[:2]).verdict == "ok"
    (fault,) = onnxray.sbs(model, with_operator(file, "/cell_2/Tanh", "Sin"), inputs).faults
    assert "/cell_2/Tanh" in fault.nodes


def test_a_scripted_models_buffers_are_left_as_they_were():
    model, inputs = torch.jit.script(Block().train()), (torch.randn(2, 4, 9),)
    before = model.norm.running_mean.clone()
    assert onnxray.sbs(model, exported(Block().eval(), inputs), inputs).verdict == "fault"
    assert torch.equal(model.norm.running_mean, before)


def test_bert():
    model = Checked(transformers.AutoModel.from_config(exports.CONFIGS["bert"])).eval()
    inputs = torch.randint(50, (2, 8)), torch.tensor([[1] * 8, [1] * 6 + [0] * 2])
    file = exported(model, inputs)
    assert onnxray.sbs(model, file, inputs).verdict == "ok"
    wrong = with_scaled_weight(file, "/model/encoder/layer.1/attention/self/key/MatMul", 1)
    (fault,) = onnxray.sbs(model, wrong, inputs).faults
    assert fault.module == "model.encoder.layer.1.attention.self.key"
    assert fault.source.startswith("modeling_bert.py:")


class Mixer(nn.Module):
    def __init__(self, mix):
        super().__init__()
        self.mix = mix

    def forward(self, x):
        return torch.tanh(self.mix(x)) if x.isfinite().any() else x


def test_a_call_that_cannot_be_recorded_is_compared_by_its_outputs():
    weight, inputs = torch.randn(5, 5).relu(), (torch.randn(5, 3),)
    file = exported(Mixer(lambda x: weight @ x), inputs)
    sparse = Mixer(lambda x: torch.sparse.mm(weight.to_sparse(), x))
    for candidate, verdict in ((file, "ok"), (with_operator(file, "/Tanh", "Sin"), "fault")):
        report = onnxray.sbs(sparse, candidate, inputs)
        assert (report.verdict, "not_narrowed" in remarks_of(report)) == (verdict, True)


def test_rounding_that_a_deep_model_amplifies_is_no_fault():
    layers = [each for _ in range(40) for each in (nn.Linear(32, 32), nn.Tanh())]
    model, inputs = Mixer(nn.Sequential(*layers)), (torch.randn(4, 32),)
    for weight in model.parameters():
        weight.data *= 8
    report = onnxray.sbs(model, exported(model, inputs), inputs)
    assert report.outputs[0]["error"] > 2e-4
    assert report.faults == []


@pytest.mark.parametrize(
    ("mix", "cause"),
    [(nn.Dropout(), "draws random numbers"), (lambda x: x * random.random(), "at each call")],
)
def test_a_random_model_is_refused_and_not_blamed(mix, cause):
    inputs = (torch.randn(9),)
    with pytest.raises(onnxray.Error, match=cause):
        onnxray.sbs(Mixer(mix), exported(nn.Tanh(), inputs), inputs)


def test_the_command_takes_a_torchscript_file(tmp_path, capsys, save):
    model, x = torch.jit.script(Gate().eval()), torch.randn(2, 4, 9)
    file = exported(model, (x + 1,))
    model.save(tmp_path / "scripted.pt")
    torch.save((x - 1,), tmp_path / "inputs.pt")
    torch.save((x[0, 0],), tmp_path / "flat.pt")
    torch.save(model.state_dict(), tmp_path / "weights.pt")

    def run(candidate, *more, reference="scripted.pt", inputs="inputs.pt"):
        line = ["-e", tmp_path / reference, "-m", save(candidate), "-i", tmp_path / inputs, *more]
        return command.main(list(map(str, line)))

    assert run(file) == 0
    capsys.readouterr()
    assert run(with_operator(file, "/blocks/0/Tanh", "Softsign"), "--json") == 1
    (finding,) = json.loads(capsys.readouterr().out)["findings"]
    assert (finding["nodes"], finding["module"]) == (["/blocks/0/Tanh"], "blocks.0")
    assert finding["source"] == line_of(Block, "torch.tanh")
    with pytest.raises(onnxray.Error, match=r"scripted.pt: it does not run on these inputs: .*2D"):
        run(file, inputs="flat.pt")
    with pytest.raises(onnxray.Error, match=r"weights.pt: it does not load .* torch.jit.save"):
        run(file, reference="weights.pt")
    with pytest.raises(onnxray.Error, match=r"scripted.pt: --first and replays need"):
        run(file, "--first")
