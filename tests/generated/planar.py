"""Seeded models on a two-dimensional lattice, small enough to enumerate."""

import math
import random

DOMAINS = {"spin": 2, "bit": 2, "var": 3}


def planar_model(seed, most_states=2**10):
    """Tables on random stencils, with some entries forbidden, over variables that may wrap or be observed."""
    rng = random.Random(seed)
    while True:
        sides = rng.randint(2, 4), rng.randint(2, 4)
        kinds = dict(zip("ab", rng.choices(list(DOMAINS), k=rng.choice([1, 1, 2])), strict=False))
        if most_states / 16 < math.prod(DOMAINS[kind] for kind in kinds.values()) ** math.prod(sides) <= most_states:
            break
    wraps = [axis for axis in (0, 1) if sides[axis] > 2 and rng.random() < 0.4]
    lines = [f"param beta = {rng.choice([0.5, 1, 2, 4])}"]
    for name, kind in kinds.items():
        ending = " in {-1, 0, 1}" * (kind == "var") + f" periodic({', '.join(map(str, wraps))})" * bool(wraps)
        lines.append(f"{kind} {name}[{sides[0]}, {sides[1]}]{ending}")
    for k in range(rng.randint(2, 4)):
        reads = [(rng.choice(list(kinds)), rng.randint(0, 1), rng.randint(0, 1)) for _ in range(rng.randint(1, 4))]
        sites = [f"{name}[i+{i}, j+{j}]" for name, i, j in reads]
        clause = "for " + ", ".join(
            f"{index} in range({side - (axis not in wraps)})"
            for axis, (index, side) in enumerate(zip("ij", sides, strict=True))
        )
        lines.append(f"data w{k}[{sides[0]}, {sides[1]}] = normal(0, 1, {seed + k})")
        body = rng.choice([" * ".join(sites), f"abs({' - '.join(sites)})", f"({sites[0]} == {sites[-1]})"])
        lines.append(f"score w{k}[i, j] * {body} {clause}")
        if len(set(reads)) > 1 and rng.random() < 0.4:
            lines.append(f"require {' + '.join(dict.fromkeys(sites))} != {rng.randint(0, 1)} {clause}")
    if rng.random() < 0.3:
        lines.append("observe a[1, 0] = 1")
    return "\n".join(lines)
