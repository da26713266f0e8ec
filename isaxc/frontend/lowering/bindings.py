"""Values that the caller supplies: for parameters, data, externs, and for the sites of a variable."""

import os
import runpy
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np

from isaxc import data
from isaxc.data.cases import Cases
from isaxc.data.spelling import TRUTH, parse_number
from isaxc.diagnostics import ModelError, Source, Span, UsageError, suggestion
from isaxc.frontend.syntax import tree as ast
from isaxc.model.objects import Domain, Ints, Variable
lazy from isaxc.frontend.syntax.parser import parse_expression

AT_RANDOM = -2  # the position of a site that `init` wants drawn at random in every chain

TABLE = ""  # among the names of `examples`, it stands for a table whose header gives the names


class Unbound(ModelError):
    """A name has no value yet. The caller may still bind it."""


@dataclass(frozen=True)
class Typed:
    """A value as typed on the command line. The declaration says how to read it."""

    flag: str
    text: str
    folder: Path = Path()  # that a path in it is relative to

    def expression(self) -> ast.Expr | None:
        """The text as an expression of the language, or None."""
        return parse_expression(Source(self.flag, self.text))


@dataclass(frozen=True)
class Bundled:
    """One of the values in a `--data` file."""

    value: object
    file: str


def named_texts(items: Iterable[str], takes_table: bool) -> list[tuple[str, str]] | None:
    """The two sides of each `NAME=VALUE`, or None unless each has a value and a name of its own."""
    parts = [(TABLE, "=", item) if takes_table and "=" not in item else item.partition("=") for item in items]
    pairs = [(name.strip(), text.strip()) for name, _, text in parts]
    is_valid = all(text and (name or takes_table) for name, text in pairs) and len(dict(pairs)) == len(pairs)
    return pairs if is_valid else None


def unbound(name: ast.Name, example: str, is_learned: bool = False) -> Unbound:
    hint = f"give it a value here, or bind it: `-D {name.text}={example}`" + "; only `fit` needs none" * is_learned
    return Unbound(f"`{name.text}` has no value", name.span, hint)


def expected(
    declaration: str, shape: tuple[int | str, ...], axes: tuple[Domain | None, ...], domain: Domain | None
) -> data.Expected:
    along = tuple(axis.members if axis else None for axis in axes)
    if domain is None:
        return data.Expected(declaration, shape, axis_members=along)
    return data.Expected(declaration, shape, "member", domain.members, along, takes_positions=domain.takes_positions)


def file_of(value: object, folder: Path = Path()) -> tuple[str, Path] | None:
    """A value that is text, and the folder that it is relative to. `folder` is the model's."""
    if isinstance(value, ast.String | Typed):
        return value.text, value.folder if isinstance(value, Typed) else folder
    return (os.fspath(value), Path()) if isinstance(value, str | os.PathLike) else None


def read_value(value: object, wanted: data.Expected, folder: Path = Path()) -> data.Array:
    """Text names a file, unless it is a label."""
    if isinstance(value, data.Array):  # an importer has made it
        return value
    if isinstance(value, Cases):
        return value.array(wanted)
    if isinstance(value, Bundled):
        return data.as_array(value.value, wanted, value.file)
    if _names_file(value, wanted):
        return data.read_array(os.fspath(value), folder, wanted)
    return data.read_graph(value, wanted) or data.as_array(value, wanted)


def _names_file(value: object, wanted: data.Expected) -> TypeGuard[str | os.PathLike[str]]:
    if isinstance(value, str):
        return not (value in wanted.members or parse_number(value) in wanted.members or value.lower() in TRUTH)
    return isinstance(value, os.PathLike)


def literal(node: ast.Expr | list[Any], number: Callable[[ast.Expr], object]) -> object:
    """A nested list as Python's own. `number` evaluates each item that is not a plain number or text."""
    match node:
        case list(items) | ast.ListLiteral(items) | ast.PlainList(items):
            return [item if isinstance(item, float) else literal(item, number) for item in items]
        case ast.Number(value):
            return value
        case ast.Unary("-", ast.Number(value)):
            return -value
        case ast.String(text):
            return text
    return number(node)


def site_positions(variable: Variable, value: object, option: str) -> Ints:
    """For `init` and `observe`: each site's position in the domain, -1 for a missing value, or `AT_RANDOM`."""
    domain, folder = variable.domain, Path()
    if type(value) is str or type(value) is int:  # a query may have hundreds of these, and the general way is slow
        member = parse_number(value) if isinstance(value, str) and not domain.labelled else value
        if member is not None and member in domain.positions:
            return np.full(variable.shape, domain.positions[member])
    if isinstance(value, Typed):
        folder, value = value.folder, _typed_sites(value, domain)
    wanted = expected(f"{option} {variable.name}", variable.shape, variable.axis_domains, domain)
    in_file = _names_file(value, wanted)
    hint = f"its domain is {Domain(domain.members)}"
    if in_file and "." not in str(value) and not os.path.isfile(folder / str(value)):
        if (option, value) == ("init", "random"):
            return np.full(variable.shape, AT_RANDOM)
        hint = (suggestion(str(value), wanted.labels) if domain.labelled else None) or hint
        raise UsageError(f"{option}: `{value}` is not a value of `{variable.name}`", None, hint)
    try:
        return domain.positions_of(read_value(value, wanted, folder).values)
    except ModelError as error:
        if in_file:
            raise
        found = error.diagnostics[0]
        raise UsageError(found.message.removeprefix("the value: "), None, found.hint or hint) from None


def _typed_sites(value: Typed, domain: Domain) -> object:
    """A label, a number or a list as Python's own, and anything else as text."""

    def word(text: str) -> object:
        return None if text == "NA" and text not in domain.positions else text

    if value.text.isascii() and value.text.isdecimal() and not domain.labelled:  # this needs no parser
        return float(value.text)
    match node := None if value.text in domain.positions else value.expression():
        case ast.Unary("+", ast.Number(number)):
            return number
        case ast.ListLiteral() | ast.Number() | ast.String() | ast.Unary("-", ast.Number()):
            return literal(node, lambda item: word(item.span.text))
    return word(value.text)


def extern_function(name: str, value: object, span: Span) -> Callable[..., Any]:
    if isinstance(value, Typed):
        path, _, attribute = value.text.rpartition(":") if not value.text.endswith(".py") else (value.text, "", name)
        if not os.path.isfile(path):
            raise UsageError(
                f"{value.flag}: there is no file `{path or attribute}`", None, f"write `-D {name}=file.py:function`"
            )
        sys.path.append(str(Path(path).resolve().parent))  # a simulator often imports its neighbours
        try:
            namespace = runpy.run_path(path, run_name=Path(path).stem)
        except Exception as error:
            raise ModelError(
                f"loading `{path}` raised {error!r}", span, "run that file with Python to see where"
            ) from error
        if attribute not in namespace:
            raise UsageError(f"{value.flag}: `{path}` defines no `{attribute}`", None, "name one of its functions")
        value = namespace[attribute]
    if not callable(value):
        raise UsageError(
            f"the extern `{name}` needs a function, not {type(value).__name__}", span, "bind a Python function"
        )
    function: Callable[..., Any] = value
    return function
