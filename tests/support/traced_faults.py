"""Faults planted in a PyTorch export, and whether sbs traces each to its module."""

import ast

import faults
import onnxray
import rewrites


def module_of(model, outputs):
    """As the exporter recorded it; None for a node that its optimizer made or a fault added."""
    node = next(each for each in model.graph.node if list(each.output) == outputs)
    scopes = {each.key: each.value for each in node.metadata_props}.get(
        "pkg.torch.onnx.name_scopes"
    )
    return ast.literal_eval(scopes)[-2] if scopes and "metadata_hook" not in scopes else None


def traced_cases(program, model, inputs, seed):
    """(kind, form, whether its module is the one fault's, report) for each kind of fault."""
    arrays = {name: tensor.numpy() for name, tensor in inputs.items()}
    for index, kind in enumerate(faults.KINDS):
        planted = faults.plant(model, [kind], arrays, [seed, index])
        if not planted or not (module := module_of(planted[0], planted[1][0])):
            continue
        for form, candidate in (
            ("with metadata", planted[0]),
            ("bare", rewrites.scramble(planted[0])[0]),
        ):
            report = onnxray.sbs(program, candidate, {"inputs": inputs})
            found = [each.module for each in report.findings if each.severity == "fault"]
            yield kind, form, found == [module], report


def paired_share(report):
    """Of the nodes with a floating-point result, those compared with a tensor of their own."""
    rows = [row for row in report.to_dict()["rows"] if row["type"].startswith("float")]
    return sum(row["status"] == "ok" for row in rows) / len(rows)
