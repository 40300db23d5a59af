"""What rewritten code calls when a condition or a count is known only at run time.

A block arrives as a closure that declares ``nonlocal`` all that it assigns, so its cells are the
variables of the function around it: they are saved and set to run the block more than once.
"""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import torch
from torch._higher_order_ops.cond import cond_op
from torch._higher_order_ops.while_loop import while_loop_op
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols, statically_known_true
from torch.utils._pytree import tree_flatten, tree_unflatten

from .._native import Error
from . import lowering
from .subgraphs import Captures, cells, fresh, is_symbolic, operands, storage, trace, untraced

Block = Callable[..., Any]
_UNBOUND = object()
# Rewritten code holds this module in a variable of this name.
_RUNTIME = "_onnxray"
_INTEGERS = (int, torch.SymInt, torch.SymBool)
_NUMBERS = (*_INTEGERS, float, torch.SymFloat)

lowering.allow_nesting_in_while_loop()


def is_traced(value: Any, sizes: bool = True) -> bool:
    """Whether export cannot know ``value``. Without ``sizes``, it may assume the example's."""
    if not torch.compiler.is_exporting():
        return False
    if isinstance(value, torch.Tensor):
        return True
    if not is_symbolic(value) or not (sizes or has_free_unbacked_symbols(value)):
        return False
    return not isinstance(value, torch.SymBool) or not (
        statically_known_true(value) or statically_known_true(torch.sym_not(value))
    )


def refuse(reason: str) -> NoReturn:
    frame = sys._getframe()
    while frame.f_back and _RUNTIME not in frame.f_locals:
        frame = frame.f_back
    raise Error(f"{frame.f_code.co_filename}:{frame.f_lineno}: cannot be exported: {reason}")


def _truth(value: Any) -> torch.Tensor:
    if isinstance(value, torch.Tensor):
        return value.reshape(()).to(torch.bool)
    truth = value if isinstance(value, torch.SymBool) else value != 0
    return torch.scalar_tensor(truth, dtype=torch.bool)


def negate(value: Any, sizes: bool) -> Any:
    return _truth(value).logical_not() if is_traced(value, sizes) else not value


def combine(conjunction: bool, sizes: bool, first: Block, *others: Block) -> Any:
    """``and`` or ``or`` in a condition."""
    value = first()
    if not others:
        return value
    rest = functools.partial(combine, conjunction, sizes, *others)
    if not is_traced(value, sizes):
        return rest() if bool(value) == conjunction else value

    # The second operand may be valid only when the first lets it run.
    def second() -> torch.Tensor:
        return _truth(rest())

    def decided() -> torch.Tensor:
        return _truth(not conjunction)

    return branch(value, *((second, decided) if conjunction else (decided, second)), also=others)


class _Variables:
    """The variables that some blocks can reach, as they were before any ran."""

    def __init__(self, *blocks: Block) -> None:
        self._cells = {name: cell for block in blocks for name, cell in cells(block).items()}
        self.before = self.get()
        self.captures = Captures()
        for block in blocks:
            self.captures.read_sizes(block)
        self._contents = self._containers()

    def get(self) -> dict[str, Any]:
        values = dict.fromkeys(self._cells, _UNBOUND)
        for name, cell in self._cells.items():
            with contextlib.suppress(ValueError):
                values[name] = cell.cell_contents
        return values

    def set(self, values: dict[str, Any]) -> None:
        for name, value in {**self.before, **values}.items():
            self._cells[name].cell_contents = value
            if value is _UNBOUND:
                del self._cells[name].cell_contents

    def _containers(self) -> dict[str, list[Any]]:
        return {name: list(_contents(value, 3)) for name, value in self.before.items()}

    def written(self) -> list[str]:
        """The variables whose tensors the blocks wrote in place. Refuses any other side effect."""
        for name, now in self._containers().items():
            old = self._contents[name]
            if len(now) != len(old) or not all(map(_same, now, old)):
                refuse(
                    f"the block changes the contents of `{name}`; assign tensors to local "
                    "variables, or collect them with onnxray.simple_loop_for"
                )
        names = []
        for tensor in self.captures.changed():
            holders = [name for name, value in self.before.items() if value is tensor]
            if len(holders) != 1:
                refuse("the block writes to a tensor that is not in exactly one local variable")
            names += holders
        tensors = [value for value in self.captures.values if isinstance(value, torch.Tensor)]
        for name in names:
            if sum(storage(tensor) == storage(self.before[name]) for tensor in tensors) > 1:
                refuse(f"the block writes to `{name}`, which it also reaches through a view")
        return names


def _contents(value: Any, depth: int) -> Iterator[Any]:
    """What an object holds, ``depth`` levels down."""
    if isinstance(value, (torch.Tensor, *_NUMBERS)) or inspect.ismodule(value):
        return
    held = value if isinstance(value, (list, tuple, set, dict)) else getattr(value, "__dict__", ())
    for item in held.values() if isinstance(held, dict) else held:
        yield item
        if depth:
            yield from _contents(item, depth - 1)


def _same(left: Any, right: Any) -> bool:
    plain = isinstance(left, (int, float, str)) and type(left) is type(right)
    return left is right or (plain and left == right)


def _template(name: str, left: Any, right: Any) -> torch.Tensor:
    """A tensor of the type and rank that can hold either value."""
    tensors = [value for value in (left, right) if isinstance(value, torch.Tensor)]
    if not all(isinstance(value, (torch.Tensor, *_NUMBERS)) for value in (left, right)):
        refuse(
            f"{name} is {type(left).__name__} on one path and {type(right).__name__} on the other"
        )
    if len({(tensor.dtype, tensor.ndim) for tensor in tensors}) > 1:
        found = " and ".join(f"{tensor.dtype} of rank {tensor.ndim}" for tensor in tensors)
        refuse(f"{name} must have one type and rank on every path, not {found}")
    with untraced():
        if tensors:
            number = right if tensors[0] is left else left
            if isinstance(number, float) and not tensors[0].is_floating_point():
                refuse(f"{name} is a float on one path and {tensors[0].dtype} on the other")
            return tensors[0]
        if all(isinstance(value, (bool, torch.SymBool)) for value in (left, right)):
            return torch.empty((), dtype=torch.bool)
        whole = isinstance(left, _INTEGERS) and isinstance(right, _INTEGERS)
        return torch.empty((), dtype=torch.int64 if whole else None)


def _as_tensor(
    value: Any, template: torch.Tensor, shape: Sequence[Any] | None = None
) -> torch.Tensor:
    if isinstance(value, torch.Tensor):
        return fresh(value)
    shape = [1] * template.ndim if shape is None else shape
    return torch.full(shape, value, dtype=template.dtype, device=template.device)


def _as_size_if_integer(tensor: torch.Tensor, left: Any, right: Any) -> Any:
    """Turns a result back into a size if it was an integer, so that it can index and reshape."""
    whole = isinstance(left, _INTEGERS) and isinstance(right, _INTEGERS)
    return tensor.item() if whole and tensor.dtype == torch.int64 else tensor


def branch(
    test: Any, then: Block, otherwise: Block, live: Sequence[str] = (), also: Sequence[Block] = ()
) -> Any:
    """An ``if``. Sets the ``live`` variables, and returns what the block taken returns."""
    variables = _Variables(then, otherwise, *also)

    def run(block: Block, copies: dict[str, Any]) -> dict[str, Any]:
        variables.set(copies)
        result = block()
        after = variables.get()
        return {"the result": result, **{name: after[name] for name in live}}

    outcomes = [variables.captures.dry_run(run, block, {}) for block in (then, otherwise)]
    written = variables.written()
    # A variable that one path leaves undefined stays so.
    names = [name for name in outcomes[0] if all(o[name] is not _UNBOUND for o in outcomes)]
    paths = []
    for outcome in outcomes:
        paths.append(tree_flatten([outcome[name] for name in names]))
    labels = []
    for name in names:
        (leaves, structure), (_, other) = (tree_flatten(outcome[name]) for outcome in outcomes)
        label = f"`{name}`" if name in live else name
        if structure != other:
            refuse(f"{label} has another structure in each branch")
        labels += [label] * len(leaves)
    (left, structure), (right, _) = paths
    varying = {
        index: _template(labels[index], *pair)
        for index, pair in enumerate(zip(left, right, strict=True))
        if not _same(*pair)
    }

    def flat(block: Block) -> tuple[torch.Tensor, ...]:
        copies = {name: variables.before[name].clone() for name in written}
        outcome = run(block, copies)
        leaves = tree_flatten([outcome[name] for name in names])[0]
        results = [_as_tensor(leaves[index], template) for index, template in varying.items()]
        return (*results, *map(fresh, copies.values()))

    if varying or written:
        captured = tuple(variables.captures.values)
        graphs = [trace(functools.partial(flat, b), (), captured) for b in (then, otherwise)]
        results = cond_op(_truth(test), *graphs, operands(captured, *graphs))
        for index, result in zip(varying, results, strict=False):
            left[index] = _as_size_if_integer(result, left[index], right[index])
        for name, result in zip(written, results[len(varying) :], strict=True):
            variables.before[name].copy_(result)
    final = dict(zip(names, tree_unflatten(left, structure), strict=True))
    variables.set({name: final.get(name, _UNBOUND) for name in live})
    return final["the result"]


def _repeat(keep_going: Any, step: Block, blocks: Sequence[Block], live: Sequence[str]) -> None:
    """Runs ``step(index)`` for as long as it returns true, if ``keep_going`` is at first."""
    variables = _Variables(*blocks)
    variables.captures.read_sizes(step)
    with untraced():
        counter = torch.empty((), dtype=torch.int64)
    variables.captures.dry_run(step, counter)
    after, written = variables.get(), variables.written()
    before = variables.before
    for name in live:
        made = after[name]
        # The variable is first assigned in the loop and read after it. Assume one iteration runs.
        if (
            before[name] is _UNBOUND
            and torch.is_tensor(made)
            and not has_free_unbacked_symbols(made.shape)
        ):
            before[name] = torch.zeros(made.shape, dtype=made.dtype, device=made.device)
    # Carry unchanged tensors and numbers too, since a later iteration may change them.
    names = [
        name
        for name in live
        if before[name] is not _UNBOUND
        and (
            not _same(before[name], after[name])
            or (isinstance(before[name], (torch.Tensor, *_NUMBERS)) and name not in written)
        )
    ]
    templates = [_template(f"`{name}`", before[name], after[name]) for name in names]
    if both := [name for name in written if name in names]:
        refuse(
            f"the loop both writes to `{both[0]}` in place and assigns it; "
            f"write `{both[0]} = {both[0]} + ...`"
        )

    def body(keep_going: Any, index: Any, *carried: Any) -> tuple[torch.Tensor, ...]:
        values = {
            n: _as_size_if_integer(c.clone(), before[n], after[n])
            for n, c in zip(names, carried, strict=False)
        }
        copies = {n: c.clone() for n, c in zip(written, carried[len(names) :], strict=True)}
        variables.set({**values, **copies})
        again = fresh(_truth(step(index)))
        now = variables.get()
        results = [_as_tensor(now[n], t, t.shape) for n, t in zip(names, templates, strict=True)]
        for name, old, new in zip(names, carried, results, strict=False):
            same = (
                statically_known_true(a == b) for a, b in zip(old.shape, new.shape, strict=True)
            )
            if old.dtype != new.dtype or old.ndim != new.ndim or not all(same):
                refuse(
                    f"`{name}` changes its shape or type between iterations; "
                    "collect pieces with onnxray.simple_loop_for"
                )
        return again, index + 1, *results, *map(fresh, copies.values())

    first = [_as_tensor(before[n], t, t.shape) for n, t in zip(names, templates, strict=True)]
    start = (
        fresh(_truth(keep_going)),
        torch.zeros((), dtype=torch.int64),
        *first,
        *(fresh(before[n]) for n in written),
    )
    with untraced():
        examples = [torch.empty_like(tensor) for tensor in start]
    # Constant flags are now tensors, so more branches run and may capture more values.
    variables.captures.own(t for n, t in zip(names, templates, strict=True) if t is not before[n])
    variables.captures.dry_run(body, *examples)
    captured = tuple(variables.captures.values)
    condition = trace(lambda keep_going, *_: keep_going.clone(), examples, captured)
    graphs = condition, trace(body, examples, captured)
    results = while_loop_op(*graphs, start, operands(captured, *graphs))[2:]
    for name, result in zip(written, results[len(names) :], strict=True):
        before[name].copy_(result)
    variables.set(
        {
            n: _as_size_if_integer(r, before[n], after[n])
            for n, r in zip(names, results, strict=False)
        }
    )


def loop_while(keep_going: Any, test: Block, body: Block, live: Sequence[str]) -> None:
    def step(index: torch.Tensor) -> Any:
        body()
        return test()

    _repeat(keep_going, step, [body, test], live)


class Range:
    """A ``range`` whose bounds export cannot know."""

    def __init__(self, *bounds: Any) -> None:
        numbers = [b.item() if isinstance(b, torch.Tensor) else b for b in bounds]
        self.start, self.stop, self.step = (
            (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
        )
        if not isinstance(self.step, int) or not self.step:
            refuse("the step of a range must be a constant other than 0")


def make_range(sizes: bool, function: Any, *bounds: Any) -> Any:
    traced = function is range and any(is_traced(bound, sizes) for bound in bounds)
    return Range(*bounds) if traced else function(*bounds)


def is_traced_iterable(items: Any, sizes: bool) -> bool:
    if isinstance(items, torch.Tensor):
        return items.ndim > 0 and is_traced(items.shape[0], sizes)
    return isinstance(items, Range)


def loop_for(items: Any, body: Block, live: Sequence[str]) -> None:
    """A ``for`` over a :class:`Range`, or over the rows of a tensor."""
    span = items if isinstance(items, Range) else Range(items.shape[0])
    start, stop, stride = span.start, span.stop, span.step

    def step(index: torch.Tensor) -> Any:
        position = index * stride + start
        if items is span:
            number = position.item()
            if stride > 0 and statically_known_true(start >= 0):
                torch._check(number >= 0)
            body(number)
        else:
            body(items.index_select(0, position.reshape(1)).squeeze(0))
        return position + stride < stop if stride > 0 else position + stride > stop

    _repeat(start < stop if stride > 0 else start > stop, step, [body], live)


def choose(test: Any, then: Block, otherwise: Block, sizes: bool) -> Any:
    """``a if test else b``."""
    if is_traced(test, sizes):
        return branch(test, then, otherwise)
    return then() if test else otherwise()
