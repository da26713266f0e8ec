"""The printer of a single term, as a sampler evaluates it."""

from collections.abc import Sequence
from typing import Literal

from isaxc.backend.printing.code import Code
from isaxc.backend.printing.names import quoted
from isaxc.backend.printing.printer import Printer
from isaxc.model.expr import Aggregate, Derived, Expr, Index, Lookup, Op, Site
from isaxc.model.objects import Input


class PointPrinter(Printer):
    """Prints one term, for indices and sites that arrive as arrays. Its fixed arrays come from `prepare`."""

    def __init__(self, prepare: Printer, tables: dict[str, str]) -> None:
        super().__init__(prepare.inputs)
        self.source, self.prepare, self.tables = "tables", prepare, tables
        self.slots: dict[Site, Index] = {}  # the arguments that hold the sites' positions

    def argument(self, thing: object, wish: str, kind: Literal["int", "float"] = "int") -> str:
        self.known[thing] = Code(self.identifiers.of(thing, wish), kind=kind)
        return self.known[thing].text

    def array(self, array: Input | Derived) -> Code:
        if isinstance(array, Derived) and array not in self.known:
            key = self.inputs.unique(array, array.name)
            self.tables.setdefault(key, self.prepare.array(array).text)
            self._load(array, array.name, Code(f"tables[{quoted(key)}]"))
        return super().array(array)

    def _code(self, expr: Expr) -> Code:
        if isinstance(expr, Aggregate):
            axes = self.prepare.arranged(sorted(expr.free, key=lambda axis: axis.name))
            return self.code(Lookup(Derived("reduced", axes, expr), axes))
        match expr:
            case Op("==" | "!=" as name, (Site() as a, Site() as b)) if a.variable.domain is b.variable.domain:
                if a in self.slots and b in self.slots:
                    expr = Op(name, (self.slots[a], self.slots[b]))
        return super()._code(expr)

    def _sliced(
        self, array: Code, subscripts: Sequence[Expr], shape: Sequence[int], periodic: Sequence[bool] | None
    ) -> Code | None:
        return None if subscripts else array
