"""Learning a model's inputs and dynamic shapes from real calls."""

import contextlib
import dataclasses
import functools
import inspect
import itertools
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Self

import torch
from torch.export import Dim

from .._compare import max_diff
from .._compatibility import accepts_legacy_arguments, cache_synonyms
from .._compatibility.observed import InputCandidate, InputObserverInfo
from .._model import ModelSource, load
from .._native import Error
from . import decoding, leaves, probes
from .cache_trees import is_cache
from .checking import Case, Checker
from .eager import Call, Reference, overridden, split
from .leaves import Axes, Path
from .locating import check_cases
from .runners import FileRunner

# The search for an example is cubic in this. The first calls of generate() are enough.
_CALLS_COMBINED = 4


@dataclasses.dataclass
class _Observation:
    call: Call
    outputs: Any
    seconds: float


class InputObserver:
    """Records calls under ``with observer(model):``, then says how to export the model for them.

    ``value_if_missing`` gives, by name or position, what to feed the file for an argument that
    some calls leave out. By default that is an empty tensor.
    """

    def __init__(self, value_if_missing: Mapping[Any, Any] | None = None) -> None:
        self.value_if_missing = dict(value_if_missing or {})
        self._seen: list[_Observation] = []
        self._removed: set[int | str] = set()
        self._batched: set[int | str] = set()
        self._reference = Reference(None)
        self._recording = False
        self._padded: list[Call] | None = None

    def num_obs(self) -> int:
        return len(self._seen)

    @property
    def info(self) -> InputObserverInfo | None:
        """The calls seen, with their results and times. It is None before the first."""
        if not self._seen:
            return None
        calls = self._calls()
        paths = leaves.tensors(self._template(calls))
        inputs = [
            InputCandidate(*split(call), list(own.values()), list(map(own.get, paths)))
            for call, own in zip(calls, map(leaves.tensors, calls), strict=True)
        ]
        outputs = [list(leaves.tensors(seen.outputs).values()) for seen in self._seen]
        return InputObserverInfo(inputs, outputs, [seen.seconds for seen in self._seen])

    @contextlib.contextmanager
    def __call__(
        self, model: Any, store_n_calls: int = 3, method_name: str = "forward"
    ) -> Iterator[Self]:
        """Records up to ``store_n_calls`` more calls."""
        reference = Reference(model, method_name)
        if self._seen and reference != self._reference:
            raise ValueError("an InputObserver watches one method of one model")
        self._reference, method = reference, getattr(model, method_name)
        limit = len(self._seen) + store_n_calls

        # generate() reads the signature to choose what it passes.
        @functools.wraps(method)
        def observed(*args: Any, **kwargs: Any) -> Any:
            if len(self._seen) >= limit or not self._recording or torch.compiler.is_exporting():
                return method(*args, **kwargs)
            call, start = leaves.cloned(dict(enumerate(args)) | kwargs), time.perf_counter()
            with self._paused():
                outputs = method(*args, **kwargs)
            seconds = time.perf_counter() - start
            self._seen.append(_Observation(call, leaves.cloned(outputs), seconds))
            self._padded = None
            return outputs

        self._recording = True
        with overridden(model, method_name, observed):
            yield self

    @contextlib.contextmanager
    def _paused(self) -> Iterator[None]:
        before, self._recording = self._recording, False
        try:
            yield
        finally:
            self._recording = before

    @property
    def _method(self) -> Any:
        if not self._seen:
            raise Error("no call was observed: call the model under `with observer(model):`")
        return getattr(self._reference.model, self._reference.method)

    def _aliases(self, keys: Collection[int | str]) -> set[int | str]:
        """Each argument by both its name and its position, and a cache by its other names."""
        parameters = inspect.signature(self._method).parameters
        if len(parameters.keys() & cache_synonyms("cache")) < 2:
            keys = {*keys, *(name for key in keys for name in cache_synonyms(key))}
        names = enumerate(leaves.positional_names(self._method, 1 << 16))
        return {*keys, *(key for pair in names if set(pair) & set(keys) for key in pair)}

    def remove_inputs(self, input_names: Sequence[int | str]) -> None:
        """Leaves these arguments at their defaults."""
        self._removed |= self._aliases(
            [input_names] if isinstance(input_names, str) else input_names
        )

    def _normalized(self, calls: Sequence[Call]) -> list[Call]:
        """Calls that key each argument in the same way, in the order of the signature."""
        parameters = inspect.signature(self._method).parameters
        count = max(len(split(call)[0]) for call in calls)
        names = dict(enumerate(leaves.positional_names(self._method, count)))
        named = self._removed or any(split(call)[1] for call in self._padded or ())
        if len(names) < count or not named:
            names = {}
        found = []
        for call in calls:
            kept = {names.get(k, k) if isinstance(k, int) else k: v for k, v in call.items()}
            order = [*range(count), *parameters, *kept]
            found.append({k: kept[k] for k in order if k in kept and k not in self._removed})
        return found

    def _calls(self) -> list[Call]:
        if self._method and self._padded is None:
            with self._paused():
                calls = [seen.call for seen in self._seen]
                self._padded = decoding.with_padding_inputs(calls, self._reference)
        return self._normalized(self._padded or [])

    def _template(self, calls: Sequence[Call]) -> Call:
        """Returns a call that has each argument with the most tensors that it was seen with."""
        template: Call = {}
        for key in dict.fromkeys(key for call in calls for key in call):
            values = [decoding.without_cross_attention(call)[key] for call in calls if key in call]
            values = [value for value in values if value is not None]
            if not values:
                if isinstance(key, int) or self._default(key) is not None:
                    template[key] = None
                continue
            if key == "use_cache":
                # Whisper detects the language in a first call without a cache.
                template[key] = any(values)
                continue
            template[key] = max(values, key=lambda value: len(leaves.tensors(value)))
            constant = not leaves.tensors(template[key]) and not is_cache(template[key])
            if constant and any(value != values[0] for value in values):
                raise Error(
                    f"argument {key!r} changes between calls but is no tensor, so export would "
                    "freeze it: make it a tensor, or drop it with remove_inputs"
                )
        for key, value in self.value_if_missing.items():
            if not self._aliases([key]) & (template.keys() | self._removed):
                template[key] = value
        order = [*range(len(template)), *inspect.signature(self._method).parameters, *template]
        return {key: template[key] for key in order if key in template}

    def _default(self, name: str) -> Any:
        parameter = inspect.signature(self._method).parameters.get(name)
        return parameter and parameter.default

    def _completed(self, call: Call, template: Call, calls: Sequence[Call]) -> Call:
        """The call in the template's form, with empty tensors for those that it lacks."""
        given = {k: v for key, v in self.value_if_missing.items() for k in self._aliases([key])}
        own = {
            p: t for p, t in leaves.tensors(call).items() if not decoding.is_blank_layer(call, p, t)
        }
        found = leaves.tensors(given) | own
        samples = list(map(leaves.tensors, calls))
        cached = leaves.cache_names(template, "")
        for path, tensor in leaves.tensors(template).items():
            if path in found:
                continue
            shape = list(tensor.shape)
            batch = _same_batch(path, own, samples)
            if path in cached:
                shape[:1] = [batch] if batch is not None else shape[:1]
                if decoding.grows(template, path):
                    shape[-2] = 0
            elif shape:
                varying = leaves.varying_axes([s[path] for s in samples if path in s], path)
                axis = max(varying, default=0)
                shape[0] = shape[0] if batch is None else batch
                shape[axis] = 0
            found[path] = tensor.new_zeros(shape)
        return dict(leaves.replaced(template, found))

    def _aligned(self) -> tuple[list[Call], dict[Path, Axes]]:
        calls = self._calls()
        template = self._template(calls)
        aligned = [self._completed(call, template, calls) for call in calls]
        samples, axes = list(map(leaves.tensors, aligned)), {}
        for path, tensor in leaves.tensors(template).items():
            varying = leaves.varying_axes([sample[path] for sample in samples], path)
            batch = [0] if tensor.ndim and path[0] in self._batched else []
            axes[path] = dict.fromkeys(sorted({*batch, *varying}), Dim.DYNAMIC)
        return aligned, axes

    def _unused_flags(self, call: Call) -> list[int | str]:
        """Returns the flags in ``**kwargs``, which torch.export refuses, if they are unused."""
        parameters = inspect.signature(self._method).parameters
        flags = [k for k in split(call)[1] if k not in parameters and not leaves.tensors(call[k])]
        original = self._calls()[0]
        without = {key: value for key, value in original.items() if key not in flags}
        with self._paused():
            if not flags or not self._reference.accepts(without):
                return []
            before, after = self._reference(original), self._reference(without)
        same = type(before) is type(after) and not max_diff(before, after)["abs"]
        return list(flags) if same else []

    def infer_dynamic_shapes(
        self, set_batch_dimension_for: Collection[int | str] | bool | None = None
    ) -> Any:
        """Makes dynamic each axis that varied, and the first of these arguments (True: of all)."""
        chosen = set_batch_dimension_for or ()
        every = [key for call in self._calls() for key in call]
        self._batched = self._aliases(
            [*every, *self.value_if_missing] if chosen is True else chosen
        )
        if chosen is not True and (odd := set(chosen) - self._aliases(every)):
            raise ValueError(
                f"no argument {odd.pop()!r} was observed, only {sorted(map(str, {*every}))}"
            )
        aligned, axes = self._aligned()
        unused = self._unused_flags(aligned[0])
        call = {key: value for key, value in aligned[0].items() if key not in unused}
        args, kwargs = split(leaves.mirror(call, lambda path, _: axes.get(path)))
        return (*args, *kwargs.values()) if args else kwargs

    def _example(self, aligned: list[Call], axes: dict[Path, Axes]) -> Call:
        """A call with no dynamic size of 0 or 1, made up if generate() showed none.

        Adding the difference of two calls to a third keeps every linear relation between sizes.
        """
        sizes = [probes.sizes_of(call, axes) for call in aligned]
        tries = list(zip(aligned, sizes, strict=True))
        for a, b, c in itertools.product(range(min(len(sizes), _CALLS_COMBINED)), repeat=3):
            moved = {at: size + 2 * (sizes[c][at] - sizes[b][at]) for at, size in sizes[a].items()}
            tries.append((aligned[a], moved))
        for call, more in itertools.product(aligned[:1], sizes[1:_CALLS_COMBINED]):
            summed = {at: n if n == more[at] else n + more[at] for at, n in sizes[0].items()}
            tries.append((call, summed))
        tries = [each for each in tries if min(each[1].values(), default=0) >= 0]
        tries.sort(key=lambda each: sum(max(2 - size, 0) for size in each[1].values()))
        with self._paused():
            for call, chosen in tries:
                if self._reference.accepts(example := probes.with_sizes(call, chosen)):
                    return probes.enlarged(example, axes, self._reference)
        return aligned[0]

    def infer_arguments(
        self, index_or_args_or_kwargs: Any = None, flat: bool = False, as_args_kwargs: bool = False
    ) -> Any:
        """Arguments to export with: a tuple if the calls had only positional ones, else a dict.

        Given the number of a call, or new arguments, returns those in the same form.
        """
        aligned, axes = self._aligned()
        given = index_or_args_or_kwargs
        if given is None:
            call = self._example(aligned, axes)
        elif isinstance(given, int):
            call = aligned[given]
        else:
            (new,) = self._normalized(
                [dict(given if isinstance(given, dict) else enumerate(given))]
            )
            call = self._completed(new, aligned[0], self._calls())
        unused = self._unused_flags(call)
        call = leaves.cloned({key: value for key, value in call.items() if key not in unused})
        args, kwargs = split(call)
        if flat:
            return list(leaves.tensors(call).values())
        return (args, kwargs) if as_args_kwargs or (args and kwargs) else args or kwargs

    @accepts_legacy_arguments
    def check_discrepancies(
        self,
        onnx_model: ModelSource,
        atol: float | None = None,
        rtol: float | None = None,
        hist: Sequence[float] = (0.1, 0.01),
        *,
        include_io: bool = True,
        program: Any = None,
    ) -> list[dict[str, Any]]:
        """Runs the file on each call seen. A row has ``SUCCESS``, and ``error`` if that is false.

        With no ``atol`` or ``rtol``, what rounding explains is allowed. Given the ``program`` that
        the file was exported from, or an ONNXProgram, a larger difference is settled node by node.
        """
        model = load(getattr(onnx_model, "model_proto", onnx_model))
        if program is None:
            program = getattr(onnx_model, "exported_program", None)
        aligned, calls = self._aligned()[0], self._calls()
        with self._paused():
            outputs = [
                self._reference(call) if self._removed else seen.outputs
                for call, seen in zip(calls, self._seen, strict=True)
            ]
            fullest = max(outputs, key=lambda output: len(leaves.tensors(output)))
            inputs = _paired(model.inputs, aligned[0], "past_key_values", "inputs")
            results = _paired(model.outputs, fullest, "present", "outputs")
            runner = FileRunner(model)
            checker = Checker(runner, self._reference, inputs, results, atol, rtol, hist)
            rows = check_cases(checker, map(Case, calls, outputs, aligned), program, runner)
        for index, row in enumerate(rows):
            fed = leaves.tensors(aligned[index])
            row |= {"index": index, "duration_torch": self._seen[index].seconds}
            row |= {"n_inputs": len(fed), "n_empty": sum(not t.numel() for t in fed.values())}
            missing = fed.keys() - leaves.tensors(calls[index]).keys()
            row["n_none"] = len(missing)
            guessed = missing - leaves.cache_names(aligned[index], "").keys()
            if guessed and row["verdict"] == "fault" and not self.value_if_missing:
                row["error"] += (
                    f" (the call has no {min(map(leaves.label, guessed))}: see value_if_missing)"
                )
            for key in () if include_io else ("inputs", "outputs_torch", "outputs_ort"):
                row.pop(key, None)
        return rows


def _paired(names: list[str], value: Any, cache: str, what: str) -> dict[str, Path]:
    """The tensor that each of a file's inputs or outputs stands for: by name, or else in order."""
    paths = list(leaves.tensors(value))
    labels = {path: leaves.label(path) for path in paths} | leaves.cache_names(value, cache)
    by_name = {labels[path]: path for path in paths}
    if set(names) <= by_name.keys():
        return {name: by_name[name] for name in names}
    if len(names) != len(paths):
        raise Error(f"the file has the {what} {names}, but the calls seen have {list(by_name)}")
    return dict(zip(names, paths, strict=True))


def _same_batch(path: Path, own: dict[Path, Any], samples: list[dict[Path, Any]]) -> int | None:
    """The first size of a tensor of this call that was the missing one's in every other call."""
    for other, tensor in own.items():
        both = [(s[path], s[other]) for s in samples if path in s and other in s]
        if both and all(a.ndim and a.shape[:1] == b.shape[:1] for a, b in both):
            return int(tensor.shape[0])
    return None
