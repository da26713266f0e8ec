"""A weighted automaton C contracted with a signed train A, or with its square, in one sweep each way.

The square is never formed. A core acts once for each state and value that can arrive together, so with n
values, a chain costs n r^3 + n^2 r^2 for each site and state of its automata.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
lazy import jax
lazy import jax.numpy as jnp

from isaxc.kernels.common.arrays import Tensor, chosen, largest, unpacked
from isaxc.kernels.common.host import on_host
from isaxc.kernels.exact.contraction import Beliefs, Factors
from isaxc.kernels.exact.diagram import Diagram
from isaxc.kernels.exact.ranked import Ranked

ROUNDING = 1e-9  # a probability that is negative, or a total that is off, by less than this is only rounded
WALKER_NUMBERS = 2**22


class NegativeWeight(ArithmeticError):
    """A train's negative entries leave no distribution."""


class Cancellation(ArithmeticError):
    """A train's parts cancel so nearly that rounding decides the answer."""


class Transitions(NamedTuple):
    """The legal moves of one site: from a state, with a value, to a state, at a log weight."""

    sources: Tensor
    values: Tensor
    targets: Tensor
    logs: Tensor
    shape: tuple[int, int, int]  # the numbers of states before, of values, and of states after

    def flipped(self) -> Transitions:
        return Transitions(self.targets, self.values, self.sources, self.logs, self.shape[::-1])

    def arrivals(self) -> tuple[Tensor, Tensor, Tensor]:
        """The distinct pairs of a target and a value, and the pair of each move."""
        pairs, of_move = np.unique(self.targets * self.shape[1] + self.values, return_inverse=True)
        return pairs // self.shape[1], pairs % self.shape[1], of_move

    def numbers(self) -> Tensor:
        """[states, values]: the number of each move, or -1."""
        found = np.full(self.shape[:2], -1)
        found[self.sources, self.values] = np.arange(len(self.sources))
        return found

    def advance(self, before: Ranked, core: Tensor) -> Ranked:
        targets, values, of_move = self.arrivals()
        gathered = before.at(self.sources).summed(self.logs, of_move, len(targets))
        moved = gathered.through(core, np.arange(len(targets)), values)
        return moved.summed(np.zeros(len(targets)), targets, self.shape[2])

    def futures(self, after: Ranked, core: Tensor) -> Ranked:
        """For each move, the message from all that follows, its own core included."""
        targets, values, of_move = self.arrivals()
        return after.through(core.T, targets, values).at(of_move)


def line_of(tables: Sequence[tuple[Tensor, Tensor]]) -> list[Transitions]:
    """From each site's [states, values] successors and log weights. The first and the last bond have one state."""
    legal = [np.nonzero(logs.real != -np.inf) for _, logs in tables]
    targets = [successors[own].astype(np.int64) for (successors, _), own in zip(tables, legal, strict=True)]
    bonds = zip([np.zeros(1), *targets], [*(sources for sources, _ in legal), np.zeros(1)], strict=True)
    states = [int(max(arriving.max(initial=0), leaving.max(initial=0))) + 1 for arriving, leaving in bonds]
    return [
        Transitions(own[0], own[1], targets[k], logs[own], (states[k], logs.shape[1], states[k + 1]))
        for k, ((_, logs), own) in enumerate(zip(tables, legal, strict=True))
    ]


def diagram_steps(diagram: Diagram, factors: Factors) -> Iterator[tuple[int, Any, Any]]:
    """Each site in turn, with its layer and its step."""
    for segment in diagram.segments:
        layer, steps = segment.on(factors)
        for site, *step in zip(segment.sites, *steps, strict=True):
            yield site, layer, step


def diagram_line(diagram: Diagram, factors: Factors, sizes: Sequence[int]) -> list[Transitions]:
    return line_of(
        [
            (layer.successors[step[0], :, :size], layer.logs(step, np.zeros(layer.successors.shape[1]))[:, :size])
            for (_, layer, step), size in zip(diagram_steps(diagram, factors), sizes, strict=True)
        ]
    )


class Swept(NamedTuple):
    """A line and a train after the backward sweep. Its methods expect NumPy's warnings to be off."""

    line: Sequence[Transitions]
    cores: Sequence[Tensor]
    messages: list[Ranked]  # at each bond
    shifts: list[Tensor]  # taken out of the scales before each site
    log_z: Any

    @staticmethod
    def of(line: Sequence[Transitions], cores: Sequence[Tensor], born: bool) -> Swept:
        if not all(len(moves.logs) for moves in line):
            return Swept(line, cores, [], [], -np.inf)
        messages, shifts = [Ranked.ones(1, born)], []
        for moves, core in zip(line[::-1], cores[::-1], strict=True):
            before = moves.futures(messages[-1], core).summed(moves.logs, moves.sources, moves.shape[0])
            shifts.append(largest(before.scales.ravel(), 0))  # so that the scales keep their digits
            messages.append(before._replace(scales=before.scales - shifts[-1]))
        total, size = messages[-1].mantissas.item(), messages[-1].power * np.sum(shifts)
        if total.real < 0:
            raise Cancellation() if born else NegativeWeight("leave Z at or below 0")
        may_cancel = total == 0 and not born and any(core.min() < 0 for core in cores)
        if may_cancel and Swept.of(line, [abs(core) for core in cores], born).log_z > -np.inf:
            raise NegativeWeight("leave Z at or below 0")
        return Swept(line, cores, messages[::-1], shifts[::-1], size + np.log(total))

    def flows(self) -> Iterator[Tensor]:
        """For each site, the probability of each [state, value]."""
        before = Ranked.ones(1, self.messages[0].power == 2)
        for moves, core, after, shift in zip(self.line, self.cores, self.messages[1:], self.shifts, strict=True):
            before = before._replace(scales=before.scales - shift)
            sums, logs = moves.futures(after, core).joined(before, moves.sources)
            found = np.zeros(moves.shape[:2], np.result_type(sums, moves.logs))
            found[moves.sources, moves.values] = np.where(sums == 0, 0, sums * np.exp(logs + moves.logs))
            # Each site adds up Z in its own order, so their totals differ by what rounding has cost.
            if not abs((total := found.sum()).real - 1) < 100 * ROUNDING:
                raise Cancellation()
            yield found / total
            before = moves.advance(before, core)

    def draws(self, uniforms: Tensor) -> Tensor:
        """[sites, draws] positions, from as many uniform numbers."""
        most = max(1, WALKER_NUMBERS // max(core[0].size for core in self.cores))
        return np.hstack([self._walk(uniforms[:, k : k + most]) for k in range(0, uniforms.shape[1], most)])

    def _walk(self, uniforms: Tensor) -> Tensor:
        count = uniforms.shape[1]
        states, past, positions = np.zeros(count, int), Ranked.ones(count, born=False), []
        for moves, core, after, own in zip(self.line, self.cores, self.messages[1:], uniforms, strict=True):
            numbers = moves.numbers()[states]
            walkers, values = np.nonzero(numbers >= 0)
            taken, options = numbers[walkers, values], past.through(core, walkers, values)
            sums, sizes = options.joined(after, moves.targets[taken])
            logs, places = np.full(numbers.shape, -np.inf), np.zeros(numbers.shape, int)
            logs[walkers, values] = np.log(abs(sums)) + sizes + moves.logs[taken]
            places[walkers, values] = np.arange(len(taken))
            negative = walkers[sums < 0], values[sums < 0]
            if after.power == 1 and ((logs - largest(logs, 1))[negative] > np.log(ROUNDING)).any():
                raise NegativeWeight("give some draws a negative probability")
            logs[negative] = -np.inf
            if (logs.max(axis=1) == -np.inf).any():
                raise Cancellation()
            positions.append(chosen(logs, own))
            picks = places[np.arange(count), positions[-1]]
            states, past = moves.targets[taken[picks]], options.at(picks)
        return np.array(positions, np.int32)


class Hybrid(NamedTuple):
    """A diagram and a train along the same order. It runs on NumPy, which a JAX transformation calls back."""

    diagram: Diagram
    cores: list[np.ndarray]
    born: bool

    @staticmethod
    def read(arrays: Any) -> Hybrid:
        return Hybrid(Diagram.read(arrays), unpacked(arrays, "train.steps"), bool(arrays["train.born"]))

    @property
    def suits_numpy(self) -> bool:
        return True

    @property
    def order(self) -> np.ndarray:
        return np.concatenate([segment.sites for segment in self.diagram.segments])

    def log_z(self, factors: Factors) -> Tensor:
        return self._run(lambda swept, own: [swept.log_z + own.constant], [factors.constant], factors)[0]

    def beliefs(self, factors: Factors, with_tables: bool = False) -> Beliefs:
        def work(swept: Swept, own: Factors) -> list[Tensor]:
            marginals, uses = np.zeros_like(own.sites), np.zeros_like(own.tables)
            flows = swept.flows() if np.isfinite(swept.log_z) else ()
            for (site, layer, step), flow in zip(diagram_steps(self.diagram, own), flows, strict=False):
                marginals[site, : flow.shape[1]] = flow.sum(axis=0)
                if with_tables:
                    padding = np.subtract(layer.successors.shape[1:], flow.shape)
                    uses = layer.credit(step, np.pad(flow, [(0, padding[0]), (0, padding[1])]), uses)
            return [swept.log_z + own.constant, as_probabilities(marginals), uses]

        return Beliefs(*self._run(work, [factors.constant, factors.sites, factors.tables], factors))

    def assignments(self, factors: Factors, uniforms: Tensor | None) -> tuple[Tensor, Tensor]:
        """log Z and [sites, draws] positions."""
        if uniforms is None:
            raise NotImplementedError("the best assignment of a train cannot be found by contraction")

        def work(swept: Swept, own: Factors, uniforms: Tensor) -> list[Tensor]:
            return [swept.log_z + own.constant, swept.draws(uniforms)[np.argsort(self.order)]]

        like = [factors.constant, jax.ShapeDtypeStruct(uniforms.shape, jnp.int32)]
        total, positions = self._run(work, like, factors, uniforms)
        return total, positions

    def _run(self, work: Callable[..., list[Tensor]], like: list[Any], factors: Factors, *others: Tensor) -> Any:
        def call(*arrays: Tensor) -> list[Tensor]:
            own = Factors(*(np.asarray(array, np.result_type(array, np.float64)) for array in arrays[:3]))
            with np.errstate(all="ignore"):
                line = diagram_line(self.diagram, own, [core.shape[1] for core in self.cores])
                return work(Swept.of(line, self.cores, self.born), own, *arrays[3:])

        if not isinstance(factors.sites, jax.Array):
            return call(*factors, *others)
        results = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in like]
        return on_host(call, results, *factors, *others, mapped="sequential")


def padded_rows(rows: Sequence[Tensor]) -> Tensor:
    widest = max(map(len, rows))
    return np.array([np.pad(row, (0, widest - len(row))) for row in rows])


def as_probabilities(marginals: Tensor) -> Tensor:
    if marginals.real.min() < -ROUNDING:
        raise NegativeWeight("make a marginal negative")
    return marginals if np.iscomplexobj(marginals) else np.maximum(marginals, 0)
