"""ONNX translations that torch's exporter lacks or gets wrong."""

from typing import Any

from . import aten, complex_numbers, reductions, sizes


def added(from_torchlib: Any) -> Any:
    """Wraps the exporter's constructor of its table. A user's own entries come later, and win."""

    def build(*args: Any, **kwargs: Any) -> Any:
        registry = from_torchlib(*args, **kwargs)
        for operator, translation in (aten.TABLE | reductions.TABLE | sizes.TABLE).items():
            registry.register_op(operator, translation)
        for operator, translation in (complex_numbers.TABLE | reductions.OF_COMPLEX).items():
            registry.register_op(operator, translation, is_complex=True)
        return registry

    return build
