"""validate on models whose export is wrong, each in its own way."""

import sys
import types

import junitparser
import onnx
import pytest
import torch

import onnxray
from folders import BODY_LINE, llama, report, wrong_sets
from onnxray._commands import validate
from onnxray._export.runners import FileRunner
from onnxray._validate import blame

LINE = f"modeling_own.py:{BODY_LINE}"
BRANCH = "x = x * mask * (1.01 if x.shape[1] > 20 else 1.5)"


@pytest.mark.parametrize(
    ("body", "sets"),
    [
        (BRANCH, {"inputs_long"}),
        (
            "x = x * (mask if not torch.compiler.is_exporting() else mask.clamp(min=1))",
            {"inputs_padded"},
        ),
    ],
)
def test_a_branch_that_export_froze_is_traced_to_its_module_and_line(own_code, capsys, body, sets):
    fields = report(capsys, *own_code(body))
    assert (fields["verdict"], wrong_sets(fields)) == ("fault", sets)
    first = fields["findings"][0]
    assert (first["module"], first["source"]) == ("mixer", LINE)
    assert fields["keys"]["disc_onnx_ort_run_abs"] > 1e-2 > fields["keys"]["disc_onnx_ort_run1_abs"]


@pytest.mark.parametrize(
    "body",
    [
        "x = x * mask * (1.01 if x.shape[1] % 128 == 99 else 1.5)",
        "x = torch.cat([each.cumsum(1) for each in (x * mask).split(200, 1)], 1)",
    ],
)
def test_a_guard_that_no_planned_set_crosses_is_probed(own_code, capsys, body):
    fields = report(capsys, *own_code(body))
    assert (fields["verdict"], fields["findings"][0]["source"]) == ("fault", LINE)
    assert all(name.startswith("inputs_probe") for name in wrong_sets(fields))


def test_a_guard_out_of_reach_leaves_the_verdict_unchecked(own_code, capsys):
    body = "x = (x @ x.mT) @ x * mask * (2 if x.shape[1] > 10**6 else 1)"
    fields = report(capsys, *own_code(body))
    assert (fields["verdict"], fields["unchecked_reasons"]) == ("unchecked", ["guard_untested"])
    assert fields["findings"][0]["source"] == LINE


def test_the_page_shows_the_located_fault(own_code, tmp_path):
    assert validate.main([*map(str, own_code(BRANCH)), "-o", str(tmp_path / "a.html")]) == 1
    page = (tmp_path / "a.html").read_text()
    assert page.startswith("<!")
    assert LINE in page


def test_junit_has_one_test_that_fails_at_the_line(own_code, tmp_path):
    flags = [*map(str, own_code(BRANCH))]
    assert validate.main([*flags, "-o", str(tmp_path / "a.xml")]) == 1
    [[case]] = junitparser.JUnitXml.fromfile(str(tmp_path / "a.xml"))
    assert (case.classname, case.name) == ("onnxray.validate", flags[flags.index("-m") + 1])
    [failure] = case.result
    assert isinstance(failure, junitparser.Failure)
    assert LINE in failure.text


def test_a_wrong_translation_is_traced_to_its_node(own_code):
    from onnxscript import opset18

    _, folder, _ = own_code("x = (x * mask).sin()")
    summary, data = onnxray.validate_model(
        folder,
        exporter="onnx-dynamo",
        do_run=True,
        trust_remote_code=True,
        exporter_options={
            "custom_translation_table": {torch.ops.aten.sin.default: lambda x: opset18.Cos(x)}
        },
    )
    [finding] = data["findings"]
    assert (summary["verdict"], finding.op_type, finding.source) == ("fault", "Cos", LINE)
    assert f"in mixer at {LINE}" in data["report"]


def test_a_frozen_dimension_is_one_finding_with_its_line(own_code, capsys):
    fields = report(capsys, *own_code("x = x * mask * sum(range(x.shape[0]))"))
    [finding] = fields["findings"]
    assert (finding["kind"], finding["source"]) == ("frozen", LINE)
    assert "input_ids" in finding["tensors"]
    assert "inputs_batch1" in wrong_sets(fields)


def test_an_unused_input_is_only_a_note_if_pytorch_ignores_it_too(own_code, capsys):
    fields = report(capsys, *own_code("pass"))
    [note] = fields["findings"]
    assert (fields["verdict"], note["kind"], note["tensors"]) == (
        "ok",
        "unused",
        ["attention_mask"],
    )


def test_results_that_are_all_nan_on_both_sides_do_not_agree(own_code, capsys):
    fields = report(capsys, *own_code("x = (-x.abs() - mask - 1).log()"))
    assert (fields["verdict"], fields["coverage"]["compared"]) == ("unchecked", 0)


@pytest.mark.parametrize(("factor", "sets"), [(1, set()), (1.002, {"inputs_long"})])
def test_one_search_explains_like_rounding_but_no_more(own_code, capsys, monkeypatch, factor, sets):
    searched, settle = [], blame.settle

    def counted(comparer, row, *rest):
        searched.append(row.inputs.name)
        return settle(comparer, row, *rest)

    monkeypatch.setattr(blame, "settle", counted)
    # PyTorch's run in float64 does not show this rounding, since it happens in float32 there too.
    wrong = f"({factor} if x.shape[1] > 20 and not torch.compiler.is_exporting() else 1)"
    body = f"x = (1e3 * (x * mask).float().exp()).sin().to(x.dtype) * {wrong}"
    fields = report(capsys, *own_code(body))
    assert wrong_sets(fields) >= sets
    assert fields["verdict"] == ("fault" if sets else "ok")
    assert len(set(searched) - sets) == 1


@pytest.mark.parametrize(("gain", "verdict"), [(1e4, "ok"), (1e7, "unchecked")])
def test_rounding_that_the_model_amplifies_is_no_fault(own_code, capsys, gain, verdict):
    body = f"x = ({gain} * (x * mask).float().exp()).sin().to(x.dtype)"
    fields = report(capsys, *own_code(body))
    assert (fields["verdict"], wrong_sets(fields)) == (verdict, set())
    assert ("outputs_drift" in fields["unchecked_reasons"]) == (verdict == "unchecked")


def test_a_wrong_set_can_be_allowed_but_is_still_shown(own_code, capsys):
    fields = report(capsys, *own_code(BRANCH), "--quiet-input-sets", "inputs_long")
    assert (fields["verdict"], wrong_sets(fields)) == ("ok", {"inputs_long"})


def test_the_keywords_that_allow_a_set_optimize_and_log(own_code, capfd):
    summary, data = onnxray.validate_model(
        own_code(BRANCH)[1],
        exporter="onnx-dynamo",
        do_run=True,
        quiet_input_sets=["inputs_long"],
        optimization="slim",
        ort_logs=True,
        trust_remote_code=True,
    )
    assert (summary["verdict"], summary["export_optimization"]) == ("ok", "slim"), data["report"]
    assert summary["disc_onnx_ort_run2_long_abs"] > 0.01
    assert "onnxruntime" in capfd.readouterr().err


def test_a_failed_export_names_its_line_and_raises_unless_quiet(own_code, capsys):
    flags = own_code("x = x * float(mask.numpy().sum())")
    assert validate.main([*flags, "--quiet"]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].endswith("does not export")
    assert any(LINE in line for line in lines)
    assert any(line.startswith(":ERR_export,") for line in lines)
    with pytest.raises(onnxray.Error, match=LINE):
        onnxray.validate_model(flags[1], exporter="onnx-dynamo", trust_remote_code=True)


def test_a_branch_on_values_is_rewritten_when_export_needs_it(own_code, capsys):
    flags = own_code("if mask.min() == 0:\n            x = x * mask")
    assert "rewrite" in report(capsys, *flags)["keys"]["export_patches"]
    assert "ERR_export" in report(capsys, *flags, "--no-rewrite")["keys"]


def test_a_cache_that_is_wrong_only_when_fed_back_is_found(tmp_path, capsys, monkeypatch):
    """Each step alone is within rounding."""
    run = FileRunner.__call__

    def drifting(self, feeds):
        results = run(self, feeds)
        ours = any(getattr(each, "drifted", 0) for each in feeds.values())
        return results | {"logits": results["logits"] + ours}

    def marked(array):
        tensor = torch.from_numpy(array)
        tensor.drifted = True
        return tensor

    monkeypatch.setattr(FileRunner, "__call__", drifting)
    monkeypatch.setattr("onnxray._validate.comparison.to_torch", marked)
    fields = report(capsys, "-m", llama(tmp_path))
    assert (fields["verdict"], wrong_sets(fields)) == ("fault", {"generation"})


def test_a_failure_on_the_files_side_is_not_put_down_to_pytorch(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("onnxray._validate.comparison.Comparer._next_cache", lambda self: 1 / 0)
    fields = report(capsys, "-m", llama(tmp_path), "-e", "export-nostrict", "--quiet")
    assert fields["verdict"] == "unchecked"


@pytest.mark.parametrize("exporter", ["onnx-script", "export-nostrict", "export-strict"])
def test_the_other_exporters_are_judged_too(own_code, capsys, exporter):
    fields = report(capsys, *own_code(BRANCH), "--export", exporter)
    assert (fields["verdict"], wrong_sets(fields)) == ("fault", {"inputs_long"})


def test_the_custom_exporter_is_called_where_it_is_installed(own_code, capsys, monkeypatch):
    def to_onnx(module, args, filename, input_names, output_names, dynamic_shapes, **options):
        axes = dict(zip(input_names, dynamic_shapes[0], strict=True))
        names = {"input_names": input_names, "output_names": output_names}
        torch.onnx.export(module, args, filename, dynamo=False, dynamic_axes=axes, **names)

    for name in ("experimental_experiment", "experimental_experiment.torch_interpreter"):
        module = types.ModuleType(name)
        module.__spec__, module.to_onnx = onnx.__spec__, to_onnx
        monkeypatch.setitem(sys.modules, name, module)
    assert report(capsys, *own_code("x = x * mask"), "-e", "custom")["verdict"] == "ok"


def test_a_fault_of_the_optimizations_is_told_from_one_of_the_file(own_code, capsys):
    """ONNX Runtime takes this for a LayerNorm, though its means do not keep their axis."""
    body = (
        "s = (x.mT @ (x * mask)).sum(0); s = s - s.mean(-1)"
        "; s = s / (s.pow(2.0).mean(-1) + 1e-5).sqrt()"
        "; x = x @ (s * self.linear.bias + self.linear.bias)"
    )
    fields = report(capsys, *own_code(body), "--inputs2", 0)
    [finding] = fields["findings"]
    assert (finding["reason"], finding["source"]) == ("optimizer_changes_result", LINE)
