"""Moving weight between neighbouring cells, which changes no assignment's score.

A truncated train keeps what is large in the rows below a cut, and knows nothing of the rows above. It does best when
both sides agree on what is likely. Message passing estimates each side's view, and each side is given their mean.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

FAINTEST_MESSAGE = 1e-30
SETTLED_MESSAGES = 1e-3  # their largest relative change in a round
# Belief propagation has 1. With 2/3 the free energy is convex, so the messages never pick one of several modes.
BELIEF_EXPONENT = 2 / 3


def relative_weights(logs: Any) -> Any:
    """With a largest of 1 along the last axis, unless all are 0."""
    return np.exp(logs - np.nan_to_num(logs.max(axis=-1, keepdims=True), neginf=0))


def handed_over(messages: Any, side: int) -> Any:
    """[values, rows, columns] arrays, moved to the neighbours above, to the left, below or to the right."""
    return np.roll(messages, 1 if side >= 2 else -1, axis=1 + side % 2)


def never_stop() -> None:
    """The `check` of a caller that has no time limit. Long loops call one, which raises when the time is up."""


def balanced_logs(logs: Any, overlaps: Any, rounds: int, check: Callable[[], None]) -> Any:
    """`overlaps` is [sides, configurations]: the joint value of the sites that the neighbour there sees too."""
    weights = np.moveaxis(relative_weights(logs), -1, 0).copy()
    sums = [np.eye(overlaps[side % 2 :: 2].max() + 1)[:, own] for side, own in enumerate(overlaps)]
    heard = [np.ones((len(each), *logs.shape[:2])) for each in sums]
    for _ in range(rounds):
        check()
        beliefs, change = weights.copy(), 0.0
        for message, own in zip(heard, overlaps, strict=True):
            beliefs *= message[own]
        sent = [np.tensordot(each, beliefs, 1) / message for each, message in zip(sums, heard, strict=True)]
        sent = [each / (each.max(axis=0) + 1e-300) + FAINTEST_MESSAGE for each in sent]
        for side, own in enumerate(sent):
            new = np.exp(BELIEF_EXPONENT * np.log(handed_over(sent[side - 2], (side + 2) % 4) * own)) / own
            new /= new.max(axis=0)
            change = max(change, np.abs(new / heard[side] - 1).max())
            heard[side] = np.sqrt(new * heard[side])
        if change < SETTLED_MESSAGES:
            break
    for side, own in enumerate(overlaps):
        moved = np.log(heard[side] / handed_over(heard[side - 2], (side + 2) % 4)) / 2
        logs = logs + np.moveaxis(moved, 0, -1)[..., own]
    return logs
