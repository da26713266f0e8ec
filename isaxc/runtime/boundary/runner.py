"""The runner of `mps`, which hands each task to its own."""

from collections.abc import Sequence
from threading import Event

from isaxc.compilation import Compilation, Listener, Runner
from isaxc.results import Result
from isaxc.runtime.boundary.sampler import BoundarySampler
from isaxc.runtime.boundary.search import BoundarySearch


class BoundaryRunner(Runner):
    watches = True

    def __init__(self, group: Sequence[Compilation], point: int, listener: Listener, stop: Event) -> None:
        super().__init__(group, point, listener, stop)
        self.own = (BoundarySearch if group[0].task == "optimize" else BoundarySampler)(group, point, listener, stop)

    def run(self) -> list[Result]:
        return self.own.run()
