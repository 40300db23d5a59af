"""Turning TF32 off in PyTorch, whose loss on a GPU would read as a fault of the other side."""

import contextlib
from collections.abc import Iterator

import torch


@contextlib.contextmanager
def without_tf32() -> Iterator[None]:
    """Has matrix products, convolutions and RNNs use all of float32, and restores the settings."""
    cudnn = torch.backends.cudnn
    with contextlib.ExitStack() as restore:
        try:
            products, convolutions = torch.get_float32_matmul_precision(), cudnn.allow_tf32
        except RuntimeError:
            # The user chose with fp32_precision. PyTorch refuses a mix of that and the older flags.
            for owner in (torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn):
                restore.callback(setattr, owner, "fp32_precision", owner.fp32_precision)
                owner.fp32_precision = "ieee"
        else:
            if products != "highest":
                restore.callback(torch.set_float32_matmul_precision, products)
                torch.set_float32_matmul_precision("highest")
            if convolutions:
                restore.callback(setattr, cudnn, "allow_tf32", True)
                cudnn.allow_tf32 = False
        yield
