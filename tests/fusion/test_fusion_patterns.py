"""Each fusion on a small graph, and on near misses that it must leave alone."""

import numpy as np
import pytest

import fusing
from onnxray._fusion import FUSIONS, for_opset

SIZES = [{"B": 2, "S": 3, "T": 5, "P": 4}, {"B": 1, "S": 1, "T": 1, "P": 0}]


def constant(name, content):
    kind = "int" if isinstance(content, int) else "ints" if isinstance(content, list) else "float"
    return f"{name} = Constant<value_{kind}={content}>()\n"


def fused(text, changes=None, opset=20, names=FUSIONS):
    """The counts and the fused model, after checking that its results have not changed."""
    for old, new in (changes or {}).items():
        assert old in text
        text = text.replace(old, new)
    unfused = fusing.parse(*text.split("\n", 1), opset)
    model = unfused.clone()
    counts = fusing.fuse(model, names)
    if counts:
        fusing.assert_same_results(
            model, unfused, [fusing.random_inputs(model, **n) for n in SIZES]
        )
    return counts, model


def only(model, op_type):
    [node] = [node for node in model.graph if node.op_type == op_type]
    return node


NORM = f"""(float[B,S,8] a, float[B,S,8] b, float[8] w) => (float[B,S,8] y, float[B,S,8] x)
{constant("two", 2.0) + constant("axes", [-1]) + constant("epsilon", 0.25)}
x = Add(a, b)
squares = Pow(x, two)
mean = ReduceMean(squares, axes)
variance = Add(mean, epsilon)
root = Sqrt(variance)
inverse = Reciprocal(root)
unit = Mul(x, inverse)
y = Mul(w, unit)
"""


def test_a_norm_takes_in_the_residual_sum_and_still_returns_it():
    counts, model = fused(NORM)
    assert counts == {"residual norms": 1}
    assert [node.op_type for node in model.graph] == ["SkipSimplifiedLayerNormalization"]


def test_a_sum_that_broadcasts_stays_outside_the_norm():
    assert fused(NORM, {"float[B,S,8] b": "float[B,1,8] b"})[0] == {"norms": 1}


def test_opset_23_has_an_operator_for_a_lone_norm():
    _, model = fused(NORM, {"Add(a, b)": "Sub(a, b)"}, opset=23)
    assert [node.op_type for node in model.graph] == ["Sub", "RMSNormalization"]


@pytest.mark.parametrize(
    "changes",
    [
        {"[-1]": "[1]"},
        {"=2.0": "=4.0"},
        {"Pow(x": "Pow(a"},
        {"[8] w": "[1] w"},
        {"=[-1]": "=[1,2]"},
    ],
    ids=str,
)
def test_another_normalization_is_left(changes):
    assert fused(NORM, changes)[0] == {}


_ROTARY_START = f"""(float[B,2,S,8] x, float[B,1,S,4] f, float[B,1,S,4] g) => (float[B,2,S,8] y)
{constant("zero", [0]) + constant("half", [4]) + constant("end", [8]) + constant("last", [3])}
first = Slice(x, zero, half, last)
second = Slice(x, half, end, last)
"""
ROTARY = f"""{_ROTARY_START}
angles = Concat<axis=-1>(f, f)
cos = Cos(angles)
sin = Sin(angles)
minus = Neg(second)
turned = Concat<axis=-1>(minus, first)
left = Mul(x, cos)
right = Mul(turned, sin)
y = Add(left, right)
"""
ROTARY_BY_HALVES = f"""{_ROTARY_START}
first_cos = Mul(first, f)
second_sin = Mul(second, g)
second_cos = Mul(second, f)
first_sin = Mul(first, g)
front = Sub(first_cos, second_sin)
back = Add(second_cos, first_sin)
y = Concat<axis=-1>(front, back)
"""


@pytest.mark.parametrize("text", [ROTARY, ROTARY_BY_HALVES], ids=["whole", "halves"])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"[B,1,S,4]": "[1,1,S,4]"},
        {"[B,2,S,8]": "[B,S,2,8]", "[B,1,S,4]": "[B,S,1,4]"},
        {"[B,1,S,4]": "[S,4]"},
        {"[B,2,S,8]": "[B,S,2,8]", "[B,1,S,4]": "[S,1,4]"},
    ],
    ids=["own angles", "shared angles", "heads after tokens", "rank 2", "rank 3"],
)
def test_a_rotation_is_fused(text, changes):
    assert fused(text, changes)[0] == {"rotary embeddings": 1}


@pytest.mark.parametrize(
    ("text", "changes"),
    [
        (ROTARY, {"(f, f)": "(f, g)"}),
        (ROTARY, {"(minus, first)": "(first, minus)"}),
        (ROTARY, {"Neg(second)": "Neg(first)"}),
        (ROTARY, {"[B,1,S,4]": "[B,2,S,4]"}),
        (ROTARY, {"[B,1,S,4]": "[B,1,1,4]"}),
        (ROTARY_BY_HALVES, {"Mul(first, g)": "Mul(first, f)"}),
        (ROTARY_BY_HALVES, {"(front, back)": "(back, front)"}),
    ],
    ids=lambda each: str(each) if isinstance(each, dict) else "",
)
def test_what_only_resembles_a_rotation_is_left(text, changes):
    assert fused(text, changes)[0] == {}


_OPERANDS = "float[B,2,S,8] q, float[B,2,T,8] k, float[B,2,T,8] v"
ATTENTION = f"""({_OPERANDS}, float[B,1,S,T] bias) => (float[B,2,S,8] y)
{constant("root", 3.0)}
turned = Transpose<perm=[0,1,3,2]>(k)
product = MatMul(q, turned)
scaled = Div(product, root)
scores = Add(scaled, bias)
weights = Softmax<axis=-1>(scores)
y = MatMul(weights, v)
"""


def guarded(fill):
    mask = f"{constant('zero', 0.0) + constant('fill', fill)} bias = Where(mask, zero, fill)\n"
    guard = "nan = IsNaN(weights) safe = Where(nan, zero, weights) y = MatMul(safe, v)"
    return {
        "float[B,1,S,T] bias": "bool[B,1,S,T] mask",
        "turned =": mask + "turned =",
        "y = MatMul(weights, v)": guard,
    }


@pytest.mark.parametrize("bias", ["B,1,S,T", "1,2,S,T", "B,1,1,T", "S,T", "2,S,1"])
def test_attention_takes_any_bias_that_broadcasts(bias):
    assert fused(ATTENTION, {"B,1,S,T": bias})[0] == {"attention": 1}


def test_rows_that_a_finite_mask_hides_keep_their_result():
    assert fused(ATTENTION, guarded(-3e38))[0] == {"attention": 1}


@pytest.mark.parametrize(
    "changes",
    [
        {"axis=-1": "axis=2"},
        {"Div(product, root)": "Tanh(product)"},
        {"Div(product, root)": "Div(root, product)"},
        {"[B,2,T,8] v": "[B,2,T,4] v", "[B,2,S,8] y": "[B,2,S,4] y"},
        {"[B,2,T,8]": "[1,2,T,8]"},
        {" y)": " y, float[B,2,S,T] weights)"},
        guarded(float("-inf")),
    ],
    ids=[
        "axis",
        "cap",
        "inverse",
        "value size",
        "shared keys",
        "weights returned",
        "infinite mask",
    ],
)
def test_attention_that_the_operator_cannot_do_is_left(changes):
    assert fused(ATTENTION, changes)[0] == {}


def test_keys_and_values_that_are_outputs_are_read_as_they_are():
    changes = {
        "float[B,2,T,8] k, float[B,2,T,8] v": "float[B,T,2,8] a, float[B,T,2,8] b",
        "turned =": "k = Transpose<perm=[0,2,1,3]>(a) v = Transpose<perm=[0,2,1,3]>(b) turned =",
    }
    _, model = fused(ATTENTION, changes)
    assert [len(x.shape) for x in only(model, "MultiHeadAttention").inputs[1:3]] == [3, 3]
    _, model = fused(ATTENTION, changes | {" y)": " y, float[B,2,T,8] k, float[B,2,T,8] v)"})
    assert list(only(model, "MultiHeadAttention").inputs[1:3]) == model.graph.outputs[1:]


_CACHED = {
    "float[B,2,T,8] k, float[B,2,T,8] v": "float[B,2,P,8] a, float[B,2,P,8] b, float[B,2,S,8] n",
    ", float[B,1,S,T] bias": ", float[B,1,S,1] bias",
    " y)": " y, float[B,2,T,8] k, float[B,2,T,8] v)",
    "turned =": "k = Concat<axis=2>(a, n) v = Concat<axis=2>(b, q) turned =",
}


def test_attention_grows_the_cache():
    _, model = fused(ATTENTION, _CACHED)
    assert list(only(model, "MultiHeadAttention").outputs[1:]) == model.graph.outputs[1:]


def test_a_cache_that_the_bias_is_computed_from_is_grown_outside():
    mean = f"{constant('axes', [2, 3])} mean = ReduceMean(k, axes) scores = Add(scaled, mean)"
    _, model = fused(ATTENTION, _CACHED | {"scores = Add(scaled, bias)": mean})
    assert len(only(model, "MultiHeadAttention").outputs) == 1


def repeated(axis):
    """Four query heads on two. Axis 2 repeats each head in turn, and axis 1 repeats the pair."""
    counts = [1, 1, 1, 1, 1]
    counts[axis] = 2
    lines = constant("axis", [axis]) + constant("counts", counts) + constant("shape", [0, 4, -1, 8])
    for name in "kv":
        lines += f"{name}1 = Unsqueeze({name}0, axis) {name}2 = Expand({name}1, counts) "
        lines += f"{name} = Reshape({name}2, shape)\n"
    return {
        _OPERANDS: "float[B,4,S,8] q, float[B,2,T,8] k0, float[B,2,T,8] v0",
        "(float[B,2,S,8] y)": "(float[B,4,S,8] y) <float[B,4,T,8] k, float[B,4,T,8] v>",
        "turned =": lines + "turned =",
    }


@pytest.mark.parametrize("bias", ["B,1,S,T", "1,4,S,T", "B,1,1,T"])
def test_grouped_attention_is_one_operator_of_a_later_opset(bias):
    counts, model = fused(ATTENTION, repeated(2) | {"B,1,S,T": bias})
    assert (counts, model.opset_imports[""]) == ({"grouped attention": 1}, 23)


@pytest.mark.parametrize("bias", ["B,1,S,T", "1,4,S,T", "B,1,1,T"])
def test_grouped_heads_are_not_copied_at_an_opset_that_is_asked_for(bias):
    counts, model = fused(ATTENTION, repeated(2) | {"B,1,S,T": bias}, names=for_opset(20))
    assert (counts, model.opset_imports[""]) == ({"grouped heads": 2}, 20)
    assert not fusing.operators(model).keys() & {"Expand", "Transpose", "Div"}


def test_heads_that_are_repeated_in_another_order_are_not_taken_for_groups():
    assert fused(ATTENTION, repeated(1))[0] == {"attention": 1}


def test_grouped_heads_keep_the_guard_of_an_infinite_mask():
    counts, model = fused(ATTENTION, guarded(float("-inf")) | {"[B,2,T,8]": "[B,1,T,8]"})
    assert counts == {"grouped heads": 2}
    assert "IsNaN" in fusing.operators(model)


def projections(widths=(8, 4, 4), head_sizes=(4, 4, 4), biased="qkv", more=""):
    """Three products of one input, each parted into heads."""
    random, weights, lines = np.random.default_rng(0), [], ""
    for name, width, size in zip("qkv", widths, head_sizes, strict=True):
        for kind, shape in {"w": [2, width], "b": [width]}.items():
            content = ", ".join(f"{number:.2f}" for number in random.random(shape).flat)
            if kind == "w" or name in biased:
                weights.append(f"float{shape} {kind}{name} = {{{content}}}")
        lines += constant(f"{name}_shape", [0, 0, width // size, size])
        lines += f"{name}0 = MatMul(x, w{name})\n"
        lines += f"{name}1 = " + (f"Add({name}0, b{name})" if name in biased else f"Neg({name}0)")
        lines += f" {name}2 = Reshape({name}1, {name}_shape)"
        lines += f" {name}3 = Transpose<perm=[0,2,1,3]>({name}2) {name} = Relu({name}3)\n"
    outputs = ", ".join(f"float[B,?,S,?] {name}" for name in "qkv")
    return f"(float[B,S,2] x) => ({outputs}{more}) <{', '.join(weights)}>\n{lines}"


def test_three_projections_become_one():
    counts, model = fused(projections())
    assert counts == {"projections": 1}
    assert [fusing.operators(model)[name] for name in ("MatMul", "Add", "Transpose")] == [1, 1, 1]
    assert only(model, "MatMul").inputs[1].is_initializer()


@pytest.mark.parametrize(
    "settings",
    [
        {"head_sizes": (4, 4, 2)},
        {"widths": (8, 8, 8)},
        {"biased": "qv"},
        {"more": ", float[B,1,S,4] k3"},
        {"more": ", float[B,S,4] k1"},
    ],
    ids=str,
)
def test_other_projections_are_left(settings):
    assert fused(projections(**settings))[0] == {}
