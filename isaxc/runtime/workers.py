"""What every process but the first does in a run over several hosts."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

from isaxc.analysis.gibbs import GibbsPlan
from isaxc.analysis.policy import stronger
from isaxc.backend.emit import emit
from isaxc.compiler import Compilation
from isaxc.runtime import hosts
from isaxc.runtime.shards import Chains, device_kind, digest, in_parallel, local_places


def work_for_the_first(process_id: int, points: Sequence[Callable[[str], Compilation]]) -> int:
    """Gives how many shards of chains it swept."""
    made: list[str] = []

    @lru_cache(maxsize=4)
    def logic_of(point: int, strengthenings: int) -> str:
        plan = points[point](device_kind()).plan if point < len(points) else None
        if not isinstance(plan, GibbsPlan):
            return ""
        for _ in range(strengthenings):
            plan = stronger(plan, device_kind(), "")
        return emit(plan).logic

    def make(device: Any, point: int, strengthenings: int, expected: str, *arguments: Any) -> Chains | None:
        if digest(logic := logic_of(point, strengthenings)) != expected:
            return None
        made.append(expected)
        return Chains(logic, device, *arguments)

    places = local_places()
    hosts.announce(process_id, len(places))
    in_parallel(lambda k: hosts.serve(process_id, k, partial(make, places[k]), Chains.METHODS), range(len(places)))
    return len(made)
