"""How often a quantized export chooses the next token that PyTorch does, on real data."""

from collections.abc import Iterator
from typing import Any

import torch

from .._export.cache_trees import is_cache
from .._export.checking import Case
from .._machine import raise_if_short
from .._native import Error
from .._report_builder import fault, note
from .._tensors import to_numpy
from .._text import first_line
from . import real_data
from .calls import Caller
from .comparison import Comparer
from .outcome import Outcome
from .plans import Sizes
from .sets import InputSet

_MOST_ANSWER_TOKENS = 64


def _with_answer(caller: Caller, source: dict[str, Any]) -> dict[str, Any]:
    """Gives an encoder-decoder PyTorch's own answer to read, from the tokens that start it."""
    fed = list[Any]()

    def record(module: Any, args: Any, kwargs: dict[str, Any]) -> None:
        has_past = any(is_cache(each) and each.get_seq_length() for each in kwargs.values())
        fed[:] = [*(fed if has_past else ()), kwargs["decoder_input_ids"]]

    model = caller.model
    with model.register_forward_pre_hook(record, with_kwargs=True), torch.no_grad():
        model.generate(**source, do_sample=False, num_beams=1, max_new_tokens=_MOST_ANSWER_TOKENS)
    return source | {"decoder_input_ids": torch.cat(fed, dim=1)}


def _cases(caller: Caller, samples: list[dict[str, Any]]) -> Iterator[Case]:
    """Both sides read the same tokens, so that one other choice does not change the rest."""
    inputs = [spec.name for spec in caller.layout.inputs]
    for sample in samples:
        given = {name: sample[name].to(caller.recipe.device) for name in inputs if name in sample}
        given = _with_answer(caller, given) if "decoder_input_ids" in inputs else given
        length = given.get("decoder_input_ids", sample[inputs[0]]).shape[1]
        whole, _ = caller.whole(Sizes(1, length))
        cache = caller.prefill(whole | given, 0)
        calls = caller.pair(whole | given, 0, length, cache)
        yield Case(calls.native, caller.run(calls.native)["logits"], calls.fed)


def _measure(comparer: Comparer, samples: list[dict[str, Any]]) -> tuple[int, int]:
    """Returns the number of equal choices, and of all."""
    logits = next(name for name, path in comparer.exported.outputs.items() if path == ("logits",))
    equal = total = 0
    for case in _cases(comparer.caller, samples):
        chosen = to_numpy(comparer.runner(comparer.checker.feeds(case))[logits]).argmax(-1)
        equal += int((chosen == to_numpy(case.outputs.argmax(-1))).sum())
        total += chosen.size
    return equal, total


def _failure(comparer: Comparer, sets: list[InputSet]) -> str | None:
    for each in (each for each in sets if not each.refusal):
        try:
            comparer.runner(comparer.checker.feeds(each.case))
        except Error as error:
            raise_if_short(error)
            return f"on {each.name}, {first_line(error)}"
    return None


def report(
    comparer: Comparer, sets: list[InputSet], data: real_data.Data, kind: str, outcome: Outcome
) -> None:
    """Adds the agreement to the outcome. Choosing otherwise more often than not is a fault."""
    outcome.summary["export_quantization"] = kind
    if failure := _failure(comparer, sets):
        outcome.findings.append(fault("quantized_fails", f"with {kind} weights it fails {failure}"))
        return
    if not data.samples:
        message = f"the loss of {kind} weights is not measured: {data.description}"
        outcome.findings.append(note("quantized_unmeasured", message))
        outcome.unchecked.append("quantized_unmeasured")
        return
    equal, total = _measure(comparer, data.samples)
    outcome.summary["disc_next_token_agreement"] = round(equal / total, 4)
    outcome.summary["disc_next_token_count"] = total
    found = f"with {kind} weights, {equal} of {total} next tokens are PyTorch's"
    found += f", on {data.description}"
    if 2 * equal < total:
        outcome.findings.append(fault("quantized_disagrees", found))
    else:
        outcome.remarks["next_tokens"] = found
