"""The source of `isaxc.kernels`, from which an emitted program gets the definitions that it reaches."""

import ast
import sys
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

PROGRAM_IMPORTS = """
import sys
from functools import cache, partial
from pathlib import Path
"""


@dataclass(frozen=True)
class _Definition:
    text: str
    node: ast.AST

    @cached_property
    def uses(self) -> set[str]:
        return _names_used(self.node)


@dataclass(frozen=True)
class Library:
    definitions: dict[str, _Definition]
    imports: dict[str, tuple[str, str]]  # for each name, the module that it comes from (if any) and its spelling

    @property
    def names(self) -> set[str]:
        return {*self.definitions, *self.imports}

    def reached(self, code: str) -> tuple[list[str], list[str]]:
        """The definitions that some code needs, and its import lines."""
        needed, waiting = set[str](), _names_used(ast.parse(code))
        while waiting:
            needed |= waiting
            waiting = {
                use for name in waiting & self.definitions.keys() for use in self.definitions[name].uses
            } - needed
        return [name for name in self.definitions if name in needed], self._import_lines(needed)

    def text(self, names: list[str]) -> str:
        return "\n\n\n".join(self.definitions[name].text for name in names)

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


@cache
def library() -> Library:
    found = Library({}, {})
    files = sorted((Path(__file__).parent.parent / "kernels").rglob("*.py"))
    for source in (PROGRAM_IMPORTS, *(file.read_text(encoding="utf-8") for file in files)):
        lines = source.splitlines()
        for node in ast.parse(source).body:
            match node:
                case ast.Import(names) | ast.ImportFrom(_, names):
                    module = getattr(node, "module", "")
                    if not module.startswith("isaxc"):
                        found.imports.update(
                            {alias.asname or alias.name: (module, ast.unparse(alias)) for alias in names}
                        )
                case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Assign([ast.Name(name)]):
                    assert name not in found.definitions, f"two kernels are called {name}"
                    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
                    text = "\n".join(lines[first - 1 : node.end_lineno])
                    found.definitions[name] = _Definition(text, node)
    return found


def _names_used(node: ast.AST) -> set[str]:
    """The global names that some code reads."""
    if isinstance(node, ast.Name):
        return {node.id}
    used = set[str]().union(*map(_names_used, ast.iter_child_nodes(node)))
    if not isinstance(node, ast.FunctionDef):
        return used
    inner = list(ast.walk(node))
    local = {part.arg for part in inner if isinstance(part, ast.arg)}
    return used - local - {part.id for part in inner if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}


def _import_order(entry: tuple[str, str]) -> tuple[str, bool, str]:
    module, spelling = entry
    return module, not spelling[0].isupper(), spelling
