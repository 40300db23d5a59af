"""onnxray.max_diff against onnx-diagnostic's, on two float32 arrays of 256 MB."""

import math
import sys
import timeit

import numpy as np
from onnx_diagnostic.helpers import max_diff as peer

import onnxray

TARGET = 50


def main():
    expected = np.random.default_rng(0).standard_normal(2**26, np.float32)
    got = expected * np.float32(1.01)
    results = [function(expected, got)["abs"] for function in (onnxray.max_diff, peer)]
    ours = min(timeit.repeat(lambda: onnxray.max_diff(expected, got), number=1, repeat=10))
    theirs = min(timeit.repeat(lambda: peer(expected, got), number=1, repeat=3))
    print(f"{ours:.4f} s against {theirs:.2f} s: {theirs / ours:.0f} times faster")
    return theirs < TARGET * ours or not math.isclose(*results, rel_tol=1e-5)


if __name__ == "__main__":
    sys.exit(main())
