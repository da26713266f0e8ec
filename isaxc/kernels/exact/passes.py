"""Sweeps along a line of sites, for any kind of layer between one site and the next.

The backward sweep carries log weights, so nothing underflows. It leaves each step a proper conditional
distribution, so the forward sweeps can work in plain probabilities.
"""

from typing import Any, Protocol

from isaxc.kernels.common.arrays import Tensor, compiled_on_jax, largest, log_sum, namespace, scan, shares

Step = tuple[Tensor, ...]


class Layer(Protocol):
    def logs(self, step: Step, after: Tensor) -> Tensor:
        """[..., states, values]: the log weight of all that follows if a state takes a value."""

    def arrivals(self, step: Step, flow: Tensor) -> Tensor:
        """The probability of each next state, given that of each state and value."""

    def credit(self, step: Step, flow: Tensor, uses: Tensor) -> Tensor:
        """`uses`, with the probability of each table entry at this step added."""

    def follow(self, step: Step, after: Tensor, states: Tensor, uniforms: Tensor | None) -> tuple[Tensor, Tensor]:
        """The next state and the value that each walker takes."""


@compiled_on_jax
def sweep_back(layer: Layer, steps: Step, last: Tensor, *, best: bool, keep: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The first message, the sum of the shifts taken out of it and, with `keep`, the message after each step."""

    def back(carry: tuple[Tensor, Tensor], step: Step) -> Any:
        after, shifts = carry
        logs = layer.logs(step, after)
        before = logs.max(axis=-1) if best else log_sum(logs, -1)
        shift = largest(before, -1)
        return (before - shift, shifts + shift.sum()), after if keep else None

    (first, shifts), messages = scan(back, (last, namespace(last).zeros((), last.real.dtype)), steps, reverse=True)
    return first, shifts, messages


@compiled_on_jax
def sweep_forward(layer: Layer, steps: Step, messages: Tensor, reach: Tensor, uses: Tensor | None) -> Any:
    """The probability of each last state, the uses of each table entry, and each site's marginal."""

    def forward(carry: tuple[Tensor, Tensor | None], step: Step) -> Any:
        reach, uses = carry
        flow = reach[..., None] * shares(layer.logs(step[1:], step[0]), -1)
        uses = None if uses is None else layer.credit(step[1:], flow, uses)
        return (layer.arrivals(step[1:], flow), uses), flow.sum(axis=-2)

    (reach, uses), marginals = scan(forward, (reach, uses), (messages, *steps))
    return reach, uses, marginals


@compiled_on_jax
def walk_forward(layer: Layer, steps: Step, messages: Tensor, states: Tensor, uniforms: Tensor | None) -> Any:
    """Each walker's last state, and its value at each site: drawn or, without `uniforms`, the best."""

    def walk(states: Tensor, step: Step) -> Any:
        return layer.follow(step[2:], step[0], states, None if uniforms is None else step[1])

    return scan(walk, states, (messages, steps[0] if uniforms is None else uniforms, *steps))
