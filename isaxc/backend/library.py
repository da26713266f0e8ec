"""The source of `isaxc.kernels`, from which an emitted program gets the definitions that it reaches."""

import ast
import re
import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import takewhile
from pathlib import Path
from symtable import symtable

from isaxc.backend.specialising import specialised

NATIVE_FILES = [
    "features",
    "compiling",
    "chain",
    "random",
    "scores",
    "moves/*",
    "sampling",
    "dynamics",
    "lanes",
    "gibbs",
    "doubles",
    "forward_backward",
    "pseudo",
    "multicanonical",
    "clusters",
    "patches",
    "vectors",
    "replicas",
    "cdcl",
    "cuts",
    "messages",
    "decoding",
    "evidence",
    "backtracking",
    "search",
    "searcher",
    "strategies",
    "multilevel",
    "evolution",
    "portfolio",
]
PROGRAM_IMPORTS = """
import math
import sys
from decimal import Decimal
from functools import cache, partial
from pathlib import Path
"""
# Parsing every kernel would add a third of a second to each run, so only those that a program reaches are parsed.
DOCSTRING = re.compile(r'\A""".*?"""', re.DOTALL)
IMPORT = re.compile(r"^(?:lazy )?(?:import|from) (?!isaxc).*", re.MULTILINE)
TEXT = re.compile(r'(\bf"[^"\n]*")|""".*?"""|#[^\n]*|(["\'])(?:\\.|[^\\\n])*?\2', re.DOTALL)  # the first holds code
ATTRIBUTE = re.compile(r"\.[A-Za-z_]\w*")
DEFINITION = re.compile(r"^((?:@.*\n)*(?:def |class |(?=\w+ = ))(\w+).*\n(?:(?:[ )\]}].*)?\n)*)", re.MULTILINE)


@dataclass(frozen=True)
class _Definition:
    """A function, a constant, one method, or a class without its methods."""

    text: str
    needs: frozenset[str]  # for a method, the attribute that code must read for it to be copied

    @cached_property
    def uses(self) -> set[str]:
        return _used(self.text)


@dataclass(frozen=True)
class Library:
    definitions: dict[str, str]
    imports: dict[str, tuple[str, str]]  # for each name, the module that it comes from (if any) and its spelling
    known: Mapping[str, bool] = field(default_factory=dict)  # the names whose tests are taken out
    _parsed: dict[str, list[_Definition]] = field(default_factory=dict, init=False)

    @cached_property
    def names(self) -> set[str]:
        return {*self.definitions, *self.imports}

    def parts(self, name: str) -> list[_Definition]:
        """A class is followed by its methods."""
        if name not in self._parsed:
            text = specialised(self.definitions[name], self.known) if self.known else self.definitions[name]
            self._parsed[name] = _parts(text)
        return self._parsed[name]

    def reached(self, code: str) -> tuple[dict[str, str], list[str]]:
        """The text of each definition that some code needs, and its import lines.

        Types are not followed, so a class keeps each method whose name is read from any object.
        """
        used, found = set[str](), _used(code)
        while not found <= used:
            used |= found
            kept = {
                name: [part for part in self.parts(name) if part.needs <= used]
                for name in self.definitions
                if name in used and self.parts(name)
            }
            found = set[str]().union(*(part.uses for parts in kept.values() for part in parts))
        texts = {name: "\n\n".join(part.text for part in parts) for name, parts in kept.items()}
        return texts, self._import_lines(used)

    def _import_lines(self, needed: set[str]) -> list[str]:
        wanted = sorted((self.imports[name] for name in needed & self.imports.keys()), key=_import_order)
        sections: tuple[list[str], list[str]] = ([], [])
        for module, spelling in wanted:
            lines = sections[(module or spelling).split(".")[0].split()[0] not in sys.stdlib_module_names]
            start = f"from {module} import " if module else "import "
            if module and lines and lines[-1].startswith(start):
                lines[-1] += f", {spelling}"
            else:
                lines.append(start + spelling)
        return [*sections[0], "", *sections[1]]


KERNELS = Path(__file__).parent.parent / "kernels"


@cache
def library() -> Library:
    """The JAX kernels. It knows the native ones' imports too, since a program may have both."""
    files = sorted(file for file in KERNELS.rglob("*.py") if not file.is_relative_to(KERNELS / "native"))
    found = _library_of([PROGRAM_IMPORTS, *(file.read_text(encoding="utf-8") for file in files)])
    native = _library_of(_native_sources())
    assert not (both := found.definitions.keys() & native.definitions.keys()), f"two kernels are called {both}"
    return Library(found.definitions, found.imports | native.imports)


@cache
def native_library(features: frozenset[str]) -> Library:
    """The native kernels, with only the branches that a model with these features takes."""
    known = {name: name in features for name in _library_of(_native_sources()[:1]).definitions}
    return replace(_library_of(_native_sources()), known=known)


def definitions_reached(program: str, name: str, without: Collection[str]) -> tuple[list[str], list[str]]:
    """What one function of a program needs, but for some definitions: the text of each, and the import lines."""
    whole = _library_of([program])
    kept = {own: text for own, text in whole.definitions.items() if own not in without}
    texts, imports = replace(whole, definitions=kept).reached(name)
    return list(texts.values()), imports


def native_fields(features: frozenset[str]) -> list[str]:
    """Those of the native kernels' `Chain`."""
    nodes = ast.walk(ast.parse(native_library(features).parts("Chain")[0].text))
    return [ast.unparse(node.target) for node in nodes if isinstance(node, ast.AnnAssign)]


@cache
def _native_sources() -> list[str]:
    files = (file for pattern in NATIVE_FILES for file in sorted((KERNELS / "native").glob(f"{pattern}.py")))
    return [file.read_text(encoding="utf-8") for file in files]


def _library_of(sources: Iterable[str]) -> Library:
    found = Library({}, {})
    for source in sources:
        code = DOCSTRING.sub("", source)
        for node in ast.parse("\n".join(IMPORT.findall(code))).body:
            assert isinstance(node, ast.Import | ast.ImportFrom)
            module = getattr(node, "module", "")
            found.imports.update({alias.asname or alias.name: (module, ast.unparse(alias)) for alias in node.names})
        for text, name in DEFINITION.findall(code):
            assert name not in found.definitions, f"two kernels are called {name}"
            found.definitions[name] = text
    return found


@cache
def _parts(text: str) -> list[_Definition]:
    """Of one definition, which may be empty. Only a class is parsed, since that is slow."""
    whole = [_Definition(text.rstrip(), frozenset())] if text.strip() else []
    if not re.match(r"(@.*\n)*class ", text):
        return whole
    (node,), lines = ast.parse(text).body, text.splitlines()
    assert isinstance(node, ast.ClassDef)

    def part(node: ast.stmt, end: int | None, *needs: str) -> _Definition:
        first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
        return _Definition("\n".join(lines[first - 1 : end]), frozenset(needs))

    head = list(takewhile(lambda each: not isinstance(each, ast.FunctionDef), node.body))
    methods = [each for each in node.body if isinstance(each, ast.FunctionDef)]
    # Python itself calls special methods.
    if not head or head + methods != node.body or any(each.name.startswith("__") for each in methods):
        return whole
    return [part(node, head[-1].end_lineno), *(part(each, each.end_lineno, f".{each.name}") for each in methods)]


def _used(code: str) -> set[str]:
    """The global names that some code reads, and its attributes, each with its dot."""
    used = set(ATTRIBUTE.findall(TEXT.sub(r"\1", code)))
    scopes = [symtable(f"if 1:\n{code}" if code[:1] == " " else code, "", "exec")]
    for scope in scopes:
        scopes += scope.get_children()
        used.update(each.get_name() for each in scope.get_symbols() if each.is_referenced() and each.is_global())
    return used


def _import_order(entry: tuple[str, str]) -> tuple[str, bool, str]:
    module, spelling = entry
    return module, not spelling[0].isupper(), spelling
