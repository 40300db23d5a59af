"""ONNX's own node tests on the float64 evaluator, with no fallback.

It prints the table of failures that docs/evaluator.md has.
"""

import collections
import re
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


UNEXPLAINED = "Unexplained"
REASONS = {
    "image_decoder": "`ImageDecoder` is not implemented.",
    "bernoulli|training_dropout": "They expect NumPy's random numbers; ONNX specifies none.",
    "logsoftmax_small_log_probability.*expanded": (
        "The expansion takes the logarithm of a sum that has been rounded to 1. "
        "The operator itself passes."
    ),
    "attention_4d_causal_fp16_expanded": (
        "A chain of float16 nodes ends two steps from NumPy's. The operator itself passes."
    ),
    "dft_inverse": "They expect 1.9e-7 where the evaluator gives 0; the tolerance is 1e-7.",
    "averagepool_3d_dilations_large.*is_1_ceil_mode_is_True": (
        "It counts what `ceil_mode` adds as padding. PyTorch and ONNX Runtime do not."
    ),
}


def failures(cases):
    """The names of the cases that fail, by reason."""
    found = collections.defaultdict(list)
    for case in filter(failure_of, cases):
        name = case.name.removeprefix("test_")
        reasons = (reason for pattern, reason in REASONS.items() if re.match(pattern, name))
        found[next(reasons, UNEXPLAINED)].append(name)
    return found


def table(cases, failed):
    passed = len(cases) - sum(map(len, failed.values()))
    lines = [
        f"It passes {passed:,} of the {len(cases):,} node tests of onnx {onnx.__version__}"
        f" ({passed / len(cases):.1%}), with no fallback.",
        "",
        "| Failing | Such as | Why |",
        "| --- | --- | --- |",
    ]
    for reason in (*REASONS.values(), UNEXPLAINED):
        if names := failed.get(reason):
            lines.append(f"| {len(names)} | `{min(names)}` | {reason} |")
    return "\n".join(lines)


if __name__ == "__main__":
    everything = collect()
    print(table(everything, failures(everything)))
