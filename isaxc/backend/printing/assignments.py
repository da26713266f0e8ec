"""The printer of what is worked out for whole assignments, again and again."""

from isaxc.backend.printing.code import CHAIN, Code, as_tuple
from isaxc.backend.printing.printer import Printer
from isaxc.model.algebra import with_slots
from isaxc.model.evaluate import tabulate_fully
from isaxc.model.expr import Expr, Index, Lookup, Op, Position, Site, inputs_of, ordered, volume, walk
lazy from isaxc.analysis.transforms.parts import Correlation, FourierSum, Transform

LARGEST_WAVE_TABLE = 2**17


class AssignmentPrinter(Printer):
    """XLA takes sines and cosines one at a time, so those of a few sites' values come from a table."""

    def _code(self, expr: Expr) -> Code:
        if isinstance(expr, Transform):
            return self._transform(expr)
        if isinstance(expr, Op) and expr.name in ("sin", "cos") and expr.random and self._is_settled(expr):
            (fixed,), slots = with_slots(expr)
            if fixed.free == set(slots.values()) and volume(fixed.free) <= LARGEST_WAVE_TABLE:
                table = self.inputs.made(fixed, f"{expr.name}_table", tabulate_fully(fixed, list(slots.values())))
                positions = (Position(site, tuple(site.variable.domain.numbers.tolist())) for site in slots)
                return self.code(Lookup(table, tuple(positions)))
        return super()._code(expr)

    def _transform(self, transform: Transform) -> Code:
        """The whole FFT has the axes of a variable, and is read as one is."""
        batch = ordered({index for field in transform.fields for index in field.free})
        key = transform.fields, transform.lengths, type(transform)
        if key not in self.known:
            call = self._whole_transform(transform, batch)
            call = f"jnp.moveaxis({call}, 0, -1)" if self.chain == "last" else call
            self.known[key] = self._named(key, "waves" if isinstance(transform, FourierSum) else "pairs", Code(call))
        array = self.known[key]
        if isinstance(transform, FourierSum):
            array = array.then(".real" if transform.wave == "cos" else ".imag")
        shape = (*(index.size for index in batch), *transform.lengths)
        return self.entries(array, (*batch, *transform.at), shape, (True,) * len(shape))

    def _whole_transform(self, transform: Transform, batch: tuple[Index, ...]) -> str:
        rank, names = len(transform.lengths), dict[Expr, str]()
        for field in dict.fromkeys(transform.fields):
            axes = (CHAIN, *batch, *field.axes[rank:], *field.axes[:rank])
            code = self.print(field.body, field.axes).cast("float").spread(axes, "chain_count(values)")
            names[field] = (
                code.text if code.text.isidentifier() else self._named((field, batch, rank), "field", code).text
            )
        arguments = [*(names[field] for field in transform.fields), as_tuple(transform.lengths)]
        if not isinstance(transform, Correlation):
            return f"plane_wave_sums({', '.join(arguments)})"
        arguments += [f"summed={summed}"] if (summed := len(transform.fields[0].axes) - rank) else []
        return f"correlate({', '.join(arguments)})" + ".round()" * transform.whole

    def _is_settled(self, expr: Expr) -> bool:
        """Whether it is only arithmetic on sites, and on inputs that no caller can change."""
        is_plain = all(isinstance(part, Op | Site | Lookup | Position) for part in walk(expr) if part.random)
        return is_plain and self.inputs.tunable.isdisjoint(inputs_of(expr))
