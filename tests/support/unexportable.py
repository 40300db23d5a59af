"""Modules that torch.export cannot take, and their files from the TorchScript exporter."""

import io
import warnings

import onnx
import torch
from torch import nn
from torch.nn.utils import rnn


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(20, 8)
        self.lstm = nn.LSTM(8, 6, num_layers=2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(12, 5)

    def forward(self, tokens, lengths):
        packed = rnn.pack_padded_sequence(self.embed(tokens), lengths, True, enforce_sorted=False)
        states, _ = rnn.pad_packed_sequence(self.lstm(packed)[0], batch_first=True)
        return self.head(states).log_softmax(-1)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(4, 4, 3, padding=1)
        self.norm = nn.BatchNorm1d(4)
        self.norm.running_mean.normal_()

    def forward(self, x):
        y = torch.tanh(self.norm(self.conv(x)))
        y += x
        return y


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.Sequential(Block(), Block())
        self.high = nn.Linear(9, 3)
        self.low = nn.Linear(9, 3)

    def forward(self, x):
        y = self.blocks(x)
        if x.mean() > 0:
            return self.high(y)
        return self.low(y)


class Filler(nn.Module):
    """Writes through views and to its input. Tracing drops ``rescale``, and keeps ``scale``."""

    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(4, 4)

    def forward(self, rescale, x, scale=2.0):
        if rescale.any():
            x.mul_(scale)
        states = torch.zeros_like(x)
        for step in range(1, x.shape[1]):
            states[:, step] = self.cell(x[:, step], states[:, step - 1])
        return states, states[:, -1]


class Checked(nn.Module):
    """Any model, after a test of its input's values."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask):
        if not attention_mask.any():
            raise ValueError("every token is masked")
        return self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


def exported(model, inputs, **options):
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, inputs, file, dynamo=False, **options)
    return onnx.load_from_string(file.getvalue())
