"""Kinds of fault that can be planted at a node of any model.

Each takes a Site, changes the model in place and returns true, or returns false if it does not
apply there.
"""

import dataclasses

import numpy as np
import onnx
from onnx import helper, numpy_helper

import oracle
from builder import clone, scopes

# Above float32's rounding, so that the reference's outputs show the fault to be one.
VISIBLE = 3e-6


@dataclasses.dataclass
class Site:
    model: onnx.ModelProto
    scope: onnx.GraphProto | onnx.FunctionProto
    node: onnx.NodeProto
    random: np.random.Generator

    def __post_init__(self):
        self.blamed = list(self.node.output)

    def constants(self, accept):
        """The positions and values of the node's constant inputs that `accept` takes."""
        known = {}
        for scope in scopes(self.model):
            known |= {each.name: each for each in getattr(scope, "initializer", ())}
            known |= {n.output[0]: n.attribute[0].t for n in scope.node if n.op_type == "Constant"}
        tensors = [(i, known.get(name)) for i, name in enumerate(self.node.input)]
        arrays = [(i, numpy_helper.to_array(t).copy()) for i, t in tensors if t and t.data_type]
        return [(i, array) for i, array in arrays if accept(array)]

    def edit_constant(self, accept, edit):
        """Gives the node an edited copy, because other nodes may share the constant."""
        if not (found := self.constants(accept)):
            return False
        position, array = found[self.random.integers(len(found))]
        self.node.input[position] = self.add_constant(np.asarray(edit(array), array.dtype))
        return True

    def add_constant(self, array):
        tensor = numpy_helper.from_array(array, f"planted_{self.random.integers(10**9)}")
        if isinstance(self.scope, onnx.GraphProto):
            self.scope.initializer.append(tensor)
        else:
            self.insert(0, helper.make_node("Constant", [], [tensor.name], value=tensor))
        return tensor.name

    def insert(self, position, node):
        self.scope.node.insert(position, node)

    def position(self):
        return [list(each.output) for each in self.scope.node].index(list(self.node.output))

    def attributes(self, names):
        return [
            each
            for each in self.node.attribute
            if each.name in names.split() and not each.ref_attr_name
        ]

    def activations(self):
        constant = {position for position, _ in self.constants(lambda _: True)}
        return [i for i, name in enumerate(self.node.input) if name and i not in constant]


def _is_weight(array):
    return array.dtype.kind == "f" and array.size > 4


def _is_scalar(array):
    return array.dtype.kind == "f" and array.size == 1 and 0 < abs(array.item()) < 1e4


def _replace_operator(site, table):
    site.node.op_type = table.get(old := site.node.op_type, old)
    return old in table


def activation(site):
    swaps = {"Relu": "Elu", "Tanh": "Sigmoid", "Sigmoid": "HardSigmoid", "Erf": "Tanh"}
    return _replace_operator(site, swaps | {"Sin": "Cos", "Cos": "Sin", "Softmax": "LogSoftmax"})


def arithmetic(site):
    return _replace_operator(
        site, {"Add": "Sub", "Sub": "Add", "Mul": "Add", "Div": "Mul", "And": "Or"}
    )


def reduction(site):
    swaps = {"ReduceMean": "ReduceMax", "GlobalAveragePool": "GlobalMaxPool"}
    return _replace_operator(site, swaps | {"MaxPool": "AveragePool"})


def dropped_operator(site):
    unary = ("Relu", "Neg", "Sqrt", "Tanh", "Erf", "Sigmoid")
    return _replace_operator(site, dict.fromkeys(unary, "Identity"))


def float_attribute(site):
    for each in site.attributes("epsilon alpha")[:1]:
        each.f = 1e-2 if each.name == "epsilon" else each.f * 1.5
        return True
    return False


def axis(site):
    for each in (
        site.attributes("axis") if site.node.op_type in ("Softmax", "LayerNormalization") else ()
    ):
        each.i = -2
        return True
    return False


def permutation(site):
    for each in site.attributes("perm"):
        each.ints[-2:] = each.ints[-2:][::-1]
        return True
    return False


def padding(site):
    for each in site.attributes("pads"):
        each.ints[0] += each.ints[2]
        each.ints[2] = 0
        return each.ints[0] > 0
    return False


def mode(site):
    for each in site.attributes("mode count_include_pad scan_input_directions")[:1]:
        if each.name == "mode":
            each.s = {b"linear": b"nearest"}.get(each.s, b"edge")
        elif each.ints:
            each.ints[0] ^= 1
        else:
            each.i ^= 1
        return True
    return False


def swapped_operands(site):
    if (
        site.node.op_type not in ("Sub", "Div", "Concat", "LessOrEqual")
        or len(site.node.input) != 2
    ):
        return False
    site.node.input[:] = site.node.input[::-1]
    return True


def rewired(site):
    """An input reads another tensor that an operator of the same kind computed earlier."""
    earlier = list(site.scope.node)[: site.position()]
    kinds = {each.output[0]: each.op_type for each in earlier}
    for position in site.random.permutation(site.activations()):
        old = site.node.input[position]
        if others := [
            name for name, kind in kinds.items() if kind == kinds.get(old) and name != old
        ]:
            site.node.input[position] = others[site.random.integers(len(others))]
            return True
    return False


def skipped_node(site):
    """An input reads what its producer read, and the producer is gone if nothing else needs it."""
    for position in site.activations():
        for index, each in enumerate(site.scope.node):
            if each.output[0] == site.node.input[position] and each.op_type in (
                "Relu",
                "Neg",
                "Tanh",
                "Softmax",
                "BatchNormalization",
                "Sqrt",
            ):
                gone, site.node.input[position] = each.output[0], each.input[0]
                users = [n for s in scopes(site.model) for n in s.node if gone in n.input]
                if not users and gone not in [getattr(o, "name", o) for o in site.scope.output]:
                    del site.scope.node[index]
                return True
    return False


def inserted_node(site):
    if (
        site.node.op_type not in ("MatMul", "Conv", "Softmax", "Tanh", "Relu", "Gemm")
        or 0 not in site.activations()
    ):
        return False
    factor = site.add_constant(np.float32(1.01))
    site.blamed = [f"extra_{site.random.integers(10**9)}"]
    source, site.node.input[0] = site.node.input[0], site.blamed[0]
    site.insert(site.position(), helper.make_node("Mul", [source, factor], site.blamed))
    return True


def weight_element(site):
    def edit(array):
        array.flat[site.random.integers(array.size)] += 0.25 * array.std() + 0.01
        return array

    return site.edit_constant(_is_weight, edit)


def weight_scaled(site):
    return site.edit_constant(_is_weight, lambda array: array * 1.02)


def weight_transposed(site):
    return site.edit_constant(
        lambda array: (
            _is_weight(array) and array.ndim > 1 and array.shape[-1] == array.shape[-2] > 1
        ),
        lambda array: array.swapaxes(-1, -2),
    )


def bias_zeroed(site):
    return site.edit_constant(lambda array: _is_weight(array) and array.ndim == 1, np.zeros_like)


def constant_by_a_thousandth(site):
    return site.edit_constant(_is_scalar, lambda array: array * 1.001)


def index_off_by_one(site):
    def edit(array):
        array.flat[0] += -1 if array.flat[0] > 0 else 1
        return array

    applies = site.node.op_type in ("Slice", "Range", "Loop", "Gather", "Pad", "Unsqueeze")
    return applies and site.edit_constant(lambda array: array.dtype.kind == "i", edit)


def wrong_shape(site):
    applies = site.node.op_type == "Reshape"
    return applies and site.edit_constant(
        lambda array: array.size > 1, lambda array: np.r_[array[:-2], array[-2:][::-1]]
    )


KINDS = {
    kind.__name__: kind
    for kind in (
        *(activation, arithmetic, reduction, dropped_operator),
        *(float_attribute, axis, permutation, padding, mode),
        *(swapped_operands, rewired, skipped_node, inserted_node),
        *(weight_element, weight_scaled, weight_transposed, bias_zeroed),
        *(constant_by_a_thousandth, index_off_by_one, wrong_shape),
    )
}


def _is_visible(model, inputs, expected):
    try:
        return oracle.difference(expected, oracle.outputs(model, inputs)) > VISIBLE
    except Exception:
        # ONNX Runtime's errors share no other base class; a model that fails is at fault.
        return True


def plant(model, kinds, inputs, seed):
    """A copy with one fault of each kind at different nodes, and the outputs of those nodes.

    Each fault alone changes the outputs in ONNX Runtime. None if one has no place.
    """
    random, expected = np.random.default_rng(seed), oracle.outputs(model, inputs)
    places = [
        (i, node.output[0])
        for i, scope in enumerate(scopes(model))
        for node in scope.node
        if node.op_type != "Constant"
    ]

    def apply(base, kind, place, number):
        copy = clone(base)
        scope = scopes(copy)[place[0]]
        node = next((each for each in scope.node if each.output[0] == place[1]), None)
        site = node and Site(copy, scope, node, np.random.default_rng(number))
        return site if site and KINDS[kind](site) else None

    result, blamed, used = model, [], set()
    for kind in kinds:
        for index in random.permutation(len(places)):
            place, number = places[index], random.integers(2**32)
            alone = place not in used and apply(model, kind, place, number)
            site = (
                alone
                and _is_visible(alone.model, inputs, expected)
                and apply(result, kind, place, number)
            )
            if site:
                result = site.model
                blamed.append(site.blamed)
                used.add(place)
                break
        else:
            return None
    return result, blamed
