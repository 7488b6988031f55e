"""A function's source, with all that it needs to run in a sandbox, where it can see nothing of this process."""

import ast
import datetime
import decimal
import inspect
import math
import re
import symtable
import sys
import textwrap
from collections.abc import Iterator
from types import FunctionType, ModuleType

from ._errors import QueryError


class Module:
    """The statements of a module that defines some functions."""

    def __init__(self) -> None:
        self.statements = [
            "from __future__ import annotations",
            "import datetime as _datetime, decimal as _decimal, re as _re",
        ]
        self.values: dict[str, object] = {}

    def define(self, name: str, value: object) -> None:
        if name in self.values:
            if self.values[name] is not value:
                raise QueryError(
                    f"`{name}` stands for two things in the functions that are to be sandboxed; rename one"
                )
            return
        self.values[name] = value
        home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None) or ""
        is_standard = home.partition(".")[0] in sys.stdlib_module_names
        own_name = getattr(value, "__name__", "")
        if isinstance(value, ModuleType) and is_standard:
            self.statements.append(f"import {home} as {name}")
        elif is_standard and getattr(sys.modules.get(home), own_name, None) is value:
            self.statements.append(f"from {home} import {own_name} as {name}")
        elif isinstance(value, FunctionType):
            self.define_function(name, value)
        else:
            self.statements.append(f"{name} = {literal(name, value)}")

    def define_function(self, name: str, function: FunctionType) -> None:
        try:
            [definition] = ast.parse(textwrap.dedent(inspect.getsource(function))).body
        except (OSError, SyntaxError) as error:
            raise QueryError(f"the source of `{name}` cannot be read; define it in a file or a notebook") from error
        if not isinstance(definition, ast.FunctionDef) or hasattr(function, "__wrapped__"):
            raise QueryError(f"`{name}` cannot be sandboxed; define it with `def`, and no other decorator")
        definition.name, definition.decorator_list = name, []
        definition.args.defaults = [expression(name, value) for value in function.__defaults__ or ()]
        given = function.__kwdefaults__ or {}
        keywords = definition.args.kwonlyargs
        definition.args.kw_defaults = [
            expression(name, given[one.arg]) if one.arg in given else None for one in keywords
        ]
        source = ast.unparse(definition)
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        scope = function.__globals__ | {free: cell.cell_contents for free, cell in cells}
        used = set(global_names(symtable.symtable(f"{self.statements[0]}\n{source}", name, "exec")))
        for other in sorted(used & scope.keys() - {name}):
            self.define(other, scope[other])
        self.statements += [f"__import__({name!r})" for name in sorted(set(submodules(definition, scope)))]
        self.statements.append(source)


def submodules(definition: ast.AST, scope: dict[str, object]) -> Iterator[str]:
    """Such as `urllib.parse`, which importing `urllib` does not bring."""
    for node in ast.walk(definition):
        if isinstance(node, ast.Attribute):
            first, _, rest = ast.unparse(node).partition(".")
            package = scope.get(first)
            if isinstance(package, ModuleType) and (name := f"{package.__name__}.{rest}") in sys.modules:
                yield name


def global_names(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in table.get_symbols() if symbol.is_global() and symbol.is_referenced())
    for inner in table.get_children():
        yield from global_names(inner)


def expression(name: str, value: object) -> ast.expr:
    return ast.parse(literal(name, value), mode="eval").body


def literal(name: str, value: object) -> str:
    """An expression that gives the same value."""
    kind = type(value)
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if value is None or kind in (bool, int, float, str, bytes):
        return repr(value)
    if kind in (decimal.Decimal, datetime.date, datetime.timedelta):
        return f"_decimal.{value!r}" if kind is decimal.Decimal else f"_{value!r}"
    if isinstance(value, datetime.datetime | datetime.time) and kind.__module__ == "datetime":
        return f"_datetime.{kind.__name__}.fromisoformat({value.isoformat()!r})"
    if isinstance(value, re.Pattern):
        return f"_re.compile({value.pattern!r}, {value.flags})"
    if isinstance(value, dict) and kind is dict:
        return "{" + ", ".join(f"{literal(name, key)}: {literal(name, item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple | set | frozenset) and kind.__module__ == "builtins":
        items = [literal(name, item) for item in value]
        # A set's order differs from run to run, and the text is the key of the cache.
        return f"{kind.__name__}([{', '.join(items if isinstance(value, list | tuple) else sorted(items))}])"
    raise QueryError(
        f"`{name}` is or holds a {kind.__name__}, which cannot be taken into the sandbox. A function may use the standard "
        "library, plain values and other functions; for more, start a project with `millrace new --lang python`"
    )
