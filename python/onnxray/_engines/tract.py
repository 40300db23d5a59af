"""tract, which optimizes a model for the sizes of its inputs."""

import functools
from collections.abc import Callable
from typing import Any

import tract

NAME = f"tract {tract.version()}"


def _fact(array: Any) -> str:
    kind = "bool" if array.dtype == bool else f"{array.dtype.kind}{8 * array.itemsize}"
    return ",".join([*map(str, array.shape), kind])


def load(path: str, options: dict[str, str]) -> Callable[[dict[str, Any]], list[Any]]:
    if options:
        raise KeyError(f"{min(options)}: tract has no settings")
    first = tract.onnx().load(path)
    names = [first.input_name(index) for index in range(first.input_count())]

    @functools.lru_cache(maxsize=1)
    def compiled(*facts: str) -> Any:
        model = tract.onnx().load(path)
        for index, fact in enumerate(facts):
            model.set_input_fact(index, fact)
        for index in range(model.output_count()):
            model.set_output_fact(index, None)
        return model.into_model().into_runnable()

    def run(inputs: dict[str, Any]) -> list[Any]:
        arrays = [inputs[name] for name in names]
        return [each.to_numpy() for each in compiled(*map(_fact, arrays)).run(arrays)]

    return run
