"""One chain's whole search. It measures the model's temperatures, races its strategies, and goes on with the winner."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from isaxc.kernels.native.evolution import evolve
from isaxc.kernels.native.features import BACKTRACKS, COARSENS, EVOLVES, HAS_ONE_HOT, HAS_ONLY_RULES, HAS_WIDE_RULES
from isaxc.kernels.native.multilevel import anneal_by_levels
from isaxc.kernels.native.search import ANNEAL, FOCUS, TABU, WALK
from isaxc.kernels.native.searcher import Outcome, Searcher
from isaxc.kernels.native.strategies import (
    anneal,
    backtrack,
    climb,
    follow_schedule,
    probe,
    repair,
    sweep_at,
    take_steps,
)

HEATS = (0.015, 0.05)  # the shares of the search that each strategy gets in the races
FINALS = (0.3, 0.3, 0.2, 0.1, 0.1)  # the shares of what is then left
FEWEST_SWEEPS = 200  # that a round should have

Strategy = Callable[[Searcher, float], None]


def search(searcher: Searcher, given: Any, most_warmup: float, schedule: Callable[[Any, Any], Any] | None) -> None:
    """`given` has a value to start from for each site, or -1. `schedule` maps shares and sweeps to betas."""
    searcher.restart(given)
    start = searcher.best[1]
    if searcher.has_rules or not schedule:
        probe(searcher, most_warmup)
    searcher.warmup = searcher.done
    if schedule:
        searcher.restart(start)
        follow_schedule(searcher, schedule)
    else:
        race(searcher)
    climb(searcher)


def strategies_for(searcher: Searcher) -> list[Strategy]:
    """Of two that do equally well, the earlier wins."""
    found: list[Strategy] = [anneal]
    if COARSENS:
        found.insert(0, anneal_by_levels)
    if EVOLVES and searcher.model["is_colouring"]:
        return [evolve, anneal]
    if not (searcher.permutations and searcher.has_score):  # which single changes could not improve
        found.append(partial(take_steps, task=TABU, noise=0.6 if searcher.sizes.max() > 2 else 0.02))
        if HAS_WIDE_RULES:
            found.append(partial(take_steps, task=FOCUS, noise=0.1))
            if HAS_ONLY_RULES:
                found += [partial(take_steps, task=FOCUS, noise=1.0), partial(take_steps, task=WALK, noise=1.02)]
    return found


def race(searcher: Searcher) -> None:
    if HAS_ONE_HOT and "groups.members" in searcher.model:
        # Were the groups a mistake, or their penalties too weak, the bits themselves would do better.
        do_groups_win = play_round(searcher, search_groups, 0.1) >= play_round(searcher, anneal, 0.03)
        if do_groups_win:
            play_round(searcher, search_groups, 1 - searcher.spent())
    strategies, total = strategies_for(searcher), searcher.total_sweeps(ANNEAL)
    winner = strategies[0]
    for share in HEATS:
        if share * total >= FEWEST_SWEEPS:
            outcomes = [play_round(searcher, strategy, share) for strategy in strategies]
            winner = strategies[outcomes.index(max(outcomes))]
        if BACKTRACKS and searcher.best[0].legality < 0:
            backtrack(searcher, share)
    left = 1 - searcher.spent()
    for share in FINALS if min(FINALS) * total >= FEWEST_SWEEPS else (1,):
        play_round(searcher, winner, share * left)
        if BACKTRACKS:
            backtrack(searcher, 0.1 * share)
    if not searcher.is_over():  # with whatever repairs did not need
        searcher.restart(searcher.best[1])
    for _, _, sweeps in searcher.batches(ANNEAL, 1):
        sweep_at(searcher, np.full(sweeps, searcher.cold), 0.05, 0.1 / len(searcher.prices))


def play_round(searcher: Searcher, strategy: Strategy, share: float) -> Outcome:
    if searcher.is_over() or searcher.spent() >= 1:
        return searcher.outcome()
    searcher.restart()
    strategy(searcher, share * (0.95 if searcher.has_rules else 1))
    repair(searcher, 0.05 * share)
    return searcher.outcome()


def search_groups(searcher: Searcher, share: float) -> None:
    """A whole search of the model in which each one-hot group of bits is one site."""
    model = {key.removeprefix("groups."): each for key, each in searcher.model.items() if key.startswith("groups.")}
    sweeps = searcher.sweeps if searcher.sweeps == math.inf else max(int(share * searcher.sweeps), 1)
    inner = Searcher(
        model | {"goal": searcher.now.goal}, searcher.loops, searcher.random, sweeps, share * searcher.seconds
    )

    def adopt(values: Any) -> None:
        searcher.restart(np.isin(np.arange(len(searcher.sizes)), model["members"][model["cells"][:-1] + values]) * 1)

    searcher.inner, inner.improved = inner, adopt
    if searcher.is_over():
        inner.stop()
    search(inner, -1, sweeps // 4 if sweeps < math.inf else math.inf, None)
    adopt(inner.best[1])
    searcher.energies += [(searcher.done + done, energy) for done, energy in inner.energies]
    searcher.done, searcher.warmup = searcher.done + inner.done, searcher.warmup + inner.warmup
