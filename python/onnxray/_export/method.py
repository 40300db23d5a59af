"""Exporting a method from the calls that it gets."""

import inspect
from collections.abc import Collection
from typing import Any

from .._compatibility import accepts_legacy_arguments, without_ignored
from .._model import FilePath
from .._native import Error
from .eager import overridden
from .locating import raise_or_warn
from .observer import InputObserver
from .to_onnx import to_onnx


class MethodExporter:
    """Calls the method, and exports it after enough calls. It may be put in the method's place."""

    def __init__(self, mod: Any, method_name: str, calls: int, options: dict[str, Any]) -> None:
        self._model, self._name, self._calls = mod, method_name, calls
        self._method, self._options = getattr(mod, method_name), options
        self._observer = InputObserver()
        self._exported = False
        self._program: Any = None
        # generate() reads the signature to choose what it passes.
        self.__signature__ = inspect.signature(self._method)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._observer.num_obs() >= self._calls:
            return self._method(*args, **kwargs)
        with overridden(self._model, self._name, self._method):
            with self._observer(self._model, 1, self._name):
                outputs = getattr(self._model, self._name)(*args, **kwargs)
            if self._observer.num_obs() == self._calls:
                self._export(**self._options)
        return outputs

    forward = __call__

    def _export(self, skipped: Any, batched: Any, dynamic_shapes: Any, **options: Any) -> None:
        self._observer.remove_inputs(list(skipped))
        guessed = self._observer.infer_dynamic_shapes(batched)
        args, kwargs = self._observer.infer_arguments(as_args_kwargs=True)
        shapes = guessed if dynamic_shapes is None else dynamic_shapes
        exported = to_onnx(
            self._model, args, kwargs, dynamic_shapes=shapes, method_name=self._name, **options
        )
        self._exported, self._program = True, getattr(exported, "exported_program", None)
        if options.get("check", True):
            raise_or_warn(self.check_discrepancies(), options["filename"])

    @accepts_legacy_arguments
    def check_discrepancies(self, *args: Any, **options: Any) -> Any:
        """As :meth:`InputObserver.check_discrepancies`, on the file written."""
        if not self._exported:
            seen = self._observer.num_obs()
            raise Error(f"nothing was exported: {seen} of {self._calls} calls were seen")
        with overridden(self._model, self._name, self._method):
            return self._observer.check_discrepancies(
                self._options["filename"], *args, program=self._program, **options
            )


@accepts_legacy_arguments
def method_to_onnx(
    mod: Any,
    method_name: str = "forward",
    *,
    filename: FilePath,
    convert_after_n_calls: int = 2,
    skip_kwargs_names: Collection[str] | None = None,
    dynamic_shapes: Any = None,
    dynamic_batch_for: Collection[int | str] | bool | None = None,
    **options: Any,
) -> MethodExporter:
    """Returns a stand-in for the method, which writes and checks ``filename`` after some calls.

    ``options`` are those of :func:`to_onnx`. A dynamic batch of 1 is always enlarged for export.
    """
    options = without_ignored(to_onnx, options)
    inspect.signature(to_onnx).bind(mod, **options)
    if convert_after_n_calls < 1:
        raise ValueError("convert_after_n_calls must be 1 or more")
    options |= {"filename": filename, "dynamic_shapes": dynamic_shapes}
    options |= {"skipped": skip_kwargs_names or (), "batched": dynamic_batch_for}
    return MethodExporter(mod, method_name, convert_after_n_calls, options)
