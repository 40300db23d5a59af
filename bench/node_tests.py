"""ONNX's own node tests on the float64 evaluator, with no fallback.

It prints the table of failures that docs/evaluator.md has.
"""

import collections
import warnings

import numpy as np
import onnx

import onnxray


def collect():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def as_value(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    if isinstance(value, list):
        return [as_value(item) for item in value]
    return None if value is None else np.asarray(value)


def assert_matches(got, expected, rtol, atol):
    if expected is None:
        assert got is None
    elif isinstance(expected, list):
        assert isinstance(got, list)
        for pair in zip(got, expected, strict=True):
            assert_matches(*pair, rtol, atol)
    elif expected.dtype.kind in "OU":
        assert got.shape == expected.shape
        assert got.tolist() == expected.tolist()
    else:
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape), (got.dtype, got.shape)
        if expected.dtype.kind in "iub":
            np.testing.assert_array_equal(got, expected)
            return
        # The tolerance of ONNX's own runner, which allows bfloat16 two steps.
        rtol = max(rtol, 2**-6) if expected.dtype.name == "bfloat16" else rtol
        wide = np.complex128 if expected.dtype.kind == "c" else np.float64
        np.testing.assert_allclose(got.astype(wide), expected.astype(wide), rtol, atol)


def failure_of(case, evaluator=onnxray.ExtendedReferenceEvaluator):
    """Why the case fails, or None."""
    names = [each.name for each in case.model.graph.input]
    try:
        ready = evaluator(case.model)
        for inputs, outputs in case.data_sets:
            got = ready.run(None, dict(zip(names, map(as_value, inputs), strict=False)))
            assert_matches(got, [as_value(each) for each in outputs], case.rtol, case.atol)
    except (AssertionError, ValueError, onnxray.Error) as error:
        return " ".join(str(error).split()) or "other results"
    return None
