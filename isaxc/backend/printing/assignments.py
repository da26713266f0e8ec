"""The printer of what is worked out for whole assignments, again and again."""

from isaxc.backend.printing.code import Code
from isaxc.backend.printing.printer import Printer
from isaxc.model.algebra import with_slots
from isaxc.model.evaluate import tabulate_fully
from isaxc.model.expr import Expr, Lookup, Op, Position, Site, inputs_of, volume, walk

LARGEST_WAVE_TABLE = 2**17


class AssignmentPrinter(Printer):
    """XLA takes sines and cosines one at a time, so those of a few sites' values come from a table."""

    def _code(self, expr: Expr) -> Code:
        if isinstance(expr, Op) and expr.name in ("sin", "cos") and expr.random and self._is_settled(expr):
            (fixed,), slots = with_slots(expr)
            if fixed.free == set(slots.values()) and volume(fixed.free) <= LARGEST_WAVE_TABLE:
                table = self.inputs.made(fixed, f"{expr.name}_table", tabulate_fully(fixed, list(slots.values())))
                positions = (Position(site, tuple(site.variable.domain.numbers.tolist())) for site in slots)
                return self.code(Lookup(table, tuple(positions)))
        return super()._code(expr)

    def _is_settled(self, expr: Expr) -> bool:
        """Whether it is only arithmetic on sites, and on inputs that no caller can change."""
        is_plain = all(isinstance(part, Op | Site | Lookup | Position) for part in walk(expr) if part.random)
        return is_plain and self.inputs.tunable.isdisjoint(inputs_of(expr))
