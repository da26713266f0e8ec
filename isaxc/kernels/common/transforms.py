"""Correlation functions and Fourier sums of whole fields, by the fast Fourier transform."""

from collections.abc import Sequence

lazy import jax.numpy as jnp
lazy from jax import Array


def correlate(near: Array, far: Array, lengths: Sequence[int], summed: int = 0) -> Array:
    """For each offset r, the sum over i of near[i] * far[i + r], round rings of `lengths`.

    Those are the last axes, which zeros pad. Before them are `summed` axes that are added up too.
    """
    axes = tuple(range(-len(lengths), 0))
    first = jnp.fft.rfftn(near, lengths, axes)
    power = first.real**2 + first.imag**2 if far is near else first.conj() * jnp.fft.rfftn(far, lengths, axes)
    return jnp.fft.irfftn(power.sum(tuple(range(axes[0] - summed, axes[0]))), lengths, axes)


def plane_wave_sums(field: Array, lengths: Sequence[int]) -> Array:
    """For each wave number m, the sum over j of field[j] * exp(2 pi i j . m / lengths), along the last axes."""
    axes = tuple(range(-len(lengths), 0))
    half = jnp.fft.rfftn(field, lengths, axes)
    opposite = half[..., (lengths[-1] - 1) // 2 : 0 : -1]  # the sum at -m is the conjugate of that at m
    for axis in axes[:-1]:
        opposite = jnp.roll(jnp.flip(opposite, axis), 1, axis)
    return jnp.concatenate([half.conj(), opposite], -1)
