"""`check --runtime` on OpenVINO, OpenCV and tract. Each fault is confirmed by the engine alone.

`graphs` are random chains of fusable patterns, and `operators` random single nodes. `corpus` has
the real models. `spliced` puts each model of a folder, named ENGINE__CASE.onnx with its .npz, into
MiniLM and a ResNet, and expects the nodes that are blamed in it alone.
"""

import argparse
import collections
import contextlib
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

import corpus_models
import other_engines
from command import INSTALLED, ROOT, faults_of, report

MOST_COMPILES, BEYOND_ROUNDING = 15, 0.05
SCRATCH = tempfile.TemporaryDirectory()


def folder_of(options, runtime, name):
    return (options.keep or Path(SCRATCH.name)) / f"{runtime}-{name}"


def check(options, runtime, name, model, inputs, *flags):
    folder = folder_of(options, runtime, name)
    folder.mkdir(parents=True, exist_ok=True)
    if not isinstance(model, Path):
        onnx.save(model, model := folder / "model.onnx")
    np.savez(folder / "inputs.npz", **inputs)
    line = ("check", model, "-i", folder / "inputs.npz", "--runtime", runtime, "--repro", folder)
    fields = report(*line, "--threads", 1, *flags, program=INSTALLED, env=other_engines.ENVIRONMENT)
    return fields | {"path": model}


def engine_faults(fields):
    """The other stages judge the model itself, in ONNX Runtime."""
    return [x for x in faults_of(fields) if x["reason"] not in ("frozen_dimension", "rows_mixed")]


def random_models(options):
    for seed in range(options.first, options.first + options.count):
        with contextlib.suppress(Exception):
            yield seed, *other_engines.RANDOM_MODELS[options.part](seed)


def fetched(options, model):
    path = options.cache / model.name / "model.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        model.fetch(path, options.cache.parent / "wheels")
    return path


def corpus(options):
    models = corpus_models.WORKING + corpus_models.HELD_OUT
    for model in models[options.first :][: options.count]:
        yield model.name, fetched(options, model), model.typical_feeds()[0]


def is_confirmed(options, runtime, name, fields, fault):
    folder = folder_of(options, runtime, name)
    if fault["repro"] and Path(fault["repro"], "repro.py").exists():
        return other_engines.is_confirmed(fault["repro"])
    inputs = next(folder.glob("*/model_inputs.npz"), folder / "inputs.npz")
    if fault["reason"] in ("does_not_load", "node_fails", "node_crashes"):
        return other_engines.fails_alone(runtime, fields["path"], inputs)
    expected = other_engines.plain_run(onnx.load(fields["path"]), dict(np.load(inputs)))
    return other_engines.error_alone(runtime, fields["path"], inputs, expected) > BEYOND_ROUNDING


def survey(options):
    unconfirmed = []
    for runtime in options.runtimes:
        verdicts, causes = collections.Counter(), collections.defaultdict(list)
        for name, model, inputs in (corpus if options.part == "corpus" else random_models)(options):
            flags = () if options.part == "corpus" else ("--probes", 0)
            fields = check(options, runtime, name, model, inputs, *flags)
            verdicts[fields["verdict"]] += 1
            if fields["verdict"] == "unchecked":
                causes["unchecked", *(x["reason"] for x in fields["findings"])].append(name)
            for fault in engine_faults(fields):
                repro = Path(fault["repro"] or ".") / "model.onnx"
                nodes = onnx.load(repro).graph.node if repro.exists() else ()
                causes[fault["reason"], *(node.op_type for node in nodes)].append(name)
                if not is_confirmed(options, runtime, name, fields, fault):
                    unconfirmed.append(f"{runtime}-{name} ({fault['reason']})")
        print(f"{runtime}: {dict(verdicts)}")
        for (reason, *op_types), names in sorted(causes.items()):
            print(f"{len(names):5} {reason:16} {' '.join(op_types)}: {', '.join(map(str, names))}")
    if unconfirmed:
        print("Not confirmed:", ", ".join(unconfirmed))
    return bool(unconfirmed)


def hosts(options):
    import torch
    import transformers

    minilm = next(each for each in corpus_models.WORKING if each.name == "minilm")
    yield "MiniLM", onnx.load(fetched(options, minilm)), minilm.typical_feeds()[0]
    path, image = options.cache / "resnet18.onnx", torch.randn(1, 3, 64, 64)
    if not path.exists():
        resnet = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-18")
        torch.onnx.export(
            resnet, (image,), path, opset_version=18, external_data=False, verbose=False
        )
    yield "ResNet-18", onnx.load(path), {"pixel_values": image.numpy()}


def blamed(fields):
    return sorted(sorted(fault["tensors"]) for fault in engine_faults(fields))


def compiles(fields):
    details = (stage["detail"] for stage in fields["stages"])
    return max(int(x[1]) if (x := re.search(r"(\d+) compiles", each)) else 0 for each in details)


def splice(host_name, host, host_inputs, case, inputs):
    sums = [node.output[0] for node in host.graph.node if node.op_type == "Add"]
    sums = [name for name in sums if "MiniLM" not in host_name or "output/Add" in name]
    return other_engines.spliced(host, host_inputs, case, inputs, sums[len(sums) // 2])


def spliced(options):
    missed = False
    for host_name, host, host_inputs in hosts(options):
        for path in sorted(options.cases.glob("*.onnx")):
            if (runtime := path.name.partition("__")[0]) not in options.runtimes:
                continue
            case, inputs = onnx.load(path), dict(np.load(path.with_suffix(".npz")))
            alone = check(options, runtime, path.stem, case, inputs)
            whole = splice(host_name, host, host_inputs, case, inputs)
            fields = check(options, runtime, f"{path.stem}-{host_name}", *whole)
            expected = [[f"case.{name}" for name in names] for names in blamed(alone)]
            is_right = expected and blamed(fields) == expected
            missed |= not is_right or compiles(fields) > MOST_COMPILES * len(expected)
            print(
                f"{path.stem} in {host_name}: {'the same nodes' if is_right else blamed(fields)}, "
                f"{compiles(fields)} compiles, and {compiles(alone)} alone"
            )
    return missed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("graphs", "operators", "corpus", "spliced"))
    parser.add_argument("cases", nargs="?", type=Path, help="the folder for spliced")
    parser.add_argument("--runtimes", nargs="+", default=other_engines.NAMES)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--cache", type=Path, default=ROOT / "build/corpus/models")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="for models and reproducers")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with SCRATCH:
        return spliced(options) if options.part == "spliced" else survey(options)


if __name__ == "__main__":
    sys.exit(main())
