import sys
import traceback

import pytest
import torch

import onnxray
from exported_runs import DYNAMIC, Calls, export
from onnxray._export.failures import ExportError, explained
from patched_models import CASES

X = (torch.rand(3, 3),)


def branches(x):
    return x if x.sum() > 0 else -x


def loops(x):
    return [x for _ in range((x > 0).sum())]


def converts(x):
    return x.reshape(int(x.sum()), -1)


def leaves_torch(x):
    return torch.from_numpy(x.numpy() + 1)


def untranslated(x):
    return torch.linalg.eigh(x)[0]


def plain_bug(x):
    return x.no_such_method()


@pytest.mark.parametrize(
    ("function", "cause", "fix"),
    [
        (branches, "a branch depends", "torch_export_rewrite"),
        (loops, "number of iterations", "simple_loop_for"),
        (converts, "becomes a Python number", ".item()"),
        (leaves_torch, "leaves PyTorch", "EagerDirectReplacementWithOnnx"),
        (untranslated, "linalg_eigh has no ONNX translation", "EagerDirectReplacementWithOnnx"),
        (plain_bug, "AttributeError", None),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_failure_is_its_line_its_cause_and_its_fix(function, cause, fix, capsys):
    class Model(torch.nn.Module):
        forward = staticmethod(function)

    with pytest.raises(ExportError) as caught, explained():
        torch.onnx.export(torch.export.export(Model(), X), verbose=False)
    lines = str(caught.value).splitlines()
    assert cause in lines[0]
    if function is not untranslated:
        assert f"test_failures.py:{function.__code__.co_firstlineno + 1}," in lines[1]
    assert [fix in line for line in lines if line.startswith("  fix")] == [True] * bool(fix)
    assert len(traceback.format_exception(caught.value)) < 6
    assert len(lines) <= 5
    assert not capsys.readouterr().err
    assert "Traceback" in caught.value.details


def test_an_operator_with_no_translation_is_traced_to_its_line():
    class Model(torch.nn.Module):
        def forward(self, x):
            return torch.linalg.eigh(x + 1)[0] * 2

    with pytest.raises(ExportError, match=r"eigh\(x \+ 1\)"), explained():
        export(Model(), X)


def test_a_failure_in_a_library_also_names_the_caller():
    case = CASES["dynamic_rope"]()
    expected = r"(?s)RoPE.*modeling_rope_utils.py:\d+.*patched_models.py:\d+.*torch_export_patches"
    with pytest.raises(ExportError, match=expected), explained():
        torch.export.export(case.model, case.example)


class Box:
    pass


@pytest.mark.parametrize(
    ("function", "shapes", "expected"),
    [
        (lambda x: x.reshape(len(x), -1), (({0: DYNAMIC},),), "froze at 3.*stop_if_static"),
        (lambda x: x.reshape(len(x), -1), (({0: torch.export.Dim("n")},),), "froze at 3"),
        (lambda x: x, ({0: DYNAMIC}, None), "not nested like the inputs"),
        (lambda x: Box(), None, "cannot look inside a .*Box"),
    ],
)
def test_failures_that_have_no_line(function, shapes, expected):
    with pytest.raises(ExportError, match=f"(?s){expected}"), explained():
        torch.export.export(Calls(function), X, dynamic_shapes=shapes)


@pytest.mark.parametrize("way", ["flag", "variable"])
def test_the_full_traceback_is_one_flag_away(way, monkeypatch):
    if way == "variable":
        monkeypatch.setenv("ONNXRAY_TRACEBACK", "1")
    with pytest.raises(ExportError) as caught, explained(verbose=way == "flag"):
        torch.export.export(Calls(branches), X)
    assert "GuardOnDataDependentSymNode" in "".join(traceback.format_exception(caught.value))


def test_what_a_successful_export_prints_is_kept(capsys):
    with explained():
        print("a warning", file=sys.stderr)
    assert capsys.readouterr().err == "a warning\n"


def test_to_onnx_explains():
    with pytest.raises(onnxray.Error, match=r"(?s)a branch depends.*x.sum\(\) > 0"):
        onnxray.to_onnx(Calls(branches), X)
