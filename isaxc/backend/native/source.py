"""The native part of a program: the engine's kernels for one model's features, and the model's own formulas."""

import ast
from collections.abc import Mapping, Sequence, Set
from functools import lru_cache
from textwrap import indent

from isaxc.analysis.native.formulas import NUMBERS, Formula
from isaxc.backend.library import library, native_library
from isaxc.backend.printing.code import Code
from isaxc.backend.printing.names import Inputs, comment
from isaxc.backend.printing.points import PointPrinter
from isaxc.backend.printing.printer import Printer
from isaxc.backend.printing.wrapping import wrap
from isaxc.model.expr import Lookup

FIRST_LINE = "# The loops over single sites, which numba compiles."
LAST_LINE = "# That ends the loops over single sites."


def native_source(
    entries: str,
    features: Set[str],
    formulas: Sequence[Formula],
    inputs: Inputs,
    constants: Mapping[str, int] = frozendict(),
) -> str:
    """Whatever the definitions named in `entries` reach, with the model's own values of some `constants`."""
    own = [_function(f"term_{k}", each, inputs) for k, each in enumerate(formulas, 1)]
    own += [_dispatcher(formulas)] if formulas else []
    return kernel_source(entries, constants, features, own)


def kernel_source(
    entries: str, constants: Mapping[str, int], features: Set[str] = frozenset(), own: Sequence[str] = ()
) -> str:
    texts, _ = native_library(frozenset(features)).reached("\n".join([entries, *own]))
    texts |= {name: f"{name} = {value}" for name, value in constants.items()}
    lines = (
        part
        for line in "\n\n\n".join([FIRST_LINE, *texts.values(), *own, LAST_LINE]).split("\n")
        for part in wrap(line)
    )
    return "\n".join(lines)


@lru_cache(maxsize=32)
def native_module(program: str) -> str:
    """That part of a program, as a module of its own. Models with the same features have the same one."""
    text = program.partition(f"\n{FIRST_LINE}\n")[2].partition(f"\n{LAST_LINE}\n")[0]
    return text and "\n".join([*library().reached(text)[1], text])


def _function(name: str, formula: Formula, inputs: Inputs) -> str:
    printer = PointPrinter(Printer(inputs), {})
    printer.known[NUMBERS] = Code("numbers")
    parameters = [printer.argument(axis, axis.name) for axis in (*formula.indices, *formula.slots)]
    parameters += [
        printer.argument(each, each.array.name, "float") for each in formula.sums if isinstance(each, Lookup)
    ]
    returned = f"return {printer.print(formula.body).cast('float').text}"
    scalar = (ast.unparse(_Scalars().visit(ast.parse(line))) for line in [*printer.lines, returned])
    lines = [comment(formula.span), *scalar]
    return f"@inlined\ndef {name}({', '.join(['numbers', *parameters])}):\n" + indent("\n".join(lines), "    ")


def _dispatcher(formulas: Sequence[Formula]) -> str:
    lines = ["arguments, at = chain.arguments, chain.argument_starts[term]"] * any(
        each.indices or each.slots or each.sums for each in formulas
    )
    for kind, each in enumerate(formulas):
        forms = (
            ["{}"] * len(each.indices) + ["chain.values[{}]"] * len(each.slots) + ["chain.entries[{}]"] * len(each.sums)
        )
        given = (form.format(f"arguments[at{f' + {k}' * (k > 0)}]") for k, form in enumerate(forms))
        call = f"return term_{kind + 1}({', '.join(['chain.numbers', *given])})"
        lines += [f"if chain.kinds[term] == {kind}:", f"    {call}"] if each is not formulas[-1] else [call]
    return "@inlined\ndef formula(chain, term):\n" + indent("\n".join(lines), "    ")


class _Scalars(ast.NodeTransformer):
    """What the printer writes for arrays, as plain Python writes it for numbers."""

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Name({"jnp": "np", "lax": "math"}.get(node.id, node.id))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        return ast.UnaryOp(ast.Not() if isinstance(node.op, ast.Invert) else node.op, self.visit(node.operand))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Call(ast.Attribute(value, "astype"), [kind]):
                return ast.Call(ast.Name("np.float64") if ast.unparse(kind) == "float" else kind, [value])
            case ast.Call(ast.Attribute(_, "where"), [condition, then, otherwise]):
                return ast.IfExp(condition, then, otherwise)
            case ast.Call(ast.Attribute(_, "isclose"), [left, right], [_, slack]):
                sides = (ast.unparse(side) for side in (left, right))
                return ast.parse(
                    "({0}) == ({1}) or abs(({0}) - ({1})) <= {2}".format(*sides, ast.unparse(slack.value)), mode="eval"
                ).body
        return node
