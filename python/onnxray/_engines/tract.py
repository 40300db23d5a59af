"""tract, which optimizes a model for the sizes of its inputs."""

import functools
from collections.abc import Callable
from typing import Any

import tract

NAME = f"tract {tract.version()}"


def _fact(array: Any) -> str:
    kind = "bool" if array.dtype == bool else f"{array.dtype.kind}{8 * array.itemsize}"
    return ",".join([*map(str, array.shape), kind])


def _array(tensor: Any) -> Any:
    try:
        return tensor.to_numpy()
    except tract.TractError:
        # It holds some int64 results as sizes, a type that it cannot give out.
        return tensor.convert_to(tract.DatumType.I64).to_numpy()


def _with_symbols_set(model: Any, facts: tuple[str, ...]) -> Any:
    sizes = {
        symbol: int(size)
        for declared, fact in zip(model.input_facts(), facts, strict=True)
        for symbol, size in zip(str(declared).split(",")[:-1], fact.split(","), strict=False)
        if symbol.isidentifier()
    }
    model.transform(tract.SetSymbols(sizes))
    return model


def load(path: str, options: dict[str, str]) -> Callable[[dict[str, Any]], list[Any]]:
    if options:
        raise ValueError(f"{min(options)}: tract has no settings")
    first = tract.onnx().load(path)
    names = [first.input_name(index) for index in range(first.input_count())]

    @functools.lru_cache(maxsize=1)
    def compiled(*facts: str) -> Any:
        model = tract.onnx().load(path)
        for index, fact in enumerate(facts):
            model.set_input_fact(index, fact)
        for index in range(model.output_count()):
            model.set_output_fact(index, None)
        try:
            return model.into_model().into_runnable()
        except tract.TractError:
            # Sizes clash with the symbols that a file declares for its inner tensors.
            return _with_symbols_set(tract.onnx().load(path).into_model(), facts).into_runnable()

    def run(inputs: dict[str, Any]) -> list[Any]:
        arrays = [inputs[name] for name in names]
        return [_array(each) for each in compiled(*map(_fact, arrays)).run(arrays)]

    return run
