"""Finds the line of Python behind an export that succeeds and is wrong."""

import torch

import onnxray


class Head(torch.nn.Module):
    def forward(self, x):
        # A branch that only the exporter takes is a common cause of a wrong file.
        return torch.softmax(x, dim=0 if torch.onnx.is_in_onnx_export() else -1)


model = torch.nn.Sequential(torch.nn.Linear(8, 4), torch.nn.ReLU(), Head()).eval()
inputs = (torch.randn(3, 8),)
exported = torch.onnx.export(model, inputs, verbose=False).model_proto

print(onnxray.sbs(model, exported, inputs))
