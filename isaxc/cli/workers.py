"""What every process but the first does in a run over several hosts."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from isaxc.analysis.sampling.plan import GibbsPlan
from isaxc.analysis.sampling.policy import stronger
from isaxc.api import LoadedModel
from isaxc.backend.sampling.emit import emit_sampler
from isaxc.compilation import Compilation
from isaxc.frontend.lowering.bindings import Unbound
from isaxc.runtime.chains import hosts
from isaxc.runtime.chains.shards import Chains, device_kind, digest, in_parallel, local_places, result_of
from isaxc.stored.resuming import identity


def run_digests(model: LoadedModel, task: str, options: Mapping[str, Any]) -> dict[str, str]:
    """Of what all processes must share, by the words for a difference. Only process 0 uses examples."""
    parts: dict[str, object] = {"another model": model.file.source.text.split()}
    parts["other options"] = task, sorted(options.items())
    scan = {name: [getattr(value, "text", value) for value in values] for name, values in model.scan_of(task).items()}
    parts["other parameters"] = scan
    with suppress(Unbound):
        parts["other parameters"] = scan, dict(model.lowered.parameters)
        parts["other data"] = identity(model.lowered, [], {})
    return {what: digest(repr(part)) for what, part in parts.items()}


def work_for_the_first(process_id: int, points: Sequence[Callable[[str], Compilation]]) -> int:
    """Gives how many shards of chains it swept."""
    made: list[str] = []

    @lru_cache(maxsize=4)
    def logic_of(point: int, strengthenings: int) -> str:
        plan = points[point](device_kind()).plan if point < len(points) else None
        if not isinstance(plan, GibbsPlan):
            return ""
        for _ in range(strengthenings):
            plan = stronger(plan, "")
        return emit_sampler(plan).logic

    def make(device: Any, point: int, strengthenings: int, expected: str, *arguments: Any) -> Chains | None:
        if digest(logic := logic_of(point, strengthenings)) != expected:
            return None
        made.append(expected)
        return Chains(logic, device, *arguments)

    places = local_places()
    hosts.announce(process_id, len(places))

    def serve(place: int) -> None:
        hosts.serve(process_id, place, partial(make, places[place]), Chains.METHODS)

    with ThreadPoolExecutor(1) as pool:
        try:
            result_of(pool.submit(in_parallel, serve, range(len(places))))
        except KeyboardInterrupt:
            hosts.STOPPING.set()  # and it goes on serving until process 0 has saved these chains
            raise
    return len(made)
