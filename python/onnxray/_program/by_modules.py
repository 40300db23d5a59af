"""``sbs`` on a module that ``torch.export`` cannot take: one call of it is the reference."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._jobs import sbs
from .._machine import raise_if_short
from .._model import Model
from .._native import Error
from .._report import Report
from .._report_builder import ReportBuilder
from .._text import first_line
from .eager_call import EagerCall, agree, as_real, plain_run
from .graph import ProgramGraph
from .randomness import refuse_random
from .recording import Recorder

_DECISIONS_SHOWN = 3


class _Recording(NamedTuple):
    outline: Model
    inputs: dict[str, Any]
    decisions: list[str]


def _record(call: EagerCall, expected: list[Any], label: str) -> _Recording | None:
    """Returns None if the recorded operators do not give ``expected`` again."""
    recorder, own, inputs = Recorder(call.model), call.cloned(), call.inputs()
    placeholders = [recorder.add_input(name, tensor) for name, tensor in own.inputs().items()]
    with plain_run(call.model):
        result = recorder.run(own.arguments, own.keywords)
    outputs = recorder.finish(call.outputs(result))
    refuse_random(recorder.graph, label)
    pairs = call.pair_inputs({node.name for node in placeholders if node.users})
    # The locator pairs by position, so what the file lacks comes last.
    order = list(dict.fromkeys([*pairs.values(), *inputs]))
    graph = ProgramGraph(recorder.graph, recorder.weights, order, outputs, label)
    computed = recorder.weights | inputs | graph.evaluate(None, inputs)
    if not agree(expected, [computed[name] for name in graph.outputs]):
        return None
    fed = {name: inputs[name] for name in order}
    return _Recording(graph.model(), fed, list(recorder.decisions))


def _compare_nodes(recording: _Recording, candidate: Model, options: Mapping[str, Any]) -> Report:
    # The recording holds for its own inputs alone.
    chosen: dict[str, Any] = {**options, "probes": 0}
    builder = ReportBuilder(sbs(recording.outline, candidate, recording.inputs, **chosen))
    if lines := recording.decisions[:_DECISIONS_SHOWN]:
        builder.add_remark(
            "decides_on_values",
            f"PyTorch reads a tensor's value at {', '.join(lines)}; a traced file keeps what that "
            "was in its example, so try inputs on both sides",
        )
    return builder.report


def _compare_outputs(
    call: EagerCall, expected: list[Any], options: Mapping[str, Any], obstacle: str
) -> Report:
    inputs = call.inputs()
    pairs = call.pair_inputs({name for name, tensor in inputs.items() if tensor.ndim})
    fed = {name: inputs[source] for name, source in pairs.items()}
    recorded = tuple(map(as_real, expected))
    builder = ReportBuilder(sbs(call.candidate, None, fed, expected=recorded, **options))
    builder.add_remark("not_narrowed", f"only the outputs were compared, since {obstacle}")
    return builder.report


def compare(
    model: Any,
    arguments: tuple[Any, ...],
    keywords: Mapping[str, Any],
    candidate: Model,
    options: Mapping[str, Any],
    label: str = "the PyTorch model",
) -> Report:
    """Compares one call with the file: node by node, or by its outputs if it cannot be recorded."""
    call = EagerCall(model, arguments, keywords, candidate)
    try:
        expected = call.run()
    except Exception as error:
        raise_if_short(error)
        # TorchScript's message is a traceback, which ends with the cause.
        cause = str(error).strip().rpartition("\n")[2] or type(error).__name__
        raise Error(f"{label}: it does not run on these inputs: {cause}") from error
    if not expected:
        raise Error(f"{label}: it returns no tensors; return them in tuples, lists or dictionaries")
    obstacle = "the model's recorded operators give other results than it does"
    try:
        recording = _record(call, expected, label)
    except Error:
        raise
    except Exception as error:
        raise_if_short(error)
        recording, obstacle = None, f"the call cannot be recorded: {first_line(error)}"
    if recording:
        return _compare_nodes(recording, candidate, options)
    if not agree(expected, call.run()):
        raise Error(f"{label}: it gives other results at each call; make its noise an input")
    return _compare_outputs(call, expected, options, obstacle)
