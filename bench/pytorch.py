"""How often sbs traces a fault planted in an export to its PyTorch module."""

import argparse
import ast
import sys

import exports
import faults
import onnxray
import rewrites

TARGET, LEAST_COVERAGE = 0.95, 0.9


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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["llama", "bert", "vit", "t5"])
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1])
    arguments = parser.parse_args()
    hits, met = {"with metadata": [], "bare": []}, True
    for name in arguments.models:
        program, converted, inputs = exports.export(name)
        program, model = program.run_decompositions({}), converted.model_proto
        clean = [
            onnxray.sbs(each, form, {"inputs": inputs})
            for each in (program, converted.exported_program)
            for form in (model, rewrites.scramble(model)[0])
        ]
        covered = min(each.coverage["compared"] / each.coverage["total"] for each in clean)
        print(
            f"{name}: {sum(map(bool, clean))} of {len(clean)} true exports pass, "
            f"{covered:.0%} of nodes covered, {paired_share(clean[0]):.0%} on their own"
        )
        met &= all(clean) and covered >= LEAST_COVERAGE
        for seed in arguments.seeds:
            for kind, form, hit, report in traced_cases(program, model, inputs, seed):
                hits[form].append(hit)
                if not hit:
                    found = [
                        (each.op_type, len(each.nodes), each.module, each.message[:90])
                        for each in report.findings[:3]
                    ]
                    print(f"missed in {name}, {kind}, {form}: {found}", file=sys.stderr)
    for form, results in hits.items():
        print(f"{form}: {sum(results)} of {len(results)} traced to their module")
        met &= sum(results) >= TARGET * len(results)
    return not met


if __name__ == "__main__":
    sys.exit(main())
