"""Repairs a transformer that overflows float16, and ranks the int8 layers of all-MiniLM-L6-v2.

What `onnxray precision` claims is measured again without it: by onnx.reference, which computes in
NumPy's float16, and by running ONNX Runtime's quantizer with the list.
"""

import argparse
import logging
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization
from onnxruntime.quantization import qdq_loss_debug

import onnxray
import zoo
from precision_models import overflowing
from precision_oracle import (
    Reader,
    error_in_numpy,
    generated_inputs,
    narrow_share,
    relative_error,
    run,
)

MOST_ERROR, LEAST_NARROW = 0.02, 0.9
ENCODER = "Xenova/all-MiniLM-L6-v2"
SEEN = [
    "The ferry leaves at dawn if the fog has lifted by then.",
    "Interest rates rose again, and the markets fell sharply.",
    "She sold her old bicycle to a neighbour last week.",
    "A compiler turns source code into machine instructions.",
]
UNSEEN = [
    "Bake the bread for forty minutes, until the crust is dark.",
    "Nobody expected the goalkeeper to score in the final minute.",
    "Most glaciers in the region have been shrinking for a century.",
    "Please send the signed contract back before Friday.",
]


def repair(name, model, folder):
    path, start = Path(folder, "mixed.onnx"), time.perf_counter()
    fields = onnxray.precision(model, output=path, max_error=MOST_ERROR).to_dict()
    seconds, mixed = time.perf_counter() - start, onnx.load(path)
    errors = [error_in_numpy(model, mixed, generated_inputs(model, seed)) for seed in (0, 1)]
    print(
        f"{name}: {fields['error']:.0%} off in float16; {len(fields['node_block_list'])} nodes "
        f"kept in {seconds:.1f} s; then {fields['repaired_error']:.2%}, by NumPy {errors[0]:.2%}, "
        f"on other inputs {errors[1]:.2%}; {narrow_share(mixed):.2%} of the weight bytes in float16"
    )
    return errors[0] <= MOST_ERROR and narrow_share(mixed) >= LEAST_NARROW


def _tokenize(file, sentences):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(file)
    tokenizer.enable_padding()
    rows = tokenizer.encode_batch(sentences)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.array([getattr(row, field) for row in rows]) for name, field in fields.items()}


def _by_debugger(original, quantized, feeds, layers, folder):
    """The layers by the lowest signal-to-noise ratio, for each of its three measures."""
    activations = []
    for path in (quantized, original):
        exposed = Path(folder, "exposed.onnx")
        qdq_loss_debug.modify_model_output_intermediate_tensors(path, exposed)
        activations.append(qdq_loss_debug.collect_activations(str(exposed), Reader(feeds)))
    errors = qdq_loss_debug.compute_activation_error(
        qdq_loss_debug.create_activation_matching(*activations)
    )
    ratios = {
        kind: {name: each[kind] for name, each in errors.items() if kind in each}
        for kind in ("qdq_err", "xmodel_err")
    }
    ratios["weights"] = qdq_loss_debug.compute_weight_error(
        qdq_loss_debug.create_weight_matching(str(original), str(quantized))
    )
    nodes = [node for node in onnx.load(original).graph.node if node.name in layers]

    def ranked(ratio):
        def lowest(node):
            return min(ratio.get(name, np.inf) for name in [*node.input, *node.output])

        return [node.name for node in sorted(nodes, key=lowest)]

    return {f"qdq_loss_debug, {kind}": ranked(ratio) for kind, ratio in ratios.items()}


def exclude_five(folder, op_types):
    from huggingface_hub import hf_hub_download

    original, path = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
    original.write_bytes(Path(hf_hub_download(ENCODER, "onnx/model.onnx")).read_bytes())
    tokenizer = hf_hub_download(ENCODER, "tokenizer.json")
    seen, unseen = _tokenize(tokenizer, SEEN), _tokenize(tokenizer, UNSEEN)

    def errors(excluded):
        quantization.quantize_static(
            original, path, Reader(seen), op_types_to_quantize=op_types, nodes_to_exclude=excluded
        )
        return [relative_error(run(original, each), run(path, each)) for each in (seen, unseen)]

    results = {"nothing": errors([])}
    fields = onnxray.precision(original, path, inputs=seen, top=5).to_dict()
    layers = [row["node"] for row in fields["rows"]]
    for name, ranking in _by_debugger(original, path, seen, layers, folder).items():
        results[name] = errors(ranking[:5])
    draws = [np.random.default_rng(seed).permutation(layers)[:5].tolist() for seed in range(3)]
    results["five at random, mean of 3 draws"] = np.mean([errors(each) for each in draws], axis=0)
    ours = errors(fields["nodes_to_exclude"])
    kinds = "its MatMuls" if op_types else "the quantizer's default operators"
    print(f"{ENCODER}, {kinds} in int8; the error on seen and on unseen sentences:")
    for name, (first, second) in (results | {"onnxray": ours}).items():
        print(f"  excluding {name:32} {first:6.1%} {second:6.1%}")
    print(f"  onnxray predicted {fields['repaired_error']:.1%}")
    best = min(each[0] for each in results.values())
    print(
        "  a tie" if ours[0] == best else "  onnxray wins" if ours[0] < best else "  onnxray LOSES"
    )
    return ours[0] <= best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="more float32 models to repair")
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        met = [
            repair(make.__name__, overflowing(make, layers=4, width=128), folder)
            for make in (zoo.decoder, zoo.encoder)
        ]
        met += [repair(path, onnx.load(path), folder) for path in parser.parse_args().models]
        met += [exclude_five(folder, op_types) for op_types in (None, ["MatMul"])]
        return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
