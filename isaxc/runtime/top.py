"""The best distinct assignments of a method that cannot list them exactly: those that it ended with, and neighbours."""

from dataclasses import replace

import numpy as np
lazy import jax

from isaxc.compilation import Compilation
from isaxc.kernels.common.streams import generator
from isaxc.model.expr import Aggregate, volume, walk
from isaxc.model.objects import Ints
from isaxc.results import Assignment, Result
from isaxc.runtime.program import call
lazy from isaxc.runtime.assignments import reports_at, site_positions, site_values

MOST_WORK, WORK_AT_ONCE = 2**28, 2**22  # assignments that are scored, times the sites and items of each
MOST_SCORED, MOST_AT_ONCE = 2**18, 512
MOST_EXTERN_CALLS = 2**10
NOTE = "`top` lists the best distinct assignments that were seen, and better ones may be missing"


def with_top(result: Result, compilation: Compilation) -> Result:
    model, count = compilation.model, compilation.options.top
    if not (count and result.best) or result.top or result.examples:
        return result
    sign, best, ranking = model.objective_sign, result.best, _Ranking(compilation, count)
    with jax.enable_x64(True):
        for values in filter(None, (best.state, result.final)):
            ranking.add(site_positions(model, values))
        if not result.unfinished:
            ranking.explore()
        values = site_values(model, ranking.rows)
        top = [
            Assignment(0.0 + sign * score, {name: array[k, ...] for name, array in values.items()})
            for k, score in enumerate(ranking.scores.tolist())
        ]
        if top and not best.optimal and sign * (top[0].objective - best.objective) > 1e-12 * abs(best.objective):
            best = replace(best, objective=top[0].objective, state=top[0].state)
            result = replace(result, reports=reports_at(compilation, values, 0))
    # The best stays first, where others tie with it to within rounding.
    rest = (each for each in top if not all(np.array_equal(best.state[name], each.state[name]) for name in values))
    rest = (replace(each, objective=0.0 + sign * min(sign * each.objective, sign * best.objective)) for each in rest)
    top = [Assignment(best.objective, best.state), *rest][:count]
    return replace(result, best=best, top=top, notes=[*result.notes, NOTE])


class _Ranking:
    """A row has the position of every site's value."""

    def __init__(self, compilation: Compilation, count: int) -> None:
        self.emitted, self.model = compilation.emitted, compilation.model
        model, self.random = self.model, generator("top", compilation.options.seed)
        self.owners = np.repeat(np.arange(len(model.variables)), [v.size for v in model.variables])
        self.sizes = np.array([v.domain.size for v in model.variables])[self.owners]
        work = model.site_count + sum(
            volume(term.axes) * (1 + sum(volume(part.axes) for part in walk(term.body) if isinstance(part, Aggregate)))
            for term in model.terms
        )
        self.batch = int(np.clip(WORK_AT_ONCE // work, 2, MOST_AT_ONCE))
        self.left = max(MOST_EXTERN_CALLS if model.externs else min(MOST_WORK // work, MOST_SCORED), 2 * count)
        self.rows, self.scores = np.zeros((0, model.site_count), np.int32), np.zeros(0)
        self.count = min(count, max(compilation.options.memory // (48 * model.site_count), 1))

    def add(self, rows: Ints) -> None:
        for first in range(0, len(rows), self.batch):
            new = rows[first : first + self.batch].astype(np.int32)
            padded = site_values(self.model, np.resize(new, (self.batch, new.shape[1])))  # so that it is compiled once
            scores = np.asarray(call(self.emitted, "score", padded))[: len(new)]
            is_better = (scores > (self.scores[-1] if len(self.scores) == self.count else -np.inf)) & (scores < np.inf)
            if is_better.any():
                new, scores = np.vstack([self.rows, new[is_better]]), np.append(self.scores, scores[is_better])
                kept = np.sort(np.unique(new.view(f"V{new[0].nbytes}"), return_index=True)[1])
                kept = kept[np.argsort(-scores[kept], kind="stable")][: self.count]
                self.rows, self.scores = new[kept], scores[kept]

    def explore(self) -> None:
        """The best row that has not had its turn adds its neighbours, until all have or the work is spent."""
        done = set[bytes]()
        while self.left > 0 and (turns := [row for row in self.rows if row.tobytes() not in done]):
            done.add((row := turns[0]).tobytes())
            most = max(self.left // 4, self.batch)
            cells = self._some(int(self.sizes.sum()), most)
            sites = np.searchsorted(ends := np.cumsum(self.sizes), cells, side="right")
            self._try(row, sites[None], (cells - ends[sites] + self.sizes[sites])[None])
            # A swap keeps any count or permutation.
            pairs = np.array(np.divmod(self._some(len(row) ** 2, most), len(row)))
            pairs = pairs[:, (pairs[0] < pairs[1]) & (self.owners[pairs[0]] == self.owners[pairs[1]])]
            self._try(row, pairs, row[pairs[::-1]])
            self.left -= self.batch

    def _some(self, count: int, most: int) -> Ints:
        return np.arange(count) if count <= most else self.random.choice(count, most, replace=False)

    def _try(self, row: Ints, sites: Ints, positions: Ints) -> None:
        """`sites` and `positions` are [sites of a move, moves]."""
        moves = np.flatnonzero(positions[0] != row[sites[0]])
        for first in range(0, len(moves), self.batch):
            own = moves[first : first + self.batch]
            rows = np.tile(row, (len(own), 1))
            rows[np.arange(len(own)), sites[:, own]] = positions[:, own]
            self.add(rows)
        self.left -= len(moves)
