"""Writers of reports."""

from generated.draft import Stencil, braced
from generated.formulas import formula
from generated.wide import aggregate, curved


def statistic(draft, v):
    if v.shape and draft.chance(0.5):
        return aggregate(draft, v)
    return f"({draft.interaction(draft.scattered_sites(v, draft.pick([1, 2])))})"


def report_mean(draft, v):
    value = formula(draft, v)[0] if draft.chance(0.25) else curved(draft, statistic(draft, v))
    draft.declare("report", "r", f" = {value}")


def report_moments(draft, v):
    m = draft.declare("let", "m", f" = {statistic(draft, v)}")
    forms = [f"variance({m})", f"expect({m}**4) / (1 + expect({m}**2)**2)", f"beta * expect({m}) - variance(2 * {m})"]
    name = draft.declare("report", "r", f" = {draft.pick(forms)}")
    if draft.chance(0.4):
        draft.declare("report", "r", f" = {draft.pick([f'1 - {name}**2', f'({m} - {name})**2'])}")


def report_energy(draft, v):
    forms = ["energy", f"energy / {len(v.witness)}", "beta**2 * variance(energy)", "energy**2"]
    draft.declare("report", "r", f" = {draft.pick(forms)}")


def report_histogram(draft, v):
    value = draft.integer(v)[0].format(v.each)
    draft.declare("report", "r", f" = histogram({f'sum({value}{v.clause})' if v.shape else value})")


def report_array(draft, v):
    stencil = Stencil(draft, v, draft.pick([1, 2]))
    draft.declare("report", "r", f" = {draft.interaction(stencil.sites)}{stencil.clause(filtered=True)}")


def report_per_value(draft, v):
    values = v.domain_name or braced(sorted(v.values))
    draft.declare("report", "r", f" = {draft.site(v)} == v for v in {values}")


def report_ragged(draft, v):
    if len(v.shape) != 1 or v.axis_domain or not 3 <= v.shape[0] <= 6:
        return False
    return draft.add(
        f"report {draft.name('r')} = {v.name}[i] == {v.name}[j] for i in range({v.shape[0]}), j in range(i)"
    )


REPORTS = [
    report_mean, report_mean, report_moments, report_energy, report_histogram, report_array,
    report_per_value, report_ragged,
]  # fmt: skip
