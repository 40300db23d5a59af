"""The conditions on sizes that torch records while it exports, and under which a program holds."""

import ast
import collections
import contextlib
import dataclasses
import functools
import linecache
import math
import os
import traceback
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias
from unittest import mock

import sympy
import torch
from torch.export.graph_signature import InputKind
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP, ShapeEnv
from torch.utils._sympy.printers import PythonPrinter

from . import leaves
from .eager import Call
from .frozen import model_frame
from .leaves import Dimension, Sizes

_TORCH = os.path.dirname(torch.__file__) + os.sep
_LAYERS = os.path.join(_TORCH, "nn", "")
# Python asks these for a plain number or truth value.
_TO_NUMBER = ("guard_int", "guard_float", "int_")
_TO_TRUTH = "__bool__"
_DEEPEST = 12


class Origin(NamedTuple):
    """A guard ``decides`` if it chose a branch or fixed a count. Others are operators' own."""

    frame: traceback.FrameSummary | None = None
    decides: bool = False


Origins: TypeAlias = dict[Any, Origin]


def _is_decision() -> bool:
    frames = [frame for frame, _ in traceback.walk_stack(None)][:_DEEPEST]
    for frame in frames:
        if frame.f_code.co_name in _TO_NUMBER:
            return True
        if frame.f_code.co_name == _TO_TRUTH and frame.f_back:
            caller = frame.f_back.f_code.co_filename
            if caller.startswith(_LAYERS) or not caller.startswith(_TORCH):
                return True
    return False


@contextlib.contextmanager
def recording(origins: Origins) -> Iterator[None]:
    """Notes where each guard comes from."""
    original = ShapeEnv._log_guard

    def log(shapes: Any, prefix: str, guard: Any, *args: Any, **kwargs: Any) -> None:
        original(shapes, prefix, guard, *args, **kwargs)
        origins[guard] = Origin(model_frame(), _is_decision())

    with mock.patch.object(ShapeEnv, "_log_guard", log):
        yield


class _Formula:
    """A sympy expression, as a function of the inputs' sizes."""

    def __init__(self, expression: Any, places: Mapping[Any, Dimension]) -> None:
        self.places = {symbol.name: places[symbol] for symbol in expression.free_symbols}
        self._code = compile(PythonPrinter().doprint(expression), "<guard>", "eval")

    def __call__(self, sizes: Sizes) -> Any:
        values = {name: sizes[place] for name, place in self.places.items()}
        return eval(self._code, dict(SYMPY_INTERP), values)


@dataclasses.dataclass(frozen=True, eq=False)
class Guard:
    expression: Any
    formula: _Formula
    origin: Origin

    @property
    def dimensions(self) -> list[Dimension]:
        return sorted(self.formula.places.values(), key=str)

    @property
    def constants(self) -> list[int]:
        return sorted({abs(int(each)) for each in self.expression.atoms(sympy.Integer)})

    @property
    def is_tie(self) -> bool:
        """Whether an operator needs two dimensions to be equal."""
        plain = isinstance(self.expression, sympy.Eq) and all(
            side.is_Symbol for side in self.expression.args
        )
        return plain and not self.origin.decides

    @property
    def source(self) -> str | None:
        frame = self.origin.frame
        return f"{os.path.basename(frame.filename)}:{frame.lineno}" if frame else None

    @property
    def line(self) -> str:
        return (self.origin.frame.line or "") if self.origin.frame else ""

    @property
    def is_users(self) -> bool:
        """Whether it is a decision in code that is no installed library's."""
        frame = self.origin.frame
        return self.origin.decides and frame is not None and "site-packages" not in frame.filename

    def holds(self, sizes: Sizes) -> bool:
        try:
            return bool(self.formula(sizes))
        except (ArithmeticError, ValueError):
            return False

    def only_refuses(self) -> bool:
        """Whether its other side raises an error: it is an assertion, or an if before a raise."""
        if not (frame := self.origin.frame) or not frame.lineno:
            return False
        tests = map(_refusing_lines, ast.walk(_syntax(frame.filename)))
        return any(frame.lineno in lines for lines in tests)


def _refusing_lines(node: ast.AST) -> range:
    if isinstance(node, ast.Assert) or (
        isinstance(node, ast.If) and isinstance(node.body[-1], ast.Raise)
    ):
        return range(node.lineno, (node.test.end_lineno or node.lineno) + 1)
    return range(0)


@functools.lru_cache(maxsize=8)
def _syntax(filename: str) -> ast.Module:
    try:
        return ast.parse("".join(linecache.getlines(filename)))
    except SyntaxError:
        return ast.Module([], [])


def traced_inputs(program: Any, call: Call) -> dict[leaves.Path, Any]:
    """What export traced in the place of each leaf of the call."""
    nodes = program.graph.find_nodes(op="placeholder")
    specs = zip(nodes, program.graph_signature.input_specs, strict=True)
    values = [node.meta.get("val") for node, spec in specs if spec.kind == InputKind.USER_INPUT]
    return dict(zip(leaves.leaves(call), values, strict=True))


def _elements(node: Any) -> Any:
    """How many numbers a node makes. Attention also makes a score for each pair of positions."""
    if not torch.is_tensor(value := node.meta.get("val")):
        return 0
    count = value.numel()
    if node.target is torch.ops.aten.scaled_dot_product_attention.default:
        count = count + math.prod(value.shape[:-1]) * node.args[1].meta["val"].shape[-2]
    return count.node.expr if isinstance(count, torch.SymInt) else 0


class Guards:
    """Those on the ``dynamic`` dimensions. Translating to ONNX adds some, so make this after."""

    def __init__(
        self, program: Any, call: Call, dynamic: Mapping[Dimension, Any], origins: Origins
    ) -> None:
        traced = traced_inputs(program, call)
        nodes = {at: traced[at[0]].shape[at[1]].node for at in dynamic}
        # Unlike expr, _expr is the dimension's own symbol, also if export has tied it to another.
        self._places = {node._expr: at for at, node in nodes.items() if node._expr.is_Symbol}
        self._shapes: Any = next((node.shape_env for node in nodes.values()), None)
        self._program = program
        self.all: list[Guard] = []
        if self._shapes is None:
            return
        deferred = self._shapes.deferred_runtime_asserts.get(None, [])
        for each in dict.fromkeys(guard.expr for guard in [*self._shapes.guards, *deferred]):
            if (expression := self._of_inputs(each)) is not None:
                formula = _Formula(expression, self._places)
                self.all.append(Guard(expression, formula, origins.get(each, Origin())))

    def move(self, paths: Mapping[leaves.Path, leaves.Path]) -> None:
        """Gives each input another path, for a program that was traced through a wrapper."""
        self._places = {symbol: (paths[at], axis) for symbol, (at, axis) in self._places.items()}
        self.all = [
            dataclasses.replace(each, formula=_Formula(each.expression, self._places))
            for each in self.all
        ]

    def _of_inputs(self, expression: Any) -> Any:
        """The expression in dynamic sizes alone. None if it has none, or depends on values."""
        others = expression.free_symbols - self._places.keys()
        known = self._shapes.backed_var_to_val
        if not others <= known.keys():
            return None
        expression = expression.xreplace({symbol: known[symbol] for symbol in others})
        return expression if expression.free_symbols else None

    @functools.cached_property
    def _counts(self) -> list[tuple[_Formula, int]]:
        calls = (node for node in self._program.graph.nodes if node.op == "call_function")
        counts = collections.Counter(filter(None, map(_elements, calls)))
        known = ((self._of_inputs(count), times) for count, times in counts.items())
        return [(_Formula(x, self._places), times) for x, times in known if x is not None]

    def work(self, sizes: Sizes) -> float:
        """About how many numbers the model computes. Its largest tensor counts for more."""
        total = largest = 0.0
        for count, times in self._counts:
            with contextlib.suppress(ArithmeticError, ValueError):
                total, largest = total + abs(count(sizes)) * times, max(largest, count(sizes))
        return max(total, 8 * largest)

    @property
    def rounds_positions(self) -> bool:
        """Whether the model picks nearest neighbours, which may go wrong at a single size."""
        return any("nearest" in str(node.target) for node in self._program.graph.nodes)

    @property
    def dimensions(self) -> list[Dimension]:
        """Those that stayed dynamic, so that every decision on them is known."""
        return list(self._places.values())

    def reaches(self, guard: Guard, sizes: Sizes) -> bool:
        """Whether the model makes the same decisions up to this guard."""
        earlier = self.all[: self.all.index(guard)]
        return all(each.holds(sizes) for each in earlier if each.is_users)

    def to_blame(self, wrong: Sizes, right: list[Sizes]) -> Guard | None:
        """A decision that is another at the ``wrong`` sizes, and at hardly any ``right`` ones."""
        excuses = {}
        for each in (each for each in self.all if each.origin.decides):
            if not each.holds(wrong):
                excuses[each] = sum(not each.holds(sizes) for sizes in right)
            else:
                # Sizes that took another way here may never have come to the later decisions.
                right = list(filter(each.holds, right))
        likeliest = min(excuses, key=excuses.__getitem__, default=None)
        # Both branches may agree right at the edge.
        return likeliest if likeliest and excuses[likeliest] <= 1 else None
