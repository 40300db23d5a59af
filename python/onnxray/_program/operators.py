"""What ATen's operators become in ONNX, as far as that helps to pair their results."""


def _table(text: str) -> dict[str, str]:
    return {
        name: line.split(":")[0].strip()
        for line in text.split(";")
        for name in line.split(":")[1].split()
    }


# With floating-point operands and no further argument, these mean exactly what ONNX's do, so the
# locator can compare them operand by operand.
EXACT = _table(
    "Add: add; Sub: sub; Mul: mul; Div: div; Pow: pow; MatMul: matmul mm bmm; Neg: neg; Abs: abs;"
    "Sqrt: sqrt; Exp: exp; Log: log; Erf: erf; Tanh: tanh; Sigmoid: sigmoid; Relu: relu; Sin: sin;"
    "Cos: cos"
)

# These usually become one node that takes the same tensors in the same order.
SIMILAR = EXACT | _table(
    "Reshape: view reshape _unsafe_view flatten unflatten; Transpose: transpose permute t;"
    "Cast: to _to_copy type_as; Concat: cat;"
    "Slice: slice narrow; Split: split split_with_sizes chunk;"
    "Gather: embedding select index_select;"
    "Unsqueeze: unsqueeze; Squeeze: squeeze; Expand: expand; Where: where;"
    "Softmax: softmax _softmax _safe_softmax; LogSoftmax: log_softmax _log_softmax;"
    "LayerNormalization: layer_norm native_layer_norm; ReduceMean: mean; ReduceSum: sum;"
    "BatchNormalization: batch_norm _native_batch_norm_legit_no_training; Gelu: gelu;"
    "Conv: convolution conv1d conv2d conv3d; MaxPool: max_pool2d max_pool2d_with_indices;"
    "AveragePool: avg_pool1d avg_pool2d avg_pool3d;"
    "LeakyRelu: leaky_relu; Clip: clamp hardtanh; Pad: pad;"
    "Range: arange; Min: min minimum; Max: max maximum; If: cond;"
    "Less: lt; LessOrEqual: le; Greater: gt; GreaterOrEqual: ge; Equal: eq; CumSum: cumsum;"
    "And: __and__ logical_and bitwise_and; Or: __or__ logical_or bitwise_or;"
    "Not: logical_not bitwise_not; GatherElements: gather"
)
