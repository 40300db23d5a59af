"""How often sbs traces a fault planted in an export to its PyTorch module."""

import argparse
import sys

import exports
import onnxray
import rewrites
from traced_faults import paired_share, traced_cases

TARGET, LEAST_COVERAGE = 0.95, 0.9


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
