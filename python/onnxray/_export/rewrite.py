"""Swapping functions for versions whose data-dependent control flow can be exported."""

import ast
import contextlib
import inspect
import itertools
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from .._native import Error
from .rewrite_syntax import rewritten


def _definition(function: types.FunctionType) -> ast.FunctionDef:
    try:
        lines, first = inspect.getsourcelines(function.__code__)
    except OSError:
        raise Error(
            f"cannot rewrite {function.__qualname__}: its source is not available"
        ) from None
    # Dedenting would change multi-line strings.
    wrapper = ["if 1:\n"] if lines[0][0].isspace() else []
    try:
        node: ast.AST = ast.parse("".join(wrapper + lines)).body[0]
    except SyntaxError:  # a lambda within a longer statement
        node = ast.Pass()
    node = node.body[0] if isinstance(node, ast.If) else node
    code = function.__code__
    if not isinstance(node, ast.FunctionDef) or node.name != code.co_name:
        raise Error(f"cannot rewrite {function.__qualname__}: it is not written with `def`")
    return ast.increment_lineno(node, first - 1 - len(wrapper))


def _compile(definition: ast.FunctionDef, original: types.CodeType) -> types.CodeType:
    """Code that has the original's free variables, private names, file and line numbers."""
    scopes = original.co_qualname.split(".")
    owners = [s for s, after in itertools.pairwise(scopes) if "<locals>" not in (s, after)]
    # Leading underscores do not count when private names are mangled.
    owner = "____" + (owners[-1] if owners else "")
    free = ", ".join(name for name in original.co_freevars if name != "__class__")
    module: Any = ast.parse(f"def scope({free}):\n class {owner}: pass")
    module.body[0].body[0].body = [definition]
    code = compile(
        ast.fix_missing_locations(module), original.co_filename, "exec", dont_inherit=True
    )
    for name in ("scope", owner, definition.name):
        code = next(c for c in code.co_consts if inspect.iscode(c) and c.co_name == name)
    if code.co_freevars != original.co_freevars:
        raise Error(
            f"cannot rewrite {original.co_qualname}: its source changed since it was imported"
        )
    return code.replace(co_qualname=original.co_qualname)


def _is_from(kind: type, *packages: str) -> bool:
    return kind.__module__.partition(".")[0] in packages


def _functions(target: Any) -> Iterator[tuple[Any, bool, bool]]:
    """Each function, whether the user named it, and whether to rewrite conditions on sizes."""
    if isinstance(target, torch.nn.Module):
        kinds = dict.fromkeys(kind for module in target.modules() for kind in type(module).__mro__)
        for kind in kinds:
            if _is_from(kind, "transformers", "diffusers"):
                # Their conditions on sizes are written for export to decide.
                yield vars(kind).get("forward"), False, False
            elif issubclass(kind, torch.nn.Module) and not _is_from(kind, "torch"):
                for name, member in vars(kind).items():
                    if not name.startswith("__"):
                        yield member, False, True
    elif isinstance(target, tuple) and len(target) == 2 and isinstance(target[1], str):
        if not hasattr(*target):
            raise Error(f"cannot rewrite {target[1]}: {target[0]!r} has no such method")
        yield getattr(*target), True, True
    elif isinstance(target, (list, tuple)):
        for each in target:
            yield from _functions(each)
    elif target is not None:
        yield getattr(target, "forward", target), True, True


def _dump(folder: Path, function: types.FunctionType, source: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    name = f"{function.__module__}.{function.__qualname__}".replace("<locals>.", "")
    # Windows allows no <lambda> in a file's name.
    name = name.replace("<", "").replace(">", "")
    partial = folder / f"{name}.partial"
    partial.write_text(source + "\n", encoding="utf-8")
    partial.replace(folder / f"{name}.py")


@contextlib.contextmanager
def torch_export_rewrite(
    rewrite: Any = None, dump_rewriting: str | None = None, verbose: int = 0
) -> Iterator[None]:
    """Inside, an ``if``, ``for`` or ``while`` that depends on data exports as an If or a Loop.

    ``rewrite`` is a model, or a list of models, functions, methods and ``(class, name)`` pairs.
    Conditions that are plain Python stay so, and so does every eager call. ``dump_rewriting`` is a
    folder for the new source, which ``verbose=2`` prints.
    """
    originals: dict[types.FunctionType, types.CodeType] = {}
    try:
        for member, named, sizes in _functions(rewrite):
            function = inspect.unwrap(getattr(member, "__func__", member))
            try:
                if not inspect.isfunction(function):
                    raise Error(f"cannot rewrite {member!r}: it is not a Python function")
                definition = rewritten(_definition(function), sizes)
            except Error:
                if named:
                    raise
                continue
            if definition is None or function in originals:
                continue
            # Replacing the code reaches every decorator and alias that holds the function.
            originals[function] = function.__code__
            function.__code__ = _compile(definition, function.__code__)
            if verbose:
                source = f"\n{ast.unparse(definition)}" if verbose > 1 else ""
                print(f"rewrote {function.__qualname__}{source}", file=sys.stderr)
            if dump_rewriting:
                _dump(Path(dump_rewriting), function, ast.unparse(definition))
        yield
    finally:
        for function, code in originals.items():
            function.__code__ = code
