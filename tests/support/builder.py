"""A small way to write ONNX graphs with seeded random weights."""

import itertools

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class Graph:
    """``graph.Add(a, b)`` appends a node. Operands that are not names become initializers."""

    def __init__(self, seed=0, outer=None):
        self.random = outer.random if outer else np.random.default_rng(seed)
        self.counter = outer.counter if outer else itertools.count()
        self.nodes, self.inputs, self.initializers = [], [], []

    def input(self, name, shape, dtype=TensorProto.FLOAT):
        self.inputs.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def constant(self, value):
        array = np.asarray(value)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        name = f"constant_{next(self.counter)}"
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def weight(self, *shape, scale=None, mean=0.0):
        values = self.random.standard_normal(shape, np.float32)
        return self.constant(values * np.float32(scale or shape[0] ** -0.5) + np.float32(mean))

    def __getattr__(self, op_type):
        def add(*operands, outputs=1, **attributes):
            inputs = [each if isinstance(each, str) else self.constant(each) for each in operands]
            stem = f"{op_type.lower()}_{next(self.counter)}"
            names = [stem] if outputs == 1 else [f"{stem}_{i}" for i in range(outputs)]
            self.nodes.append(
                helper.make_node(op_type, inputs, names, f"node_{stem}", **attributes)
            )
            return names[0] if outputs == 1 else names

        return add

    def linear(self, x, size_in, size_out, bias=True):
        y = self.MatMul(x, self.weight(size_in, size_out))
        return self.Add(y, self.weight(size_out, scale=0.2)) if bias else y

    def graph(self, *outputs):
        """An output is a name, for float32, or a pair of a name and an element type."""
        pairs = [(each, TensorProto.FLOAT) if isinstance(each, str) else each for each in outputs]
        declared = [helper.make_tensor_value_info(name, dtype, None) for name, dtype in pairs]
        name = f"graph_{next(self.counter)}"
        return helper.make_graph(self.nodes, name, self.inputs, declared, self.initializers)

    def model(self, *outputs, opset=18, functions=()):
        domains = {node.domain for node in self.nodes} | {each.domain for each in functions}
        opsets = [helper.make_opsetid("", opset)]
        opsets += [helper.make_opsetid(domain, 1) for domain in sorted(domains - {""})]
        return helper.make_model(
            self.graph(*outputs), opset_imports=opsets, ir_version=10, functions=functions
        )

    def function(self, name, inputs, outputs, attributes=()):
        constants = [
            helper.make_node("Constant", [], [each.name], value=each) for each in self.initializers
        ]
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
        nodes = constants + self.nodes
        return helper.make_function("local", name, inputs, outputs, nodes, opsets, attributes)


def scopes(model):
    """The main graph, every subgraph and every function."""

    def walk(scope):
        yield scope
        for node in scope.node:
            for attribute in node.attribute:
                if attribute.type == onnx.AttributeProto.GRAPH:
                    yield from walk(attribute.g)

    return [inner for top in (model.graph, *model.functions) for inner in walk(top)]


def clone(model):
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    return copy
