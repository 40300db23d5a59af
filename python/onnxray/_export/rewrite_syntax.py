"""Gives each ``if``, ``for`` and ``while`` a second form, taken when export cannot decide it."""

import ast
import copy
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_LOOPS = (ast.For, ast.While)
_RUNTIME = "_onnxray"
Statements = list[ast.stmt]


def _walk(nodes: Iterable[ast.AST], closed: tuple[type, ...] = _SCOPES) -> Iterator[Any]:
    for node in nodes:
        yield node
        if not isinstance(node, closed):
            yield from _walk(ast.iter_child_nodes(node), closed)


def _has(nodes: Iterable[ast.AST], *kinds: type) -> bool:
    return any(isinstance(node, kinds) for node in _walk(nodes))


def _jumps(block: Statements) -> bool:
    return any(isinstance(n, (ast.Break, ast.Continue)) for n in _walk(block, _SCOPES + _LOOPS))


def _assigned(nodes: Iterable[ast.AST]) -> set[str]:
    found = _walk(nodes, _SCOPES + _COMPREHENSIONS)
    return {n.id for n in found if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Load)}


def _read(nodes: Iterable[ast.AST]) -> set[str]:
    found = list(_walk(nodes, ()))
    names: list[Any] = [n for n in found if not isinstance(getattr(n, "ctx", None), ast.Store)]
    names += [n.target for n in found if isinstance(n, ast.AugAssign)]
    return {name.id for name in names if isinstance(name, ast.Name)}


def _live(block: Statements, after: set[str]) -> set[str]:
    """The variables whose values before ``block`` may be read, in it or ``after`` it."""
    for statement in reversed(block):
        if isinstance(statement, ast.Assign):
            after = after - _assigned(statement.targets)
        after = after | _read([statement])
    return after


def _fill(template: str, place: ast.AST, **parts: Any) -> Any:
    """The statements of ``template``, at the line of ``place``, with ``parts`` for its names."""

    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> Any:
            return copy.deepcopy(parts.get(node.id, node))

        def visit_Expr(self, node: ast.Expr) -> Any:
            part = parts.get(getattr(node.value, "id", ""))
            return self.generic_visit(node) if part is None else part or ast.Pass()

    tree = ast.parse(template)
    for node in ast.walk(tree):
        ast.copy_location(node, place)
        if hasattr(node, "lineno"):
            node.end_lineno, node.end_col_offset = node.lineno, node.col_offset  # type: ignore[attr-defined]
    return Filler().visit(tree).body


class _Expressions(ast.NodeTransformer):
    """Rewrites conditions, and what would not survive being moved into a nested function."""

    def __init__(self, function: ast.FunctionDef, sizes: bool) -> None:
        self.sizes = sizes
        self.arguments = [*function.args.posonlyargs, *function.args.args]

    def visit(self, node: ast.AST) -> Any:
        return node if isinstance(node, _SCOPES) else super().visit(node)

    def _expression(self, template: str, place: ast.AST, **parts: Any) -> Any:
        return _fill(f"_ = {template}", place, **parts)[0].value

    def _condition(self, test: Any) -> Any:
        if _has([test], ast.NamedExpr):
            return test
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            operand = self._condition(test.operand)
            return self._expression(f"{_RUNTIME}.negate(A, {self.sizes})", test, A=operand)
        if isinstance(test, ast.Compare) and len(test.ops) > 1:
            terms = [test.left, *test.comparators]
            # Splitting a chained comparison evaluates its middle term twice, so that must be a
            # name.
            if all(isinstance(term, ast.Name) for term in terms[1:-1]):
                links = zip(terms, test.ops, terms[1:], strict=False)
                pairs: Any = [
                    ast.copy_location(ast.Compare(a, [op], [b]), test) for a, op, b in links
                ]
                test = ast.copy_location(ast.BoolOp(ast.And(), pairs), test)
        if isinstance(test, ast.BoolOp):
            parts = {f"A{i}": self._condition(value) for i, value in enumerate(test.values)}
            operands = ", ".join(f"lambda: {name}" for name in parts)
            call = f"{_RUNTIME}.combine({isinstance(test.op, ast.And)}, {self.sizes}, {operands})"
            return self._expression(call, test, **parts)
        return test

    def visit_If(self, node: Any) -> Any:
        self.generic_visit(node)
        node.test = self._condition(node.test)
        return node

    visit_While = visit_If  # noqa: N815

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        self.generic_visit(node)
        if _has([node], ast.NamedExpr):
            return node
        call = f"{_RUNTIME}.choose(TEST, lambda: A, lambda: B, {self.sizes})"
        test = self._condition(node.test)
        return self._expression(call, node, TEST=test, A=node.body, B=node.orelse)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        plain = ast.Assign([node.target], node.value) if node.value else ast.Pass()
        return self.generic_visit(ast.copy_location(plain, node))

    def visit_Call(self, node: ast.Call) -> Any:
        if getattr(node.func, "id", "") == "super" and not node.args and self.arguments:
            return self._expression(f"super(__class__, {self.arguments[0].arg})", node)
        return self.generic_visit(node)


class _Statements:
    def __init__(self, function: ast.FunctionDef, sizes: bool) -> None:
        self.sizes = sizes
        self.numbers = itertools.count()
        nodes = list(_walk(function.body))
        self.globals = {name for n in nodes if isinstance(n, ast.Global) for name in n.names}
        # A nested function may read a variable at any later time.
        self.escaping = _read(n for n in nodes if isinstance(n, _SCOPES))
        self.escaping |= {name for n in nodes if isinstance(n, ast.Nonlocal) for name in n.names}

    def block(self, block: Statements, after: set[str], rest: Statements | None) -> Statements:
        """Rewrites a block.

        ``after`` has the variables that are read later. ``rest`` has the statements from the
        block's end to the function's, and is None inside a loop or a with.
        """
        result: Statements = []
        for index, statement in enumerate(block):
            following = block[index + 1 :]
            live = _live(following, after)
            if isinstance(statement, ast.If):
                result += self._if(statement, live, None if rest is None else following + rest)
            elif isinstance(statement, _LOOPS):
                result += self._loop(statement, live)
            else:
                result.append(self._other(statement, live))
            if isinstance(statement, (ast.Return, ast.Raise)):
                break
        return result

    def _other(self, statement: Any, live: set[str]) -> Any:
        if isinstance(statement, _SCOPES):
            return statement
        statement = copy.copy(statement)
        live = live if isinstance(statement, ast.With) else live | _read([statement])
        for field in ("body", "orelse", "finalbody"):
            if getattr(statement, field, None):
                setattr(statement, field, self.block(getattr(statement, field), live, None))
        return statement

    def _closure(
        self, name: str, argument: str, names: set[str], body: Statements, place: ast.AST
    ) -> Any:
        declaration = f"nonlocal {', '.join(sorted(names))}" if names else "pass"
        return _fill(f"def {name}({argument}):\n {declaration}\n BODY", place, BODY=body)

    def _obstacle(self, block: Statements, can_return: bool) -> str | None:
        if _jumps(block):
            return "break and continue cannot depend on data"
        if _has(block, ast.Return) and not can_return:
            return "a return inside a loop, a with or a try cannot depend on data"
        if _assigned(block) & self.globals or _has(block, ast.Global, ast.Nonlocal):
            return "the block assigns a variable of another scope"
        if any(isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store) for n in _walk(block)):
            return "the block assigns an attribute; assign a local variable instead"
        return None

    def _if(self, node: ast.If, live: set[str], rest: Statements | None) -> Any:
        name = f"{_RUNTIME}_{next(self.numbers)}"
        arms = [node.body, node.orelse]
        plain = [self.block(arm, live, rest) for arm in arms]
        raising = [bool(arm) and isinstance(arm[-1], ast.Raise) for arm in arms]
        returns = _has([node], ast.Return)
        if returns and rest is not None:
            arms = [arm + rest for arm in arms]
        if any(raising) and not _has(
            arms[raising.index(True)][: len(node.body if raising[0] else node.orelse)], ast.Return
        ):
            # ONNX cannot raise, so the exported model takes its input to be valid.
            traced = self.block(node.orelse if raising[0] else node.body, live, rest)
        elif obstacle := self._obstacle(arms[0] + arms[1], rest is not None):
            traced = _fill(f"{_RUNTIME}.refuse({obstacle!r})", node)
        else:
            names = _assigned(arms[0] + arms[1])
            kept = set() if returns else names & (live | self.escaping)
            traced = []
            for suffix, arm in zip(("then", "else"), arms, strict=True):
                body = self.block(arm, kept, [] if returns else None)
                traced += self._closure(f"{name}_{suffix}", "", names, body, node)
            call = f"{_RUNTIME}.branch({name}, {name}_then, {name}_else, {sorted(kept)})"
            traced += _fill(f"return {call}" if returns else call, node)
        template = (
            f"{name} = TEST\nif {_RUNTIME}.is_traced({name}, {self.sizes}):\n TRACED\n"
            f"elif {name}:\n THEN\nelse:\n ELSE"
        )
        return _fill(template, node, TEST=node.test, TRACED=traced, THEN=plain[0], ELSE=plain[1])

    def _loop(self, node: ast.For | ast.While, after: set[str]) -> Any:
        name = f"{_RUNTIME}_{next(self.numbers)}"
        is_for = isinstance(node, ast.For)
        head = (
            _fill(f"TARGET = {name}_item", node, TARGET=node.target)
            if isinstance(node, ast.For)
            else []
        )
        after = _live(node.orelse, after) | after
        live = (
            after
            | _live(head + node.body, set())
            | (set() if isinstance(node, ast.For) else _read([node.test]))
        )
        plain = copy.copy(node)
        plain.body, plain.orelse = (
            self.block(node.body, live, None),
            self.block(node.orelse, after, None),
        )
        if (
            self._obstacle(node.body, False)
            or node.orelse
            or (not is_for and _has([node], ast.NamedExpr))
        ):
            # Left to export, which unrolls it or says why it cannot.
            return [plain]
        names = _assigned(head + node.body)
        kept = sorted(names & (live | self.escaping))
        body = head + self.block(node.body, live, None)
        parameter = f"{name}_item" if is_for else ""
        closure = self._closure(f"{name}_body", parameter, names, body, node)
        if isinstance(node, ast.While):
            template = (
                f"while not {_RUNTIME}.is_traced({name} := TEST, {self.sizes}) and {name}:\n BODY\n"
                f"if {_RUNTIME}.is_traced({name}, {self.sizes}):\n CLOSURE\n"
                f" {_RUNTIME}.loop_while({name}, lambda: TEST, {name}_body, {kept})"
            )
            return _fill(template, node, TEST=node.test, BODY=plain.body, CLOSURE=closure)
        items = copy.deepcopy(node.iter)
        if isinstance(items, ast.Call) and getattr(items.func, "id", "") == "range":
            call = _fill(f"_ = {_RUNTIME}.make_range({self.sizes}, range)", items)[0].value
            call.args += items.args
            items = call
        template = (
            f"{name} = ITEMS\nif {_RUNTIME}.is_traced_iterable({name}, {self.sizes}):\n CLOSURE\n"
            f" {_RUNTIME}.loop_for({name}, {name}_body, {kept})\n"
            f"else:\n for TARGET in {name}:\n  BODY"
        )
        return _fill(
            template, node, ITEMS=items, CLOSURE=closure, TARGET=node.target, BODY=plain.body
        )


def rewritten(function: ast.FunctionDef, sizes: bool) -> ast.FunctionDef | None:
    """The function's new definition, or None if it has no control flow that could need one."""
    is_generator = _has(function.body, ast.Yield, ast.YieldFrom)
    if is_generator or not _has(function.body, ast.If, ast.IfExp, *_LOOPS):
        return None
    statements, expressions = _Statements(function, sizes), _Expressions(function, sizes)
    body = statements.block([expressions.visit(node) for node in function.body], set(), [])
    function.body = _fill(f"from {__package__} import control_flow as {_RUNTIME}", function) + body
    function.decorator_list = []
    return ast.fix_missing_locations(function)
