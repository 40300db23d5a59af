"""PyTorch programs as the reference."""

import json
import runpy

import numpy as np
import onnx
import openpyxl
import pytest
import torch
import transformers

import exports
import onnxray
import oracle
import rewrites
import traced_faults
from builder import clone
from command import INSTALLED, ROOT, call
from onnxray._commands import sbs as command


@pytest.mark.parametrize("name", ["llama", "vit"])
@pytest.mark.slow("llama")
def test_true_exports_pass_and_planted_faults_are_traced_to_their_module(name):
    program, converted, inputs = exports.export(name)
    program, model = program.run_decompositions({}), converted.model_proto
    for reference in (program, converted.exported_program):
        report = onnxray.sbs(reference, rewrites.scramble(model)[0], {"inputs": inputs})
        assert report, report
        assert report.coverage["compared"] == report.coverage["total"]
        assert traced_faults.paired_share(report) > 0.6
    hits = [hit for _, _, hit, _ in traced_faults.traced_cases(program, model, inputs, seed=5)]
    assert len(hits) >= 16
    assert sum(hits) >= 0.9 * len(hits)


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(16, 16), torch.nn.Linear(16, 12)

    def forward(self, x, scale):
        with torch.no_grad():
            hidden = self.first(x)
        hidden[:, :2] += 1
        left, right = self.second(torch.tanh(hidden * 1.5)).chunk(2, -1)
        return {"sum": (left * scale + right).reshape(x.shape[0], 2, 3)}


def export_net(dtype=torch.float32):
    torch.manual_seed(0)
    inputs = {"x": torch.randn(4, 16, dtype=dtype), "scale": torch.randn(6, dtype=dtype)}
    shapes = {"x": {0: torch.export.Dim.DYNAMIC}, "scale": None}
    program = torch.export.export(Net().to(dtype).eval(), (), inputs, dynamic_shapes=shapes)
    return program, torch.onnx.export(program, verbose=False).model_proto, inputs


def with_tanh_replaced(model):
    wrong = clone(model)
    next(node for node in wrong.graph.node if node.op_type == "Tanh").op_type = "Softsign"
    return wrong


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, (program, model, inputs) = tmp_path_factory.mktemp("net"), export_net()
    torch.export.save(program, folder / "net.pt2")
    torch.save({"scale": inputs["scale"], "x": torch.randn(7, 16)}, folder / "inputs.pt")
    onnx.save(model, folder / "right.onnx")
    onnx.save(with_tanh_replaced(model), folder / "wrong.onnx")
    return folder


def flags(files, model="wrong"):
    return ["-e", f"{files}/net.pt2", "-m", f"{files}/{model}.onnx", "-i", f"{files}/inputs.pt"]


@pytest.mark.parametrize(("model", "status"), [("right", 0), ("wrong", 1)])
def test_the_command_takes_arrays_and_a_folder_of_them(files, tmp_path, capsys, model, status):
    chance = np.random.default_rng(0)
    for index in range(3):
        np.savez(tmp_path / f"{index}.npz", x=chance.random((5, 16), "f"), scale=np.ones(6, "f"))
    line = [*flags(files, model)[:-1]]
    assert command.main([*line, f"{tmp_path}/0.npz"]) == status
    capsys.readouterr()
    assert command.main([*line, str(tmp_path), "--json"]) == status
    assert json.loads(capsys.readouterr().out)["samples"]["count"] == 3


def test_the_command_names_node_operator_and_line_and_writes_a_reproducer(files, tmp_path):
    extra = [
        "--json",
        "-o",
        tmp_path / "table.xlsx",
        "--repro",
        tmp_path,
        "-2",
        "--reset",
        "tanh",
        "-r",
        5,
    ]
    result = call("sbs", *flags(files), *extra, program=INSTALLED)
    assert (result.returncode, result.stderr) == (1, "")
    [fault] = json.loads(result.stdout)["findings"]
    assert (fault["op_type"], fault["torch_op"]) == ("Softsign", "aten.tanh.default")
    assert fault["source"] == f"test_pytorch.py:{Net.forward.__code__.co_firstlineno + 4}"
    statuses = [row[0] for row in openpyxl.load_workbook(tmp_path / "table.xlsx")["rows"].values]
    assert statuses.count("fault") == 1
    inputs = dict(np.load(tmp_path / "fault-1/inputs.npz"))
    expected, got = (
        oracle.outputs(tmp_path / f"fault-1/{side}.onnx", inputs)
        for side in ("reference", "candidate")
    )
    np.testing.assert_allclose(expected[0], np.tanh(*inputs.values()), atol=1e-6)
    assert oracle.difference(expected, got) > 0.1


@pytest.mark.parametrize(
    ("chosen", "nodes"), [(["-s", "0.01"], 1), (["-t", "Softsign"], 1), (["-n", "tanh", "-p"], 3)]
)
def test_replays_run_by_themselves(files, tmp_path, chosen, nodes):
    assert command.main([*flags(files), "-f", str(tmp_path), *chosen]) == 1
    [folder] = tmp_path.iterdir()
    got = oracle.outputs(folder / "model.onnx", dict(np.load(folder / "inputs.npz")))
    assert 0.1 < oracle.difference(np.load(folder / "expected.npz").values(), got) < 0.4
    assert min(len(onnx.load(folder / "model.onnx").graph.node), 3) == nodes


class Branching(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(64, 64)

    def forward(self, x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (self.linear(x).relu(),))


@pytest.mark.parametrize("from_start", [False, True])
def test_a_replay_takes_what_branches_read_and_external_weights(tmp_path, from_start):
    x = torch.randn(3, 64)
    program = torch.export.export(Branching().eval(), (x,))
    torch.export.save(program, tmp_path / "a.pt2")
    model = torch.onnx.export(program, verbose=False).model_proto
    onnx.save(model, tmp_path / "a.onnx", save_as_external_data=True, location="weights")
    line = ["-e", f"{tmp_path}/a.pt2", "-m", f"{tmp_path}/a.onnx", "-f", f"{tmp_path}/out"]
    assert command.main([*line, "-t", "If", *["-p"] * from_start]) == 0
    (tmp_path / "weights").unlink()
    [folder] = (tmp_path / "out").iterdir()
    part = onnx.load(folder / "model.onnx")
    onnx.checker.check_model(part, full_check=True)
    assert (len(part.graph.node) > 1) == (folder / "model.onnx.data").exists() == from_start
    [got] = oracle.outputs(folder / "model.onnx", dict(np.load(folder / "inputs.npz")))
    np.testing.assert_allclose(got, program.module()(x).detach(), atol=1e-5)


def test_first_runs_the_whole_and_no_sbs_gives_no_verdict(files, capsys):
    assert command.main([*flags(files, "right"), "--first"]) == 0
    whole, verdict, *_ = capsys.readouterr().out.splitlines()
    assert float(whole.partition("abs=")[2].partition(",")[0]) < 1e-5
    assert verdict.startswith("OK")
    assert command.main([*flags(files), "--no-sbs"]) == 2


def test_the_native_commands_flags(files, tmp_path, capsys):
    reports = ["-o", f"{tmp_path}/a.json", "-o", f"{tmp_path}/b.txt"]
    assert command.main([*flags(files), *reports, "-v", "--timeout", "60"]) == 1
    assert capsys.readouterr().out == (tmp_path / "b.txt").read_text()
    assert json.loads((tmp_path / "a.json").read_text())["verdict"] == "fault"
    assert command.main([*flags(files), "--atol", "9"]) == 0
    for name in ("--timeout", "--optimize", "--threads"):
        with pytest.raises(onnxray.Error, match=f"{name} takes"):
            command.main([*flags(files), name, "soon"])


@pytest.mark.parametrize("layer", [torch.nn.Dropout(), torch.nn.RReLU()], ids=["dropout", "rrelu"])
def test_a_program_that_draws_numbers_is_refused_and_not_blamed(layer):
    inputs = (torch.randn(9),)
    model = onnxray.to_onnx(torch.nn.Sequential(torch.nn.Tanh()).eval(), inputs).model_proto
    with pytest.raises(onnxray.Error, match="draws random numbers"):
        onnxray.sbs(layer.train(), model, inputs)
    assert onnxray.sbs(layer.eval(), model, inputs).verdict == "fault"


def test_files_that_are_not_what_they_should_be(files, tmp_path):
    torch.save({"x": Net()}, tmp_path / "objects.pt")
    torch.save({"x": torch.ones(1)}, tmp_path / "few.pt")
    (tmp_path / "empty.pt2").touch()
    for program, inputs, cause in (
        (files / "net.pt2", tmp_path / "objects.pt", "weights_only"),
        (files / "net.pt2", tmp_path / "few.pt", "takes 2: x, scale"),
        (tmp_path / "empty.pt2", None, "torch.export.save"),
    ):
        with pytest.raises(onnxray.Error, match=cause):
            onnxray.sbs(program, files / "right.onnx", inputs)


def test_a_weight_is_compared_element_by_element(files):
    model = onnx.load(files / "right.onnx")
    weight = next(each for each in model.graph.initializer if sorted(each.dims) == [12, 16])
    values = onnx.numpy_helper.to_array(weight).copy()
    values[3, 4] *= 1.01
    weight.CopyFrom(onnx.numpy_helper.from_array(values, weight.name))
    [fault] = onnxray.sbs(files / "net.pt2", rewrites.scramble(model)[0]).findings
    assert (fault.reason, fault.module) == ("weight_differs", "second")
    assert " 1 of 192 " in fault.message
    assert "[3,4]" in fault.message


def test_bfloat16():
    program, model, inputs = export_net(torch.bfloat16)
    assert (report := onnxray.sbs(program, model, inputs)), report
    faults = [
        each
        for each in onnxray.sbs(program, with_tanh_replaced(model), inputs).findings
        if each.severity == "fault"
    ]
    assert [each.op_type for each in faults] == ["Softsign"]


def test_a_saved_program_with_a_cache(tmp_path):
    config = transformers.LlamaConfig(
        vocab_size=64,
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
    )
    model = transformers.LlamaForCausalLM(config).eval()

    def inputs():
        cache = onnxray.make_dynamic_cache([(torch.randn(2, 2, 5, 8), torch.randn(2, 2, 5, 8))])
        return {"input_ids": torch.randint(64, (2, 3)), "past_key_values": cache}

    with onnxray.torch_export_patches(patch_transformers=True):
        program = torch.export.export(model, (), inputs())
    torch.export.save(program, tmp_path / "llama.pt2")
    torch.save(inputs(), tmp_path / "inputs.pt")
    torch.onnx.export(program, f=tmp_path / "llama.onnx", verbose=False)
    result = call(
        "sbs",
        "-e",
        tmp_path / "llama.pt2",
        "-m",
        tmp_path / "llama.onnx",
        "-i",
        tmp_path / "inputs.pt",
        program=INSTALLED,
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stdout


def test_a_fault_of_an_older_runtime_is_traced_to_its_operator(older_runtime):
    pool, inputs = torch.nn.AvgPool2d(3, 2, 1, ceil_mode=True).eval(), (torch.randn(1, 2, 12, 12),)
    model = torch.onnx.export(pool, inputs, opset_version=18, verbose=False).model_proto
    [fault] = onnxray.sbs(pool, model, inputs, ort_lib=older_runtime).findings
    assert (fault.op_type, fault.torch_op) == ("AveragePool", "aten.avg_pool2d.default")


def test_the_example(capsys):
    runpy.run_path(str(ROOT / "examples/find_mismatch.py"))
    assert "aten.softmax.int in 2 at find_mismatch.py:11" in capsys.readouterr().out
