"""OpenCV's dnn module."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

NAME = f"OpenCV {cv2.__version__}"


def load(path: str, options: dict[str, str]) -> Callable[[dict[str, Any]], list[Any]]:
    if options:
        # Its graph engine ignores a backend or a target, and computes on the CPU.
        raise ValueError(f"{min(options)}: OpenCV has no settings here")
    net = cv2.dnn.readNetFromONNX(path)

    def run(inputs: dict[str, Any]) -> list[Any]:
        for name, array in inputs.items():
            # Otherwise the last of three axes is taken for an image's channels.
            net.setInput(cv2.Mat(array, wrap_channels=False), name)
        return [np.array(each) for each in net.forward(net.getUnconnectedOutLayersNames())]

    return run
