"""Models that ONNX Runtime's optimizers get wrong, each with the tensors to blame."""

from onnx.shape_inference import infer_shapes

from builder import Graph


def padded_pool(pool, channels=2):
    g = Graph()
    convolved = g.Conv(g.input("x", [1, 2, 8, 8]), g.weight(channels, 2, 3, 3))
    padded = g.Pad(convolved, [0, 0, 1, 1, 0, 0, 1, 1])
    pooled = getattr(g, pool)(padded, kernel_shape=[2, 2], strides=[2, 2])
    return infer_shapes(g.model(g.Tanh(pooled))), [padded, pooled]


def normalize(g, x, scale, keepdims=1, power=2.0):
    """The tensors of a LayerNorm that is written out, at opset 17, from its mean to its scaling."""
    chain = [g.ReduceMean(x, axes=[-1], keepdims=keepdims)]
    chain += [g.Sub(x, chain[0])]
    chain += [g.Pow(chain[1], power)]
    chain += [g.ReduceMean(chain[2], axes=[-1], keepdims=keepdims)]
    chain += [g.Add(chain[3], 1e-5)]
    chain += [g.Sqrt(chain[4])]
    chain += [g.Div(chain[1], chain[5])]
    return [*chain, g.Mul(chain[6], scale)]


def flat_layer_norm():
    g = Graph()
    chain = normalize(g, g.input("x", [7, 7]), g.weight(7), keepdims=0)
    chain += [g.Add(chain[-1], g.weight(7))]
    return g.model(chain[-1], opset=17), chain
