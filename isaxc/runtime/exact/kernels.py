"""A planned schedule as the kernel that runs it."""

from typing import get_args

from isaxc.analysis.exact.network import Schedule
from isaxc.kernels.exact.diagram import Diagram
from isaxc.kernels.exact.elimination import Elimination
from isaxc.kernels.exact.hybrid import Hybrid
from isaxc.kernels.exact.markov import Markov

Kernel = Markov | Diagram | Elimination | Hybrid


def kernel_of(schedule: Schedule) -> Kernel:
    kernel: Kernel = {kind.__name__: kind for kind in get_args(Kernel)}[schedule.kernel].read(schedule.arrays)
    return kernel
