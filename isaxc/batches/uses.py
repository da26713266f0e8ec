"""Whether the lowered model still reads an example's data, or has already consumed its values."""

from collections.abc import Collection, Iterator, Sequence

from isaxc.frontend.syntax import tree as ast

SYMBOLIC = ast.Term | ast.Along | ast.Hyperedge | ast.Coupling | ast.Let | ast.Report


def is_consumed(statements: Sequence[ast.Statement], name: str, is_structure: bool) -> bool:
    """Whether data, or a `let` of it, sets a default, a size, a range, an edge list, an automaton or an observation."""
    names = {name}
    arrays = {node.name.text for node in statements if isinstance(node, ast.Data)}
    for node in statements:
        if names.isdisjoint(ast.names_in(node)) or (isinstance(node, ast.Data | ast.Param) and node.name.text == name):
            continue
        if not isinstance(node, SYMBOLIC):
            return True
        if is_structure and any(not names.isdisjoint(ast.names_in(part)) for part in _evaluated(node, arrays)):
            return True
        names |= {node.name.text} if isinstance(node, ast.Let) else set()
    return False


def _evaluated(node: ast.Node, arrays: Collection[str]) -> Iterator[ast.Node]:
    """The parts of a statement whose values may shape it."""
    match node:
        case ast.Binder() | ast.Slice():
            yield node
        case ast.Coupling(graph=graph):
            yield graph
        case ast.Subscript(name, subscripts):
            yield from (at for at in subscripts if name.text not in arrays or not isinstance(at, ast.Subscript))
    for child in ast.children(node):
        yield from _evaluated(child, arrays)


def uses_sizes(statements: Sequence[ast.Statement], sizes: Collection[str]) -> bool:
    """Whether a size is anything more than an axis of declarations, so that each length needs checking."""

    def read(node: ast.Statement) -> set[str]:
        own = (getattr(node, "name", None), *(node.axes if isinstance(node, ast.Data | ast.Variable) else ()))
        parts = (part for part in ast.children(node) if not (isinstance(part, ast.Name) and part in own))
        return set[str]().union(*map(ast.names_in, parts))

    return any(not read(node).isdisjoint(sizes) for node in statements)
