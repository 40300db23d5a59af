"""The judge behind docs/export-cases.md and bench/research_modules.py."""

import numpy as np
import pytest
import torch

import export_cases_control_flow as control_flow
import export_cases_signatures as signatures
import export_cases_writes as writes
import research_models
from export_trials import cases_in, difference_of, try_export


@pytest.mark.parametrize(
    ("case", "exporter", "verdict", "stops"),
    [
        (control_flow.IfOnValue, "TorchScript", "wrong", False),
        (control_flow.IfOnValue, "torch.export", "refused", False),
        (control_flow.IfOnSize, "torch.export", "wrong", True),
        (writes.CountInBuffer, "torch.export", "right", False),
        (writes.CountInBuffer, "TorchScript", "wrong", False),
        (signatures.UnusedInput, "TorchScript", "right", False),
        (signatures.NumberArguments, "TorchScript", "right", False),
        (signatures.DictionaryInput, "to_onnx", "right", False),
    ],
)
def test_verdicts(tmp_path, case, exporter, verdict, stops):
    outcome = try_export(case, exporter, tmp_path)
    assert (outcome.verdict, outcome.stops) == (verdict, stops)


def test_a_file_that_to_onnx_rejects_is_refused_and_still_judged(tmp_path):
    outcome = try_export(control_flow.IfOnSize, "to_onnx", tmp_path)
    assert outcome.verdict == "refused"
    assert outcome.difference.endswith("at [9, 4]")


def test_differences():
    x = np.array([1, -2, 3], np.float32)
    assert difference_of([x], [x * 1.0005], 1e-3) == ""
    assert difference_of([x], [x * 1.01], 1e-3) == "off by 0.03"
    assert difference_of([x], [x * np.nan], 1e-3) == "off by nan"
    assert difference_of([x], [x[None]], 1e-3) == "shape [1, 3] for [3]"
    assert difference_of([x], [x.astype(np.int64)], 1e-3) == "type int64 for float32"
    assert difference_of([np.array([5000])], [np.array([5001])], 1e-3) == "off by 1"
    assert difference_of([x, x], [x], 1e-3) == "1 outputs for 2"


def test_every_research_model_runs_on_inputs_of_other_sizes():
    models = cases_in(research_models)
    assert len(models) == 30
    torch.manual_seed(0)
    for name, kind in models.items():
        model = kind().eval()
        calls = model.calls()
        assert len({call[0].shape for call in calls}) > 2, name
        for call in calls:
            assert [each.ndim for each in call] == [len(each.split()) for each in model.shapes]
            model(*call)
