"""OpenCV's dnn module."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

NAME = f"OpenCV {cv2.__version__}"


def load(path: str, options: dict[str, str]) -> Callable[[dict[str, Any]], list[Any]]:
    if unknown := options.keys() - {"engine", "backend", "target"}:
        raise KeyError(f"{min(unknown)}: OpenCV's settings are engine, backend and target")
    chosen = {key: getattr(cv2.dnn, name) for key, name in options.items()}
    net = cv2.dnn.readNetFromONNX(path, *([chosen["engine"]] if "engine" in chosen else []))
    if "backend" in chosen:
        net.setPreferableBackend(chosen["backend"])
    if "target" in chosen:
        net.setPreferableTarget(chosen["target"])

    def run(inputs: dict[str, Any]) -> list[Any]:
        for name, array in inputs.items():
            # Otherwise the last of three axes is taken for an image's channels.
            net.setInput(cv2.Mat(array, wrap_channels=False), name)
        return [np.array(each) for each in net.forward(net.getUnconnectedOutLayersNames())]

    return run
