"""Writers of soft terms over many sites."""

from generated.draft import Stencil, braced, subscripted
from generated.formulas import formula


def aggregate(draft, v):
    """A number of about 1 in size that depends on every site."""
    n = len(v.witness)
    match draft.pick(["mean", "sum", "count", "weighted", "bonds", "prod", "extreme", "whole"]):
        case "sum":
            return f"(sum({draft.integer(v)[0].format(v.each)}{v.clause}) / {n * v.magnitude})"
        case "count":
            return f"((count({draft.truth(v, v.each)}{v.clause}) - {draft.pick(range(n))}) / {n / 2})"
        case "weighted":
            weight = subscripted(draft.reals(v.axes, v.shape, -0.4, 0.4), v.indices)
            return f"sum({weight} * {draft.number(v, v.each)}{v.clause})"
        case "bonds":
            stencil = Stencil(draft, v, 2)
            return f"mean({draft.interaction(stencil.sites)}{stencil.clause()})"
        case "prod":
            return f"prod({draft.pick(['', '1 - 0.2 * '])}sin({draft.number(v, v.each)}){v.clause})"
        case "extreme":
            weight = subscripted(draft.reals(v.axes, v.shape), v.indices)
            return f"{draft.pick(['min', 'max'])}({weight} * {draft.number(v, v.each)}{v.clause})"
        case "whole" if not v.labelled:
            reductions = ["mean", "min", "max"] + ["prod"] * (v.magnitude == 1)
            return f"({draft.pick(reductions)}({v.name}) / {v.magnitude})"
    return f"mean({draft.number(v, v.each)}{v.clause})"


def curved(draft, value):
    return draft.pick(["{}**2", "{}**2", "abs({})", "tanh(2 * {})", "cos(3 * {})", "max({}, 0.1)", "{}"]).format(value)


def function_of_aggregate(draft, v):
    if not v.shape:
        return False
    value = aggregate(draft, v)
    if draft.chance(0.3):
        value = draft.declare("let", "m", f" = {value}")
    if draft.chance(0.2):
        return draft.add(f"factor 0.5 + {value}**2")
    return draft.add(f"score {draft.coefficient()} * {curved(draft, value)}")


def coupled_aggregates(draft, v):
    if not v.shape:
        return False
    other = draft.any_variable()
    if other.shape and draft.chance(0.5):
        return draft.add(f"score {draft.coefficient()} * {aggregate(draft, v)} * {aggregate(draft, other)}")
    mean_field = draft.declare("let", "m", f" = {aggregate(draft, v)}")
    return draft.add(f"score {draft.coefficient()} * {mean_field} * {draft.number(other, other.each)}{other.clause}")


def table_of_count(draft, v):
    if not v.shape:
        return False
    size = len(v.witness) + 1
    return draft.add(f"score {draft.reals([size], [size])}[count({draft.truth(v, v.each)}{v.clause})]")


def per_row(draft, v):
    if len(v.shape) < 2:
        return False
    inner = draft.pick(v.indices)
    outer = ", ".join(index for index in v.indices if index != inner)
    reduction = draft.pick(["mean", "max", "count", "any", "all"])
    cell = draft.number(v, v.each) if reduction in ("mean", "max") else draft.truth(v, v.each)
    row = curved(draft, f"{reduction}({cell} for {inner})")
    scale = v.shape[v.indices.index(inner)] if reduction == "count" else 1
    if draft.chance(0.5):
        return draft.add(f"score {draft.coefficient(scale)} * {row} for {outer}")
    return draft.add(f"score {draft.coefficient(scale)} * {draft.pick(['max', 'min', 'mean'])}({row} for {outer})")


def per_value(draft, v):
    if not v.shape:
        return False
    values = v.domain_name or braced(v.values)
    occupancy = f"count({v.each} == v{v.clause})"
    term = draft.pick([f"{occupancy}**2 for v in {values}", f"max({occupancy} for v in {values})"])
    return draft.add(f"score {draft.coefficient(len(v.witness))} * {term}")


def running_total(draft, v):
    if len(v.shape) != 1 or v.axis_domain:
        return False
    total = f"sum({draft.number(v, f'{v.name}[j]')} for j in range(i + 1))"
    return draft.add(f"score {draft.coefficient()} * tanh({total}) for i in range({v.shape[0]})")


def soft_formula(draft, v):
    text, _ = formula(draft, v)
    if draft.chance(0.3):
        return draft.add(f"factor {draft.real(0.3, 2.5)} if {text} else 1")
    return draft.add(f"score {draft.coefficient()} * ({text})")


WIDE_TERMS = [
    function_of_aggregate, function_of_aggregate, function_of_aggregate, coupled_aggregates, table_of_count,
    per_row, per_row, per_value, running_total, soft_formula, soft_formula, soft_formula,
]  # fmt: skip
