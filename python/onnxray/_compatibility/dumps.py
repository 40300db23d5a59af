"""Reading back the calls that ``steal_forward`` saved as an ONNX file."""

import os
from typing import Any

import onnx

from .._evaluators.torch_table import to_torch
from .._export import steal
from .._jobs import run
from .._model import load
from .._native import Error
from .arguments import accepts_legacy_arguments


@accepts_legacy_arguments
def create_input_tensors_from_onnx_model(proto: Any, device: Any = "cpu") -> dict[Any, Any]:
    """The calls in a ``dump_file`` of :func:`steal_forward`, nested as they were.

    ``(name, call, "I")`` is the key of a call's ``(args, kwargs)``, and ``(name, call, "O")`` that
    of its result. A tensor that was too large to save is None.
    """
    on_file = isinstance(proto, str | os.PathLike)
    model = load(proto)
    metadata = (onnx.load(proto, load_external_data=False) if on_file else proto).metadata_props
    layout = next((each.value for each in metadata if each.key == steal.LAYOUT_KEY), None)
    if layout is None:
        raise Error(
            f"{proto if on_file else 'the model'}: it is no dump of onnxray.steal_forward; "
            "onnxray.run gives its outputs by name"
        )
    arrays = run(model, runtime="ref") if model.outputs else {}
    return steal.restore(layout, {name: to_torch(each, device) for name, each in arrays.items()})
