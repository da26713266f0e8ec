"""Source with its tests of known names taken out, so that a program has only the branches that its model takes."""

import ast
from collections.abc import Mapping
from itertools import dropwhile


def specialised(source: str, known: Mapping[str, bool]) -> str:
    """An `if` may test known names alone, or as the first parts of an `and`."""
    editor = _Editor(list(source.splitlines()), known)
    editor.block(ast.parse(source).body)
    return "\n".join(line for line in editor.lines if line is not None)


class _Editor:
    def __init__(self, lines: list[str | None], known: Mapping[str, bool]) -> None:
        self.lines, self.known = lines, known

    def block(self, body: list[ast.stmt]) -> list[ast.stmt]:
        """The statements that are left."""
        left: list[ast.stmt] = []
        for node in body:
            if left and isinstance(left[-1], ast.Return | ast.Continue):
                self.keep_only(node, [])
            else:
                left += self.statement(node)
        return left

    def statement(self, node: ast.stmt) -> list[ast.stmt]:
        if isinstance(node, ast.If):
            parts = (
                node.test.values
                if isinstance(node.test, ast.BoolOp) and isinstance(node.test.op, ast.And)
                else [node.test]
            )
            unknown = list(dropwhile(self.value, parts))
            is_false = bool(unknown) and self.value(unknown[0]) is False
            if is_false or not unknown:
                taken = node.orelse if is_false else node.body
                left = self.block(taken)
                self.keep_only(node, taken)
                return left
            if len(unknown) < len(parts):
                test = ast.unparse(ast.BoolOp(ast.And(), unknown) if len(unknown) > 1 else unknown[0])
                self.lines[node.lineno - 1] = f"{' ' * node.col_offset}if {test}:"
        self.block(getattr(node, "orelse", []))
        if hasattr(node, "body") and not self.block(node.body):
            self.keep_only(node, [])
            return []
        return [node]

    def value(self, test: ast.expr) -> bool | None:
        match test:
            case ast.Name(name):
                return self.known.get(name)
            case ast.UnaryOp(ast.Not(), inner) if (value := self.value(inner)) is not None:
                return not value
            case ast.BoolOp(operator, parts) if None not in (values := list(map(self.value, parts))):
                return all(values) if isinstance(operator, ast.And) else any(values)
        return None

    def keep_only(self, node: ast.stmt, inner: list[ast.stmt]) -> None:
        """Those move out by one level."""
        kept = range(self.first_line(inner[0]), inner[-1].end_lineno or 0) if inner else range(0)
        for k in range(node.lineno - 1 if inner else self.first_line(node), node.end_lineno or 0):
            line = self.lines[k]
            self.lines[k] = line[4:] if line is not None and k in kept else None

    def first_line(self, node: ast.stmt) -> int:
        """With the comment above it."""
        first = node.lineno - 1
        while (self.lines[first - 1] or "").lstrip().startswith("#"):
            first -= 1
        return first
