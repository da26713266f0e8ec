"""The terms on single sites of a variable, summed into one array."""

from collections.abc import Sequence

from isaxc.analysis.families import Family, General, Product
from isaxc.backend.code import as_tuple
from isaxc.backend.printer import Printer
from isaxc.model.algebra import op, with_slots
from isaxc.model.expr import Index, Reduce
from isaxc.model.objects import Variable


def write_field(printer: Printer, variable: Variable, families: Sequence[Family], as_slope: bool) -> str | None:
    """The name of a local that broadcasts to the variable's shape and then its values, if it has such terms.

    With `as_slope`, for spins and bits, it has no axis of values and multiplies the site's own.
    """
    own = [family for family in families if family.sites[0].variable is variable]
    if not own:
        return None
    name = printer.identifiers.of(("field", variable), f"field_{variable.name}")
    for k, family in enumerate(own):
        printer.quote(family.span)
        (site,) = family.sites
        axes = tuple(at for at in site.subscripts if isinstance(at, Index))
        if tuple(axis.size for axis in dict.fromkeys(axes)) == variable.shape:
            printer.write(f"{name} {'+=' if k else '='}", _term(printer, family, axes, as_slope))
            continue
        printer.arranged([axis for axis in family.axes if axis in site.free])
        at, axes = printer.subscripts(site)
        shape = as_tuple(variable.shape + (() if as_slope else (variable.domain.size,)))
        start = f"jnp.broadcast_to({name}, {shape})" if k else f"jnp.zeros({shape})"
        where = ", ".join(code.text for code in at)
        printer.write(f"{name} =", f"{start}.at[{where}].add({_term(printer, family, axes, as_slope)})")
    return name


def _term(printer: Printer, family: Family, axes: tuple[Index, ...], as_slope: bool) -> str:
    if isinstance(family, Product):
        body, slots = family.coefficient, []
    else:
        assert isinstance(family, General)
        (body,), by_site = with_slots(family.score)
        slots = list(by_site.values())
    rest = tuple(axis for axis in family.axes if axis not in axes)
    summed = Reduce(rest, family.mask, body, "sum") if rest else op("where", family.mask, body, 0)
    code = printer.print(summed, (*axes, *slots)).cast("float")
    code = code.spread((*axes, *slots)) if slots and slots[0] not in code.axes else code.aligned((*axes, *slots))
    if code.literal:
        return f"jnp.array({code.text}, float)"
    low = int(family.sites[0].variable.domain.numbers[0])
    return f"slope({code.text}, {low})" if slots and as_slope else code.text
