"""The Metropolis-Hastings test of a move of many sites."""

import numpy as np

from isaxc.kernels.native.chain import Chain
from isaxc.kernels.native.compiling import native
from isaxc.kernels.native.random import log_weight_change, passes
from isaxc.kernels.native.scores import settle, swap_in_proposal


@native
def try_proposal(chain: Chain, count: int, bias: float) -> None:
    """`bias` is the log of the chance of proposing the way back, over that of this move."""
    for k in range(count):
        site, new = chain.moved[k], chain.proposed[k]
        if chain.fields[chain.cells[site] + new] == -np.inf or (chain.fixed[site] and new != chain.values[site]):
            return
    gain, harm = swap_in_proposal(chain, count)
    # A chain that is not yet legal takes any step towards it, which a proposal may have no way to take back.
    if (harm < 0 and chain.penalty == np.inf) or passes(chain, log_weight_change(chain, gain, harm) + bias):
        settle(chain, gain, harm)
    else:
        swap_in_proposal(chain, count)
