"""onnxray.max_diff against onnx-diagnostic's, on two arrays of 256 MB."""

import math
import sys
import timeit

import numpy as np
from onnx_diagnostic.helpers import max_diff as peer

import onnxray

TARGET = 50


def main():
    random, met = np.random.default_rng(0), True
    for dtype in (np.float32, np.float16):
        expected = random.standard_normal(2**28 // np.dtype(dtype).itemsize, np.float32)
        got = (expected * np.float32(1.01)).astype(dtype)
        arrays = expected.astype(dtype), got
        met &= math.isclose(onnxray.max_diff(*arrays)["abs"], peer(*arrays)["abs"], rel_tol=1e-5)
        ours, theirs = (
            min(timeit.repeat(lambda f=function, a=arrays: f(*a), number=1, repeat=repeats))
            for function, repeats in ((onnxray.max_diff, 10), (peer, 3))
        )
        print(f"{dtype.__name__}: {ours:.4f} s against {theirs:.2f} s, {theirs / ours:.0f} times")
        met &= theirs >= TARGET * ours
    return not met


if __name__ == "__main__":
    sys.exit(main())
