"""What a refused run keeps of its marginals."""

from dataclasses import replace

import numpy as np

from isaxc.model.objects import Bools, Floats
from isaxc.options import Options
from isaxc.results import Result


def keep_unconverged(
    result: Result, options: Options, marginals: dict[str, Floats], failed: dict[str, Bools] | None
) -> None:
    """Under a name of their own, which the refusal gives. Without `failed`, no site is known to have passed."""
    if not (result.refusal and marginals) or options.examples or options.average:
        return
    result.unconverged_marginals = marginals
    result.failed_sites = failed or {name: np.ones(shares.shape[:-1], bool) for name, shares in marginals.items()}
    masks = result.failed_sites.values()
    kept = (
        "the result keeps `unconverged_marginals`, and `failed_sites` marks "
        f"{sum(int(own.sum()) for own in masks):,} of its {sum(own.size for own in masks):,} sites, as `--plot` shows"
    )
    result.refusal = replace(result.refusal, hint="; ".join(filter(None, [result.refusal.hint, kept])))
