"""What every process but the first does in a run over several hosts."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from isaxc.analysis.optima.plan import SolverPlan
from isaxc.analysis.sampling.policy import stronger
from isaxc.api import LoadedModel
from isaxc.batches.jobs import BatchCompilation, compile_single
from isaxc.batches.learning import FitCompilation
from isaxc.compilation import FALLBACK, Compilation
from isaxc.frontend.lowering.bindings import Unbound
from isaxc.runtime.chains import hosts
from isaxc.runtime.chains.shards import Chains, device_kind, local_places
from isaxc.runtime.dynamics.chains import EvolvedChains
from isaxc.runtime.fitting.chains import FittedChains
from isaxc.runtime.optima.runner import search_for
from isaxc.runtime.sampling.chains import SampledChains
from isaxc.runtime.search.population import AnnealedChains
from isaxc.stored.resuming import identity

KINDS = {kind.__name__: kind for kind in (SampledChains, AnnealedChains, FittedChains, EvolvedChains)}


def run_digests(model: LoadedModel, task: str, options: Mapping[str, Any]) -> dict[str, str]:
    """Of what all processes must share, by the words for a difference. Only process 0 uses examples."""
    parts: dict[str, object] = {"another model": model.file.source.text.split()}
    parts["other options"] = task, sorted(options.items())
    scan = {name: [getattr(value, "text", value) for value in values] for name, values in model.scan_of(task).items()}
    parts["other parameters"] = scan
    with suppress(Unbound):
        parts["other parameters"] = scan, dict(model.lowered.parameters)
        parts["other data"] = identity(model.lowered, [], {})
    return {what: hosts.digest(repr(part)) for what, part in parts.items()}


def work_for_the_first(process_id: int, points: Sequence[Callable[[str], Compilation]]) -> int:
    """Gives how many shards of chains it swept."""
    made: list[str] = []

    @lru_cache(maxsize=8)
    def compiled(*origin: int) -> Compilation:
        """An origin is a point of the scan, and then steps from it."""
        return _step(compiled(*origin[:-1]), origin[-1]) if origin[1:] else points[origin[0]](device_kind())

    def make(device: Any, kind: str, origin: Sequence[int], expected: str, *arguments: Any) -> Chains | None:
        if hosts.digest(logic := compiled(*origin).emitted.logic) != expected:
            return None
        made.append(expected)
        is_misplaced = compiled(*origin).plan.device != device_kind()
        return KINDS[kind](logic, local_places("cpu")[0] if is_misplaced else device, *arguments)

    hosts.serve(process_id, [partial(make, place) for place in local_places()])
    return len(made)


def _step(whole: Compilation, number: int) -> Compilation:
    """A phase of a fit, one of some examples, the next method, or a sampler with stronger moves."""
    if isinstance(whole, FitCompilation):
        return whole.phases[number].compilation
    if isinstance(whole.plan, SolverPlan):
        return search_for(whole, device_kind())
    if isinstance(whole, BatchCompilation):
        batch = next(batch for batch, _ in whole.jobs if number in batch.numbers)
        return compile_single(batch, batch.numbers.tolist().index(number), whole.task, whole.options, device_kind())
    if number == FALLBACK:
        return (whole.fallback and whole.fallback(whole.options.time_limit, None)) or whole
    return replace(whole, plan=stronger(whole.plan, ""), _emitted=[])
