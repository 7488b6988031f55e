"""Python functions as sandboxed plugins."""

import datetime
import hashlib
import inspect
import os
import re
import subprocess
import tempfile
import typing
from collections.abc import Callable
from pathlib import Path
from types import FunctionType, NoneType, UnionType
from typing import Any, TypeVar

from ._errors import QueryError
from ._job import program
from ._source import Module

F = TypeVar("F", bound=Callable[..., Any])

TYPES: dict[object, str] = {
    bool: "boolean",
    int: "whole",
    float: "float",
    str: "text",
    bytes: "bytes",
    datetime.date: "date",
    datetime.time: "time-of-day",
    datetime.datetime: "time",
    Any: "any",
}

PLUGIN = """
import millrace as _sdk

class Plugin(_sdk.Function):
    name = {name!r}
    parameters = [{parameters}]
    gives = {gives}
    takes_nulls = True

    def call(self, *arguments):
        return None if {null_test} else {name}(*arguments)
"""

registered: dict[str, FunctionType] = {}


def function(definition: F) -> F:
    """Lets queries call a function by its name. It runs in a sandbox, with no files or network.

    Its parameters and its result need type annotations. A null argument makes the result null, unless that
    parameter's type has `| None`. It is built when a query first calls it, and again only if it has changed.
    """
    if not isinstance(definition, FunctionType):
        raise QueryError("only a function that is defined with `def`, and has no other decorator, can be sandboxed")
    plugin_class(definition)
    registered[definition.__name__.lower()] = definition
    return definition


def plugins_for(query: str) -> list[Path]:
    """Those of the functions that a query seems to call."""
    called = {name.lower() for name in re.findall(r"(\w+)\s*\(", query)}
    return [built(definition) for name, definition in registered.items() if name in called]


def without_none(annotation: object) -> object:
    is_union = typing.get_origin(annotation) in (typing.Union, UnionType)
    others = [member for member in typing.get_args(annotation) if member is not NoneType]
    return others[0] if is_union and len(others) == 1 else annotation


def plugin_type(annotation: object, what: str) -> str:
    annotation = without_none(annotation)
    if annotation in TYPES:
        return repr(TYPES[annotation])
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is list:
        return f"_sdk.ArrayType({plugin_type(arguments[0], what)})"
    if origin is dict and arguments[0] is str:
        return f"_sdk.MapType({plugin_type(arguments[1], what)})"
    raise QueryError(
        f"{what} needs one of the types bool, int, float, str, bytes, date, time, datetime, list[…], dict[str, …] or Any"
    )


def plugin_class(definition: FunctionType) -> str:
    name, hints = definition.__name__, typing.get_type_hints(definition)
    parameters = inspect.signature(definition).parameters.values()
    if any(one.kind not in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD) for one in parameters):
        raise QueryError(f"SQL passes arguments by position, so `{name}` can have no `*` among its parameters")
    annotations = [hints.get(one.name) for one in parameters]
    types = [plugin_type(hints.get(one.name), f"the parameter `{one.name}` of `{name}`") for one in parameters]
    required = [f"arguments[{n}] is None" for n, one in enumerate(annotations) if without_none(one) is one]
    gives = plugin_type(hints.get("return"), f"the result of `{name}`")
    return PLUGIN.format(name=name, parameters=", ".join(types), gives=gives, null_test=" or ".join(required) or False)


def built(definition: FunctionType) -> Path:
    module = Module()
    module.define(definition.__name__, definition)
    source = "\n".join([*module.statements, plugin_class(definition)])
    host = program("millrace", "millrace")
    # Another build of the program may have another SDK.
    key = hashlib.sha256(f"{host.stat().st_size} {host.stat().st_mtime_ns} {source}".encode()).hexdigest()
    # The program prunes this folder, by the times at which its files were last used.
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "millrace")
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    plugin = cache / f"{definition.__name__}-{key[:32]}.wasm"
    if plugin.exists():
        plugin.touch()
        return plugin
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        project = Path(folder, "project")
        run([host, "new", project, "--role=function", "--lang=python"], Path(folder))
        (project / "plugin.py").write_text(source, encoding="utf-8")
        arguments = "-d wit -w function-plugin componentize -p . -p glue function -o built.wasm"
        run([program("componentize-py", "componentize-py"), *arguments.split()], project)
        (project / "built.wasm").replace(plugin)
    return plugin


def run(command: list[str | Path], folder: Path) -> None:
    ended = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if ended.returncode != 0:
        raise QueryError(f"the function could not be built:\n{ended.stderr.strip()}")
