"""max_diff and string_type against NumPy, and the rest of the Python package."""

import math
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnxray
import zoo
from builder import Graph

TYPES = [
    np.float32,
    np.float16,
    ml_dtypes.bfloat16,
    np.float64,
    np.int8,
    np.int64,
    np.bool_,
    ml_dtypes.int4,
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float6_e2m3fn,
]


@given(st.sampled_from(TYPES), st.sampled_from(TYPES), st.integers(0, 20_000), st.integers(0, 99))
def test_max_diff_equals_numpy_in_float64(left, right, count, seed):
    random = np.random.default_rng(seed)
    expected, got = (random.uniform(-7, 7, 2 * count).astype(dtype)[::2] for dtype in (left, right))
    differences = np.abs(got.astype("d") - expected.astype("d"))
    relative = differences / (np.abs(expected.astype("d")) + 1e-3)
    wanted = {
        "abs": differences.max(initial=0),
        "rel": relative.max(initial=0),
        "sum": differences.sum(),
        "n": count,
        "dnan": 0,
    }
    assert onnxray.max_diff(expected, got) == pytest.approx(wanted, rel=1e-5)


def test_max_diff_never_hides_a_nan_an_infinity_or_a_large_integer():
    special = np.tile(np.float32([1, np.nan, np.inf, -np.inf]), 100)
    assert onnxray.max_diff(special, special)["abs"] == 0
    spoiled = onnxray.max_diff(special, np.nan_to_num(special, posinf=np.inf, neginf=-np.inf))
    assert (spoiled["abs"], spoiled["dnan"]) == (math.inf, 100)
    assert onnxray.max_diff(special, -special)["abs"] == math.inf
    assert onnxray.max_diff(np.array([2**62]), np.array([2**62 + 1]))["abs"] == 1


def test_max_diff_follows_structures():
    a = np.ones((2, 3))
    assert onnxray.max_diff({"x": a, "y": [a, None]}, {"y": (a + 2, None), "x": a})["sum"] == 12
    assert onnxray.max_diff([a, [a]], [[a, a]], flatten=True)["n"] == 12
    for other in ([a], {"x": a, "z": a}, [a, a.T], [a, None]):
        assert onnxray.max_diff({"x": a, "y": a}, other) == dict.fromkeys(
            ["abs", "rel", "sum", "n", "dnan"], math.inf
        )


def test_torch_tensors_and_caches():
    import torch
    from transformers import DynamicCache

    x = torch.arange(6, dtype=torch.bfloat16, requires_grad=True).reshape(1, 1, 2, 3).mT
    cache = DynamicCache()
    cache.update(x, x + 1, 0)
    assert (
        onnxray.max_diff(cache, [x.float().detach().numpy(), x + 1.5], flatten=True)["abs"] == 0.5
    )
    assert (
        onnxray.string_type(cache, with_shape=True)
        == "DynamicCache(key_cache=#1[T16s1x1x3x2], value_cache=#1[T16s1x1x3x2])"
    )
    assert onnxray.string_type(x, with_min_max=True, with_device=True) == "CT16r4[0.0,5.0:A2.5]"


def test_string_type():
    value = {"x": np.ones((2, 3), "f"), "rest": ([1, 2.5], None, (np.arange(2),))}
    assert onnxray.string_type(value) == "dict(x:A1r2,rest:(#2[int,float],None,(A7r1,)))"
    assert onnxray.string_type([value["x"]] * 30, with_shape=True) == "#30[A1s2x3,...]"


def test_mistakes_raise_with_the_cause(tmp_path):
    g = Graph()
    model = onnxray.load(g.model(g.Reshape(g.input("x", ["n"]), [3])))
    assert model.inputs == ["x"]
    with pytest.raises(onnxray.RunError, match="node_reshape") as failure:
        onnxray.run(model, [np.ones(4, "f")])
    assert failure.value.report.findings[0].reason == "node_fails"
    with pytest.raises(onnxray.Error, match=r"none\.onnx: no such file"):
        onnxray.load(tmp_path / "none.onnx")
    with pytest.raises(TypeError, match="'atoll'"):
        onnxray.sbs(model, model, atoll=1)


def test_a_report_is_true_only_when_ok_and_threads_share_a_model(tmp_path):
    model = onnxray.load(zoo.resnet())
    with ThreadPoolExecutor(3) as pool:
        same, other, again = pool.map(
            lambda each: onnxray.sbs(model, each), [model, zoo.resnet(seed=1), model]
        )
    assert (bool(same), bool(other), bool(again)) == (True, False, True)
    other.save(tmp_path / "report.txt")
    assert (tmp_path / "report.txt").read_text().splitlines()[0] == str(other).splitlines()[0]


def test_importing_onnxray_does_not_import_torch_and_the_module_is_the_command():
    script = "import sys, onnxray; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
    version = subprocess.check_output([sys.executable, "-m", "onnxray", "--version"], text=True)
    assert version == f"onnxray {onnxray.__version__}\n"


def test_a_host_with_a_decimal_comma_gets_the_same_reports(tmp_path, save):
    characters = "".join(f"<U{i:04X}> \\x{i:02x}\n" for i in range(128))
    (tmp_path / "ascii").write_text(f"<code_set_name> ASCII\nCHARMAP\n{characters}END CHARMAP\n")
    numeric = 'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    subprocess.run(
        ["localedef", "-c", "-f", "./ascii", "./comma"],
        input=numeric.encode(),
        cwd=tmp_path,
        capture_output=True,
    )
    wrong = zoo.resnet()
    wrong.graph.node[2].op_type = "Tanh"
    script = """if True:
        import locale, sys, onnxray
        def texts():
            reports = onnxray.sbs(*sys.argv[1:]), onnxray.stats(sys.argv[1])
            return [(str(each), each.to_dict()) for each in reports]
        plain = texts()
        locale.setlocale(locale.LC_NUMERIC, "comma")
        assert locale.str(0.5) == "0,5"
        assert texts() == plain
    """
    line = [sys.executable, "-c", script, save(zoo.resnet()), save(wrong)]
    subprocess.run(line, env=os.environ | {"LOCPATH": str(tmp_path)}, check=True)
