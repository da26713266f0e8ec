"""The terms on single sites of a variable, summed into one array."""

from collections.abc import Sequence

from isaxc.analysis.terms.families import Family, General, Product
from isaxc.analysis.terms.simplify import is_large
from isaxc.backend.printing.code import as_tuple
from isaxc.backend.printing.printer import Printer
from isaxc.model.algebra import op, with_slots
from isaxc.model.bounds import can_forbid
from isaxc.model.expr import Expr, Index, Reduce
from isaxc.model.objects import Variable


def write_field(
    printer: Printer, variable: Variable, families: Sequence[Family], as_slope: bool, relative: bool = True
) -> str | None:
    """The name of a local that broadcasts to the variable's shape and then its values, if it has such terms.

    With `as_slope`, for spins and bits, it has no axis of values and multiplies the site's own. If `relative`, only the
    differences between a site's values matter.
    """
    own = [family for family in families if family.sites[0].variable is variable]
    if not own:
        return None
    name = printer.identifiers.of(("field", variable), f"field_{variable.name}")
    # Large terms go first, with the rules that may bar their best values, and leave the sum before the others join it.
    first = [f for f in own if is_large(_body(f)) or can_forbid(_body(f))] * any(is_large(_body(f)) for f in own)
    for k, family in enumerate(dict.fromkeys([*first, *own])):
        if k == len(first) > 0 and relative and not as_slope:
            printer.write(f"{name} =", f"centred({name})")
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


def _body(family: Family) -> Expr:
    assert isinstance(family, Product | General)
    return family.coefficient if isinstance(family, Product) else family.score


def _term(printer: Printer, family: Family, axes: tuple[Index, ...], as_slope: bool) -> str:
    (body,), by_site = with_slots(_body(family))
    slots = list(by_site.values())
    rest = tuple(axis for axis in family.axes if axis not in axes)
    summed = Reduce(rest, family.mask, body, "sum") if rest else op("where", family.mask, body, 0)
    code = printer.print(summed, (*axes, *slots)).cast("float")
    code = code.spread((*axes, *slots)) if slots and slots[0] not in code.axes else code.aligned((*axes, *slots))
    if code.literal:
        return f"jnp.array({code.text}, float)"
    low = int(family.sites[0].variable.domain.numbers[0])
    return f"slope({code.text}, {low})" if slots and as_slope else code.text
