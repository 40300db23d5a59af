import pytest
import torch

import onnxray


def network():
    return torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.ReLU(inplace=True))


def test_calls_are_printed_and_saved_as_they_were(tmp_path, capsys):
    model, x = network(), torch.randn(40, 3)
    with onnxray.steal_forward(("net", model), submodules=True, dump_file=tmp_path / "all.onnx"):
        model(x)
    assert capsys.readouterr().out.splitlines()[:3] == [
        "<- net#0 (T1s40x3,)",
        "  <- net.0#0 (T1s40x3,)",
        "  -> net.0#0 T1s40x2",
    ]
    saved = onnxray.run(tmp_path / "all.onnx")
    assert onnxray.max_diff(model[0](x), saved["net.1#0.in.0"])["abs"] == 0
    assert onnxray.max_diff(model(x), saved["net#0.out"])["abs"] == 0


def test_a_failing_model_is_restored_and_its_inputs_saved(tmp_path):
    model = network()
    with pytest.raises(RuntimeError), onnxray.steal_forward(model, dump_file=tmp_path / "all.pt"):
        model(torch.ones(5))
    assert "forward" not in vars(model)
    assert torch.load(tmp_path / "all.pt")["Sequential#0.in.0"].tolist() == [1] * 5


def test_what_is_printed_and_saved_can_be_chosen(tmp_path, capsys):
    model, file = torch.nn.Bilinear(2, 2, 9), tmp_path / "some.pt"
    options = {"dump_drop": ["input2"], "storage_limit": 8}
    with onnxray.steal_forward(model, lambda value: "seen", file, **options):
        model(torch.ones(2), input2=torch.ones(2))
    assert capsys.readouterr().out.startswith("<- Bilinear#0 seen")
    assert list(torch.load(file)) == ["Bilinear#0.in.0"]
