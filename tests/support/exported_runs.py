"""Exporting with plain torch.onnx.export, and holding ONNX Runtime's answers against PyTorch's."""

import copy
import functools
from unittest import mock

import onnxruntime
import torch
from torch.onnx._internal.exporter._registration import onnxscript_apis
from torch.utils._pytree import tree_leaves

DYNAMIC = torch.export.Dim.DYNAMIC
# The exporter lists these anew for each model, which is most of a small export's time.
_library = functools.cache(onnxscript_apis.get_torchlib_ops)


def export(model, args, shapes=None, **options):
    with mock.patch.object(onnxscript_apis, "get_torchlib_ops", _library):
        program = torch.onnx.export(
            model.eval(), args, dynamic_shapes=shapes, verbose=False, **options
        )
    return program.model_proto


def operators(graph):
    found = []
    for node in graph.node:
        found.append(node.op_type)
        for attribute in node.attribute:
            found += operators(attribute.g)
    return found


def assert_agrees(model, proto, *calls, tolerance=1e-4):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    for args in calls:
        pairs = zip(session.get_inputs(), tree_leaves(args), strict=True)
        got = session.run(None, {given.name: tensor.numpy() for given, tensor in pairs})
        with torch.no_grad():
            expected = tree_leaves(copy.deepcopy(model)(*copy.deepcopy(args)))
        got = [torch.from_numpy(array) for array in got]
        torch.testing.assert_close(got, expected, atol=tolerance, rtol=tolerance)


class Calls(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)
