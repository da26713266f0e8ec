"""Writers of observations."""

from generated.draft import spelt


def observe_site(draft, v):
    at = draft.pick(v.witness)
    draft.add(f"observe {v.site(at)} = {spelt(v.witness[at])}")


def observe_array(draft, v):
    if not v.shape or (v.labelled and not v.domain_name):
        return False
    kind = f": {v.domain_name}" if v.labelled else ""
    seen = draft.listed(v.axes, v.shape, lambda at: spelt(v.witness[at]) if draft.chance(0.2) else "NA", kind)
    return draft.add(f"observe {v.name} = {seen}")


def observe_pattern(draft, v):
    """Rewrites the witness, so it must be the first to fix any site of its variable."""
    if f"observe {v.name}" in draft.text():
        return False
    value, period = draft.pick(v.values), draft.pick([5, 7, 11])
    v.witness.update({at: value for at in v.witness if sum(at) % period == 0})
    return draft.add(f"observe {v.each} = {spelt(value)}{v.clause} if ({' + '.join(v.indices)}) % {period} == 0")


OBSERVATIONS = [observe_site, observe_array]
