"""Writers of what strains float64: huge terms, close comparisons, offsets, scales and high powers."""

from decimal import Decimal

from generated.draft import subscripted
from generated.formulas import one_site, true_formula
from generated.reports import statistic


def huge(draft):
    return f"{draft.pick([1, 1, 2.5, 7.3])}e{draft.pick([7, 9, 12, 15, 18, 30])}"


def witnessed(draft, v):
    """A formula of one site that the witness meets."""
    text, holds = one_site(draft, v)
    return f"({text})" if holds else f"(not ({text}))"


def huge_constant(draft, v):
    draft.add(f"score {draft.pick(['', '-'])}{huge(draft)}")


def huge_penalty(draft, v):
    other = draft.any_variable()
    first, second = witnessed(draft, v), draft.truth(other, draft.site(other))
    forms = [f"(1 - {first}) * {second}", f"(1 - {first})", f"({second} - {first} * {second})", f"(not {first})"]
    draft.add(f"score -{huge(draft)} * {draft.pick([*forms, f'(1 - ({true_formula(draft, v)}))'])}")


def huge_reward(draft, v):
    both = f"{witnessed(draft, v)} * {witnessed(draft, draft.any_variable())}"
    draft.add(f"score {huge(draft)} * {draft.pick([both, f'({true_formula(draft, v)})'])}")


LARGE_TERMS = [huge_constant, huge_penalty, huge_penalty, huge_penalty, huge_reward]


def decimal_sum(draft, v, weight):
    """A weighted sum over all sites, and its exact value at the witness."""
    form, numbers = draft.integer(v)
    weights = {at: weight() for at in v.witness}
    name = subscripted(draft.listed(v.axes, v.shape, weights.get), v.indices)
    value = sum(weights[at] * numbers[x] for at, x in v.witness.items())
    return f"sum({name} * {form.format(v.each)}{v.clause})", value


def tenths(draft, v):
    low, unit = draft.pick([1, 1, -5]), Decimal(draft.pick(["0.1", "0.1", "0.01", "1e-21"]))
    return *decimal_sum(draft, v, lambda: unit * draft.rng.randint(low, 7)), unit


def close_rule(draft, total, value, unit):
    forms = [f"{total} <= {value}", f"{value} <= {total}", f"{total} < {value + unit}", f"{total} != {value - unit}"]
    draft.add(f"require {draft.pick([*forms, f'{total} == {value}'])}")


def tied_sum(draft, v):
    return bool(v.shape) and close_rule(draft, *tenths(draft, v))


def cents(draft, v):
    def price():
        return draft.rng.randint(1, 3) * 10**9 + Decimal("0.01") * draft.rng.randint(0, 2)

    return bool(v.shape) and close_rule(draft, *decimal_sum(draft, v, price), Decimal("0.01"))


def big_m(draft, v):
    if not v.shape:
        return False
    (total, value, _), switch, size = tenths(draft, v), one_site(draft, draft.any_variable())[0], huge(draft)
    forms = [f"{total} <= {value} + {size} * ({switch})", f"{total} + {size} * (1 - ({switch})) >= {value}"]
    return draft.add(f"require {draft.pick([*forms, f'{total} - {size} * ({switch}) <= {value}'])}")


CLOSE_RULES = [tied_sum, cents, big_m, big_m]


def shifted_statistic(draft, v):
    """A name for a statistic with an offset and a scale, and that scale."""
    scale, offset = draft.pick(["1", "1", "1e-25", "1e12", "1e30"]), draft.pick(["0", "2010", "1e5", "-3e4"])
    return draft.declare("let", "m", f" = {scale} * ({offset} + {statistic(draft, v)})"), scale


def central_moment(draft, v):
    (m, scale), power = shifted_statistic(draft, v), draft.rng.randint(2, 8)
    forms = [f"expect(({m} - expect({m}))**{power}) / {scale}**{power}", f"((expect({m}) - {m}) / {scale})**{power}"]
    draft.declare("report", "r", f" = {draft.pick(forms)}")


def scaled_variance(draft, v):
    m, scale = shifted_statistic(draft, v)
    forms = [f"variance({m})", f"(expect({m}**2) - expect({m})**2)"]
    draft.declare("report", "r", f" = {draft.pick(forms)} / {scale}**2")


def covariance(draft, v):
    (a, first), (b, second) = shifted_statistic(draft, v), shifted_statistic(draft, draft.any_variable())
    draft.declare("report", "r", f" = expect(({a} - expect({a})) * ({b} - expect({b}))) / {first} / {second}")


def energy_moment(draft, v):
    forms = ["variance(energy)", f"expect((energy - expect(energy))**{draft.pick([2, 3, 4])})"]
    draft.declare("report", "r", f" = {draft.pick(forms)}")


def close_histogram(draft, v):
    if not v.shape:
        return False
    count = f"count({draft.truth(v, v.each)}{v.clause})"
    forms = [tenths(draft, v)[0], f"exp({draft.pick([9, -30])} * {count})", f"1e11 + 0.01 * {count}"]
    return draft.declare("report", "r", f" = histogram({draft.pick(forms)})")


SCALED_REPORTS = [central_moment, central_moment, scaled_variance, covariance, energy_moment, close_histogram]
