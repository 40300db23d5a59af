"""Export a function that PyTorch cannot trace, by giving its ONNX form."""

import numpy as np
import onnx.parser
import torch

import onnxray


def soft_clip(x, limit):
    return torch.from_numpy(limit * np.tanh(x.detach().numpy() / limit))


SOFT_CLIP = onnx.parser.parse_function("""
    <domain: "onnx_plug", opset_import: ["" : 18]>
    soft_clip <limit> (x) => (y) {
        bound = Constant <value_float: float = @limit> ()
        scaled = Div (x, bound)
        squashed = Tanh (scaled)
        y = Mul (squashed, bound)
    }
""")
clip = onnxray.EagerDirectReplacementWithOnnx(
    soft_clip, lambda x, limit: torch.empty_like(x), SOFT_CLIP, kwargs={"limit": 1.0}
)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 4)

    def forward(self, x):
        return clip(self.linear(x), limit=0.5)


print("function:", clip.verify(torch.randn(3, 4), limit=0.5).diffs[0]["abs"])

model = Model().eval()
onnxray.to_onnx(model, (torch.randn(2, 4),), dynamic_shapes=({0: "batch"},), filename="clip.onnx")
x = torch.randn(7, 4)
(y,) = onnxray.run("clip.onnx", [x]).values()
print("model:", onnxray.max_diff(model(x), y)["abs"])
