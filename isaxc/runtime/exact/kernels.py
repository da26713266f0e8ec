"""A planned schedule as the kernel that runs it."""

from isaxc.analysis.exact.elimination import EliminationPlan
from isaxc.analysis.exact.hybrid import HybridPlan
from isaxc.analysis.exact.plan import ContractionPlan
from isaxc.analysis.exact.trains import MarkovPlan
from isaxc.kernels.exact.diagram import Diagram
from isaxc.kernels.exact.elimination import Elimination
from isaxc.kernels.exact.hybrid import Hybrid
from isaxc.kernels.exact.markov import Markov

Kernel = Markov | Diagram | Elimination | Hybrid


def kernel_of(schedule: ContractionPlan) -> Kernel:
    if isinstance(schedule, MarkovPlan):
        return Markov.read(schedule.arrays)
    if isinstance(schedule, HybridPlan):
        return Hybrid.read(schedule.arrays)
    return Elimination.read(schedule.arrays) if isinstance(schedule, EliminationPlan) else Diagram.read(schedule.arrays)
