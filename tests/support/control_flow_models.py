"""Models that lose their results in low precision inside If, Loop and Scan."""

import itertools

import numpy as np
import onnx
from onnx import TensorProto, helper

from builder import Graph, scopes
from precision_models import X, harmless

BOOL, INT64 = TensorProto.BOOL, TensorProto.INT64
POSITIVE, NEGATIVE = ({"x": X["x"] + np.float32(shift)} for shift in (0.5, -0.5))


def _finished(g, *outputs):
    """Declares the ranks of the outputs, which ONNX's checker asks for."""
    model = g.model(*outputs)
    for output in model.graph.output:
        output.CopyFrom(helper.make_tensor_value_info(output.name, 1, [None, None]))
    return onnx.shape_inference.infer_shapes(model)


def _loop_body(g):
    body = Graph(outer=g)
    return body, body.input("turn", [], INT64), body.input("going", [], BOOL)


def _choose(g, condition, then, otherwise):
    """`then` and `otherwise` each take a graph and give the name of its result."""
    branches = {}
    for attribute, make in (("then_branch", then), ("else_branch", otherwise)):
        branch = Graph(outer=g)
        branches[attribute] = branch.graph(make(branch))
    return g.If(condition, **branches)


def _is_positive(g, x):
    return g.Greater(g.ReduceMean(x, keepdims=0), 0.0)


def growing(turns=40, rate=1.5):
    """A state that passes 65504 only late in the Loop, and is scaled back after it."""
    g = Graph()
    x = g.Add(g.Abs(g.linear(g.input("x", [8, 16]), 16, 16)), 1.0)
    body, _, going = _loop_body(g)
    state = body.input("state", [8, 16])
    grown = body.Mul(body.Neg(state), -rate)
    last = g.Loop(turns, np.True_, x, body=body.graph((body.Identity(going), BOOL), grown))
    return _finished(g, g.linear(g.Log(last), 16, 16)), grown


def spiking(turn=21):
    """An overflow on one turn only, inside an If that no other turn takes."""
    g = Graph()
    x = g.linear(g.input("x", [8, 16]), 16, 16)
    body, count, going = _loop_body(g)
    state, culprits = body.input("state", [8, 16]), []

    def spike(branch):
        culprits.append(branch.Mul(branch.Mul(x, 1e3), 1e3))
        return branch.Div(branch.Div(culprits[0], 1e3), 1e3)

    step = _choose(body, body.Equal(count, turn), spike, lambda branch: branch.Tanh(x))
    outputs = (body.Identity(going), BOOL), body.Add(state, step)
    return _finished(g, g.Loop(30, np.True_, x, body=body.graph(*outputs))), culprits[0]


def summing(length=3000):
    """A Scan, backwards along axis 1, whose sum stops growing in 16 bits."""
    g = Graph()
    items = g.Tile(g.Sigmoid(g.linear(g.input("x", [8, 16]), 16, 20)), [1, length // 20])
    body = Graph(outer=g)
    total, item = body.input("total", [8]), body.input("item", [8])
    total = body.Add(total, square := body.Mul(item, item))
    last, squares = g.Scan(
        np.zeros(8),
        items,
        body=body.graph(total, body.Identity(square)),
        num_scan_inputs=1,
        scan_input_axes=[1],
        scan_input_directions=[1],
        outputs=2,
    )
    return _finished(g, g.Unsqueeze(last, [0]), squares), total


def counting(end=3000.0):
    """Counts to `end` in floats and gives each count. In float16 the count stops at 2048."""
    g = Graph()
    y = g.linear(g.input("x", [8, 16]), 16, 16)
    body, _, _ = _loop_body(g)
    count = body.Add(body.input("count", []), 1.0)
    outputs = (body.Less(count, end), BOOL), count, body.Identity(count)
    _, counts = g.Loop("", np.True_, 0.0, body=body.graph(*outputs), outputs=2)
    return _finished(g, y, g.Unsqueeze(counts, [0])), count


def stepping():
    """Adds 0.01 until it passes 9.995, which takes another number of turns in float16."""
    g = Graph()
    y = g.linear(g.input("x", [8, 16]), 16, 16)
    body, turn, _ = _loop_body(g)
    time = body.Add(body.input("time", []), 0.01)
    outputs = (body.Less(time, 9.995), BOOL), time, (body.Identity(turn), INT64)
    _, turns = g.Loop(5000, np.True_, 0.0, body=body.graph(*outputs), outputs=2)
    return _finished(g, y, g.Cast(g.Reshape(turns, [10, 100]), to=1)), time


def recurrent(middle=harmless):
    """As tf2onnx and Paddle export: the weight is an input of the Loop, passed on by Identity."""
    g = Graph()
    x = g.linear(g.input("x", [8, 16]), 16, 32)
    body, _, going = _loop_body(g)
    state, weight = body.input("state", [8, 32]), body.input("weight", [32, 32])
    state, culprit = middle(body, body.MatMul(state, weight))
    outputs = (body.Identity(going), BOOL), body.Tanh(state), body.Identity(weight)
    last, _ = g.Loop(3, np.True_, x, g.weight(32, 32), body=body.graph(*outputs), outputs=2)
    return _finished(g, g.linear(last, 32, 16)), culprit


def branching(positive, negative=harmless, after=harmless):
    """Two Ifs, one inside the other, which read a tensor and a weight of the main graph."""
    g = Graph()
    x = g.input("x", [8, 16])
    hidden, weight, culprits = g.linear(x, 16, 32), g.weight(32, 16), []

    def leaf(middle):
        def make(branch):
            result, culprit = middle(branch, branch.MatMul(hidden, weight))
            culprits.append(culprit)
            return branch.linear(result, 16, 32)

        return make

    def inner(branch):
        large = branch.Greater(branch.ReduceMean(x, keepdims=0), 1.0)
        return _choose(branch, large, leaf(harmless), leaf(positive))

    y, culprit = after(g, _choose(g, _is_positive(g, x), inner, leaf(negative)))
    return _finished(g, g.linear(y, 32, 16)), [*culprits[1:], culprit]


EVERY_BRANCH = [POSITIVE, NEGATIVE, {"x": X["x"] + np.float32(2)}]


def _nested_loops(middle):
    """The inner Loop takes no turn at first, and its counter and condition have rank 1."""
    g = Graph()
    x = g.linear(g.input("x", [8, 16]), 16, 16)
    outer, turn, going = _loop_body(g)
    inner = Graph(outer=g)
    inner.input("inner_turn", [1], INT64)
    inner_going = inner.Identity(inner.input("inner_going", [1], BOOL))
    step, culprit = middle(inner, x)
    total = inner.Add(inner.input("total", [8, 16]), step)
    graph = inner.graph((inner_going, BOOL), total)
    state = outer.Loop(turn, [True], outer.input("state", [8, 16]), body=graph)
    last = g.Loop(4, "", x, body=outer.graph((outer.Identity(going), BOOL), state))
    return _finished(g, last), culprit


def _passed_directly(middle):
    """No Identity: one state stays, two change places, and one grows in length."""
    g = Graph()
    x = g.linear(g.input("x", [8, 16]), 16, 16)
    body, _, going = _loop_body(g)
    same, left, right = (body.input(name, [8, 16]) for name in ("same", "left", "right"))
    step, culprit = middle(body, body.Add(same, left))
    longer = body.Concat(body.input("rows", [None, 16]), step, axis=0)
    graph = body.graph((going, BOOL), same, right, left, longer)
    results = g.Loop(3, np.True_, x, "x", g.weight(8, 16), x, body=graph, outputs=4)
    return _finished(g, results[0], results[3]), culprit


def _constant_result(middle):
    """A branch gives a Constant, and the other branch of a second If only passes a tensor on."""
    g = Graph()
    x, culprits = g.linear(g.input("x", [8, 16]), 16, 16), []
    always = g.Equal(g.Size(x), 128)
    value = onnx.numpy_helper.from_array(np.full((8, 16), 0.3, "f"))
    offset = _choose(g, always, lambda b: b.Constant(value=value), lambda b: b.Identity(x))

    def taken(branch):
        result, culprit = middle(branch, branch.Add(x, offset))
        culprits.append(culprit)
        return result

    return _finished(g, _choose(g, always, taken, lambda b: b.Neg(x))), culprits[0]


def _in_function(middle):
    g = Graph()
    inner = Graph(outer=g)
    body = Graph(outer=g)
    result, culprit = middle(body, body.Add(body.input("row", [16]), inner.ReduceMean("a")))
    rows = inner.Scan("a", body=body.graph(body.Reshape(result, [16])), num_scan_inputs=1)
    function = inner.function("Rows", ["a"], [rows])
    model = g.model(y := g.Rows(g.input("x", [8, 16]), domain="local"), functions=[function])
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info(y, 1, [8, 16]))
    return model, culprit


UNUSUAL = {
    "nested loops": _nested_loops,
    "passed directly": _passed_directly,
    "constant result": _constant_result,
    "in a function": _in_function,
}


def _with_outlier(g, x, size):
    weight = g.random.standard_normal((16, 16)) / 4
    weight[0, 0] = size
    return g.Tanh(product := g.MatMul(x, weight)), product


def quantizable_loop():
    """Two products in a Loop; in the second, one weight ruins the scale of all."""
    g = Graph()
    x = g.linear(g.input("x", [8, 16]), 16, 16)
    body, _, going = _loop_body(g)
    state = body.Add(x, body.MatMul(body.input("state", [8, 16]), body.weight(16, 16)))
    state, culprit = _with_outlier(body, state, 60)
    last = g.Loop(6, np.True_, x, body=body.graph((body.Identity(going), BOOL), state))
    return _finished(g, last), culprit


def quantizable_branches(same_nodes):
    """Two branches with the same tensor names. Only the then_branch has a ruinous weight."""
    g = Graph()
    x, branches = g.input("x", [8, 16]), {}
    for attribute, size in (("then_branch", 60), ("else_branch", 0.5)):
        branch = Graph()
        branch.counter = itertools.count(100)
        result, product = _with_outlier(branch, branch.MatMul(x, branch.weight(16, 16)), size)
        for node in branch.nodes:
            node.name += "" if same_nodes else f"_{attribute}"
        branches[attribute] = branch.graph(result)
    y = g.If(_is_positive(g, x))
    # The quantizer sorts the attributes, so the two files define the names in another order.
    g.nodes[-1].attribute.extend(helper.make_attribute(*each) for each in branches.items())
    return _finished(g, y), f"node_{product}" + ("" if same_nodes else "_then_branch")


def nodes_of(model):
    return {node.name: node for scope in scopes(model) for node in scope.node}
